//! CSV and JSON. The first three bytes choose the settings, and the rest is the file.

use serde_json::Value;

use crate::{
    fault::{Code, Result},
    meter::{Limits, Meter},
    setting::{AutoOr, Size},
    table::{
        Charset, Kind, Layout, LineEnd, Row,
        csv::{self, Dialect, Options, Pace},
        json::Document,
    },
};

pub fn any(bytes: &[u8]) {
    match bytes.split_first_chunk::<3>() {
        Some(([b'[' | b'{', ..], _)) => json(bytes),
        Some((settings, file)) => csv(*settings, file),
        None => {}
    }
}

/// Neither the quick parser nor the place where chunks are cut changes a row or a fault.
fn csv([a, b, chunk]: [u8; 3], file: &[u8]) {
    let mut bits = u16::from_le_bytes([a, b]);
    let mut pick = |width: u32| {
        let picked = bits & ((1 << width) - 1);
        bits >>= width;
        usize::from(picked)
    };
    let dialect = Dialect {
        separator: ["", ",", "||", "é"][pick(2)].into(),
        line_end: LineEnd([None, None, Some("~\n"), Some("\r\n")][pick(2)].map(Into::into)),
        quote: ["\"", "\"", "", "«"][pick(2)].into(),
        escape: ["", "", "", "\\"][usize::from(chunk % 4)].into(),
        comment: ["", "", "#"][usize::from(chunk % 3)].into(),
        has_loose_quotes: chunk % 5 == 0,
        trim_start: pick(1) == 1,
        trim_end: pick(1) == 1,
    };
    let layout = Layout {
        names: [None, Some(vec!["a".into(), "b".into()])][pick(1)].clone(),
        header_rows: 1 - pick(1),
        skip_empty_lines: pick(1) == 0,
        skip_lines: [AutoOr::Auto, AutoOr::Count(1)][pick(1)],
        skip_last_lines: [None, Some(1)][pick(1)],
        refuses_extra: [None, Some(false)][pick(1)],
    };
    let holds_lines_back = layout.skip_last_lines.is_some();
    let options = Options {
        dialect,
        detects_quote: false,
        detects_escape: false,
        charset: Charset::from_label(["utf-8", "utf-7"][pick(1)]).unwrap(),
        layout,
        starts_at: None,
        ends_at: None,
        refuses_missing: None,
        pace: Pace { sample: 64, chunk: 1 << 14, is_parallel: false, is_quick: false },
    };
    let longest = [Size(1 << 20), Size(100)][pick(1)];
    let meter =
        Meter::new(Limits { max_record_size: longest, ..Limits::default() }, <_>::default());
    let pace = Pace { chunk: 1 + usize::from(chunk), is_quick: true, ..options.pace };
    let (plain, quick) =
        (rows(&options, file, &meter), rows(&Options { pace, ..options }, file, &meter));
    match (plain, quick) {
        (Ok(plain), Ok(quick)) => assert_eq!(plain, quick),
        // Of two faults, a small chunk may meet another first.
        (Err(_), Err(_)) => {}
        // What `skip-last-lines` holds back is bounded only where it spans chunks.
        (Ok(_), Err(fault)) if fault.code() == Code::Limit && holds_lines_back => {}
        (plain, quick) => panic!("{plain:?} against {quick:?}"),
    }
}

fn rows(options: &Options, file: &[u8], meter: &Meter) -> Result<Vec<Vec<String>>> {
    let table = csv::open(options, Box::new(file), "a", meter)?;
    let mut rows = vec![table.columns.names().to_vec()];
    if table.columns.is_empty() {
        return Ok(rows);
    }
    table.rows.each(&mut |row| {
        assert_eq!(row.record.fields.len(), table.columns.len());
        assert_bare(row);
        rows.push(row.record.fields.iter().map(|field| row.value(field).to_owned()).collect());
        Ok(())
    })?;
    Ok(rows)
}

/// Writers copy a bare value without a look at it.
fn assert_bare(row: &Row<'_>) {
    let is_special = |byte| byte < 0x20 || [b'"', b'\\', row.record.separator].contains(&byte);
    let mut bare = row.record.fields.iter().filter(|field| field.kind == Kind::Bare);
    assert!(!bare.any(|field| row.value(field).bytes().any(is_special)));
}

/// What is read is what `serde_json` reads.
fn json(file: &[u8]) {
    let source = crate::source(file, Limits::default());
    let document =
        Document { source: source.clone(), records: None, entry: "a", meter: source.meter() };
    let values = serde_json::Deserializer::from_slice(file).into_iter::<Value>();
    let expected = values.collect::<Result<Vec<_>, _>>();
    let Ok(columns) = document.columns() else { return };
    let mut texts = Vec::new();
    let end = document.each(&columns, &mut |row| {
        let text = |field: &crate::table::Field| match field.kind {
            Kind::Absent => None,
            Kind::Null => Some("null".to_owned()),
            Kind::Json => Some(row.value(field).to_owned()),
            _ => Some(Value::from(row.value(field)).to_string()),
        };
        texts.push(row.record.fields.iter().map(text).collect::<Vec<_>>());
        Ok(())
    });
    // `serde_json` also refuses numbers out of range and deep nesting, which are kept as text here.
    let (Ok(()), Ok(expected)) = (end, expected) else { return };
    let record = |texts: Vec<Option<String>>| -> Value {
        let member = |(key, text): (&String, Option<String>)| {
            Some((key.clone(), serde_json::from_str::<Value>(&text?).unwrap()))
        };
        columns.names().iter().zip(texts).filter_map(member).collect()
    };
    let expected = expected.into_iter().flat_map(|value| match value {
        Value::Array(records) => records,
        record => vec![record],
    });
    assert!(texts.into_iter().map(record).eq(expected));
}
