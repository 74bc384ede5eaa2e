export declare const WasmCompatFromCDN: { worker: string; wasm: string };

declare const paths: { default: string };
export default paths;
