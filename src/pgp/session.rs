//! Finds the key that a message's content is encrypted with.

use pgp::{
    composed::{Esk, PlainSessionKey, decrypt_session_key_with_password},
    packet::{PublicKeyEncryptedSessionKey as ForKey, SymKeyEncryptedSessionKey as ForPassphrase},
    types::{EskType, Password, PkeskVersion, StringToKey},
};

use super::keys::Certificate;
use crate::{
    fault::{Code, Fault, Result},
    meter::Meter,
};

/// How many key ids a message names.
const SHOWN: usize = 8;

pub struct Session {
    pub key: PlainSessionKey,
    /// A wrong passphrase also gives a key, and only the integrity check tells.
    pub is_from_passphrase: bool,
}

pub fn find(
    packets: &[Esk],
    own: &[Certificate],
    passphrase: &str,
    meter: &Meter,
) -> Result<Session> {
    let (mut for_keys, mut for_passphrases) = (Vec::new(), Vec::new());
    for packet in packets {
        match packet {
            Esk::PublicKeyEncryptedSessionKey(packet) => for_keys.push(packet),
            Esk::SymKeyEncryptedSessionKey(packet) => for_passphrases.push(packet),
        }
    }
    if let Some(key) = with_keys(&for_keys, own, passphrase, meter)? {
        return Ok(Session { key, is_from_passphrase: false });
    }
    // Beside a `key-file`, the passphrase is that of the keys.
    if own.is_empty() && !passphrase.is_empty() && !for_passphrases.is_empty() {
        let key = with_passphrase(&for_passphrases, passphrase, meter)?;
        return Ok(Session { key, is_from_passphrase: true });
    }
    if for_keys.is_empty() {
        let remedy = "give the step that `passphrase`, and no `key-file`";
        return Err(Fault::new(
            Code::Password,
            "the message is encrypted with a passphrase",
            remedy,
        ));
    }
    let ids: Vec<_> = for_keys.iter().take(SHOWN).map(|packet| recipient(packet)).collect();
    let cause = format!("no key in `key-file` opens the message, which is for {}", ids.join(", "));
    Err(Fault::new(
        Code::Password,
        cause,
        "add that secret key, or send the sender your public key",
    ))
}

fn with_keys(
    packets: &[&ForKey],
    own: &[Certificate],
    passphrase: &str,
    meter: &Meter,
) -> Result<Option<PlainSessionKey>> {
    let mut own_fault = None;
    for (certificate, key) in own.iter().flat_map(|one| one.keys.iter().map(move |key| (one, key)))
    {
        let fitting: Vec<_> =
            packets.iter().filter(|packet| key.public.is_meant_by(packet)).collect();
        if fitting.is_empty() {
            continue;
        }
        let secret = match certificate.unlock(key, passphrase) {
            Ok(secret) => secret,
            Err(fault) => {
                own_fault.get_or_insert(fault);
                continue;
            }
        };
        for packet in fitting {
            meter.check()?;
            let typ =
                if packet.version() == PkeskVersion::V6 { EskType::V6 } else { EskType::V3_4 };
            let decrypted = packet
                .values()
                .and_then(|values| secret.decrypt(&Password::empty(), values, typ)?);
            if let Ok(key) = decrypted {
                return Ok(Some(key));
            }
        }
    }
    own_fault.map_or(Ok(None), Err)
}

fn with_passphrase(
    packets: &[&ForPassphrase],
    passphrase: &str,
    meter: &Meter,
) -> Result<PlainSessionKey> {
    for packet in packets {
        meter.check()?;
        if let Some(StringToKey::Argon2 { m_enc, .. }) = packet.s2k() {
            meter.within_decoder_memory(1024 << m_enc.min(&32))?;
        }
        if let Ok(key) = decrypt_session_key_with_password(packet, &passphrase.into()) {
            return Ok(key);
        }
    }
    Err(wrong_passphrase())
}

pub fn wrong_passphrase() -> Fault {
    let cause = "the passphrase is wrong, or the message was changed";
    Fault::new(Code::Password, cause, "correct `passphrase`, or ask the sender for a new copy")
}

fn recipient(packet: &ForKey) -> String {
    match (packet.id(), packet.fingerprint()) {
        (Ok(id), _) if !id.is_wildcard() => format!("the key {}", hex::encode_upper(id)),
        (_, Ok(Some(fingerprint))) => {
            format!("the key {}", hex::encode_upper(fingerprint.as_bytes()))
        }
        _ => "a hidden recipient".to_owned(),
    }
}
