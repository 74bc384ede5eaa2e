export type { AssetsPathConfig, WllamaCompat, WllamaConfig } from "./config.js";
export { WllamaAbortError, WllamaError, type WllamaErrorType, WllamaRuntimeError } from "./errors.js";
export { LoggerWithoutDebug, LogLevel, type WllamaLogger } from "./logger.js";
export { decodeRealtimeAudio, encodeRealtimeAudio } from "./pcm.js";
export type { WasmPaths } from "./runtime/runtime.js";
export * from "./storage/index.js";
export type * from "./types/chat.js";
export type * from "./types/completion.js";
export type {
  ChatCompletionUsage,
  ChatMessagePromptProgress,
  ResultTimings,
  SamplingParams,
  StreamParams,
} from "./types/generation.js";
export type * from "./types/load.js";
export type * from "./types/retrieval.js";
export type * from "./types/transcription.js";
export type * from "./types/unsupported.js";
export { WllamaRealtimeSession } from "./unsupported.js";
export { Wllama as Chaski, Wllama } from "./wllama.js";
