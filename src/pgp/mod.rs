//! OpenPGP messages and keys. The `pgp` crate does the cryptography and parses the packets. Which
//! key may be used, and whose fault an error is, is decided here.

mod armor;
mod key_file;
mod keys;
mod layer;
mod read;
mod session;
mod signature;
mod write;

pub use key_file::read_keys;
pub use read::Reader;
pub use write::Writer;
