//! Implode: literals and matches in a window of 4 or 8 KiB, coded with Shannon-Fano trees.

use std::io::{self, Read};

use super::bits::Bits;
use crate::{
    archive::read::stream::Buffered,
    fault::{Fault, Result},
};

const WINDOW: usize = 8 << 10;
const LONGEST_CODE: usize = 16;

/// Has no end marker: the caller stops at the declared size.
pub struct Implode {
    bits: Bits,
    literals: Option<Tree>,
    lengths: Tree,
    distances: Tree,
    /// How many low bits of a distance are not coded.
    plain_bits: u32,
    /// Starts as zeros, which matches may refer to.
    window: Vec<u8>,
    position: usize,
    /// The match that is being copied.
    distance: usize,
    left: usize,
}

impl Implode {
    pub fn new(input: Buffered, flags: u16) -> Result<Self> {
        let (large_window, has_literals) = (flags & 2 != 0, flags & 4 != 0);
        let mut bits = Bits::new(input);
        Ok(Self {
            literals: has_literals.then(|| Tree::read(&mut bits, 256)).transpose()?,
            lengths: Tree::read(&mut bits, 64)?,
            distances: Tree::read(&mut bits, 64)?,
            bits,
            plain_bits: if large_window { 7 } else { 6 },
            window: vec![0; WINDOW],
            position: 0,
            distance: 0,
            left: 0,
        })
    }

    fn next(&mut self) -> Result<u8> {
        if self.left == 0 {
            if self.bits.take(1)? == 1 {
                return Ok(match &self.literals {
                    Some(tree) => tree.decode(&mut self.bits)? as u8,
                    None => self.bits.take(8)? as u8,
                });
            }
            let low = self.bits.take(self.plain_bits)?;
            self.distance = (self.distances.decode(&mut self.bits)? << self.plain_bits | low) + 1;
            let length = self.lengths.decode(&mut self.bits)?;
            let more = if length == 63 { self.bits.take(8)? } else { 0 };
            self.left = length + more + if self.literals.is_some() { 3 } else { 2 };
        }
        self.left -= 1;
        Ok(self.window[(self.position + WINDOW - self.distance) % WINDOW])
    }
}

impl Read for Implode {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        for slot in &mut *buffer {
            *slot = self.next()?;
            self.window[self.position] = *slot;
            self.position = (self.position + 1) % WINDOW;
        }
        Ok(buffer.len())
    }
}

/// With every bit inverted, these codes are canonical Huffman codes.
struct Tree {
    /// How many codes there are of each length, from 1.
    counts: [usize; LONGEST_CODE],
    /// Shortest code first.
    symbols: Vec<usize>,
}

impl Tree {
    /// The code lengths come in runs, one byte for each.
    fn read(bits: &mut Bits, size: usize) -> Result<Self> {
        let mut lengths = Vec::new();
        for _ in 0..=bits.take(8)? {
            let (length, run) = (bits.take(4)?, bits.take(4)?);
            lengths.extend(std::iter::repeat_n(length, run + 1));
        }
        if lengths.len() != size {
            return Err(bad());
        }
        let mut counts = [0; LONGEST_CODE];
        lengths.iter().for_each(|length| counts[*length] += 1);
        let mut symbols: Vec<usize> = (0..size).collect();
        symbols.sort_by_key(|symbol| lengths[*symbol]);
        Ok(Self { counts, symbols })
    }

    fn decode(&self, bits: &mut Bits) -> Result<usize> {
        // `rank` counts from the first code of the current length.
        let (mut rank, mut shorter) = (0, 0);
        for count in self.counts {
            rank = rank << 1 | (bits.take(1)? ^ 1);
            if rank < count {
                return Ok(self.symbols[shorter + rank]);
            }
            rank -= count;
            shorter += count;
        }
        Err(bad())
    }
}

fn bad() -> Fault {
    Fault::damaged("the Implode data is bad")
}
