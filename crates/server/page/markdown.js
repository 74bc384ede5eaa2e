// Markdown that is shown while it arrives. Settled lines are read once and their nodes stay, so the cost of an
// update does not grow with the reply, and a selection in it survives.

import { Blocks, MAX_RUN } from "./blocks.js";

/** A line with its end, or as much of it as is read at once. */
const PIECE = new RegExp(`[^\\n]{1,${MAX_RUN}}\\n?|\\n`, "gu");

export class Markdown {
  #blocks;
  /** The last two pieces: one may still grow, and that can change the meaning of the other. */
  #unsettled = "";
  #startsLine = true;
  /** @type {ChildNode[]} */
  #drafted = [];

  /** @param {HTMLElement} root */
  constructor(root) {
    this.#blocks = new Blocks(root);
  }

  /** @param {string} text */
  append(text) {
    for (const node of this.#drafted) node.remove();
    const pieces = (this.#unsettled + text.replaceAll("\r", "")).match(PIECE) ?? [];
    const settled = pieces.slice(0, -2);
    const unsettled = pieces.slice(-2);
    this.#startsLine = read(this.#blocks, settled, this.#startsLine, unsettled[0]);
    this.#unsettled = unsettled.join("");
    this.#drafted = this.#blocks.draft((blocks) => read(blocks, unsettled, this.#startsLine));
  }
}

/**
 * Feeds pieces to a reader, and returns whether the piece `after` them starts a line.
 * @param {Blocks} blocks
 * @param {string[]} pieces
 * @param {boolean} startsLine
 */
function read(blocks, pieces, startsLine, after = "") {
  for (const [i, piece] of pieces.entries()) {
    const endsLine = piece.endsWith("\n");
    const text = piece.replace("\n", "");
    if (startsLine) blocks.line(text, endsLine ? (pieces[i + 1] ?? after).replace("\n", "") : "");
    else blocks.more(text);
    startsLine = endsLine;
  }
  return startsLine;
}
