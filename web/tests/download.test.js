import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { describe } from "node:test";
import { gzipSync } from "node:zlib";
import { chromium } from "playwright-core";
import { abort, addHelpers, digest, fakeGguf, get, host, hostSplits, leavePartial } from "./downloads.js";
import { it, listModels, openPage, SIZE, storedFiles, untilWaiting } from "./downloads.js";
import { describeBothSites, launchOptions, serve, useSite } from "./harness.js";

const CUT = 100_000;
/** The bytes that are fetched again, to compare them, where there is no ETag. */
const OVERLAP = 256;
const whole = (sent) => ({ range: undefined, sent });
const rest = (from, size = SIZE) => ({ range: `bytes=${from}-`, sent: size - from });

/** The call brought these files, and its progress rose to their size without passing the total. */
function assertGot({ digests, error, progress }, ...files) {
  assert.equal(error, undefined);
  assert.deepEqual(digests, files.map(({ bytes }) => digest(bytes)));
  const size = files.reduce((sum, { bytes }) => sum + bytes.length, 0);
  assert.deepEqual(progress.at(-1), { loaded: size, total: size });
  progress.forEach(({ loaded, total }, index) => {
    assert.ok(loaded <= total && loaded >= (progress[index - 1]?.loaded ?? 0), JSON.stringify(progress));
  });
}

function assertFailed({ kind, error }, cause) {
  assert.match(error, cause);
  assert.equal(kind, "download_error");
}

describeBothSites("a download", (site) => {
  it("resumes within the call, each time that the connection drops", async (t) => {
    const stops = [1, 2, 3, 4, 5, 6].map((step) => step * 40_000);
    const file = host(t, site, "/model.gguf", undefined, { stops: [...stops] });
    const page = await openPage(t, site);
    const result = get(page, file.url);
    for (const stop of stops) (await file.stopped(page, stop)).cut();
    assertGot(await result, file);
    assert.deepEqual(file.gets.map(({ range }) => range), [undefined, ...stops.map((stop) => `bytes=${stop}-`)]);
    assert.equal(file.gets.reduce((sum, { sent }) => sum + sent, 0), SIZE);
  });

  it("resumes after an abort, and is no model until then", async (t) => {
    const file = host(t, site, "/model.gguf");
    const page = await openPage(t, site);
    assert.equal((await leavePartial(page, file, CUT)).kind, "AbortError");
    assert.deepEqual(await listModels(page, { includeInvalid: true }), []);
    assertGot(await get(page, file.url), file);
    assert.deepEqual(file.gets, [whole(CUT), rest(CUT)]);
    assert.deepEqual(Object.keys(await storedFiles(page)).filter((path) => !path.startsWith("cache/")), []);
  });

  it("resumes after the page was reloaded in the middle", async (t) => {
    const file = host(t, site, "/model.gguf", undefined, { stops: [CUT] });
    const page = await openPage(t, site);
    await page.evaluate((url) => void window.get(url), file.url);
    await file.stopped(page, CUT);
    await page.reload();
    assertGot(await get(page, file.url), file);
    assert.deepEqual(file.gets, [whole(CUT), rest(CUT)]);
  });

  it("fetches splits and the projector side by side, with one total", async (t) => {
    const splits = hostSplits(t, site, 3, () => ({ stops: [CUT] }));
    const projector = host(t, site, "/projector.gguf");
    const page = await openPage(t, site);
    const source = { url: splits[0].url, mmprojUrl: projector.url };
    const pending = get(page, source, { params: { parallelDownloads: 2 } });
    const [first, second] = [await splits[0].stopped(page, CUT), await splits[1].stopped(page, CUT)];
    assert.deepEqual([splits[2].gets, projector.gets], [[], []]);
    second.finish();
    (await splits[2].stopped()).finish();
    first.finish();
    const result = await pending;
    assertGot(result, ...splits, projector);
    assert.deepEqual([...new Set(result.progress.map(({ total }) => total))], [4 * SIZE + 3]);
  });

  it("happens once for two calls and another tab", async (t) => {
    const file = host(t, site, "/model.gguf", undefined, { stops: [CUT] });
    const page = await openPage(t, site);
    const tab = await page.context().newPage();
    await addHelpers(tab);
    await tab.goto(site.url);
    const results = [get(page, file.url), get(page, file.url), get(tab, file.url)];
    const connection = await file.stopped(page, CUT);
    await untilWaiting(page, 2);
    connection.finish();
    for (const result of results) assertGot(await result, file);
    assert.deepEqual(file.gets, [whole(SIZE)]);
  });

  it("names a full quota, and gives the space back", async (t) => {
    const file = host(t, site, "/model.gguf", fakeGguf(0, 6_000_000));
    const page = await openPage(t, site);
    const devtools = await page.context().newCDPSession(page);
    const allow = (quotaSize) => devtools.send("Storage.overrideQuotaForOrigin", { origin: site.url, quotaSize });
    await allow(3_000_000);
    assertFailed(await get(page, file.url), /model\.gguf \(6000000 bytes\).*quota is full/);
    assert.deepEqual(await storedFiles(page), {});
    // Too little for a second copy.
    await allow(9_000_000);
    assertGot(await get(page, file.url), file);
  });
});

describe("a download that meets", () => {
  const site = useSite();

  /** Leaves a part behind, changes the server, and downloads again. */
  async function resume(t, before, after, from = site) {
    const file = host(t, from, "/model.gguf", undefined, before);
    const page = await openPage(t, site);
    await leavePartial(page, file, CUT);
    Object.assign(file, after);
    assertGot(await get(page, file.url), file);
    return file;
  }

  /** A second origin. */
  async function elsewhere(t) {
    const server = await serve();
    t.after(() => server.close());
    return { url: server.url, route: (_, pathname, handler) => server.routes.set(pathname, handler) };
  }
  const cors = { "Access-Control-Allow-Origin": "*" };
  const modified = (day) => ({ "Last-Modified": `Mon, 0${day} Jun 2026 00:00:00 GMT` });

  const sameTail = Buffer.concat([fakeGguf(1, 1000), fakeGguf("/model.gguf").subarray(1000)]);
  const longer = Buffer.concat([sameTail, Buffer.alloc(1)]);
  const changes = {
    "another ETag": [{}, { bytes: sameTail, etag: '"v-2"' }],
    "another date": [{ etag: "", headers: modified(1) }, { bytes: sameTail, headers: modified(8) }],
    "another size": [{ etag: "" }, { bytes: longer }],
    "other bytes and nothing else": [{ etag: "" }, { bytes: fakeGguf(1) }],
  };
  for (const [name, [before, after]] of Object.entries(changes)) {
    it(`a file with ${name} starts again`, async (t) => {
      const file = await resume(t, before, after);
      assert.deepEqual(file.gets.at(-1), whole(file.bytes.length));
    });
  }

  it("a file shorter than its part (416) starts again", async (t) => {
    const file = host(t, site, "/model.gguf");
    const page = await openPage(t, site);
    await leavePartial(page, file, CUT);
    file.bytes = fakeGguf(1, 5000);
    assertGot(await get(page, file.url), file);
  });

  it("a server that ignores Range takes the whole answer", async (t) => {
    const file = await resume(t, { knowsRanges: false }, {});
    assert.deepEqual(file.gets.map(({ sent }) => sent), [CUT, SIZE]);
  });

  it("an origin that hides ETag and Content-Range resumes, without a preflight", async (t) => {
    const file = await resume(t, { headers: cors }, {}, await elsewhere(t));
    assert.deepEqual(file.gets, [whole(CUT), rest(CUT - OVERLAP)]);
    assert.equal(file.requests.length, 2);
  });

  it("a redirect resumes through it", async (t) => {
    const file = host(t, await elsewhere(t), "/model.gguf", undefined, { headers: cors, stops: [CUT] });
    site.route(t, "/model.gguf", (_, response) => response.writeHead(302, { Location: file.url }).end());
    const page = await openPage(t, site);
    const result = get(page, "/model.gguf");
    (await file.stopped(page, CUT)).cut();
    assertGot(await result, file);
    assert.deepEqual(file.gets, [whole(CUT), rest(CUT - OVERLAP)]);
  });

  it("no Content-Length does not take an early end for the file's", async (t) => {
    const file = host(t, site, "/model.gguf", undefined, { sendsLength: false, stops: [CUT] });
    const page = await openPage(t, site);
    const result = get(page, file.url);
    (await file.stopped(page, CUT)).end();
    assertGot(await result, file);
    assert.deepEqual(file.gets, [whole(CUT), rest(CUT - OVERLAP)]);
  });

  for (const knowsRanges of [true, false]) {
    it(`no Content-Length ends, ${knowsRanges ? "with" : "without"} ranges`, async (t) => {
      const file = host(t, site, "/model.gguf", undefined, { sendsLength: false, knowsRanges });
      assertGot(await get(await openPage(t, site), file.url), file);
    });
  }

  const compressible = Buffer.from(`GGUF${fakeGguf(0).toString("hex")}`);
  const gzip = { "Content-Encoding": "gzip", ...cors };
  for (const isHidden of [false, true]) {
    it(`a file stored with gzip, ${isHidden ? "hidden" : "shown"}, gets over a cut`, async (t) => {
      const origin = isHidden ? await elsewhere(t) : site;
      const file = host(t, origin, "/model.gguf", gzipSync(compressible), { headers: gzip, stops: [CUT] });
      const page = await openPage(t, site);
      await page.evaluate(async (url) => {
        const { ModelManager } = await import("chaski");
        const stop = new AbortController();
        const options = { signal: stop.signal, progressCallback: ({ loaded }) => loaded > 1000 && stop.abort() };
        await new ModelManager().downloadModel(url, options).catch(() => {});
      }, file.url);
      assertGot(await get(page, file.url), { bytes: compressible });
      assert.match(file.gets[1].range, /^bytes=/);
    });
  }

  it("a stalled connection leaves it, and resumes", async (t) => {
    const file = host(t, site, "/model.gguf", undefined, { stops: [CUT] });
    const page = await openPage(t, site);
    await page.clock.install();
    const result = get(page, file.url);
    await file.stopped(page, CUT);
    await page.clock.fastForward(30_000);
    assertGot(await result, file);
    assert.deepEqual(file.gets, [whole(CUT), rest(CUT)]);
  });

  it("a dead worker says so, and leaves the file to the next call", async (t) => {
    const file = host(t, site, "/model.gguf", undefined, { stops: [CUT] });
    const page = await openPage(t, site);
    await page.evaluate(() => {
      window.Worker = class extends Worker {
        constructor(...args) {
          super(...args);
          window.firstWorker ??= this;
        }
      };
    });
    const result = get(page, file.url);
    const connection = await file.stopped(page, CUT);
    await page.evaluate(() => window.firstWorker.terminate());
    connection.finish();
    assertFailed(await result, /worker died/);
    assertGot(await get(page, file.url), file);
  });

  it("a progress callback that throws rejects with what it threw", async (t) => {
    const { url } = host(t, site, "/model.gguf");
    const isOwn = await (await openPage(t, site)).evaluate(async (url) => {
      const own = new Error("mine");
      const progressCallback = () => {
        throw own;
      };
      const manager = new (await import("chaski")).ModelManager();
      return own === (await manager.downloadModel(url, { progressCallback }).catch((thrown) => thrown));
    }, url);
    assert.ok(isOwn);
  });

  it("a record that is being rewritten still lists it", async (t) => {
    const page = await openPage(t, site);
    const file = host(t, site, "/model.gguf");
    await get(page, file.url);
    const urls = await page.evaluate(async () => {
      const cache = new (await import("chaski")).CacheManager();
      const [[{ name, metadata }], urls] = [await cache.list(), new Set()];
      let isWriting = true;
      const writes = Array.from({ length: 20 }, () => cache.writeMetadata(name, metadata));
      const writing = Promise.all(writes).finally(() => (isWriting = false));
      while (isWriting) urls.add((await cache.list())[0].metadata.originalURL);
      return writing.then(() => [...urls]);
    });
    assert.deepEqual(urls, [file.url]);
  });

  it("a server that never answers gives up", async (t) => {
    const page = await openPage(t, site);
    site.route(t, "/model.gguf", () => void page.clock.fastForward(30_000));
    await page.clock.install();
    assertFailed(await get(page, "/model.gguf"), /sent nothing for 30 seconds/);
  });

  it("a server that stays down gives up, and keeps its part", async (t) => {
    const file = host(t, site, "/model.gguf", undefined, { stops: [CUT] });
    const page = await openPage(t, site);
    const result = get(page, file.url);
    const connection = await file.stopped(page, CUT);
    file.status = 503;
    connection.cut();
    assertFailed(await result, /model\.gguf: HTTP 503/);
    file.status = undefined;
    assertGot(await get(page, file.url), file);
    assert.deepEqual(file.gets.at(-1), rest(CUT));
  });

  it("a server that asks for a long wait is not asked again", async (t) => {
    const file = host(t, site, "/model.gguf");
    const page = await openPage(t, site);
    for (const [status, headers, advice] of [
      [429, { RateLimit: '"resolvers";r=0;t=255' }, /HTTP 429\. Try again in 255 seconds/],
      [429, { "Retry-After": "120" }, /in 120 seconds/],
      [503, { "Retry-After": new Date(Date.now() + 3_600_000).toUTCString() }, /HTTP 503\. Try again in 3\d{3} seconds/],
    ]) {
      Object.assign(file, { status, headers, requests: [] });
      assertFailed(await get(page, file.url), advice);
      assert.equal(file.requests.length, 1);
    }
  });

  it("a short wait that the server asks for is kept", async (t) => {
    const [file, refusals] = [host(t, site, "/model.gguf"), []];
    site.route(t, "/limited.gguf", (request, response) => {
      if (Date.now() - refusals[0] >= 900) return file.answer(request, response);
      refusals.push(Date.now());
      response.writeHead(429, { "Retry-After": "1" }).end();
    });
    assertGot(await get(await openPage(t, site), "/limited.gguf"), file);
    assert.equal(refusals.length, 1);
  });

  it("a 404 says so at once, and stores nothing", async (t) => {
    const file = host(t, site, "/model.gguf", undefined, { status: 404 });
    const page = await openPage(t, site);
    assertFailed(await get(page, `${file.url}?key=secret`), /model\.gguf: HTTP 404/);
    assert.equal(file.requests.length, 1);
    assert.deepEqual(await storedFiles(page), {});
  });

  it("a file that is no GGUF says what it is, and stores nothing", async (t) => {
    const file = host(t, site, "/model.gguf");
    const page = await openPage(t, site);
    const bodies = [
      ["\n<!doctype html><title>Not here</title>", /not a GGUF file.*web page/],
      ["version https://git-lfs.github.com/spec/v1\n", /not a GGUF file.*LFS pointer/],
      ["GGUF", /not a GGUF file/],
      ["", /not a GGUF file/],
    ];
    for (const [body, cause] of bodies) {
      file.bytes = Buffer.from(body);
      assertFailed(await get(page, file.url), cause);
    }
    assert.deepEqual(await storedFiles(page), {});
  });

  it("a login page keeps its part", async (t) => {
    const file = host(t, site, "/model.gguf");
    const page = await openPage(t, site);
    await leavePartial(page, file, CUT);
    const { bytes } = file;
    Object.assign(file, { bytes: Buffer.from("<html>Welcome to the hotel's network</html>"), knowsRanges: false });
    assertFailed(await get(page, file.url), /web page/);
    Object.assign(file, { bytes, knowsRanges: true });
    assertGot(await get(page, file.url), file);
    assert.deepEqual(file.gets.at(-1), rest(CUT));
  });

  it("a failing split stops the others", async (t) => {
    const splits = hostSplits(t, site, 4, () => ({ stops: [CUT] }));
    const page = await openPage(t, site);
    const result = get(page, splits[0].url);
    const running = [];
    for (const split of splits.slice(0, 3)) running.push(await split.stopped(page, CUT));
    splits[1].status = 403;
    running[1].cut();
    assertFailed(await result, /00002-of-00004\.gguf: HTTP 403/);
    await Promise.all(running.map(({ closed }) => closed));
    assert.deepEqual(splits[3].gets, []);
  });

  it("a server without HEAD still knows the total", async (t) => {
    const splits = hostSplits(t, site, 2, () => ({ knowsHead: false }));
    const result = await get(await openPage(t, site), splits[0].url, { params: { parallelDownloads: 1 } });
    assertGot(result, ...splits);
    assert.equal(result.progress[0].total, 2 * SIZE + 1);
  });

  it("another tab's download can be aborted while it waits, and takes over if that tab closes", async (t) => {
    const file = host(t, site, "/model.gguf", undefined, { stops: [CUT] });
    const page = await openPage(t, site);
    const tab = await page.context().newPage();
    await addHelpers(tab);
    await tab.goto(site.url);
    await tab.evaluate((url) => void window.get(url), file.url);
    await file.stopped(page, CUT);
    const waiting = get(page, file.url);
    await untilWaiting(page, 1);
    await abort(page);
    assert.equal((await waiting).kind, "AbortError");
    const result = get(page, file.url);
    await tab.close();
    assertGot(await result, file);
    assert.deepEqual(file.gets, [whole(CUT), rest(CUT)]);
  });

  it("a policy that forbids its worker says so", async (t) => {
    const page = await openPage(t, site, { logs: /Content Security Policy/ });
    await page.evaluate(() => {
      const policy = { httpEquiv: "Content-Security-Policy", content: "worker-src 'none'" };
      document.head.append(Object.assign(document.createElement("meta"), policy));
    });
    assertFailed(await get(page, host(t, site, "/model.gguf").url), /worker-src blob:/);
  });
});

describe("a file over 4 GB", () => {
  const site = useSite();

  it("is resumed and read at its end", async (t) => {
    // A private context keeps OPFS in memory. On disk, the part that is held is a hole.
    const profile = mkdtempSync(path.join(tmpdir(), "chaski-"));
    const context = await chromium.launchPersistentContext(profile, launchOptions());
    t.after(() => context.close().finally(() => rmSync(profile, { recursive: true })));
    const [held, end] = [2 ** 32 + 5, fakeGguf(0)];
    const size = held + end.length;
    site.route(t, "/big.gguf", (request, response) => {
      const headers = { ETag: '"v1"', "Content-Range": `bytes ${held}-${size - 1}/${size}` };
      response.writeHead(request.headers.range === `bytes=${held}-` ? 206 : 400, headers).end(end);
    });
    const page = await context.newPage();
    await addHelpers(page);
    await page.goto(site.url);
    const seen = await page.evaluate(
      async ([url, held, size]) => {
        const manager = new (await import("chaski")).ModelManager();
        const name = await manager.cacheManager.getNameFromURL(url);
        const root = await navigator.storage.getDirectory();
        const folder = await root.getDirectoryHandle("cache-partial", { create: true });
        const record = JSON.stringify({ originalURL: url, originalSize: size, etag: "v1" });
        for (const [key, text, length] of [[name, "GGUF", held], [`__metadata__${name}`, record, record.length]]) {
          const writable = await (await folder.getFileHandle(key, { create: true })).createWritable();
          await writable.write(text);
          await writable.truncate(length);
          await writable.close();
        }
        const [file] = await (await manager.getModelOrDownload(url)).open();
        return [file.size, await window.digest(file.slice(held))];
      },
      ["/big.gguf", held, size],
    );
    assert.deepEqual(seen, [size, digest(end)]);
  });
});
