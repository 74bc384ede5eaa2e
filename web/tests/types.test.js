// The package's exports, against those of wllama itself.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import { describe, it } from "node:test";
import * as theirs from "@wllama/wllama";
import * as ours from "chaski";
import ts from "typescript";
import { WEB } from "./server.js";

const WLLAMA = "@wllama/wllama";
const ROOT = path.join(WEB, "tests/program.ts");

/** Compiles a module under `--strict`. Declarations lose their private members, which would make classes nominal. */
function compile(source, resolution = { module: "preserve" }) {
  const settings = { strict: true, target: "es2022", lib: ["es2022", "dom"], types: [], ...resolution };
  const { options } = ts.convertCompilerOptionsFromJson({ ...settings, skipDefaultLibCheck: true }, WEB);
  const host = ts.createCompilerHost(options);
  host.readFile = (file) =>
    file === ROOT ? source : ts.sys.readFile(file)?.replace(/^ +#?private\b(?! constructor).*;$/gm, "");
  const program = ts.createProgram([ROOT], options, host);
  return { program, errors: ts.formatDiagnostics(ts.getPreEmitDiagnostics(program), host) };
}

describe("the exports", () => {
  const program = readFileSync(path.join(WEB, "tests/wllama-program.ts"), "utf8");

  it("compile a wllama user's program", () => {
    assert.equal(compile(program).errors, "");
    for (const module of ["preserve", "nodenext"]) {
      assert.equal(compile(program.replaceAll(WLLAMA, "chaski"), { module }).errors, "");
    }
  });

  it("have each of wllama's names, with a type that can stand in for wllama's", () => {
    const { program } = compile(`export * from "${WLLAMA}";`);
    const checker = program.getTypeChecker();
    const symbols = checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(ROOT)));
    assert.equal(symbols.length, 89);
    const claims = symbols.map((symbol) => {
      const { name, flags, declarations } =
        symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
      const type = declarations[0].typeParameters ? `${name}<string>` : name;
      // Nothing makes one of these, so only its instances' type counts.
      if (name === "WllamaRealtimeSession") return `(ours: Ours.${name}): Theirs.${name} => ours;`;
      if (flags & ts.SymbolFlags.Value) return `Ours.${name} satisfies typeof Theirs.${name};`;
      const assignable = (from, to) => `(value: ${from}.${type}): ${to}.${type} => value;`;
      const hasKeys = `(key: keyof Theirs.${type}): keyof Ours.${type} => key;`;
      return assignable("Ours", "Theirs") + assignable("Theirs", "Ours") + hasKeys;
    });
    const imports = `import * as Ours from "chaski"; import * as Theirs from "${WLLAMA}";`;
    assert.equal(compile([imports, ...claims].join("\n")).errors, "");
  });

  it("have each of wllama's values", () => {
    const missing = Object.keys(theirs).filter((name) => typeof ours[name] !== typeof theirs[name]);
    assert.deepEqual(missing, []);
    assert.deepEqual(ours.LogLevel, theirs.LogLevel);
    assert.equal(ours.Chaski, ours.Wllama);
    const { version } = JSON.parse(readFileSync(path.join(WEB, "package.json")));
    assert.equal(ours.Wllama.getLibllamaVersion(), `chaski-${version}`);
  });

  it("make errors as wllama does", () => {
    const describeErrors = ({ WllamaError, WllamaAbortError, WllamaRuntimeError }) =>
      [
        new WllamaError("a"),
        new WllamaError("a", "load_error"),
        new WllamaAbortError(),
        new WllamaRuntimeError("a", "b"),
      ].map((error) => [error.name, error.message, error.type, error instanceof WllamaError]);
    assert.deepEqual(describeErrors(ours), describeErrors(theirs));
  });

  it("convert realtime audio as wllama does", () => {
    const samples = Float32Array.from({ length: 40_001 }, (_, index) => 1.2 * Math.sin(index));
    const encoded = theirs.encodeRealtimeAudio(samples);
    assert.equal(ours.encodeRealtimeAudio(samples), encoded);
    for (const delta of [encoded, "", "AID/"]) {
      assert.deepEqual(ours.decodeRealtimeAudio(delta), theirs.decodeRealtimeAudio(delta));
    }
  });

  it("resolve the paths that wllama's users import", () => {
    const resolve = (subpath) => import.meta.resolve(`chaski${subpath}`);
    for (const subpath of ["/esm", "/esm/index", "/esm/index.js", "/esm/index.min.js", "/esm/types/types"]) {
      assert.equal(resolve(subpath), resolve(""));
    }
    assert.equal(resolve("/esm/wasm-from-cdn"), resolve("/esm/wasm-from-cdn.js"));
    assert.equal(createRequire(import.meta.url).resolve("chaski"), path.join(WEB, "dist/index.js"));
    for (const subpath of ["/esm/wasm/wllama.wasm", "/src/wasm/wllama.wasm", "/esm/multi-thread/wllama.wasm"]) {
      assert.ok(WebAssembly.validate(readFileSync(new URL(resolve(subpath)))));
    }
  });
});
