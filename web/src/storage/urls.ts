// What a model's URL says: its splits, its name in the cache, and which of its parts are secret.

import { WllamaError } from "../errors.js";
import { noStorageError } from "./backend.js";

export const HUGGING_FACE = "https://huggingface.co";

/** File systems stop at 255 bytes, and the hash and the metadata's prefix come on top. */
const MAX_NAME_ENDING = 200;

/** Whether a path or URL ends in `.gguf`, before any query. */
export function isValidGgufFile(path: string): boolean {
  return /\.gguf(\?.*)?$/.test(path);
}

/** The URLs of all splits of a model, given that of one. */
export function splitUrls(url: string): string[] {
  const [, stem, count, query = ""] = /^(.*?)-\d{5}-of-(?!00000)(\d{5})\.gguf(\?.*)?$/.exec(url) ?? [];
  if (!count) return [url];
  const numbers = Array.from({ length: Number(count) }, (_, index) => String(index + 1).padStart(5, "0"));
  return numbers.map((number) => `${stem}-${number}-of-${count}.gguf${query}`);
}

/** Takes out the token that `getHFModelSource` puts in a URL. It travels as a header, and is never stored. */
export function separateToken(url: string): { url: string; token: string | null } {
  const parsed = url.startsWith(`${HUGGING_FACE}/`) ? new URL(url) : undefined;
  const token = parsed?.searchParams.get("token") ?? null;
  if (!parsed || token === null) return { url, token: null };
  parsed.searchParams.delete("token");
  return { url: url.slice(0, url.indexOf("?")) + parsed.search, token };
}

export function withoutToken(url: string): string {
  return separateToken(url).url;
}

/** A URL as messages show it: a query or a user name may be a secret. */
export function shown(url: string): string {
  return url.replace(/[?#].*/s, "").replace(/\/\/[^/]*@/, "//");
}

export function absolute(url: string): URL {
  try {
    return new URL(url, globalThis.document?.baseURI ?? globalThis.location?.href);
  } catch {
    throw new WllamaError(`"${shown(url)}" is not a valid URL`, "download_error");
  }
}

/** Where a URL leads, if that depends on the page that uses it. All pages of a site share one cache. */
export function resolvedIfRelative(url: string): string | undefined {
  return /^(\/|[a-z][a-z\d+.-]*:)/i.test(url) ? undefined : absolute(url).href;
}

/** The name of a URL's file in the cache. */
export async function nameOf(url: string): Promise<string> {
  const stored = withoutToken(url);
  const ending = stored.slice(stored.lastIndexOf("/") + 1);
  return `${await sha1(stored)}_${ending.replaceAll("\\", "_").slice(0, MAX_NAME_ENDING)}`;
}

export async function sha1(text: string): Promise<string> {
  if (!globalThis.crypto?.subtle) throw noStorageError();
  const digest = await crypto.subtle.digest("SHA-1", new TextEncoder().encode(text));
  return Array.from(new Uint8Array(digest), (byte) => byte.toString(16).padStart(2, "0")).join("");
}
