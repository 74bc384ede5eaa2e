// What the page and its workers say to each other.

import type { LogLevel } from "../logger.js";

interface Common {
  module: WebAssembly.Module;
  /** Helpers read weights too. */
  files: Map<string, Blob>;
}

export interface EngineRole extends Common {
  kind: "engine";
  initialPages: number;
  decoders: WebAssembly.Module | undefined;
  /** Each gets one `Seat`. */
  helpers: MessagePort[];
}

export interface HelperRole extends Common {
  kind: "helper";
  engine: MessagePort;
}

/** A helper's place in the engine's memory. */
export interface Seat {
  memory: WebAssembly.Memory;
  stackTop: number;
  threadLocals: number;
}

/** From the page: first a role, and then, to the engine, GLUE messages. */
export type Order = EngineRole | HelperRole | { kind: "message"; message: Uint8Array };

/** What the engine has to say. */
export type Report = { kind: "reply"; message: Uint8Array } | { kind: "log"; level: LogLevel; text: string };

/** What a worker says about itself. It holds the Web Lock named `lock` for as long as it lives. */
export type Status =
  | { kind: "alive"; lock: string | undefined }
  | { kind: "ready" }
  | { kind: "failed"; text: string; stack: string | undefined };
