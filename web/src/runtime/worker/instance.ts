// One worker's instance of web/wasm/engine, whose imports.rs and exports.rs are the other side of this file.

import { messageOf } from "../../errors.js";
import type { LogLevel } from "../../logger.js";
import type { Seat } from "../protocol.js";
import { decode } from "./decoders.js";
import { readInto } from "./files.js";
import type { Gpu } from "./gpu.js";
import { view } from "./memory.js";
import { post } from "./reports.js";

interface Exports extends WebAssembly.Exports {
  start: (maxPages: number) => number;
  begin: (session: number, length: number) => number;
  resume: (exchange: number) => number;
  reserve: (length: number, alignment: number) => number;
  lend: () => never;
  __stack_pointer: WebAssembly.Global<"i32">;
  __tls_size: WebAssembly.Global<"i32">;
  __tls_align: WebAssembly.Global<"i32">;
  __wasm_init_tls: (threadLocals: number) => void;
}

/** Helpers run kernels, which do not recurse. */
const HELPER_STACK_BYTES = 1 << 20;
const STACK_ALIGNMENT = 16;

export class Instance {
  readonly #memory: WebAssembly.Memory;
  readonly #files: Map<string, Blob>;
  readonly #decoders: WebAssembly.Module | undefined;
  readonly #gpu: Gpu | undefined;
  readonly #exports: Exports;
  /** What the wasm is about to take. */
  #offered: Uint8Array | undefined;
  /** The size of the latest allocation that failed in this call. */
  #refusedBytes: number | undefined;

  constructor(
    module: WebAssembly.Module,
    memory: WebAssembly.Memory,
    files: Map<string, Blob>,
    decoders?: WebAssembly.Module,
    gpu?: Gpu,
  ) {
    this.#memory = memory;
    this.#files = files;
    this.#decoders = decoders;
    this.#gpu = gpu;
    // Zeros tell the wasm that there is no device.
    const absent = new Proxy({}, { get: () => () => 0 });
    const imports = gpu?.imports((pointer, length) => view(memory, pointer, length)) ?? absent;
    this.#exports = new WebAssembly.Instance(module, { env: { memory }, chaski: this.#imports(), gpu: imports })
      .exports as Exports;
  }

  /** Makes this the engine's instance. The result takes one GLUE message at a time, and posts the reply. */
  start(maxPages: number): (message: Uint8Array) => Promise<void> {
    const { start, begin, resume } = this.#exports;
    const session = this.#call(() => start(maxPages));
    return async (message) => {
      const exchange = this.#call(() => begin(session, this.#offer(message)));
      while (this.#call(() => resume(exchange)) !== 0) await this.#gpu?.settled;
    };
  }

  makeSeat(): Seat {
    const { reserve, __tls_size, __tls_align } = this.#exports;
    return this.#call(() => ({
      memory: this.#memory,
      stackTop: reserve(HELPER_STACK_BYTES, STACK_ALIGNMENT) + HELPER_STACK_BYTES,
      threadLocals: reserve(__tls_size.value, __tls_align.value),
    }));
  }

  /** Computes for the engine until the worker is terminated. */
  lend({ stackTop, threadLocals }: Seat): never {
    this.#exports.__stack_pointer.value = stackTop;
    this.#exports.__wasm_init_tls(threadLocals);
    return this.#call(this.#exports.lend);
  }

  /** Rust answers a failed allocation with a bare trap, which this gives its cause. */
  #call<T>(work: () => T): T {
    this.#refusedBytes = undefined;
    try {
      return work();
    } catch (cause) {
      if (!(cause instanceof WebAssembly.RuntimeError) || this.#refusedBytes === undefined) throw cause;
      const sizes = `${String(this.#refusedBytes)} bytes are needed beside the ${this.#memory.buffer.byteLength} held`;
      throw new Error(`out of memory: ${sizes}; use a smaller model, context or input`, { cause });
    }
  }

  #offer(bytes: Uint8Array): number {
    this.#offered = bytes;
    return bytes.length;
  }

  #imports(): WebAssembly.ModuleImports {
    const bytes = (pointer: number, length: number) => view(this.#memory, pointer, length);
    // TextDecoder refuses a view of shared memory, hence the copy.
    const text = (pointer: number, length: number) => new TextDecoder().decode(bytes(pointer, length).slice());
    return {
      take: (target: number, length: number) => {
        bytes(target, length).set(this.#offered ?? []);
        this.#offered = undefined;
      },
      reply: (message: number, length: number) => post({ kind: "reply", message: bytes(message, length).slice() }),
      file_size: (name: number, nameLength: number) => this.#files.get(text(name, nameLength))?.size ?? -1,
      read: (name: number, nameLength: number, offset: number, target: number, length: number) => {
        const key = text(name, nameLength);
        readInto(bytes(target, length), key, this.#files.get(key) ?? new Blob(), offset);
      },
      decode: (request: number, length: number) => {
        try {
          return this.#offer(decode(this.#decoders, bytes(request, length)));
        } catch (cause) {
          return ~this.#offer(new TextEncoder().encode(messageOf(cause)));
        }
      },
      steady_ms: () => performance.now(),
      unix_ms: () => Date.now(),
      utc_offset: () => -60 * new Date().getTimezoneOffset(),
      random: () => crypto.getRandomValues(new BigUint64Array(1))[0],
      log: (level: LogLevel, line: number, length: number) => post({ kind: "log", level, text: text(line, length) }),
      refused: (length: number) => (this.#refusedBytes = length >>> 0),
      panicked: (message: number, length: number) => {
        throw new Error(`the engine ${text(message, length)}; load the model again`);
      },
    };
  }
}
