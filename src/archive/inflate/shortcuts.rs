//! A table that decodes a literal and the symbol behind it in one look.
//!
//! Whether a literal or a match comes next is hard for a processor to predict. Here a match with
//! a literal in front takes the same branches as one without.

use super::table::Word;

const BITS: usize = 12;

/// Up to two literals, or up to one and the length of a match; or nothing, if that takes too many bits.
///
/// From the low end: 6 bits for its width, 2 for the number of literals, 16 for the literals, and
/// 8 for the length.
#[derive(Clone, Copy)]
pub struct Shortcut(u32);

impl Shortcut {
    const NONE: Self = Self(0);

    pub fn is_none(self) -> bool {
        self.0 == 0
    }

    /// The bits of the stream that it stands for.
    pub fn width(self) -> u32 {
        self.0 & 63
    }

    pub fn literal_count(self) -> usize {
        usize::from(self.0 as u8 >> 6)
    }

    pub fn literals(self) -> [u8; 2] {
        ((self.0 >> 8) as u16).to_le_bytes()
    }

    /// 0 if there is no match.
    pub fn length(self) -> usize {
        (self.0 >> 24) as usize
    }

    /// What to add to a literal's shortcut when this one follows it.
    fn as_second(self) -> u32 {
        self.0 & 0xff00_00ff | (self.0 & 0xff00) << 8
    }
}

pub struct Shortcuts([Shortcut; 1 << BITS]);

/// Bits of the stream, and the one symbol that they stand for.
type Single = (usize, Shortcut);

impl Shortcuts {
    pub const EMPTY: Self = Self([Shortcut::NONE; 1 << BITS]);

    pub fn find(&self, bits: u64) -> Shortcut {
        self.0[bits as usize % (1 << BITS)]
    }

    /// `words` is the code of literals and lengths.
    pub fn build(&mut self, words: &[Word]) {
        let singles = singles(words);
        let mut by_width: [&[Single]; BITS + 1] = [&[]; BITS + 1];
        for group in singles.chunk_by(|a, b| a.1.width() == b.1.width()) {
            by_width[group[0].1.width() as usize] = group;
        }
        self.0[0] = Shortcut::NONE;
        for width in 1..=BITS {
            // A narrower one holds whatever bit follows it, unless a pair takes its place.
            self.0.copy_within(..1 << (width - 1), 1 << (width - 1));
            for (bits, single) in by_width[width] {
                self.0[*bits] = *single;
            }
            for lead in (1..width).filter(|lead| !by_width[width - lead].is_empty()) {
                for (first_bits, first) in by_width[lead].iter().filter(|s| s.1.length() == 0) {
                    for (bits, second) in by_width[width - lead] {
                        let index = (first_bits | bits << lead) % (1 << BITS);
                        self.0[index] = Shortcut(first.0 + second.as_second());
                    }
                }
            }
        }
    }
}

/// The literals, and the lengths with each value of their extra bits, the narrowest first.
fn singles(words: &[Word]) -> Vec<Single> {
    let mut singles = Vec::with_capacity(512);
    for Word { bits, length, code } in words {
        let width = code.width();
        if code.is_rare() || width as usize > BITS {
            continue;
        }
        if code.is_literal() {
            singles.push((*bits, Shortcut(u32::from(code.literal()) << 8 | 1 << 6 | width)));
            continue;
        }
        for bits in (*bits..1 << width).step_by(1 << length) {
            if let Ok(length) = u8::try_from(code.number(bits as u64)) {
                singles.push((bits, Shortcut(u32::from(length) << 24 | width)));
            }
        }
    }
    singles.sort_by_key(|(_, single)| single.width());
    singles
}
