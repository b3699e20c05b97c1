//! The vocabulary of every other layer: identities, resources, options, problems and the server's
//! errors.

pub mod access;
pub mod action;
pub mod annotations;
pub mod api_error;
pub mod backup_hints;
pub mod identity;
pub mod json;
pub mod kinds;
pub mod metadata;
pub mod options;
pub mod paths;
pub mod problem;
pub mod refusals;
pub mod removed_apis;
pub mod resource;
pub mod secret;
