// Calls that overlap, or that their caller leaves. Each test ends by showing that the next call is answered rightly.

import assert from "node:assert/strict";
import { it } from "node:test";
import { ABORTED, PATIENCE, run, UNLOADED } from "./calls.js";
import { describeBothSites } from "./harness.js";

describeBothSites("overlap", (site) => {
  /** `work(kit, wllama, solo)` runs in the page, where `solo` is the answer to `SHORT`, and must give `wanted`. */
  function test(name, work, wanted) {
    it(name, PATIENCE, async (t) => {
      const around = async (kit, source) => {
        const wllama = await kit.load("text/llama", { ctx_shift: true, n_ctx: 4096, n_batch: 64, n_ubatch: 64 });
        const solo = await kit.text(wllama);
        const found = await eval(source)(kit, wllama, solo);
        return { found, solo, next: await kit.text(wllama) };
      };
      const { found, solo, next } = await run(t, site, around, String(work));
      assert.deepEqual(found, wanted);
      assert.ok(solo);
      assert.equal(next, solo);
    });
  }

  test(
    "answers calls in order, each as if it were alone, though one fails",
    async ({ text, failure, SHORT }, wllama) => {
      const all = [40, 1, 20, 2].map((max_tokens, index) => ({ ...SHORT, prompt: `Ferry ${index}`, max_tokens }));
      const order = [];
      const ask = (options) => text(wllama, options).finally(() => order.push(options.max_tokens));
      const [, ...together] = await Promise.all([failure(ask({ max_tokens: -5 })), ...all.map(ask)]);
      const same = [];
      for (const options of all) same.push((await text(wllama, options)) === together.shift());
      return { order, same };
    },
    { order: [-5, 40, 1, 20, 2], same: [true, true, true, true] },
  );

  test(
    "takes a queued call's options as they were when it was made",
    async ({ text, SHORT }, wllama, solo) => {
      const options = { ...SHORT };
      const calls = Promise.all([text(wllama), text(wllama, options)]);
      Object.assign(options, { prompt: "Another", max_tokens: 1 });
      return (await calls)[1] === solo;
    },
    true,
  );

  test(
    "answers a call made inside onData",
    async ({ text, SHORT }, wllama, solo) => {
      const inner = [];
      const onData = () => inner[inner.push(text(wllama)) - 1];
      await wllama.createCompletion({ ...SHORT, stream: true, onData });
      return [...new Set(await Promise.all(inner))].map((answer) => answer === solo);
    },
    [true],
  );

  test(
    "answers a call awaited inside a for await",
    async ({ text, join, SHORT }, wllama, solo) => {
      const [chunks, answers] = [[], new Set()];
      for await (const chunk of await wllama.createCompletion({ ...SHORT, stream: true })) {
        chunks.push(chunk);
        answers.add(await text(wllama));
      }
      return [join(chunks), ...answers].map((answer) => answer === solo);
    },
    [true, true],
  );

  test(
    "goes on past iterators that are not read, and keeps their chunks",
    async ({ text, join, SHORT }, wllama, solo) => {
      const open = (options) => wllama.createCompletion({ ...options, stream: true });
      const unread = await open(SHORT);
      await open({ prompt: null });
      await (await open(SHORT))[Symbol.asyncIterator]().next();
      await text(wllama);
      return join(await Array.fromAsync(unread)) === solo;
    },
    true,
  );

  test(
    "stops at a break, and at a return before or during a read",
    async ({ ENDLESS }, wllama) => {
      const open = async () => (await wllama.createCompletion({ ...ENDLESS, stream: true }))[Symbol.asyncIterator]();
      for await (const chunk of await open()) if (chunk) break;
      await (await open()).return();
      const iterator = await open();
      return (await Promise.all([iterator.next(), iterator.return(), iterator.next()])).map(({ done }) => done);
    },
    [true, true, true],
  );

  test(
    "rejects with what onData throws or rejects with",
    async ({ failure, ENDLESS }, wllama) => {
      const fail = () => {
        throw new RangeError("mine");
      };
      const stream = (onData) => failure(wllama.createCompletion({ ...ENDLESS, stream: true, onData }));
      return [await stream(fail), await stream(async () => fail())];
    },
    Array(2).fill("RangeError: mine"),
  );

  test(
    "rejects each kind of call whose signal is already aborted",
    async ({ failure, ENDLESS, HELLO }, wllama) => {
      const options = { ...ENDLESS, abortSignal: AbortSignal.abort() };
      return Promise.all([
        failure(wllama.createChatCompletion({ ...options, messages: HELLO })),
        failure(wllama.createCompletion({ ...options, stream: true, onData() {} })),
        failure(Array.fromAsync(await wllama.createCompletion({ ...options, stream: true }))),
      ]);
    },
    Array(3).fill(ABORTED),
  );

  test(
    "aborts a queued call while the one before it still runs",
    async ({ failure, ENDLESS }, wllama) => {
      const controllers = [new AbortController(), new AbortController()];
      const calls = controllers.map(({ signal }) =>
        failure(wllama.createCompletion({ ...ENDLESS, abortSignal: signal })),
      );
      controllers[1].abort();
      const queued = await calls[1];
      controllers[0].abort("a reason of my own");
      return [queued, await calls[0]];
    },
    Array(2).fill(ABORTED),
  );

  test(
    "aborts in the middle of a prompt, and leaves the rest of it unread",
    async ({ failure }, wllama) => {
      const controller = new AbortController();
      const options = { prompt: Array.from({ length: 1500 }, (_, index) => index % 300), max_tokens: 1 };
      const onData = ({ prompt_progress }) => prompt_progress.processed > 100 && controller.abort();
      const streamed = { ...options, stream: true, return_progress: true, onData, abortSignal: controller.signal };
      const outcome = await failure(wllama.createCompletion(streamed));
      const { usage } = await wllama.createCompletion(options);
      return [outcome, usage.prompt_tokens_details.cached_tokens < 750];
    },
    [ABORTED, true],
  );

  test(
    "gives no chunk after an abort, even one that was waiting",
    async ({ failure, text, ENDLESS, SHORT }, wllama) => {
      const outcomes = [];
      for (const options of [ENDLESS, SHORT]) {
        const controller = new AbortController();
        const chunks = await wllama.createCompletion({ ...options, stream: true, abortSignal: controller.signal });
        if (options === SHORT) await text(wllama);
        let count = 0;
        const read = async () => {
          for await (const chunk of chunks) if (chunk && ++count === 2) controller.abort();
        };
        outcomes.push([await failure(read), count]);
      }
      return outcomes;
    },
    Array(2).fill([ABORTED, 2]),
  );

  test(
    "rejects the running call and the queued ones at exit",
    async ({ failure, blob, ENDLESS }, wllama) => {
      const outcomes = await Promise.all([
        failure(wllama.createCompletion({ ...ENDLESS, stream: true, onData: () => wllama.exit() })),
        failure(wllama.createCompletion(ENDLESS)),
        failure(async () => Array.fromAsync(await wllama.createCompletion({ ...ENDLESS, stream: true }))),
      ]);
      await wllama.loadModel([await blob("text/llama/model.gguf")]);
      return outcomes;
    },
    Array(3).fill(UNLOADED),
  );
});
