// The errors that calls reject with. Their names and fields are wllama's.

export type WllamaErrorType =
  | "model_not_loaded"
  | "download_error"
  | "load_error"
  | "version_mismatch"
  | "kv_cache_full"
  | "unknown_error"
  | "inference_error";

/** A call failed. `type` tells the kind of failure, and `message` its cause. */
export class WllamaError extends Error {
  type: WllamaErrorType;

  constructor(message: string, type: WllamaErrorType = "unknown_error", options?: { cause?: unknown }) {
    super(message, options);
    this.type = type;
  }
}

/** The caller stopped a call. It has the name of the error that an aborted `fetch` rejects with. */
export class WllamaAbortError extends Error {
  override name = "AbortError";

  constructor() {
    super("Operation aborted");
  }
}

/** The engine crashed or its worker died, and the model has to be loaded again. `stack` is the worker's. */
export class WllamaRuntimeError extends Error {
  override name = "RuntimeError";
  override stack: string;

  constructor(message: string, stack: string) {
    super(message);
    this.stack = stack;
  }
}

/** The text of whatever was thrown. */
export function messageOf(thrown: unknown): string {
  return thrown instanceof Error ? thrown.message : String(thrown);
}
