// Chats, in OpenAI's shape, except that images and audio are given as bytes.

import type {
  ChunkFigures,
  Envelope,
  FinishReason,
  GenerationParams,
  SamplingParams,
  WholeFigures,
} from "./generation.js";
import type { Loose } from "./loose.js";

interface ChatFields extends GenerationParams {
  messages: ChatCompletionMessage[];
  /** Variables for the chat template, such as `enable_thinking`. */
  chat_template_kwargs?: Record<string, Loose>;
  response_format?: {
    type: "text" | "json_object" | "json_schema";
    json_schema?: { name: string; schema: unknown; strict?: boolean };
  };
  /** What the model may call. A call's arguments are held to its tool's `parameters`. */
  tools?: ChatCompletionTool[];
  tool_choice?: ChatCompletionToolChoice;
  /** Whether a reply may have several calls; by default it may if the model's template writes several. */
  parallel_tool_calls?: boolean;
  /** Such as `low` or `high`; `none` turns thinking off. */
  reasoning_effort?: string;
  reasoning_format?: "none" | "auto" | "deepseek" | "deepseek-legacy";
  /** The most tokens of reasoning. */
  reasoning_budget_tokens?: number;
  /** What the model is made to think last when its budget is spent. */
  reasoning_budget_message?: string;
  /** Whether the reply goes on with a last message of the assistant; by default it does. */
  continue_final_message?: boolean;
  /** Gives the whole reply as content, as the model wrote it. */
  skip_chat_parsing?: boolean;
  logprobs?: boolean;
  top_logprobs?: number;
  /** False computes the whole prompt again. The reply is the same. */
  cache_prompt?: boolean;
  timings_per_token?: boolean;
  /** No effect. */
  return_tokens?: boolean;
}

export type ChatCompletionParams = ChatFields & SamplingParams;

export type ChatCompletionMessage =
  ChatCompletionSystemMessage | ChatCompletionUserMessage | ChatCompletionAssistantMessage | ChatCompletionToolMessage;

export interface WllamaChatMessage {
  role: "system" | "user" | "assistant";
  content: string;
}

export interface ChatCompletionSystemMessage {
  role: "system";
  name?: string;
  content: string;
}

export interface ChatCompletionUserMessage {
  role: "user";
  name?: string;
  content: string | ChatCompletionMessageContent[];
}

export interface ChatCompletionAssistantMessage {
  role: "assistant";
  name?: string;
  content?: string | null;
  reasoning_content?: string;
  tool_calls?: ChatCompletionToolCall[];
}

export interface ChatCompletionToolMessage {
  role: "tool";
  tool_call_id: string;
  content: string;
}

export type ChatCompletionMessageContent =
  ChatCompletionMessageText | ChatCompletionMessageImage | ChatCompletionMessageAudio;

export interface ChatCompletionMessageText {
  type: "text";
  text: string;
}

export interface ChatCompletionMessageImage {
  type: "image";
  /** A whole file, such as a JPEG or a PNG. */
  data: ArrayBuffer;
}

export interface ChatCompletionMessageAudio {
  type: "audio";
  /** A whole file, such as a WAV or an MP3. */
  data: ArrayBuffer;
}

export interface ChatCompletionTool {
  type: "function";
  function: ChatCompletionToolFunction;
}

export interface ChatCompletionToolFunction {
  name: string;
  description?: string;
  strict?: boolean;
  parameters?: ChatCompletionToolFunctionParameters;
}

export interface ChatCompletionToolFunctionParameters {
  type: "object";
  properties: Record<string, { type: string; description?: string; enum?: string[]; [keyword: string]: unknown }>;
  required?: string[];
  additionalProperties?: boolean;
}

export type ChatCompletionToolChoice = "auto" | "none" | "required" | { type: "function"; function: { name: string } };

export interface ChatCompletionToolCall {
  id: string;
  type: "function";
  /** `arguments` is JSON. */
  function: { name: string; arguments: string };
}

export interface ChatCompletionResponse extends Envelope<"chat.completion", ChatCompletionChoice>, WholeFigures {
  service_tier?: string;
}

export interface ChatCompletionChunk
  extends Envelope<"chat.completion.chunk", ChatCompletionChunkChoice>, ChunkFigures {}

interface Choice {
  index: number;
  logprobs: ChatCompletionChoiceLogprobs | null;
  finish_reason: FinishReason | "tool_calls";
}

export interface ChatCompletionChoice extends Choice {
  message: ChatCompletionAssistantMessage;
}

export interface ChatCompletionChunkChoice extends Choice {
  delta: ChatCompletionChunkDelta;
}

export interface ChatCompletionChunkDelta {
  role?: "assistant";
  content?: string | null;
  reasoning_content?: string;
  refusal?: string | null;
  tool_calls?: { index: number; id?: string; type?: "function"; function?: { name?: string; arguments?: string } }[];
}

export interface ChatCompletionChoiceLogprobs {
  content: ChatCompletionLogprobsContent[] | null;
  refusal: ChatCompletionLogprobsContent[] | null;
}

export interface ChatCompletionLogprobsContent extends ChatCompletionLogprob {
  top_logprobs: ChatCompletionLogprob[];
}

export interface ChatCompletionLogprob {
  token: string;
  bytes: number[] | null;
  logprob: number;
}
