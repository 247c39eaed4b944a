//! The inner loop, for as long as plenty of input and room for output are at hand.

use super::{FULL, Memory, Window, bits::Held};

/// Matches are copied in steps of this size.
const STEP: usize = 16;
/// So much is copied for any short match. To ask whether it is needed costs more than the copy.
pub const OVERSHOOT: usize = 3 * STEP;

/// Decodes literals and matches into the window from `end` on, and gives the bytes of `input` used.
///
/// It stops in front of anything else, and so leaves long words, the end of a block and all faults to the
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

/// One round takes at most 34 bits, so the next code can be looked up before the refill.
#[inline(always)]
fn decode(memory: &mut Memory, held: &mut Held, input: &[u8], end: &mut usize) -> usize {
    let Memory { shortcuts, distances, window, .. } = memory;
    let mut cursor = Cursor { bits: held.bits, count: held.count, rest: input };
    let mut at = *end;
    if !cursor.refill() {
        return 0;
    }
    let mut next = shortcuts.find(cursor.bits);
    while at < FULL && cursor.refill() {
        window[at..at + 2].copy_from_slice(&next.literals());
        let (to, length) = (at + next.literal_count(), next.length());
        if length == 0 {
            if next.is_none() {
                break;
            }
            cursor.skip(next.width());
            (next, at) = (shortcuts.find(cursor.bits), to);
            continue;
        }
        let behind = cursor.bits.wrapping_shr(next.width());
        let far = distances.first(behind);
        if far.is_rare() {
            break;
        }
        let Some(from) = to.checked_sub(far.number(behind)) else { break };
        cursor.skip(next.width());
        cursor.skip(far.width());
        (next, at) = (shortcuts.find(cursor.bits), to + length);
        repeat(window, from, to, length);
    }
    *end = at;
    held.count = cursor.count % 8;
    held.bits = cursor.bits & ((1 << held.count) - 1);
    input.len() - cursor.rest.len() - cursor.count as usize / 8
}

/// Copies a match, which may overlap itself, and leaves some rubbish behind it.
#[inline(always)]
pub fn repeat(window: &mut Window, mut from: usize, mut to: usize, length: usize) {
    if to - from >= STEP && length <= OVERSHOOT {
        for done in (0..OVERSHOOT).step_by(STEP) {
            window.copy_within(from + done..from + done + STEP, to + done);
        }
        return;
    }
    std::hint::cold_path();
    let end = to + length;
    if to - from == 1 {
        let byte = window[from];
        return window[to..end].fill(byte);
    }
    while to < end {
        window.copy_within(from..from + STEP, to);
        if to - from < STEP {
            // Only as many bytes came out right as lie between the two, so the stride doubles.
            to += to - from;
        } else {
            (from, to) = (from + STEP, to + STEP);
        }
    }
}
