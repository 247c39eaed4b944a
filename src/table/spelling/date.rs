//! Dates and times of day.

use jiff::{
    civil::{Date, DateTime, Time},
    fmt::strtime::{self, BrokenDownTime},
    tz::Offset,
};

use super::{DateOrder, Reason, Spelling};

const NO_DATE: Reason = "is not a date (`format` names another spelling)";
const NO_TIME: Reason = "is not a time of day (`format` names another spelling)";
const NO_FORMAT: Reason = "does not fit `format`";
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// A date with a time of day, which is midnight if none is written.
pub struct Moment {
    pub time: DateTime,
    pub offset: Option<Offset>,
}

/// One of the three parts of a date.
#[derive(Clone, Copy)]
enum Part<'a> {
    Digits(&'a str),
    /// By its name, from 1.
    Month(i8),
}

/// Reads `2025-03-01`, and nothing else.
#[inline]
pub fn iso(text: &[u8]) -> Option<Date> {
    let &[a, b, c, d, b'-', e, f, b'-', g, h] = text else { return None };
    let digits = [a, b, c, d, e, f, g, h].map(|byte| i16::from(byte.wrapping_sub(b'0')));
    let [a, b, c, d, e, f, g, h] =
        Some(digits).filter(|digits| digits.iter().all(|digit| *digit < 10))?;
    let year = Some(a * 1000 + b * 100 + c * 10 + d).filter(|year| *year > 0)?;
    Date::new(year, (e * 10 + f) as i8, (g * 10 + h) as i8).ok()
}

pub fn moment(text: &str, spelling: &Spelling) -> Result<Moment, Reason> {
    if !spelling.formats.is_empty() {
        return by_format(text, &spelling.formats, |parts| moment_of(parts, text));
    }
    let Some(colon) = text.find(':') else {
        return Ok(Moment { time: date(text, spelling.date_order)?.into(), offset: None });
    };
    let day = text[..colon].trim_end_matches(|char: char| char.is_ascii_digit());
    let date = date(
        day.strip_suffix('T').unwrap_or(day).trim_end_matches([' ', ',']),
        spelling.date_order,
    )?;
    let (time, offset) = clock(&text[day.len()..])
        .ok_or("has no valid time of day (`format` names another spelling)")?;
    Ok(Moment { time: date.to_datetime(time), offset })
}

pub fn time_of_day(text: &str, formats: &[String]) -> Result<Time, Reason> {
    if !formats.is_empty() {
        return by_format(text, formats, |parts| parts.to_time().ok());
    }
    clock(text).filter(|(_, offset)| offset.is_none()).map(|(time, _)| time).ok_or(NO_TIME)
}

fn by_format<T>(
    text: &str,
    formats: &[String],
    make: impl Fn(&BrokenDownTime) -> Option<T>,
) -> Result<T, Reason> {
    let read = |format: &String| {
        let mut parts =
            strtime::parse(format, text).ok().filter(|_| has_all_digits(format, text))?;
        if format.ends_with('Z') && !format.ends_with("%Z") {
            parts.set_offset(Some(Offset::UTC));
        }
        make(&parts)
    };
    formats.iter().find_map(read).ok_or(NO_FORMAT)
}

/// Whether numbers that follow each other without a mark have their full width. The library also
/// reads `11125` by `%d%m%y`, as another day than the `011125` whose zero a spreadsheet has dropped.
fn has_all_digits(format: &str, text: &str) -> bool {
    let has_run =
        |width| text.split(|char: char| !char.is_ascii_digit()).any(|run| run.len() == width);
    let (mut rest, mut fields, mut width) = (format.as_bytes(), 0, 0);
    loop {
        (rest, fields, width) = match rest {
            [b'%', b'Y', rest @ ..] => (rest, fields + 1, width + 4),
            [b'%', b'j', rest @ ..] => (rest, fields + 1, width + 3),
            [b'%', b'y' | b'm' | b'd' | b'H' | b'I' | b'M' | b'S', rest @ ..] => {
                (rest, fields + 1, width + 2)
            }
            // A fraction of a second has any width.
            [b'%', b'f', rest @ ..] | [b'%', b'1'..=b'9', b'f', rest @ ..] => (rest, 0, 0),
            [b'0'..=b'9', rest @ ..] => (rest, fields, width + 1),
            _ if fields > 1 && !has_run(width) => return false,
            [b'%', _, rest @ ..] | [_, rest @ ..] => (rest, 0, 0),
            [] => return true,
        };
    }
}

fn moment_of(parts: &BrokenDownTime, text: &str) -> Option<Moment> {
    let moment = match parts.timestamp() {
        Some(instant) => {
            Moment { time: Offset::UTC.to_datetime(instant), offset: Some(Offset::UTC) }
        }
        None => Moment { time: parts.to_datetime().ok()?, offset: parts.offset() },
    };
    // `%Y` also takes `25`, for the year 25.
    let year = moment.time.year();
    (year >= 1000 || year > 0 && text.contains(&format!("{year:04}"))).then_some(moment)
}

fn date(text: &str, order: Option<DateOrder>) -> Result<Date, Reason> {
    use Part::{Digits, Month};
    let number =
        |digits: &str| digits.parse::<i8>().ok().filter(|_| digits.len() <= 2).ok_or(NO_DATE);
    let needs_order = "needs `date-order`, which says whether the day or the month comes first";
    let (year, month, day) = match parts(text).ok_or(NO_DATE)? {
        [Digits(year), Digits(month), Digits(day)] if year.len() == 4 => {
            (year, number(month)?, day)
        }
        [Digits(year), Month(month), Digits(day)] if year.len() == 4 => (year, month, day),
        [Digits(day), Month(month), Digits(year)] | [Month(month), Digits(day), Digits(year)] => {
            (year, month, day)
        }
        [Digits(first), Digits(second), Digits(year)] => {
            // Only those who put the day first write points.
            let with_points = (text.matches('.').count() >= 2).then_some(DateOrder::Dmy);
            number(first).and(number(second))?;
            match order.or(with_points).ok_or(needs_order)? {
                DateOrder::Dmy => (year, number(second)?, first),
                DateOrder::Mdy => (year, number(first)?, second),
            }
        }
        _ => return Err(NO_DATE),
    };
    let year = match (year.len(), year.parse::<i16>()) {
        (4, Ok(year @ 1..)) => year,
        (2, Ok(_)) if order.is_none() => {
            return Err("has a year of two digits, and so needs `date-order`");
        }
        // As strftime's `%y` does.
        (2, Ok(year)) => year + if year < 69 { 2000 } else { 1900 },
        _ => return Err(NO_DATE),
    };
    Date::new(year, month, number(day)?).map_err(|_| match order {
        Some(_) => "is no day of the calendar (check `date-order`)",
        None => "is no day of the calendar",
    })
}

/// Splits a date at its marks. The name of a weekday and the `st` of `1st` are passed over.
fn parts(text: &str) -> Option<[Part<'_>; 3]> {
    if text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some([&text[..4], &text[4..6], &text[6..]].map(Part::Digits));
    }
    let (mut parts, mut count, mut rest) = ([Part::Month(0); 3], 0, text);
    while let Some(first) = rest.chars().next() {
        let is_same_kind = |char: char| {
            char.is_ascii_alphanumeric() && char.is_ascii_digit() == first.is_ascii_digit()
        };
        let (word, behind) =
            rest.split_at(rest.find(|char| !is_same_kind(char)).unwrap_or(rest.len()));
        let is_ordinal =
            ["st", "nd", "rd", "th"].iter().any(|ending| ending.eq_ignore_ascii_case(word));
        let part = if word.is_empty() || !first.is_ascii_alphanumeric() {
            return None;
        } else if first.is_ascii_digit() {
            Some(Part::Digits(word))
        } else if count > 0 && is_ordinal || count == 0 && named(word, &WEEKDAYS).is_some() {
            None
        } else {
            Some(Part::Month(named(word, &MONTHS)?))
        };
        if let Some(part) = part {
            *parts.get_mut(count)? = part;
            count += 1;
        }
        rest = behind.trim_start_matches(['-', '/', '.', ',', ' ', '\u{a0}']);
    }
    (count == 3).then_some(parts)
}

/// The place, from 1, of the name that begins with these three or more letters.
fn named(word: &str, names: &[&str]) -> Option<i8> {
    let begins =
        |name: &&str| name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    names.iter().position(begins).filter(|_| word.len() >= 3).map(|index| index as i8 + 1)
}

/// Reads `9:15`, `09:15:00.250`, `9:15 PM` or `09:15:00+01:00`.
fn clock(mut text: &str) -> Option<(Time, Option<Offset>)> {
    let mut hour: i8 = digits(&mut text, 1..=2)?.parse().ok()?;
    let minute = after_colon(&mut text)?;
    let second = if text.starts_with(':') { after_colon(&mut text)? } else { 0 };
    let mut nanosecond = 0;
    if let Some(rest) = text.strip_prefix(['.', ',']) {
        text = rest;
        let fraction = digits(&mut text, 1..=9)?;
        nanosecond = fraction.parse::<i32>().ok()? * 10i32.pow(9 - fraction.len() as u32);
    }
    text = text.trim_start();
    for (word, hours) in [("am", 0), ("pm", 12)] {
        if text.get(..2).is_some_and(|start| start.eq_ignore_ascii_case(word)) {
            hour = Some(hour).filter(|hour| (1..=12).contains(hour))? % 12 + hours;
            text = text[2..].trim_start();
        }
    }
    let offset = if text.is_empty() { None } else { Some(offset(text)?) };
    Some((Time::new(hour, minute, second, nanosecond).ok()?, offset))
}

/// Reads `Z`, `UTC`, `+01`, `+0100` or `+01:00`.
fn offset(text: &str) -> Option<Offset> {
    if ["Z", "UTC", "GMT"].iter().any(|word| word.eq_ignore_ascii_case(text)) {
        return Some(Offset::UTC);
    }
    let mut rest = text.strip_prefix(['+', '-'])?;
    let mut seconds = 0;
    for (unit, most) in [(3600, 23), (60, 59), (1, 59)] {
        let (pair, behind) = rest.split_at_checked(2)?;
        let count =
            pair.bytes().all(|byte| byte.is_ascii_digit()).then(|| pair.parse::<i32>())?.ok()?;
        seconds += unit * Some(count).filter(|count| *count <= most)?;
        if behind.is_empty() {
            return Offset::from_seconds(if text.starts_with('-') { -seconds } else { seconds })
                .ok();
        }
        rest = behind.strip_prefix(':').unwrap_or(behind);
    }
    None
}

fn after_colon(text: &mut &str) -> Option<i8> {
    *text = text.strip_prefix(':')?;
    digits(text, 2..=2)?.parse().ok()
}

/// Takes the digits off the start of the text, if there are so many.
fn digits<'a>(text: &mut &'a str, count: std::ops::RangeInclusive<usize>) -> Option<&'a str> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    *text = rest;
    count.contains(&digits.len()).then_some(digits)
}
