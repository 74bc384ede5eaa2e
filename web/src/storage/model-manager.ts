import { WllamaError } from "../errors.js";
import type { WllamaLogger } from "../logger.js";
import { CacheManager } from "./cache-manager.js";
import type { DownloadOptions } from "./download.js";
import { findEntry } from "./entries.js";
import { Model, ModelValidationStatus } from "./model.js";
import { fetchModel } from "./model-download.js";
import { isValidGgufFile, shown, splitUrls } from "./urls.js";

export interface ModelSource {
  /** The URL of a GGUF file, or of the first split of one. */
  url: string;
  /** The URL of the model's projector, for images and audio. */
  mmprojUrl?: string | undefined;
}

export interface ModelManagerParams {
  cacheManager?: CacheManager;
  logger?: WllamaLogger;
  /** How many files of a model are downloaded at once. The default is 3. */
  parallelDownloads?: number | undefined;
  /** Lets a call that asks the server for a newer copy make do with the cached one, if the server cannot be reached. */
  allowOffline?: boolean | undefined;
}

/** Downloads, lists and removes whole models. */
export class ModelManager {
  cacheManager: CacheManager;
  params: ModelManagerParams;
  logger: WllamaLogger;

  constructor(params: ModelManagerParams = {}) {
    this.cacheManager = params.cacheManager ?? new CacheManager();
    this.params = params;
    this.logger = params.logger ?? console;
  }

  /** The URLs of all splits, if this is one named like `model-00001-of-00003.gguf`. A list is returned as it is. */
  static parseModelUrl(modelUrl: string | string[]): string[] {
    return Array.isArray(modelUrl) ? modelUrl : splitUrls(modelUrl);
  }

  /** The models in the cache. Those that lack a file are only listed with `includeInvalid`. */
  async getModels({ includeInvalid = false }: { includeInvalid?: boolean } = {}): Promise<Model[]> {
    const entries = await this.cacheManager.list();
    const models = new Map<string, Model>();
    for (const { originalURL, mmprojURL } of entries.map(({ metadata }) => metadata)) {
      const [url = ""] = splitUrls(originalURL);
      const isProjector = originalURL === mmprojURL;
      if (url && !isProjector && !models.has(url)) models.set(url, new Model(this, url, mmprojURL, entries));
    }
    return [...models.values()].filter((model) => includeInvalid || model.validate() === ModelValidationStatus.VALID);
  }

  /** Brings the cache up to date with the server. See `Model.refresh`. */
  async downloadModel(
    sourceOrURL: ModelSource | string,
    options: DownloadOptions & { useCache?: boolean } = {},
  ): Promise<Model> {
    const { url, mmprojUrl } = checked(sourceOrURL);
    const model = new Model(this, url, mmprojUrl);
    await model.refresh(options);
    return model;
  }

  /** Downloads what the cache lacks of a model. If it lacks nothing, no request is made. */
  async getModelOrDownload(source: ModelSource | string, options: DownloadOptions = {}): Promise<Model> {
    const { url, mmprojUrl: askedFor } = checked(source);
    const mmprojUrl = askedFor ?? (await this.#storedProjector(url));
    await fetchModel(this, { url, mmprojUrl }, "missing", options);
    return new Model(this, url, mmprojUrl, await this.cacheManager.list());
  }

  /** Deletes every model. */
  async clear(): Promise<void> {
    await this.cacheManager.clear();
  }

  async #storedProjector(url: string): Promise<string | undefined> {
    const entries = await this.cacheManager.list();
    const projector = findEntry(entries, url)?.metadata.mmprojURL;
    return projector && findEntry(entries, projector) ? projector : undefined;
  }
}

function checked(sourceOrURL: ModelSource | string): ModelSource {
  const source = typeof sourceOrURL === "string" ? { url: sourceOrURL } : sourceOrURL;
  if (isValidGgufFile(source.url)) return source;
  throw new WllamaError(`Invalid model URL: ${shown(String(source.url))}. It must end in ".gguf"`, "download_error");
}
