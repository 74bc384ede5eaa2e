/** Where log lines go. `console` is one. */
export interface WllamaLogger {
  debug: typeof console.debug;
  log: typeof console.log;
  warn: typeof console.warn;
  error: typeof console.error;
}

/** The least severe of the engine's lines that reach the logger. */
export enum LogLevel {
  DEBUG = 1,
  INFO = 2,
  WARN = 3,
  ERROR = 4,
}

/** The console without its debug lines. */
export const LoggerWithoutDebug: Omit<Console, "debug"> & { debug: () => void } = { ...console, debug: () => {} };
