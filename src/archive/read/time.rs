//! The clocks of archives. A time that cannot be gives `None`.

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

/// Local time in MS-DOS form, with the date in the upper half.
pub fn dos(time: u32, zone: &TimeZone) -> Option<Timestamp> {
    let bits = |shift: u32, count: u32| (time >> shift & ((1 << count) - 1)) as i8;
    let (year, month, day) = (1980 + i16::from(bits(25, 7)), bits(21, 4), bits(16, 5));
    let (hour, minute, second) = (bits(11, 5), bits(5, 6), (bits(0, 5) * 2).min(59));
    let local = DateTime::new(year, month, day, hour, minute, second, 0).ok()?;
    Some(local.to_zoned_datetime(zone.clone()).ok()?.timestamp())
}

/// Tenths of a microsecond since 1601; 0 stands for none.
pub fn windows(ticks: u64) -> Option<Timestamp> {
    const UNIX_EPOCH: i64 = 11_644_473_600;
    let (seconds, rest) = ((ticks / 10_000_000) as i64, (ticks % 10_000_000) as i32);
    Timestamp::new(seconds - UNIX_EPOCH, rest * 100).ok().filter(|_| ticks != 0)
}

pub fn unix(seconds: impl Into<i64>) -> Option<Timestamp> {
    Timestamp::from_second(seconds.into()).ok()
}
