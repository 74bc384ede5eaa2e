//! Names this build of all that computes a page. The version will not do, since it stays the same from commit to commit.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

/// From the workspace's root. A published crate has none of these beside it, and there the version says it all.
const SOURCES: &[&str] = &[
    "Cargo.lock",
    "crates/backends/cpu/src",
    "crates/backends/gpu/src",
    "crates/backends/opencl/kernels",
    "crates/backends/opencl/src",
    "crates/backends/openvino/src",
    "crates/backends/webgpu/kernels",
    "crates/backends/webgpu/src",
    "crates/devices/src",
    "crates/engine/src",
    "crates/gguf/src",
    "crates/graph/src",
    "crates/media/src",
    "crates/models/src",
];

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    ["CARGO_PKG_VERSION", "TARGET", "PROFILE", "CARGO_ENCODED_RUSTFLAGS"].map(env::var_os).hash(&mut hasher);
    Command::new(env::var_os("RUSTC").expect("cargo sets it")).arg("-vV").output()?.stdout.hash(&mut hasher);
    for path in SOURCES.iter().map(|source| Path::new("../..").join(source)).filter(|path| path.exists()) {
        println!("cargo::rerun-if-changed={}", path.display());
        add(&path, &mut hasher)?;
    }
    println!("cargo::rustc-env=CHASKI_BUILD={:016x}", hasher.finish());
    Ok(())
}

fn add(path: &Path, hasher: &mut impl Hasher) -> io::Result<()> {
    if path.is_file() {
        (path, fs::read(path)?).hash(hasher);
    } else if path.is_dir() {
        let mut children = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        children.sort();
        children.iter().try_for_each(|child| add(child, hasher))?;
    }
    Ok(())
}
