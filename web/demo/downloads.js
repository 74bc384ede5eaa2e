// The models that this browser has downloaded, and their list.

/** @import { DownloadOptions, Model, ModelSource } from "chaski" */
import { LoggerWithoutDebug, ModelManager, ModelValidationStatus } from "chaski";
import { byId, element } from "#page/dom.js";
import { modelName, size } from "./labels.js";

/** @typedef {Record<"load" | "remove", (model: Model) => void>} Actions */

const manager = new ModelManager({ logger: LoggerWithoutDebug });

/**
 * Fetches what the cache lacks. A download that fails is kept to go on from, and one that is cancelled is not.
 * @param {ModelSource} source
 * @param {DownloadOptions} options
 */
export async function download(source, options) {
  try {
    return await manager.getModelOrDownload(source, options);
  } catch (fault) {
    if (options.signal?.aborted) await discardUnfinished(source);
    throw fault;
  }
}

/** @param {ModelSource} source */
function discardUnfinished({ url, mmprojUrl }) {
  const urls = [...ModelManager.parseModelUrl(url), mmprojUrl];
  return manager.cacheManager.deleteMany(
    (file) => urls.includes(file.metadata.originalURL) && file.size !== file.metadata.originalSize,
  );
}

/** @param {Actions} actions */
export async function listDownloads(actions) {
  // Without storage there are none. Files still load, and a download says why it cannot.
  const models = await manager.getModels({ includeInvalid: true }).catch(() => []);
  models.sort((a, b) => modelName(a.url).localeCompare(modelName(b.url)));
  byId("saved", HTMLElement).hidden = !models.length;
  const list = byId("saved-list", HTMLElement);
  // The old list was in use while the storage was read.
  const focused = list.querySelector("button:focus")?.ariaLabel;
  list.replaceChildren(...models.map((model) => item(model, actions)));
  [...list.querySelectorAll("button")].find(({ ariaLabel }) => ariaLabel === focused)?.focus();
}

/**
 * @param {Model} model
 * @param {Actions} actions
 */
function item(model, { load, remove }) {
  const name = modelName(model.url);
  const isWhole = model.validate() === ModelValidationStatus.VALID;
  const facts = [size(model.size), model.mmprojUrl && "with a projector", !isWhole && "incomplete"].filter(Boolean);
  return element("li", {}, [
    element("div", { title: model.url }, [name, element("small", {}, [facts.join(" · ")])]),
    element("button", { className: "load", ariaLabel: `Load ${name}`, onclick: () => load(model) }, ["Load"]),
    element("button", { ariaLabel: `Remove ${name}`, onclick: () => remove(model) }, ["Remove"]),
  ]);
}
