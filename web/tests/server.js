// A static file server on 127.0.0.1, as a site that uses the package would have.

import { once } from "node:events";
import { createReadStream, statSync } from "node:fs";
import { createServer } from "node:http";
import path from "node:path";

export const WEB = path.join(import.meta.dirname, "..");
export const FIXTURES = path.join(WEB, "../tests/fixtures");

const BLANK = `<!doctype html><link rel="icon" href="data:,">
<script type="importmap">{ "imports": { "chaski": "/dist/index.js" } }</script>`;
const TYPES = { ".css": "text/css", ".html": "text/html", ".js": "text/javascript", ".wasm": "application/wasm" };

/**
 * Serves a blank page at `/`, in which `import("chaski")` works, the build under `/dist/`, the tiny models under
 * `/fixtures/`, and each of `folders` under its key. A handler in `routes`, keyed by path, comes before them all.
 */
export async function serve({ isolated = false, folders = {} } = {}) {
  const mounts = Object.entries({ ...folders, "/dist/": path.join(WEB, "dist"), "/fixtures/": FIXTURES });
  const routes = new Map();
  const server = createServer((request, response) => {
    if (isolated) {
      response.setHeader("Cross-Origin-Opener-Policy", "same-origin");
      response.setHeader("Cross-Origin-Embedder-Policy", "require-corp");
    }
    const { pathname } = new URL(request.url, "http://127.0.0.1");
    if (routes.has(pathname)) return routes.get(pathname)(request, response);
    const wanted = pathname.replace(/\/$/, "/index.html");
    const file = mounts
      .filter(([prefix]) => wanted.startsWith(prefix))
      .map(([prefix, folder]) => path.join(folder, wanted.slice(prefix.length)))
      .find((candidate) => statSync(candidate, { throwIfNoEntry: false })?.isFile());
    if (file) sendFile(response, file);
    else if (pathname === "/") response.writeHead(200, { "Content-Type": TYPES[".html"] }).end(BLANK);
    else response.writeHead(404).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}/`,
    routes,
    async close() {
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
}

export function sendFile(response, file) {
  const { size, mtimeMs } = statSync(file);
  response.writeHead(200, {
    "Content-Type": TYPES[path.extname(file)] ?? "application/octet-stream",
    "Content-Length": size,
    ETag: `"${size}-${mtimeMs}"`,
  });
  createReadStream(file).pipe(response);
}
