// What the browser's WebAssembly can do.

/** `i8x16.splat(i32.const 0)` */
const ZEROS = [0x41, 0, 0xfd, 0x0f];
/** `i32x4.relaxed_dot_i8x16_i7x16_add_s` */
const RELAXED_DOT = [0xfd, 0x93, 0x02];

/** WebKitGTK isolates a page, and still shares no memory. */
export function sharesMemory(): boolean {
  return globalThis.crossOriginIsolated && typeof SharedArrayBuffer === "function";
}

export function hasSimd(): boolean {
  return typeof WebAssembly === "object" && isValid(ZEROS);
}

export function hasRelaxedSimd(): boolean {
  return isValid([...ZEROS, ...ZEROS, ...ZEROS, ...RELAXED_DOT]);
}

/** Whether the browser takes a module of one function, which returns the vector that `code` leaves. */
function isValid(code: number[]): boolean {
  const sized = (bytes: number[]) => [bytes.length, ...bytes];
  const header = [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0];
  const types = [1, ...sized([1, 0x60, 0, 1, 0x7b])];
  const functions = [3, ...sized([1, 0])];
  const bodies = [10, ...sized([1, ...sized([0, ...code, 0x0b])])];
  return WebAssembly.validate(new Uint8Array([...header, ...types, ...functions, ...bodies]));
}
