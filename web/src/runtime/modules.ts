// Chooses, fetches and compiles the wasm files.

import { whenAborted } from "../abort.js";
import { messageOf } from "../errors.js";
import { watchForStall } from "../stall.js";
import { fault } from "./fault.js";
import { hasRelaxedSimd, hasSimd } from "./features.js";
import { locate } from "./locations.js";

/** Where the wasm files are, if they are not beside the package's module. */
export interface WasmPaths {
  /** A copy of `engine.wasm`, or of `engine-relaxed.wasm` if the browser has relaxed SIMD. */
  engine?: string | URL | undefined;
  /** A copy of `engine-gpu.wasm`. */
  gpuEngine?: string | URL | undefined;
  /** A copy of `decoders.wasm`. */
  decoders?: string | URL | undefined;
}

const MAGIC = "\0asm";
/** How the engine's import of its memory begins. Flags follow, and then the least number of pages. */
const MEMORY_IMPORT = "\x03env\x06memory\x02";
/** The imports come after the types, and those are few. */
const IMPORTS_WITHIN = 1 << 14;
const SHARED_FLAG = 2;

export interface Engine {
  module: WebAssembly.Module;
  initialPages: number;
}

export async function compileEngine(
  paths: WasmPaths | undefined,
  usesGpu: boolean,
  isShared: boolean,
  signal: AbortSignal,
): Promise<Engine> {
  if (!hasSimd()) {
    throw fault("this browser has no WebAssembly SIMD; use Chrome 109, Firefox 114, Safari 16.4 or newer");
  }
  const url = usesGpu
    ? (paths?.gpuEngine ?? locate("gpuEngine"))
    : (paths?.engine ?? locate(hasRelaxedSimd() ? "relaxedEngine" : "engine"));
  const bytes = await download(url, signal);
  const found = ascii(bytes.subarray(0, IMPORTS_WITHIN)).indexOf(MEMORY_IMPORT);
  if (found < 0) throw fault(`${String(url)} is not chaski's engine; serve the one in the package's dist/`);
  const flags = found + MEMORY_IMPORT.length;
  // Atomics work on unshared memory too, so one file serves for one thread and for many.
  if (!isShared) bytes[flags] = (bytes[flags] ?? 0) & ~SHARED_FLAG;
  return { module: await compile(url, bytes), initialPages: readLeb128(bytes.subarray(flags + 1)) };
}

export async function compileDecoders(
  path: string | URL | undefined,
  signal: AbortSignal,
): Promise<WebAssembly.Module> {
  const url = path ?? locate("decoders");
  return compile(url, await download(url, signal));
}

/** The whole file, so that the type which the server gives it does not matter. */
async function download(url: string | URL, signal: AbortSignal): Promise<Uint8Array<ArrayBuffer>> {
  const stop = new AbortController();
  const unlisten = whenAborted(signal, () => stop.abort());
  const watched = <T>(step: Promise<T>) => watchForStall(step, (cause) => stop.abort(new Error(cause)));
  try {
    const response = await watched(fetch(url, { signal: stop.signal }));
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    const [reader, pieces] = [response.body?.getReader(), [] as BlobPart[]];
    for (let piece; reader && (piece = (await watched(reader.read())).value); ) pieces.push(piece);
    const bytes = new Uint8Array(await new Blob(pieces).arrayBuffer());
    if (ascii(bytes.subarray(0, MAGIC.length)) === MAGIC) return bytes;
    throw new Error(`the server sent ${response.headers.get("Content-Type") ?? "a file"} that is not WebAssembly`);
  } catch (cause) {
    const advice = "serve the package's dist/*.wasm there, or give their URLs in config.wasm";
    throw fault(`cannot fetch ${String(url)} (${messageOf(stop.signal.reason ?? cause)}); ${advice}`);
  } finally {
    unlisten();
  }
}

async function compile(url: string | URL, bytes: Uint8Array<ArrayBuffer>): Promise<WebAssembly.Module> {
  try {
    return await WebAssembly.compile(bytes);
  } catch (cause) {
    const advice = "it must be whole, and a Content-Security-Policy must allow script-src 'wasm-unsafe-eval'";
    throw fault(`cannot compile ${String(url)} (${messageOf(cause)}); ${advice}`);
  }
}

/** One character for each byte. */
function ascii(bytes: Uint8Array): string {
  return new TextDecoder("ascii").decode(bytes);
}

function readLeb128(bytes: Uint8Array): number {
  const digits = bytes.subarray(0, bytes.findIndex((byte) => byte < 0x80) + 1);
  return digits.reduceRight((value, byte) => value * 0x80 + (byte & 0x7f), 0);
}
