// Makes the wasm files in dist/ with the cargo on PATH.

import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));

/** For each set of features, the name in dist/ of each crate's wasm. */
const BUILDS = [
  { features: "", names: { chaski_wasm_engine: "engine.wasm", chaski_wasm_decoders: "decoders.wasm" } },
  { features: "chaski-wasm-engine/relaxed-simd", names: { chaski_wasm_engine: "engine-relaxed.wasm" } },
  { features: "chaski-wasm-engine/gpu", names: { chaski_wasm_engine: "engine-gpu.wasm" } },
];
const PACKAGES = ["--package=chaski-wasm-engine", "--package=chaski-wasm-decoders"];

// Threads need a standard library built with atomics, which only cargo's unstable options give. All builds have the
// same flags and packages, so that what they share is compiled once.
const UNSTABLE = ["-Zbuild-std=std,panic_abort", "-Zbuild-std-features=optimize_for_size", "-Ztrim-paths"];
const RUSTFLAGS = [
  "-Ctarget-feature=+simd128,+atomics,+bulk-memory",
  // A panic gives its message but not its place, which makes the download 30 KB smaller.
  "-Zlocation-detail=none",
  // llguidance imports `now` without naming a module, which Rust allows by default only up to 1.95.
  "-Clink-arg=--allow-undefined",
];
const WASM_ENV = {
  ...process.env,
  RUSTC_BOOTSTRAP: "1",
  CARGO_ENCODED_RUSTFLAGS: RUSTFLAGS.join("\x1f"),
  CARGO_PROFILE_WASM_TRIM_PATHS: "all",
};

function fail(text) {
  console.error(`error: ${text}`);
  process.exit(1);
}

function run(program, args, env = WASM_ENV) {
  const options = { cwd: root, env, encoding: "utf8", maxBuffer: Infinity, stdio: ["ignore", "pipe", "inherit"] };
  const { error, status, stdout } = spawnSync(program, args, options);
  if (error) fail(`cannot run ${program} (${error.code}); install Rust from https://rustup.rs`);
  return { isOk: status === 0, output: stdout.trim() };
}

function checkToolchain() {
  const cargo = run("cargo", ["--version"]);
  if (!cargo.isOk) fail("cargo does not work; choose a toolchain, as with `rustup default stable`");
  const version = cargo.output.split(" ")[1];
  if (!existsSync(join(run("rustc", ["--print", "sysroot"]).output, "lib/rustlib/src/rust/library/std"))) {
    fail(
      `Rust ${version} lacks rust-src, from which a standard library with threads is built; ` +
        `run \`rustup component add rust-src\`, or install conda-forge's rust-src=${version}`,
    );
  }
}

/** Builds, and returns what cargo says of each crate's files. */
function compile(features) {
  const target = ["--target=wasm32-unknown-unknown", "--profile=wasm", `--features=${features}`];
  const cargo = run("cargo", ["build", "--locked", "--message-format=json", ...target, ...PACKAGES, ...UNSTABLE]);
  const lines = cargo.output.split("\n").filter(Boolean);
  const reports = lines.map((line) => JSON.parse(line));
  // Warnings are left out, since every crate has one that atomics are unstable.
  for (const { message } of reports) if (message?.level === "error") console.error(message.rendered);
  if (!cargo.isOk) fail("cargo could not build the wasm");
  return reports.filter(({ reason }) => reason === "compiler-artifact");
}

/** Copies a wasm file, with its functions in an order that compresses 8% better. */
function pack(from, to) {
  const packer = run("cargo", ["run", "--locked", "--quiet", "--package=chaski-wasm-packer", from, to], process.env);
  if (!packer.isOk) fail(`cannot pack ${from}`);
}

checkToolchain();
mkdirSync(join(root, "dist"), { recursive: true });
for (const { features, names } of BUILDS) {
  for (const { target, filenames } of compile(features)) {
    if (target.name in names) pack(filenames[0], join(root, "dist", names[target.name]));
  }
}
