//! Reads files of public or secret keys, armored or binary.

use std::path::{Path, PathBuf};

use pgp::composed::PublicOrSecret;

use super::keys::Certificate;
use crate::fault::{Code, Fault, OnPath, Result};

const BEGIN: &str = "-----BEGIN PGP ";

/// All certificates in the files. A fault is never the input's.
pub fn read_keys(files: &[PathBuf]) -> Result<Vec<Certificate>> {
    let mut certificates = Vec::new();
    for file in files {
        let bytes = std::fs::read(file).on("read the key file", file)?;
        for block in blocks(&bytes) {
            let keys = parse(&block).map_err(|error| unreadable(file, &error.to_string()))?;
            if keys.is_empty() {
                let why =
                    "it holds something else, a key of version 5, or a revocation without its key";
                return Err(unreadable(file, why));
            }
            certificates.extend(keys.iter().map(|key| Certificate::new(key, file)));
        }
    }
    Ok(certificates)
}

/// The library reads only the first armored block, so a file of several is cut apart here. The
/// text may have come through Notepad or PowerShell, or have been indented in a mail.
fn blocks(bytes: &[u8]) -> Vec<Vec<u8>> {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    if !text.contains(BEGIN) {
        return vec![bytes.to_vec()];
    }
    let trimmed = |block: &str| {
        let lines = block.lines().flat_map(|line| [line.trim(), "\n"]);
        [BEGIN].into_iter().chain(lines).collect::<String>().into_bytes()
    };
    text.split(BEGIN).skip(1).map(trimmed).collect()
}

fn parse(block: &[u8]) -> pgp::errors::Result<Vec<PublicOrSecret>> {
    PublicOrSecret::from_reader_many_buf(block)?.0.collect()
}

fn unreadable(file: &Path, why: &str) -> Fault {
    let cause = format!("{} is not a file of OpenPGP keys: {why}", file.display());
    let remedy = "write it with `gpg --export` or `gpg --export-secret-keys`";
    Fault::new(Code::Unavailable, cause, remedy)
}
