//! The Huffman codes of a block, as tables that are indexed by the next bits of the stream.

use super::invalid;
use crate::fault::Result;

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

    /// One bit is enough to tell that a word is not in use.
    const UNUSED: Self = Self::new(0, Self::INVALID, 1);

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

/// A symbol's place in a Huffman code.
#[derive(Clone, Copy)]
pub struct Word {
    /// As they lie in the stream, the first bit lowest.
    pub bits: usize,
    pub length: usize,
    pub code: Code,
}

/// The canonical code in which symbol `n` has `lengths[n]` bits, at most 15. The shortest come first.
pub fn words(lengths: &[u8], meaning: impl Fn(u32) -> Code) -> Result<Vec<Word>> {
    let used = || (0..).zip(lengths.iter().map(|length| usize::from(*length))).filter(|s| s.1 > 0);
    let mut counts = [0; LONGEST + 1];
    used().for_each(|(_, length)| counts[length] += 1);

    // For each length, its next place in the list and its next word, aligned to the longest.
    let (mut next, mut total, mut space) = ([(0, 0); LONGEST + 1], 0, 0usize);
    for length in 1..=LONGEST {
        next[length] = (total, space);
        total += counts[length];
        space += counts[length] << (LONGEST - length);
    }
    // As in zlib, only a code that is empty or a single bit may leave some bits without a meaning.
    if space != 1 << LONGEST && total > counts[1].min(1) {
        return Err(invalid("Huffman code"));
    }
    let mut words = vec![Word { bits: 0, length: 0, code: Code::UNUSED }; total];
    for (symbol, length) in used() {
        let (place, word) = next[length];
        let bits = usize::from((word as u16).reverse_bits() >> 1);
        words[place] = Word { bits, length, code: meaning(symbol).with_length(length) };
        next[length] = (place + 1, word + (1 << (LONGEST - length)));
    }
    Ok(words)
}

/// Words of up to `BITS` bits are found at once, longer ones by a link into the rest of the table.
pub struct Table([Code; SIZE]);

const BITS: usize = 9;
/// zlib's `enough` program gives 852 for any code of 286 symbols. A power of two lets a mask bound an index.
const SIZE: usize = 1024;

impl Table {
    pub const EMPTY: Self = Self([Code::UNUSED; SIZE]);

    /// The code at the start of `bits`, or a link to it.
    pub fn first(&self, bits: u64) -> Code {
        self.0[bits as usize % (1 << BITS)]
    }

    /// The code at the start of `bits`.
    pub fn find(&self, bits: u64) -> Code {
        let code = self.first(bits);
        match code.0 & Code::LINK {
            0 => code,
            _ => self.0[code.number(bits) % SIZE],
        }
    }

    pub fn build(&mut self, words: &[Word]) {
        let mut words = words;
        self.0[0] = Code::UNUSED;
        for length in 1..=BITS {
            // A shorter word stands for itself whatever bit follows it.
            self.0.copy_within(..1 << (length - 1), 1 << (length - 1));
            while let [word, rest @ ..] = words
                && word.length == length
            {
                self.0[word.bits] = word.code;
                words = rest;
            }
        }
        self.link(words);
    }

    /// Places the long words. Those that share their first `BITS` bits follow each other, and the
    /// last is the longest, which sets the size of their part of the table.
    fn link(&mut self, words: &[Word]) {
        let mut start = 1 << BITS;
        let prefix = |word: &Word| word.bits % (1 << BITS);
        for group in words.chunk_by(|a, b| prefix(a) == prefix(b)) {
            let extra = group[group.len() - 1].length - BITS;
            let link = Code::new(start as u32, Code::LINK, extra as u32);
            self.0[prefix(&group[0])] = link.with_length(BITS);
            for word in group {
                for index in (word.bits >> BITS..1 << extra).step_by(1 << (word.length - BITS)) {
                    self.0[start + index] = word.code;
                }
            }
            start += 1 << extra;
        }
    }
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
