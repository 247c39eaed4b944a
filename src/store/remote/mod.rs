//! The store for folders on SFTP servers and in S3 buckets.
//!
//! Each protocol implements [`Server`], which is a handful of requests. All that keeps the promises
//! stands once, on top of that:
//!
//! 1. A run writes its files into a *spool*, a folder in `state-dir`.
//! 2. When it is planned, each file is sent as an *upload* that nobody can see: a file with a
//!    temporary name, or a multipart upload. The journal has a record of each before a byte is sent.
//! 3. When it is decided, each upload is completed. That uses it up, and the record says how far
//!    that has come, so a replay sends nothing twice even if the other side has taken the file.

mod dispose;
mod downloads;
mod ledger;
mod pool;
mod publish;
mod s3;
mod sentinels;
mod server;
mod servers;
mod sftp;
mod source;
mod spools;
mod staging;
mod store;
mod survey;
#[cfg(test)]
mod tests;
mod uploads;

pub(super) use dispose::Mover;
pub use ledger::Ledger;
pub use s3::{Bucket, BucketSettings};
pub use server::Server;
pub use servers::{Location, Servers};
pub use sftp::{Account, HostKeys, Sftp};
pub use store::Remote;
