// Finds a model's files in a Hugging Face repo.

import { WllamaError } from "../errors.js";
import { CacheManager } from "./cache-manager.js";
import { checkSignal } from "./concurrency.js";
import { type CacheEntry, findEntry, isWhole } from "./entries.js";
import { type Access, checkStatus, connect, Interruption } from "./http.js";
import { urlsOf } from "./model-download.js";
import type { ModelSource } from "./model-manager.js";
import { HUGGING_FACE, sha1, splitUrls, withoutToken } from "./urls.js";

export interface HuggingFaceParams {
  /** Such as `user/model`. */
  repo: string;
  /** The path of a file in the repo. It wins over `quant`. */
  file?: string;
  /** A type in the file's name, such as `Q8_0`. The default is Q4_K_M, else Q8_0, else the repo's first model. */
  quant?: string;
  /** The path of the projector. It wins over `mmprojQuant`. Without either, no projector is loaded. */
  mmprojFile?: string;
  /** A type in the projector's name, or "" for any. */
  mmprojQuant?: string;
  /** For a private or gated repo. */
  hfToken?: string;
}

export interface LookupOptions extends Access {
  /** Where the answer is remembered, and where its files are looked for. */
  cacheManager?: CacheManager;
  /** With `false`, the repo is listed even if the answer is remembered. */
  useCache?: boolean;
}

const DEFAULT_TYPES = ["Q4_K_M", "Q8_0"];
/** The listing comes in pages of 1000 files. */
const MAX_PAGES = 20;
/** Far more than a Git LFS pointer takes. */
const MAX_POINTER_BYTES = 1024;

/** The URLs of a model in a repo. Files that are named, or were found before and are cached, need no request. */
export async function getHFModelSource(config: HuggingFaceParams, options: LookupOptions = {}): Promise<ModelSource> {
  if (!/^[\w.-]+(\/[\w.-]+)?$/.test(config.repo ?? "")) {
    throw new WllamaError(`Name a Hugging Face repo as in { repo: "user/model", quant: "Q4_K_M" }`, "download_error");
  }
  const isNamed = config.file && (config.mmprojFile || config.mmprojQuant === undefined);
  const { url, mmprojUrl } = isNamed ? choose(config, []) : await lookUp(config, options);
  const query = config.hfToken ? `?${new URLSearchParams({ token: config.hfToken })}` : "";
  return { url: url + query, ...(mmprojUrl && { mmprojUrl: mmprojUrl + query }) };
}

/** The SHA-256 of a file that a repo keeps in Git LFS, given its `/resolve/` URL. */
export async function getHFFileSHA256(url: string, headers: Record<string, string>): Promise<string | undefined> {
  if (!url.includes("/resolve/")) return undefined;
  const pointer = await connect(url.replace("/resolve/", "/raw/"), { headers }, async (connection) => {
    await connection.send();
    return connection.take(MAX_POINTER_BYTES);
  }).catch(() => undefined);
  return /^oid sha256:([\da-f]{64})$/m.exec(new TextDecoder().decode(pointer))?.[1];
}

async function lookUp(config: HuggingFaceParams, options: LookupOptions): Promise<ModelSource> {
  const { cacheManager: cache = new CacheManager(), useCache = true } = options;
  const { repo, file, quant, mmprojFile, mmprojQuant } = config;
  // Without storage, a lookup still works.
  const entries = await cache.list().catch(() => []);
  const question = JSON.stringify([repo, file, quant, mmprojFile, mmprojQuant]);
  const recordName = async () => `lookup_${await sha1(question)}`;

  const record = entries.length > 0 ? await cache.getMetadata(await recordName()) : null;
  const remembered = record && { url: record.originalURL, mmprojUrl: record.mmprojURL };
  const usable = remembered && isCached(remembered, entries) ? remembered : undefined;
  if (usable && useCache) return usable;

  try {
    const source = choose(config, await listRepo(config, options));
    const metadata = { originalURL: source.url, mmprojURL: source.mmprojUrl, etag: "", originalSize: 0 };
    await recordName()
      .then((name) => cache.writeMetadata(name, metadata))
      .catch(() => {});
    checkSignal(options.signal);
    return source;
  } catch (thrown) {
    const cached = thrown instanceof Interruption && (usable ?? chooseCached(config, entries));
    if (cached) return cached;
    throw thrown;
  }
}

function isCached(source: ModelSource, entries: CacheEntry[]): boolean {
  return urlsOf(source).every((url) => findEntry(entries.filter(isWhole), url));
}

/** The choice among the repo's cached files, which serves offline where wllama has filled the cache. */
function chooseCached(config: HuggingFaceParams, entries: CacheEntry[]): ModelSource | undefined {
  const folder = fileUrl(config.repo, "");
  const urls = entries.map(({ metadata }) => withoutToken(metadata.originalURL));
  const paths = urls.filter((url) => url.startsWith(folder)).map((url) => url.slice(folder.length));
  try {
    const source = choose(config, paths.sort());
    return isCached(source, entries) ? source : undefined;
  } catch {
    return undefined;
  }
}

async function listRepo({ repo, hfToken }: HuggingFaceParams, { headers, signal }: Access): Promise<string[]> {
  const access = { headers: { ...(hfToken && { Authorization: `Bearer ${hfToken}` }), ...headers }, signal };
  const paths: string[] = [];
  let next: string | undefined = `${HUGGING_FACE}/api/models/${repo}/tree/main?recursive=true`;
  // The token goes to no other host, wherever a page points.
  for (let page = 0; next?.startsWith(`${HUGGING_FACE}/`); page++) {
    if (page === MAX_PAGES) {
      const cause = "has too many files to list. Name them with file and mmprojFile";
      throw new WllamaError(`The Hugging Face repo ${repo} ${cause}`, "download_error");
    }
    const url: string = next;
    next = await connect(url, access, async (connection) => {
      const response = await connection.send();
      if ([401, 403, 404].includes(response.status)) {
        const cause = `is missing or private (HTTP ${response.status}). Check its name, or pass hfToken`;
        throw new WllamaError(`The Hugging Face repo ${repo} ${cause}`, "download_error");
      }
      checkStatus(url, response);
      paths.push(...pathsIn(url, await connection.text()));
      return /<([^>]+)>;\s*rel="next"/.exec(response.headers.get("Link") ?? "")?.[1];
    });
  }
  return paths;
}

/** Only what would end a URL's path or change it is escaped, since the cache knows files by the URLs that wllama made. */
function pathsIn(url: string, listing: string): string[] {
  try {
    const items = JSON.parse(listing) as { type: string; path: string }[];
    return items.filter(({ type }) => type === "file").map(({ path }) => path.replace(/[%#?]/g, encodeURIComponent));
  } catch {
    throw new Interruption(url, "the answer is no list of files. Check the connection");
  }
}

function choose({ repo, file, quant, mmprojFile, mmprojQuant }: HuggingFaceParams, paths: string[]): ModelSource {
  const ggufs = paths.filter((path) => path.endsWith(".gguf") && splitUrls(path)[0] === path);
  const projectors = ggufs.filter((path) => /mmproj/i.test(path));
  // An importance matrix is a GGUF file too.
  const models = ggufs.filter((path) => !/mmproj|imatrix(_[a-z]+)?\.gguf$/i.test(path) || isQuantizedModel(path));
  const url = fileUrl(repo, file || pick(repo, "GGUF model", models, quant));
  const wantsProjector = mmprojQuant !== undefined && projectors.length > 0;
  const projector = mmprojFile || (wantsProjector && pick(repo, "projector", projectors, mmprojQuant));
  return { url, ...(projector && { mmprojUrl: fileUrl(repo, projector) }) };
}

function isQuantizedModel(path: string): boolean {
  return !/mmproj/i.test(path) && /Q\d_/i.test(path);
}

function pick(repo: string, kind: string, paths: string[], type: string | undefined): string {
  const byDefault = () => DEFAULT_TYPES.map((type) => ofType(paths, type)).find(Boolean) ?? paths[0];
  const path = type ? ofType(paths, type) : byDefault();
  if (path) return path;
  const cause = paths.length > 0 ? `of type ${type}. It has ${paths.slice(0, 30).join(", ")}` : "at all";
  throw new WllamaError(`The Hugging Face repo ${repo} has no ${kind} ${cause}`, "download_error");
}

/** A whole word wins, so that F16 is not taken for BF16, nor Q6_K for Q6_K_L. */
function ofType(paths: string[], type: string): string | undefined {
  const wanted = type.toUpperCase();
  const isWord = (word: string) => word === wanted || word.endsWith(`_${wanted}`);
  const exact = paths.find((path) => path.toUpperCase().split(/[-./ ]/).some(isWord));
  return exact ?? paths.find((path) => path.toUpperCase().includes(wanted));
}

function fileUrl(repo: string, path: string): string {
  return `${HUGGING_FACE}/${repo}/resolve/main/${path}`;
}
