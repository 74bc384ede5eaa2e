// Where a cache keeps its files. Sites may bring their own.

import { WllamaError } from "../errors.js";

export interface StorageFileHint {
  sha256: string;
}

/** A flat store of named files. */
export interface StorageBackend {
  isSupported(): boolean;
  /** The file, or null if there is none. */
  read(key: string, hint?: StorageFileHint): Promise<Blob | null>;
  /** Stores the stream's bytes, in place of any file of that name. */
  write(key: string, stream: ReadableStream, hint?: StorageFileHint): Promise<void>;
  /** The file's length in bytes, or -1 if there is none. */
  getSize(key: string, hint?: StorageFileHint): Promise<number>;
  /** Every file, those that hold metadata included. */
  list(): Promise<{ key: string; size: number }[]>;
  /** Removes the file, if there is one. */
  delete(key: string): Promise<void>;
}

export function noStorageError(cause?: unknown): WllamaError {
  return new WllamaError(
    "Models cannot be cached here, as the browser gives this page no storage. Open it over HTTPS or on localhost, " +
      "in a window that is not private, or fetch the model yourself and pass the Blob to loadModel",
    "download_error",
    { cause },
  );
}
