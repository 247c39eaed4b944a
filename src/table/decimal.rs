//! Exact decimal numbers.

use std::fmt;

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
