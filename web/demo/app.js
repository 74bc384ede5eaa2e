// The demo: the server's chat page, with a model in this browser and a dialog to choose it.

/** @import { Model, ModelSource } from "chaski" */
import { showModel, start, stopExchange } from "#page/chat.js";
import { byId } from "#page/dom.js";
import { download, listDownloads } from "./downloads.js";
import { modelName } from "./labels.js";
import { LocalModel } from "./local-model.js";
import { showProgress, showStep, work } from "./work.js";

const change = byId("change", HTMLButtonElement);
const chooser = byId("chooser", HTMLDialogElement);
const files = byId("files", HTMLInputElement);
const pick = byId("pick", HTMLButtonElement);

const local = new LocalModel(showThreads);

function openChooser() {
  chooser.showModal();
  listDownloads({ load: loadFromUrl, remove });
}

/** @param {FileList | null} given */
function loadFiles(given) {
  const all = [...(given ?? [])];
  const main = all.find(({ name }) => !/mmproj/i.test(name)) ?? all[0];
  if (main) choose((signal) => load(modelName(main.name), all, signal));
}

/** @param {ModelSource} source */
function loadFromUrl({ url, mmprojUrl }) {
  choose(async (signal) => {
    showStep(`Downloading ${modelName(url)}`);
    const model = await download({ url, mmprojUrl }, { signal, progressCallback: showProgress });
    await load(modelName(url), model, signal);
  });
}

/**
 * @param {string} name
 * @param {File[] | Model} source
 * @param {AbortSignal} signal
 */
async function load(name, source, signal) {
  signal.throwIfAborted();
  showStep(`Loading ${name}`);
  stopExchange();
  const loading = local.load(name, source, signal);
  showModel();
  await loading;
}

/**
 * Goes on to the chat once `job` has loaded a model.
 * @param {(signal: AbortSignal) => Promise<void>} job
 */
async function choose(job) {
  const outcome = await work(job);
  if (outcome === "done") {
    chooser.close();
    byId("draft", HTMLElement).focus();
  } else if (outcome !== "busy") {
    // The chooser may have been closed meanwhile, and its list may have grown.
    openChooser();
  }
}

/** @param {Model} model */
async function remove(model) {
  await work(() => {
    showStep(`Removing ${modelName(model.url)}`);
    return model.remove();
  });
  // The button that had the focus goes with its model.
  pick.focus();
  openChooser();
}

/** @param {number} threads */
function showThreads(threads) {
  const hint = crossOriginIsolated ? "" : " For more, serve this page with COOP and COEP headers.";
  const running = `Running on ${threads} ${threads === 1 ? "thread" : "threads"}.${hint}`;
  byId("running", HTMLElement).textContent = threads ? running : "No model is loaded.";
  change.textContent = threads ? "Change model" : "Choose a model";
}

/**
 * Takes a drop on the chooser, or one of GGUF files anywhere, before the chat can take it for attachments.
 * @param {DragEvent} event
 */
function takeDrop(event) {
  const { types = [], files: dropped = null } = event.dataTransfer ?? {};
  const isModel = [...(dropped ?? [])].some(({ name }) => /\.gguf$/i.test(name));
  if (!types.includes("Files") || !(chooser.open || isModel)) return;
  event.preventDefault();
  event.stopPropagation();
  byId("composer", HTMLElement).classList.remove("target");
  byId("drop-zone", HTMLElement).classList.toggle("target", event.type === "dragover");
  if (event.type !== "drop") return;
  chooser.showModal();
  loadFiles(dropped);
}

for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
  window.addEventListener(type, takeDrop, { capture: true });
}
change.addEventListener("click", openChooser);
pick.addEventListener("click", () => files.click());
files.addEventListener("change", () => {
  loadFiles(files.files);
  // Or picking the same files again would be no change.
  files.value = "";
});
byId("download", HTMLFormElement).addEventListener("submit", (event) => {
  event.preventDefault();
  const entered = (/** @type {string} */ id) => byId(id, HTMLInputElement).value.trim();
  loadFromUrl({ url: entered("model-url"), mmprojUrl: entered("projector-url") || undefined });
});

start(local);
openChooser();
