// The files that will go with the draft, and the ways to add them: the button, paste and drop.

/** @import { Attachment } from "./session.js" */
import { kindOf, preview, read } from "./attachments.js";
import { byId, element, isDialogOpen, messageOf } from "./dom.js";

const NOUNS = { image: "images", audio: "audio" };
/** With the formats named, a phone converts its HEIC photos as they are picked. */
const ACCEPTED = {
  image: "image/jpeg,image/png,image/webp,image/gif,image/bmp",
  audio: "audio/*,.wav,.mp3,.flac,.ogg,.m4a",
};

const button = byId("attach", HTMLButtonElement);
const composer = byId("composer", HTMLFormElement);
const draft = byId("draft", HTMLTextAreaElement);
const list = byId("tray", HTMLElement);
const picker = byId("picker", HTMLInputElement);

export class Tray {
  /** @type {Attachment[]} */
  #attachments = [];
  /**
   * Until the model has loaded, anything may be attached.
   * @type {Attachment["kind"][]}
   */
  #kinds = ["image", "audio"];
  #onAdded;
  /**
   * Set while files are being read.
   * @type {Promise<void> | undefined}
   */
  reading;

  /** @param {(added: string[], refusals: string[]) => void} onAdded */
  constructor(onAdded) {
    this.#onAdded = onAdded;
    button.addEventListener("click", () => picker.click());
    picker.addEventListener("change", () => {
      this.#add(picker.files);
      // Or picking the same file again would be no change.
      picker.value = "";
      draft.focus();
    });
    document.addEventListener("paste", (event) => {
      const { files, types = [] } = event.clipboardData ?? {};
      // Office programs put a picture of the copied text beside it.
      const isText = types.includes("text/plain") && types.includes("text/html");
      if (!files?.length || isText || isDialogOpen()) return;
      event.preventDefault();
      this.#add(files);
    });
    for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
      document.addEventListener(type, (event) => {
        if (!event.dataTransfer?.types.includes("Files")) return;
        // Or the browser would leave the chat to show the file.
        event.preventDefault();
        composer.classList.toggle("target", type === "dragover" && this.#kinds.length > 0);
        if (type === "drop") this.#add(event.dataTransfer.files);
      });
    }
  }

  get attachments() {
    return this.#attachments;
  }

  set attachments(attachments) {
    this.#attachments = attachments;
    list.replaceChildren(...attachments.map((attachment) => this.#item(attachment)));
  }

  /** @param {Attachment["kind"][]} kinds what the model takes */
  offer(kinds) {
    this.#kinds = kinds;
    button.hidden = !kinds.length;
    button.title = button.ariaLabel = `Attach ${this.#nouns("or")}`;
    picker.accept = kinds.map((kind) => ACCEPTED[kind]).join();
  }

  /** @param {string} conjunction */
  #nouns(conjunction) {
    return this.#kinds.map((kind) => NOUNS[kind]).join(` ${conjunction} `);
  }

  /**
   * Files take turns, so that they keep their order whatever their sizes.
   * @param {FileList | null} given
   */
  #add(given) {
    const files = [...(given ?? [])];
    const reading = Promise.resolve(this.reading).then(async () => {
      const added = [];
      const refusals = [];
      for (const file of files) {
        try {
          const attachment = await this.#attachment(file);
          this.#attachments = [...this.#attachments, attachment];
          list.append(this.#item(attachment));
          added.push(file.name);
        } catch (fault) {
          refusals.push(`“${file.name}” was not attached. ${messageOf(fault)}`);
        }
      }
      if (this.reading === reading) this.reading = undefined;
      this.#onAdded(added, refusals);
    });
    this.reading = reading;
  }

  /** @param {File} file */
  async #attachment(file) {
    if (!this.#kinds.length) throw new Error("This model takes only text.");
    const kind = await kindOf(file);
    if (!kind || !this.#kinds.includes(kind)) throw new Error(`This model takes only ${this.#nouns("and")} as files.`);
    return { kind, name: file.name, url: await read(file) };
  }

  /** @param {Attachment} attachment */
  #item(attachment) {
    const item = preview(attachment);
    const remove = element("button", { type: "button", ariaLabel: `Remove ${attachment.name}` }, ["×"]);
    remove.addEventListener("click", () => {
      this.#attachments = this.#attachments.filter((other) => other !== attachment);
      item.remove();
      draft.focus();
    });
    item.append(remove);
    return item;
  }
}
