//! Fixed-width text, XML, checksum lists and typed values. Each parser gets the same bytes.

use regex::bytes::Regex;

use crate::{
    meter::Limits,
    sums,
    table::{Charset, DateOrder, DecimalMark, Row, Spelling, Type, fixed, xml},
};

pub fn any(bytes: &[u8]) {
    let source = crate::source(bytes, Limits::default());
    let has_width = |width: usize| {
        move |row: &mut Row<'_>| {
            assert_eq!(row.record.fields.len(), width);
            (0..width).for_each(|column| _ = row.get(column));
            Ok(())
        }
    };
    let options = fixed::Options {
        columns: vec![("a".into(), 0..2), ("b".into(), 1..7), ("c".into(), 9..usize::MAX)],
        lines: None,
        charset: Charset::from_label("utf-8").unwrap(),
        skip_lines: bytes.len() % 2,
        starts_at: None,
        ends_at: (bytes.len() % 64 == 1).then(|| Regex::new(r"^T(?<rows>\d+)").unwrap()),
    };
    let _refused = fixed::read(&options, Box::new(bytes), "a", source.meter(), &mut has_width(3));

    let options = &xml::Options { records: "r".into(), picks: Vec::new() };
    let document =
        xml::Document { source: source.clone(), options, entry: "a", meter: source.meter() };
    if let Ok(picks) = document.picks() {
        let _refused = document.each(&picks, &mut has_width(picks.len()));
    }

    let text = String::from_utf8_lossy(bytes);
    assert!(sums::parse(&text).iter().all(|sum| [4, 16, 20, 32, 64].contains(&sum.digest.len())));
    text.lines().take(4).for_each(value);
}

/// A value that is read and spelled again reads as the same value.
fn value(text: &str) {
    let (decimal_mark, date_order) = (Some(DecimalMark::Comma), Some(DateOrder::Mdy));
    let plain = Spelling::default().for_typed();
    for spelling in
        [Spelling::default(), Spelling { decimal_mark, date_order, ..Spelling::default() }]
    {
        for of in [
            Type::Integer,
            Type::Decimal,
            Type::Float,
            Type::Boolean,
            Type::Date,
            Type::Time,
            Type::DateTime,
        ] {
            if let Ok(read) = spelling.read(of, text) {
                let again = plain.read(of, &read.value.to_string()).ok().map(|again| again.value);
                assert_eq!(again, Some(read.value), "{text:?}");
            }
        }
    }
}
