// Makes dist/index.js, one ES module with the worker's code inside it, and the type declarations.

import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";

import { build } from "esbuild";

const root = fileURLToPath(new URL("..", import.meta.url));
const common = { absWorkingDir: root, bundle: true, target: "es2022" };

const worker = await build({ ...common, entryPoints: ["src/runtime/worker/main.ts"], format: "iife", write: false });
const define = { WORKER_SOURCE: JSON.stringify(worker.outputFiles[0].text) };
await build({ ...common, entryPoints: ["src/index.ts"], format: "esm", define, outfile: "dist/index.js" });

const tsc = createRequire(import.meta.url).resolve("typescript/bin/tsc");
execFileSync(process.execPath, [tsc, "--emitDeclarationOnly"], { cwd: root, stdio: "inherit" });
