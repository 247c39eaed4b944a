//! Tests through the binary. Those marked `#[ignore]` need other programs, root or a server;
//! `.ci/run` installs what they need and runs them too.

mod agent;
mod cluster;
mod commands;
mod config;
mod cookbook;
mod delivery;
mod discard;
mod exec;
mod faults;
mod gzip;
mod journals;
mod notify;
mod pack;
mod pgp;
mod readiness;
mod reference;
mod remote;
mod results;
mod retention;
mod routing;
mod support;
mod systemd;
mod tables;
mod unpack;
mod web;
