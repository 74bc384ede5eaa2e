// The engine as the page sees it: GLUE bytes in, GLUE bytes out.

import { messageOf } from "../errors.js";
import { LogLevel } from "../logger.js";
import { grants, type GpuWish } from "./adapter.js";
import { fault } from "./fault.js";
import { sharesMemory } from "./features.js";
import { compileDecoders, compileEngine, type Engine, type WasmPaths } from "./modules.js";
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
  /** The GPU back end is a download of its own too. */
  gpu: GpuWish;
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
    this.threads = sharesMemory() && threads > 1 ? Math.min(Math.floor(threads), MAX_THREADS) : 1;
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

  async #start({ files, decodesMedia, gpu, wasm }: RuntimeOptions): Promise<void> {
    const { signal } = this.#end;
    const [{ module, initialPages }, decoders] = await Promise.all([
      this.#compile(gpu, wasm),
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

  async #compile(wish: GpuWish, paths: WasmPaths | undefined): Promise<Engine> {
    const compile = (usesGpu: boolean) => compileEngine(paths, usesGpu, this.threads > 1, this.#end.signal);
    // Whoever hosts the engine elsewhere may not have a copy of the other one.
    if (paths?.engine !== undefined && paths.gpuEngine === undefined && wish === "real") return compile(false);
    try {
      if (await grants(wish)) return await compile(true);
      if (wish === "any") this.#log(LogLevel.WARN, "this browser has no WebGPU adapter, so all layers run on the CPU");
    } catch (cause) {
      this.#end.signal.throwIfAborted();
      this.#log(LogLevel.WARN, `all layers run on the CPU: ${messageOf(cause)}`);
    }
    return compile(false);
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
