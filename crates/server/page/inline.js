// Markdown within a block: code spans, emphasis and links, in one pass and without recursion.

import { element } from "./dom.js";

/**
 * A mark that waits for its partner. `at` is its place in the output, where it stands as text until then.
 * @typedef {{ mark: string, at: number }} Opener
 */

/** Older marks than these stay text, which bounds both the search for a partner and the depth of the result. */
const MAX_OPENERS = 16;

const TOKEN = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<ticks>`+)/,
    /(?<run>\*+|_+|~+)/,
    /(?<bracket>!?\[)/,
    /(?<closer>\](?:\((?<target>(?:[^\s()]|\([^\s()]*\))*)(?: +"[^"]*")?\))?)/,
    /<(?<angled>(?:https?:\/\/|mailto:)[^\s<>]+)>/,
    /(?<bare>\bhttps?:\/\/(?:[^\s<>()[\]`]|\([^\s<>()]*\))+(?<![.,;:!?*_~'"]))/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);
const SAFE_TARGET = /^(?:https?:\/\/|mailto:)/i;
const SPACE = /\s/;
const PUNCTUATION = /[\p{P}\p{S}]/u;

/**
 * The nodes of a paragraph, heading or table cell. Whatever is not understood stays text.
 * @param {string} text
 */
export function inline(text) {
  const spans = new Spans();
  /** @type {Set<string>} */
  const unpairedTicks = new Set();
  let at = 0;
  for (let token; (token = find(TOKEN, text, at)); ) {
    const { escaped, ticks, run, bracket, closer, target, angled, bare } = token.groups ?? {};
    const address = angled ?? bare;
    spans.add(text.slice(at, token.index));
    at = token.index + token[0].length;
    if (escaped) spans.add(escaped);
    else if (run) spans.emphasis(run, text[token.index - 1], text[at]);
    else if (bracket) spans.open(bracket);
    else if (closer) spans.closeBracket(closer, target);
    else if (address) spans.add(link(address, [address]));
    else if (ticks) {
      const end = !unpairedTicks.has(ticks) && find(new RegExp(`(?<!\`)${ticks}(?!\`)`, "g"), text, at);
      if (end) {
        spans.add(element("code", {}, [text.slice(at, end.index).replace(/^ (.+) $/s, "$1")]));
        at = end.index + ticks.length;
      } else {
        unpairedTicks.add(ticks);
        spans.add(ticks);
      }
    }
  }
  spans.add(text.slice(at));
  const nodes = new DocumentFragment();
  for (const node of spans.output) nodes.append(node);
  nodes.normalize();
  return nodes;
}

/** The output so far, and the marks in it that may yet be closed. */
class Spans {
  /** @type {(Node | string)[]} */
  output = [];
  /** @type {Opener[]} */
  #openers = [];

  /** @param {Node | string} node */
  add(node) {
    if (node) this.output.push(node);
  }

  /** @param {string} mark */
  open(mark) {
    if (this.#openers.length === MAX_OPENERS) this.#openers.shift();
    this.#openers.push({ mark, at: this.output.length });
    this.add(mark);
  }

  /**
   * Takes a run of `*`, `_` or `~`, given the characters on each side of it.
   * @param {string} run
   */
  emphasis(run, before = " ", after = " ") {
    const [opens, closes] = [faces(run, after, before), faces(run, before, after)];
    while (closes && run) {
      // In `*a**b**c*` the first `**` opens, although it could close the `*`.
      const index = this.#openers.findLastIndex(
        ({ mark }) => mark[0] === run[0] && !(opens && mark.length + run.length === 3),
      );
      const opener = this.#openers[index];
      if (!opener) break;
      const used = Math.min(2, run.length, opener.mark.length);
      const content = this.#takeAfter(opener);
      if (opener.mark.length > used) this.open(opener.mark.slice(used));
      this.add(element(run[0] === "~" ? "del" : used === 2 ? "strong" : "em", {}, content));
      run = run.slice(used);
    }
    if (opens && run) this.open(run);
    else this.add(run);
  }

  /**
   * Takes a `]` with any `(target)`. An image becomes a link, so that a reply can never cause a request.
   * @param {string} source
   * @param {string} [target]
   */
  closeBracket(source, target = "") {
    const opener = this.#openers.findLast(({ mark }) => mark.endsWith("["));
    if (opener && SAFE_TARGET.test(target)) {
      const label = this.#takeAfter(opener);
      this.add(link(target, label.length ? label : [target]));
    } else {
      this.#openers = this.#openers.filter((other) => other !== opener);
      this.add(source);
    }
  }

  /**
   * Removes an opener and returns what came after it.
   * @param {Opener} opener
   */
  #takeAfter(opener) {
    this.#openers.length = this.#openers.indexOf(opener);
    return this.output.splice(opener.at).slice(1);
  }
}

/**
 * Whether a run can be an edge of emphasis that lies towards `inner`. Double marks are let off CommonMark's rule
 * on punctuation, which breaks `**Note:**text` and most bold Chinese.
 * @param {string} run
 * @param {string} inner
 * @param {string} outer
 */
function faces(run, inner, outer) {
  if (run.length > 3 || (run[0] === "~" && run.length !== 2) || SPACE.test(inner)) return false;
  const besideWord = !SPACE.test(outer) && !PUNCTUATION.test(outer);
  return !besideWord || !(run[0] === "_" || (run.length === 1 && PUNCTUATION.test(inner)));
}

/**
 * @param {string} href
 * @param {(Node | string)[]} label
 */
function link(href, label) {
  const anchor = element("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, label);
  for (const nested of anchor.querySelectorAll("a")) nested.replaceWith(nested.textContent);
  return anchor;
}

/**
 * @param {RegExp} pattern with the `g` flag
 * @param {string} text
 * @param {number} from
 */
function find(pattern, text, from) {
  pattern.lastIndex = from;
  return pattern.exec(text);
}
