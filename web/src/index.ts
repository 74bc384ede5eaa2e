export { WllamaAbortError, WllamaError, type WllamaErrorType, WllamaRuntimeError } from "./errors.js";
export { LoggerWithoutDebug, LogLevel, type WllamaLogger } from "./logger.js";
export * from "./storage/index.js";
