// Tells a model's parts, its projector and its adapters apart by their content, so they may come in any order and
// without names. Adapters and a draft model may also be named in the parameters.

import { messageOf, WllamaError } from "./errors.js";
import { shown } from "./storage/urls.js";
import type { LoadParams } from "./types/load.js";

/** A projector or an adapter says what it is within its first few keys. */
const HEAD_BYTES = 1 << 17;
const PROJECTOR = storedEntry("general.architecture", "clip");
const ADAPTER = storedEntry("general.type", "adapter");
/** The `spec_draft_model` that is no file. */
const NGRAMS = "ngram";

export interface ModelFiles {
  /** By name. The engine's errors quote the names. */
  files: Map<string, Blob>;
  /** The names of the model's parts, which the engine puts in order. */
  parts: string[];
  projector: string | undefined;
  adapters: { name: string; scale: number }[];
  draft: string | undefined;
}

/** Gets the files of a URL, through the cache. */
export type Download = (url: string) => Promise<Blob[]>;

export async function sortFiles(blobs: Blob[], params: LoadParams, download: Download): Promise<ModelFiles> {
  const files = new NamedFiles(download);
  const given = blobs.map((blob) => files.add(blob));
  const adapters: ModelFiles["adapters"] = [];
  for (const { path, scale } of params.lora_adapters ?? []) {
    adapters.push({ name: await files.find("lora_adapters", path), scale: scale ?? 1 });
  }
  const wanted = params.spec_draft_model;
  const draft = wanted === NGRAMS ? NGRAMS : wanted ? await files.find("spec_draft_model", wanted) : undefined;

  const rest = given.filter((name) => name !== draft && adapters.every((adapter) => adapter.name !== name));
  const kinds = await Promise.all(rest.map((name) => files.kind(name)));
  const all = (kind: Kind) => rest.filter((_, index) => kinds[index] === kind);
  const [parts, projectors] = [all("part"), all("projector")];
  adapters.push(...all("adapter").map((name) => ({ name, scale: 1 })));
  if (projectors.length > 1) refuse(`${projectors.join(" and ")} are each a projector; give only one`);
  if (parts.length === 0) {
    const what = projectors[0] ? "a projector alone" : given[0] ? "only an adapter or a draft model" : "no file";
    refuse(`${what} was given; add the model's GGUF`);
  }
  return { files: files.blobs, parts, projector: projectors[0], adapters, draft };
}

type Kind = "part" | "projector" | "adapter";

class NamedFiles {
  readonly blobs = new Map<string, Blob>();
  readonly #download: Download;

  constructor(download: Download) {
    this.#download = download;
  }

  /** Gives the name that it gets, which is its own if that is free. */
  add(blob: Blob, own = (blob as Partial<File> | undefined)?.name): string {
    if (!(blob?.size > 0)) refuse("Input model (or splits) must be non-empty Blob or File");
    const name = own && own !== NGRAMS && !this.blobs.has(own) ? own : `file ${this.blobs.size + 1}`;
    this.blobs.set(name, blob);
    return name;
  }

  /** The name of what the parameter `field` asks for: a Blob, a given file by its name, or else a URL. */
  async find(field: string, wanted: string | Blob): Promise<string> {
    if (typeof wanted !== "string") {
      if (!(wanted?.size > 0)) refuse(`${field}: give a file's name, a URL or a non-empty Blob`);
      return Array.from(this.blobs).find(([, blob]) => blob === wanted)?.[0] ?? this.add(wanted);
    }
    if (this.blobs.has(wanted)) return wanted;
    if (!wanted.includes("/")) refuse(`${field}: no file is called ${wanted}; give it with the model, or give its URL`);
    const [blob, ...others] = await this.#download(wanted);
    if (!blob || others.length > 0) refuse(`${field}: ${shown(wanted)} is split; give a single GGUF file`);
    return this.add(blob, shown(wanted));
  }

  async kind(name: string): Promise<Kind> {
    const reading = this.blobs.get(name)?.slice(0, HEAD_BYTES).text();
    const head = await reading?.catch((cause) => refuse(`cannot read ${name}: ${messageOf(cause)}`));
    return head?.includes(PROJECTOR) ? "projector" : head?.includes(ADAPTER) ? "adapter" : "part";
  }
}

/** A key and its value as GGUF stores them, with their lengths and the value's type. */
function storedEntry(key: string, value: string): string {
  const stored = (text: string) => String.fromCharCode(text.length).padEnd(8, "\0") + text;
  return `${stored(key)}\x08\0\0\0${stored(value)}`;
}

function refuse(cause: string): never {
  throw new WllamaError(cause, "load_error");
}
