// What a user of wllama would write. types.test.js compiles it as it is, and with the package's name replaced.

import { type ChatCompletionMessage, LoggerWithoutDebug, LogLevel, ModelManager, WllamaError } from "@wllama/wllama";
import { Wllama, type WllamaChatMessage } from "@wllama/wllama/esm/index.js";
import WasmFromCDN from "@wllama/wllama/esm/wasm-from-cdn.js";

interface Variables {
  enable_thinking: boolean;
}

export async function chat(history: WllamaChatMessage[], variables: Variables, abortSignal: AbortSignal) {
  const wllama = new Wllama(WasmFromCDN, { logger: LoggerWithoutDebug, parallelDownloads: 5 });
  wllama.setCompat(null);
  await wllama.loadModelFromHF(
    { repo: "user/model", quant: "Q8_0" },
    { log_level: LogLevel.WARN, default_template_kwargs: variables, progressCallback: (p) => p.loaded / p.total },
  );
  let text = "";
  await wllama.createChatCompletion({
    messages: history,
    stream: true,
    abortSignal,
    onData: (chunk) => (text += chunk.choices[0].delta.content ?? ""),
  });
  for await (const chunk of await wllama.createCompletion({ prompt: text, stream: true, top_k: 40, stop: ["\n"] })) {
    text += chunk.choices[0].text;
  }
  // @ts-expect-error: only a stream is iterable.
  for await (const chunk of await wllama.createCompletion({ prompt: text })) console.log(chunk);
  return text;
}

export async function look(file: File): Promise<string | undefined> {
  const modelManager = new ModelManager({ allowOffline: true });
  const wllama = new Wllama({ default: "/wllama.wasm" }, { modelManager });
  const messages: ChatCompletionMessage[] = [
    { role: "user", content: [{ type: "image", data: await file.arrayBuffer() }] },
  ];
  try {
    await wllama.loadModel(await modelManager.downloadModel({ url: "/model.gguf", mmprojUrl: "/mmproj.gguf" }));
    const { choices } = await wllama.createChatCompletion({ messages, response_format: { type: "json_object" } });
    messages.push(choices[0].message);
    return choices[0].message.content?.trim();
  } catch (error) {
    if (!(error instanceof WllamaError && error.type === "download_error")) throw error;
  } finally {
    await wllama.exit();
  }
}

export async function search(wllama: Wllama, files: FileList, query: string, documents: string[]) {
  await wllama.loadModel([...files], { embeddings: true, pooling_type: "rank" });
  const { data } = await wllama.createEmbedding({ input: documents });
  const { results } = await wllama.createRerank({ query, documents, top_n: 3 });
  return results.map(({ index }) => data[index].embedding as number[]);
}
