//! What a key may be used for, and until when, as its owner's own signatures say.

use std::{
    cmp::Reverse,
    fmt,
    io::Read,
    path::{Path, PathBuf},
};

use jiff::{SignedDuration, Timestamp};
use pgp::{
    composed::{PublicOrSecret, SignedKeyDetails, SignedPublicKey, SignedPublicSubKey},
    crypto::ecc_curve::ECCCurve,
    packet::{
        PublicKey, PublicKeyEncryptedSessionKey, PublicSubkey, SecretKey, SecretSubkey, Signature,
        SignatureType,
    },
    types::{
        DecryptionKey, ExpirationDuration, KeyDetails, Password, PublicParams, SigningKey, Tag,
        VerifyingKey,
    },
};

use crate::fault::{Code, Fault, Result};

/// `check` warns this long before a key expires.
const NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);

/// One owner's primary key and subkeys. It is shown as the owner's name and its file.
pub struct Certificate {
    owner: String,
    file: PathBuf,
    /// The newest comes first.
    pub(super) keys: Vec<Key>,
}

/// A primary key or a subkey. A subkey expires or is revoked with its primary key at the latest.
pub(super) struct Key {
    pub public: Public,
    secret: Option<Secret>,
    pub signs: bool,
    encrypts: bool,
    expires: Option<Timestamp>,
    is_revoked: bool,
    /// The name of its kind, if the library cannot use that.
    pub unsupported: Option<String>,
}

#[derive(Clone)]
pub(super) enum Public {
    Primary(PublicKey),
    Sub(PublicSubkey),
}

#[derive(Clone)]
enum Secret {
    Primary(SecretKey),
    Sub(SecretSubkey),
}

/// A secret key that needs no passphrase any more.
pub(super) trait Unlocked: SigningKey + DecryptionKey {}

impl<T: SigningKey + DecryptionKey> Unlocked for T {}

impl Certificate {
    /// `all` is the public half of `parsed`, with what other exports of that key say of it.
    pub(super) fn new(parsed: &PublicOrSecret, all: &SignedPublicKey, file: &Path) -> Self {
        let SignedPublicKey { primary_key: primary, details, public_subkeys } = all;
        let own = if let PublicOrSecret::Secret(key) = parsed { Some(key) } else { None };
        let secret = own.map(|own| Secret::Primary(own.primary_key.clone()));
        let first = Key { secret, ..Key::primary(primary, details) };
        let subkey = |sub: &SignedPublicSubKey| {
            let mut secrets = own.iter().flat_map(|own| &own.secret_subkeys);
            let secret = secrets.find(|own| own.key.fingerprint() == sub.fingerprint());
            Key {
                secret: secret.map(|own| Secret::Sub(own.key.clone())),
                ..Key::sub(sub, primary, &first)
            }
        };
        let mut keys: Vec<Key> = public_subkeys.iter().rev().map(subkey).collect();
        keys.push(first);
        keys.sort_by_key(|key| Reverse(key.details().created_at().as_secs()));
        let user = details.users.iter().find(|user| user.is_primary()).or(details.users.first());
        let owner = user.map(|user| String::from_utf8_lossy(user.id.id()).into_owned());
        Self { owner: owner.unwrap_or_else(|| id(primary)), file: file.to_owned(), keys }
    }

    /// The newest key that can be encrypted to today.
    pub(super) fn encryption_key(&self) -> Result<&Key> {
        self.usable("encrypt", |key| key.encrypts).map(|keys| keys[0])
    }

    /// The newest key that can sign today.
    pub(super) fn signing_key(&self, passphrase: &str) -> Result<(&Key, Box<dyn Unlocked>)> {
        self.first_unlocked(self.usable("sign", |key| key.signs)?, passphrase)
    }

    /// Fails unless some key can decrypt with the passphrase. One that has expired still does.
    pub fn check_decrypts(&self, passphrase: &str) -> Result<()> {
        let keys: Vec<_> = self.keys.iter().filter(|key| key.encrypts).collect();
        let supported: Vec<_> =
            keys.iter().copied().filter(|key| key.unsupported.is_none()).collect();
        match keys.first() {
            Some(_) if !supported.is_empty() => {
                self.first_unlocked(supported, passphrase).map(drop)
            }
            newest => Err(self.unusable("decrypt", newest.copied())),
        }
    }

    /// Fails unless some key can make a signature today. Gives a warning if that ends soon.
    pub fn check_verifies(&self) -> Result<Option<String>> {
        self.usable("sign", |key| key.signs).map(|keys| self.expiry_warning(keys[0]))
    }

    pub(super) fn expiry_warning(&self, key: &Key) -> Option<String> {
        let end = key.expires.filter(|end| Timestamp::now().duration_until(*end) < NOTICE)?;
        Some(format!(
            "{self} expires on {}; replace it with a renewed one before then",
            end.strftime("%F")
        ))
    }

    /// The keys for a purpose that are good today. There is at least one.
    fn usable(&self, purpose: &str, fits: impl Fn(&Key) -> bool) -> Result<Vec<&Key>> {
        let keys = || self.keys.iter().filter(|key| fits(key));
        let good: Vec<_> = keys().filter(|key| key.objection().is_none()).collect();
        if good.is_empty() { Err(self.unusable(purpose, keys().next())) } else { Ok(good) }
    }

    fn unusable(&self, purpose: &str, newest: Option<&Key>) -> Fault {
        let why =
            newest.and_then(Key::objection).unwrap_or_else(|| format!("is not made to {purpose}"));
        let remedy = "replace it with a current RSA, NIST or Curve25519 key of its owner";
        Fault::new(Code::Unavailable, format!("{self} {why}"), remedy)
    }

    /// An export may hold a stub in place of a secret key, so the first is not always the one.
    fn first_unlocked<'k>(
        &self,
        keys: Vec<&'k Key>,
        passphrase: &str,
    ) -> Result<(&'k Key, Box<dyn Unlocked>)> {
        let found = keys.iter().find_map(|key| Some((*key, self.unlock(key, passphrase).ok()?)));
        found.map_or_else(|| Ok((keys[0], self.unlock(keys[0], passphrase)?)), Ok)
    }

    pub(super) fn unlock(&self, key: &Key, passphrase: &str) -> Result<Box<dyn Unlocked>> {
        if key.unsupported.is_some() {
            return Err(self.unusable("decrypt", Some(key)));
        }
        let password = Password::from(passphrase);
        let unlocked: pgp::errors::Result<Box<dyn Unlocked>> = match key.secret.clone() {
            Some(Secret::Primary(mut key)) => {
                key.remove_password(&password).map(|()| Box::new(key) as _)
            }
            Some(Secret::Sub(mut key)) => {
                key.remove_password(&password).map(|()| Box::new(key) as _)
            }
            None => {
                let cause = format!("{self} is only the public half");
                return Err(Fault::new(
                    Code::Unavailable,
                    cause,
                    "write it with `gpg --export-secret-keys`",
                ));
            }
        };
        unlocked.map_err(|_| match passphrase {
            "" => Fault::new(Code::Unavailable, format!("{self} is locked"), "set `passphrase`"),
            _ => Fault::new(
                Code::Unavailable,
                format!("the passphrase does not unlock {self}"),
                "correct `passphrase`",
            ),
        })
    }
}

impl fmt::Display for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the key of {:?} in {}", self.owner, self.file.display())
    }
}

impl Key {
    fn primary(key: &PublicKey, details: &SignedKeyDetails) -> Self {
        // Without its algorithm nothing can be verified, and the key is never used.
        let is_unverifiable = unsupported(key).is_some();
        let on_users = details.users.iter().flat_map(|user| {
            user.signatures.iter().filter(move |signature| {
                signature.typ() != Some(SignatureType::CertRevocation)
                    && (is_unverifiable
                        || signature.verify_certification(key, Tag::UserId, &user.id).is_ok())
            })
        });
        let direct = || {
            details.direct_signatures.iter().filter(|signature| signature.verify_key(key).is_ok())
        };
        let binding = newest(on_users).or_else(|| newest(direct()));
        let mut primary = Self::bound(Public::Primary(key.clone()), binding);
        // Keys of version 6 state these in a signature on the key alone.
        if let Some(signature) = newest(direct()).filter(|signature| has_flags(signature)) {
            let stated = Self::bound(Public::Primary(key.clone()), Some(signature));
            primary = Self { expires: earlier(stated.expires, primary.expires), ..stated };
        }
        // The file is trusted as the configuration is, so a revocation by anyone counts.
        Self { is_revoked: !details.revocation_signatures.is_empty(), ..primary }
    }

    fn sub(sub: &SignedPublicSubKey, primary_key: &PublicKey, primary: &Self) -> Self {
        let is_unverifiable = primary.unsupported.is_some() || unsupported(&sub.key).is_some();
        let of_type =
            |typ| sub.signatures.iter().filter(move |signature| signature.typ() == Some(typ));
        let binding = newest(of_type(SignatureType::SubkeyBinding).filter(|signature| {
            is_unverifiable || signature.verify_subkey_binding(primary_key, &sub.key).is_ok()
        }));
        // Without the subkey's own consent, anyone could pass off another's signatures as theirs.
        let consent = binding.and_then(Signature::embedded_signature);
        let consents = consent
            .is_some_and(|back| back.verify_primary_key_binding(&sub.key, primary_key).is_ok());
        let key = Self::bound(Public::Sub(sub.key.clone()), binding);
        Self {
            signs: key.signs && (consents || is_unverifiable),
            expires: earlier(key.expires, primary.expires),
            is_revoked: primary.is_revoked
                || of_type(SignatureType::SubkeyRevocation).next().is_some(),
            unsupported: key.unsupported.clone().or_else(|| primary.unsupported.clone()),
            ..key
        }
    }

    /// A key as its owner's signature describes it. Without one it is good for nothing.
    fn bound(public: Public, binding: Option<&Signature>) -> Self {
        let key = public.details();
        let (signs, encrypts) = match binding
            .map(|signature| (has_flags(signature), signature.key_flags()))
        {
            Some((true, flags)) => (flags.sign(), flags.encrypt_comms() || flags.encrypt_storage()),
            Some((false, _)) => (key.algorithm().can_sign(), key.algorithm().can_encrypt()),
            None => (false, false),
        };
        let expires = end(key.created_at(), binding.and_then(Signature::key_expiration_time));
        let unsupported = unsupported(key);
        Self { public, secret: None, signs, encrypts, expires, is_revoked: false, unsupported }
    }

    pub fn details(&self) -> &dyn VerifyingKey {
        self.public.details()
    }

    /// Why the key must not be used today. It completes "the key …".
    pub fn objection(&self) -> Option<String> {
        match (&self.unsupported, self.expires) {
            (Some(kind), _) => Some(format!("uses {kind}, which is not supported")),
            _ if self.is_revoked => Some("is revoked".to_owned()),
            (_, Some(end)) if end <= Timestamp::now() => {
                Some(format!("expired on {}", end.strftime("%F")))
            }
            _ => None,
        }
    }
}

impl Public {
    /// Whether the session key is for this key, or for a hidden recipient with a key of its kind.
    pub fn is_meant_by(&self, packet: &PublicKeyEncryptedSessionKey) -> bool {
        let is_named = match self {
            Self::Primary(key) => packet.match_identity(key),
            Self::Sub(key) => packet.match_identity(key),
        };
        is_named && packet.algorithm().is_ok_and(|kind| kind == self.details().algorithm())
    }

    /// Whether this key has made the signature, over this content. Fails if that cannot be read.
    pub fn has_signed(&self, signature: &Signature, content: impl Read) -> Result<bool> {
        let verified = match self {
            Self::Primary(key) => signature.verify(key, content),
            Self::Sub(key) => signature.verify(key, content),
        };
        verified.map_or_else(|error| Fault::inside(&error).map_or(Ok(false), Err), |()| Ok(true))
    }

    pub fn details(&self) -> &dyn VerifyingKey {
        match self {
            Self::Primary(key) => key,
            Self::Sub(key) => key,
        }
    }
}

/// The long key id, as GnuPG shows it.
fn id(key: &dyn KeyDetails) -> String {
    hex::encode_upper(key.legacy_key_id())
}

/// Keys from before 1998 state no purpose.
fn has_flags(signature: &Signature) -> bool {
    signature.key_flags() != Default::default()
}

fn newest<'s>(signatures: impl Iterator<Item = &'s Signature>) -> Option<&'s Signature> {
    signatures.max_by_key(|signature| signature.created().map(|time| time.as_secs()))
}

fn earlier(a: Option<Timestamp>, b: Option<Timestamp>) -> Option<Timestamp> {
    a.into_iter().chain(b).min()
}

/// When a key or signature that was made at `start` expires.
pub(super) fn end(
    start: pgp::types::Timestamp,
    life: Option<ExpirationDuration>,
) -> Option<Timestamp> {
    Timestamp::from_second(i64::from(start.as_secs()) + i64::from(life?.as_secs()?)).ok()
}

fn unsupported(key: &dyn KeyDetails) -> Option<String> {
    let curve = match key.public_params() {
        PublicParams::Elgamal(_) => return Some("ElGamal".to_owned()),
        PublicParams::Unknown { .. } => {
            return Some(format!("the algorithm {}", u8::from(key.algorithm())));
        }
        PublicParams::ECDSA(params) => params.curve(),
        PublicParams::ECDH(params) => params.curve(),
        PublicParams::EdDSALegacy(params) => params.curve(),
        _ => return None,
    };
    match curve {
        ECCCurve::BrainpoolP256r1 | ECCCurve::BrainpoolP384r1 | ECCCurve::BrainpoolP512r1 => {
            Some("a Brainpool curve".to_owned())
        }
        ECCCurve::Unknown(_) => Some(format!("the curve {}", curve.oid_str())),
        ECCCurve::Secp256k1 if key.algorithm().can_encrypt() => {
            Some("the curve secp256k1".to_owned())
        }
        _ => None,
    }
}
