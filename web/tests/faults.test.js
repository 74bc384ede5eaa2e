// Every way in which the wasm and its workers can fail: each must reject with the cause, and leave no worker behind.

import assert from "node:assert/strict";
import { copyFileSync, readFileSync, rmSync } from "node:fs";
import path from "node:path";
import { describe, it } from "node:test";
import { PATIENCE, run } from "./calls.js";
import { describeBothSites, sendFile, useSite, WEB } from "./harness.js";
import { LLAMA, loadPicked, temporaryFile } from "./picked-files.js";

const ENGINE = "/dist/engine-relaxed.wasm";

/** Page settings under which each worker first runs `prelude(index)`, and is listed in `workers`. The engine's is 0. */
function rigged(prelude = () => {}) {
  const rig = (source) => {
    globalThis.workers = [];
    globalThis.Worker = class extends Worker {
      constructor(url, options) {
        const script = `(${source})(${globalThis.workers.length}); importScripts("${url}")`;
        super(URL.createObjectURL(new Blob([script], { type: "text/javascript" })), options);
        globalThis.workers.push(this);
      }
    };
    /** Each worker holds a lock until it is gone. */
    globalThis.allWorkersGone = async () => {
      const { held } = await navigator.locks.query();
      await Promise.all(held.map(({ name }) => navigator.locks.request(name, () => {})));
    };
  };
  return { prepare: (page) => page.addInitScript(rig, String(prelude)) };
}

async function failToLoad({ load, failure }) {
  const cause = await failure(load("text/llama"));
  await globalThis.allWorkersGone?.();
  return cause;
}

/** What two overlapping calls fail with, which a later call must fail with too. */
async function failToAnswer({ load, failure, SHORT }, request) {
  const wllama = await load("text/llama");
  const prompt = "x".repeat(request?.promptLength ?? 1);
  const ask = () => failure(wllama.createCompletion({ ...SHORT, prompt, grammar: request?.grammar }));
  const causes = new Set([...(await Promise.all([ask(), ask()])), await ask()]);
  await globalThis.allWorkersGone();
  return Array.from(causes).join("\n");
}

/** What the load of a file that the user picked fails with. */
async function failToLoadFile(t, site, file) {
  return (await loadPicked(t, site, file)).failure;
}

describe("an isolated page without shared memory", () => {
  const site = useSite({ isolated: true });

  it("computes on one thread", PATIENCE, async (t) => {
    const prepare = (page) => page.addInitScript(() => delete globalThis.SharedArrayBuffer);
    const work = async ({ load }) => (await load("text/llama", { n_threads: 3 })).getNumThreads();
    assert.equal(await run(t, site, work, null, { prepare }), 1);
  });
});

describeBothSites("a fault in a worker", (site) => {
  const test = (name, body) => it(name, PATIENCE, (t) => body((...args) => run(t, site, ...args), t));

  test("running out of memory names the bytes, after a smaller maximum was taken", async (inPage) => {
    const smallPhone = () => {
      WebAssembly.Memory = class extends WebAssembly.Memory {
        constructor(limits) {
          if (limits.maximum > 2 ** 11) throw new RangeError("could not allocate memory");
          super(limits);
        }
      };
    };
    const cause = await inPage(failToAnswer, { promptLength: 100_000_000 }, rigged(smallPhone));
    assert.match(cause, /^WllamaRuntimeError: out of memory: 1000\d{5} bytes are needed beside the \d+ held;.*$/);
  });

  test("no memory at all", async (inPage) => {
    const refuse = () => {
      WebAssembly.Memory = function () {
        throw new RangeError("could not allocate memory");
      };
    };
    assert.match(await inPage(failToLoad, null, rigged(refuse)), /refuses even \d+ bytes \(could not allocate memory/);
  });

  test("a panic gives its message", async (inPage) => {
    const claimHugeMessages = () => {
      WebAssembly.Instance = class extends WebAssembly.Instance {
        get exports() {
          return { ...super.exports, begin: (session) => super.exports.begin(session, 2 ** 31) };
        }
      };
    };
    assert.match(await inPage(failToLoad, null, rigged(claimHugeMessages)), /panicked at \S+: capacity overflow;/);
  });

  test("a stack overflow", async (inPage) => {
    const rules = Array.from({ length: 5000 }, (_, index) => `T${index}:T${index + 1}`);
    const grammar = ["%llguidance {}", "start:T0", ...rules, 'T5000:"a"'].join("\n");
    assert.match(await inPage(failToAnswer, { grammar }, rigged()), /^WllamaRuntimeError: .*stack overflowed.*$/);
  });

  test("a file that is removed before it is read", async (_, t) => {
    const file = temporaryFile(t, "fleeting.gguf");
    copyFileSync(LLAMA, file);
    site.route(t, ENGINE, (_, response) => {
      rmSync(file);
      sendFile(response, path.join(WEB, ENGINE));
    });
    assert.match(await failToLoadFile(t, site, file), /cannot read fleeting.gguf \(.+\); if it was changed or removed/);
  });

  for (const index of site.isolated ? [0, 1] : [0]) {
    test(`worker ${index} dies without a word during a call`, async (inPage) => {
      const work = async ({ load, failure, text, ENDLESS }, index) => {
        const wllama = await load("text/llama", { ctx_shift: true });
        const onData = () => globalThis.workers[index].terminate();
        const causes = [await failure(wllama.createCompletion({ ...ENDLESS, stream: true, onData }))];
        causes.push(await failure(text(wllama)));
        await globalThis.allWorkersGone();
        return causes;
      };
      for (const cause of await inPage(work, index, rigged())) assert.match(cause, /a worker of the engine died/);
    });
  }

  test("exit leaves no worker, even a busy one", async (inPage) => {
    const work = async ({ load, failure, text, ENDLESS }) => {
      const wllama = await load("text/llama", { ctx_shift: true });
      const before = (await navigator.locks.query()).held.length;
      await Promise.all([failure(text(wllama, ENDLESS)), wllama.exit()]);
      await globalThis.allWorkersGone();
      return [before, (await navigator.locks.query()).held.length];
    };
    assert.deepEqual(await inPage(work, null, rigged()), [site.isolated ? 2 : 1, 0]);
  });
});

describe("a fault at the start", () => {
  const site = useSite({ isolated: true });
  const test = (name, body) => it(name, PATIENCE, (t) => body((...args) => run(t, site, ...args), t));
  const engine = () => readFileSync(path.join(WEB, ENGINE));

  for (const [name, answer, cause] of [
    ["a 404", (response) => response.writeHead(404).end(), /cannot fetch \S+engine-relaxed.wasm \(HTTP 404\)/],
    [
      "a site's fallback page",
      (response) => response.writeHead(200, { "Content-Type": "text/html" }).end("<!doctype html>"),
      /sent text\/html that is not WebAssembly/,
    ],
    ["a lost connection", (response) => response.destroy(), /cannot fetch \S+ \(Failed to fetch\)/],
    ["half a file", (response) => response.end(engine().subarray(0, 500_000)), /cannot compile .* must be whole/],
    ["another wasm", (response) => sendFile(response, path.join(WEB, "dist/decoders.wasm")), /is not chaski's engine/],
  ]) {
    test(`${name} in place of the wasm`, async (inPage, t) => {
      site.route(t, ENGINE, (_, response) => answer(response));
      assert.match(await inPage(failToLoad, null, { logs: /Failed to load resource/ }), cause);
    });
  }

  test("a download of the wasm that stalls", async (inPage, t) => {
    site.route(t, ENGINE, (_, response) => response.write(engine().subarray(0, 4)));
    const hurry = () => {
      const setTimer = setTimeout;
      globalThis.setTimeout = (expire, delay) => setTimer(expire, delay / 100);
    };
    const settings = { prepare: (page) => page.addInitScript(hurry) };
    assert.match(await inPage(failToLoad, null, settings), /cannot fetch .* sent nothing for 30 seconds/);
  });

  test("a wrong MIME type is no fault", async (inPage, t) => {
    site.route(t, ENGINE, (_, response) => response.writeHead(200, { "Content-Type": "text/plain" }).end(engine()));
    assert.equal(await inPage(failToLoad), "no failure");
  });

  for (const [policy, cause] of [
    ["worker-src 'self'", /cannot start a worker .* worker-src blob:/],
    ["script-src 'self' 'unsafe-inline' blob:", /cannot compile .* 'wasm-unsafe-eval'/],
    ["script-src 'self' 'unsafe-inline' 'wasm-unsafe-eval'; worker-src blob:", /^no failure$/],
  ]) {
    test(`the policy ${policy}`, async (inPage, t) => {
      site.route(t, "/strict", (_, response) => {
        response.writeHead(200, { "Content-Type": "text/html", "Content-Security-Policy": policy });
        response.end(`<link rel="icon" href="data:,">
          <script type="importmap">{ "imports": { "chaski": "/dist/index.js" } }</script>`);
      });
      assert.match(await inPage(failToLoad, null, { pathname: "/strict", logs: /Content Security Policy/ }), cause);
    });
  }

  test("a browser without SIMD", async (inPage) => {
    const prepare = (page) => page.addInitScript(() => (WebAssembly.validate = () => false));
    assert.match(await inPage(failToLoad, null, { prepare }), /this browser has no WebAssembly SIMD/);
  });

  test("a worker whose script throws", async (inPage) => {
    const stumble = (index) => {
      if (index === 1) throw new Error("stumbled");
    };
    assert.match(await inPage(failToLoad, null, rigged(stumble)), /a worker of the engine failed: .*stumbled/);
  });

  test("a worker that dies before its first word", async (inPage) => {
    const { prepare } = rigged(() => close());
    const work = async ({ load, failure }) => {
      const setTimer = setTimeout;
      globalThis.setTimeout = (expire, delay) => setTimer(expire, globalThis.workers.length > 0 ? 0 : delay);
      return failure(load("text/llama"));
    };
    assert.match(await inPage(work, null, { prepare }), /cannot start a worker \(it did not answer/);
  });

  test("a trap in a helper", async (inPage) => {
    const work = async ({ load, failure, text, ENDLESS }) => {
      const cause = await failure(async () => text(await load("text/llama", { ctx_shift: true }), ENDLESS));
      await globalThis.allWorkersGone();
      return cause;
    };
    const loseStack = () => {
      WebAssembly.Instance = class extends WebAssembly.Instance {
        get exports() {
          const { __stack_pointer, lend } = super.exports;
          return { ...super.exports, lend: () => lend((__stack_pointer.value = 0)) };
        }
      };
    };
    assert.match(await inPage(work, null, rigged(loseStack)), /the engine crashed \(.*out of bounds\)/);
  });
});
