// The engine as the page sees it: GLUE bytes in, GLUE bytes out.

import { fault } from "./fault.js";
import { compileDecoders, compileEngine, type WasmPaths } from "./modules.js";
import type { LogLevel } from "../logger.js";
import type { Report } from "./protocol.js";
import { Thread } from "./thread.js";

export type { WasmPaths };

/** Each thread is a worker, and more of these would only exhaust the tab. */
const MAX_THREADS = 64;

export interface RuntimeOptions {
  /** How many threads to compute on, if the page is cross-origin isolated. */
  threads: number;
  /** The files that messages may name. */
  files: Map<string, Blob>;
  /** Whether images or audio will be sent. Their decoders are a download of their own. */
  decodesMedia: boolean;
  log: (level: LogLevel, text: string) => void;
  /** Cancels the start, which then rejects with the signal's reason. It has no effect afterwards. */
  signal?: AbortSignal | undefined;
  wasm?: WasmPaths | undefined;
}

interface Waiter {
  resolve: (reply: Uint8Array) => void;
  reject: (cause: unknown) => void;
}

/**
 * Owns the workers: one for the engine, and helpers that share its memory. After a fault in any of them, all are
 * stopped, and whatever is pending or comes later rejects with that `WllamaRuntimeError`.
 */
export class Runtime {
  /** How many threads there are. `load_req` must not ask for more. */
  readonly threads: number;
  readonly #log: RuntimeOptions["log"];
  /** Its reason is why the runtime ended. */
  readonly #end = new AbortController();
  /** The engine answers in order. */
  readonly #waiters: Waiter[] = [];
  #engine: Thread | undefined;

  private constructor({ threads, log }: RuntimeOptions) {
    this.threads = globalThis.crossOriginIsolated && threads > 1 ? Math.min(Math.floor(threads), MAX_THREADS) : 1;
    this.#log = log;
    this.#end.signal.addEventListener("abort", () => {
      for (const waiter of this.#waiters.splice(0)) waiter.reject(this.#end.signal.reason);
    });
  }

  /** Fetches the wasm and starts the workers. */
  static async start(options: RuntimeOptions): Promise<Runtime> {
    const { signal } = options;
    signal?.throwIfAborted();
    const runtime = new Runtime(options);
    const cancel = () => {
      runtime.#end.abort(signal?.reason);
    };
    signal?.addEventListener("abort", cancel);
    try {
      await runtime.#start(options);
    } catch (cause) {
      runtime.#end.abort(cause);
    }
    signal?.removeEventListener("abort", cancel);
    runtime.#end.signal.throwIfAborted();
    return runtime;
  }

  /** False after a fault, and after `stop`. */
  get isRunning(): boolean {
    return !this.#end.signal.aborted;
  }

  /** Sends one message, and gives the answer to it. */
  exchange(message: Uint8Array): Promise<Uint8Array> {
    return new Promise((resolve, reject) => {
      this.#end.signal.throwIfAborted();
      this.#engine?.send({ kind: "message", message });
      this.#waiters.push({ resolve, reject });
    });
  }

  /** Ends the workers, and with them their memory. Whatever is pending or comes later rejects with `reason`. */
  stop(reason: Error = fault("the engine was stopped; load a model again")): void {
    this.#end.abort(reason);
  }

  async #start({ files, decodesMedia, wasm }: RuntimeOptions): Promise<void> {
    const { signal } = this.#end;
    const [{ module, initialPages }, decoders] = await Promise.all([
      compileEngine(wasm?.engine, this.threads > 1, signal),
      decodesMedia ? compileDecoders(wasm?.decoders, signal) : undefined,
    ]);
    // The memory goes from worker to worker. If the page held it too, only its next collection would free it.
    const channels = Array.from({ length: this.threads - 1 }, () => new MessageChannel());
    const ports = channels.map(({ port1 }) => port1);
    this.#engine = this.#spawn();
    await Promise.all([
      this.#engine.begin({ kind: "engine", module, files, initialPages, decoders, helpers: ports }, ports),
      ...channels.map(({ port2 }) => this.#spawn().begin({ kind: "helper", module, files, engine: port2 }, [port2])),
    ]);
  }

  #spawn(): Thread {
    return new Thread(this.#end, (report) => {
      this.#receive(report);
    });
  }

  #receive(report: Report): void {
    if (report.kind === "reply") this.#waiters.shift()?.resolve(report.message);
    else this.#log(report.level, report.text);
  }
}
