//! dropwright watches folders and publishes what a pipeline makes of each file that arrives.

mod agent;
mod archive;
mod cli;
mod config;
mod entry;
mod fault;
mod fs;
mod http;
mod intake;
mod journal;
mod meter;
mod pattern;
mod pool;
mod process;
mod publish;
mod run;
mod setting;
mod steps;
mod table;
mod volume;
mod web;

fn main() -> std::process::ExitCode {
    cli::main()
}
