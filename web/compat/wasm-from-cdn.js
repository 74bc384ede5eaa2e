// wllama's module of this name has addresses on a CDN. chaski finds its own wasm, so here they are empty.

export const WasmCompatFromCDN = { worker: "", wasm: "" };

export default { default: "" };
