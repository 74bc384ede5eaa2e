// The engine's memory.

import { messageOf } from "../../errors.js";

const PAGE_BYTES = 1 << 16;
/** A browser may reserve the whole maximum at once, and some phones then refuse the larger ones. */
const MAXIMA_MIB = [4096, 3072, 2048, 1536, 1024, 768, 512, 256, 128];

export function createMemory(initial: number, shared: boolean): { memory: WebAssembly.Memory; maxPages: number } {
  let refusal: unknown;
  for (const mebibytes of MAXIMA_MIB) {
    const maxPages = (mebibytes * 2 ** 20) / PAGE_BYTES;
    try {
      return { memory: new WebAssembly.Memory({ initial, maximum: maxPages, shared }), maxPages };
    } catch (cause) {
      refusal = cause;
    }
  }
  const least = Math.min(...MAXIMA_MIB) * 2 ** 20;
  throw new Error(`out of memory: the browser refuses even ${least} bytes (${messageOf(refusal)}); close other tabs`);
}

/** A view that is good until the memory next grows. Both numbers may be as wasm gave them, negative from 2 GB on. */
export function view(memory: WebAssembly.Memory, pointer: number, length: number): Uint8Array {
  const [start, count] = [pointer >>> 0, length >>> 0];
  // When another thread has grown the memory, `buffer` may lag behind until it is asked to grow here.
  if (start + count > memory.buffer.byteLength) memory.grow(0);
  return new Uint8Array(memory.buffer, start, count);
}
