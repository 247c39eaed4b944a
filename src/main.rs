//! dropwright watches folders and publishes what a pipeline makes of each file that arrives.

mod entry;
mod fault;
mod fs;
mod meter;
mod pattern;
mod pool;
mod setting;
mod steps;
mod table;

fn main() {}
