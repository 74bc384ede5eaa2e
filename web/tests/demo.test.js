// The demo page, as it is built. The chat that it shares with the server has its own tests, in tests/page.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import path from "node:path";
import { createInterface } from "node:readline";
import { describe, it } from "node:test";
import { modelName } from "../demo/labels.js";
import { fixture, openDemo } from "./demo-page.js";
import { host, storedFiles } from "./downloads.js";
import { describeBothSites, useSite, WEB } from "./harness.js";

const LLAMA = fixture("text/llama/model.gguf", "tiny-llama.gguf");
const OMNI = fixture("media/qwen25omni/model.gguf", "omni.gguf");
const PROJECTOR = fixture("media/qwen25omni/mmproj.gguf", "mmproj-omni.gguf");
const PHOTO = fixture("media/qwen25omni/upright-1.png", "photo.png", "image/png");
const VOICE = fixture("media/qwen25omni/audio-and-image-1.wav", "voice.wav", "audio/wav");
const FAILED_REQUESTS = /Failed to load resource/;

describeBothSites("the demo", (site) => {
  it("fetches no wasm until a file is picked by keyboard, and then chats with it", async (t) => {
    const demo = await openDemo(t, site);
    const { page } = demo;
    assert.deepEqual(demo.fetched.filter((url) => !/\/(demo\/.*|index\.js)$/.test(url)), []);
    const [picker] = await Promise.all([page.waitForEvent("filechooser"), page.keyboard.press("Enter")]);
    await picker.setFiles(LLAMA);
    await demo.loaded("tiny-llama");
    await demo.draft.and(page.locator(":focus")).waitFor();
    const threads = site.isolated ? /^Running on 2 threads\.$/ : /^Running on 1 thread\. .*COOP and COEP/;
    assert.match(await demo.running.textContent(), threads);

    await demo.exchange("<i>Hi</i>", "**Año** <b>🦙</b>");
    assert.deepEqual(await demo.bodies.allTextContents(), ["<i>Hi</i>", "Año <b>🦙</b>"]);
    assert.equal(await demo.bodies.locator("strong").textContent(), "Año");
    assert.match(await demo.footer.textContent(), /^\d+ tokens · \d+\.\d tokens\/s$/);
    assert.ok(await page.locator("#attach").isHidden());
  });
});

describe("the demo, under a prefix", () => {
  const site = useSite({ folders: { "/some/where/": path.join(WEB, "dist") } });
  const open = (t, settings) => openDemo(t, site, { pathname: "/some/where/demo/", ...settings });

  it("takes a dropped model with its projector, and then images and audio", async (t) => {
    const demo = await open(t);
    await demo.drop(PROJECTOR, OMNI);
    await demo.loaded("omni");
    await demo.button("Attach images or audio").waitFor();
    await demo.drop(PHOTO, { ...PHOTO, name: "cut.png", buffer: PHOTO.buffer.subarray(0, 60) }, VOICE);
    await demo.button("Remove voice.wav").waitFor();
    await demo.exchange("What are these?", "Never seen");
    assert.match(await demo.error.textContent(), /^The file “cut.png”: .*truncated or damaged/);
    await demo.button("Remove cut.png").click();
    await demo.exchange("What are these?", "Things");
    assert.deepEqual(await demo.bodies.last().textContent(), "Things");
    assert.deepEqual((await demo.lastRequest()).messages[0].content, [
      { type: "image", data: [...PHOTO.buffer] },
      { type: "audio", data: [...VOICE.buffer] },
      { type: "text", text: "What are these?" },
    ]);

    await demo.drop(LLAMA);
    await demo.loaded("tiny-llama");
    await demo.exchange("And now?", "Never seen");
    assert.match(await demo.error.textContent(), /cannot take “photo.png”.*new chat/);
    await demo.button("New chat").click();
    await demo.exchange("Hi", "Hello");
    assert.deepEqual(await demo.bodies.allTextContents(), ["Hi", "Hello"]);
  });

  it("downloads a model and its projector, loads them again without the network, and removes them", async (t) => {
    const files = [OMNI, PROJECTOR].map(({ name, buffer }) => host(t, site, `/${name}`, buffer));
    const demo = await open(t);
    await demo.download(` ${files[0].url}?download=true `, files[1].url);
    await demo.loaded("omni");
    await demo.exchange("Hi", "Hello");

    const requests = files.map((file) => file.requests.length);
    await demo.page.reload();
    await demo.chooser.getByRole("listitem").getByText("1.1 MB · with a projector").waitFor();
    await demo.button("Load omni").click();
    await demo.loaded("omni");
    await demo.button("Attach images or audio").waitFor();
    assert.deepEqual(files.map((file) => file.requests.length), requests);

    // The focus is on a button of the list before that is made anew.
    const old = await demo.button("Change model").evaluateHandle((change) => {
      change.click();
      document.querySelector("[aria-label='Remove omni']").focus();
      return document.activeElement;
    });
    await demo.page.waitForFunction((old) => !old.isConnected, old);
    await demo.page.keyboard.press("Enter");
    await demo.chooser.getByText("Downloaded").waitFor({ state: "hidden" });
    await demo.button("Choose files").and(demo.page.locator(":focus")).waitFor();
    assert.deepEqual(await storedFiles(demo.page), {});
    await demo.button("Close").click();
    await demo.exchange("Still there?", "Yes");
    assert.deepEqual(await demo.bodies.allTextContents(), ["Hi", "Hello", "Still there?", "Yes"]);
  });

  it("shows a download's progress, and a cancelled one leaves no bytes and the model as it was", async (t) => {
    const file = host(t, site, "/next.gguf", LLAMA.buffer, { stops: [200_000] });
    const demo = await open(t, { logs: FAILED_REQUESTS });
    await demo.pick(LLAMA);
    await demo.loaded("tiny-llama");
    await demo.button("Change model").click();
    await demo.download(file.url);
    const { closed } = await file.stopped(demo.page, 200_000);
    await demo.chooser.getByText("0.2 MB of 0.5 MB").waitFor();
    const bar = demo.page.getByRole("progressbar", { name: "Downloading next" });
    assert.equal(await bar.evaluate(({ value }) => value.toFixed(1)), "0.4");
    await demo.page.keyboard.press("Enter");
    await closed;
    await demo.button("Download and load").and(demo.page.locator(":focus")).waitFor();
    assert.equal(await demo.chooserError.textContent(), "");
    assert.deepEqual(await storedFiles(demo.page), {});
    await demo.page.keyboard.press("Escape");
    await demo.exchange("Hi", "Hello");
    assert.deepEqual(await demo.bodies.allTextContents(), ["Hi", "Hello"]);
  });

  it("shows that a model is loading, which can be cancelled, and holds a message until it has loaded", async (t) => {
    const demo = await open(t, { logs: FAILED_REQUESTS });
    const gate = new EventTarget();
    const opened = once(gate, "open");
    await demo.page.context().route("**/*.wasm", (route) => opened.then(() => route.continue()));
    await demo.pick(OMNI);
    await demo.chooser.getByText("Loading omni").waitFor();
    await demo.button("Cancel").click();
    await demo.button("Cancel").waitFor({ state: "hidden" });
    await demo.pick(LLAMA);
    await demo.button("Close").click();
    await demo.name.getByText("Loading the model…").waitFor();
    await demo.send("Hi", "Ready");
    gate.dispatchEvent(new Event("open"));
    await demo.bodies.getByText("Ready").waitFor();
  });

  it("stops a reply, keeps what had come, and goes on", async (t) => {
    const demo = await open(t);
    await demo.pick(LLAMA);
    await demo.loaded("tiny-llama");
    await demo.send("Hi", `First;${" and more".repeat(100)}`, { holdAfter: "First;" });
    await demo.bodies.getByText("First;").waitFor();
    await demo.button("Stop").click();
    assert.match(await demo.footer.textContent(), /^Stopped/);
    assert.ok((await demo.lastRequest()).aborted);
    await demo.exchange("Go on", "Second");
    assert.deepEqual(await demo.bodies.allTextContents(), ["Hi", "First;", "Go on", "Second"]);
    assert.equal(await demo.error.textContent(), "");
  });

  it("says what is wrong with a file, a URL or a message, and stays usable", async (t) => {
    const demo = await open(t, { logs: FAILED_REQUESTS });
    const cut = { ...LLAMA, name: "cut.gguf", buffer: LLAMA.buffer.subarray(0, 200_000) };
    for (const [attempt, complaint] of [
      [() => demo.pick({ ...PHOTO, name: "<b>photo.gguf" }), /<b>photo\.gguf.*not a GGUF/],
      [() => demo.pick(cut), /cut\.gguf/],
      [() => demo.pick(PROJECTOR), /projector alone/],
      [() => demo.download(`${site.url}missing.gguf`), /404/],
      [() => demo.download("a model"), /must end in ".gguf"/],
    ]) {
      await attempt();
      await demo.chooserError.getByText(complaint).waitFor();
    }
    await demo.button("Close").click();
    await demo.exchange("Hi", "Never seen");
    assert.match(await demo.error.textContent(), /No model is loaded/);
    assert.equal(await demo.draft.inputValue(), "Hi");

    await demo.button("Choose a model").click();
    await demo.pick(LLAMA);
    await demo.loaded("tiny-llama");
    assert.equal(await demo.error.textContent(), "");
    await demo.exchange("1 2 ".repeat(5000), "Never seen");
    assert.match(await demo.error.textContent(), /context holds \d+\nShorten the message, or start a new chat\.$/);
    await demo.exchange("Hi", "Hello");
    assert.deepEqual(await demo.bodies.allTextContents(), ["Hi", "Hello"]);
  });

  it("fits a phone, whatever a model is called", async (t) => {
    const name = "w".repeat(120);
    const file = host(t, site, `/${name}.gguf`, LLAMA.buffer);
    const demo = await open(t, { logs: FAILED_REQUESTS });
    await demo.page.setViewportSize({ width: 320, height: 560 });
    await demo.download(file.url);
    await demo.loaded(name);
    await demo.button("Change model").click();
    await demo.button(`Load ${name}`).waitFor();
    await demo.download(`${site.url}missing-${name}.gguf`);
    await demo.chooserError.getByText("404").waitFor();
    const { y, height } = await demo.chooserError.boundingBox();
    assert.ok(y >= 0 && y + height <= 560, "the error is in sight");
    const spills = (nodes) => nodes.map((node) => node.scrollWidth - node.clientWidth);
    assert.deepEqual(await demo.page.locator("html, #chooser").evaluateAll(spills), [0, 0]);
  });
});

describe("a model's name", () => {
  it("is its file's, without the ending, a split's number or a query", () => {
    const paths = ["a-1.5b.GGUF", "a-1.5b-00002-of-00003.gguf", "/b/a-1.5b-00001-of-00002.gguf?from=c/d", "a-1.5b"];
    assert.deepEqual(paths.map(modelName), Array(4).fill("a-1.5b"));
  });
});

describe("npm run demo", () => {
  it("serves the page with the headers that allow threads", async (t) => {
    const server = spawn(process.execPath, [path.join(WEB, "scripts/demo.js"), "0"], { stdio: [null, "pipe", 2] });
    t.after(() => server.kill());
    const { value: line } = await createInterface(server.stdout)[Symbol.asyncIterator]().next();
    const [url] = line.match(/http:\S+/);
    const response = await fetch(new URL("/", url));
    assert.equal(response.url, url);
    assert.equal(response.headers.get("Cross-Origin-Opener-Policy"), "same-origin");
    assert.equal(response.headers.get("Cross-Origin-Embedder-Policy"), "require-corp");
    assert.equal(await response.text(), readFileSync(path.join(WEB, "dist/demo/index.html"), "utf8"));
    assert.equal((await fetch(new URL("app.js/none", url))).status, 404);
  });
});
