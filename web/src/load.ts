// A load's parameters as `load_req`, and `load_res` as what the getters give.

import type { Message } from "./connection.js";
import { messageOf, WllamaError } from "./errors.js";
import { encode } from "./glue/codec.js";
import { MESSAGES } from "./glue/messages.js";
import { LogLevel } from "./logger.js";
import type { ModelFiles } from "./model-files.js";
import type { GpuWish } from "./runtime/adapter.js";
import type { LoadedContextInfo, LoadParams } from "./types/load.js";

const DEFAULT_CONTEXT = 1024;
const FITTING_LAYERS = -1;
const MAX_INT = 2 ** 31 - 1;
/** What every audio encoder hears. */
const AUDIO_RATE = 16_000;

/** Half, since logical cores often share a physical one. */
export function defaultThreads(): number {
  return Math.floor(navigator.hardwareConcurrency / 2);
}

export function gpuWish(params: LoadParams): GpuWish {
  const layers = coerced(params).n_gpu_layers ?? FITTING_LAYERS;
  return layers > 0 ? "any" : layers < 0 ? "real" : "none";
}

/** Most parameters have the name of their field, and the codec takes only the fields that it knows. */
export function loadRequest(given: LoadParams, files: ModelFiles, threads: number): Uint8Array {
  const params = coerced(given);
  const { kv_overrides } = params;
  const { parts, projector, adapters, draft } = files;
  try {
    return encode({
      ...params,
      _name: "load_req",
      model_paths: parts,
      mmproj_path: projector,
      use_mmap: false,
      use_mlock: false,
      n_ctx: params.n_ctx ?? DEFAULT_CONTEXT,
      n_ctx_auto: false,
      n_threads: threads,
      n_gpu_layers: params.n_gpu_layers ?? FITTING_LAYERS,
      log_level: params.log_level ?? LogLevel.INFO,
      kv_overrides_keys: kv_overrides && Object.keys(kv_overrides),
      kv_overrides_vals: kv_overrides && Object.values(kv_overrides),
      lora_paths: adapters.map(({ name }) => name),
      lora_scales: adapters.map(({ scale }) => Number(scale)),
      spec_draft_model: draft,
    });
  } catch (cause) {
    throw new WllamaError(messageOf(cause), "load_error");
  }
}

/** wllama takes "512" from a form, 512.5, Infinity or 1 for true, so its users' programs give them. */
function coerced(params: LoadParams): LoadParams {
  const values: Record<string, unknown> = { ...params };
  for (const [name, type] of MESSAGES.load_req) {
    const value = values[name];
    if (value === undefined || value === null) continue;
    if (type === "bool") values[name] = Boolean(value);
    if (type === "float" && !Number.isNaN(Number(value))) values[name] = Number(value);
    if (type === "int") values[name] = Math.trunc(Math.min(Number(value), MAX_INT));
  }
  return values;
}

export function contextInfo(loaded: Message<"load_res">): LoadedContextInfo {
  return {
    ...loaded,
    metadata: Object.fromEntries(loaded.metadata_key.map((key, index) => [key, loaded.metadata_val[index] ?? ""])),
    has_chat: true,
    audio_input_rate: loaded.has_audio_input ? AUDIO_RATE : 0,
    has_audio_output: false,
    has_audio_stream: false,
    has_live_asr: false,
    audio_output_rate: 0,
    audio_voices: [],
  };
}
