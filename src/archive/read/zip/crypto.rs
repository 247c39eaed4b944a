//! The two ciphers of zip: WinZip's AES, and the weak original one.

use std::{
    io::{self, Read},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use aes::{
    Aes128, Aes192, Aes256,
    cipher::{KeyInit, KeyIvInit, StreamCipher},
};
use ctr::Ctr128LE;
use hmac::{Hmac, Mac};
use sha1::Sha1;

use crate::{
    archive::read::{
        Names, bad_password,
        fields::{Fields, bytes_at},
        stream::{Reader, Watched, Witness, bad_checksum},
    },
    entry::{Body, Source},
    fault::{Fault, Result},
};

const VERIFIER: usize = 2;
const CODE: usize = 10;
const ROUNDS: u32 = 1000;

pub struct Keyring {
    /// Each password, in each encoding that it may have been typed in.
    spellings: Vec<Vec<u8>>,
    passwords: usize,
    /// The spelling that last fitted. Trying one for AES takes a millisecond.
    likeliest: AtomicUsize,
}

impl Keyring {
    pub fn new(passwords: Vec<String>, names: Names) -> Self {
        let spellings = passwords.iter().flat_map(|password| names.spellings(password)).collect();
        Self { spellings, passwords: passwords.len(), likeliest: AtomicUsize::new(0) }
    }

    pub fn len(&self) -> usize {
        self.passwords
    }

    /// `packed` is a salt, a verifier, the data, and a code that is checked before any is decrypted.
    pub fn open_aes(
        &self,
        packed: &Source,
        key_length: usize,
        witness: &Witness,
    ) -> Result<Reader> {
        let start = (key_length / 2 + VERIFIER) as u64;
        let length = packed.len().checked_sub(start + CODE as u64).ok_or_else(too_short)?;
        let data = packed.slice(start, length).ok_or_else(too_short)?;
        let header = bytes_at(packed, 0, start as usize)?;
        let (salt, verifier) = header.split_at(key_length / 2);
        let code = bytes_at(packed, start + length, CODE)?;

        let mut fault = bad_password(self.passwords);
        let in_turn = self.spellings.iter().enumerate().cycle().skip(self.likeliest.load(Relaxed));
        for (index, password) in in_turn.take(self.spellings.len()) {
            packed.meter().check()?;
            let mut keys = vec![0; 2 * key_length + VERIFIER];
            pbkdf2::pbkdf2_hmac::<Sha1>(password, salt, ROUNDS, &mut keys);
            let (key, signing_key) = keys[..2 * key_length].split_at(key_length);
            if !keys.ends_with(verifier) {
                continue;
            }
            if is_authentic(&data, signing_key, &code)? {
                self.likeliest.store(index, Relaxed);
                return counter_mode(witness.watch(&data), key);
            }
            fault = bad_checksum();
        }
        Err(fault)
    }

    /// The ciphers whose header ends in one of `checks`.
    pub fn zip_crypto(&self, packed: &Source, checks: [u8; 2]) -> Result<Vec<ZipCrypto>> {
        let header: [u8; ZipCrypto::HEADER] = Fields(&bytes_at(packed, 0, 12)?).array()?;
        let fitting = |password: &Vec<u8>| {
            let (mut cipher, mut header) = (ZipCrypto::new(password), header);
            cipher.apply(&mut header);
            checks.contains(&header[ZipCrypto::HEADER - 1]).then_some(cipher)
        };
        Ok(self.spellings.iter().filter_map(fitting).collect())
    }
}

fn too_short() -> Fault {
    Fault::damaged("the entry is too short to be encrypted")
}

fn is_authentic(data: &Source, key: &[u8], code: &[u8]) -> Result<bool> {
    let mut mac = Hmac::<Sha1>::new_from_slice(key).map_err(|_| too_short())?;
    let mut reader = Body::Source(data.clone()).reader()?;
    while let chunk @ [_, ..] = reader.fill_buf()? {
        mac.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
    Ok(mac.verify_truncated_left(code).is_ok())
}

fn counter_mode(input: Watched, key: &[u8]) -> Result<Reader> {
    fn with<C: KeyIvInit + StreamCipher + Send + 'static>(
        input: Watched,
        key: &[u8],
    ) -> Result<Reader> {
        let mut cipher = C::new_from_slices(key, &1u128.to_le_bytes()).map_err(|_| too_short())?;
        Ok(Box::new(Decrypting(input, move |bytes: &mut [u8]| cipher.apply_keystream(bytes))))
    }
    match key.len() {
        16 => with::<Ctr128LE<Aes128>>(input, key),
        24 => with::<Ctr128LE<Aes192>>(input, key),
        _ => with::<Ctr128LE<Aes256>>(input, key),
    }
}

struct Decrypting<F>(Watched, F);

impl<F: FnMut(&mut [u8])> Read for Decrypting<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1(&mut buffer[..count]);
        Ok(count)
    }
}

#[derive(Clone, Copy)]
pub struct ZipCrypto([u32; 3]);

impl ZipCrypto {
    const HEADER: usize = 12;

    fn new(password: &[u8]) -> Self {
        let mut cipher = Self([0x1234_5678, 0x2345_6789, 0x3456_7890]);
        password.iter().for_each(|byte| cipher.stir(*byte));
        cipher
    }

    /// For a cipher that has been through the header of `packed`.
    pub fn decrypt(mut self, packed: &Source, witness: &Witness) -> Result<Reader> {
        let start = Self::HEADER as u64;
        let data = packed.slice(start, packed.len().saturating_sub(start)).ok_or_else(too_short)?;
        Ok(Box::new(Decrypting(witness.watch(&data), move |bytes: &mut [u8]| self.apply(bytes))))
    }

    fn apply(&mut self, bytes: &mut [u8]) {
        for byte in bytes {
            let key = self.0[2] as u16 | 2;
            *byte ^= (key.wrapping_mul(key ^ 1) >> 8) as u8;
            self.stir(*byte);
        }
    }

    fn stir(&mut self, byte: u8) {
        let [first, second, third] = &mut self.0;
        *first = crc_step(*first, byte);
        *second = second.wrapping_add(*first & 0xff).wrapping_mul(134_775_813).wrapping_add(1);
        *third = crc_step(*third, (*second >> 24) as u8);
    }
}

/// One byte of CRC-32, without the inversions before and after.
fn crc_step(crc: u32, byte: u8) -> u32 {
    static TABLE: [u32; 256] = {
        let mut table = [0; 256];
        let mut step = 0;
        while step < 256 * 8 {
            let value = if step % 8 == 0 { step as u32 / 8 } else { table[step / 8] };
            table[step / 8] = (value >> 1) ^ ((value & 1) * 0xedb8_8320);
            step += 1;
        }
        table
    };
    TABLE[usize::from(crc as u8 ^ byte)] ^ (crc >> 8)
}
