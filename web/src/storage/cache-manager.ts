import { noStorageError, type StorageBackend } from "./backend.js";
import { exclusively } from "./concurrency.js";
import { downloadMissing, type FileOptions, replaceAll, type ReplaceOptions } from "./download.js";
import { draftsOf } from "./draft.js";
import type { CacheEntry, CacheEntryMetadata } from "./entries.js";
import { deleteEntry, findEntry, hintOf, listEntries, listNames, readMetadata, writeMetadata } from "./entries.js";
import { OpfsBackend } from "./opfs.js";
import { nameOf, withoutToken } from "./urls.js";

/** The ETag that `getMetadata` gives a file without a record. */
export const POLYFILL_ETAG = "polyfill_for_older_version";

/** Downloaded files, by URL. Where there is no storage, it can be constructed, and its calls reject. */
export class CacheManager {
  private readonly supported: StorageBackend | undefined;

  /** Uses the first of the back ends that is supported. The default is the origin private file system. */
  constructor(backends: StorageBackend[] = [new OpfsBackend("cache")]) {
    this.supported = backends.find((backend) => backend.isSupported());
  }

  /** See the tag of `Wllama`. @internal */
  get [Symbol.toStringTag](): string {
    return "CacheManager";
  }

  private get backend(): StorageBackend {
    if (!this.supported) throw noStorageError();
    return this.supported;
  }

  /** The cache, and the place of its unfinished files. */
  private get stores(): StorageBackend[] {
    const drafts = draftsOf(this.backend);
    return drafts ? [this.backend, drafts] : [this.backend];
  }

  /** The name under which a URL's file is stored. */
  getNameFromURL(url: string): Promise<string> {
    return nameOf(url);
  }

  /** Downloads a file unless it is stored whole, going on from any bytes that an earlier call left. */
  async download(url: string, options: FileOptions = {}): Promise<void> {
    await downloadMissing(this.backend, url, options);
  }

  /** @internal For `Model`. Downloads files anew, and replaces all of them or none. */
  async replace(urls: string[], options: ReplaceOptions): Promise<void> {
    await replaceAll(this.backend, urls, options);
  }

  /** @deprecated Use `download`. Stores a stream in place of any file of that name. */
  async write(name: string, stream: ReadableStream, metadata: CacheEntryMetadata): Promise<void> {
    await exclusively([name], undefined, async () => {
      await deleteEntry(this.backend, name);
      await this.backend.write(name, stream);
      await this.writeMetadata(name, metadata);
    });
  }

  /** The stored file, or null. */
  async open(nameOrURL: string): Promise<Blob | null> {
    const read = async (name: string) => this.backend.read(name, hintOf(await readMetadata(this.backend, name)));
    const named = await read(nameOrURL);
    return named ?? read(findEntry(await this.list(), nameOrURL)?.name ?? (await nameOf(nameOrURL)));
  }

  /** The bytes that are stored under a name, or -1. */
  async getSize(name: string): Promise<number> {
    return this.backend.getSize(name, hintOf(await readMetadata(this.backend, name)));
  }

  /** The record under a name. A file without one gets a record with `POLYFILL_ETAG` and no URL. */
  async getMetadata(name: string): Promise<CacheEntryMetadata | null> {
    const metadata = await readMetadata(this.backend, name);
    if (metadata) return metadata;
    const originalSize = await this.backend.getSize(name);
    return originalSize > 0 ? { etag: POLYFILL_ETAG, originalSize, originalURL: "" } : null;
  }

  async writeMetadata(name: string, metadata: CacheEntryMetadata): Promise<void> {
    await writeMetadata(this.backend, name, metadata);
  }

  /** The stored files. Unfinished downloads are not among them. */
  async list(): Promise<CacheEntry[]> {
    return listEntries(this.backend);
  }

  /** Deletes a file, and any unfinished download of it. */
  async delete(nameOrURL: string): Promise<void> {
    const names = [nameOrURL, await nameOf(nameOrURL)];
    const isOfUrl = (url: string) => url !== "" && withoutToken(url) === withoutToken(nameOrURL);
    await this.deleteMany(({ name, metadata }) => names.includes(name) || isOfUrl(metadata.originalURL));
  }

  /** Deletes the files and unfinished downloads that `predicate` picks. A running download is waited for. */
  async deleteMany(predicate: (entry: CacheEntry) => boolean): Promise<void> {
    const entries = (await Promise.all(this.stores.map(listEntries))).flat();
    // A stored file speaks for the download that is to replace it.
    const distinct = entries.filter((entry, index) => entries.findIndex(({ name }) => name === entry.name) === index);
    for (const entry of distinct) if (predicate(entry)) await this.deleteName(entry.name);
  }

  /** Deletes everything. */
  async clear(): Promise<void> {
    for (const name of (await Promise.all(this.stores.map(listNames))).flat()) await this.deleteName(name);
  }

  private deleteName(name: string): Promise<void> {
    return exclusively([name], undefined, async () => {
      for (const store of this.stores) await deleteEntry(store, name);
    });
  }
}
