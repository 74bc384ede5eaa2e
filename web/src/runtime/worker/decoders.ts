// Runs the module of web/wasm/decoders.

import { view } from "./memory.js";

interface Exports extends WebAssembly.Exports {
  memory: WebAssembly.Memory;
  allocate: (length: number) => number;
  decode: (request: number, length: number) => number;
}

/** Answers the engine's request about one file. Each gets a new instance, so that a trap harms nothing else. */
export function decode(module: WebAssembly.Module | undefined, request: Uint8Array): Uint8Array {
  if (module === undefined) throw new Error("no projector was loaded");
  const { memory, allocate, decode } = new WebAssembly.Instance(module).exports as Exports;
  const place = allocate(request.length);
  view(memory, place, request.length).set(request);
  const reply = decode(place, request.length) >>> 0;
  return view(memory, reply + 4, new DataView(memory.buffer).getUint32(reply, true));
}
