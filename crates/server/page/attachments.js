// Images and audio: from a file to an attachment, and from that to the screen and to a request.

/** @import { Turn } from "./responder.js" */
/** @import { Attachment } from "./session.js" */
import { element } from "./dom.js";

/** In base64 this fills the largest request, and reading a film would stall the tab. */
const MAX_MEGABYTES = 50;
/** Recorders write these, and browsers call them video whatever they hold. */
const RECORDING = /^(audio\/|(video|application)\/(mp4|ogg|webm)$)/;

/**
 * What a file seems to be. The engine has the last word.
 * @param {File} file
 * @returns {Promise<Attachment["kind"] | undefined>}
 */
export async function kindOf(file) {
  if (file.type.startsWith("image/")) return "image";
  if (RECORDING.test(file.type)) return "audio";
  if (file.type && file.type !== "application/octet-stream") return undefined;
  // The browser goes by the name, and this one tells it nothing.
  return createImageBitmap(file).then(() => "image", () => "audio");
}

/**
 * @param {File} file
 * @returns {Promise<string>} a data URL
 */
export function read(file) {
  return new Promise((resolve, reject) => {
    if (!file.size) throw new Error("It is empty.");
    if (file.size > MAX_MEGABYTES * 1e6) throw new Error(`It is larger than ${MAX_MEGABYTES} MB.`);
    const reader = new FileReader();
    reader.addEventListener("load", () => resolve(String(reader.result)));
    reader.addEventListener("error", () => reject(new Error("It cannot be read.")));
    reader.readAsDataURL(file);
  });
}

/**
 * A thumbnail or a player. What the browser cannot show still has its name.
 * @param {Attachment} attachment
 */
export function preview({ kind, name, url }) {
  const label = element("span", { dir: "auto", title: name }, [name]);
  const node = element("li", { className: "attachment" }, [label]);
  if (!url) {
    node.append(element("small", {}, ["Too large to keep over a reload. Attach it again."]));
    return node;
  }
  // A player refuses a URL of no known type, and goes by the content once it has started.
  const src = kind === "audio" ? url.replace(/^data:(application\/octet-stream)?;/, "data:audio/wav;") : url;
  const medium =
    kind === "image"
      ? element("img", { src, alt: name, title: name })
      : element("audio", { src, ariaLabel: name, controls: true, preload: "metadata" });
  medium.addEventListener("error", () => medium.remove());
  node.append(medium);
  return node;
}

/**
 * A turn's content for a request. Media goes before the text, as the models were trained.
 * @template Part
 * @param {Turn} turn
 * @param {(kind: Attachment["kind"], url: string) => Part} part a file in the responder's form
 * @returns {string | (Part | { type: "text", text: string })[]}
 */
export function contentOf({ content, attachments = [] }, part) {
  const media = attachments.flatMap(({ kind, url }) => (url ? [part(kind, url)] : []));
  if (!media.length) return content;
  return content ? [...media, { type: "text", text: content }] : media;
}

/**
 * The engine blames a file by its place in a message or, under GLUE, among all files. The user knows it by its name.
 * @param {string} complaint
 * @param {Turn[]} turns
 */
export function withFileName(complaint, turns) {
  return complaint.replace(/^(?:messages\[(\d+)\]\.content|files)\[(\d+)\][\w.]*/, (place, turn, index) => {
    const holders = turn ? [turns[turn]] : turns;
    const file = holders.flatMap((holder) => holder?.attachments ?? []).filter(({ url }) => url)[index];
    return file ? `The file “${file.name}”` : place;
  });
}
