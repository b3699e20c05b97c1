//! `kubectl applycrd`. The guest named here is the only one that this binary can run.

fn main() {
    #[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
    use_built_in_lookups();
    kubectl_applycrd::main(kubectl_applycrd::embedded_guest!("applycrd-guest"))
}

/// Makes glibc look up hosts and users without loading name service modules. A static glibc can
/// crash in the modules of another glibc. kubectl loads none either.
#[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
#[allow(unsafe_code, reason = "glibc has a C interface")]
fn use_built_in_lookups() {
    use std::ffi::{c_char, c_int};
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
        // SAFETY: both are C strings, and no other thread runs yet.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
