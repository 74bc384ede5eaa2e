/* eslint-disable @typescript-eslint/require-await -- `async` makes each refusal a rejection, as callers expect. */

import type { AssetsPathConfig, WllamaCompat, WllamaConfig } from "./config.js";
import { deliver } from "./delivery.js";
import { WllamaError } from "./errors.js";
import { LoadedModel } from "./loaded-model.js";
import type { WllamaLogger } from "./logger.js";
import { sortFiles } from "./model-files.js";
import { ModelSlot } from "./model-slot.js";
import { testOps } from "./op-tests.js";
import { CacheManager, getHFModelSource, Model, ModelManager } from "./storage/index.js";
import type { DownloadOptions, HuggingFaceParams, ModelSource } from "./storage/index.js";
import type { ChatCompletionChunk, ChatCompletionParams, ChatCompletionResponse } from "./types/chat.js";
import type { RawCompletionChunk, RawCompletionParams, RawCompletionResponse } from "./types/completion.js";
import type { StreamParams } from "./types/generation.js";
import type { LoadedContextInfo, LoadParams, ModelMetadata } from "./types/load.js";
import type { Loose } from "./types/loose.js";
import type * as Retrieval from "./types/retrieval.js";
import type { TranscriptionChunk, TranscriptionParams, TranscriptionResponse } from "./types/transcription.js";
import type * as Unsupported from "./types/unsupported.js";
import { unsupported, type WllamaRealtimeSession } from "./unsupported.js";
import { VERSION } from "./version.js";

type DownloadAndLoadParams = LoadParams & DownloadOptions & { useCache?: boolean };
type Whole = { stream?: false };
type Streamed = { stream: true };

const NO_TOKEN = -1;

/** Runs one model at a time in a Web Worker. Calls that overlap are answered in the order they were made. */
export class Wllama {
  cacheManager: CacheManager;
  modelManager: ModelManager;
  private readonly config: WllamaConfig & { logger: WllamaLogger };
  private readonly slot = new ModelSlot();

  /** `paths` is where wllama's wasm was; leave it out. To host chaski's wasm elsewhere, set `config.wasm`. */
  constructor(paths?: Partial<AssetsPathConfig>, config: WllamaConfig = {}) {
    const { logger = console, parallelDownloads, allowOffline } = config;
    this.config = { ...config, logger };
    this.cacheManager = config.cacheManager ?? config.modelManager?.cacheManager ?? new CacheManager();
    this.modelManager =
      config.modelManager ??
      new ModelManager({ cacheManager: this.cacheManager, logger, parallelDownloads, allowOffline });
    if (Object.values(paths ?? {}).some(Boolean)) {
      logger.warn(
        "chaski finds its own wasm, and ignores the paths given to new Wllama(); remove them, or set config.wasm",
      );
    }
  }

  /**
   * No `#field` can be read through a proxy. So this class has none, and the tag keeps Vue from wrapping its parts.
   * @internal
   */
  get [Symbol.toStringTag](): string {
    return "Wllama";
  }

  /** chaski's version, since it has no libllama. */
  static getLibllamaVersion(): string {
    return `chaski-${VERSION}`;
  }

  /** Loads a GGUF file, or the parts of a split one, with its projector and adapters, in any order. */
  async loadModel(blobsOrModel: Blob[] | Model, params: LoadParams = {}): Promise<void> {
    return this.load(params, async () => (blobsOrModel instanceof Model ? blobsOrModel.open() : [...blobsOrModel]));
  }

  /** Loads a model from the cache, after downloading it if need be. For a split model, give its first part. */
  async loadModelFromUrl(source: ModelSource | string, params: DownloadAndLoadParams = {}): Promise<void> {
    return this.load(params, (signal) => this.download(source, { ...params, signal }));
  }

  /** The same for a model in a Hugging Face repository. */
  async loadModelFromHF(model: HuggingFaceParams, params: DownloadAndLoadParams = {}): Promise<void> {
    return this.load(params, async (signal) => {
      const options = { ...params, signal, cacheManager: this.modelManager.cacheManager };
      return this.download(await getHFModelSource(model, options), options);
    });
  }

  /** Unloads the model or stops its load, and frees its memory. Unfinished calls reject. */
  async exit(): Promise<void> {
    this.slot.empty();
  }

  /** Replies to a chat: whole, or with `stream` through `onData` or an iterator. */
  createChatCompletion(options: ChatCompletionParams & Whole): Promise<ChatCompletionResponse>;
  createChatCompletion(options: ChatCompletionParams & StreamParams<ChatCompletionChunk>): Promise<void>;
  createChatCompletion(options: ChatCompletionParams & Streamed): Promise<AsyncIterable<ChatCompletionChunk>>;
  createChatCompletion(options: ChatCompletionParams): Promise<unknown> {
    return deliver(options, this.config.logger, (sink) => this.slot.require().chat(options, sink));
  }

  /** Continues a text, in the same three ways. */
  createCompletion(options: RawCompletionParams & Whole): Promise<RawCompletionResponse>;
  createCompletion(options: RawCompletionParams & StreamParams<RawCompletionChunk>): Promise<void>;
  createCompletion(options: RawCompletionParams & Streamed): Promise<AsyncIterable<RawCompletionChunk>>;
  createCompletion(options: RawCompletionParams): Promise<unknown> {
    return deliver(options, this.config.logger, (sink) => this.slot.require().complete(options, sink));
  }

  /** Asks a chat model that takes audio to write down a recording, in the same three ways. */
  createTranscription(options: TranscriptionParams & Whole): Promise<TranscriptionResponse>;
  createTranscription(options: TranscriptionParams & StreamParams<TranscriptionChunk>): Promise<void>;
  createTranscription(options: TranscriptionParams & Streamed): Promise<AsyncIterable<TranscriptionChunk>>;
  createTranscription(options: TranscriptionParams): Promise<unknown> {
    return deliver(options, this.config.logger, (sink) => this.slot.require().transcribe(options, sink));
  }

  /** Needs a load with `embeddings: true`. */
  async createEmbedding(options: Retrieval.EmbeddingCreateParams): Promise<Retrieval.CreateEmbeddingResponse> {
    return this.slot.require().embed(options);
  }

  /** Orders documents by how well they answer a query. Needs `embeddings: true` and `pooling_type: "rank"`. */
  async createRerank(options: Retrieval.RerankParams): Promise<Retrieval.RerankResponse> {
    return this.slot.require().rerank(options);
  }

  /** Always rejects. */
  createSpeech(options: Unsupported.SpeechParams & Whole): Promise<Unsupported.SpeechResponse>;
  createSpeech(options: Unsupported.SpeechParams & Streamed): Promise<AsyncIterable<Unsupported.SpeechChunk>>;
  createSpeech(): Promise<unknown> {
    return unsupported("speech", "use the browser's speechSynthesis");
  }

  /** Always rejects. */
  createRealtimeSession(options?: Unsupported.RealtimeSessionParams): Promise<WllamaRealtimeSession>;
  createRealtimeSession(): Promise<unknown> {
    return unsupported("realtime sessions", "give whole recordings to createTranscription()");
  }

  /** Always rejects. */
  createSystemOne(options: Unsupported.SystemOneParams): Promise<Unsupported.SystemOneResponse>;
  createSystemOne(): Promise<unknown> {
    return unsupported("System One", "ask createChatCompletion() with a JSON schema");
  }

  /** Checks the kernels against the reference interpreter, on one thread. It takes `--device` and `-o`. */
  testBackendOps(args: string[] = []): Promise<{ retcode: number; success: boolean }> {
    return testOps(this.config, args);
  }

  isModelLoaded(): boolean {
    return this.slot.model !== undefined;
  }

  // Without a model, the tokens are -1.

  getBOS(): number {
    return this.slot.model?.info.token_bos ?? NO_TOKEN;
  }

  getEOS(): number {
    return this.slot.model?.info.token_eos ?? NO_TOKEN;
  }

  getEOT(): number {
    return this.slot.model?.info.token_eot ?? NO_TOKEN;
  }

  getDecoderStartToken(): number {
    return this.slot.model?.info.token_decoder_start ?? NO_TOKEN;
  }

  /** Whether the token ends a reply. */
  isTokenEOG(token: number): boolean {
    return [this.getEOS(), this.getEOT(), ...(this.slot.model?.info.list_tokens_eog ?? [])].includes(token);
  }

  // Without a model, these throw.

  getLoadedContextInfo(): LoadedContextInfo {
    return structuredClone(this.info);
  }

  getModelMetadata(): ModelMetadata {
    const { n_vocab: nVocab, n_ctx_train: nCtxTrain, n_embd: nEmbd, n_layer: nLayer, metadata } = this.info;
    return { hparams: { nVocab, nCtxTrain, nEmbd, nLayer }, meta: { ...metadata } };
  }

  getChatTemplate(): string | null {
    return this.info.metadata["tokenizer.chat_template"] ?? null;
  }

  getNumThreads(): number {
    return this.slot.require().connection.threads;
  }

  isMultithread(): boolean {
    return this.getNumThreads() > 1;
  }

  isEncoderDecoderArchitecture(): boolean {
    return this.info.has_encoder;
  }

  mustAddBosToken(): boolean {
    return this.info.add_bos_token;
  }

  mustAddEosToken(): boolean {
    return this.info.add_eos_token;
  }

  supportInputModality(modality: "image" | "audio"): boolean {
    const info = this.info;
    if (modality === "image" || modality === "audio") return info[`has_${modality}_input`];
    throw new WllamaError(`Unsupported modality: ${String(modality)}; ask for "image" or "audio"`);
  }

  /** The version, the threads and the context, for a bug report. */
  async _getDebugInfo(): Promise<Loose> {
    return { version: VERSION, threads: this.getNumThreads(), ...this.getLoadedContextInfo() };
  }

  /** Whether the browser has WebGPU. It may still lack an adapter. */
  isSupportWebGPU(): boolean {
    return typeof navigator === "object" && Boolean(navigator.gpu);
  }

  /** Does nothing, since one build serves every browser. */
  setCompat(compat: WllamaCompat | null | "default", mode?: "safari" | "firefox_safari"): void;
  setCompat(): void {}

  /** `wasmPath` is the engine of `config.wasm`, or empty if chaski finds its own. */
  getWorkerResources(): { wasmPath: string; compat: boolean } {
    return { wasmPath: String(this.config.wasm?.engine ?? ""), compat: false };
  }

  private get info(): LoadedContextInfo {
    return this.slot.require().info;
  }

  private load({ signal, ...params }: DownloadAndLoadParams, open: (signal: AbortSignal) => Promise<Blob[]>): Promise<void> {
    return this.slot.fill(signal, async (life) => {
      const files = await sortFiles(await open(life), params, (url) => this.download(url, { ...params, signal: life }));
      return LoadedModel.load(life, this.config, files, params);
    });
  }

  private async download(source: ModelSource | string, params: DownloadAndLoadParams): Promise<Blob[]> {
    const fetch = (params.useCache ?? true) ? "getModelOrDownload" : "downloadModel";
    const model = await this.modelManager[fetch](typeof source === "string" ? { url: source } : source, params);
    return model.open();
  }
}
