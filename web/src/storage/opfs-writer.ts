// Writes to an OPFS file in place, so that what has been written outlives the page. Only a worker can do that:
// `createWritable` keeps nothing until it is closed, and copies the whole file in order to append to it.

import { unlessAborted, whenAborted } from "../abort.js";

// Text, so that no bundler has to find it or can rewrite it.
const WORKER_SOURCE = `
let file;
const commands = {
  async open({ folder, name, lock }) {
    await new Promise((held) => navigator.locks.request(lock, () => new Promise(held)));
    const root = await navigator.storage.getDirectory();
    const handle = await (await root.getDirectoryHandle(folder)).getFileHandle(name);
    // The worker of a page that has just been closed holds its file a moment longer.
    for (let tries = 100; !file; tries--) {
      file = await handle.createSyncAccessHandle().catch(async (error) => {
        if (!tries || !["NoModificationAllowedError", "InvalidStateError"].includes(error.name)) throw error;
        await new Promise((resolve) => setTimeout(resolve, 100));
      });
    }
  },
  empty: () => file.truncate(0),
  append({ bytes }) {
    if (file.write(bytes, { at: file.getSize() }) !== bytes.length) {
      throw new DOMException("The disk took only a part of the bytes", "QuotaExceededError");
    }
  },
  close() {
    try {
      file.flush();
    } finally {
      file.close();
    }
  },
};
onmessage = async ({ data }) => {
  try {
    await commands[data.command](data);
    postMessage(null);
  } catch ({ name, message }) {
    postMessage({ name, message });
  }
};
`;

type Command =
  | { command: "open"; folder: string; name: string; lock: string }
  | { command: "empty" }
  | { command: "append"; bytes: Uint8Array }
  | { command: "close" };

type Failure = { name: string; message: string };

/** Until the worker holds its lock, only its silence shows that it died. */
const OPEN_MILLISECONDS = 30_000;

let workerUrl: string | undefined;

/** One open file. Each call has to settle before the next is made. */
export class OpfsWriter {
  readonly #worker: Worker;
  /** Its reason is what calls reject with once the worker is gone. */
  readonly #end = new AbortController();
  #closing: Promise<void> | undefined;

  private constructor() {
    workerUrl ??= URL.createObjectURL(new Blob([WORKER_SOURCE], { type: "text/javascript" }));
    this.#worker = new Worker(workerUrl, { name: "chaski cache" });
    this.#worker.onerror = (event) => {
      event.preventDefault();
      this.#end.abort(new Error("its worker did not start. A Content-Security-Policy has to allow worker-src blob:"));
    };
    whenAborted(this.#end.signal, () => this.#worker.terminate());
  }

  static async open(folder: string, name: string): Promise<OpfsWriter> {
    const [writer, lock] = [new OpfsWriter(), `chaski-writer-${crypto.randomUUID()}`];
    const died = () => writer.#end.abort(new Error("its worker died. Try again"));
    const silence = setTimeout(died, OPEN_MILLISECONDS);
    try {
      await writer.#run({ command: "open", folder, name, lock });
    } catch (thrown) {
      writer.#end.abort();
      throw thrown;
    } finally {
      clearTimeout(silence);
    }
    // A worker that is terminated sends no event, but it does let go of its lock.
    void navigator.locks.request(lock, died);
    return writer;
  }

  empty(): Promise<void> {
    return this.#run({ command: "empty" });
  }

  append(chunk: Uint8Array): Promise<void> {
    // The chunk may be a view of a buffer that its owner still needs.
    const bytes = new Uint8Array(chunk);
    return this.#run({ command: "append", bytes }, [bytes.buffer]);
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#run({ command: "close" }).finally(() => this.#end.abort()));
  }

  #run(command: Command, transfer: Transferable[] = []): Promise<void> {
    const done = new Promise<void>((resolve, reject) => {
      this.#worker.onmessage = ({ data }: MessageEvent<Failure | null>) => {
        if (data) reject(new DOMException(data.message, data.name));
        else resolve();
      };
      this.#worker.postMessage(command, transfer);
    });
    return unlessAborted(this.#end.signal, done);
  }
}
