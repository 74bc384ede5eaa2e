// Runs in the page. The tests of `Wllama` get this module as their first argument; see `run` in calls.js.

import * as chaski from "chaski";

export { chaski };

export const HELLO = [{ role: "user", content: "Hello" }];
export const SHORT = { prompt: "The ferry", max_tokens: 8, temperature: 0, ignore_eos: true };
/** With `ctx_shift`, this job never ends. So a later call is answered only if it was really stopped. */
export const ENDLESS = { prompt: "The ferry", temperature: 0, ignore_eos: true };

export async function blob(path) {
  const response = await fetch(`/fixtures/${path}`);
  if (!response.ok) throw new Error(`no fixture ${path}`);
  return response.blob();
}

export async function bytes(path) {
  return (await blob(path)).arrayBuffer();
}

/** Loads a folder of fixtures, on two threads if the page can have them. */
export async function load(folder, params, config) {
  const names = folder.startsWith("media/") ? ["mmproj", "model"] : ["model"];
  const wllama = new chaski.Wllama(undefined, config);
  const blobs = await Promise.all(names.map((name) => blob(`${folder}/${name}.gguf`)));
  await wllama.loadModel(blobs, { n_threads: 2, ...params });
  if (params?.n_threads === undefined && wllama.isMultithread() !== crossOriginIsolated) {
    throw new Error(`${wllama.getNumThreads()} threads, with crossOriginIsolated ${crossOriginIsolated}`);
  }
  return wllama;
}

/** What a promise or a function fails with, as one line: the error's class, its type if it has one, and its message. */
export async function failure(work) {
  try {
    await (typeof work === "function" ? work() : work);
    return "no failure";
  } catch (error) {
    return `${[error.constructor.name, error.type].filter(Boolean).join(" ")}: ${error.message}`;
  }
}

export async function text(wllama, options = SHORT) {
  return (await wllama.createCompletion(options)).choices[0].text;
}

export function join(chunks) {
  return chunks.map(({ choices: [choice] }) => choice.text ?? choice.delta.content ?? "").join("");
}

/** A logger, with its `lines` as `[method, text]`. */
export function recorder() {
  const lines = [];
  const methods = ["debug", "log", "warn", "error"].map((name) => [
    name,
    (...all) => lines.push([name, all.join(" ")]),
  ]);
  return { lines, ...Object.fromEntries(methods) };
}
