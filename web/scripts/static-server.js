// A static file server on 127.0.0.1, for the demo and the tests.

import { once } from "node:events";
import { createReadStream, statSync } from "node:fs";
import { createServer } from "node:http";
import path from "node:path";
import { pipeline } from "node:stream";

const TYPES = {
  ".css": "text/css",
  ".html": "text/html",
  ".js": "text/javascript",
  ".svg": "image/svg+xml",
  ".wasm": "application/wasm",
};

/**
 * Serves each of `folders` under its key, with the headers that allow threads if `isolated`. A handler in the result's
 * `routes`, keyed by path, comes before them all, and `home` answers `/` if no folder does.
 */
export async function serveFolders({ folders, isolated, home, port = 0 }) {
  const routes = new Map();
  const server = createServer((request, response) => {
    if (isolated) {
      response.setHeader("Cross-Origin-Opener-Policy", "same-origin");
      response.setHeader("Cross-Origin-Embedder-Policy", "require-corp");
    }
    // This resolves every `..`, so no path leaves its folder.
    const { pathname } = new URL(`http://127.0.0.1/${request.url.slice(1)}`);
    if (routes.has(pathname)) return routes.get(pathname)(request, response);
    const wanted = pathname.replace(/\/$/, "/index.html");
    const file = Object.entries(folders)
      .filter(([prefix]) => wanted.startsWith(prefix))
      .map(([prefix, folder]) => path.join(folder, wanted.slice(prefix.length)))
      .find(isFile);
    if (file) sendFile(response, file);
    else if (pathname === "/") home(response);
    else response.writeHead(404).end();
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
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
  // A client that hangs up is no fault.
  pipeline(createReadStream(file), response, () => {});
}

function isFile(file) {
  try {
    return statSync(file).isFile();
  } catch {
    return false;
  }
}
