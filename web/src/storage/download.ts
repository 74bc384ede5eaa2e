// Brings files into a back end, each once, and whole or not at all.

import { messageOf, WllamaError } from "../errors.js";
import type { StorageBackend } from "./backend.js";
import { checkSignal, exclusively, inParallel } from "./concurrency.js";
import { type Draft, openDraft } from "./draft.js";
import { deleteEntry, findEntry, hintOf, isGguf, isWhole, listEntries, metadataOf, writeMetadata } from "./entries.js";
import { type Access, probe, type Version } from "./http.js";
import { type DownloadProgressCallback, Progress } from "./progress.js";
import { Transfer } from "./transfer.js";
import { isValidGgufFile, nameOf, shown } from "./urls.js";

export interface DownloadOptions extends Access {
  progressCallback?: DownloadProgressCallback;
  /** More fields for the record of each file. */
  metadataAdditional?: Record<string, unknown>;
}

export interface FileOptions extends DownloadOptions {
  /** Refuses a file that is no GGUF. By default, if the URL ends in `.gguf`. */
  mustBeGguf?: boolean;
}

export interface ReplaceOptions extends Omit<FileOptions, "progressCallback"> {
  parallelDownloads: number;
  progress: Progress;
}

interface Target {
  url: string;
  name: string;
}

/** Downloads a file unless it is stored whole. */
export async function downloadMissing(backend: StorageBackend, url: string, options: FileOptions): Promise<void> {
  const progress = new Progress(options.progressCallback);
  await claim(backend, [url], options.signal, async (targets) => {
    const size = await sizeIfUsable(backend, targets[0]!, options);
    if (size === undefined) await fetchAll(backend, targets, { ...options, parallelDownloads: 1, progress });
    else progress.note(url, size, size);
  });
  progress.report();
}

/** Downloads files anew. The old ones stay until all have arrived, so that no model mixes two versions. */
export function replaceAll(backend: StorageBackend, urls: string[], options: ReplaceOptions): Promise<void> {
  return claim(backend, urls, options.signal, (targets) => fetchAll(backend, targets, options));
}

/** Runs `work` while nobody else writes or deletes these files. */
async function claim(
  backend: StorageBackend,
  urls: string[],
  signal: AbortSignal | undefined,
  work: (targets: Target[]) => Promise<void>,
): Promise<void> {
  const entries = await listEntries(backend);
  const targets = await Promise.all(
    urls.map(async (url) => ({ url, name: findEntry(entries, url)?.name ?? (await nameOf(url)) })),
  );
  const names = targets.map(({ name }) => name);
  await exclusively(names, signal, () => work(targets));
}

/** The size of the stored file, if that can be used. A broken one is deleted, to make room. */
async function sizeIfUsable(backend: StorageBackend, { url, name }: Target, options: FileOptions) {
  const entry = (await listEntries(backend)).find((entry) => entry.name === name);
  if (!entry) return undefined;
  if (!mustBeGguf(url, options) || (await isGguf(await backend.read(name, hintOf(entry.metadata))))) {
    if (isWhole(entry)) return findEntry([entry], url)?.size;
    // A file whose record was never written may be whole.
    const version = entry.metadata.originalURL === "" ? await probe(url, options) : undefined;
    if (version?.size && version.size === entry.size) {
      await record(backend, { url, name }, version, options);
      return entry.size;
    }
  }
  await deleteEntry(backend, name);
}

async function fetchAll(backend: StorageBackend, targets: Target[], options: ReplaceOptions): Promise<void> {
  const { progress } = options;
  const drafts: Draft[] = [];
  const finished: { target: Target; draft: Draft; version: Version }[] = [];
  let isFull = false;
  const storing = (url: string, work: () => Promise<void>) =>
    work().catch((thrown: unknown) => {
      checkSignal(options.signal);
      isFull ||= isQuotaError(thrown);
      throw progress.threw(thrown) ? thrown : explain(url, thrown, progress.totalOf(url));
    });
  try {
    await inParallel(targets, options.parallelDownloads, options.signal, (target, signal) =>
      storing(target.url, async () => {
        const { url, name } = target;
        const draft = await openDraft(backend, name, url);
        drafts.push(draft);
        const settings = { ...options, signal, mustBeGguf: mustBeGguf(url, options) };
        const version = await new Transfer(url, draft, { ...settings, progressCallback: progress.of(url) }).run();
        await draft.finish();
        progress.note(url, version.size, version.size);
        finished.push({ target, draft, version });
      }),
    );
    for (const { target, draft, version } of finished) {
      await storing(target.url, () => draft.publish().then(() => record(backend, target, version, options)));
    }
  } finally {
    // Half a model that can never be finished would only starve the rest of the site.
    await Promise.allSettled(drafts.map((draft) => draft.close(!isFull)));
  }
}

function record(backend: StorageBackend, { url, name }: Target, version: Version, options: FileOptions) {
  return writeMetadata(backend, name, { ...metadataOf(url, version), ...options.metadataAdditional });
}

function mustBeGguf(url: string, options: FileOptions): boolean {
  return options.mustBeGguf ?? isValidGgufFile(url);
}

function isQuotaError(thrown: unknown): boolean {
  return thrown instanceof Error && thrown.name === "QuotaExceededError";
}

function explain(url: string, thrown: unknown, size: number): WllamaError {
  if (thrown instanceof WllamaError) return thrown;
  const file = size > 0 ? `${shown(url)} (${size} bytes)` : shown(url);
  const full = "this site's storage quota is full. Remove other models, free some disk space or take a smaller model";
  const cause = isQuotaError(thrown) ? full : messageOf(thrown);
  return new WllamaError(`Cannot store ${file}: ${cause}`, "download_error", { cause: thrown });
}
