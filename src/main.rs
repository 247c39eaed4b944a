//! dropwright watches folders and publishes what a pipeline makes of each file that arrives.

mod agent;
mod archive;
mod charset;
mod cli;
mod commit;
mod config;
mod entry;
mod fault;
mod fs;
mod http;
mod input;
mod journal;
mod last_copy;
mod meter;
mod notify;
mod parallel;
mod pattern;
mod pause;
mod pgp;
mod pool;
mod postgres;
mod process;
mod ready;
mod report;
mod retention;
mod rule;
mod run;
mod services;
mod setting;
mod stdio;
mod steps;
mod store;
mod table;
mod volume;
mod web;

fn main() -> std::process::ExitCode {
    cli::main()
}
