//! Every decision of `kubectl applycrd`. Nothing here does I/O or knows of the sandbox, so all of it is tested natively.
//!
//! The modules are layers, and each imports only from those before it: [`model`], [`cel`], [`crd`], [`input`],
//! [`fields`], [`health`], [`observed`], [`guards`], [`snapshot`], [`plan`], [`check`], [`render`].

pub mod cel;
pub mod check;
pub mod crd;
pub mod fields;
pub mod guards;
pub mod health;
pub mod input;
pub mod model;
pub mod observed;
pub mod plan;
pub mod render;
pub mod snapshot;

#[cfg(test)]
mod layers;
#[cfg(test)]
mod testing;
