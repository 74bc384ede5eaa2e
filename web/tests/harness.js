// A site and a real browser, shared by the tests of one `describe`.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import path from "node:path";
import { after, before, describe } from "node:test";
import { chromium } from "playwright-core";
import { serve } from "./server.js";

export { FIXTURES, sendFile, serve, WEB } from "./server.js";

/** Declares the tests of `body(site)` twice: on a cross-origin isolated site, which has threads, and on a plain one. */
export function describeBothSites(name, body) {
  for (const isolated of [true, false]) {
    describe(`${name}, ${isolated ? "isolated" : "not isolated"}`, () => body(useSite({ isolated })));
  }
}

/** Runs a server (see `serve` for the options) and a browser with `flags` around the tests of the enclosing `describe`. */
export function useSite(options = {}) {
  let server;
  const site = {
    isolated: options.isolated ?? false,
    url: "",
    browser: undefined,
    /** Answers `pathname` with `handler(request, response)` until the test `t` ends. */
    route(t, pathname, handler) {
      server.routes.set(pathname, handler);
      t.after(() => server.routes.delete(pathname));
    },
    open: (t, settings) => open(t, site, settings),
  };
  before(async () => {
    server = await serve(options);
    site.url = server.url;
    site.browser = await chromium.launch(launchOptions(options.flags));
  });
  after(async () => {
    await site.browser?.close();
    await server?.close();
  });
  return site;
}

/** How to start a Chromium that can reach nothing but 127.0.0.1. */
export function launchOptions(flags = []) {
  const folders = process.env.PATH.split(path.delimiter);
  const executablePath = folders.map((folder) => path.join(folder, "chromium")).find(existsSync);
  assert.ok(executablePath, "put chromium on PATH");
  const args = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", ...flags];
  return { executablePath, args };
}

/**
 * Opens `pathname` with empty storage, and returns Playwright's page. The test fails if the page asks another host for
 * anything, leaves an exception or a rejection unhandled, or logs an error that `logs` does not match.
 */
async function open(t, site, { pathname = "/", logs, prepare } = {}) {
  const context = await site.browser.newContext();
  const faults = [];
  context.on("weberror", (fault) => faults.push(fault.error().stack || fault.error().message));
  context.on("console", (line) => line.type() === "error" && !logs?.test(line.text()) && faults.push(line.text()));
  context.on("request", (request) => {
    if (/^https?:\/\/(?!127\.0\.0\.1:)/.test(request.url())) faults.push(`a request for ${request.url()}`);
  });
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  const page = await context.newPage();
  await prepare?.(page);
  await page.goto(new URL(pathname, site.url).href);
  return page;
}
