//! Exact decimal numbers.

use std::{cmp::Ordering, fmt};

/// A number of up to 38 digits, as many as the decimal type of Parquet and of most databases
/// holds. Nothing is ever rounded: an operation whose result does not fit gives `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Decimal {
    /// The number without its point: 123450 for `1234.50`.
    pub units: i128,
    /// The digits after the point, at most [`Self::DIGITS`].
    pub scale: u8,
}

impl Decimal {
    pub const DIGITS: u8 = 38;

    fn new(units: i128, scale: usize) -> Option<Self> {
        let scale = u8::try_from(scale).ok().filter(|scale| *scale <= Self::DIGITS)?;
        (units.unsigned_abs() < 10u128.pow(Self::DIGITS.into())).then_some(Self { units, scale })
    }

    /// The number with these digits, of which the last `scale` follow the point. Any other byte
    /// among them is passed over.
    pub fn of_digits(
        is_negative: bool,
        digits: impl Iterator<Item = u8>,
        scale: usize,
    ) -> Option<Self> {
        let append =
            |units: i128, digit: u8| units.checked_mul(10)?.checked_add((digit - b'0').into());
        let units = digits.filter(u8::is_ascii_digit).try_fold(0, append)?;
        Self::new(if is_negative { -units } else { units }, scale)
    }

    /// Reads a number that is spelled exactly as it would be displayed.
    #[inline]
    pub fn parse(text: &[u8]) -> Option<Self> {
        let digits = text.strip_prefix(b"-").unwrap_or(text);
        let is_negative = digits.len() < text.len();
        if matches!(digits, [] | [b'.', ..] | [.., b'.'] | [b'0', b'0'..=b'9', ..]) {
            return None;
        }
        let (mut units, mut scale) = (0i64, 0);
        for (at, byte) in digits.iter().enumerate() {
            match byte {
                b'0'..=b'9' => units = units.wrapping_mul(10).wrapping_add((byte - b'0').into()),
                b'.' if scale == 0 => scale = digits.len() - at - 1,
                _ => return None,
            }
        }
        let number = match digits.len() {
            ..=18 => Self {
                units: (if is_negative { -units } else { units }).into(),
                scale: scale as u8,
            },
            _ => Self::of_digits(is_negative, digits.iter().copied(), scale)?,
        };
        (!is_negative || number.units != 0).then_some(number)
    }

    /// The same number with `scale` digits after the point.
    #[inline]
    pub fn with_scale(self, scale: u8) -> Option<Self> {
        let factor = || 10i128.checked_pow(scale.abs_diff(self.scale).into());
        let units = match scale.cmp(&self.scale) {
            Ordering::Equal => return Some(self),
            Ordering::Greater => self.units.checked_mul(factor()?)?,
            Ordering::Less => {
                factor().filter(|by| self.units % by == 0).map(|by| self.units / by)?
            }
        };
        Self::new(units, scale.into())
    }

    /// The same number without zeros at the end of its fraction.
    pub fn shortest(mut self) -> Self {
        while self.scale > 0 && self.units % 10 == 0 {
            self = Self { units: self.units / 10, scale: self.scale - 1 };
        }
        self
    }

    pub fn checked_add(self, other: Self) -> Option<Self> {
        let scale = self.scale.max(other.scale);
        let units = self.with_scale(scale)?.units.checked_add(other.with_scale(scale)?.units)?;
        Self::new(units, scale.into())
    }

    /// Compares the numbers, whatever their scales.
    pub fn compare(self, other: Self) -> Ordering {
        let scale = self.scale.max(other.scale);
        match (self.with_scale(scale), other.with_scale(scale)) {
            (Some(ours), Some(theirs)) => ours.units.cmp(&theirs.units),
            // One that does not fit is further from zero than one that does.
            (None, _) => self.units.cmp(&0),
            (_, None) => 0.cmp(&other.units),
        }
    }
}

impl From<i64> for Decimal {
    fn from(number: i64) -> Self {
        Self { units: number.into(), scale: 0 }
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (one, size) = (10u128.pow(self.scale.into()), self.units.unsigned_abs());
        write!(f, "{}{}", if self.units < 0 { "-" } else { "" }, size / one)?;
        match usize::from(self.scale) {
            0 => Ok(()),
            scale => write!(f, ".{:0scale$}", size % one),
        }
    }
}
