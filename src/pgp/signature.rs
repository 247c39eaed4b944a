//! Decides whether a message carries a good signature by one of the expected senders.

use jiff::Timestamp;
use pgp::{
    crypto::hash::HashAlgorithm,
    packet::{Signature, SignatureType},
};

use super::keys::{Certificate, Key, Public, end};
use crate::fault::{Code, Fault, Result};

/// `verifies` tells whether the signature with this index was made by the key, over this content.
/// With no `senders`, nothing is asked of the message.
pub fn check(
    signatures: &[&Signature],
    senders: &[Certificate],
    verifies: impl Fn(usize, &Public) -> Result<bool>,
) -> Result<()> {
    if senders.is_empty() {
        return Ok(());
    }
    let mut refusal = None;
    let is_on_content = |signature: &Signature| {
        matches!(signature.typ(), Some(SignatureType::Binary | SignatureType::Text))
    };
    for (index, signature) in signatures.iter().enumerate() {
        for sender in senders {
            for key in sender.keys.iter().filter(|key| may_have_made(key, signature)) {
                match judge(
                    signature,
                    sender,
                    key,
                    is_on_content(signature) && verifies(index, &key.public)?,
                ) {
                    Ok(()) => return Ok(()),
                    Err(fault) => refusal = refusal.or(Some(fault)),
                }
            }
        }
    }
    Err(refusal.unwrap_or_else(|| match signatures.first() {
        Some(signature) => {
            let cause = format!(
                "the message is signed by a stranger: {} is not in `signed-by`",
                issuer(signature)
            );
            Fault::new(
                Code::Rejected,
                cause,
                "if the sender has a new key, confirm that with them and add it",
            )
        }
        None => {
            Fault::new(Code::Rejected, "the message is not signed", "ask the sender to sign it")
        }
    }))
}

/// What a signature says of its maker is only a hint, and may be missing.
fn may_have_made(key: &Key, signature: &Signature) -> bool {
    let (ids, fingerprints) = (signature.issuer_key_id(), signature.issuer_fingerprint());
    ids.contains(&&key.details().legacy_key_id())
        || fingerprints.contains(&&key.details().fingerprint())
        || ids.is_empty() && fingerprints.is_empty() && key.signs
}

/// A key must be good today, since whoever has stolen one can put any date on a signature.
fn judge(signature: &Signature, sender: &Certificate, key: &Key, is_genuine: bool) -> Result<()> {
    let expires =
        signature.created().and_then(|made| end(made, signature.signature_expiration_time()));
    let objection =
        key.objection().or_else(|| (!key.signs).then(|| "is not made to sign".to_owned()));
    let (cause, remedy) = match objection {
        _ if !is_genuine && key.unsupported.is_none() => {
            return Err(Fault::damaged("the message was changed after it was signed"));
        }
        Some(why) => (
            format!("the message is signed with {sender}, but that key {why}"),
            "ask the sender for their current key",
        ),
        None if signature.hash_alg() == Some(HashAlgorithm::Md5) => (
            "the message is signed with MD5, which can be forged".to_owned(),
            "ask the sender to use SHA-256",
        ),
        None if expires.is_some_and(|end| end <= Timestamp::now()) => {
            ("the message's signature has expired".to_owned(), "ask the sender to sign it again")
        }
        None => return Ok(()),
    };
    Err(Fault::new(Code::Rejected, cause, remedy))
}

fn issuer(signature: &Signature) -> String {
    let fingerprint =
        signature.issuer_fingerprint().first().map(|one| hex::encode_upper(one.as_bytes()));
    let known = fingerprint.or_else(|| signature.issuer_key_id().first().map(hex::encode_upper));
    known.map_or_else(|| "its key".to_owned(), |id| format!("the key {id}"))
}
