//! Tests through the binary. Those marked `#[ignore]` need other programs, root or a server;
//! `.ci/run` installs what they need and runs them too.

mod exec;
mod gzip;
mod pack;
mod support;
mod tables;
mod unpack;
