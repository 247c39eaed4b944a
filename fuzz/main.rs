//! The fuzz targets, in one program: `FUZZ_TARGET` chooses. `fuzz/run` builds and runs it.
//!
//! dropwright is a binary, so the modules under test come in by path.

#![no_main]

#[allow(dead_code, unused_imports, reason = "the targets use only part of each module")]
#[path = "../src"]
mod program {
    pub mod archive;
    pub mod charset;
    pub mod entry;
    pub mod fault;
    pub mod fs;
    pub mod meter;
    pub mod pattern;
    pub mod pool;
    pub mod setting;
    pub mod table;
    pub mod volume;
}

mod archives;
mod inflate;
mod lines;
mod names;
#[allow(dead_code, reason = "the target uses only part of it")]
#[path = "../src/input/sums.rs"]
mod sums;
mod tables;

use std::{
    env,
    fs::File,
    io::Write,
    sync::{Arc, LazyLock},
};

use program::*;
use rustix::fs::{MemfdFlags, memfd_create};

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| match env::var("FUZZ_TARGET").as_deref() {
    Ok("inflate") => inflate::against_zlib,
    Ok("lines") => lines::any,
    Ok("names") => names::any,
    Ok("sevenz") => archives::sevenz,
    Ok("streams") => archives::streams,
    Ok("tables") => tables::any,
    Ok("zip") => archives::zip,
    other => panic!("FUZZ_TARGET names no target: {other:?}"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));

/// The bytes as an input file.
fn source(bytes: &[u8], limits: meter::Limits) -> entry::Source {
    let mut file = File::from(memfd_create("input", MemfdFlags::CLOEXEC).unwrap());
    file.write_all(bytes).unwrap();
    let meter = Arc::new(meter::Meter::new(limits, Arc::default()));
    let volume = (entry::Stored::InFile(file), "a".into(), bytes.len() as u64);
    entry::Source::of_input(vec![volume], meter)
}
