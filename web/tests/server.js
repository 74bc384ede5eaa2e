// A static file server on 127.0.0.1, as a site that uses the package would have.

import path from "node:path";
import { serveFolders } from "../scripts/static-server.js";

export { sendFile } from "../scripts/static-server.js";

export const WEB = path.join(import.meta.dirname, "..");
export const FIXTURES = path.join(WEB, "../tests/fixtures");

const BLANK = `<!doctype html><link rel="icon" href="data:,">
<script type="importmap">{ "imports": { "chaski": "/dist/index.js" } }</script>`;

/**
 * Serves a blank page at `/`, in which `import("chaski")` works, the build under `/dist/`, the tiny models under
 * `/fixtures/`, and each of `folders` under its key. A handler in `routes`, keyed by path, comes before them all.
 */
export function serve({ isolated = false, folders = {} } = {}) {
  return serveFolders({
    folders: { ...folders, "/dist/": path.join(WEB, "dist"), "/fixtures/": FIXTURES },
    isolated,
    home: (response) => response.writeHead(200, { "Content-Type": "text/html" }).end(BLANK),
  });
}
