//! Holds an input against its `checksum-file`, as `sha256sum` or `md5sum` write it.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use md5::Md5;
use sha2::{Digest, Sha256};

use super::candidate::Candidate;
use crate::{
    fault::{Code, Fault, OnPath, Result},
    fs::Stamp,
    meter::Meter,
};

const LARGEST: u64 = 16 << 20;

pub fn verify(
    candidate: &Candidate,
    (list, stamp): &(PathBuf, Stamp),
    meter: &Meter,
) -> Result<()> {
    let mut bytes = Vec::new();
    candidate
        .source
        .open(list, stamp, meter)?
        .take(LARGEST)
        .read_to_end(&mut bytes)
        .on("read", list)?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let lines: Vec<(&str, &str)> = text.lines().filter_map(parse).collect();
    let incomplete = |cause: &str| {
        let cause = format!("its checksum file {} {cause}", list.display());
        Err(Fault::new(Code::Truncated, cause, "let the upload finish, or send both files again"))
    };
    let mut is_listed = false;
    for (file, stamp) in &candidate.files {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        // A lone checksum is for the input, whatever it was called where the sum was made.
        let is_lone = lines.len() == 1 && candidate.files.len() == 1;
        let Some((expected, _)) = lines.iter().find(|line| is_lone || line.1 == name) else {
            continue;
        };
        let opened = candidate.source.open(file, stamp, meter)?;
        let found = match expected.len() {
            32 => digest::<Md5>(opened, file, meter)?,
            _ => digest::<Sha256>(opened, file, meter)?,
        };
        if !found.eq_ignore_ascii_case(expected) {
            return incomplete(&format!("does not agree with {name}"));
        }
        is_listed = true;
    }
    if is_listed { Ok(()) } else { incomplete("has no SHA-256 or MD5 sum for it") }
}

/// The sum and the file name of `SUM  NAME`, `SUM *NAME`, `SHA256 (NAME) = SUM` or a bare sum.
fn parse(line: &str) -> Option<(&str, &str)> {
    let is_sum =
        |text: &str| matches!(text.len(), 32 | 64) && text.bytes().all(|b| b.is_ascii_hexdigit());
    let line = line.trim().trim_start_matches('\\');
    let (first, rest) = line.split_once([' ', '\t']).unwrap_or((line, ""));
    let (sum, name) = match is_sum(first) {
        true => (first, rest.trim_start().trim_start_matches('*')),
        false => {
            let (name, sum) = line.split_once('(')?.1.rsplit_once(')')?;
            (sum.trim_start_matches([' ', '=']), name)
        }
    };
    is_sum(sum).then(|| (sum, name.rsplit(['/', '\\']).next().unwrap_or(name)))
}

fn digest<D: Digest>(file: File, path: &Path, meter: &Meter) -> Result<String> {
    let mut reader = BufReader::with_capacity(128 << 10, file);
    let mut hash = D::new();
    loop {
        meter.check()?;
        let chunk = reader.fill_buf().on("read", path)?;
        if chunk.is_empty() {
            return Ok(hex::encode(hash.finalize()));
        }
        hash.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
}
