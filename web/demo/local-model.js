// A model that answers the chat from within this browser.

/** @import { ChatCompletionMessage, Model } from "chaski" */
/** @import { Question, Responder } from "#page/responder.js" */
/** @import { Attachment } from "#page/session.js" */
import { LoggerWithoutDebug, Wllama } from "chaski";
import { contentOf } from "#page/attachments.js";
import { messageOf } from "#page/dom.js";

/** The model's own context, whose memory is taken as it fills. wllama's default has no room for one photo. */
const PARAMS = { n_ctx: 0 };
const MEDIA = /** @type {const} */ (["image", "audio"]);

/** @implements {Responder} */
export class LocalModel {
  #wllama = new Wllama({}, { logger: LoggerWithoutDebug });
  #name = "";
  /** @type {Promise<void> | undefined} */
  #loading;
  #onThreads;

  /** @param {(threads: number) => void} onThreads told how many run the model, or 0 without one */
  constructor(onThreads) {
    this.#onThreads = onThreads;
  }

  /**
   * Any model before it goes first, since there may be no memory for both.
   * @param {string} name
   * @param {File[] | Model} source
   * @param {AbortSignal} signal
   */
  load(name, source, signal) {
    signal.addEventListener("abort", () => this.#wllama.exit());
    this.#name = name;
    this.#loading = this.#wllama
      .exit()
      .then(() => this.#wllama.loadModel(source, PARAMS))
      .finally(() => (this.#loading = undefined));
    return this.#loading;
  }

  /** @param {() => void} onLoading */
  async describe(onLoading) {
    if (this.#loading) onLoading();
    // Whoever began the load reports its failure.
    await this.#loading?.catch(() => {});
    const isLoaded = this.#wllama.isModelLoaded();
    this.#onThreads(isLoaded ? this.#wllama.getNumThreads() : 0);
    if (!isLoaded) return undefined;
    return { name: this.#name, kinds: MEDIA.filter((kind) => this.#wllama.supportInputModality(kind)) };
  }

  /**
   * @param {Question} question
   * @param {AbortSignal} abortSignal
   */
  async *answer({ turns, temperature }, abortSignal) {
    if (!this.#wllama.isModelLoaded()) throw new Error("No model is loaded. Choose one, and send this again.");
    // The chat may have begun with another model.
    const files = turns.flatMap(({ attachments = [] }) => attachments);
    const unfit = files.find(({ kind, url }) => url && !this.#wllama.supportInputModality(kind));
    if (unfit) throw new Error(`This model cannot take “${unfit.name}”. Change the model, or start a new chat.`);
    const messages = turns.map(
      (turn) => /** @type {ChatCompletionMessage} */ ({ role: turn.role, content: contentOf(turn, part) }),
    );
    const options = { messages, temperature, abortSignal, timings_per_token: true };
    try {
      yield* await this.#wllama.createChatCompletion({ ...options, stream: true });
    } catch (cause) {
      // The package advises a programmer, who can choose the context's size.
      const advice = "\nShorten the message, or start a new chat.";
      throw new Error(messageOf(cause).replace(/;[^;]*raise n_ctx$/, advice), { cause });
    }
  }
}

/**
 * @param {Attachment["kind"]} type
 * @param {string} url a data URL
 */
function part(type, url) {
  const bytes = atob(url.slice(url.indexOf(",") + 1));
  const data = new Uint8Array(bytes.length).map((_, index) => bytes.charCodeAt(index));
  return { type, data: data.buffer };
}
