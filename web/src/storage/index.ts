export type { StorageBackend, StorageFileHint } from "./backend.js";
export { CacheManager, POLYFILL_ETAG } from "./cache-manager.js";
export type { DownloadOptions } from "./download.js";
export type { CacheEntry, CacheEntryMetadata } from "./entries.js";
export { getHFFileSHA256, getHFModelSource, type HuggingFaceParams } from "./huggingface.js";
export { Model, ModelValidationStatus } from "./model.js";
export { ModelManager, type ModelManagerParams, type ModelSource } from "./model-manager.js";
export type { DownloadProgressCallback } from "./progress.js";
export { isValidGgufFile } from "./urls.js";
