// What the calls answer, against transformers.

import assert from "node:assert/strict";
import { it } from "node:test";
import { assertClose, assertSteps, expected, PATIENCE, run } from "./calls.js";
import { describeBothSites } from "./harness.js";

/** Runs a fixture's chat, whose parts name their files, with each file's bytes in the given form. */
async function chatWithFiles({ load, bytes }, { folder, request, form }) {
  const forms = {
    buffer: (buffer) => buffer,
    view: (buffer) => Uint8Array.from([0, ...new Uint8Array(buffer), 0]).subarray(1, -1),
  };
  const buffers = [];
  for (const part of request.messages.flatMap(({ content }) => content).filter(({ type }) => type !== "text")) {
    const buffer = await bytes(`${folder}/${part.image_url?.url ?? part.input_audio.data}`);
    buffers.push(buffer);
    if (form === "url") part.image_url.url = `data:;base64,${btoa(String.fromCharCode(...new Uint8Array(buffer)))}`;
    else Object.assign(part, { type: part.image_url ? "image" : "audio", data: forms[form](buffer) });
  }
  const wllama = await load(folder);
  const before = JSON.stringify(request);
  const reply = await wllama.createChatCompletion(request);
  const isIntact = JSON.stringify(request) === before && buffers.every((buffer) => !buffer.detached);
  return { reply, isIntact, takes: ["image", "audio"].filter((modality) => wllama.supportInputModality(modality)) };
}

describeBothSites("answers", (site) => {
  const test = (name, body) => it(name, PATIENCE, (t) => body((...args) => run(t, site, ...args)));

  for (const folder of ["text/llama", "text/gemma3", "text/qwen3"]) {
    test(`completes with ${folder}, with the same bits on any threads`, async (inPage) => {
      const { prompt, steps } = expected(folder);
      const [two, one] = await inPage(
        async ({ load }, { folder, options }) => {
          const both = [await load(folder), await load(folder, { n_threads: 1 })];
          return Promise.all(both.map((wllama) => wllama.createCompletion(options)));
        },
        { folder, options: { prompt, max_tokens: steps.length, temperature: 0, logprobs: 5 } },
      );
      assertSteps(two, steps);
      assert.equal(two.usage.prompt_tokens, prompt.length);
      assert.deepEqual(two.choices, one.choices);
    });
  }

  const more = (folder, name) => expected(folder, "more").find((example) => example.name === name);
  for (const [what, folder, example, form, takes] of [
    ["an image", "media/idefics3", expected("media/idefics3"), "buffer", ["image"]],
    ["an image in a data: URL", "media/gemma3", expected("media/gemma3"), "url", ["image"]],
    ["several images in views", "media/qwen3vl", more("media/qwen3vl", "several"), "view", ["image"]],
    ["audio", "media/qwen25omni", expected("media/qwen25omni"), "buffer", ["image", "audio"]],
    ["audio and an image", "media/qwen25omni", more("media/qwen25omni", "audio-and-image"), "view", ["image", "audio"]],
  ]) {
    test(`chats about ${what}`, async (inPage) => {
      const found = await inPage(chatWithFiles, { folder, request: example.request, form });
      assertSteps(found.reply, example.steps);
      assert.equal(found.reply.usage.prompt_tokens, example.prompt_tokens);
      assert.deepEqual(found.takes, takes);
      assert.ok(found.isIntact);
    });
  }

  test("streams, both ways, the text of the whole reply", async (inPage) => {
    const results = await inPage(async ({ load, join, HELLO, SHORT }) => {
      const wllama = await load("text/llama");
      const results = [];
      for (const [method, input] of Object.entries({
        createChatCompletion: { messages: HELLO },
        createCompletion: {},
      })) {
        const options = Object.freeze({ ...SHORT, ...input, max_tokens: 30 });
        const [{ text, message }] = (await wllama[method](options)).choices;
        const called = [];
        const returned = await wllama[method]({ ...options, stream: true, onData: (chunk) => called.push(chunk) });
        const iterated = await Array.fromAsync(await wllama[method]({ ...options, stream: true }));
        const streams = [called, iterated].map((chunks) => [join(chunks), chunks.at(-1).choices[0].finish_reason]);
        results.push({ whole: text ?? message.content, returned, streams, count: called.length });
      }
      return results;
    });
    for (const { whole, returned, streams, count } of results) {
      assert.deepEqual(streams, Array(2).fill([whole, "length"]));
      assert.equal(returned, undefined);
      assert.ok(count > 5);
    }
  });

  test("renders a chat with the load's template and variables, under the request's", async (inPage) => {
    const [chat, completion] = await inPage(async ({ load, SHORT }) => {
      const wllama = await load("text/qwen3", {
        chat_template: "{{ place.name }} {{ verb }} {{ messages[0].content }}",
        default_template_kwargs: { place: { name: "The ferry" }, verb: "stays" },
      });
      const messages = [{ role: "user", content: [{ type: "text", text: "at 7 \ud83e" }] }];
      const options = { ...SHORT, n_probs: 3 };
      return Promise.all([
        wllama.createChatCompletion({ ...options, messages, chat_template_kwargs: { verb: "leaves" } }),
        wllama.createCompletion({ ...options, prompt: "The ferry leaves at 7 \ufffd" }),
      ]);
    });
    assert.equal(chat.choices[0].logprobs.content.length, 8);
    assert.deepEqual(chat.choices[0].logprobs.content, completion.choices[0].logprobs.content);
  });

  test("follows a JSON schema and a grammar", async (inPage) => {
    const [json, word] = await inPage(async ({ load, text, HELLO }) => {
      const wllama = await load("text/llama", { seed: 1 });
      const properties = { port: { enum: ["Dover", "Calais"] }, late: { type: "boolean" } };
      const schema = { type: "object", properties, required: ["port", "late"], additionalProperties: false };
      const response_format = { type: "json_schema", json_schema: { name: "ferry", schema } };
      const { choices } = await wllama.createChatCompletion({ messages: HELLO, response_format });
      return [choices[0].message.content, await text(wllama, { prompt: "Say", grammar: 'root ::= "né" "🦙"' })];
    });
    assert.match(JSON.stringify(JSON.parse(json)), /^{"port":"(Dover|Calais)","late":(true|false)}$/);
    assert.equal(word, "né🦙");
  });

  test("draws with the load's seed, or else the request's", async (inPage) => {
    const [loaded, overruled, asked, other, ...unseeded] = await inPage(async ({ load, text, SHORT }) => {
      const [seeded, plain] = [await load("text/llama", { seed: 7 }), await load("text/llama")];
      const draw = (wllama, seed) => text(wllama, { ...SHORT, max_tokens: 20, temperature: 2, seed });
      return Promise.all([draw(seeded), draw(seeded, 8), draw(plain, 7), draw(plain, 8), draw(plain), draw(plain)]);
    });
    assert.deepEqual([overruled, asked], [loaded, loaded]);
    assert.equal(new Set([loaded, other, ...unseeded]).size, 4);
  });

  test("takes wllama's names for sampling settings", async (inPage) => {
    const results = await inPage(async ({ load, text }) => {
      const wllama = await load("text/llama", { seed: 1 });
      const draw = (settings) => text(wllama, { prompt: "The ferry", max_tokens: 60, ignore_eos: true, ...settings });
      const pairs = [
        [{ temp: 0, temperature: undefined }, { temperature: 0 }],
        [{ typ_p: 0.2 }, { typical_p: 0.2 }],
        [{ penalty_freq: -2 }, { frequency_penalty: -2 }],
        [{ penalty_present: -2 }, { presence_penalty: -2 }],
        [
          { penalty_repeat: 0.2, penalty_last_n: 2 },
          { repeat_penalty: 0.2, repeat_last_n: 2 },
        ],
        [{ logit_bias: [{ token: 70, bias: 50 }] }, { logit_bias: { 70: 50 } }],
      ];
      return Promise.all(pairs.map((pair) => Promise.all([...pair, {}].map(draw))));
    });
    for (const [theirs, ours, without] of results) {
      assert.equal(theirs, ours);
      assert.notEqual(theirs, without);
    }
  });

  test("takes infinite biases in each form", async (inPage) => {
    const { steps, prompt } = expected("text/llama");
    const [[best], [second], [third]] = steps[0].top;
    const chosen = await inPage(
      async ({ load }, { prompt, best, third }) => {
        const wllama = await load("text/llama");
        const forms = (token, bias) => [{ [token]: bias }, [[token, bias]], [{ token, bias }]];
        const choose = async (logit_bias) => {
          const options = { prompt, logit_bias, max_tokens: 1, temperature: 0, logprobs: 1 };
          return (await wllama.createCompletion(options)).choices[0].logprobs.content[0].id;
        };
        return Promise.all([...forms(best, -Infinity), ...forms(third, Infinity)].map(choose));
      },
      { prompt, best, third },
    );
    assert.deepEqual(chosen, [second, second, second, third, third, third]);
  });

  test("transcribes as a chat about the recording", async (inPage) => {
    const { chat, whole, chunks } = await inPage(async ({ load, bytes }) => {
      const [wllama, file] = [await load("media/qwen25omni"), await bytes("media/qwen25omni/audio.wav")];
      const settings = { max_tokens: 8, temperature: 0 };
      const content = [
        { type: "text", text: "Transcribe audio to text (language: de)" },
        { type: "audio", data: file },
      ];
      const options = { ...settings, file, language: "de" };
      return {
        chat: await wllama.createChatCompletion({ ...settings, messages: [{ role: "user", content }] }),
        whole: await wllama.createTranscription(options),
        chunks: await Array.fromAsync(await wllama.createTranscription({ ...options, stream: true })),
      };
    });
    const { prompt_tokens: input_tokens, completion_tokens: output_tokens, total_tokens } = chat.usage;
    const usage = { type: "tokens", input_tokens, output_tokens, total_tokens };
    assert.deepEqual(whole, { type: "transcript.text.done", text: chat.choices[0].message.content, usage });
    assert.deepEqual(chunks.pop(), whole);
    assert.deepEqual(new Set(chunks.map(({ type }) => type)), new Set(["transcript.text.delta"]));
    assert.equal(chunks.map(({ delta }) => delta).join(""), whole.text);
  });

  test("embeds each form of input", async (inPage) => {
    const examples = expected("embed/bert").texts.filter(({ text }) => text.trim());
    const { singles, lists, packed } = await inPage(async ({ load }, examples) => {
      const wllama = await load("embed/bert", { embeddings: true, pooling_type: "LLAMA_POOLING_TYPE_CLS" });
      const embed = (input) => wllama.createEmbedding({ input, embd_normalize: -1 });
      const halves = (text) => [text.slice(0, 2), text.slice(2)].map((text) => ({ type: "text", text }));
      const forms = [({ text }) => text, ({ ids }) => ids, ({ text }) => halves(text)];
      return {
        singles: await Promise.all(forms.map((form) => embed(form(examples[0])))),
        lists: await Promise.all(forms.map((form) => embed(examples.map(form)))),
        packed: await wllama.createEmbedding({ input: examples[0].text, encoding_format: "base64" }),
      };
    }, examples);
    const numbers = ({ data }) => data.flatMap(({ embedding }) => embedding);
    const [first, all] = [examples[0].cls, examples.flatMap(({ cls }) => cls)];
    for (const single of singles) assertClose(numbers(single), first);
    for (const list of lists) assertClose(numbers(list), all);
    const unit = new Float32Array(Uint8Array.from(Buffer.from(packed.data[0].embedding, "base64")).buffer);
    const scaled = Array.from(unit, (value) => value * Math.hypot(...first));
    assertClose(scaled, first);
  });

  for (const folder of ["embed/bert-rerank", "embed/qwen3-rerank"]) {
    test(`reranks with ${folder}`, async (inPage) => {
      const { query, pairs } = expected(folder);
      const [all, best, none] = await inPage(
        async ({ load }, { folder, ...options }) => {
          const wllama = await load(folder, { embeddings: true, pooling_type: "rank" });
          const changes = [{}, { top_n: 2 }, { documents: [] }];
          return Promise.all(changes.map((change) => wllama.createRerank({ ...options, ...change })));
        },
        { folder, query, documents: pairs.map(({ document }) => document) },
      );
      const scores = all.results.map(({ relevance_score }) => relevance_score);
      const wanted = all.results.map(({ index }) => pairs[index].score);
      assertClose(scores, wanted);
      assert.equal(new Set(all.results.map(({ index }) => index)).size, pairs.length);
      assert.ok(scores.every((score, place) => place === 0 || score <= scores[place - 1]));
      assert.equal(all.usage.total_tokens, pairs.flatMap(({ ids }) => ids).length);
      assert.deepEqual(best.results, all.results.slice(0, 2));
      assert.deepEqual(none.results, []);
    });
  }

  test("runs the op tests", async (inPage) => {
    const { results, log } = await inPage(async ({ chaski, recorder }) => {
      const logger = recorder();
      const wllama = new chaski.Wllama(undefined, { logger });
      const results = [await wllama.testBackendOps(["-o", "ADD"]), await wllama.testBackendOps(["--device", "abacus"])];
      return { results, log: logger.lines.join("\n") };
    });
    assert.deepEqual(results[0], { retcode: 0, success: true });
    assert.ok(results[1].retcode !== 0 && !results[1].success);
    assert.match(log, /add[^]*abacus/i);
  });
});
