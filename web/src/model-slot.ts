// Holds one model at a time, from the start of its load until it is unloaded or its engine dies.

import { following } from "./abort.js";
import { WllamaError } from "./errors.js";
import type { LoadedModel } from "./loaded-model.js";

export class ModelSlot {
  /** Aborting it ends the latest load, or the model that came of it. Calls then reject with its reason. */
  #life: AbortController | undefined;
  #model: LoadedModel | undefined;

  get model(): LoadedModel | undefined {
    return this.#model?.connection.isOpen ? this.#model : undefined;
  }

  /** Throws if there is no model. One whose engine died is still given, since its calls reject with the cause. */
  require(): LoadedModel {
    if (this.#model) return this.#model;
    const cause = this.#isLoading
      ? "the model is still loading; await its load first"
      : "loadModel() is not yet called";
    throw new WllamaError(cause, "model_not_loaded");
  }

  /** After a load that failed or that `signal` stopped, the slot is free. */
  async fill(signal: AbortSignal | undefined, load: (life: AbortSignal) => Promise<LoadedModel>): Promise<void> {
    if (this.model || this.#isLoading) {
      throw new WllamaError("Module is already initialized; call exit() before loading another model", "load_error");
    }
    const life = (this.#life = new AbortController());
    this.#model = undefined;
    try {
      const model = await following(signal, life, () => load(life.signal));
      life.signal.throwIfAborted();
      this.#model = model;
    } catch (cause) {
      life.abort(cause);
      throw cause;
    }
  }

  empty(): void {
    this.#model = undefined;
    this.#life?.abort(new WllamaError("The model was unloaded", "model_not_loaded"));
  }

  get #isLoading(): boolean {
    return !this.#model && this.#life?.signal.aborted === false;
  }
}
