// The demo as a user sees it.

import { readFileSync } from "node:fs";
import path from "node:path";
import { FIXTURES } from "./harness.js";

/** A fixture as Playwright takes a file. */
export function fixture(source, name, mimeType = "application/octet-stream") {
  return { name, mimeType, buffer: readFileSync(path.join(FIXTURES, source)) };
}

/** Opens the demo on a machine of four logical cores. */
export async function openDemo(t, site, settings) {
  const fetched = [];
  const prepare = (page) => {
    page.on("request", (request) => fetched.push(request.url()));
    // Playwright takes a moment to start catching file choosers.
    page.on("filechooser", () => {});
    return page.addInitScript(() => Object.defineProperty(navigator, "hardwareConcurrency", { value: 4 }));
  };
  const demo = new Demo(await site.open(t, { pathname: "/dist/demo/", prepare, ...settings }), fetched);
  await demo.chooser.waitFor();
  return demo;
}

class Demo {
  constructor(page, fetched) {
    this.page = page;
    /** The URL of every request. */
    this.fetched = fetched;
    this.chooser = page.getByRole("dialog", { name: "Choose a model" });
    this.chooserError = page.locator("#chooser-error");
    this.name = page.locator("#model");
    this.running = page.locator("#running");
    this.draft = page.getByRole("textbox", { name: "Message" });
    this.bodies = page.locator("article .body");
    this.footer = page.locator(".assistant footer").last();
    this.error = page.locator("#error");
  }

  button(name) {
    return this.page.getByRole("button", { name, exact: true });
  }

  pick(...files) {
    return this.page.locator("#files").setInputFiles(files);
  }

  drop(...files) {
    const plain = files.map(({ buffer, ...rest }) => ({ ...rest, base64: buffer.toString("base64") }));
    return this.page.evaluate((files) => {
      const dataTransfer = new DataTransfer();
      for (const { name, mimeType: type, base64 } of files) {
        dataTransfer.items.add(new File([Uint8Array.fromBase64(base64)], name, { type }));
      }
      document.activeElement.dispatchEvent(new DragEvent("drop", { bubbles: true, cancelable: true, dataTransfer }));
    }, plain);
  }

  async download(url, projectorUrl = "") {
    await this.page.getByLabel("Model URL").fill(url);
    await this.page.getByLabel("Projector URL").fill(projectorUrl);
    await this.button("Download and load").click();
  }

  async loaded(name) {
    await this.name.getByText(name, { exact: true }).waitFor();
    await this.chooser.waitFor({ state: "hidden" });
  }

  /** Sends a message, to which the model, whose weights are random, is made to say `reply`. */
  async send(message, reply, { holdAfter } = {}) {
    await this.page.evaluate(steer, { grammar: `root ::= ${JSON.stringify(reply)}`, holdAfter });
    await this.draft.fill(message);
    await this.draft.press("Enter");
  }

  async exchange(message, reply) {
    await this.send(message, reply);
    await this.button("Send").waitFor();
  }

  /** What the page last asked of the package, with files as lists of bytes. */
  lastRequest() {
    return this.page.evaluate(() => {
      const { messages, abortSignal } = window.lastRequest;
      const listed = (_, value) => (value instanceof ArrayBuffer ? [...new Uint8Array(value)] : value);
      return { messages: JSON.parse(JSON.stringify(messages, listed)), aborted: abortSignal.aborted };
    });
  }
}

/** Runs in the page. A tiny model ends a reply in a blink, so what follows `holdAfter` waits for an abort. */
async function steer({ grammar, holdAfter }) {
  const { prototype } = (await import("chaski")).Wllama;
  window.realChat ??= prototype.createChatCompletion;
  prototype.createChatCompletion = async function* (options) {
    window.lastRequest = options;
    let said = "";
    for await (const chunk of await window.realChat.call(this, { ...options, grammar })) {
      if (said === holdAfter) await new Promise((resume) => options.abortSignal.addEventListener("abort", resume));
      said += chunk.choices[0]?.delta.content ?? "";
      yield chunk;
    }
  };
}
