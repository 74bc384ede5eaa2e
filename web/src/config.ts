// What the constructor takes.

import type { WllamaLogger } from "./logger.js";
import type { WasmPaths } from "./runtime/runtime.js";
import type { CacheManager, ModelManager } from "./storage/index.js";

export interface WllamaConfig {
  /** `console` by default. */
  logger?: WllamaLogger;
  /** Keeps the engine's lines from the logger. */
  suppressNativeLog?: boolean;
  /** Where the package's wasm files are, if not beside its modules. */
  wasm?: WasmPaths;
  /** How many files are downloaded at once; 3 by default. */
  parallelDownloads?: number;
  /** See `docs/browser-cache.md`. */
  allowOffline?: boolean;
  cacheManager?: CacheManager;
  modelManager?: ModelManager;
  /** No effect. */
  skipVersionCheck?: boolean;
}

/** Paths to wllama's wasm, which chaski cannot run and does not fetch. */
export interface AssetsPathConfig {
  default: string;
  "single-thread/wllama.wasm"?: string;
  "multi-thread/wllama.wasm"?: string;
}

/** wllama's build for browsers without JSPI or memory64. chaski needs neither. */
export interface WllamaCompat {
  wasm: string;
  worker: string | { code: string };
}
