// The messages on the screen, and the scrolling that follows them.

/** @import { Message } from "./session.js" */
import { preview } from "./attachments.js";
import { byId, element } from "./dom.js";
import { Markdown } from "./markdown.js";

/** @type {Record<string, string>} */
const ENDINGS = { length: "Cut off at the length limit", stopped: "Stopped" };
/** How near to the end counts as being there, in pixels. Zoom makes scroll positions fractional. */
const SLACK = 4;

const scroller = byId("scroller", HTMLElement);
const list = byId("messages", HTMLElement);
const latest = byId("latest", HTMLButtonElement);

/** @type {WeakMap<Message, MessageView>} */
const views = new WeakMap();
let following = true;
let lastTop = 0;

/**
 * Shows these messages and no others, and goes to the last.
 * @param {Message[]} messages
 */
export function show(messages) {
  const nodes = messages.map((message) => viewOf(message).node);
  while (list.lastChild && list.lastChild !== nodes[list.childNodes.length - 1]) list.lastChild.remove();
  list.append(...nodes.slice(list.childNodes.length));
  follow();
}

/** @param {Message} message */
export function viewOf(message) {
  const view = views.get(message) ?? new MessageView(message);
  views.set(message, view);
  return view;
}

class MessageView {
  #message;
  #body = element("div", { className: "body" });
  #footer = element("footer");
  #thought = element("p", { dir: "auto" });
  #thoughtLabel = element("summary");
  #reasoning = element("details", { className: "reasoning" }, [this.#thoughtLabel, this.#thought]);
  #markdown = new Markdown(this.#body);
  #shown = 0;
  #frame = 0;

  /** @param {Message} message */
  constructor(message) {
    const mine = message.role === "user";
    const speaker = element("h2", { className: "unseen" }, [mine ? "You" : "Model"]);
    this.#message = message;
    this.node = element("article", { className: message.role }, [speaker, this.#body]);
    if (mine) {
      const previews = message.attachments?.map(preview) ?? [];
      if (previews.length) this.#body.append(element("ul", { className: "attachments" }, previews));
      if (message.content.trim()) this.#body.append(element("p", { dir: "auto" }, [message.content]));
    } else {
      this.node.append(this.#footer);
      this.#draw(false);
    }
  }

  /** Marks the reply as under way, and shows what has arrived at the next frame. */
  update() {
    this.node.ariaBusy = "true";
    this.#frame ||= requestAnimationFrame(() => this.#draw(true));
  }

  /** Shows the reply as ended, and returns it as a screen reader should say it. */
  finish() {
    this.#draw(false);
    return `${this.#body.innerText}\n${this.#note()}`;
  }

  /** @param {boolean} busy */
  #draw(busy) {
    const { content, reasoning, tokens = 0, tokensPerSecond } = this.#message;
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    if (reasoning) this.#drawReasoning(reasoning, busy && !content);
    this.#markdown.append(content.slice(this.#shown));
    this.#shown = content.length;
    this.node.ariaBusy = String(busy);
    const note = busy ? "" : this.#note();
    // One token gives no interval to measure.
    const speed = tokens > 1 && tokensPerSecond ? `${tokens} tokens · ${tokensPerSecond.toFixed(1)} tokens/s` : "";
    this.#footer.replaceChildren(note && element("strong", {}, [note]), speed);
  }

  /**
   * @param {string} reasoning
   * @param {boolean} goesOn
   */
  #drawReasoning(reasoning, goesOn) {
    if (!this.#reasoning.parentNode) this.#body.before(this.#reasoning);
    this.#thoughtLabel.textContent = goesOn ? "Thinking…" : "Reasoning";
    const more = reasoning.slice(this.#thought.textContent?.length);
    if (more) this.#thought.append(more);
  }

  #note() {
    const { content, ending } = this.#message;
    if (!ending) return "Interrupted";
    return ENDINGS[ending] ?? (content.trim() ? "" : "The model said nothing");
  }
}

function follow() {
  following = true;
  latest.hidden = true;
  scroller.scrollTop = scroller.scrollHeight;
  lastTop = scroller.scrollTop;
}

// Only the reader ever scrolls up, and that ends the following until they come back to the end.
function noticeScroll() {
  if (scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight <= SLACK) following = true;
  else if (scroller.scrollTop < lastTop) following = false;
  lastTop = scroller.scrollTop;
  latest.hidden = following;
}

scroller.addEventListener("scroll", noticeScroll);
const growth = new ResizeObserver(() => (following ? follow() : noticeScroll()));
growth.observe(scroller);
growth.observe(byId("column", HTMLElement));

latest.addEventListener("click", () => {
  scroller.focus();
  follow();
});
