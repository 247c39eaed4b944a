//! The pieces of configuration that `try` proposes for a table.

use crate::{pattern::RelPath, steps::TableSample, table::propose_columns};

/// The step that reads a file of this name as a table.
pub fn decoder(path: &RelPath) -> Option<&'static str> {
    match path.extension().to_lowercase().as_str() {
        "csv" | "tsv" | "txt" => Some("decode-csv"),
        "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" => Some("decode-xlsx"),
        "json" | "jsonl" => Some("decode-json"),
        _ => None,
    }
}

pub fn validate_step(table: &TableSample) -> String {
    let columns = propose_columns(table.columns.names(), &table.rows);
    format!(
        "[[rule.pipeline]]\nop = \"validate\"\nrejects = \"rejects/${{entry_stem}}.csv\"\n{columns}"
    )
}

/// A whole rule for files like this one. With `table`, it has a `validate` step.
pub fn rule(path: &RelPath, table: Option<&TableSample>) -> Option<String> {
    let (op, extension) = (decoder(path)?, path.extension().to_lowercase());
    let validate = table.map(|table| validate_step(table) + "\n").unwrap_or_default();
    Some(format!(
        r#"[[rule]]
name = "{extension}-tables"
input = "inbox/**/*.{extension}"
target = "out/"
on-success = {{ move = "done/" }}
on-failure = {{ move = "failed/" }}

[[rule.pipeline]]
op = "{op}"

{validate}[[rule.pipeline]]
op = "encode"
format = "jsonl"
"#
    ))
}
