//! Takes little-endian fields off the front of a header that is in memory.

use crate::{
    entry::Source,
    fault::{Fault, Result},
};

#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(short)
    }

    pub fn skip(&mut self, count: usize) -> Result<&mut Self> {
        self.bytes(count)?;
        Ok(self)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (array, rest) = self.0.split_first_chunk().ok_or_else(short)?;
        self.0 = rest;
        Ok(*array)
    }

    pub fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_le_bytes)
    }

    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }
}

fn short() -> Fault {
    Fault::damaged("a header is shorter than its fields")
}

/// Up to `count` bytes from `offset`: fewer only where the source ends.
pub fn bytes_at(source: &Source, offset: u64, count: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; source.len().saturating_sub(offset).min(count as u64) as usize];
    source.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}
