//! JSON and JSON Lines: an object for each record.

use std::{ops::Range, sync::Arc};

use super::{Capacity, Encoder, RowWriter, push_short};
use crate::{
    fault::Result,
    table::{Columns, Kind, Row, Type},
};

struct Objects {
    /// `,"name":` for each column, end to end.
    text: Vec<u8>,
    keys: Vec<Range<usize>>,
    layout: Layout,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    Line,
    Item,
    Alone,
}

pub(super) fn lines(columns: Arc<Columns>) -> Encoder {
    let objects = Objects::new(&columns, Layout::Line);
    Encoder::new(columns, objects)
}

pub(super) fn document(root: Option<&str>, single: bool, columns: Arc<Columns>) -> Encoder {
    let (mut opening, mut closing) = (Vec::new(), Vec::new());
    if let Some(root) = root {
        opening.push(b'{');
        push_string(root, &mut opening);
        opening.push(b':');
    }
    if !single {
        opening.push(b'[');
        closing.extend_from_slice(b"\n]");
    }
    closing.extend(root.map(|_| b'}'));
    closing.push(b'\n');
    let objects = Objects::new(&columns, if single { Layout::Alone } else { Layout::Item });
    let capacity = if single { Capacity::One } else { Capacity::Any };
    Encoder { opening, joint: b",", closing, capacity, ..Encoder::new(columns, objects) }
}

impl Objects {
    fn new(columns: &Columns, layout: Layout) -> Self {
        let mut text = Vec::new();
        let mut keys = Vec::new();
        for name in columns.names() {
            let start = text.len();
            text.push(b',');
            push_string(name, &mut text);
            text.push(b':');
            keys.push(start..text.len());
        }
        // So that `push_short` finds a whole block behind the last key too.
        text.extend_from_slice(&[0; 32]);
        Self { text, keys, layout }
    }
}

impl RowWriter for Objects {
    fn write(&self, _: &Columns, row: &Row<'_>, out: &mut Vec<u8>) -> Result<u64> {
        if self.layout == Layout::Item {
            out.push(b'\n');
        }
        let start = out.len();
        for (key, field) in self.keys.iter().zip(&row.record.fields) {
            push_short(&self.text, key.start, key.end, out);
            if matches!(field.kind, Kind::Bare | Kind::TypedSource(Type::Date)) {
                out.push(b'"');
                push_short(row.source.as_bytes(), field.start, field.end, out);
                out.push(b'"');
                continue;
            }
            let is_literal = |of: Type| of.is_number() || of == Type::Boolean;
            match field.kind {
                Kind::TypedSource(of) if is_literal(of) => {
                    push_short(row.source.as_bytes(), field.start, field.end, out);
                }
                Kind::Typed(of) if is_literal(of) => {
                    out.extend_from_slice(row.value(field).as_bytes());
                }
                Kind::Json => out.extend_from_slice(row.value(field).as_bytes()),
                Kind::Null => out.extend_from_slice(b"null"),
                Kind::Absent => out.truncate(out.len() - key.len()),
                _ => push_string(row.value(field), out),
            }
        }
        match out.get_mut(start) {
            Some(first_comma) => *first_comma = b'{',
            None => out.push(b'{'),
        }
        out.push(b'}');
        if self.layout == Layout::Line {
            out.push(b'\n');
        }
        Ok(0)
    }
}

fn push_string(text: &str, out: &mut Vec<u8>) {
    // Writing to a `Vec` cannot fail.
    let _ = serde_json::to_writer(out, text);
}
