// A real server and a real browser, shared by the tests of one file.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import path from "node:path";
import { createInterface } from "node:readline";
import { after, before } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

export const FIXTURES = path.join(import.meta.dirname, "../fixtures");
const MODEL = path.join(FIXTURES, "text/llama/model.gguf");
export const CHAT = "**/v1/chat/completions";
export const CONTEXT = 2048;

/** Runs a server and a browser around the tests of the enclosing `describe`. */
export function useSite(...flags) {
  const site = { url: "", open: (t, options) => open(t, browser, { url: site.url, ...options }) };
  let server, browser;
  before(async () => {
    assert.ok(process.env.CHASKI_BIN, "set CHASKI_BIN to the path of chaski");
    const args = ["serve", "-m", MODEL, "--port", "0", "-t", "1", "-c", String(CONTEXT), ...flags];
    server = spawn(process.env.CHASKI_BIN, args, { stdio: ["ignore", "ignore", "pipe"] });
    await once(server, "spawn");
    site.url = await address(server);
    browser = await chromium.launch({ executablePath: findChromium() });
    while ((await fetch(`${site.url}health`)).status === 503) await sleep(50);
  });
  after(async () => {
    await browser?.close();
    if (server?.kill()) await once(server, "exit");
  });
  return site;
}

function address(server) {
  return new Promise((resolve, reject) => {
    const log = [];
    createInterface(server.stderr).on("line", (line) => {
      log.push(line);
      const [url] = line.match(/http:\/\/127\.0\.0\.1:\d+/) ?? [];
      if (url) resolve(`${url}/`);
    });
    server.on("close", () => reject(new Error(`the server ended:\n${log.join("\n")}`)));
  });
}

function findChromium() {
  const found = process.env.PATH.split(path.delimiter).map((folder) => path.join(folder, "chromium")).find(existsSync);
  assert.ok(found, "put chromium on PATH");
  return found;
}

/**
 * Opens the page in a new tab. The test fails if the page asks for anything outside `url`, or logs an error that
 * `logs` does not match.
 */
async function open(t, browser, { url, logs, prepare, ...device }) {
  const context = await browser.newContext(device);
  const page = await context.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (line) => line.type() === "error" && !logs?.test(line.text()) && faults.push(line.text()));
  await context.route(
    (target) => !target.href.startsWith(url),
    (route) => {
      faults.push(`a request for ${route.request().url()}`);
      return route.abort();
    },
  );
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });

  const chat = new Chat(page);
  await page.route(CHAT, (route) => {
    chat.requests.push(route.request().postDataJSON());
    return route.continue({ postData: { ...chat.requests.at(-1), ...chat.extra } });
  });
  await prepare?.(page);
  await page.goto(url);
  return chat;
}

/** The page as a user sees it. */
class Chat {
  /** The bodies that the page has posted. */
  requests = [];
  /** Fields that are added to them on the way. */
  extra = {};

  constructor(page) {
    this.page = page;
    this.draft = page.getByRole("textbox", { name: "Message" });
    this.bodies = page.locator("article .body");
    this.reply = page.locator(".assistant .body").last();
    this.footer = page.locator(".assistant footer").last();
    this.error = page.getByRole("alert");
  }

  button(name) {
    return this.page.getByRole("button", { name, exact: true });
  }

  /** Makes the model, whose weights are random, say `text` from now on. */
  willSay(text, extra = {}) {
    this.extra = { grammar: `root ::= ${JSON.stringify(text)}`, ...extra };
  }

  async send(message) {
    await this.draft.fill(message);
    await this.draft.press("Enter");
  }

  idle() {
    return this.button("Send").waitFor();
  }

  async exchange(message, reply, extra) {
    this.willSay(reply, extra);
    await this.send(message);
    await this.idle();
  }
}
