//! dropwright watches folders and publishes what a pipeline makes of each file that arrives.

mod archive;
mod run;
mod intake;
mod journal;
mod volume;
mod publish;
mod entry;
mod fault;
mod fs;
mod http;
mod meter;
mod pattern;
mod pool;
mod process;
mod setting;
mod steps;
mod table;

fn main() {}
