// Serves the built demo with the headers that allow threads: `npm run demo [PORT]`.

import { existsSync } from "node:fs";
import path from "node:path";

import { serveFolders } from "./static-server.js";

const dist = path.join(import.meta.dirname, "../dist");
// The browser keeps downloaded models for each port, so it is the same one every time.
const [port = "9932"] = process.argv.slice(2);

function fail(cause) {
  console.error(cause);
  process.exit(1);
}

if (!existsSync(path.join(dist, "demo/index.html"))) fail("the demo is not built; run npm run build");
const home = (response) => response.writeHead(302, { Location: "demo/" }).end();
const serving = serveFolders({ folders: { "/": dist }, isolated: true, home, port: Number(port) });
const { url } = await serving.catch((fault) =>
  fail(`cannot listen on port ${port} (${fault.code}); give another, as in npm run demo 8080`),
);
console.log(`The demo is at ${url}demo/`);
