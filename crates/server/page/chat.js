// The chat: what the controls do, and one exchange at a time.

/** @import { Responder, Turn } from "./responder.js" */
/** @import { Attachment, Message } from "./session.js" */
import { withFileName } from "./attachments.js";
import { byId, isDialogOpen, messageOf } from "./dom.js";
import { save, session } from "./session.js";
import { show, viewOf } from "./transcript.js";
import { Tray } from "./tray.js";

/**
 * An exchange under way, with the chat and the draft to go back to if it comes to nothing.
 * @typedef {{ reply: Message, stop: AbortController, before: Message[], typed: string, sent: Attachment[] }} Exchange
 */

const announcer = byId("announcer", HTMLElement);
const draft = byId("draft", HTMLTextAreaElement);
const error = byId("error", HTMLElement);
const model = byId("model", HTMLElement);
const regenerate = byId("regenerate", HTMLButtonElement);
const send = byId("send", HTMLButtonElement);
const settings = byId("settings", HTMLDialogElement);
const system = byId("system", HTMLTextAreaElement);
const temperature = byId("temperature", HTMLInputElement);

/** @type {Responder} */
let responder;
let { messages } = session;
/** @type {Exchange | undefined} */
let exchange;
const tray = new Tray((added, refusals) => {
  announcer.textContent = added.length ? `Attached ${added.join(", ")}` : "";
  error.textContent = refusals.join("\n");
});

/**
 * Brings back the tab's chat, which `answerer` answers from now on.
 * @param {Responder} answerer
 */
export function start(answerer) {
  responder = answerer;
  draft.value ||= session.draft;
  tray.attachments = session.attachments;
  system.value = session.system;
  temperature.value = session.temperature;
  show(messages);
  showControls();
}

/** Names the responder's model once it has loaded, and offers to attach what it takes. */
export function showModel() {
  error.textContent = "";
  connect(null).catch(report);
}

/**
 * Runs before each exchange too, since a server may have been started again with another model.
 * @param {AbortSignal | null} signal
 */
async function connect(signal) {
  const say = (/** @type {string} */ text) => {
    if (model.textContent !== text) model.textContent = text;
  };
  const { name = "", kinds = [] } = (await responder.describe(() => say("Loading the model…"), signal)) ?? {};
  model.title = name;
  // On a phone, an owner or a folder would leave no room for the name.
  say(name.replace(/^.*[/\\](?=.)/, ""));
  tray.offer(kinds);
}

/**
 * Streams a reply to `history`, which becomes the chat.
 * @param {Message[]} history
 * @param {string} typed what this took from the draft
 * @param {Attachment[]} sent and from the tray
 */
async function ask(history, typed, sent) {
  /** @type {Message} */
  const reply = { role: "assistant", content: "" };
  const stop = new AbortController();
  exchange = { reply, stop, before: messages, typed, sent };
  messages = [...history, reply];
  error.textContent = "";
  announcer.textContent = "Waiting for the reply";
  viewOf(reply).update();
  show(messages);
  showControls();
  /** @type {Turn[]} */
  const turns = system.value.trim() ? [{ role: "system", content: system.value }, ...history] : history;
  try {
    await connect(stop.signal);
    const question = { turns, temperature: temperature.value ? temperature.valueAsNumber : undefined };
    for await (const { choices, timings } of responder.answer(question, stop.signal)) {
      if (stop.signal.aborted) break;
      reply.content += choices?.[0]?.delta?.content ?? "";
      const thought = choices?.[0]?.delta?.reasoning_content;
      if (thought) reply.reasoning = (reply.reasoning ?? "") + thought;
      reply.ending ??= choices?.[0]?.finish_reason ?? undefined;
      reply.tokens = timings?.predicted_n ?? reply.tokens;
      reply.tokensPerSecond = timings?.predicted_per_second ?? reply.tokensPerSecond;
      viewOf(reply).update();
    }
  } catch (fault) {
    if (!stop.signal.aborted) report(fault, turns);
  }
  if (!stop.signal.aborted) endExchange();
}

/** The chat and the draft, were the exchange to end now. One that has brought nothing is taken back. */
function outcome() {
  if (!exchange || exchange.reply.content || exchange.reply.reasoning || exchange.reply.ending) {
    return { messages, draft: draft.value, attachments: tray.attachments };
  }
  return {
    messages: exchange.before,
    draft: [exchange.typed, draft.value].filter(Boolean).join("\n\n"),
    attachments: [...exchange.sent, ...tray.attachments],
  };
}

function endExchange() {
  if (!exchange) return;
  const kept = outcome();
  const spoken = viewOf(exchange.reply).finish();
  announcer.textContent = kept.messages === messages ? spoken : "No reply";
  exchange.stop.abort();
  exchange = undefined;
  if (kept.messages !== messages) {
    ({ messages, draft: draft.value, attachments: tray.attachments } = kept);
    show(messages);
  }
  showControls();
}

/** Stops the reply under way, if there is one. */
export function stopExchange() {
  if (exchange?.reply.content || exchange?.reply.reasoning) exchange.reply.ending ??= "stopped";
  endExchange();
}

async function sendDraft() {
  while (tray.reading) {
    await tray.reading;
    // A file was refused, and the message may make no sense without it.
    if (error.textContent) return;
  }
  const typed = draft.value;
  const attachments = tray.attachments.filter(({ url }) => url);
  if (exchange || !(typed.trim() || attachments.length)) return;
  draft.value = "";
  tray.attachments = [];
  ask([...messages, { role: "user", content: typed, attachments }], typed, attachments);
}

function showControls() {
  send.textContent = exchange ? "Stop" : "Send";
  send.classList.toggle("primary", !exchange);
  regenerate.hidden = Boolean(exchange) || !messages.length;
}

/**
 * @param {unknown} fault
 * @param {Turn[]} turns those of the request that met it
 */
function report(fault, turns = []) {
  error.textContent = withFileName(messageOf(fault), turns);
}

/**
 * Whether a key belongs to an input method. Safari ends the composition first, and tells only by the key's code.
 * @param {KeyboardEvent} event
 */
function isComposing(event) {
  return event.isComposing || event.keyCode === 229;
}

byId("composer", HTMLFormElement).addEventListener("submit", (event) => {
  event.preventDefault();
  if (exchange) stopExchange();
  else sendDraft();
});
draft.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || isComposing(event)) return;
  event.preventDefault();
  sendDraft();
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !isComposing(event) && !isDialogOpen()) stopExchange();
});
regenerate.addEventListener("click", () => {
  // This button is about to be hidden, and the focus would be lost with it.
  send.focus();
  ask(messages.slice(0, -1), "", []);
});
byId("new-chat", HTMLButtonElement).addEventListener("click", () => {
  stopExchange();
  messages = [];
  error.textContent = announcer.textContent = "";
  show(messages);
  showControls();
  draft.focus();
});
byId("open-settings", HTMLButtonElement).addEventListener("click", () => settings.showModal());
// Escape closes a dialog without validating its form.
settings.addEventListener("close", () => {
  if (!temperature.validity.valid) temperature.value = "";
});
// A page is hidden before it is reloaded, left, or discarded by a phone.
document.addEventListener("visibilitychange", remember);
window.addEventListener("pagehide", remember);

function remember() {
  save({ ...outcome(), system: system.value, temperature: temperature.value });
}
