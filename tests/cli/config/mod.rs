//! The configuration: its layers, globs and templates, and what it refuses.

mod globs;
mod layers;
mod mistakes;
mod paths;
mod secrets;
mod templates;
mod variables;
