//! The precompiled guest inside the binary.

#![allow(
    unsafe_code,
    reason = "precompiled code is trusted as the binary itself is"
)]

use wasmtime::component::Component;
use wasmtime::{CustomCodeMemory, Engine};

/// A guest that was compiled to machine code. Only [`embedded_guest!`](crate::embedded_guest) makes
/// one.
#[derive(Clone, Copy)]
pub struct Image {
    #[doc(hidden)]
    pub code: &'static [u8],
    /// The checksum of the WebAssembly component that the code was compiled from.
    pub sha256: &'static str,
}

/// Embeds what the build script made of this package. On Linux it lies among the binary's own code.
#[macro_export]
macro_rules! embedded_guest {
    ($package:literal) => {{
        const CODE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/", $package, ".cwasm"));
        #[repr(C, align(4096))]
        struct Aligned([u8; CODE.len()]);
        #[allow(unsafe_code)]
        #[cfg_attr(target_os = "linux", unsafe(link_section = ".text.guest"))]
        static IMAGE: Aligned = Aligned(*CODE.first_chunk().unwrap());
        $crate::Image {
            code: &IMAGE.0,
            sha256: include_str!(concat!(env!("OUT_DIR"), "/", $package, ".sha256")),
        }
    }};
}

/// Tells wasmtime that the code already lies in executable memory.
struct AlreadyExecutable;

impl CustomCodeMemory for AlreadyExecutable {
    fn required_alignment(&self) -> usize {
        1
    }

    fn publish_executable(&self, _: *const u8, _: usize) -> wasmtime::Result<()> {
        Ok(())
    }

    fn unpublish_executable(&self, _: *const u8, _: usize) -> wasmtime::Result<()> {
        Ok(())
    }
}

impl Image {
    /// Loads the guest into a new engine. On Linux the code runs where it lies, so only the pages
    /// that a command uses are ever read. Elsewhere it is copied.
    pub fn load(self) -> wasmtime::Result<Component> {
        let mut config = super::engine::config();
        if cfg!(target_os = "linux") {
            let engine = Engine::new(
                config.with_custom_code_memory(Some(std::sync::Arc::new(AlreadyExecutable))),
            )?;
            // SAFETY: the build script compiled these bytes with the same settings, and they are
            // static.
            unsafe { Component::deserialize_raw(&engine, self.code.into()) }
        } else {
            // SAFETY: as above.
            unsafe { Component::deserialize(&Engine::new(&config)?, self.code) }
        }
    }
}
