// Embedding and reranking.

import type { ChatCompletionMessageImage, ChatCompletionMessageText } from "./chat.js";

export interface EmbeddingCreateParams {
  input: EmbeddingInput;
  /** The p of the p-norm that becomes 1; 2 by default. 0 scales to 16-bit integers' range, and -1 does nothing. */
  embd_normalize?: number;
  encoding_format?: "float" | "base64";
  /** Repeated in the answer. */
  model?: string;
}

/** A text, its token ids or its parts make one vector. A list of any of those makes a vector for each. */
export type EmbeddingInput = string | number[] | EmbeddingContent[] | string[] | number[][] | EmbeddingContent[][];

export type EmbeddingContent = ChatCompletionMessageText | ChatCompletionMessageImage;

export interface CreateEmbeddingResponse {
  object: "list";
  model: string;
  data: Embedding[];
  usage: EmbeddingUsage;
}

export interface Embedding {
  object: "embedding";
  index: number;
  /** With `encoding_format: "base64"`, a string of little-endian 32-bit floats. */
  embedding: number[] | string;
}

export interface EmbeddingUsage {
  prompt_tokens: number;
  total_tokens: number;
}

export interface RerankParams {
  query: string;
  documents: string[];
  /** Gives only the best. */
  top_n?: number;
}

export interface RerankResponse {
  object: "list";
  model: string;
  /** The best come first. */
  results: RerankResult[];
  usage: RerankUsage;
}

export interface RerankResult {
  /** The document's place in the request. */
  index: number;
  relevance_score: number;
}

export type RerankUsage = EmbeddingUsage;
