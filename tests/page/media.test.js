import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import path from "node:path";
import { describe, it } from "node:test";
import { FIXTURES, useSite } from "./harness.js";

const fixture = (name) => path.join(FIXTURES, "media", name);
const file = (name, mimeType, source) => ({ name, mimeType, buffer: readFileSync(fixture(source)) });
const useModel = (name) => useSite("-m", fixture(`${name}/model.gguf`), "--mmproj", fixture(`${name}/mmproj.gguf`));

const PHOTO = file("photo.png", "image/png", "qwen25omni/upright-1.png");
const SKETCH = file("sketch.png", "image/png", "qwen25omni/several-2.png");
const VOICE = file("voice.wav", "audio/wav", "qwen25omni/audio-and-image-1.wav");

/** Pastes or drops files, and says whether the page took the event from the browser. */
function give(chat, how, files, texts = {}) {
  const plain = files.map(({ buffer, ...rest }) => ({ ...rest, base64: buffer.toString("base64") }));
  return chat.draft.evaluate(
    (target, [how, files, texts]) => {
      const data = new DataTransfer();
      for (const { name, mimeType: type, base64 } of files) {
        data.items.add(new File([Uint8Array.fromBase64(base64)], name, { type }));
      }
      for (const [type, text] of Object.entries(texts)) data.setData(type, text);
      const options = { bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data };
      return !target.dispatchEvent(new (how === "paste" ? ClipboardEvent : DragEvent)(how, options));
    },
    [how, plain, texts],
  );
}

/** The parts of each message of the last request: a text, or a file's bytes. */
function sent(chat) {
  const value = ({ text, image_url, input_audio }) =>
    text ?? Buffer.from(input_audio?.data ?? image_url.url.split(",")[1], "base64");
  return chat.requests.at(-1).messages.map(({ content }) => (Array.isArray(content) ? content.map(value) : content));
}

const inTray = (chat) => chat.page.locator("#tray li > span").allTextContents();

/** Waits until each thumbnail and player of the transcript has decoded its file, and counts them. */
async function shown(chat) {
  await chat.page.waitForFunction(() =>
    [...document.querySelectorAll(".user :is(img, audio)")].every((node) => node.naturalWidth || node.duration),
  );
  return Promise.all(["img", "audio"].map((tag) => chat.page.locator(`.user ${tag}`).count()));
}

describe("a model that sees and hears", () => {
  const site = useModel("qwen25omni");

  it("takes files by keyboard, paste and drop, in order, and sends them before the text", async (t) => {
    // Playwright takes a moment to start catching file choosers.
    const chat = await site.open(t, { prepare: (page) => page.on("filechooser", () => {}) });
    await chat.button("Attach images or audio").waitFor();
    await chat.draft.press("Shift+Tab");
    const [picker] = await Promise.all([chat.page.waitForEvent("filechooser"), chat.page.keyboard.press("Enter")]);
    await picker.setFiles([PHOTO, { ...SKETCH, name: "mistake.png" }]);
    assert.ok(await give(chat, "paste", [VOICE]));
    assert.ok(await give(chat, "drop", [SKETCH]));
    await chat.button("Remove mistake.png").press("Enter");
    await chat.draft.and(chat.page.locator(":focus")).waitFor();
    await chat.exchange("What are these?", "Things");
    assert.deepEqual(sent(chat), [[PHOTO.buffer, VOICE.buffer, SKETCH.buffer, "What are these?"]]);
    assert.equal(await chat.reply.textContent(), "Things");
    assert.deepEqual([await shown(chat), await inTray(chat)], [[2, 1], []]);
  });

  it("keeps media alone with its turn, for later turns, Regenerate and a reload", async (t) => {
    const chat = await site.open(t);
    await give(chat, "drop", [PHOTO, VOICE]);
    await chat.button("Remove voice.wav").waitFor();
    await chat.exchange("", "Both");
    await chat.exchange("More?", "No");
    await give(chat, "paste", [SKETCH]);
    await chat.button("Remove sketch.png").waitFor();
    await chat.page.reload();
    await chat.button("Regenerate").click();
    await chat.idle();
    assert.equal(chat.requests.length, 3);
    assert.deepEqual(sent(chat), [[PHOTO.buffer, VOICE.buffer], "Both", "More?"]);
    assert.deepEqual([await shown(chat), await inTray(chat)], [[1, 1], ["sketch.png"]]);
  });

  it("gives back the text and the files when the server refuses one", async (t) => {
    const chat = await site.open(t, { logs: /400/ });
    await chat.exchange("Hi", "Hello");
    await give(chat, "drop", [PHOTO, { ...SKETCH, name: "cut.png", buffer: SKETCH.buffer.subarray(0, 60) }]);
    await chat.send("Look");
    await chat.error.getByText(/“cut.png”: .*truncated or damaged/).waitFor();
    assert.deepEqual([await chat.draft.inputValue(), await inTray(chat)], ["Look", ["photo.png", "cut.png"]]);
    await chat.button("Remove cut.png").click();
    await chat.exchange("Look again", "Seen");
    assert.deepEqual(sent(chat), ["Hi", "Hello", [PHOTO.buffer, "Look again"]]);
    assert.equal(await chat.reply.textContent(), "Seen");
  });

  it("knows files without a type, and says why it leaves others out", async (t) => {
    const chat = await site.open(t);
    const untyped = [PHOTO, VOICE].map((known) => ({ ...known, name: "download", mimeType: "" }));
    const paper = { ...PHOTO, name: "paper.pdf", mimeType: "application/pdf" };
    await give(chat, "drop", [paper, ...untyped, { ...PHOTO, buffer: Buffer.of() }]);
    await chat.error.getByText(/paper.pdf.*only images and audio.*photo.png.*empty/s).waitFor();
    await chat.exchange("Hi", "Hello");
    assert.deepEqual([await shown(chat), await chat.reply.textContent()], [[1, 1], "Hello"]);
  });

  it("pastes text from an office program as text", async (t) => {
    const chat = await site.open(t);
    assert.equal(await give(chat, "paste", [PHOTO], { "text/plain": "1\t2", "text/html": "<td>1" }), false);
  });

  it("shows any name as text, within a phone's width", async (t) => {
    const chat = await site.open(t, { viewport: { width: 360, height: 640 } });
    const name = `<b>"${"w".repeat(200)}"</b>`;
    const files = [PHOTO, VOICE].map((known) => ({ ...known, name }));
    await give(chat, "drop", files);
    await chat.button(`Remove ${name}`).nth(1).waitFor();
    await chat.exchange("Hi", "Hello");
    await give(chat, "drop", files);
    await chat.button(`Remove ${name}`).nth(1).waitFor();
    assert.deepEqual(await chat.page.locator(".attachment span").allTextContents(), Array(4).fill(name));
    const widths = await chat.page.locator("html, #scroller").evaluateAll((nodes) => nodes.map((n) => n.scrollWidth));
    assert.deepEqual(widths, [360, 360]);
  });

  it("keeps the rest of the chat over a reload when a file is too large to store", async (t) => {
    const chat = await site.open(t);
    const large = { ...SKETCH, buffer: Buffer.concat([SKETCH.buffer, Buffer.alloc(4e6)]) };
    await give(chat, "drop", [PHOTO, large]);
    await chat.button("Remove sketch.png").waitFor();
    await chat.exchange("Hi", "Hello");
    await chat.page.reload();
    await chat.page.getByText("Too large to keep").waitFor();
    await chat.exchange("Still there?", "Yes");
    assert.deepEqual(sent(chat), [[PHOTO.buffer, "Hi"], "Hello", "Still there?"]);
  });

  it("opens a stored chat that knows nothing of attachments", async (t) => {
    const messages = [{ role: "user", content: "Hi" }, { role: "assistant", content: "Hello", ending: "stop" }];
    const stored = JSON.stringify({ messages, draft: "", system: "", temperature: "", key: "" });
    const prepare = (page) => page.addInitScript((text) => sessionStorage.setItem("chaski:/", text), stored);
    const chat = await site.open(t, { prepare });
    await chat.exchange("More?", "No");
    assert.deepEqual(sent(chat), ["Hi", "Hello", "More?"]);
  });
});

describe("a model that only sees", () => {
  const site = useModel("qwen2vl");

  it("offers images and refuses audio", async (t) => {
    const chat = await site.open(t);
    await chat.button("Attach images").waitFor();
    assert.doesNotMatch(await chat.page.locator("#picker").getAttribute("accept"), /audio/);
    await give(chat, "paste", [VOICE, PHOTO]);
    await chat.error.getByText(/voice.wav.*only images as files/).waitFor();
    assert.deepEqual(await inTray(chat), ["photo.png"]);
  });
});

describe("a model without a projector", () => {
  const site = useSite();

  it("offers nothing, and says so at a drop", async (t) => {
    const chat = await site.open(t);
    await chat.exchange("Hi", "Hello");
    assert.ok(await chat.page.locator("#attach").isHidden());
    assert.ok(await give(chat, "drop", [PHOTO]));
    await chat.error.getByText("only text").waitFor();
    assert.deepEqual(await inTray(chat), []);
  });
});
