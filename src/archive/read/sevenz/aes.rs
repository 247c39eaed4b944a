//! The cipher of 7z: AES-256 in CBC mode, with a key from many rounds of SHA-256.

use std::io::{self, Read};

use aes::{
    Aes256, Block,
    cipher::{BlockModeDecrypt, KeyIvInit},
};
use sha2::{Digest, Sha256};

use crate::{
    archive::read::{fields::Fields, stream::Buffered, unsupported},
    fault::Result,
    meter::Meter,
};

pub const METHOD: u64 = 0x06f1_0701;
/// As a power of two. 7-Zip writes 19, and reads no more than this either.
const MOST_ROUNDS: u8 = 24;
/// Stands for a key that is the salt and the password themselves.
const NO_ROUNDS: u8 = 0x3f;
const PIECE: u64 = 64 << 10;

type Key = [u8; 32];

pub struct Password {
    utf16: Vec<u8>,
    /// The last key, with the rounds and salt that gave it. The blocks of an archive share them.
    derived: Option<(u8, Vec<u8>, Key)>,
}

impl Password {
    pub fn new(text: &str) -> Self {
        Self { utf16: text.encode_utf16().flat_map(u16::to_le_bytes).collect(), derived: None }
    }

    pub fn decrypt(&mut self, input: Buffered, properties: &[u8], meter: &Meter) -> Result<Cbc> {
        let mut fields = Fields(properties);
        let first = fields.u8()?;
        let sizes = if first & 0xc0 == 0 { 0 } else { fields.u8()? };
        let salt = fields.bytes(usize::from((first >> 7) + (sizes >> 4)))?;
        let start = fields.bytes(usize::from((first >> 6 & 1) + (sizes & 15)))?;
        let mut vector = [0; 16];
        vector[..start.len()].copy_from_slice(start);
        let key = self.key(first & 0x3f, salt, meter)?;
        let cipher = cbc::Decryptor::new(&key.into(), &vector.into());
        Ok(Cbc { input, cipher, plain: io::Cursor::default() })
    }

    fn key(&mut self, rounds: u8, salt: &[u8], meter: &Meter) -> Result<Key> {
        if let Some((_, _, key)) = self.derived.as_ref().filter(|d| d.0 == rounds && d.1 == salt) {
            return Ok(*key);
        }
        let mut secret = [salt, &self.utf16].concat();
        let key = match rounds {
            NO_ROUNDS => std::array::from_fn(|at| secret.get(at).copied().unwrap_or(0)),
            0..=MOST_ROUNDS => {
                let (mut hash, length) = (Sha256::new(), secret.len());
                for round in 0..1u64 << rounds {
                    if round % 0x10000 == 0 {
                        meter.check()?;
                    }
                    secret.truncate(length);
                    secret.extend_from_slice(&round.to_le_bytes());
                    hash.update(&secret);
                }
                hash.finalize().into()
            }
            _ => return Err(unsupported(format_args!("a 7z key of 2^{rounds} rounds"))),
        };
        self.derived = Some((rounds, salt.to_vec(), key));
        Ok(key)
    }
}

pub struct Cbc {
    input: Buffered,
    cipher: cbc::Decryptor<Aes256>,
    plain: io::Cursor<Vec<u8>>,
}

impl Read for Cbc {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.plain.position() == self.plain.get_ref().len() as u64 {
            self.plain.set_position(0);
            let piece = self.plain.get_mut();
            piece.clear();
            self.input.by_ref().take(PIECE).read_to_end(piece)?;
            piece.truncate(piece.len() / 16 * 16);
            self.cipher.decrypt_blocks(Block::slice_as_chunks_mut(piece).0);
        }
        self.plain.read(buffer)
    }
}
