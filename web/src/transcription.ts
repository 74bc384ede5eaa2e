// Transcription, as a chat with a model that takes audio.

import type { Sink } from "./jobs.js";
import type { ChatCompletionChunk, ChatCompletionParams, ChatCompletionResponse } from "./types/chat.js";
import type { TranscriptionChunk, TranscriptionParams } from "./types/transcription.js";

/** llama-server asks in these words too, so that a model says the same there and here. */
const USUAL_PROMPT = "Transcribe audio to text";

export function asChat({ file, prompt, language, ...settings }: TranscriptionParams): ChatCompletionParams {
  const text = (prompt || USUAL_PROMPT) + (language ? ` (language: ${language})` : "");
  const body = { ...settings, stream_options: { include_usage: true } };
  return {
    ...body,
    messages: [
      {
        role: "user",
        content: [
          { type: "text", text },
          { type: "audio", data: file },
        ],
      },
    ],
  };
}

/** Takes the chat's answer or its chunks. The usage comes last in both. */
export function fromChat(sink: Sink<TranscriptionChunk>): Sink<ChatCompletionResponse | ChatCompletionChunk> {
  let text = "";
  return {
    signal: sink.signal,
    take({ choices: [choice], usage }) {
      const said = (choice && ("delta" in choice ? choice.delta : choice.message).content) ?? "";
      text += said;
      if (usage) {
        const { prompt_tokens: input_tokens, completion_tokens: output_tokens, total_tokens } = usage;
        const counts = { input_tokens, output_tokens, total_tokens };
        sink.take({ type: "transcript.text.done", text, usage: { type: "tokens", ...counts } });
      } else if (said) {
        sink.take({ type: "transcript.text.delta", delta: said });
      }
    },
  };
}
