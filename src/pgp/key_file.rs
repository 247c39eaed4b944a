//! Reads files of public or secret keys, armored or binary.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use pgp::{
    composed::{PublicOrSecret, SignedPublicKey},
    types::{Fingerprint, KeyDetails},
};

use super::keys::Certificate;
use crate::fault::{Code, Fault, OnPath, Result};

const BEGIN: &str = "-----BEGIN PGP ";

/// All certificates in the files. A fault is never the input's.
pub fn read_keys(files: &[PathBuf]) -> Result<Vec<Certificate>> {
    let mut found = Vec::new();
    for file in files {
        let bytes = std::fs::read(file).on("read the key file", file)?;
        for block in blocks(&bytes) {
            let why =
                "it is damaged, or holds a key of a kind that cannot be read, such as secp256k1";
            let keys = parse(&block).map_err(|_| unreadable(file, why))?;
            if keys.is_empty() {
                let why =
                    "it holds something else, a key of version 5, or a revocation without its key";
                return Err(unreadable(file, why));
            }
            found.extend(keys.into_iter().map(|key| (key, file)));
        }
    }
    let mut exports: HashMap<Fingerprint, Vec<SignedPublicKey>> = HashMap::new();
    for (key, _) in &found {
        let public = public_half(key);
        exports.entry(public.fingerprint()).or_default().push(public);
    }
    let certificate = |(key, file): &(PublicOrSecret, &PathBuf)| {
        Certificate::new(key, &merged(&exports[&public_half(key).fingerprint()]), file)
    };
    Ok(found.iter().map(certificate).collect())
}

fn public_half(key: &PublicOrSecret) -> SignedPublicKey {
    match key {
        PublicOrSecret::Public(key) => key.clone(),
        PublicOrSecret::Secret(key) => key.to_public_key(),
    }
}

/// One key with the signatures of all its exports. So an older export does not undo a revocation or
/// a change of the expiry date.
fn merged(exports: &[SignedPublicKey]) -> SignedPublicKey {
    let mut all = exports[0].clone();
    for SignedPublicKey { details, public_subkeys, .. } in exports[1..].iter().cloned() {
        all.details.revocation_signatures.extend(details.revocation_signatures);
        all.details.direct_signatures.extend(details.direct_signatures);
        all.details.users.extend(details.users);
        for sub in public_subkeys {
            match all.public_subkeys.iter_mut().find(|own| own.fingerprint() == sub.fingerprint()) {
                Some(own) => own.signatures.extend(sub.signatures),
                None => all.public_subkeys.push(sub),
            }
        }
    }
    all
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
