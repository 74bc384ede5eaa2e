// A folder of the origin private file system, as a back end.

import { noStorageError, type StorageBackend } from "./backend.js";
import { OpfsWriter } from "./opfs-writer.js";

interface Movable {
  move(folder: FileSystemDirectoryHandle, name: string): Promise<void>;
}

export class OpfsBackend implements StorageBackend {
  readonly #folderName: string;

  constructor(folderName: string) {
    this.#folderName = folderName;
  }

  isSupported(): boolean {
    return typeof globalThis.navigator?.storage?.getDirectory === "function";
  }

  async read(key: string): Promise<Blob | null> {
    if (!isFileName(key)) return null;
    const folder = await this.#folder();
    const file = folder.getFileHandle(key).then((handle) => handle.getFile());
    return file.catch(nullIfMissing);
  }

  async write(key: string, stream: ReadableStream<Uint8Array>): Promise<void> {
    const writer = await this.openWriter(key);
    try {
      await writer.empty();
      await stream.pipeTo(new WritableStream({ write: (chunk) => writer.append(chunk) }));
    } finally {
      await writer.close();
    }
  }

  async getSize(key: string): Promise<number> {
    return (await this.read(key))?.size ?? -1;
  }

  async list(): Promise<{ key: string; size: number }[]> {
    const files = [];
    for await (const [key, handle] of await this.#folder()) {
      const file = handle.kind === "file" && (await handle.getFile().catch(nullIfMissing));
      if (file) files.push({ key, size: file.size });
    }
    return files;
  }

  async delete(key: string): Promise<void> {
    await (await this.#folder()).removeEntry(key).catch(nullIfMissing);
  }

  /** Opens a file to add to its end, creating it if need be. */
  async openWriter(key: string): Promise<OpfsWriter> {
    await (await this.#folder()).getFileHandle(key, { create: true });
    return OpfsWriter.open(this.#folderName, key);
  }

  /** Hands a file to another folder without copying it. */
  async move(key: string, destination: OpfsBackend): Promise<void> {
    const handle = (await (await this.#folder()).getFileHandle(key)) as FileSystemFileHandle & Movable;
    await handle.move(await destination.#folder(), key);
  }

  async #folder(): Promise<FileSystemDirectoryHandle> {
    const root = await navigator.storage.getDirectory().catch((cause: unknown) => {
      throw noStorageError(cause);
    });
    return root.getDirectoryHandle(this.#folderName, { create: true });
  }
}

/** Callers may ask for a URL where a name is expected, which OPFS would answer with a TypeError. */
function isFileName(key: string): boolean {
  return !/^\.{0,2}$|[/\\]/.test(key);
}

function nullIfMissing(thrown: unknown): null {
  if (thrown instanceof DOMException && thrown.name === "NotFoundError") return null;
  throw thrown;
}
