// A reverse proxy that serves the site under a prefix. The tiny model ends a reply in a blink, so the relay holds
// the server's events back until a test lets them through.

import { once } from "node:events";
import http from "node:http";
import { createInterface } from "node:readline";

const PREFIX = "/behind/proxy";

/** Starts a relay to `target`. `nextStream` waits for a reply; call it before sending the message. */
export async function startRelay(t, target) {
  const { host, origin } = new URL(target);
  const server = http.createServer((request, response) => {
    const headers = { ...request.headers, host, ...(request.headers.origin && { origin }) };
    const options = { method: request.method, headers, agent: false };
    const upstream = http.request(origin + request.url.slice(PREFIX.length), options, (answer) => {
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      if (answer.headers["content-type"]?.startsWith("text/event-stream")) {
        server.emit("stream", new HeldStream(answer, response));
      } else {
        answer.pipe(response);
      }
    });
    request.pipe(upstream.on("error", () => response.destroy()));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());
  return {
    url: `http://127.0.0.1:${server.address().port}${PREFIX}/`,
    nextStream: async () => (await once(server, "stream"))[0],
  };
}

class HeldStream {
  #lines;
  #said = "";

  constructor(answer, response) {
    this.#lines = createInterface(answer)[Symbol.asyncIterator]();
    /** The connection to the browser. */
    this.response = response;
    this.closed = once(response, "close");
  }

  /** Lets events through until the reply holds `text`, or without one to the end. */
  async release(text) {
    while (!text || !this.#said.includes(text)) {
      const { done, value: line } = await this.#lines.next();
      if (done) return void this.response.end();
      if (line.startsWith("data: {")) this.#said += JSON.parse(line.slice(6)).choices[0]?.delta.content ?? "";
      if (line) this.response.write(`${line}\n\n`);
    }
  }
}

/** Opens the page through a relay, and starts a reply of `text` that is held back. */
export async function startHeldReply(t, site, text, options) {
  const relay = await startRelay(t, site.url);
  const chat = await site.open(t, { url: relay.url, ...options });
  chat.willSay(text);
  const [stream] = await Promise.all([relay.nextStream(), chat.send("Hi")]);
  return { chat, stream, relay };
}
