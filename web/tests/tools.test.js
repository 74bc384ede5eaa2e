// Tool calls and reasoning. The engine's own tests have the details.

import assert from "node:assert/strict";
import { it } from "node:test";
import { PATIENCE, run } from "./calls.js";
import { describeBothSites } from "./harness.js";

describeBothSites("tools and reasoning", (site) => {
  it("streams reasoning and a valid call, and takes its result", PATIENCE, async (t) => {
    const { deltas, whole, next } = await run(t, site, async ({ load }) => {
      const chat_template = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant: <think>";
      const budget = { reasoning_budget_tokens: 0, reasoning_budget_message: "No time." };
      const wllama = await load("text/llama", { chat_template, n_ctx: 2048, ...budget });
      const parameters = { type: "object", properties: { city: { enum: ["Lima"] } }, required: ["city"] };
      const request = {
        messages: [{ role: "user", content: "Hi" }],
        tools: [{ type: "function", function: { name: "weather", parameters } }],
        tool_choice: { type: "function", function: { name: "weather" } },
        temperature: 0,
      };
      const deltas = [];
      for await (const { choices } of await wllama.createChatCompletion({ ...request, stream: true })) {
        deltas.push(choices[0].delta);
      }
      const [whole] = (await wllama.createChatCompletion(request)).choices;
      const result = { role: "tool", tool_call_id: whole.message.tool_calls[0].id, content: "Rain" };
      const messages = [...request.messages, whole.message, result];
      const after = { ...request, messages, tool_choice: "none", grammar: 'root ::= "Wet."' };
      return { deltas, whole, next: (await wllama.createChatCompletion(after)).choices[0].message.content };
    });
    const [{ function: call }] = whole.message.tool_calls;
    assert.deepEqual([call.name, JSON.parse(call.arguments)], ["weather", { city: "Lima" }]);
    assert.deepEqual([whole.message.reasoning_content, whole.finish_reason, next], ["No time.", "tool_calls", "Wet."]);
    assert.equal(deltas.map((delta) => delta.reasoning_content ?? "").join(""), "No time.");
    assert.equal(deltas.map((delta) => delta.tool_calls?.[0].function.arguments ?? "").join(""), call.arguments);
  });
});
