//! Links the wasm so that workers can share its memory, each with a stack and thread-locals of its own.

/// Templates, schemas and grammars recurse. The browser's own limit on calls is meant to come first.
const STACK_BYTES: usize = 4 << 20;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_FAMILY").is_ok_and(|family| family == "wasm") {
        let link = |argument: &str| println!("cargo::rustc-link-arg-cdylib={argument}");
        link("--compress-relocations");
        link("--import-memory");
        link("--shared-memory");
        link(&format!("--max-memory={}", 1u64 << 32));
        link(&format!("-zstack-size={STACK_BYTES}"));
        for symbol in ["__stack_pointer", "__wasm_init_tls", "__tls_size", "__tls_align"] {
            link(&format!("--export={symbol}"));
        }
    }
}
