// Files on disk, loaded as if the user had picked them.

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { FIXTURES } from "./harness.js";

export const LLAMA = path.join(FIXTURES, "text/llama/model.gguf");

export function temporaryFile(t, name) {
  const folder = mkdtempSync(path.join(tmpdir(), "chaski-"));
  t.after(() => rmSync(folder, { recursive: true }));
  return path.join(folder, name);
}

/** Gives the `reply` to a completion request, or the text of the `failure`. */
export async function loadPicked(t, site, file, request) {
  const page = await site.open(t);
  await page.evaluate(() => (document.body.innerHTML = "<input type=file>"));
  await page.setInputFiles("input", file);
  return page.evaluate(async (request) => {
    const wllama = new (await import("chaski")).Wllama();
    try {
      await wllama.loadModel([...document.querySelector("input").files], { n_threads: 2 });
      return { reply: await wllama.createCompletion(request) };
    } catch (cause) {
      return { failure: String(cause) };
    }
  }, request);
}
