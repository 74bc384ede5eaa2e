// A file on its way into the cache. It is kept apart until it is whole, so that an older copy stays usable.

import type { StorageBackend } from "./backend.js";
import { deleteEntry, describes, metadataOf, readMetadata, versionOf, writeMetadata } from "./entries.js";
import type { Version } from "./http.js";
import { OpfsBackend } from "./opfs.js";
import type { OpfsWriter } from "./opfs-writer.js";

/** How many of the last bytes are fetched again and compared, where nothing else shows that a file is the same. */
export const TAIL_BYTES = 256;

/** The start of a file. */
export interface Held {
  version: Version;
  size: number;
  tail: Uint8Array;
}

export interface Draft {
  /** What an earlier call left. */
  readonly held?: Held | undefined;
  /** Drops all bytes, to take those of this version. */
  restart(version: Version): Promise<void>;
  append(chunk: Uint8Array): Promise<void>;
  /** Makes sure that every byte is stored. */
  finish(): Promise<void>;
  /** Puts the finished file in the place of any old one, without a record. */
  publish(): Promise<void>;
  /** Ends the work. With `keep`, unpublished bytes stay for a later call if they can. */
  close(keep: boolean): Promise<void>;
}

/** Where the unfinished files of a back end lie, if they outlive a call. It has the layout of a cache. */
export function draftsOf(backend: StorageBackend): OpfsBackend | undefined {
  return backend instanceof OpfsBackend ? new OpfsBackend("cache-partial") : undefined;
}

export async function openDraft(backend: StorageBackend, name: string, url: string): Promise<Draft> {
  const drafts = draftsOf(backend);
  if (!drafts) return new StreamedDraft(backend, name, (await backend.getSize(name)) >= 0);
  const writer = await drafts.openWriter(name);
  try {
    return new OpfsDraft({ drafts, cache: backend as OpfsBackend, name, url }, writer, await held(drafts, name, url));
  } catch (thrown) {
    await writer.close();
    throw thrown;
  }
}

async function held(drafts: OpfsBackend, name: string, url: string): Promise<Held | undefined> {
  const [file, metadata] = await Promise.all([drafts.read(name), readMetadata(drafts, name)]);
  if (!file?.size || !metadata || !describes(metadata, url)) return undefined;
  const tail = new Uint8Array(await file.slice(-TAIL_BYTES).arrayBuffer());
  return { version: versionOf(metadata), size: file.size, tail };
}

interface Place {
  drafts: OpfsBackend;
  cache: OpfsBackend;
  name: string;
  url: string;
}

/** Grows in a folder of its own, and is moved into the cache. */
class OpfsDraft implements Draft {
  readonly held: Held | undefined;
  readonly #place: Place;
  readonly #writer: OpfsWriter;

  constructor(place: Place, writer: OpfsWriter, held: Held | undefined) {
    this.#place = place;
    this.#writer = writer;
    this.held = held;
  }

  async restart(version: Version): Promise<void> {
    const { drafts, name, url } = this.#place;
    // In this order, the record never describes the bytes of another version.
    await this.#writer.empty();
    await writeMetadata(drafts, name, metadataOf(url, version));
  }

  append(chunk: Uint8Array): Promise<void> {
    return this.#writer.append(chunk);
  }

  finish(): Promise<void> {
    return this.#writer.close();
  }

  async publish(): Promise<void> {
    const { drafts, cache, name } = this.#place;
    await deleteEntry(cache, name);
    await drafts.move(name, cache);
  }

  async close(keep: boolean): Promise<void> {
    const { drafts, name } = this.#place;
    await this.#writer.close().catch(() => (keep = false));
    if (!keep || (await drafts.getSize(name)) <= 0) await deleteEntry(drafts, name);
  }
}

/** A site's own back end cannot append, so the whole download is one `write`, which ends with the call. */
class StreamedDraft implements Draft {
  readonly #backend: StorageBackend;
  readonly #name: string;
  /** The name itself, unless an old copy has it. */
  readonly #key: string;
  #writer: WritableStreamDefaultWriter<Uint8Array> | undefined;
  #written: Promise<void> | undefined;
  #isPublished = false;

  constructor(backend: StorageBackend, name: string, hasOldCopy: boolean) {
    this.#backend = backend;
    this.#name = name;
    this.#key = hasOldCopy ? `__partial__${name}` : name;
  }

  async restart(): Promise<void> {
    await this.#abandon();
    let fail: (reason: unknown) => void = () => {};
    const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>(
      { start: (controller) => void (fail = (reason) => controller.error(reason)) },
      undefined,
      { highWaterMark: 1 },
    );
    this.#writer = writable.getWriter();
    this.#written = this.#backend.write(this.#key, readable);
    // A back end that fails stops reading, for which `append` would wait for ever.
    this.#written.catch(fail);
  }

  async append(chunk: Uint8Array): Promise<void> {
    await this.#writer?.write(chunk);
  }

  async finish(): Promise<void> {
    await Promise.all([this.#written, this.#writer?.close()]);
  }

  async publish(): Promise<void> {
    if (this.#key !== this.#name) {
      const file = await this.#backend.read(this.#key);
      if (!file) throw new Error("the back end has lost the file");
      await deleteEntry(this.#backend, this.#name);
      await this.#backend.write(this.#name, file.stream());
    }
    this.#isPublished = true;
  }

  async close(): Promise<void> {
    await this.#abandon();
    if (!this.#isPublished || this.#key !== this.#name) await this.#backend.delete(this.#key);
  }

  async #abandon(): Promise<void> {
    await Promise.allSettled([this.#writer?.abort(new Error("The download has stopped")), this.#written]);
  }
}
