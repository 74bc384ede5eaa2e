import assert from "node:assert/strict";
import { describe } from "node:test";
import { addHelpers, digest, fakeGguf, it, storedFiles } from "./downloads.js";
import { useSite } from "./harness.js";

const HUB = "https://huggingface.co";
const FILES = `${HUB}/user/repo/resolve/main/`;
const PATHS = [
  "README.md",
  "imatrix.gguf",
  "m-BF16.gguf",
  "m-F16.gguf",
  "m-Q6_K_L.gguf",
  "m-Q6_K.gguf",
  "m-Q8_0.gguf",
  "Q4_K_M/m-q4_k_m-00002-of-00002.gguf",
  "Q4_K_M/m-q4_k_m-00001-of-00002.gguf",
  "mmproj-BF16.gguf",
  "mmproj-F16.gguf",
];
const SHA256 = digest("pointer");

describe("Hugging Face", () => {
  const site = useSite();

  /** A page whose requests for the hub are answered here. The listing comes in pages of five files. */
  async function openWithHub(t, { paths = PATHS, token } = {}) {
    const hub = { paths, requests: [], lines: [], isDown: false };
    const context = await site.browser.newContext();
    t.after(() => context.close());
    context.on("console", (line) => hub.lines.push(line.text()));
    await context.route(`${HUB}/**`, (route) => {
      const url = new URL(route.request().url());
      const headers = { "Access-Control-Allow-Origin": "*", "Access-Control-Expose-Headers": "Link" };
      const answer = (response) => route.fulfill({ headers, ...response });
      hub.requests.push(url.href);
      if (hub.isDown) return route.abort("internetdisconnected");
      if (token && route.request().headers().authorization !== `Bearer ${token}`) return answer({ status: 401 });
      if (url.href.startsWith(FILES)) return answer({ body: fakeGguf(url.href.slice(FILES.length), 1000) });
      if (url.pathname.includes("/raw/")) return answer({ body: `version 1\noid sha256:${SHA256}\nsize 1\n` });
      if (url.pathname !== "/api/models/user/repo/tree/main") return answer({ status: 404 });
      const start = Number(url.searchParams.get("cursor"));
      url.searchParams.set("cursor", start + 5);
      if (start + 5 < hub.paths.length) headers.Link = `<${url}>; rel="next"`;
      return answer({ json: hub.paths.slice(start, start + 5).map((path) => ({ type: "file", path })) });
    });
    const page = await context.newPage();
    await addHelpers(page);
    await page.goto(site.url);
    return { page, hub };
  }

  const lookUp = (page, config, options) =>
    page.evaluate(
      async ([config, options]) => {
        const { getHFModelSource } = await import("chaski");
        return getHFModelSource({ repo: "user/repo", ...config }, options).catch((error) => `${error.type} ${error}`);
      },
      [config, options],
    );
  const download = async (page, config) => page.evaluate((source) => window.get(source), await lookUp(page, config));

  it("chooses files by type", async (t) => {
    const { page, hub } = await openWithHub(t);
    const choices = [
      [{}, "Q4_K_M/m-q4_k_m-00001-of-00002.gguf"],
      [{ quant: "f16" }, "m-F16.gguf"],
      [{ quant: "Q6_K" }, "m-Q6_K.gguf"],
      [{ quant: "Q8", mmprojQuant: "F16" }, "m-Q8_0.gguf", "mmproj-F16.gguf"],
      [{ file: "x.gguf", mmprojQuant: "" }, "x.gguf", "mmproj-BF16.gguf"],
      [{ file: "x.gguf", mmprojFile: "y.gguf" }, "x.gguf", "y.gguf"],
    ];
    for (const [config, model, projector] of choices) {
      const source = { url: FILES + model, ...(projector && { mmprojUrl: FILES + projector }) };
      assert.deepEqual(await lookUp(page, config), source);
    }
    hub.paths = PATHS.slice(0, 7);
    assert.equal((await lookUp(page, {})).url, `${FILES}m-Q8_0.gguf`);
    hub.paths = PATHS.slice(0, 4);
    assert.equal((await lookUp(page, {})).url, `${FILES}m-BF16.gguf`);
    hub.paths = ["v#2/m 50%?.gguf"];
    assert.equal((await lookUp(page, {})).url, `${FILES}v%232/m 50%25%3F.gguf`);
  });

  it("names what is missing", async (t) => {
    const { page, hub } = await openWithHub(t);
    assert.match(await lookUp(page, { quant: "Q2_K" }), /^download_error .* of type Q2_K\. It has m-BF16\.gguf, /);
    assert.match(await lookUp(page, { mmprojQuant: "Q8_0" }), /^download_error .* no projector of type Q8_0/);
    assert.match(await lookUp(page, { repo: "user/other" }), /^download_error .*user\/other is missing.*404/);
    assert.match(await lookUp(page, { repo: `${HUB}/user/repo` }), /^download_error .*"user\/model"/);
    hub.paths = ["README.md"];
    assert.match(await lookUp(page, {}), /^download_error .* has no GGUF model/);
    hub.paths = Array(101).fill("README.md");
    assert.match(await lookUp(page, {}), /^download_error .* too many files/);
    hub.isDown = true;
    assert.match(await lookUp(page, {}), /^download_error .* cannot be reached/);
  });

  it("makes no request for a cached model, unless told to", async (t) => {
    const { page, hub } = await openWithHub(t);
    const config = { mmprojQuant: "F16" };
    const { digests } = await download(page, config);
    assert.equal(digests.length, 3);
    await page.reload();
    hub.requests = [];
    assert.deepEqual((await download(page, config)).digests, digests);
    assert.deepEqual(hub.requests, []);
    hub.paths = ["new.gguf"];
    assert.deepEqual(await lookUp(page, config, { useCache: false }), { url: `${FILES}new.gguf` });
    await page.evaluate(async () => new (await import("chaski")).CacheManager().clear());
    assert.deepEqual(await storedFiles(page), {});
  });

  it("finds offline what wllama cached, though its URL held another token", async (t) => {
    const { page, hub } = await openWithHub(t);
    hub.isDown = true;
    await page.evaluate(async (originalURL) => {
      const { CacheManager } = await import("chaski");
      const bytes = new Blob(["GGUF".padEnd(100)]).stream();
      await new CacheManager().write("0_m-Q8_0.gguf?token=old", bytes, { originalURL, originalSize: 100, etag: "" });
    }, `${FILES}m-Q8_0.gguf?token=old`);
    assert.deepEqual((await download(page, { hfToken: "new" })).digests, [digest("GGUF".padEnd(100))]);
    assert.match(await lookUp(page, { quant: "F16" }), /cannot be reached/);
  });

  it("sends a token as a header, and neither stores nor logs it", async (t) => {
    const { page, hub } = await openWithHub(t, { token: "hf_secret" });
    assert.match(await lookUp(page, {}), /HTTP 401.*hfToken/);
    const { digests } = await download(page, { quant: "Q8_0", mmprojQuant: "F16", hfToken: "hf_secret" });
    assert.deepEqual(digests, ["m-Q8_0.gguf", "mmproj-F16.gguf"].map((path) => digest(fakeGguf(path, 1000))));
    const { error } = await download(page, { file: "m-F16.gguf", hfToken: "hf_secret_old" });
    assert.match(error, /HTTP 401.*gated/);
    assert.doesNotMatch(JSON.stringify([await storedFiles(page), hub.lines, hub.requests, error]), /secret/);
  });

  it("reads a file's SHA-256 from its pointer", async (t) => {
    const { page } = await openWithHub(t);
    const hashOf = (url) => page.evaluate(async (url) => (await import("chaski")).getHFFileSHA256(url, {}), url);
    assert.deepEqual([await hashOf(`${FILES}m.gguf`), await hashOf("/m.gguf")], [SHA256, undefined]);
  });
});
