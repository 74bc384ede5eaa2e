// What the tests of `Wllama` share.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import path from "node:path";
import { FIXTURES, sendFile } from "./harness.js";

/** For `it`, so that a call that hangs fails its test. */
export const PATIENCE = { timeout: 120_000 };
/** As in the native tests. The cache holds 16-bit floats, and transformers does not. */
const TOLERANCE = 0.02;

export const ABORTED = "WllamaAbortError: Operation aborted";
export const UNLOADED = "WllamaError model_not_loaded: The model was unloaded";

/** Runs `work(kit, argument)` in a new page, and gives its result. */
export async function run(t, site, work, argument, settings) {
  site.route(t, "/kit.js", (_, response) => sendFile(response, path.join(import.meta.dirname, "kit.js")));
  const page = await site.open(t, settings);
  const result = await (await page.evaluateHandle(() => import("/kit.js"))).evaluate(work, argument);
  // An unhandled rejection is reported in a later task.
  await page.evaluate(() => new Promise(requestAnimationFrame));
  return result;
}

/** What transformers gave for a fixture. */
export function expected(folder, name = "expected") {
  return JSON.parse(readFileSync(path.join(FIXTURES, folder, `${name}.json`)));
}

export function assertClose(found, wanted, tolerance = TOLERANCE) {
  assert.equal(found.length, wanted.length);
  const worst = Math.max(...found.map((value, index) => Math.abs(value - wanted[index])));
  assert.ok(worst <= tolerance, `off by ${worst}: ${found} is not ${wanted}`);
}

/** The reply has transformers' tokens, and its five best log-probabilities for each. */
export function assertSteps({ choices: [{ logprobs }] }, steps) {
  assert.deepEqual(
    logprobs.content.map(({ id }) => id),
    steps.map(({ token }) => token),
  );
  assertClose(
    logprobs.content.flatMap(({ top_logprobs }) => top_logprobs.map(({ logprob }) => logprob)),
    steps.flatMap(({ top }) => top.map(([, logprob]) => logprob)),
  );
}
