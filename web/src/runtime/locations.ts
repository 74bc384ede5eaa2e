// Where the package's wasm files are. The build puts them beside the module.

import { fault } from "./fault.js";

/** Bundlers copy a file, and mend its address, only where it is named in just this form. */
const FILES = {
  engine: () => new URL("./engine.wasm", import.meta.url),
  relaxedEngine: () => new URL("./engine-relaxed.wasm", import.meta.url),
  gpuEngine: () => new URL("./engine-gpu.wasm", import.meta.url),
  decoders: () => new URL("./decoders.wasm", import.meta.url),
};

/** Up to version 7, Vite's dev server runs a copy of the module from such a folder, and leaves the wasm behind. */
const VITE_CACHE = /\/node_modules\/\.(vite|cache)\/(.*\/)?deps\//;

export function locate(file: keyof typeof FILES): string {
  try {
    return FILES[file]().href.replace(VITE_CACHE, "/node_modules/chaski/dist/");
  } catch {
    throw fault("this bundle has no import.meta.url to find the wasm by; give its URLs in config.wasm");
  }
}
