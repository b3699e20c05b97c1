//! The settings that the build compiles the guest with, and that the host must load it with.

/// Returns the wasmtime settings that the build script and the host share.
pub fn config() -> wasmtime::Config {
    let mut config = wasmtime::Config::new();
    // A trap is reported in one line, and these tables would only add to the binary.
    config
        .generate_address_map(false)
        .debug_symbols(false)
        .wasm_backtrace_max_frames(None);
    // Parsers in the guest recurse once for each level of a document or a CEL rule.
    config.max_wasm_stack(2 << 20);
    // Sharing an image gains nothing for one instance, and needs a memfd, whose sealing now and
    // then fails with EBUSY.
    config.memory_init_cow(false);
    config
}
