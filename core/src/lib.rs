//! Every decision of `kubectl applycrd`. Nothing here does I/O or knows of the sandbox, so all of it is tested natively.

pub mod access;
pub mod api_error;
pub mod cel;
pub mod check;
pub mod crd;
pub mod fields;
pub mod json;
pub mod manifest;
pub mod options;
pub mod plan;
pub mod problem;
pub mod resource;
pub mod snapshot;
#[cfg(test)]
mod testing;
