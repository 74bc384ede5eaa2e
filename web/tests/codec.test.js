import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import path from "node:path";
import { describe, it } from "node:test";
import { buildSync } from "esbuild";
import { FIXTURES, WEB } from "./server.js";

// The package does not export its codec.
const contents = ["errors", "glue/codec", "glue/messages"].map((name) => `export * from "./src/${name}";`).join("");
const [{ text }] = buildSync({
  stdin: { contents, resolveDir: WEB },
  bundle: true,
  format: "esm",
  write: false,
}).outputFiles;
const { decode, encode, MESSAGES, WllamaError } = await import(`data:text/javascript,${encodeURIComponent(text)}`);

const fromHex = (hex) => new Uint8Array(Buffer.from(hex, "hex"));
const toHex = (bytes) => Buffer.from(bytes).toString("hex");

/** wllama's own serializer wrote these. */
const VECTORS = JSON.parse(readFileSync(path.join(FIXTURES, "glue/glue.json"))).map(({ name, fields, hex }) => ({
  message: { _name: name, ...fields, ...(fields.files && { files: fields.files.map(fromHex) }) },
  bytes: fromHex(hex),
}));

const LOAD = VECTORS.find(({ message }) => message._name === "load_req").message;
const RESULT = { _name: "gres_res", success: true, has_more: false, is_error: false, data_json: "ab" };

/** A linear congruential generator, so that a failure can be repeated. */
function seeded(state) {
  return (bound) => Math.floor(((state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32) * bound);
}

function withBytes(message, offset, ...patch) {
  const bytes = encode(message);
  bytes.set(patch, offset);
  return bytes;
}

describe("the GLUE codec", () => {
  it("writes and reads every message as wllama does", () => {
    assert.deepEqual(new Set(VECTORS.map(({ message }) => message._name)), new Set(Object.keys(MESSAGES)));
    for (const { message, bytes } of VECTORS) {
      assert.equal(toHex(encode(message)), toHex(bytes));
      assert.deepEqual(decode(bytes), message);
      assert.deepEqual(decode(Uint8Array.of(0, ...bytes, 0).subarray(1, -1)), message);
    }
  });

  it("keeps a byte order mark at the start of a string", () => {
    const message = { _name: "erro_evt", message: "\ufeffa" };
    assert.match(toHex(encode(message)), /04000000efbbbf61$/);
    assert.deepEqual(decode(encode(message)), message);
  });

  it("names what is wrong with bad bytes", () => {
    const cases = [
      [withBytes(RESULT, 0, 0x67), /does not start with GLUE/],
      [withBytes(RESULT, 4, 2), /version is 2/],
      [withBytes(RESULT, 8, ...Buffer.from("toString")), /no message has the id "toString"/],
      [withBytes(RESULT, 16, 2), /success: its tag is 2/],
      [withBytes(RESULT, 16, 0), /success: its tag is 0/],
      [withBytes(RESULT, 20, 2), /success: 2 is neither/],
      [withBytes(RESULT, 44, 0xff, 0xff, 0xff, 0xff), /data_json: it needs 4294967295 more bytes/],
      [withBytes(RESULT, 48, 0xc0, 0x80), /data_json: it is not UTF-8/],
      [withBytes({ _name: "tbop_req", args: [] }, 20, 0xff, 0xff, 0xff, 0xff), /args: it needs 4 more bytes/],
      [Uint8Array.of(...encode(RESULT), 0, 0), /2 bytes follow/],
    ];
    for (const [bytes, cause] of cases) assert.throws(() => decode(bytes), cause);
  });

  it("refuses a value that does not fit its field", () => {
    const cases = {
      n_ctx: [1.5, 2 ** 31, -(2 ** 31) - 1, NaN, "8", null, undefined],
      use_mmap: [1, "true"],
      rope_freq_base: [1e39, "1"],
      chat_template: [1, ["a"]],
      model_paths: ["a", [1], [null], Array(1)],
    };
    for (const [field, values] of Object.entries(cases)) {
      for (const value of values) assert.throws(() => encode({ ...LOAD, [field]: value }), RegExp(`: ${field}: `));
    }
    assert.throws(() => encode({ _name: "embd_req", data_json: "", files: [new ArrayBuffer(1)] }), /files: each/);
    assert.throws(() => encode({ _name: "cncl_req" }), /no message has the id/);
  });

  it("refuses every message that is cut short", () => {
    for (const { bytes } of VECTORS) {
      for (let length = 0; length < bytes.length; length++) {
        assert.throws(() => decode(bytes.subarray(0, length)), WllamaError);
      }
    }
  });

  it("either refuses mutated bytes, or reads a message that has exactly those bytes", () => {
    const below = seeded(1);
    const outcomes = { read: 0, refused: 0 };
    for (let round = 0; round < 10_000; round++) {
      const mutant = [...VECTORS[below(VECTORS.length)].bytes];
      for (let edits = 1 + below(3); edits > 0; edits--) {
        mutant.splice(below(mutant.length), below(2), ...(below(4) ? [below(below(2) ? 256 : 12)] : []));
      }
      let message;
      try {
        message = decode(Uint8Array.from(mutant));
      } catch (error) {
        assert.ok(error instanceof WllamaError && error.message.startsWith("bad GLUE message: "), error);
        outcomes.refused++;
        continue;
      }
      // JavaScript need not keep the bits of a NaN.
      if (!Object.values(message).flat().includes(NaN)) assert.equal(toHex(encode(message)), toHex(mutant));
      outcomes.read++;
    }
    assert.ok(outcomes.read > 100 && outcomes.refused > 100, JSON.stringify(outcomes));
  });
});
