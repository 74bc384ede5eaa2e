// WebGPU, on the software adapter that Chromium brings.

import assert from "node:assert/strict";
import path from "node:path";
import { describe, it } from "node:test";
import { assertClose, assertSteps, expected, PATIENCE, run } from "./calls.js";
import { useSite } from "./harness.js";

const flags = ["--enable-unsafe-webgpu"];

/** Page settings that run `prelude` first in each worker, with the names of the wasm files that the page fetches. */
function watched(prelude = () => {}) {
  const fetched = [];
  const rig = (source) => {
    globalThis.Worker = class extends Worker {
      constructor(url, options) {
        const script = `(${source})(); importScripts("${url}")`;
        super(URL.createObjectURL(new Blob([script], { type: "text/javascript" })), options);
      }
    };
  };
  const prepare = async (page) => {
    page.on("request", (request) => request.url().endsWith(".wasm") && fetched.push(path.basename(request.url())));
    await page.addInitScript(rig, String(prelude));
  };
  return { fetched, prepare };
}

/** Runs in the page. */
async function complete({ load, recorder }, { folder, params, prompt, steps }) {
  const logger = recorder();
  const wllama = await load(folder, params, { logger });
  const reply = await wllama.createCompletion({ prompt, max_tokens: steps.length, temperature: 0, logprobs: 5 });
  return { reply, log: logger.lines.join("\n"), isSupported: wllama.isSupportWebGPU() };
}

async function assertCompletes(t, site, params, settings, folder = "text/llama") {
  const { prompt, steps } = expected(folder);
  const found = await run(t, site, complete, { folder, params, prompt, steps }, settings);
  assertSteps(found.reply, steps);
  return found;
}

for (const isolated of [true, false]) {
  describe(`a GPU, ${isolated ? "isolated" : "not isolated"}`, () => {
    const site = useSite({ isolated, flags });

    for (const [what, folder, params, place] of [
      ["all layers", "text/llama", { n_gpu_layers: 99 }, /device=.?webgpu:0/],
      ["one layer", "text/gemma3", { n_gpu_layers: 1 }, /webgpu:0 .* for 1 of 6 layers/],
      ["all but the cache", "text/qwen3", { n_gpu_layers: 99, no_kv_offload: true }, /webgpu:0 .*without the cache/],
    ]) {
      it(`completes with ${what} on it`, PATIENCE, async (t) => {
        const settings = watched();
        const { log, isSupported } = await assertCompletes(t, site, params, settings, folder);
        assert.match(log, place);
        assert.deepEqual([isSupported, settings.fetched], [true, ["engine-gpu.wasm"]]);
      });
    }
  });
}

/** Runs in the page: the `cases` of the `named` ops, or all cases of the others. The refusal of an unknown op lists them. */
async function testOps({ chaski, recorder }, { named, cases, isOthers }) {
  const test = async (ops, ...flags) => {
    const logger = recorder();
    const wllama = new chaski.Wllama(undefined, { logger });
    const { success } = await wllama.testBackendOps(["--device", "webgpu", "-o", ops.join(), ...flags]);
    return { success, log: logger.lines.join("\n") };
  };
  if (!isOthers) return test(named, ...cases.flatMap((text) => ["-p", text]));
  const all = (await test(["abacus"])).log.match(/\w+(, \w+)+/)[0].split(", ");
  return test(all.filter((op) => !named.includes(op)));
}

// These ops have a kernel for each block type or pair of cache types, and a browser takes seconds to compile one. With
// `embed`, which reads every block type, these cases use all of their source. CHASKI_ALL_CASES=1 runs the rest too.
const named = ["linear", "attention", "experts"];
const samples = ["Q4_K and Q6_K gated", "F16 37x", "adapted and with", "with sinks", "q8_0 and values in q4_0", "small"];

describe("a software GPU passes the op tests", () => {
  const site = useSite({ flags });
  const cases = process.env.CHASKI_ALL_CASES ? [] : samples;

  for (const [isOthers, ops] of [
    [false, named],
    [true, ["embed", "top_k"]],
  ]) {
    it(isOthers ? "of all other ops" : `of ${named.join(", ")}`, { timeout: 1_200_000 }, async (t) => {
      const { success, log } = await run(t, site, testOps, { named, cases, isOthers });
      assert.ok(success, log);
      for (const op of ops) assert.match(log, new RegExp(`webgpu:0 +${op} .* ok\\n[^]* 0 failed, 0 unsupported`));
      t.diagnostic(log.split("\n").at(-1));
    });
  }
});

describe("a software GPU", () => {
  const site = useSite({ flags });
  const onGpu = { n_gpu_layers: 99 };

  it("works without subgroups", PATIENCE, async (t) => {
    await assertCompletes(t, site, onGpu, watched(() => (GPUSupportedFeatures.prototype.has = () => false)));
  });

  it("sees an image", PATIENCE, async (t) => {
    const { request, steps } = expected("media/idefics3");
    const work = async ({ load, bytes }, request) => {
      for (const part of request.messages.flatMap(({ content }) => content).filter(({ image_url }) => image_url)) {
        Object.assign(part, { type: "image", data: await bytes(`media/idefics3/${part.image_url.url}`) });
      }
      return (await load("media/idefics3", { n_gpu_layers: 99 })).createChatCompletion(request);
    };
    assertSteps(await run(t, site, work, request), steps);
  });

  it("embeds as the CPU does", PATIENCE, async (t) => {
    const [cpu, gpu] = await run(t, site, ({ load }) => {
      const embed = async (n_gpu_layers) => {
        const wllama = await load("embed/bert", { embeddings: true, n_gpu_layers });
        return (await wllama.createEmbedding({ input: "The ferry leaves." })).data[0].embedding;
      };
      return Promise.all([embed(0), embed(99)]);
    });
    assertClose(gpu, cpu);
  });

  it("is not used, or fetched for, unless it is asked for", PATIENCE, async (t) => {
    for (const params of [{}, { n_gpu_layers: 0 }]) {
      const settings = watched();
      assert.match((await assertCompletes(t, site, params, settings)).log, /CPU \(/);
      assert.deepEqual(settings.fetched, ["engine-relaxed.wasm"]);
    }
  });

  it("is used unasked if it claims to be real", PATIENCE, async (t) => {
    const pose = () => Object.defineProperty(GPUAdapter.prototype, "info", { value: { description: "Real" } });
    const { prepare } = watched(pose);
    const settings = { prepare: (page) => Promise.all([prepare(page), page.addInitScript(pose)]) };
    assert.match((await assertCompletes(t, site, {}, settings)).log, /webgpu:0 \(Real\)/);
  });

  it("is given up, with a warning, if it cannot be opened", PATIENCE, async (t) => {
    const refuse = () => (GPUAdapter.prototype.requestDevice = () => Promise.reject(new Error("it is busy")));
    const { log } = await assertCompletes(t, site, onGpu, watched(refuse));
    assert.match(log, /warn,all layers run on the CPU: it is busy[^]*CPU \(/);
  });

  for (const [what, prelude, cause] of [
    [
      "a kernel that does not build",
      () => {
        const create = GPUDevice.prototype.createShaderModule;
        GPUDevice.prototype.createShaderModule = function ({ code }) {
          return create.call(this, { code: code.replace("fn sigmoid", "fn renamed") });
        };
      },
      /the kernel mat_\w+ does not build on .*sigmoid/,
    ],
    [
      "a lack of memory",
      () => (GPUDevice.prototype.popErrorScope = () => Promise.resolve(new GPUOutOfMemoryError("none is left"))),
      /is out of memory; lower n_gpu_layers/,
    ],
    [
      "a device that is lost in a reply",
      () => {
        const [{ mapAsync }, { requestDevice }] = [GPUBuffer.prototype, GPUAdapter.prototype];
        let [device, reads] = [undefined, 0];
        GPUAdapter.prototype.requestDevice = async function (...args) {
          return (device = await requestDevice.apply(this, args));
        };
        GPUBuffer.prototype.mapAsync = function (...args) {
          if (++reads === 3) device.destroy();
          return mapAsync.apply(this, args);
        };
      },
      /was lost .*load the model again/,
    ],
  ]) {
    it(`names ${what}`, PATIENCE, async (t) => {
      const work = ({ load, failure, text }) => failure(async () => text(await load("text/llama", { n_gpu_layers: 99 })));
      assert.match(await run(t, site, work, null, watched(prelude)), cause);
    });
  }
});

describe("a browser without an adapter", () => {
  const site = useSite();

  it("warns, and runs on the CPU", PATIENCE, async (t) => {
    const prepare = (page) => page.addInitScript(() => delete Navigator.prototype.gpu);
    const { log, isSupported } = await assertCompletes(t, site, { n_gpu_layers: 99 }, { prepare });
    assert.match(log, /warn,this browser has no WebGPU adapter/);
    assert.equal(isSupported, false);
  });
});
