//! AES-256 as WinZip and 7-Zip use it.

use aes::{
    Aes256,
    cipher::{Array, BlockModeEncrypt, KeyInit, KeyIvInit, StreamCipher},
};
use hmac::{Hmac, Mac};
use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::fault::{Code, Fault, Result};

fn random() -> Result<[u8; 16]> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| {
        let cause = format!("cannot get random numbers: {error}");
        Fault::new(Code::Unavailable, cause, "allow the system call `getrandom`")
    })?;
    Ok(bytes)
}

/// Encrypts and signs one member of a zip.
pub struct ZipCipher {
    stream: ctr::Ctr128LE<Aes256>,
    mac: Hmac<Sha1>,
}

impl ZipCipher {
    /// The cipher, and the salt and password check that go in front of the data.
    pub fn new(password: &str) -> Result<(Self, Vec<u8>)> {
        let salt = random()?;
        let keys = pbkdf2::pbkdf2_hmac_array::<Sha1, 66>(password.as_bytes(), &salt, 1000);
        let stream =
            ctr::Ctr128LE::new(&Array::from_fn(|at| keys[at]), &1u128.to_le_bytes().into());
        let mac = Hmac::new_from_slice(&keys[32..64]).expect("HMAC takes a key of any length");
        Ok((Self { stream, mac }, [&salt, &keys[64..]].concat()))
    }

    pub fn encrypt(&mut self, bytes: &mut [u8]) {
        self.stream.apply_keystream(bytes);
        self.mac.update(bytes);
    }

    /// The signature that goes behind the data.
    pub fn finish(self) -> Vec<u8> {
        self.mac.finalize().into_bytes()[..10].to_vec()
    }
}

/// Slow to make on purpose, so the archives of a run share it.
#[derive(Clone)]
pub struct SevenZKey {
    key: [u8; 32],
    salt: [u8; 16],
}

impl SevenZKey {
    /// The password is hashed 2^19 times, as by 7-Zip.
    const POWER: u8 = 19;

    pub fn new(password: &str) -> Result<Self> {
        let salt = random()?;
        let mut salted = salt.to_vec();
        salted.extend(password.encode_utf16().flat_map(u16::to_le_bytes));
        let mut hash = Sha256::new();
        for round in 0..1u64 << Self::POWER {
            hash.update(&salted);
            hash.update(round.to_le_bytes());
        }
        Ok(Self { key: hash.finalize().into(), salt })
    }
}

/// Encrypts one stream of a 7z.
pub struct SevenZCipher {
    blocks: cbc::Encryptor<Aes256>,
    /// The bytes that do not fill a block yet.
    rest: Vec<u8>,
    /// What a reader needs besides the password.
    pub properties: Vec<u8>,
}

impl SevenZCipher {
    pub fn new(key: &SevenZKey) -> Result<Self> {
        let iv = random()?;
        // The set bits say that salt and IV have 16 bytes each.
        let properties = [[0xc0 | SevenZKey::POWER, 0xff].as_slice(), &key.salt, &iv].concat();
        let blocks = cbc::Encryptor::new(&key.key.into(), &iv.into());
        Ok(Self { blocks, rest: Vec::new(), properties })
    }

    /// The whole blocks that these bytes complete. The `last` bytes are padded with zeros.
    pub fn encrypt(&mut self, bytes: &[u8], last: bool) -> Vec<u8> {
        let mut bytes = [&self.rest, bytes].concat();
        if last {
            bytes.resize(bytes.len().next_multiple_of(16), 0);
        }
        self.rest = bytes.split_off(bytes.len() / 16 * 16);
        self.blocks.encrypt_blocks(Array::slice_as_chunks_mut(&mut bytes).0);
        bytes
    }
}
