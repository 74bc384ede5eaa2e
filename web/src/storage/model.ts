import { WllamaError } from "../errors.js";
import type { DownloadOptions } from "./download.js";
import { type CacheEntry, describes, findEntry, GGUF_HEADER_BYTES, isWhole } from "./entries.js";
import { fetchModel, urlsOf } from "./model-download.js";
import type { ModelManager } from "./model-manager.js";
import { shown } from "./urls.js";

export enum ModelValidationStatus {
  VALID = "valid",
  INVALID = "invalid",
  DELETED = "deleted",
}

/** A model in the cache: one GGUF file or its splits, and perhaps a projector. */
export class Model {
  /** The URL of the file, or of its first split. */
  url: string;
  mmprojUrl?: string | undefined;
  /** The bytes of all files, or -1 after `remove`. */
  size = 0;
  /** The files that are stored, in the order of their URLs. */
  files: CacheEntry[] = [];
  private readonly manager: ModelManager;

  constructor(modelManager: ModelManager, url: string, mmprojUrl?: string, savedFiles: CacheEntry[] = []) {
    this.manager = modelManager;
    this.url = url;
    this.mmprojUrl = mmprojUrl;
    this.findFiles(savedFiles);
  }

  /** See the tag of `Wllama`. @internal */
  get [Symbol.toStringTag](): string {
    return "Model";
  }

  /** The files, for `loadModel`. They are read from disk only when used. */
  async open(): Promise<Blob[]> {
    const blobs = await Promise.all(this.files.map(({ name }) => this.manager.cacheManager.open(name)));
    if (this.validate() === ModelValidationStatus.VALID && blobs.every((blob) => blob !== null)) return blobs;
    const state = this.size === -1 ? "has been deleted from" : "is not whole in";
    throw new WllamaError(`${shown(this.url)} ${state} the cache. Call refresh() to download it`, "load_error");
  }

  /** Whether every file was stored whole when the cache was last looked at. */
  validate(): ModelValidationStatus {
    if (this.size === -1) return ModelValidationStatus.DELETED;
    const hasAll = this.files.length === urlsOf(this).length && this.files.every(isWhole);
    return hasAll && this.size >= GGUF_HEADER_BYTES ? ModelValidationStatus.VALID : ModelValidationStatus.INVALID;
  }

  /** Downloads the files that are missing or have changed on the server, or with `useCache: false` all of them. */
  async refresh(options: DownloadOptions & { useCache?: boolean } = {}): Promise<void> {
    await fetchModel(this.manager, this, options.useCache === false ? "all" : "changed", options);
    this.findFiles(await this.manager.cacheManager.list());
  }

  /** Deletes the files, but for a projector that another model uses. */
  async remove(): Promise<void> {
    const { cacheManager } = this.manager;
    const isOwn = ({ metadata }: CacheEntry) => urlsOf(this).some((url) => describes(metadata, url));
    const others = (await cacheManager.list()).filter((entry) => !isOwn(entry));
    const isShared = ({ metadata }: CacheEntry) =>
      others.some(({ metadata: { mmprojURL } }) => mmprojURL && describes(metadata, mmprojURL));
    await cacheManager.deleteMany((entry) => isOwn(entry) && !isShared(entry));
    this.size = -1;
  }

  private findFiles(entries: CacheEntry[]): void {
    this.files = urlsOf(this).flatMap((url) => findEntry(entries, url) ?? []);
    this.files.sort((one, other) => one.metadata.originalURL.localeCompare(other.metadata.originalURL));
    this.size = this.files.reduce((sum, { metadata }) => sum + metadata.originalSize, 0);
  }
}
