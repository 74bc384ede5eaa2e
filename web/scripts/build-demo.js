// Makes dist/demo/: the server's chat page, with the demo's own script and markup in the place of the server's.

import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

import { build } from "esbuild";

const [page, demo, out] = ["../../crates/server/page/", "../demo/", "../dist/demo/"].map(
  (folder) => new URL(folder, import.meta.url),
);
const OWN = /<!-- own:.*<!-- \/own -->/s;

const shared = readFileSync(new URL("index.html", page), "utf8");
if (!OWN.test(shared)) throw new Error("the chat page has no section between <!-- own: … --> and <!-- /own -->");

await build({
  entryPoints: [fileURLToPath(new URL("app.js", demo))],
  outdir: fileURLToPath(out),
  bundle: true,
  format: "esm",
  target: "es2022",
  external: ["chaski"],
});
writeFileSync(new URL("index.html", out), shared.replace(OWN, () => readFileSync(new URL("own.html", demo), "utf8")));
for (const [folder, name] of [[page, "style.css"], [page, "icon.svg"], [demo, "demo.css"]]) {
  copyFileSync(new URL(name, folder), new URL(name, out));
}
