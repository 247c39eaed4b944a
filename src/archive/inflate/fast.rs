//! The inner loop, for as long as plenty of input and room for output are at hand.

use super::{FULL, Memory, Window, bits::Held};

/// Matches are copied in steps of this size.
const STEP: usize = 16;
/// So much is copied of any match. To ask whether it is needed costs more than the copy.
pub const OVERSHOOT: usize = 3 * STEP;

/// Decodes literals and matches into the window from `end` on, and gives the bytes of `input` used.
///
/// It stops in front of anything else, and so leaves the end of a block and all faults to the
/// careful decoder. As there, less than a byte is `held` before and after.
pub fn run(memory: &mut Memory, held: &mut Held, input: &[u8], end: &mut usize) -> usize {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("bmi2") {
        #[target_feature(enable = "bmi2")]
        fn with_bmi2(memory: &mut Memory, held: &mut Held, input: &[u8], end: &mut usize) -> usize {
            decode(memory, held, input, end)
        }
        // SAFETY: the function is safe code that needs only BMI2, which this processor has.
        return unsafe { with_bmi2(memory, held, input, end) };
    }
    decode(memory, held, input, end)
}

/// A view of the stream that is topped up without a branch.
struct Cursor<'a> {
    /// All 64 are the stream's after a refill, though only `count` of them are accounted for.
    bits: u64,
    count: u32,
    rest: &'a [u8],
}

impl Cursor<'_> {
    #[inline(always)]
    fn refill(&mut self) -> bool {
        let Some(word) = self.rest.first_chunk() else { return false };
        self.bits |= u64::from_le_bytes(*word).wrapping_shl(self.count);
        self.rest = &self.rest[(!self.count >> 3 & 7) as usize..];
        self.count |= 56;
        true
    }

    #[inline(always)]
    fn skip(&mut self, width: u32) {
        self.bits = self.bits.wrapping_shr(width);
        self.count = self.count.wrapping_sub(width);
    }
}

/// One round takes at most 48 bits, so the next code can be looked up before the refill.
#[inline(always)]
fn decode(memory: &mut Memory, held: &mut Held, input: &[u8], end: &mut usize) -> usize {
    let Memory { lengths, distances, window } = memory;
    let mut cursor = Cursor { bits: held.bits, count: held.count, rest: input };
    let mut at = *end;
    if !cursor.refill() {
        return 0;
    }
    let mut code = lengths.first(cursor.bits);
    while at < FULL && cursor.refill() {
        if code.is_literal() {
            for _ in 0..4 {
                window[at] = code.literal();
                at += 1;
                cursor.skip(code.width());
                code = lengths.first(cursor.bits);
                if !code.is_literal() {
                    break;
                }
            }
            continue;
        }
        if code.is_rare() {
            std::hint::cold_path();
            code = lengths.find(cursor.bits);
            if code.is_rare() {
                break;
            }
            if code.is_literal() {
                window[at] = code.literal();
                at += 1;
                cursor.skip(code.width());
                code = lengths.first(cursor.bits);
                continue;
            }
        }
        let length = code.number(cursor.bits);
        let behind = cursor.bits.wrapping_shr(code.width());
        let mut far = distances.first(behind);
        if far.is_rare() {
            std::hint::cold_path();
            far = distances.find(behind);
            if far.is_rare() {
                break;
            }
        }
        let Some(from) = at.checked_sub(far.number(behind)) else { break };
        cursor.skip(code.width());
        cursor.skip(far.width());
        code = lengths.first(cursor.bits);
        repeat(window, from, at, length);
        at += length;
    }
    *end = at;
    held.count = cursor.count % 8;
    held.bits = cursor.bits & ((1 << held.count) - 1);
    input.len() - cursor.rest.len() - cursor.count as usize / 8
}

/// Copies a match, which may overlap itself, and leaves some rubbish behind it.
#[inline(always)]
pub fn repeat(window: &mut Window, from: usize, to: usize, length: usize) {
    if to - from < STEP {
        return repeat_near(window, from, to, length);
    }
    let mut copy = |done: usize| window.copy_within(from + done..from + done + STEP, to + done);
    copy(0);
    copy(STEP);
    copy(2 * STEP);
    let mut done = OVERSHOOT;
    while done < length {
        copy(done);
        done += STEP;
    }
}

/// Each step makes as many bytes right as lie between `from` and it, so the stride doubles.
#[inline(always)]
fn repeat_near(window: &mut Window, mut from: usize, mut to: usize, length: usize) {
    let end = to + length;
    while to < end {
        window.copy_within(from..from + STEP, to);
        if to - from < STEP {
            to += to - from;
        } else {
            (from, to) = (from + STEP, to + STEP);
        }
    }
}
