// A model in a running engine, and the calls that it answers.

import type { WllamaConfig } from "./config.js";
import { Connection } from "./connection.js";
import { collect, whole } from "./delivery.js";
import { WllamaError } from "./errors.js";
import { Jobs, type Sink } from "./jobs.js";
import { contextInfo, defaultThreads, gpuWish, loadRequest } from "./load.js";
import type { ModelFiles } from "./model-files.js";
import { chatRequest, completionRequest, embeddingRequest, type Presets, rerankRequests } from "./requests.js";
import { asChat, fromChat } from "./transcription.js";
import type { ChatCompletionChunk, ChatCompletionParams, ChatCompletionResponse } from "./types/chat.js";
import type { RawCompletionChunk, RawCompletionParams, RawCompletionResponse } from "./types/completion.js";
import type { LoadedContextInfo, LoadParams } from "./types/load.js";
import type {
  CreateEmbeddingResponse,
  EmbeddingCreateParams,
  RerankParams,
  RerankResponse,
} from "./types/retrieval.js";
import type { TranscriptionChunk, TranscriptionParams } from "./types/transcription.js";

type Abortable = { abortSignal?: AbortSignal };

export class LoadedModel {
  readonly connection: Connection;
  readonly info: LoadedContextInfo;
  readonly #params: LoadParams & Presets;
  readonly #jobs: Jobs;

  private constructor(connection: Connection, info: LoadedContextInfo, params: LoadParams & Presets) {
    this.connection = connection;
    this.info = info;
    this.#params = params;
    this.#jobs = new Jobs(connection);
  }

  /** Its engine runs until `life` is aborted, even if this fails. */
  static async load(life: AbortSignal, config: WllamaConfig, sorted: ModelFiles, params: LoadParams) {
    const connection = await Connection.open(life, config, {
      threads: params.n_threads ?? defaultThreads(),
      files: sorted.files,
      decodesMedia: sorted.projector !== undefined,
      gpu: gpuWish(params),
    });
    const loaded = await connection.ask(loadRequest(params, sorted, connection.threads), "load_res", "load_error");
    return new LoadedModel(connection, contextInfo(loaded), { ...params, marker: loaded.media_marker });
  }

  chat(options: ChatCompletionParams, sink: Sink<ChatCompletionResponse | ChatCompletionChunk>): Promise<void> {
    return this.#jobs.run([chatRequest(options, this.#params)], sink);
  }

  complete(options: RawCompletionParams, sink: Sink<RawCompletionResponse | RawCompletionChunk>): Promise<void> {
    return this.#jobs.run([completionRequest(options, this.#params)], sink);
  }

  transcribe(options: TranscriptionParams, sink: Sink<TranscriptionChunk>): Promise<void> {
    if (!this.info.has_audio_input) {
      const advice = "load a model that hears, with its projector";
      throw new WllamaError(`Audio input is not supported by the loaded model; ${advice}`, "inference_error");
    }
    return this.chat(asChat(options), fromChat(sink));
  }

  embed(options: EmbeddingCreateParams & Abortable): Promise<CreateEmbeddingResponse> {
    if (!this.#params.embeddings) throw new WllamaError("Embeddings is not enabled; load with embeddings: true");
    return whole(options.abortSignal, (sink) => this.#jobs.run([embeddingRequest(options, this.#params)], sink));
  }

  async rerank(options: RerankParams & Abortable): Promise<RerankResponse> {
    if (!this.#params.embeddings || this.#params.pooling_type !== "rank") {
      throw new WllamaError('Rerank is not enabled; load with embeddings: true and pooling_type: "rank"');
    }
    const { abortSignal, top_n } = options;
    const scores = await collect<{ score: number; tokens_evaluated: number }>(abortSignal, (sink) =>
      this.#jobs.run(rerankRequests(options), sink),
    );
    const tokens = scores.reduce((sum, { tokens_evaluated }) => sum + tokens_evaluated, 0);
    const results = scores.map(({ score }, index) => ({ index, relevance_score: score }));
    return {
      object: "list",
      model: this.info.metadata["general.name"] ?? "",
      results: results.sort((a, b) => b.relevance_score - a.relevance_score).slice(0, top_n ?? Infinity),
      usage: { prompt_tokens: tokens, total_tokens: tokens },
    };
  }
}
