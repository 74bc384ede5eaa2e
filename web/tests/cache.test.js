import assert from "node:assert/strict";
import { describe } from "node:test";
import { CacheManager, isValidGgufFile, ModelManager } from "../dist/index.js";
import { abort, digest, fakeGguf, get, host, hostSplits, leavePartial } from "./downloads.js";
import { it, listModels, openPage, SIZE, storedFiles } from "./downloads.js";
import { useSite } from "./harness.js";

const digests = (...files) => files.map(({ bytes }) => digest(bytes));
const nameOf = (url) => `${digest(url, "sha1")}_${url.split("/").pop()}`;
const refresh = { method: "downloadModel" };

/** Writes a file, and its record if it has one, as wllama does. */
function storeAsWllama(page, url, bytes, record = { originalURL: url, originalSize: bytes.length, etag: "v1" }) {
  const files = { [nameOf(url)]: bytes, ...(record && { [`__metadata__${nameOf(url)}`]: JSON.stringify(record) }) };
  return page.evaluate(
    async (files) => {
      const folder = await (await navigator.storage.getDirectory()).getDirectoryHandle("cache", { create: true });
      for (const [name, bytes] of files) {
        const writable = await (await folder.getFileHandle(name, { create: true })).createWritable();
        await new Blob([bytes]).stream().pipeTo(writable);
      }
    },
    Object.entries(files).map(([name, bytes]) => [name, new Uint8Array(Buffer.from(bytes))]),
  );
}

describe("the cache", () => {
  const site = useSite();

  it("is laid out as wllama's", async (t) => {
    const [model, projector] = [host(t, site, "/model.gguf"), host(t, site, "/projector.gguf")];
    const page = await openPage(t, site);
    const [url, mmprojURL] = [`${model.url}?download=true`, "/projector.gguf"];
    await get(page, { url, mmprojUrl: mmprojURL }, { metadataAdditional: { note: 1 } });
    const record = { originalSize: SIZE, etag: "v1", mmprojURL, note: 1 };
    assert.deepEqual(await storedFiles(page), {
      [`cache/${nameOf(url)}`]: SIZE,
      [`cache/__metadata__${nameOf(url)}`]: { originalURL: url, ...record },
      [`cache/${nameOf(mmprojURL)}`]: projector.bytes.length,
      [`cache/__metadata__${nameOf(mmprojURL)}`]: { originalURL: mmprojURL, ...record },
    });
  });

  it("serves what wllama stored, without a request", async (t) => {
    const splits = hostSplits(t, site, 2);
    const relative = host(t, site, "/models/relative.gguf");
    const page = await openPage(t, site);
    for (const { url, bytes } of splits) await storeAsWllama(page, url, bytes);
    await storeAsWllama(page, "models/relative.gguf", relative.bytes);
    assert.deepEqual(await listModels(page), [
      { url: splits[0].url, size: 2 * SIZE + 1, status: "valid" },
      { url: "models/relative.gguf", size: SIZE, status: "valid" },
    ]);
    assert.deepEqual((await get(page, splits[0].url)).digests, digests(...splits));
    const { digests: got, progress } = await get(page, "models/relative.gguf");
    assert.deepEqual([got, progress], [digests(relative), [{ loaded: SIZE, total: SIZE }]]);
    assert.deepEqual([...splits, relative].flatMap(({ requests }) => requests), []);
  });

  it("mends what wllama left broken", async (t) => {
    const [cut, short, html, unrecorded] = hostSplits(t, site, 4);
    const page = await openPage(t, site);
    await storeAsWllama(page, cut.url, cut.bytes.subarray(0, 1000), null);
    await storeAsWllama(page, short.url, short.bytes.subarray(0, 1000), { originalURL: short.url, originalSize: SIZE });
    await storeAsWllama(page, html.url, Buffer.from("<html>This page could not be found</html>"));
    await storeAsWllama(page, unrecorded.url, unrecorded.bytes, null);
    assert.deepEqual(await listModels(page), []);
    assert.deepEqual((await listModels(page, { includeInvalid: true })).map(({ status }) => status), ["invalid"]);
    assert.deepEqual((await get(page, cut.url)).digests, digests(cut, short, html, unrecorded));
    assert.deepEqual(unrecorded.gets, []);
  });

  it("keeps a part in the documented format", async (t) => {
    const file = host(t, site, "/model.gguf");
    const page = await openPage(t, site);
    await leavePartial(page, file, 1000);
    assert.deepEqual(await storedFiles(page), {
      [`cache-partial/${nameOf(file.url)}`]: 1000,
      [`cache-partial/__metadata__${nameOf(file.url)}`]: { originalURL: file.url, originalSize: SIZE, etag: "v1" },
    });
  });

  it("is refreshed only where the server has changed, or with useCache false", async (t) => {
    const splits = hostSplits(t, site, 2);
    const page = await openPage(t, site);
    const counts = () => splits.map(({ gets }) => gets.length);
    const old = (await get(page, splits[0].url)).digests;
    await get(page, splits[0].url, refresh);
    assert.deepEqual(counts(), [1, 1]);
    Object.assign(splits[1], { bytes: fakeGguf("new", SIZE + 1), etag: '"v-2"' });
    assert.deepEqual((await get(page, splits[0].url)).digests, old);
    assert.deepEqual((await get(page, splits[0].url, refresh)).digests, digests(...splits));
    assert.deepEqual(counts(), [1, 2]);
    await get(page, splits[0].url, { ...refresh, useCache: false });
    assert.deepEqual(counts(), [2, 3]);
  });

  it("keeps every old split until all new ones have come", async (t) => {
    const splits = hostSplits(t, site, 2);
    const page = await openPage(t, site);
    const old = (await get(page, splits[0].url)).digests;
    splits.forEach((split, index) => Object.assign(split, { bytes: fakeGguf(`new ${index}`), etag: '"v-2"' }));
    splits[1].stops = [1000];
    const failing = get(page, splits[0].url, { ...refresh, params: { parallelDownloads: 1 } });
    await splits[1].stopped(page, 1000);
    await abort(page);
    assert.equal((await failing).kind, "AbortError");
    assert.deepEqual((await get(page, splits[0].url)).digests, old);
    assert.deepEqual((await get(page, splits[0].url, refresh)).digests, digests(...splits));
    assert.deepEqual(splits.map(({ gets }) => gets.at(-1).range), [`bytes=${SIZE - 256}-`, "bytes=1000-"]);
  });

  it("stands in for an unreachable server only with allowOffline", async (t) => {
    const file = host(t, site, "/model.gguf");
    const page = await openPage(t, site);
    await get(page, file.url);
    await page.context().setOffline(true);
    assert.match((await get(page, file.url, refresh)).error, /model\.gguf: the server cannot be reached/);
    const params = { allowOffline: true };
    assert.deepEqual((await get(page, file.url, { ...refresh, params })).digests, digests(file));
    await page.context().setOffline(false);
    file.status = 404;
    assert.match((await get(page, file.url, { ...refresh, params })).error, /HTTP 404/);
    assert.deepEqual((await get(page, file.url)).digests, digests(file));
  });

  it("tells apart queries, and one relative URL on two pages", async (t) => {
    const [one, other] = [host(t, site, "/one/model.gguf"), host(t, site, "/other/model.gguf")];
    const page = await openPage(t, site);
    for (const [folder, file] of [["/one/", one], ["/other/", other]]) {
      await page.evaluate((folder) => history.pushState(null, "", folder), folder);
      assert.deepEqual((await get(page, "model.gguf")).digests, digests(file));
    }
    for (const query of ["?v=1", "?v=a/b", `?v=\\${"x".repeat(400)}`]) {
      one.bytes = fakeGguf(query);
      assert.deepEqual((await get(page, one.url + query)).digests, digests(one));
    }
  });

  it("sends headers and the query with every request, and stores no header", async (t) => {
    const splits = hostSplits(t, site, 2);
    const page = await openPage(t, site);
    await get(page, `${splits[0].url}?v=1`, { headers: { Authorization: "Bearer secret" } });
    const requests = splits.flatMap((split) => split.requests);
    const seen = requests.map(({ url, headers }) => [url.slice(-4), headers.authorization]);
    assert.deepEqual(seen, Array(4).fill(["?v=1", "Bearer secret"]));
    assert.doesNotMatch(JSON.stringify(await storedFiles(page)), /secret/);
    assert.doesNotMatch((await get(page, "/other.gguf", { headers: { Authorization: "sec\nret" } })).error, /ret/);
  });

  it("adds a projector later, and removes it with its last model", async (t) => {
    const [one, other, projector] = ["/a.gguf", "/b.gguf", "/projector"].map((path) => host(t, site, path));
    const page = await openPage(t, site);
    await get(page, one.url);
    for (const model of [one, other]) {
      const { digests: got } = await get(page, { url: model.url, mmprojUrl: projector.url });
      assert.deepEqual(got, digests(model, projector));
    }
    assert.deepEqual([one, other, projector].map(({ gets }) => gets.length), [1, 1, 1]);
    const remove = (url) =>
      page.evaluate(async (url) => {
        const { ModelManager } = await import("chaski");
        const model = (await new ModelManager().getModels()).find((model) => model.url === url);
        await model.remove();
        return [model.validate(), await model.open().catch((error) => error.type)];
      }, url);
    assert.deepEqual(await remove(one.url), ["deleted", "load_error"]);
    assert.deepEqual(await listModels(page), [{ url: other.url, size: 2 * SIZE, status: "valid" }]);
    await remove(other.url);
    assert.deepEqual(await storedFiles(page), {});
  });

  it("deletes unfinished downloads too", async (t) => {
    const [one, other] = [host(t, site, "/a.gguf"), host(t, site, "/b.gguf")];
    const page = await openPage(t, site);
    for (const file of [one, other]) await leavePartial(page, file, 1000);
    await page.evaluate(async (url) => new (await import("chaski")).CacheManager().delete(url), one.url);
    assert.deepEqual(Object.keys(await storedFiles(page)).map((path) => path.slice(-6)), ["b.gguf", "b.gguf"]);
    await page.evaluate(async () => new (await import("chaski")).ModelManager().clear());
    assert.deepEqual(await storedFiles(page), {});
  });

  it("holds any file through CacheManager", async (t) => {
    const { url } = host(t, site, "/notes.txt", Buffer.from("notes"));
    const page = await openPage(t, site);
    const seen = await page.evaluate(async (url) => {
      const cache = new (await import("chaski")).CacheManager();
      await Promise.all([cache.download(url), new cache.constructor().download(url)]);
      const name = await cache.getNameFromURL(url);
      await cache.write("own", new Blob(["mine"]).stream(), { originalURL: "own", originalSize: 4, etag: "" });
      const texts = await Promise.all([url, name, "own"].map(async (key) => (await cache.open(key)).text()));
      await cache.deleteMany((entry) => entry.name === "own");
      const missing = [await cache.open("own"), await cache.getSize("own"), await cache.getMetadata("own")];
      return { texts, missing, size: await cache.getSize(name), entries: await cache.list() };
    }, url);
    const entry = { name: nameOf(url), size: 5, metadata: { originalURL: url, originalSize: 5, etag: "v1" } };
    assert.deepEqual(seen, { texts: ["notes", "notes", "mine"], missing: [null, -1, null], size: 5, entries: [entry] });
  });

  it("says so where the browser refuses storage", async (t) => {
    const page = await openPage(t, site);
    await page.evaluate(() => {
      navigator.storage.getDirectory = () => Promise.reject(new DOMException("", "SecurityError"));
    });
    const { kind, error } = await get(page, "/model.gguf");
    assert.match(`${kind} ${error}`, /^download_error Models cannot be cached here/);
  });
});

describe("outside a browser", () => {
  const site = useSite();
  const logger = { debug() {} };

  /** A back end in a Map, which like many keeps what it was given before a stream failed. */
  function inMemory(limit = Infinity) {
    const files = new Map();
    const backend = {
      isSupported: () => true,
      read: async (key) => files.get(key) ?? null,
      getSize: async (key) => files.get(key)?.size ?? -1,
      list: async () => [...files].map(([key, { size }]) => ({ key, size })),
      delete: async (key) => void files.delete(key),
      async write(key, stream) {
        const reader = stream.getReader();
        for (let file = new Blob(), chunk; (chunk = (await reader.read()).value); ) {
          files.set(key, (file = new Blob([file, chunk])));
          if (file.size > limit) throw new DOMException("", "QuotaExceededError");
        }
      },
    };
    const cacheManager = new CacheManager([{ isSupported: () => false }, backend]);
    return { files, manager: new ModelManager({ cacheManager, logger }) };
  }
  const read = async (model) => digest(Buffer.from(await (await model.open())[0].arrayBuffer()));
  const cutAt = (file, size, call) => {
    file.stops = [size];
    return call({ progressCallback: async ({ loaded }) => loaded === size && (await file.stopped()).cut() });
  };

  it("the classes can be constructed, and their calls say what is missing", async () => {
    await assert.rejects(new ModelManager().getModels(), { type: "download_error", message: /cannot be cached/ });
  });

  it("a site's own back end gets one copy, resumed within the call", async (t) => {
    const file = host(t, site, "/model.gguf");
    const { files, manager } = inMemory();
    const twice = (options) => Promise.all([1, 2].map(() => manager.getModelOrDownload(file.url, options)));
    for (const model of await cutAt(file, 5000, twice)) assert.equal(await read(model), digest(file.bytes));
    assert.deepEqual(file.gets.map(({ range }) => range), [undefined, "bytes=5000-"]);
    assert.deepEqual([...files.keys()], [nameOf(file.url), `__metadata__${nameOf(file.url)}`]);
  });

  it("a site's own back end keeps its copy through a failed refresh", async (t) => {
    const file = host(t, site, "/model.gguf");
    const { files, manager } = inMemory();
    const model = await manager.downloadModel(file.url);
    const old = digest(file.bytes);
    Object.assign(file, { bytes: fakeGguf("new"), etag: '"v-2"' });
    file.once("stopped", () => (file.status = 404));
    await assert.rejects(cutAt(file, 5000, (options) => model.refresh(options)), /HTTP 404/);
    assert.deepEqual([await read(model), files.size], [old, 2]);
    file.status = undefined;
    await model.refresh();
    assert.deepEqual([await read(model), files.size], [digest(file.bytes), 2]);
  });

  it("any mix of cuts, changes and servers ends in one whole version of the file", async (t) => {
    const tryOne = async (seed) => {
      const [, , , , tags, ranges, lengths, changes, ...cuts] = fakeGguf(`dice ${seed}`, 10);
      const settings = { etag: tags % 2 ? '"v-1"' : "", knowsRanges: ranges % 4 > 0, sendsLength: lengths % 2 > 0 };
      const stops = cuts.map((cut) => 300 + cut * 30).sort((one, other) => one - other);
      const file = host(t, site, `/${seed}.gguf`, fakeGguf(seed, 9000), { ...settings, stops });
      file.on("stopped", async () => {
        if (changes % 3 === 0) Object.assign(file, { bytes: fakeGguf(-seed, 9000), etag: settings.etag && '"v-2"' });
        (await file.stopped()).cutWhenSent();
      });
      const model = await inMemory().manager.downloadModel(file.url);
      assert.equal(await read(model), digest(file.bytes), `seed ${seed}`);
      return file.gets.some(({ range }) => range);
    };
    const resumed = await Promise.all(Array.from({ length: 60 }, (_, index) => tryOne(index + 1)));
    assert.ok(resumed.includes(true));
  });

  it("a site's own back end that fails ends the call", async (t) => {
    const { files, manager } = inMemory(1000);
    await assert.rejects(manager.downloadModel(host(t, site, "/model.gguf").url), /quota is full/);
    assert.equal(files.size, 0);
  });

  it("URLs are checked and split", async () => {
    const valid = ["a.gguf", "/a/b.gguf?x=1", "https://host/a.gguf?"];
    assert.deepEqual([...valid, "a.bin", "a.gguf.zip", "gguf", ""].filter(isValidGgufFile), valid);
    await assert.rejects(inMemory().manager.downloadModel("a.bin"), { type: "download_error", message: /\.gguf/ });
    const splits = ["m-00001-of-00002.gguf?a=b", "m-00002-of-00002.gguf?a=b"];
    for (const given of [...splits, splits]) assert.deepEqual(ModelManager.parseModelUrl(given), splits);
    for (const url of ["m.gguf", "m-1-of-2.gguf"]) assert.deepEqual(ModelManager.parseModelUrl(url), [url]);
  });
});
