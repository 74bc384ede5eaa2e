// What the build makes, and the places where it must find its own files.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import path from "node:path";
import { describe, it } from "node:test";
import { gzipSync } from "node:zlib";
import { assertSteps, expected, PATIENCE, run } from "./calls.js";
import { describeBothSites, sendFile, serve, useSite, WEB } from "./harness.js";

const ENGINES = ["engine.wasm", "engine-relaxed.wasm"];
const built = (name) => path.join(WEB, "dist", name);

describe("the build", () => {
  it("keeps each engine under 1.4 MB gzipped", () => {
    for (const name of ENGINES) {
      const bytes = gzipSync(readFileSync(built(name))).length;
      assert.ok(bytes < 1_400_000, `${name} takes ${bytes} bytes`);
    }
  });

  it("leaves no path of this machine in the wasm", () => {
    for (const name of [...ENGINES, "engine-gpu.wasm", "decoders.wasm"]) {
      for (const folder of [path.dirname(WEB), homedir()]) {
        assert.ok(!readFileSync(built(name)).includes(folder + path.sep), `${name} names ${folder}`);
      }
    }
  });

  it("can be imported on a server", async () => {
    const { Wllama } = await import("chaski");
    assert.equal(new Wllama().isModelLoaded(), false);
  });

  it("says how to get Rust where there is none", () => {
    const options = { cwd: WEB, env: { PATH: "" }, encoding: "utf8" };
    const { status, stderr } = spawnSync(process.execPath, ["scripts/build-wasm.js"], options);
    assert.equal(status, 1);
    assert.match(stderr, /^error: cannot run cargo .*rustup.rs\n$/);
  });
});

describe("the kernels", () => {
  const site = useSite();
  for (const [name, devices] of [
    ["engine.wasm", ["cpu:portable"]],
    ["engine-relaxed.wasm", ["cpu:relaxed-dot2", "cpu:relaxed-dot4"]],
  ]) {
    it(`of ${name} pass every op test`, PATIENCE, async (t) => {
      const work = async ({ chaski, recorder }, engine) => {
        const logger = recorder();
        const { success } = await new chaski.Wllama(undefined, { logger, wasm: { engine } }).testBackendOps();
        return { success, log: logger.lines.join("\n") };
      };
      const { success, log } = await run(t, site, work, `/dist/${name}`);
      assert.ok(success, log);
      assert.deepEqual([...new Set(log.match(/cpu:[\w-]+/g))].sort(), devices);
    });
  }
});

/** Runs in a page or in a worker. */
async function complete({ entry, model, prompt, steps }) {
  const wllama = new (await import(entry)).Wllama();
  await wllama.loadModel([await (await fetch(model)).blob()], { n_threads: 2 });
  const options = { prompt, max_tokens: steps.length, temperature: 0, logprobs: 5 };
  return { threads: wllama.getNumThreads(), reply: await wllama.createCompletion(options) };
}

describeBothSites("the module", (site) => {
  const task = (entry) => {
    const { prompt, steps } = expected("text/llama");
    return { entry: new URL(entry, site.url).href, model: `${site.url}fixtures/text/llama/model.gguf`, prompt, steps };
  };
  const check = ({ threads, reply }) => {
    assert.equal(threads, site.isolated ? 2 : 1);
    assertSteps(reply, task("/").steps);
  };
  /** Page settings, with the names of the wasm files that the page fetches. */
  const watched = (script = () => {}) => {
    const fetched = [];
    const prepare = async (page) => {
      page.on("request", (request) => request.url().endsWith(".wasm") && fetched.push(path.basename(request.url())));
      await page.addInitScript(script);
    };
    return { fetched, prepare };
  };

  it("works from another origin", PATIENCE, async (t) => {
    const cdn = await serve();
    t.after(() => cdn.close());
    for (const name of ["index.js", "engine-relaxed.wasm"]) {
      cdn.routes.set(`/npm/chaski@1/${name}`, (_, response) => {
        sendFile(response.setHeader("Access-Control-Allow-Origin", "*"), built(name));
      });
    }
    check(await (await site.open(t)).evaluate(complete, task(`${cdn.url}npm/chaski@1/index.js`)));
  });

  it("works inside a worker", PATIENCE, async (t) => {
    site.route(t, "/worker.js", (_, response) => {
      response.writeHead(200, { "Content-Type": "text/javascript" });
      response.end(`(${complete})(${JSON.stringify(task("/dist/index.js"))}).then(postMessage, reportError)`);
    });
    const listen = (onmessage, onerror) => {
      Object.assign(new Worker("/worker.js", { type: "module" }), { onmessage, onerror });
    };
    check(await (await site.open(t)).evaluate(`new Promise(${listen}).then(({ data }) => data)`));
  });

  it("works without relaxed SIMD", PATIENCE, async (t) => {
    const settings = watched(() => {
      const { validate } = WebAssembly;
      WebAssembly.validate = (bytes) => validate(bytes) && !bytes.join().includes([0xfd, 0x93, 0x02].join());
    });
    check(await (await site.open(t, settings)).evaluate(complete, task("/dist/index.js")));
    assert.deepEqual(settings.fetched, ["engine.wasm"]);
  });

  it("fetches the decoders only with a projector", PATIENCE, async (t) => {
    for (const [folder, wanted] of [
      ["text/llama", ["engine-relaxed.wasm"]],
      ["media/idefics3", ["decoders.wasm", "engine-relaxed.wasm"]],
    ]) {
      const settings = watched();
      await run(t, site, async ({ load }, folder) => (await load(folder)).exit(), folder, settings);
      assert.deepEqual(settings.fetched.sort(), wanted);
    }
  });
});
