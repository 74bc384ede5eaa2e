// Files and weights past 2 GB. The files are the Llama fixture with holes, so they take no room on disk.

import assert from "node:assert/strict";
import { appendFileSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { it } from "node:test";
import { assertSteps, expected, PATIENCE } from "./calls.js";
import { describeBothSites } from "./harness.js";
import { LLAMA, loadPicked, temporaryFile } from "./picked-files.js";

const GIB = 2 ** 30;
const ALIGNMENT = 32;
/** Feed-forward layers of this width hold 2.4 GB. */
const WIDTH = 3 << 19;

/** For each tensor, its name and where in `bytes` its shape and its offset are. */
function tensorInfos(bytes) {
  return Array.from(bytes.toString("latin1").matchAll(/\0([\w.]+)\.weight/g), ({ 0: whole, 1: name, index }) => {
    const shape = index + whole.length + 4;
    return { name, shape, offset: shape + 8 * bytes.readUInt32LE(shape - 4) + 4 };
  });
}

/** Moves the weights behind a hole of 5 GiB. With a `width`, the feed-forward layers are that wide, and all zero. */
function writeLlama(file, width) {
  const [bytes, hole] = [readFileSync(LLAMA), 5 * GIB];
  const infos = tensorInfos(bytes);
  const key = "llama.feed_forward_length";
  if (width) bytes.writeUInt32LE(width, bytes.indexOf(key) + key.length + 4);
  for (const { name, shape, offset } of infos) {
    const axis = width && { ffn_gate: 1, ffn_up: 1, ffn_down: 0 }[name.split(".").at(-1)];
    if (axis === undefined) bytes.writeBigUInt64LE(bytes.readBigUInt64LE(offset) + BigInt(hole), offset);
    else bytes.writeUInt32LE(width, shape + 8 * axis);
  }
  const start = Math.ceil((infos.at(-1).offset + 8) / ALIGNMENT) * ALIGNMENT;
  writeFileSync(file, bytes.subarray(0, start));
  truncateSync(file, start + hole);
  appendFileSync(file, bytes.subarray(start));
}

describeBothSites("a large model", (site) => {
  const { prompt, steps } = expected("text/llama");
  const complete = (t, width, request = { prompt, max_tokens: steps.length }) => {
    const file = temporaryFile(t, "large.gguf");
    writeLlama(file, width);
    return loadPicked(t, site, file, { ...request, temperature: 0, logprobs: 5 });
  };

  it("is read at offsets past 4 GB", PATIENCE, async (t) => {
    const { reply, failure } = await complete(t);
    assert.ifError(failure);
    assertSteps(reply, steps);
  });

  it("runs with over 2 GB of weights, as it does with few", PATIENCE, async (t) => {
    // Zeros add nothing, however many there are.
    const request = { prompt: prompt.slice(0, 2), max_tokens: 2 };
    const [narrow, wide] = [await complete(t, 32, request), await complete(t, WIDTH, request)];
    assert.ifError(narrow.failure ?? wide.failure);
    assert.deepEqual(wide.reply.choices, narrow.reply.choices);
  });

  it("is refused for its size, not as damaged, if one tensor is past 4 GB", PATIENCE, async (t) => {
    assert.match((await complete(t, 2 ** 24)).failure, /out of memory: tensor .* too large/);
  });

  it("is refused past 4 GB, with the bytes that it needs", PATIENCE, async (t) => {
    const { failure } = await complete(t, 2 ** 22);
    assert.ok(Number(/(\d+) bytes/.exec(failure)?.[1]) > 4 * GIB, failure);
  });
});
