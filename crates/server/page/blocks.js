// Markdown's blocks, read a line at a time. Reading only ever appends nodes, so it is easily taken back.

import { element } from "./dom.js";
import { inline } from "./inline.js";

/**
 * An open quote, or an open list item with the columns of its marker and of its content.
 * @typedef {{ node: HTMLElement, item?: { marker: number, content: number } }} Container
 *
 * The open block that holds text. A paragraph's text waits here, because emphasis may span its lines.
 * @typedef {{ kind: "paragraph", node: HTMLElement, text: string }
 *   | { kind: "code", node: HTMLElement, fence: string, indent: number }
 *   | { kind: "table", node: HTMLElement, alignments: string[] }} Leaf
 */

/** The most text that is held back to be read as a whole. Longer lines and paragraphs are read in parts. */
export const MAX_RUN = 8000;
/** Quotes and lists that lie deeper stay text. */
const MAX_DEPTH = 10;

const QUOTE = /^ *> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) {1,4}/;
const FENCE = /^( *)(`{3,}(?=[^`]*$)|~{3,})\s*(\S*)/;
const HEADING = /^ {0,3}(#{1,6}) (.*)/;
const RULE = /^ *([-*_])(?: *\1){2,} *$/;
const UNDERLINE = /^ *(?:={3,}|-{3,}) *$/;
const COLUMN = /^:?-+:?$/;

export class Blocks {
  #root;
  /** @type {Container[]} */
  #open = [];
  /** @type {Leaf | undefined} */
  #leaf;
  /** Whether the coming line was used up as the underline of a heading or of a table's head. */
  #skip = false;
  /** @type {ChildNode[] | undefined} */
  #drafted;

  /** @param {HTMLElement} root */
  constructor(root) {
    this.#root = root;
  }

  /**
   * Lets `read` go on from here in a copy of this reader, and returns the nodes to remove to take that back.
   * @param {(copy: Blocks) => void} read
   */
  draft(read) {
    const copy = new Blocks(this.#root);
    copy.#open = [...this.#open];
    copy.#leaf = this.#leaf && { ...this.#leaf };
    copy.#skip = this.#skip;
    copy.#drafted = [];
    read(copy);
    copy.#closeLeaf();
    return copy.#drafted;
  }

  /**
   * @param {string} line
   * @param {string} next the line after it, which tells a table or an underlined heading from a paragraph
   */
  line(line, next) {
    if (this.#skip) {
      this.#skip = false;
      return;
    }
    let { depth, rest } = this.#enter(line);
    if (this.#leaf?.kind === "code" && depth === this.#open.length) return this.#codeLine(this.#leaf, rest);

    while (depth < MAX_DEPTH && !RULE.test(rest)) {
      const marker = QUOTE.exec(rest) ?? ITEM.exec(rest);
      if (!marker) break;
      this.#closeTo(depth++);
      this.#open.push(this.#container(marker));
      rest = rest.slice(marker[0].length);
    }
    const below = this.#enter(next);
    this.#leafLine(depth, rest, below.depth === depth ? below.rest : "");
  }

  /**
   * Takes a further part of a line that is longer than `MAX_RUN`.
   * @param {string} text
   */
  more(text) {
    if (this.#leaf?.kind === "code") this.#write(this.#leaf.node, text);
    else this.#paragraph(this.#open.length, "", text);
  }

  /**
   * How many of the open containers a line stays in, and the line without their prefixes.
   * @param {string} line
   */
  #enter(line) {
    const inCode = this.#leaf?.kind === "code";
    let rest = inCode ? line : line.replace(/^[ \t]+/, (indent) => indent.replaceAll("\t", "    "));
    let depth = 0;
    for (const { item } of this.#open) {
      // Models indent by two spaces under any marker, where CommonMark wants three under `1.`.
      const stays = item ? !rest.trim() || indentOf(rest) >= item.marker + 2 || rest[0] === "\t" : QUOTE.test(rest);
      if (!stays) break;
      rest = item ? unindent(rest.replace(/^\t/, ""), item.content) : rest.replace(QUOTE, "");
      depth++;
    }
    return { depth, rest };
  }

  /**
   * @param {RegExpExecArray} marker of a quote or a list item
   * @returns {Container}
   */
  #container([marker, indent, number]) {
    if (indent === undefined) return { node: this.#add(element("blockquote")) };
    const list = number ? element("ol", { start: Number(number) }) : element("ul");
    const previous = this.#parent.lastElementChild;
    const node = this.#add(element("li"), previous?.tagName === list.tagName ? previous : this.#add(list));
    return { node, item: { marker: indent.length, content: marker.length } };
  }

  /**
   * @param {number} depth
   * @param {string} text
   * @param {string} below
   */
  #leafLine(depth, text, below) {
    const fence = FENCE.exec(text);
    const heading = HEADING.exec(text);
    const alignments = text.includes("|") && columns(below, cells(text).length);
    if (!text.trim()) {
      this.#closeTo(depth);
    } else if (fence) {
      const [, indent = "", marks = "", language = ""] = fence;
      const node = element("code");
      this.#start(depth, codeBlock(language, node));
      this.#leaf = { kind: "code", node, fence: marks, indent: indent.length };
    } else if (heading) {
      const [, marks = "", words = ""] = heading;
      this.#start(depth, title(marks.length, words.trim().replace(/ #+$/, "")));
    } else if (RULE.test(text)) {
      this.#start(depth, element("hr"));
    } else if (alignments) {
      const node = element("tbody");
      const table = element("table", {}, [element("thead", {}, [row("th", text, alignments)]), node]);
      this.#start(depth, element("div", { className: "table", tabIndex: 0 }, [table]));
      this.#leaf = { kind: "table", node, alignments };
      this.#skip = true;
    } else if (this.#leaf?.kind === "table" && depth === this.#open.length && text.includes("|")) {
      this.#add(row("td", text, this.#leaf.alignments), this.#leaf.node);
    } else if (this.#leaf?.kind !== "paragraph" && UNDERLINE.test(below)) {
      this.#start(depth, title(below.includes("=") ? 1 : 2, text.trim()));
      this.#skip = true;
    } else {
      this.#paragraph(depth, "\n", text);
    }
  }

  /**
   * @param {Leaf & { kind: "code" }} code
   * @param {string} line
   */
  #codeLine({ node, fence, indent }, line) {
    const marks = line.trim();
    if (marks.startsWith(fence) && /^(.)\1*$/.test(marks) && indentOf(line) < indent + 4) this.#closeLeaf();
    else this.#write(node, (node.hasChildNodes() ? "\n" : "") + unindent(line, indent));
  }

  /**
   * @param {number} depth
   * @param {string} joint what goes between an open paragraph and the text
   * @param {string} text
   */
  #paragraph(depth, joint, text) {
    if (this.#leaf?.kind === "paragraph") {
      if (this.#leaf.text.length + text.length > MAX_RUN) this.#flush(this.#leaf);
      this.#leaf.text += joint + text;
    } else {
      const node = this.#start(depth, element("p", { dir: "auto" }));
      this.#leaf = { kind: "paragraph", node, text: text.trimStart() };
    }
  }

  /** @param {Leaf & { kind: "paragraph" }} paragraph */
  #flush(paragraph) {
    this.#add(element("span", {}, [inline(paragraph.text)]), paragraph.node);
    paragraph.text = "";
  }

  #closeLeaf() {
    if (this.#leaf?.kind === "paragraph") this.#flush(this.#leaf);
    this.#leaf = undefined;
  }

  /** @param {number} depth */
  #closeTo(depth) {
    this.#closeLeaf();
    this.#open.length = depth;
  }

  /**
   * @param {number} depth
   * @param {HTMLElement} block
   */
  #start(depth, block) {
    this.#closeTo(depth);
    return this.#add(block);
  }

  get #parent() {
    return this.#open.at(-1)?.node ?? this.#root;
  }

  /**
   * @param {Element} parent
   * @param {string} text
   */
  #write(parent, text) {
    this.#add(new Text(text), parent);
  }

  /**
   * @template {ChildNode} Added
   * @param {Added} node
   * @param {Element} parent
   */
  #add(node, parent = this.#parent) {
    this.#drafted?.push(node);
    return parent.appendChild(node);
  }
}

/** @param {string} line */
function indentOf(line) {
  return line.search(/[^ ]|$/);
}

/**
 * @param {string} line
 * @param {number} most
 */
function unindent(line, most) {
  return line.slice(Math.min(most, indentOf(line)));
}

/**
 * The page's name is its h1 and each speaker is an h2, so a reply's headings start at h3.
 * @param {number} level
 * @param {string} text
 */
function title(level, text) {
  const tag = /** @type {const} */ (["h3", "h4", "h5"])[level - 1] ?? "h6";
  return element(tag, { dir: "auto" }, [inline(text)]);
}

/**
 * @param {string} language
 * @param {HTMLElement} code
 */
function codeBlock(language, code) {
  const button = element("button", { type: "button", ariaLive: "polite" }, ["Copy"]);
  button.addEventListener("click", () => {
    // `navigator.clipboard` is missing on plain HTTP, which is how a phone reaches a server at home.
    getSelection()?.selectAllChildren(code);
    if (!document.execCommand("copy")) return;
    getSelection()?.removeAllRanges();
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
  const caption = element("figcaption", {}, [element("span", {}, [language]), button]);
  return element("figure", {}, [caption, element("pre", { tabIndex: 0 }, [code])]);
}

/** @param {string} line */
function cells(line) {
  const inner = line.trim().replace(/^\||(?<!\\)\|$/g, "");
  return inner.split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll("\\|", "|"));
}

/**
 * The alignment of each column, if `line` is the row of dashes under a table's head.
 * @param {string} line
 * @param {number} count
 */
function columns(line, count) {
  const dashes = cells(line);
  if (dashes.length !== count || !dashes.every((cell) => COLUMN.test(cell))) return undefined;
  return dashes.map((cell) => (!cell.endsWith(":") ? "left" : cell.startsWith(":") ? "center" : "right"));
}

/**
 * @param {"th" | "td"} tag
 * @param {string} line
 * @param {string[]} alignments
 */
function row(tag, line, alignments) {
  const nodes = cells(line).map((cell, i) => element(tag, { className: alignments[i] ?? "left" }, [inline(cell)]));
  return element("tr", {}, nodes);
}
