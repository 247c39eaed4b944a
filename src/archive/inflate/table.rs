//! The Huffman codes of a block, as tables that are indexed by the next bits of the stream.

use crate::fault::{Fault, Result};

const LONGEST: usize = 15;

/// What a code stands for, and how many bits it takes.
///
/// From the low end: 8 bits for the length of the code with its extra bits, 4 for the length of
/// the code alone, 4 flags, and 16 for the value. The whole length comes first so that a shift
/// needs no mask.
#[derive(Clone, Copy)]
pub struct Code(u32);

impl Code {
    const LITERAL: u32 = 1 << 15;
    const LINK: u32 = 1 << 14;
    const END: u32 = 1 << 13;
    const INVALID: u32 = 1 << 12;

    const fn new(value: u32, flags: u32, extra_bits: u32) -> Self {
        Self(value << 16 | flags | extra_bits)
    }

    fn with_length(self, length: usize) -> Self {
        Self(self.0 + 0x101 * length as u32)
    }

    pub fn is_literal(self) -> bool {
        self.0 & Self::LITERAL != 0
    }

    /// Whether it is a link, the end of the block or invalid.
    pub fn is_rare(self) -> bool {
        self.0 & (Self::LINK | Self::END | Self::INVALID) != 0
    }

    pub fn is_end(self) -> bool {
        self.0 & Self::END != 0
    }

    /// The bits that the code and its extra bits take.
    pub fn width(self) -> u32 {
        self.0 & 0xff
    }

    pub fn literal(self) -> u8 {
        (self.0 >> 16) as u8
    }

    /// The number that it stands for, given the stream from its first bit on.
    pub fn number(self, bits: u64) -> usize {
        let own = bits & !u64::MAX.wrapping_shl(self.0);
        (self.0 >> 16) as usize + own.wrapping_shr(self.0 >> 8 & 15) as usize
    }
}

/// Codes of up to `BITS` bits are found at once, longer ones by a link into the rest of the table.
pub struct Table<const BITS: usize, const SIZE: usize>([Code; SIZE]);

/// The sizes hold the links of any complete code, and are powers of two so that a mask bounds an index.
pub type Lengths = Table<11, 4096>;
pub type Distances = Table<9, 1024>;
pub type CodeLengths = Table<7, 128>;

impl<const BITS: usize, const SIZE: usize> Table<BITS, SIZE> {
    /// One bit is enough to tell that a code is not in use.
    const UNUSED: Code = Code::new(0, Code::INVALID, 1);

    pub fn empty() -> Self {
        Self([Self::UNUSED; SIZE])
    }

    /// The code at the start of `bits`, or a link to it.
    pub fn first(&self, bits: u64) -> Code {
        self.0[bits as usize & ((1 << BITS) - 1)]
    }

    /// The code at the start of `bits`.
    pub fn find(&self, bits: u64) -> Code {
        let code = self.first(bits);
        match code.0 & Code::LINK {
            0 => code,
            _ => self.0[code.number(bits) % SIZE],
        }
    }

    /// Makes the canonical code in which symbol `n` has `lengths[n]` bits, each at most 15.
    pub fn build(&mut self, lengths: &[u8], meaning: impl Fn(u32) -> Code) -> Result<()> {
        let (counts, sorted) = sort(lengths);
        if !is_complete(&counts)? {
            self.0[..2].fill(Self::UNUSED);
        }
        let mut symbols = sorted.iter().map(|symbol| meaning(u32::from(*symbol)));
        let mut word = 0;
        for (length, count) in counts.iter().enumerate().take(BITS + 1).skip(1) {
            if length > 1 {
                // A shorter code stands for itself whatever bit follows it.
                self.0.copy_within(..1 << (length - 1), 1 << (length - 1));
            }
            word <<= 1;
            for code in symbols.by_ref().take(*count) {
                self.0[reversed(word, length)] = code.with_length(length);
                word += 1;
            }
        }
        self.link(word, &counts, symbols);
        Ok(())
    }

    /// Places the long codes. Those that share their first `BITS` bits follow each other, and the
    /// last is the longest, which sets the size of their part of the table.
    fn link(&mut self, mut word: usize, counts: &Counts, mut symbols: impl Iterator<Item = Code>) {
        let mut long = Vec::new();
        for (length, count) in counts.iter().enumerate().skip(BITS + 1) {
            word <<= 1;
            for code in symbols.by_ref().take(*count) {
                long.push((reversed(word, length), length, code));
                word += 1;
            }
        }
        let mut start = 1 << BITS;
        let prefix = |bits: usize| bits % (1 << BITS);
        for group in long.chunk_by(|a, b| prefix(a.0) == prefix(b.0)) {
            let extra = group[group.len() - 1].1 - BITS;
            let link = Code::new(start as u32, Code::LINK, extra as u32);
            self.0[prefix(group[0].0)] = link.with_length(BITS);
            for &(bits, length, code) in group {
                for index in (bits >> BITS..1 << extra).step_by(1 << (length - BITS)) {
                    self.0[start + index] = code.with_length(length);
                }
            }
            start += 1 << extra;
        }
    }
}

/// How many codes there are of each length.
type Counts = [usize; LONGEST + 1];

/// The symbols that are in use, by the length of their code.
fn sort(lengths: &[u8]) -> (Counts, [u16; 288]) {
    let used = || (0..).zip(lengths).filter(|(_, length)| **length > 0);
    let mut counts = [0; LONGEST + 1];
    for (_, length) in used() {
        counts[usize::from(*length)] += 1;
    }
    let mut next = [0; LONGEST + 1];
    for length in 1..LONGEST {
        next[length + 1] = next[length] + counts[length];
    }
    let mut sorted = [0; 288];
    for (symbol, length) in used() {
        sorted[next[usize::from(*length)]] = symbol;
        next[usize::from(*length)] += 1;
    }
    (counts, sorted)
}

/// As in zlib, only a code that is empty or a single bit may leave some bits without a meaning.
fn is_complete(counts: &Counts) -> Result<bool> {
    let space: usize = counts.iter().zip(0..).map(|(count, bits)| count << (LONGEST - bits)).sum();
    match space {
        0x8000 => Ok(true),
        0 => Ok(false),
        0x4000 if counts[1] == 1 => Ok(false),
        _ => Err(Fault::damaged("the compressed data has an invalid Huffman code")),
    }
}

/// A code word as it lies in the stream, first bit lowest.
fn reversed(word: usize, length: usize) -> usize {
    usize::from((word as u16).reverse_bits() >> (16 - length))
}

/// RFC 1951, section 3.2.5: each further extra bit serves four lengths.
pub fn length(symbol: u32) -> Code {
    match symbol {
        0..=255 => Code::new(symbol, Code::LITERAL, 0),
        256 => Code::new(0, Code::END, 0),
        257..=264 => Code::new(symbol - 254, 0, 0),
        265..=284 => {
            let (extra, step) = ((symbol - 261) / 4, (symbol - 261) % 4);
            Code::new(3 + ((4 + step) << extra), 0, extra)
        }
        285 => Code::new(258, 0, 0),
        _ => Code::new(0, Code::INVALID, 0),
    }
}

/// Each further extra bit serves two distances.
pub fn distance(symbol: u32) -> Code {
    match symbol {
        0..=3 => Code::new(symbol + 1, 0, 0),
        4..=29 => Code::new(1 + ((2 + symbol % 2) << (symbol / 2 - 1)), 0, symbol / 2 - 1),
        _ => Code::new(0, Code::INVALID, 0),
    }
}

pub fn code_length(symbol: u32) -> Code {
    Code::new(symbol, Code::LITERAL, 0)
}
