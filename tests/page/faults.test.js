import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { CHAT, CONTEXT, useSite } from "./harness.js";
import { startHeldReply } from "./relay.js";

function refusal(status, message, headers) {
  return (route) => route.fulfill({ status, headers, json: { error: { message } } });
}

describe("faults", () => {
  const site = useSite();

  it("waits while the model loads, and then sends what was asked meanwhile", async (t) => {
    const prepare = (page) => page.route("**/health", refusal(503, "Loading model"));
    const chat = await site.open(t, { prepare, logs: /503/ });
    await chat.page.getByRole("status").getByText("Loading").waitFor();
    chat.willSay("Ready");
    await chat.send("Hi");
    await chat.page.waitForResponse("**/health");
    assert.equal(chat.requests.length, 0);
    await chat.page.unroute("**/health");
    await chat.idle();
    assert.equal(await chat.reply.textContent(), "Ready");
    assert.doesNotMatch(await chat.page.getByRole("status").textContent(), /Loading/);
  });

  it("gives back a message that is longer than the context", async (t) => {
    const chat = await site.open(t, { logs: /400/ });
    const long = "1 2 ".repeat(CONTEXT);
    await chat.exchange("Hi", "Hello");
    await chat.exchange(long, "Never seen");
    assert.match(await chat.error.textContent(), new RegExp(`${CONTEXT}.*new chat`, "s"));
    assert.equal(await chat.draft.inputValue(), long);
    await chat.exchange("Shorter", "Better");
    assert.deepEqual(await chat.bodies.allTextContents(), ["Hi", "Hello", "Shorter", "Better"]);
    assert.equal(await chat.error.textContent(), "");
  });

  for (const [name, fault, shown] of [
    ["a full queue", refusal(429, "It is <b>full</b>.", { "Retry-After": "3" }), /<b>full<\/b>.\nTry again in 3 s/],
    ["a proxy's error page", (route) => route.fulfill({ status: 502, body: "<h1>Bad gateway</h1>" }), /status 502/],
    ["a server that is gone", (route) => route.abort(), /cannot be reached/],
  ]) {
    it(`loses neither the message nor the last reply to ${name}`, async (t) => {
      const chat = await site.open(t, { logs: /Failed to load resource/ });
      await chat.exchange("Hi", "Hello");
      await chat.page.route(CHAT, fault);
      await chat.exchange("Again", "Never seen");
      assert.match(await chat.error.textContent(), shown);
      await chat.button("Regenerate").click();
      await chat.idle();
      assert.deepEqual(await chat.bodies.allTextContents(), ["Hi", "Hello"]);
      assert.equal(await chat.draft.inputValue(), "Again");
    });
  }

  for (const [name, fault, shown] of [
    ["an error event", (response) => response.end('data: {"error":{"message":"No memory"}}\n\n'), /^No memory$/],
    ["a broken connection", (response) => response.destroy(), /was lost/],
    ["an early end", (response) => response.end('data: {"choi'), /was lost/],
  ]) {
    it(`keeps what had arrived before ${name}`, async (t) => {
      const { chat, stream } = await startHeldReply(t, site, "First; second", { logs: /net::ERR/ });
      await stream.release("First;");
      await chat.reply.getByText("First;").waitFor();
      fault(stream.response);
      await chat.idle();
      assert.match(await chat.error.textContent(), shown);
      assert.deepEqual(await chat.bodies.allTextContents(), ["Hi", "First;"]);
      assert.match(await chat.footer.textContent(), /^Interrupted/);
    });
  }

  it("reads past pings, CRLF, and an event that is split within a character", async (t) => {
    const { chat, stream } = await startHeldReply(t, site, "!");
    const event = (content) => `data: ${JSON.stringify({ choices: [{ delta: { content } }] })}\r\n\r\n`;
    const bytes = Buffer.from(`: ping\n\n${event("Llama ")}:\n\n${event("🦙")}`);
    const cut = bytes.indexOf("🦙") + 2;
    stream.response.write(bytes.subarray(0, cut));
    await chat.reply.getByText("Llama").waitFor();
    stream.response.write(bytes.subarray(cut));
    await stream.release();
    await chat.idle();
    assert.equal(await chat.reply.textContent(), "Llama 🦙!");
  });
});

describe("a server with a key", () => {
  const site = useSite("--api-key", "open-sesame", "--alias", "guarded");

  async function enter(page, key) {
    await page.getByLabel("API key").fill(key);
    await page.keyboard.press("Enter");
  }

  it("asks until the key is right, and remembers it over a reload", async (t) => {
    const chat = await site.open(t, { logs: /401/ });
    await enter(chat.page, "wrong");
    await chat.page.getByText("not accepted").waitFor();
    await enter(chat.page, "open-sesame");
    await chat.page.getByRole("status").getByText("guarded").waitFor();
    await chat.page.reload();
    await chat.exchange("Hi", "Welcome");
    assert.equal(await chat.reply.textContent(), "Welcome");
  });

  it("asks again at the next message if it was refused, and then sends that message", async (t) => {
    const chat = await site.open(t, { logs: /401/ });
    await chat.button("Cancel").click();
    await chat.error.getByText("needs an API key").waitFor();
    chat.willSay("Welcome");
    await chat.send("Hi");
    await enter(chat.page, "open-sesame");
    await chat.idle();
    assert.deepEqual(await chat.bodies.allTextContents(), ["Hi", "Welcome"]);
  });
});
