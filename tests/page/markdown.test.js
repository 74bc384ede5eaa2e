import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { Marked } from "marked";
import { useSite } from "./harness.js";

/** These must come out as the `marked` package has them. */
const STANDARD = [
  "# One\n## Two ##\n### *Three*\n#hashtag",
  "Title\n===\n\nOther\n---\ntext",
  "*a* _b_ **c** __d__ ***e*** ~~f~~",
  "**a *b* c** *a **b** c* *a**b**c* ***a** b* ***a* b** **a *b***",
  "snake_case_name, 2 * 3 * 4, a*(b+c)*d, f(*a), g(*b), ____ and **open",
  "**over\ntwo lines**",
  "\\*plain\\* \\` \\a",
  "`a * b * c` `` a`b `` `<b>` `open",
  '[a *b*](https://a.invalid/x_(y) "title") [c](mailto:c@a.invalid) [no link] a[0][1]',
  "See https://a.invalid/a_b_c. (http://a.invalid/x) <https://a.invalid> **https://a.invalid**",
  "[https://a.invalid](https://b.invalid)",
  "```js\nlet a = `*b*`;\n\n# c\n```\nafter",
  "````\n```\ninner\n```\n````\n~~~\nopen",
  "- a\n- b\n  - c\n    1. d\n    2. e\n- f\n\nafter",
  "* a\n\t* b\n\t\t* c\n\t* d\n* e",
  "3. a\n\n   more\n\n4. b\nlazy\n\n- c",
  "1. run\n   ```sh\n   a\n     b\n\n   ```\n2. done",
  "text\n- a\n    - b\n    - c",
  "> a\nlazy\n>\n> > b\n>\n> - c\n\n> d",
  "> ```\n> a\n> ```\nb",
  "a\n\n---\n* * *\n___\nb",
  "text\n| a | b |\n|:--|--:|\n| `x\\|y` | **2** |\n| | 3 |\n\nafter",
  "a | b\n--- | :-:\n1 | 2",
  "- | a |\n  |---|\n  | 1 |\n- b",
  "a | b\nc | d",
  "# a\r\n\r\n- b\r\n- c\r\n",
];

/** Where the page departs from the standard, and the standard text that it reads each as. */
const LENIENT = [
  ["1. a\n  - b\n  - c\n2. d", "1. a\n   - b\n   - c\n2. d"],
  ["**注意：**文字", "<strong>注意：</strong>文字"],
  ["![alt](https://a.invalid/i.png)", "[alt](https://a.invalid/i.png)"],
  ["[a](/path) [b](ftp:x) <b>c</b>", "\\[a](/path) \\[b](ftp:x) \\<b>c\\</b>"],
];

/** How each kind of block starts, and what goes between its parts. */
const GROWING = [
  ...[" ", "\n", "\n\n", "\n- ", "\n> "].map((joint) => ["", joint]),
  ["```\n", "\n"],
  ["```\n", " "],
  ["|a|\n|-|", "\n|"],
];

const FRAGMENTS = [
  ..."ab *_`~[]()|>#-:\\=\t\n\n\n🦙",
  ...["**", "```", "- ", "1. ", "  ", "> ", "# ", "\r\n", "\n|-|-|\n", "a|b", "---", "](https://a.invalid)"],
  ...["![", "](javascript:a)", "<img src=x>", "http://a.invalid"],
];

function randomTexts(count) {
  let state = 1;
  const below = (limit) => (state = (state * 48271) % 0x7fffffff) % limit;
  const text = () => Array.from({ length: 1 + below(40) }, () => FRAGMENTS[below(FRAGMENTS.length)]).join("");
  return Array.from({ length: count }, text);
}

/** Runs in the browser. */
async function installHelpers() {
  const { Markdown } = await import("./markdown.js");
  window.Markdown = Markdown;
  window.render = (text, step = text.length) => {
    const root = document.createElement("div");
    const markdown = new Markdown(root);
    for (let at = 0; at < text.length; at += step) markdown.append(text.slice(at, at + step));
    return root;
  };
  // The structure and the text, without the wrappers and the spacing in which renderers are free to differ.
  window.outline = (node, ours) => {
    if (node instanceof Text) return node.data;
    if (node.matches("figcaption")) return "";
    if (node.matches("pre")) return `<pre>${JSON.stringify(node.textContent + (ours ? "\n" : ""))}</pre>`;
    const inner = [...node.childNodes].map((child) => window.outline(child, ours)).join("");
    if (node.matches("body, div, span, figure")) return inner.trim();
    if (node.matches("li > p")) return `${inner}\n`;
    const tag = node.localName.replace(/\d/, (level) => (ours ? level - 2 : level));
    const detail = node.href ?? node.start ?? (node.matches("th, td") ? node.align || node.className || "left" : "");
    return `<${tag} ${detail}>${inner.trim()}</${tag}>`;
  };
}

describe("Markdown", () => {
  const site = useSite();

  async function inBrowser(t, run, input) {
    const { page } = await site.open(t);
    await page.evaluate(installHelpers);
    return page.evaluate(run, input);
  }

  it("is read as another implementation reads it", async (t) => {
    const cases = [...STANDARD.map((text) => [text, text]), ...LENIENT];
    const outlines = await inBrowser(
      t,
      (pairs) =>
        pairs.map(([text, html]) => [
          window.outline(window.render(text), true),
          window.outline(new DOMParser().parseFromString(html, "text/html").body, false),
        ]),
      cases.map(([text, standard]) => [text, new Marked().parse(standard)]),
    );
    const tidy = (outline) => outline.replace(/(?<=[>\n])\n+|\n+(?=<)/g, "");
    for (const [ours, theirs] of outlines) assert.equal(tidy(ours), tidy(theirs));
  });

  it("does not depend on how the text was cut up, and never yields an unsafe node", async (t) => {
    const faults = await inBrowser(
      t,
      (texts) =>
        texts.filter((text) => {
          const whole = window.render(text);
          const unsafe = 'img, a a, a:not([href^="http://"], [href^="https://"], [href^="mailto:"])';
          return whole.querySelector(unsafe) || [1, 2, 7].some((step) => !window.render(text, step).isEqualNode(whole));
        }),
      [...STANDARD, ...randomTexts(500)],
    );
    assert.deepEqual(faults, []);
  });

  it("does no more work for an update as a block grows, and loses none of its text", async (t) => {
    const results = await inBrowser(
      t,
      (blocks) =>
        blocks.map(([head, unit]) => {
          const root = document.createElement("div");
          const markdown = new window.Markdown(root);
          const changes = new MutationObserver(() => {});
          changes.observe(root, { childList: true, subtree: true });
          markdown.append(head);
          const drawn = Array.from({ length: 100 }, () => {
            markdown.append(unit.repeat(20));
            const added = changes.takeRecords().flatMap((change) => [...change.addedNodes]);
            const outermost = added.filter((node) => !added.includes(node.parentNode));
            return outermost.reduce((sum, node) => sum + node.textContent.length, 0);
          });
          return { unit, drawn, kept: root.textContent.split("x").length - 1 };
        }),
      GROWING.map(([head, joint]) => [head, joint + "x".repeat(100)]),
    );
    for (const { unit, drawn, kept } of results) {
      assert.equal(kept, 200_000, unit);
      // Drawing the whole block each time would make this ratio 4.
      assert.ok(Math.max(...drawn) < 1.5 * Math.max(...drawn.slice(0, 25)), `${JSON.stringify(unit)}: ${drawn}`);
    }
  });

  it("stays shallow on odd replies", async (t) => {
    const odd = ["> ", "- ", "> 1. ", "*a ", "[", "![a](", "`a``", "|", "\\", " ", "- - -x", "http://."];
    const texts = odd.map((unit) => `${unit.repeat(20_000)}end`);
    texts.push(`${"*a ".repeat(1000)}${"b* ".repeat(1000)}end`, `${"[".repeat(300)}end${"](http://a)".repeat(300)}`);
    const results = await inBrowser(
      t,
      (replies) => {
        const depth = (node) => [...node.children].reduce((most, child) => Math.max(most, depth(child)), 0) + 1;
        const roots = replies.map((text) => window.render(text));
        return roots.map((root) => [depth(root), root.textContent.includes("end")]);
      },
      texts,
    );
    for (const [i, [depth, whole]] of results.entries()) assert.ok(depth < 64 && whole, texts[i].slice(0, 20));
  });
});
