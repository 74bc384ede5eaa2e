// One worker, and every way in which it can die.

import { messageOf } from "../errors.js";
import { fault } from "./fault.js";
import type { EngineRole, HelperRole, Order, Report, Status } from "./protocol.js";

/** The build puts `worker/main.ts` here. A worker made of a string needs no bundler's help, and no origin. */
declare const WORKER_SOURCE: string;

/** Until a worker holds its lock, only its silence shows that it died. It has nothing to download by then. */
const FIRST_WORD_MS = 30_000;

let workerUrl: string | undefined;

export class Thread {
  readonly #worker: Worker;
  readonly #end: AbortController;
  readonly #ready: Promise<void>;

  /** The worker lives until `end` is aborted, and aborts it with a `WllamaRuntimeError` if it dies before. */
  constructor(end: AbortController, receive: (report: Report) => void) {
    end.signal.throwIfAborted();
    this.#end = end;
    this.#worker = createWorker();
    const silence = setTimeout(() => {
      this.#fail(refusal(`it did not answer in ${FIRST_WORD_MS / 1000} seconds`));
    }, FIRST_WORD_MS);
    this.#worker.onerror = (event: Event) => {
      event.preventDefault();
      this.#fail(event instanceof ErrorEvent ? `a worker of the engine failed: ${event.message}` : refusal("refused"));
    };
    this.#ready = new Promise((resolve) => {
      this.#worker.onmessage = ({ data }: MessageEvent<Report | Status>) => {
        if (data.kind === "alive") {
          clearTimeout(silence);
          if (data.lock !== undefined) this.#watch(data.lock);
        } else if (data.kind === "ready") resolve();
        else if (data.kind === "failed") this.#fail(data.text, data.stack);
        else receive(data);
      };
      end.signal.addEventListener("abort", () => {
        clearTimeout(silence);
        this.#worker.terminate();
        resolve();
      });
    });
  }

  /** Gives the worker its role, and waits until it has taken it up or the runtime has ended. */
  begin(role: EngineRole | HelperRole, ports: MessagePort[]): Promise<void> {
    this.#worker.postMessage(role, ports);
    return this.#ready;
  }

  send(order: Order): void {
    this.#worker.postMessage(order);
  }

  /** A worker that is terminated sends no event, but it does let go of its lock. */
  #watch(lock: string): void {
    const died = () => {
      this.#fail("a worker of the engine died, perhaps ended by the browser for its memory; load the model again");
    };
    // The request is refused only when the runtime has ended anyway.
    navigator.locks.request(lock, { signal: this.#end.signal }, died).catch(() => undefined);
  }

  #fail(text: string, stack?: string): void {
    this.#end.abort(fault(text, stack));
  }
}

function createWorker(): Worker {
  try {
    workerUrl ??= URL.createObjectURL(new Blob([WORKER_SOURCE], { type: "text/javascript" }));
    return new Worker(workerUrl, { name: "chaski" });
  } catch (cause) {
    throw fault(refusal(messageOf(cause)));
  }
}

function refusal(cause: string): string {
  return `cannot start a worker (${cause}); a Content-Security-Policy must allow worker-src blob:`;
}
