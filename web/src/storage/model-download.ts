// Decides which files of a model to download, and downloads them side by side.

import type { CacheManager } from "./cache-manager.js";
import { checkSignal, exclusively, inParallel } from "./concurrency.js";
import type { DownloadOptions } from "./download.js";
import { type CacheEntry, findEntry, isGguf, isWhole, versionOf } from "./entries.js";
import { Interruption, probe, sameValidator, sizesDiffer, type Version } from "./http.js";
import type { ModelManager, ModelSource } from "./model-manager.js";
import { Progress } from "./progress.js";
import { shown, splitUrls, withoutToken } from "./urls.js";

const DEFAULT_PARALLEL_DOWNLOADS = 3;

/** Which files to download: the missing ones, also those that have changed on the server, or all. */
export type Wanted = "missing" | "changed" | "all";

/** The splits, and then the projector. */
export function urlsOf({ url, mmprojUrl }: { url: string; mmprojUrl?: string | undefined }): string[] {
  return [...new Set([...splitUrls(url), ...(mmprojUrl ? [mmprojUrl] : [])])];
}

/** Makes sure that the cache holds every file of a model. */
export async function fetchModel(
  manager: ModelManager,
  source: ModelSource,
  wanted: Wanted,
  options: DownloadOptions,
): Promise<void> {
  const { cacheManager: cache, params, logger } = manager;
  const urls = urlsOf(source);
  const progress = new Progress(options.progressCallback);
  checkSignal(options.signal);

  let stored = await usableFiles(cache, urls);
  // A model that is whole need not wait for another call that is refreshing it.
  if (wanted !== "missing" || stored.size < urls.length) {
    await exclusively([`model ${withoutToken(source.url)}`], options.signal, async () => {
      stored = await usableFiles(cache, urls);
      await download(manager, source, stored, wanted, { ...options, progress }).catch((thrown: unknown) => {
        if (!(params.allowOffline && thrown instanceof Interruption && stored.size === urls.length)) throw thrown;
        logger.warn(`Using the cached copy. ${thrown.message}`);
      });
    });
    stored = await usableFiles(cache, urls);
  }
  for (const [url, { size }] of stored) progress.note(url, size, size);
  await linkProjector(cache, source, [...stored.values()]);
  progress.report();
}

async function usableFiles(cache: CacheManager, urls: string[]): Promise<Map<string, CacheEntry>> {
  const entries = await cache.list();
  const usable = new Map<string, CacheEntry>();
  for (const url of urls) {
    const entry = findEntry(entries, url);
    if (entry && isWhole(entry) && (await isGguf(await cache.open(entry.name)))) usable.set(url, entry);
  }
  return usable;
}

async function download(
  { cacheManager: cache, params, logger }: ModelManager,
  source: ModelSource,
  stored: Map<string, CacheEntry>,
  wanted: Wanted,
  { progress, ...options }: DownloadOptions & { progress: Progress },
): Promise<void> {
  const urls = urlsOf(source);
  const parallelDownloads = params.parallelDownloads ?? DEFAULT_PARALLEL_DOWNLOADS;
  const needed = new Set(urls.filter((url) => wanted === "all" || !stored.has(url)));

  // Sizes are asked for first, so that the total is right from the start. A lone download brings its own.
  const asked = urls.filter((url) => (needed.has(url) ? needed.size > 1 : wanted === "changed"));
  await inParallel(asked, parallelDownloads, options.signal, async (url, signal) => {
    const version = await probe(url, { ...options, signal });
    const entry = stored.get(url);
    if (entry && hasChanged(versionOf(entry.metadata), version)) needed.add(url);
    if (needed.has(url)) progress.note(url, 0, version.size);
  }).catch((thrown: unknown) => {
    // Sizes can be done without, and a download tries more than once.
    if (!(thrown instanceof Interruption) || (wanted === "changed" && stored.size > 0)) throw thrown;
  });
  for (const [url, { size }] of stored) if (!needed.has(url)) progress.note(url, size, size);
  if (needed.size === 0) return;

  logger.debug("Downloading", [...needed].map(shown).join(", "));
  const projector = source.mmprojUrl && { mmprojURL: withoutToken(source.mmprojUrl) };
  const each = { ...options, mustBeGguf: true, metadataAdditional: { ...options.metadataAdditional, ...projector } };
  if ([...needed].some((url) => stored.has(url))) {
    await cache.replace([...needed], { ...each, parallelDownloads, progress });
  } else {
    await inParallel([...needed], parallelDownloads, options.signal, (url, signal) =>
      cache.download(url, { ...each, signal, progressCallback: progress.of(url) }),
    );
  }
}

function hasChanged(stored: Version, current: Version): boolean {
  return !(sameValidator(stored, current) ?? !sizesDiffer(stored, current));
}

/** Records the projector on files that were stored without it, so that `getModels` finds them together. */
async function linkProjector(cache: CacheManager, { mmprojUrl }: ModelSource, files: CacheEntry[]): Promise<void> {
  const mmprojURL = mmprojUrl && withoutToken(mmprojUrl);
  for (const { name, metadata } of files) {
    if (!mmprojURL || withoutToken(metadata.mmprojURL ?? "") === mmprojURL) continue;
    await exclusively([name], undefined, async () => {
      const current = await cache.getMetadata(name);
      if (current) await cache.writeMetadata(name, { ...current, mmprojURL });
    });
  }
}
