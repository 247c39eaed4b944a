//! Shrink: LZW with codes of 9 to 13 bits, whose table is pruned instead of cleared.

use std::io::{self, Read};

use super::bits::Bits;
use crate::{
    archive::read::stream::Buffered,
    fault::{Fault, Result},
};

const WIDEST: u32 = 13;
const CODES: usize = 1 << WIDEST;
const ESCAPE: usize = 256;

/// A code stands for the text of its parent and one more byte.
#[derive(Clone, Copy)]
struct Phrase {
    parent: usize,
    byte: u8,
}

/// Has no end marker: the caller stops at the declared size.
pub struct Shrink {
    bits: Bits,
    width: u32,
    phrases: Vec<Option<Phrase>>,
    /// No code below this one is free.
    free_from: usize,
    /// The last code, and the first byte of its text.
    previous: Option<Phrase>,
    /// Decoded and not yet read, backwards.
    pending: Vec<u8>,
}

impl Shrink {
    pub fn new(input: Buffered) -> Self {
        Self {
            bits: Bits::new(input),
            width: 9,
            phrases: vec![None; CODES],
            free_from: ESCAPE + 1,
            previous: None,
            pending: Vec::new(),
        }
    }

    fn step(&mut self) -> Result<()> {
        match self.bits.take(self.width)? {
            ESCAPE => match self.bits.take(self.width)? {
                1 if self.width < WIDEST => self.width += 1,
                2 => self.prune(),
                _ => return Err(bad()),
            },
            code => self.expand(code)?,
        }
        Ok(())
    }

    /// Frees the codes that no other builds on.
    fn prune(&mut self) {
        let mut is_parent = [false; CODES];
        self.phrases.iter().flatten().for_each(|phrase| is_parent[phrase.parent] = true);
        for (phrase, is_parent) in self.phrases.iter_mut().zip(is_parent) {
            phrase.take_if(|_| !is_parent);
        }
        self.free_from = ESCAPE + 1;
    }

    fn expand(&mut self, code: usize) -> Result<()> {
        // The new phrase is entered first, with a guess at its byte, because `code` may be that
        // very phrase. The guess is right in just that case.
        let new = self.previous.and_then(|previous| {
            let free = (self.free_from..CODES).find(|free| self.phrases[*free].is_none());
            self.free_from = free.unwrap_or(CODES);
            self.phrases[free?] = Some(previous);
            free
        });
        let mut at = code;
        while at >= ESCAPE {
            let phrase = self.phrases[at].filter(|_| self.pending.len() < CODES).ok_or_else(bad)?;
            self.pending.push(phrase.byte);
            at = phrase.parent;
        }
        let byte = at as u8;
        self.pending.push(byte);
        if let Some(phrase) = new.and_then(|new| self.phrases[new].as_mut()) {
            phrase.byte = byte;
        }
        self.previous = Some(Phrase { parent: code, byte });
        Ok(())
    }
}

impl Read for Shrink {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        for slot in &mut *buffer {
            *slot = loop {
                match self.pending.pop() {
                    Some(byte) => break byte,
                    None => self.step()?,
                }
            };
        }
        Ok(buffer.len())
    }
}

fn bad() -> Fault {
    Fault::damaged("the Shrink data is bad")
}
