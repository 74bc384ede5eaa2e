// The tarball of `npm pack`, installed in a fresh Vite app with no configuration.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { after, before, describe, it } from "node:test";
import * as newest from "vite";
import * as oldest from "vite-5";
import { PATIENCE } from "./calls.js";
import { FIXTURES, serve, useSite, WEB } from "./harness.js";

const PAGE = '<!doctype html><link rel="icon" href="data:,"><script type="module" src="/main.js"></script>';
const MAIN = `
import { Wllama } from "chaski";

const read = (name) => fetch(import.meta.env.BASE_URL + name);
globalThis.chat = async () => {
  const wllama = new Wllama();
  const files = await Promise.all(["model.gguf", "mmproj.gguf"].map(async (name) => (await read(name)).blob()));
  await wllama.loadModel(files, { n_threads: 2 });
  const content = [{ type: "image", data: await (await read("image.png")).arrayBuffer() }];
  const options = { messages: [{ role: "user", content }], max_tokens: 4, ignore_eos: true };
  return [wllama.getNumThreads(), (await wllama.createChatCompletion(options)).usage.completion_tokens];
};`;
const FILES = {
  "model.gguf": "media/idefics3/model.gguf",
  "mmproj.gguf": "media/idefics3/mmproj.gguf",
  "image.png": "media/idefics3/image.png",
};

describe("the tarball in a Vite app", () => {
  const site = useSite();
  const root = realpathSync(mkdtempSync(path.join(tmpdir(), "chaski-app-")));
  const chat = async (t, pathname) => {
    const page = await site.open(t, { pathname });
    // Before the server, whose loss Vite's client would report.
    return page.evaluate(() => globalThis.chat()).finally(() => page.close());
  };

  before(() => {
    const npm = (...args) => execFileSync("npm", [...args, "--silent"], { cwd: root, encoding: "utf8" }).trim();
    mkdirSync(path.join(root, "public"));
    for (const [name, file] of Object.entries(FILES)) {
      copyFileSync(path.join(FIXTURES, file), path.join(root, "public", name));
    }
    for (const [name, text] of Object.entries({ "package.json": "{}", "index.html": PAGE, "main.js": MAIN })) {
      writeFileSync(path.join(root, name), text);
    }
    npm("install", "--offline", "--no-audit", `./${npm("pack", "--ignore-scripts", WEB)}`);
  });
  after(() => rmSync(root, { recursive: true }));

  for (const vite of [oldest, newest]) {
    it(`vite ${vite.version} dev`, PATIENCE, async (t) => {
      const server = await vite.createServer({ root, logLevel: "error", server: { host: "127.0.0.1" } });
      t.after(() => server.close());
      await server.listen();
      assert.deepEqual(await chat(t, server.resolvedUrls.local[0]), [1, 4]);
    });

    it(`vite ${vite.version} build, under a base and with threads`, PATIENCE, async (t) => {
      await vite.build({ root, logLevel: "error", base: "/app/", build: { outDir: "out" } });
      const server = await serve({ isolated: true, folders: { "/app/": path.join(root, "out") } });
      t.after(() => server.close());
      assert.deepEqual(await chat(t, `${server.url}app/`), [2, 4]);
    });
  }
});
