import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { useSite } from "./harness.js";
import { startHeldReply } from "./relay.js";

const system = (content) => ({ role: "system", content });
const user = (content) => ({ role: "user", content });
const assistant = (content) => ({ role: "assistant", content });

describe("a chat", () => {
  const site = useSite("--alias", "tiny-llama");

  it("is served under a policy that allows only its own origin, and names the model", async (t) => {
    assert.match((await fetch(site.url)).headers.get("content-security-policy"), /default-src 'self'/);
    const { page } = await site.open(t);
    await page.getByRole("status").getByText("tiny-llama").waitFor();
  });

  it("shows Markdown and the speed while the reply streams, behind a proxy's prefix", async (t) => {
    const { chat, stream } = await startHeldReply(t, site, "**Año** 日本語 🦙\n\n- one;\n- two");
    await stream.release("one;");
    await chat.reply.getByRole("listitem").getByText("one;").waitFor();
    assert.equal(await chat.reply.locator("strong").textContent(), "Año");
    assert.equal(await chat.reply.getByRole("listitem").count(), 1);
    assert.match(await chat.footer.textContent(), /^\d+ tokens · \d+\.\d tokens\/s$/);
    await stream.release();
    await chat.idle();
    assert.deepEqual(await chat.reply.locator("p").allTextContents(), ["Año 日本語 🦙", "one;", "two"]);
  });

  it("shows the server's own figures, and says when the length limit cut the reply", async (t) => {
    const chat = await site.open(t);
    await chat.exchange("Hi", "0123456789".repeat(20), { max_tokens: 12 });
    assert.match(await chat.footer.textContent(), /^Cut off at the length limit12 tokens · \d+\.\d tokens\/s$/);
  });

  it("keeps hostile text as text, from the model and from the user", async (t) => {
    const markup = `<img src=x onerror="window.hacked=1"><script>window.hacked=1</script> &lt;b&gt;`;
    const links = "[a](javascript:window.hacked=1) [b](JaVaScRiPt:alert(1)) [c](data:text/html,x) [d](//a.invalid)";
    const image = "![picture](https://a.invalid/pixel.png)";
    const chat = await site.open(t);
    await chat.exchange(`${markup} **plain**`, [markup, links, image].join("\n\n"));
    const texts = await chat.bodies.locator("p").allTextContents();
    assert.deepEqual(texts, [`${markup} **plain**`, markup, links, "picture"]);
    const tags = await chat.bodies.locator(":not(p, span)").evaluateAll((nodes) => nodes.map((n) => [n.href, n.rel]));
    assert.deepEqual(tags, [["https://a.invalid/pixel.png", "noopener noreferrer"]]);
    assert.equal(await chat.page.evaluate(() => window.hacked), undefined);
  });

  it("copies a block of code exactly", async (t) => {
    const code = "if a < b:\n\n\tprint('**é**')";
    const chat = await site.open(t, { permissions: ["clipboard-read"] });
    await chat.exchange("Hi", `Try:\n\`\`\`python\n${code}\n\`\`\`\nDone.`);
    await chat.button("Copy").press("Enter");
    await chat.button("Copied").and(chat.page.locator(":focus")).waitFor();
    assert.equal(await chat.page.evaluate(() => navigator.clipboard.readText()), code);
  });

  for (const [name, stop] of Object.entries({
    "the button": (chat) => chat.button("Stop").click(),
    Escape: (chat) => chat.page.keyboard.press("Escape"),
  })) {
    it(`stops by ${name}, hangs up, and keeps what had arrived`, async (t) => {
      const { chat, stream, relay } = await startHeldReply(t, site, "First; second");
      await stream.release("First;");
      await chat.reply.getByText("First;").waitFor();
      await stop(chat);
      await stream.closed;
      assert.match(await chat.footer.textContent(), /^Stopped/);
      assert.equal(await chat.error.textContent(), "");
      await Promise.all([relay.nextStream(), chat.send("Go on")]);
      assert.deepEqual(chat.requests[1].messages, [user("Hi"), assistant("First;"), user("Go on")]);
    });
  }

  it("gives the message back when it is stopped before any reply", async (t) => {
    const { chat, stream } = await startHeldReply(t, site, "Never seen");
    await chat.send("And more");
    await chat.page.keyboard.press("Escape");
    await stream.closed;
    assert.equal(await chat.draft.inputValue(), "Hi\n\nAnd more");
    assert.equal(await chat.bodies.count(), 0);
    assert.equal(chat.requests.length, 1);
  });

  it("regenerates the last reply, and starts a new chat", async (t) => {
    const chat = await site.open(t);
    await chat.exchange("One", "A");
    await chat.exchange("Two", "B");
    chat.willSay("C");
    await chat.button("Regenerate").click();
    await chat.idle();
    assert.deepEqual(await chat.bodies.allTextContents(), ["One", "A", "Two", "C"]);
    assert.deepEqual(chat.requests[2].messages, [user("One"), assistant("A"), user("Two")]);
    await chat.button("New chat").click();
    await chat.exchange("Three", "D");
    assert.deepEqual(await chat.bodies.allTextContents(), ["Three", "D"]);
    assert.deepEqual(chat.requests[3].messages, [user("Three")]);
  });

  it("sends settings only when they are set, and keeps them with the chat and the draft over a reload", async (t) => {
    const chat = await site.open(t);
    await chat.exchange("One", "*Yes*");
    assert.deepEqual(chat.requests[0], { messages: [user("One")], stream: true, timings_per_token: true });
    await chat.button("Settings").click();
    await chat.page.getByLabel("System prompt").fill("Be brief.");
    await chat.page.getByLabel("Temperature").fill("0");
    await chat.button("Done").click();
    await chat.draft.fill("Two");
    const footer = await chat.footer.textContent();

    await chat.page.reload();
    assert.equal(await chat.reply.locator("em").textContent(), "Yes");
    assert.equal(await chat.footer.textContent(), footer);
    await chat.button("Send").click();
    await chat.idle();
    const { messages, temperature } = chat.requests[1];
    assert.deepEqual(messages, [system("Be brief."), user("One"), assistant("*Yes*"), user("Two")]);
    assert.equal(temperature, 0);
  });

  it("keeps a reply that a reload interrupts", async (t) => {
    const { chat, stream } = await startHeldReply(t, site, "First; second");
    await stream.release("First;");
    await chat.reply.getByText("First;").waitFor();
    await chat.page.reload();
    assert.deepEqual(await chat.bodies.allTextContents(), ["Hi", "First;"]);
    assert.match(await chat.footer.textContent(), /^Interrupted/);
  });

  it("follows the reply until the reader scrolls up, and again once they return", async (t) => {
    const lines = Array.from({ length: 90 }, (_, i) => `${i};`).join("\n\n");
    const { chat, stream } = await startHeldReply(t, site, lines);
    const scroller = await chat.page.getByRole("region", { name: "Conversation" }).elementHandle();
    const atEnd = () => chat.page.waitForFunction((s) => s.scrollHeight - s.scrollTop - s.clientHeight < 2, scroller);
    const showUpTo = async (line) => {
      await stream.release(line);
      await chat.reply.getByText(line).waitFor();
    };
    await showUpTo("40;");
    await atEnd();
    await scroller.hover();
    await chat.page.mouse.wheel(0, -10_000);
    await chat.page.waitForFunction((s) => s.scrollTop === 0, scroller);
    await showUpTo("60;");
    assert.equal(await scroller.evaluate((s) => s.scrollTop), 0);
    await chat.button("Jump to latest").click();
    await showUpTo("80;");
    await atEnd();
  });
});

describe("a model that reasons", () => {
  const site = useSite("--chat-template", "{# </think> #}{% for message in messages %}{{ message.content }}{% endfor %}");

  it("has its reasoning folded above the reply, as text, also after a reload", async (t) => {
    const chat = await site.open(t);
    await chat.exchange("Hi", "<think>\n<b>Hm.</b>\n</think>\n\nYes.");
    await chat.page.reload();
    const thought = chat.page.getByText("<b>Hm.</b>");
    assert.deepEqual([await chat.reply.textContent(), await thought.isVisible()], ["Yes.", false]);
    await chat.page.getByText("Reasoning", { exact: true }).click();
    assert.equal(await thought.isVisible(), true);
  });
});
