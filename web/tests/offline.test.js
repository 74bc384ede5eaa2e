// From a URL to transformers' answer, through a cut connection, a reload and no network at all.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import path from "node:path";
import { assertSteps, expected } from "./calls.js";
import { host, it, openPage } from "./downloads.js";
import { describeBothSites, FIXTURES } from "./harness.js";

const MODEL = readFileSync(path.join(FIXTURES, "text/llama/model.gguf"));
const { prompt, steps } = expected("text/llama");

/** Keeps the page and the package, as a site that works offline does. Models are not its business. */
const SERVICE_WORKER = `
onactivate = (event) => event.waitUntil(clients.claim());
onfetch = (event) => {
  const { origin, pathname } = new URL(event.request.url);
  if (origin !== location.origin || pathname.endsWith(".gguf")) return;
  event.respondWith(caches.open("site").then(async (cache) => {
    if (!(await cache.match(event.request))) await cache.add(event.request.url);
    return cache.match(event.request);
  }));
};`;

function complete(page, method, source) {
  return page.evaluate(
    async ([method, source, request]) => {
      const wllama = new (await import("chaski")).Wllama();
      await wllama[method](source, { n_threads: 2 });
      return wllama.createCompletion(request).finally(() => wllama.exit());
    },
    [method, source, { prompt, max_tokens: steps.length, temperature: 0, logprobs: 5 }],
  );
}

describeBothSites("a model from a URL", (site) => {
  it("answers after a cut connection and a reload in mid-download", async (t) => {
    const file = host(t, site, "/model.gguf", MODEL, { stops: [100_000, 300_000] });
    const page = await openPage(t, site);
    const interrupted = assert.rejects(complete(page, "loadModelFromUrl", file.url), /context was destroyed/);
    (await file.stopped(page, 100_000)).cut();
    await file.stopped(page, 300_000);
    await page.reload();
    await interrupted;
    assertSteps(await complete(page, "loadModelFromUrl", file.url), steps);
    assert.deepEqual(file.gets, [
      { range: undefined, sent: 100_000 },
      { range: "bytes=100000-", sent: 200_000 },
      { range: "bytes=300000-", sent: MODEL.length - 300_000 },
    ]);
  });

  it("answers after a reload offline, also from Hugging Face", async (t) => {
    const { url } = host(t, site, "/model.gguf", MODEL);
    site.route(t, "/keep.js", (_, response) => {
      response.writeHead(200, { "Content-Type": "text/javascript" }).end(SERVICE_WORKER);
    });
    const context = await site.browser.newContext();
    t.after(() => context.close());
    await context.route("https://huggingface.co/**", (route) => {
      const isListing = route.request().url().includes("/api/");
      const content = isListing ? { json: [{ type: "file", path: "llama-Q8_0.gguf" }] } : { body: MODEL };
      return route.fulfill({ headers: { "Access-Control-Allow-Origin": "*" }, ...content });
    });
    const page = await context.newPage();
    await page.goto(site.url);
    await page.evaluate(() => navigator.serviceWorker.register("/keep.js").then(() => navigator.serviceWorker.ready));
    const loadBoth = async () => {
      await page.reload();
      assertSteps(await complete(page, "loadModelFromUrl", url), steps);
      assertSteps(await complete(page, "loadModelFromHF", { repo: "user/repo" }), steps);
    };
    await loadBoth();

    await context.unrouteAll();
    await context.setOffline(true);
    const requests = [];
    context.on("request", (request) => /gguf|huggingface/.test(request.url()) && requests.push(request.url()));
    await loadBoth();
    assert.deepEqual(requests, []);
    await assert.rejects(page.evaluate((url) => fetch(url), url), /Failed to fetch/);
  });
});
