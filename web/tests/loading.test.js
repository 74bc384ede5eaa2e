// Loading and unloading, the getters, logs, and what bad input is told.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import path from "node:path";
import { it } from "node:test";
import { ABORTED, assertSteps, expected, PATIENCE, run, UNLOADED } from "./calls.js";
import { describeBothSites, FIXTURES, sendFile, WEB } from "./harness.js";

const MODEL = path.join(FIXTURES, "text/llama/model.gguf");

/** The model as the first of three parts, of which the others hold no tensors. */
function splitModel() {
  const number = (bytes, value) => Buffer.from(BigUint64Array.of(BigInt(value)).buffer, 0, bytes);
  const u16 = (key, value) => [number(8, key.length), Buffer.from(key), number(4, 2), number(2, value)];
  // The third key makes these 96 bytes, so that the tensors stay aligned.
  const keys = (part) => [...u16("split.no", part), ...u16("split.count", 3), ...u16("x".repeat(35), 0)];
  const whole = readFileSync(MODEL);
  const first = [whole.subarray(0, 16), number(8, whole.readBigUInt64LE(16) + 3n), ...keys(0), whole.subarray(24)];
  const later = (part) => [whole.subarray(0, 8), number(8, 0), number(8, 3), ...keys(part), Buffer.alloc(8)];
  return [first, later(1), later(2)].map((pieces) => Buffer.concat(pieces));
}

function assertEachMatches(outcomes, patterns) {
  assert.equal(outcomes.length, patterns.length);
  outcomes.forEach((outcome, index) => assert.match(outcome, patterns[index]));
}

describeBothSites("loading", (site) => {
  const test = (name, body) => it(name, PATIENCE, (t) => body((...args) => run(t, site, ...args), t));

  test("describes the model while it is loaded, and only then", async (inPage) => {
    const { before, during, after, cores } = await inPage(async ({ chaski, blob, failure }) => {
      const wllama = new chaski.Chaski();
      const look = async () => {
        const names = Object.getOwnPropertyNames(chaski.Wllama.prototype).filter((name) => /^(get|is|must)/.test(name));
        const values = {};
        for (const name of names) {
          const outcome = await failure(() => (values[name] = wllama[name](382)));
          if (!(name in values)) values[name] = outcome;
        }
        return { ...values, call: await failure(wllama.createCompletion({ prompt: "a", max_tokens: 1 })) };
      };
      await wllama.exit();
      const before = await look();
      await wllama.loadModel([await blob("text/llama/model.gguf")]);
      const during = await look();
      await wllama.exit();
      return { before, during, after: await look(), cores: navigator.hardwareConcurrency };
    });
    const { getLoadedContextInfo: info, getModelMetadata: metadata, ...plain } = during;
    const threads = site.isolated ? Math.min(Math.max(Math.floor(cores / 2), 1), 64) : 1;
    const always = {
      getDecoderStartToken: -1,
      isSupportWebGPU: true,
      getWorkerResources: { wasmPath: "", compat: false },
    };
    assert.deepEqual(plain, {
      ...always,
      ...{ isModelLoaded: true, getBOS: 381, getEOS: 382, getEOT: 382, isTokenEOG: true, getChatTemplate: null },
      ...{ mustAddBosToken: true, mustAddEosToken: false, isEncoderDecoderArchitecture: false },
      ...{ getNumThreads: threads, isMultithread: threads > 1, call: "no failure" },
    });
    assert.deepEqual(metadata.hparams, { nVocab: 384, nCtxTrain: 4096, nEmbd: 64, nLayer: 2 });
    assert.equal(metadata.meta["general.name"], "tiny-llama");
    assert.deepEqual([info.n_ctx, info.has_image_input, info.metadata], [1024, false, metadata.meta]);

    const refusal = "WllamaError model_not_loaded: loadModel() is not yet called";
    assert.deepEqual(before, {
      ...Object.fromEntries(Object.keys(during).map((name) => [name, refusal])),
      ...always,
      ...{ isModelLoaded: false, getBOS: -1, getEOS: -1, getEOT: -1, isTokenEOG: false },
    });
    assert.deepEqual(after, before);
  });

  test("loads the parts of a model in any order, without names", async (inPage, t) => {
    splitModel().forEach((bytes, part) => site.route(t, `/fixtures/${part}`, (_, response) => response.end(bytes)));
    const { prompt, steps } = expected("text/llama");
    const reply = await inPage(
      async ({ chaski, blob }, options) => {
        const wllama = new chaski.Wllama();
        await wllama.loadModel(Object.freeze(await Promise.all([2, 0, 1].map(blob))));
        return wllama.createCompletion(options);
      },
      { prompt, max_tokens: steps.length, temperature: 0, logprobs: 5 },
    );
    assertSteps(reply, steps);
  });

  test("loads from a URL, from the cache, and from a Model", async (inPage, t) => {
    let downloads = 0;
    site.route(t, "/model.gguf", (request, response) => {
      downloads += request.method === "GET";
      sendFile(response, MODEL);
    });
    const { texts, progress, sees } = await inPage(async ({ chaski, load, text }) => {
      const [wllama, url] = [new chaski.Wllama(), `${origin}/model.gguf`];
      const texts = [await text(await load("text/llama"))];
      let progress;
      for (const start of [
        () => wllama.loadModelFromUrl(url, { progressCallback: (latest) => (progress = latest) }),
        () => wllama.loadModelFromUrl({ url }),
        async () => wllama.loadModel((await wllama.modelManager.getModels())[0]),
        () => wllama.loadModelFromUrl(url, { useCache: false }),
      ]) {
        await start();
        texts.push(await text(wllama));
        await wllama.exit();
      }
      const folder = `${origin}/fixtures/media/idefics3`;
      await wllama.loadModelFromUrl({ url: `${folder}/model.gguf`, mmprojUrl: `${folder}/mmproj.gguf` });
      return { texts, progress, sees: wllama.supportInputModality("image") };
    });
    const size = readFileSync(MODEL).length;
    assert.deepEqual([new Set(texts).size, progress, sees, downloads], [1, { loaded: size, total: size }, true, 2]);
  });

  test("takes one load at a time, and no call before it is done", async (inPage) => {
    const outcomes = await inPage(async ({ chaski, blob, failure, text }) => {
      const [wllama, model] = [new chaski.Wllama(), await blob("text/llama/model.gguf")];
      const start = () => failure(wllama.loadModel([model]));
      return [
        ...(await Promise.all([start(), start(), failure(text(wllama))])),
        await start(),
        await failure(text(wllama)),
      ];
    });
    const [fine, taken] = [/^no failure$/, /^WllamaError load_error: Module is already initialized/];
    assertEachMatches(outcomes, [fine, taken, /^WllamaError model_not_loaded: .* still loading/, taken, fine]);
  });

  test("stops a load at any stage, and can load again at once", async (inPage, t) => {
    site.route(t, "/slow.gguf", (request, response) => {
      response.writeHead(200, { "Content-Length": 1 << 24 });
      if (request.method === "HEAD") response.end();
      else response.write(Buffer.concat([readFileSync(MODEL), Buffer.alloc(1 << 22)]));
    });
    const outcomes = await inPage(async ({ chaski, blob, failure, text, recorder }) => {
      const model = await blob("text/llama/model.gguf");
      const stages = [
        (wllama, signal, reached) => (reached(), wllama.loadModel([model], { signal })),
        (wllama, signal, progressCallback) =>
          wllama.loadModelFromUrl(`${origin}/slow.gguf`, { signal, progressCallback }),
        (wllama, signal, reached, logger) => {
          logger.log = logger.debug = reached;
          return wllama.loadModel([model], { signal, log_level: chaski.LogLevel.DEBUG });
        },
      ];
      const outcomes = [];
      for (const stage of stages) {
        for (const exits of [true, false]) {
          const [logger, controller, { promise, resolve }] = [
            recorder(),
            new AbortController(),
            Promise.withResolvers(),
          ];
          const wllama = new chaski.Wllama(undefined, { logger });
          const stopped = failure(stage(wllama, controller.signal, resolve, logger));
          await promise;
          void (exits ? wllama.exit() : controller.abort());
          await wllama.loadModel([model]);
          outcomes.push([await stopped, await failure(text(wllama))]);
          await wllama.exit();
        }
      }
      return outcomes;
    });
    const pair = [UNLOADED, ABORTED].map((stopped) => [stopped, "no failure"]);
    assert.deepEqual(outcomes, [...pair, ...pair, ...pair]);
  });

  test("takes numbers and switches as loosely as wllama does", async (inPage) => {
    const contexts = await inPage(async ({ load }) => {
      const others = { n_gpu_layers: Infinity, flash_attn: "auto", rope_freq_base: "10000" };
      const loaded = [await load("text/llama", { n_ctx: "96", ...others }), await load("text/llama", { n_ctx: 64.5 })];
      return loaded.map((wllama) => wllama.getLoadedContextInfo().n_ctx);
    });
    assert.deepEqual(contexts, [96, 64]);
  });

  test("works behind a proxy, and keeps Vue from making one", async (inPage) => {
    const found = await inPage(async ({ chaski, SHORT }) => {
      const [wllama, cache] = [new Proxy(new chaski.Wllama(), {}), new Proxy(new chaski.CacheManager(), {})];
      const manager = new chaski.ModelManager({ cacheManager: cache });
      const model = new Proxy(await manager.downloadModel("/fixtures/text/llama/model.gguf"), {});
      await wllama.loadModel(model);
      const { usage } = await wllama.createCompletion(SHORT);
      return [usage.completion_tokens, ...[wllama, cache, model].map(String)];
    });
    assert.deepEqual(found, [8, "[object Wllama]", "[object CacheManager]", "[object Model]"]);
  });

  test("says why a load fails, and then loads", async (inPage) => {
    const work = async ({ chaski, blob, failure, recorder }) => {
      const wllama = new chaski.Wllama(undefined, { logger: recorder() });
      const [model, projector] = [await blob("text/llama/model.gguf"), await blob("media/gemma3/mmproj.gguf")];
      const outcomes = [];
      for (const [blobs, params] of [
        [[new File(["<!doctype html><title>Sign in</title>"], "page.gguf")]],
        [[model.slice(0, 200_000)]],
        [[new Blob()]],
        [[]],
        [[projector]],
        [[model, projector, projector]],
        [[model], { n_ctx: "4k" }],
        [[model], { lora_adapters: [{ path: "a.gguf" }] }],
      ]) {
        outcomes.push(await failure(wllama.loadModel(blobs, params)));
      }
      return [
        ...outcomes,
        await failure(wllama.loadModelFromUrl(`${origin}/no.gguf`)),
        await failure(wllama.loadModel([model])),
      ];
    };
    const causes = [
      "page.gguf.*GGUF",
      "file 1",
      "non-empty",
      "no file",
      "projector alone",
      "only one",
      "n_ctx",
      "lora",
    ];
    assertEachMatches(await inPage(work, undefined, { logs: /404/ }), [
      ...causes.map((cause) => RegExp(`^WllamaError load_error: .*${cause}`)),
      /^WllamaError download_error: .*404/,
      /^no failure$/,
    ]);
  });

  test("says why a call fails, and then answers", async (inPage) => {
    const outcomes = await inPage(async ({ load, failure, text, HELLO }) => {
      const wllama = await load("media/idefics3", { n_ctx: 64, embeddings: true });
      const show = (data) => ({ messages: [{ role: "user", content: [{ type: "image", data }] }] });
      const calls = [
        text(wllama, { prompt: Array(100).fill(70) }),
        Array.fromAsync(await wllama.createCompletion({ prompt: Array(100).fill(70), stream: true })),
        wllama.createChatCompletion({ messages: HELLO, temperature: "hot" }),
        wllama.createChatCompletion({}),
        wllama.createChatCompletion(show(new ArrayBuffer(9))),
        wllama.createChatCompletion(show("cat.png")),
        wllama.createChatCompletion(show(new Blob(["a"]))),
        wllama.createEmbedding({ input: "a", embd_normalize: -2 }),
        wllama.createEmbedding({ input: [{ type: "text" }] }),
        wllama.createTranscription({ file: new ArrayBuffer(9) }),
        wllama.createSpeech({ input: "a" }),
        wllama.createRealtimeSession(),
        wllama.createSystemOne({ state: "", questions: {} }),
        wllama.createRerank({ query: "a", documents: ["b"] }),
        async () => (await load("embed/bert")).createEmbedding({ input: "a" }),
        text(wllama),
      ];
      return Promise.all(calls.map(failure));
    });
    const causes = [
      ...[
        "100.*64",
        "100.*64",
        "temperature",
        "messages must be a list",
        "files\\[0\\]: cannot read .* as an image",
        "ArrayBuffer",
        "ArrayBuffer",
      ],
      ...["embd_normalize", "text part", "Audio input", "speech", "realtime", "System One"],
    ];
    assertEachMatches(outcomes, [
      ...causes.map((cause) => RegExp(`^WllamaError inference_error: .*${cause}`)),
      /^WllamaError unknown_error: Rerank is not enabled/,
      /^WllamaError unknown_error: Embeddings is not enabled/,
      /^no failure$/,
    ]);
  });

  test("ends a reply where the context is full", async (inPage) => {
    const { choices, usage } = await inPage(async ({ load, ENDLESS }) =>
      (await load("text/llama", { n_ctx: 64 })).createCompletion(ENDLESS),
    );
    assert.deepEqual([choices[0].finish_reason, usage.total_tokens], ["length", 64]);
  });

  test("logs as much as it is asked to", async (inPage) => {
    const [usual, quiet, suppressed] = await inPage(async ({ chaski, load, recorder }) => {
      const lines = async (params, config, logger = recorder()) => {
        await load("text/llama", params, { ...config, logger });
        return logger.lines;
      };
      const { DEBUG, ERROR } = chaski.LogLevel;
      return [
        await lines(),
        await lines({ log_level: ERROR }),
        await lines({ log_level: DEBUG }, { suppressNativeLog: true }),
      ];
    });
    assert.ok(usual.some(([method]) => method === "log") && !usual.some(([method]) => method === "debug"));
    assert.deepEqual([quiet, suppressed], [[], []]);
  });

  test("warns once of wllama's paths, and takes its own wasm from where it is told", async (inPage, t) => {
    const asked = [];
    for (const pathname of ["/wllama.wasm", "/elsewhere/engine.wasm"]) {
      site.route(t, pathname, (_, response) => {
        asked.push(pathname);
        sendFile(response, path.join(WEB, "dist/engine.wasm"));
      });
    }
    const lines = await inPage(async ({ chaski, blob, text, recorder }) => {
      const logger = recorder();
      const paths = { default: "/wllama.wasm", "multi-thread/wllama.wasm": "/wllama.wasm" };
      const wllama = new chaski.Wllama(paths, {
        logger,
        suppressNativeLog: true,
        wasm: { engine: "elsewhere/engine.wasm" },
      });
      wllama.setCompat("default");
      await wllama.loadModel([await blob("text/llama/model.gguf")]);
      await text(wllama);
      return logger.lines;
    });
    assertEachMatches(lines.map(String), [/^warn,.*ignores the paths/]);
    assert.deepEqual(asked, ["/elsewhere/engine.wasm"]);
  });
});
