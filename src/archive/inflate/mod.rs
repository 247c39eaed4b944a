//! A streaming decoder for Deflate (RFC 1951).
//!
//! libdeflate wants a whole stream in memory, ISA-L needs an assembler to build, and zlib-rs is
//! too slow to keep up with a disk. This one decodes in a fixed window and lends it to the reader.

mod bits;
mod fast;
mod shortcuts;
mod table;
#[cfg(test)]
mod tests;

use std::io::{self, BufRead, Read};

use bits::{Bits, Held};
use shortcuts::Shortcuts;
use table::Table;

use crate::fault::{Fault, Result};

/// How far back a match can reach.
const HISTORY: usize = 32 << 10;
/// Decoding pauses here. The window stays in the processor's second cache.
const FULL: usize = HISTORY + (256 << 10);
/// The last match before the pause may follow literals, be the longest, and overshoot.
const WINDOW: usize = FULL + 2 + 258 + fast::OVERSHOOT;

type Window = [u8; WINDOW];

/// Decodes one stream, and leaves the input at the first byte behind it.
///
/// A stream that is cut off gives a truncated fault, after all the bytes that it does hold.
pub struct Inflater<R> {
    bits: Bits<R>,
    state: State,
    in_last_block: bool,
    memory: Box<Memory>,
    codes_are_fixed: bool,
    /// `window[..end]` is history, of which `window[start..end]` has not been read yet.
    start: usize,
    end: usize,
}

/// In one piece, so that the inner loop needs one register for all of it.
struct Memory {
    shortcuts: Shortcuts,
    lengths: Table,
    distances: Table,
    window: Window,
}

impl Memory {
    fn set_codes(&mut self, lengths: &[u8], distances: &[u8]) -> Result<()> {
        let words = table::words(lengths, table::length)?;
        self.shortcuts.build(&words);
        self.lengths.build(&words);
        self.distances.build(&table::words(distances, table::distance)?);
        Ok(())
    }
}

enum State {
    Header,
    Stored { left: usize },
    Coded,
    Ended,
    Failed(Fault),
}

impl<R: BufRead> Inflater<R> {
    pub fn new(input: R) -> Self {
        Self {
            bits: Bits { input, held: Held::default() },
            state: State::Header,
            in_last_block: false,
            memory: Box::new(Memory {
                shortcuts: Shortcuts::EMPTY,
                lengths: Table::EMPTY,
                distances: Table::EMPTY,
                window: [0; WINDOW],
            }),
            codes_are_fixed: false,
            start: 0,
            end: 0,
        }
    }

    /// The input, for what lies between streams.
    pub fn get_mut(&mut self) -> &mut R {
        &mut self.bits.input
    }

    /// Expects a new stream at the input's position.
    pub fn restart(&mut self) {
        self.bits.held = Held::default();
        (self.state, self.start, self.end) = (State::Header, 0, 0);
    }

    /// Drops what has been decoded, except for the history, if the window is full.
    fn make_room(&mut self) {
        if self.end >= FULL {
            self.memory.window.copy_within(self.end - HISTORY..self.end, 0);
            (self.start, self.end) = (HISTORY, HISTORY);
        }
    }

    /// Decodes a block's header, or some of its content.
    fn step(&mut self) -> Result<State> {
        match self.state {
            State::Header => self.header(),
            State::Stored { left: 0 } => Ok(self.after_block()),
            State::Stored { left } => self.stored(left),
            State::Coded => self.coded(),
            State::Ended => Ok(State::Ended),
            State::Failed(ref fault) => Err(fault.clone()),
        }
    }

    fn after_block(&self) -> State {
        if self.in_last_block { State::Ended } else { State::Header }
    }

    fn header(&mut self) -> Result<State> {
        let header = self.bits.take(3)?;
        self.in_last_block = header & 1 == 1;
        match header >> 1 {
            0 => {
                self.bits.held = Held::default();
                let (left, check) = (self.bits.take(16)?, self.bits.take(16)?);
                return match left ^ check {
                    0xffff => Ok(State::Stored { left }),
                    _ => Err(invalid("block length")),
                };
            }
            1 if self.codes_are_fixed => {}
            1 => self.fixed_codes()?,
            2 => self.dynamic_codes()?,
            _ => return Err(invalid("block type")),
        }
        Ok(State::Coded)
    }

    fn fixed_codes(&mut self) -> Result<()> {
        let mut lengths = [8; 288];
        lengths[144..256].fill(9);
        lengths[256..280].fill(7);
        self.codes_are_fixed = true;
        self.memory.set_codes(&lengths, &[5; 32])
    }

    fn dynamic_codes(&mut self) -> Result<()> {
        const ORDER: [usize; 19] =
            [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];
        let bits = &mut self.bits;
        let (literals, distances, given) =
            (257 + bits.take(5)?, 1 + bits.take(5)?, 4 + bits.take(4)?);
        if literals > 286 || distances > 30 {
            return Err(invalid("number of codes"));
        }
        let mut lengths = [0; 19];
        for symbol in &ORDER[..given] {
            lengths[*symbol] = bits.take(3)? as u8;
        }
        let mut code_lengths = Table::EMPTY;
        code_lengths.build(&table::words(&lengths, table::code_length)?);

        let lengths = &mut [0; 286 + 30][..literals + distances];
        read_lengths(bits, &code_lengths, lengths)?;
        if lengths[256] == 0 {
            return Err(invalid("Huffman code"));
        }
        self.codes_are_fixed = false;
        self.memory.set_codes(&lengths[..literals], &lengths[literals..])
    }

    fn stored(&mut self, left: usize) -> Result<State> {
        let bytes = self.bits.bytes()?;
        let count = bytes.len().min(left).min(FULL - self.end);
        self.memory.window[self.end..][..count].copy_from_slice(&bytes[..count]);
        self.bits.input.consume(count);
        self.end += count;
        Ok(State::Stored { left: left - count })
    }

    /// Lets the fast loop run, then decodes the one symbol that stopped it.
    fn coded(&mut self) -> Result<State> {
        let Bits { input, held } = &mut self.bits;
        let used = fast::run(&mut self.memory, held, input.fill_buf()?, &mut self.end);
        input.consume(used);
        if self.end >= FULL {
            return Ok(State::Coded);
        }
        let (code, length) = self.bits.code(&self.memory.lengths)?;
        if code.is_end() {
            return Ok(self.after_block());
        } else if code.is_rare() {
            return Err(invalid("length"));
        } else if code.is_literal() {
            self.memory.window[self.end] = code.literal();
            self.end += 1;
            return Ok(State::Coded);
        }
        let (code, distance) = self.bits.code(&self.memory.distances)?;
        let from = self.end.checked_sub(distance).filter(|_| !code.is_rare());
        fast::repeat(
            &mut self.memory.window,
            from.ok_or_else(|| invalid("distance"))?,
            self.end,
            length,
        );
        self.end += length;
        Ok(State::Coded)
    }
}

fn read_lengths(bits: &mut Bits<impl BufRead>, codes: &Table, lengths: &mut [u8]) -> Result<()> {
    let mut at = 0;
    while at < lengths.len() {
        let (code, symbol) = bits.code(codes)?;
        let (length, count) = match symbol {
            _ if code.is_rare() => (None, 0),
            16 => (lengths[..at].last().copied(), 3 + bits.take(2)?),
            17 => (Some(0), 3 + bits.take(3)?),
            18 => (Some(0), 11 + bits.take(7)?),
            length => (Some(length as u8), 1),
        };
        let (Some(length), Some(run)) = (length, lengths.get_mut(at..at + count)) else {
            return Err(invalid("Huffman code"));
        };
        run.fill(length);
        at += count;
    }
    Ok(())
}

fn invalid(what: &str) -> Fault {
    Fault::damaged(format!("the compressed data has an invalid {what}"))
}

impl<R: BufRead> BufRead for Inflater<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.start == self.end {
            self.make_room();
            while self.end < FULL && !matches!(self.state, State::Ended | State::Failed(_)) {
                self.state = self.step().unwrap_or_else(State::Failed);
            }
        }
        match &self.state {
            State::Failed(fault) if self.start == self.end => Err(fault.clone().into()),
            _ => Ok(&self.memory.window[self.start..self.end]),
        }
    }

    fn consume(&mut self, count: usize) {
        self.start = self.end.min(self.start + count);
    }
}

impl<R: BufRead> Read for Inflater<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

/// Changes a whole stream so that another can follow it as part of the same stream.
///
/// Its last block loses the mark that ends the stream, and an empty stored block pads it to a
/// whole byte. Only decoding tells where that block begins and ends.
pub fn leave_open(stream: &mut Vec<u8>) -> Result<()> {
    let mut inflater = Inflater::new(stream.as_slice());
    let mut last_block = 0;
    while !matches!(inflater.state, State::Ended) {
        if let (State::Header, Bits { input, held }) = (&inflater.state, &inflater.bits) {
            last_block = (stream.len() - input.len()) * 8 - held.count as usize;
        }
        inflater.make_room();
        inflater.state = inflater.step()?;
    }
    let (length, spare) = (stream.len() - inflater.bits.input.len(), inflater.bits.held.count);
    stream.truncate(length);
    stream[last_block / 8] &= !(1 << (last_block % 8));
    stream[length - 1] &= 0xff >> spare;
    // The header of a stored block is three zero bits.
    if spare < 3 {
        stream.push(0);
    }
    stream.extend([0, 0, 0xff, 0xff]);
    Ok(())
}
