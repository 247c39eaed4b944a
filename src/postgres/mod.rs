//! The PostgreSQL client: URLs, TLS and connections. They behave as libpq's do.

mod address;
mod certificate;
mod connection;
mod tls;
mod trouble;

pub use address::Address;
pub use connection::Connection;
pub use trouble::{Trouble, describe};
