// LoRA adapters and drafts, in each way that a page can give their files.

import assert from "node:assert/strict";
import { it } from "node:test";
import { assertSteps, expected, PATIENCE, run } from "./calls.js";
import { describeBothSites } from "./harness.js";

describeBothSites("adapters and drafts", (site) => {
  const test = (name, body) => it(name, PATIENCE, (t) => body((...args) => run(t, site, ...args)));

  test("an adapter matches transformers, however it is given", async (inPage) => {
    const [whole, half] = ["expected", "expected-scale-0.5"].map((name) => expected("text/llama-lora", name));
    const work = async ({ chaski, blob }, request) => {
      const [model, adapter] = [await blob("text/llama/model.gguf"), await blob("text/llama-lora/adapter.gguf")];
      const replies = [];
      for (const [blobs, path] of [
        [[adapter, model]],
        [[model, new File([adapter], "style.gguf")], "style.gguf"],
        [[model], adapter],
        [[model], `${origin}/fixtures/text/llama-lora/adapter.gguf`],
      ]) {
        const wllama = new chaski.Wllama();
        await wllama.loadModel(blobs, { n_threads: 2, lora_adapters: path && [{ path, scale: 0.5 }] });
        replies.push(await wllama.createCompletion(request));
        await wllama.exit();
      }
      return replies;
    };
    const request = { prompt: whole.prompt, max_tokens: whole.steps.length, temperature: 0, ignore_eos: true };
    const replies = await inPage(work, { ...request, logprobs: 5 });
    [whole, half, half, half].forEach(({ steps }, index) => assertSteps(replies[index], steps));
  });

  test("drafts are checked and change no reply, and another vocabulary is refused", async (inPage) => {
    const { plain, drafted, refusal } = await inPage(async ({ load, blob, failure }) => {
      const reply = async (params) => {
        const wllama = await load("text/llama", params);
        const request = { prompt: "abc ".repeat(20), grammar: 'root ::= "abc "{30}', temperature: 0, max_tokens: 60 };
        const { choices, timings } = await wllama.createCompletion(request);
        await wllama.exit();
        return { text: choices[0].text, drafts: timings.draft_n ?? 0 };
      };
      const other = new File([await blob("text/gemma3/model.gguf")], "other.gguf");
      return {
        plain: await reply({}),
        drafted: [
          await reply({ spec_draft_model: "ngram" }),
          await reply({ spec_draft_model: await blob("text/llama/model.gguf") }),
        ],
        refusal: await failure(reply({ spec_draft_model: other })),
      };
    });
    for (const { text, drafts } of drafted) assert.deepEqual([text, drafts > 0], [plain.text, true]);
    assert.match(refusal, /^WllamaError load_error: .*other.gguf: .*vocabulary/);
  });
});
