//! Bytes to entries, and entries to bytes.

pub mod inflate;
pub mod read;
pub mod write;
