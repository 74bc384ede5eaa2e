// Where the package's wasm files are.

/** Bundlers copy a file, and mend its address, only where it is named in just this form. */
const BESIDE_THIS_MODULE = {
  "engine.wasm": () => new URL("./engine.wasm", import.meta.url),
  "engine-relaxed.wasm": () => new URL("./engine-relaxed.wasm", import.meta.url),
  "decoders.wasm": () => new URL("./decoders.wasm", import.meta.url),
};

export function locate(file: keyof typeof BESIDE_THIS_MODULE): Promise<URL> {
  return Promise.resolve(BESIDE_THIS_MODULE[file]());
}
