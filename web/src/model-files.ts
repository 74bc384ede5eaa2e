// Tells a model's parts and its projector apart by their content, so they may come in any order and without names.

import { messageOf, WllamaError } from "./errors.js";

/** A projector says what it is within its first few keys. */
const HEAD_BYTES = 1 << 17;
/** The key and its value as GGUF stores them, with their lengths and the value's type. */
const PROJECTOR = `${stored("general.architecture")}\x08\0\0\0${stored("clip")}`;

export interface ModelFiles {
  /** By name. The engine's errors quote the names. */
  files: Map<string, Blob>;
  /** The names of the model's parts, which the engine puts in order. */
  parts: string[];
  projector: string | undefined;
}

export async function sortFiles(blobs: Blob[]): Promise<ModelFiles> {
  if (blobs.some((blob) => !(blob?.size > 0))) refuse("Input model (or splits) must be non-empty Blob or File");
  const files = new Map<string, Blob>();
  for (const [index, blob] of blobs.entries()) {
    const name = (blob as Partial<File>).name ?? "";
    files.set(name && !files.has(name) ? name : `file ${index + 1}`, blob);
  }
  const found = await Promise.all(Array.from(files, ([name, blob]) => identify(name, blob)));
  const parts = found.filter(({ isProjector }) => !isProjector);
  const projectors = found.filter(({ isProjector }) => isProjector).map(({ name }) => name);
  if (projectors.length > 1) refuse(`${projectors.join(" and ")} are each a projector; give only one`);
  if (parts.length === 0) refuse(`${projectors[0] ? "a projector alone" : "no file"} was given; add the model's GGUF`);
  return { files, parts: parts.map(({ name }) => name), projector: projectors[0] };
}

async function identify(name: string, blob: Blob): Promise<{ name: string; isProjector: boolean }> {
  const reading = blob.slice(0, HEAD_BYTES).text();
  const head = await reading.catch((cause) => refuse(`cannot read ${name}: ${messageOf(cause)}`));
  return { name, isProjector: head.includes(PROJECTOR) };
}

function stored(text: string): string {
  return String.fromCharCode(text.length).padEnd(8, "\0") + text;
}

function refuse(cause: string): never {
  throw new WllamaError(cause, "load_error");
}
