// Reads the page's Blobs for the wasm, which cannot wait for a promise.

import { messageOf } from "../../errors.js";

/** Each piece passes through a buffer of its own, which only a collection frees. */
const PIECE_BYTES = 1 << 20;

/** Fills `target` with the bytes of `file` from `offset` on. */
export function readInto(target: Uint8Array, name: string, file: Blob, offset: number): void {
  try {
    const reader = new FileReaderSync();
    for (let done = 0; done < target.length; done += PIECE_BYTES) {
      const length = Math.min(PIECE_BYTES, target.length - done);
      const piece = reader.readAsArrayBuffer(file.slice(offset + done, offset + done + length));
      if (piece.byteLength < length) throw new Error("it ends early");
      target.set(new Uint8Array(piece), done);
    }
  } catch (cause) {
    const advice = "if it was changed or removed, choose or download it again";
    throw new Error(`cannot read ${name} (${messageOf(cause)}); ${advice}`, { cause });
  }
}
