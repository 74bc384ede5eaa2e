// One GLUE session with an engine of its own.

import { whenAborted } from "./abort.js";
import type { WllamaConfig } from "./config.js";
import { WllamaError, type WllamaErrorType } from "./errors.js";
import { decode } from "./glue/codec.js";
import type { GlueMessage } from "./glue/messages.js";
import { LogLevel } from "./logger.js";
import { Runtime, type RuntimeOptions } from "./runtime/runtime.js";

export type Message<Name> = Extract<GlueMessage, { _name: Name }>;

const LOG_METHODS = {
  [LogLevel.DEBUG]: "debug",
  [LogLevel.INFO]: "log",
  [LogLevel.WARN]: "warn",
  [LogLevel.ERROR]: "error",
} as const;

export class Connection {
  readonly #runtime: Runtime;

  private constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  /** The engine runs until `life` is aborted. Requests then reject with the reason. */
  static async open(
    life: AbortSignal,
    { logger = console, suppressNativeLog, wasm }: WllamaConfig,
    needs: Pick<RuntimeOptions, "threads" | "files" | "decodesMedia" | "gpu">,
  ): Promise<Connection> {
    const log = (level: LogLevel, text: string) => {
      if (!suppressNativeLog) logger[LOG_METHODS[level]](text);
    };
    const runtime = await Runtime.start({ ...needs, log, wasm, signal: life });
    whenAborted(life, () => runtime.stop(life.reason as Error));
    return new Connection(runtime);
  }

  get threads(): number {
    return this.#runtime.threads;
  }

  get isOpen(): boolean {
    return this.#runtime.isRunning;
  }

  /** Sends a request, and gives its answer. A refusal rejects with a `WllamaError` of the type `refusal`. */
  async ask<Name extends GlueMessage["_name"]>(
    request: Uint8Array,
    expected: Name,
    refusal: WllamaErrorType,
  ): Promise<Message<Name>> {
    const answer = decode(await this.#runtime.exchange(request));
    if (answer._name === expected) return answer as Message<Name>;
    throw new WllamaError(answer._name === "erro_evt" ? answer.message : `the engine sent ${answer._name}`, refusal);
  }
}
