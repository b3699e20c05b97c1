//! From bytes to objects that know their file, their resource and their namespace.

pub mod applyset;
pub mod bundle;
pub mod helm;
pub mod hooks;
pub mod manifest;
pub mod resolve;
