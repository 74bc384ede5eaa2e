// The chooser's one job at a time: its progress, its Cancel button and its failure.

import { byId, messageOf } from "#page/dom.js";
import { size } from "./labels.js";

const amount = byId("amount", HTMLElement);
const cancel = byId("cancel", HTMLButtonElement);
const error = byId("chooser-error", HTMLElement);
const panel = byId("work", HTMLElement);
const progress = byId("progress", HTMLProgressElement);
const sources = byId("sources", HTMLElement);
const step = byId("step", HTMLElement);

/**
 * Runs a job, unless another is under way.
 * @param {(signal: AbortSignal) => Promise<void>} job
 * @returns {Promise<"done" | "failed" | "cancelled" | "busy">}
 */
export async function work(job) {
  if (sources.inert) return "busy";
  const stop = new AbortController();
  const origin = document.activeElement;
  error.textContent = "";
  sources.inert = true;
  panel.hidden = false;
  cancel.onclick = () => stop.abort();
  cancel.focus();
  try {
    await job(stop.signal);
    return "done";
  } catch (fault) {
    if (stop.signal.aborted) return "cancelled";
    error.textContent = messageOf(fault);
    return "failed";
  } finally {
    sources.inert = false;
    if (document.activeElement === cancel && origin instanceof HTMLElement) origin.focus();
    panel.hidden = true;
  }
}

/** @param {string} text what the job does from now on */
export function showStep(text) {
  step.textContent = text;
  amount.textContent = "";
  progress.removeAttribute("value");
}

/** @param {{ loaded: number, total: number }} bytes */
export function showProgress({ loaded, total }) {
  // Where a server gives no length, the total is what has come so far.
  const isKnown = total > loaded;
  amount.textContent = isKnown ? `${size(loaded)} of ${size(total)}` : size(loaded);
  if (isKnown) progress.value = loaded / total;
}
