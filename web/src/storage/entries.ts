// The cache's layout: each file lies beside a JSON record of where it came from. See docs/browser-cache.md.

import type { StorageBackend, StorageFileHint } from "./backend.js";
import { exclusively } from "./concurrency.js";
import type { Version } from "./http.js";
import { resolvedIfRelative, withoutToken } from "./urls.js";

const METADATA_PREFIX = "__metadata__";

/** The length of a GGUF file that holds nothing. */
export const GGUF_HEADER_BYTES = 24;

export interface CacheEntry {
  /** The SHA-1 of the URL, `_`, and the URL's last segment. */
  name: string;
  /** The bytes that are stored. */
  size: number;
  metadata: CacheEntryMetadata;
}

export interface CacheEntryMetadata {
  /** The letters and digits of the server's ETag, or "". */
  etag: string;
  /** The length of the whole file. */
  originalSize: number;
  /** The URL as it was given, or "" for a file that has no record. */
  originalURL: string;
  /** The projector of the model that this file belongs to. */
  mmprojURL?: string | undefined;
  /** Only in records that wllama wrote. */
  sha256?: string | undefined;
  /** The server's Last-Modified. */
  lastModified?: string | undefined;
  /** Where `originalURL` led, if it is relative to the page. */
  resolvedURL?: string | undefined;
}

/** A record is emptied before it is written, so its readers and writers take turns. */
function withRecord<T>(name: string, work: (key: string) => Promise<T>): Promise<T> {
  return exclusively([METADATA_PREFIX + name], undefined, () => work(METADATA_PREFIX + name));
}

export function readMetadata(backend: StorageBackend, name: string): Promise<CacheEntryMetadata | null> {
  return withRecord(name, async (key) => {
    const record = await backend.read(key);
    try {
      const metadata = JSON.parse((await record?.text()) ?? "null") as CacheEntryMetadata | null;
      return typeof metadata?.originalURL === "string" ? metadata : null;
    } catch {
      // The page that was writing it has been closed.
      return null;
    }
  });
}

export function writeMetadata(backend: StorageBackend, name: string, metadata: CacheEntryMetadata): Promise<void> {
  return withRecord(name, (key) => backend.write(key, new Blob([JSON.stringify(metadata)]).stream()));
}

export async function listEntries(backend: StorageBackend): Promise<CacheEntry[]> {
  const files = (await backend.list()).filter(({ key }) => !key.startsWith(METADATA_PREFIX));
  return Promise.all(
    files.map(async ({ key: name, size }) => {
      const metadata = (await readMetadata(backend, name)) ?? { etag: "", originalSize: size, originalURL: "" };
      return { name, size, metadata };
    }),
  );
}

export async function deleteEntry(backend: StorageBackend, name: string): Promise<void> {
  await backend.delete(name);
  await backend.delete(METADATA_PREFIX + name);
}

/** The names that have a file or a record. */
export async function listNames(backend: StorageBackend): Promise<string[]> {
  const keys = (await backend.list()).map(({ key }) => key);
  return [...new Set(keys.map((key) => (key.startsWith(METADATA_PREFIX) ? key.slice(METADATA_PREFIX.length) : key)))];
}

export function hintOf(metadata: CacheEntryMetadata | null): StorageFileHint | undefined {
  return metadata?.sha256 ? { sha256: metadata.sha256 } : undefined;
}

export function metadataOf(url: string, { etag, size, lastModified }: Version): CacheEntryMetadata {
  const resolvedURL = resolvedIfRelative(url);
  return { originalURL: withoutToken(url), originalSize: size, etag, lastModified, resolvedURL };
}

export function versionOf({ etag, originalSize, lastModified }: CacheEntryMetadata): Version {
  return { etag, size: originalSize, lastModified };
}

/** Whether a record is of the file that `url` leads to from this page. */
export function describes({ originalURL, resolvedURL }: CacheEntryMetadata, url: string): boolean {
  return withoutToken(originalURL) === withoutToken(url) && (!resolvedURL || resolvedURL === resolvedIfRelative(url));
}

/** The entry of a URL. Its name may not be ours, as wllama names files after a URL with its token. */
export function findEntry(entries: CacheEntry[], url: string): CacheEntry | undefined {
  const found = entries.filter(({ metadata }) => describes(metadata, url));
  return found.find(isWhole) ?? found[0];
}

export function isWhole({ size, metadata }: CacheEntry): boolean {
  return metadata.originalURL !== "" && size === metadata.originalSize;
}

export function startsAsGguf(start: Uint8Array): boolean {
  return start.length >= GGUF_HEADER_BYTES && new TextDecoder().decode(start.subarray(0, 4)) === "GGUF";
}

/** Some versions of wllama store an error page as if it were the model. */
export async function isGguf(file: Blob | null): Promise<boolean> {
  return file !== null && startsAsGguf(new Uint8Array(await file.slice(0, GGUF_HEADER_BYTES).arrayBuffer()));
}
