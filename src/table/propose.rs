//! Proposes the `columns` of a `validate` step from the first rows of a table.

use std::fmt::Write;

use super::{DateOrder, DecimalMark, Spelling, Type, Value};

/// A `[rule.pipeline.columns]` block to paste below `op = "validate"`. It gives each column the
/// narrowest type that all its values have. Where they can be read in two ways, it writes the
/// likelier key and says so in a comment.
pub fn propose_columns(names: &[String], rows: &[Vec<String>]) -> String {
    let mut block = String::from("[rule.pipeline.columns]\n");
    for (index, name) in names.iter().enumerate() {
        let cells = rows.iter().filter_map(|row| row.get(index)).map(|value| value.trim());
        let values: Vec<&str> = cells.filter(|value| !value.is_empty()).collect();
        let is_bare = name.chars().all(|char| char.is_ascii_alphanumeric() || "_-".contains(char));
        let key =
            if is_bare { name.clone() } else { serde_json::Value::from(name.as_str()).to_string() };
        // Writing to a `String` cannot fail.
        let _ = writeln!(block, "{key} = {}", keys_for(&values));
    }
    block
}

fn keys_for(values: &[&str]) -> String {
    // Postcodes, account numbers and telephone numbers would lose what they begin with.
    let is_code = |value: &&str| {
        matches!(value.as_bytes(), [b'0', b'0'..=b'9', ..] | [b'+', ..]) || value.len() > 18
    };
    let may_be_number = !values.iter().any(is_code);
    let fits = |of: Type, spelling: &Spelling| {
        !values.is_empty()
            && (may_be_number || !of.is_number())
            && values.iter().all(|value| spelling.read(of, value).is_ok())
    };
    let types = [
        Type::Integer,
        Type::Decimal,
        Type::Float,
        Type::Boolean,
        Type::Date,
        Type::DateTime,
        Type::Time,
    ];
    let marks = [(".", DecimalMark::Point), (",", DecimalMark::Comma)].map(|(word, mark)| {
        ("decimal-mark", word, Spelling { decimal_mark: Some(mark), ..Spelling::default() })
    });
    let orders = [("dmy", DateOrder::Dmy), ("mdy", DateOrder::Mdy)].map(|(word, order)| {
        ("date-order", word, Spelling { date_order: Some(order), ..Spelling::default() })
    });
    if let Some(of) = types.into_iter().find(|of| fits(*of, &Spelling::default())) {
        return match common_scale(values, &Spelling::default()).filter(|_| of == Type::Decimal) {
            Some(scale) => format!("{{ type = \"decimal\", scale = {scale} }}"),
            None => format!("\"{}\"", of.name()),
        };
    }
    for (of, choices) in [(Type::Decimal, &marks), (Type::Date, &orders), (Type::DateTime, &orders)]
    {
        let mut fitting = choices.iter().filter(|(_, _, spelling)| fits(of, spelling));
        let Some((key, word, spelling)) = fitting.next() else { continue };
        let scale = common_scale(values, spelling).map(|scale| format!(", scale = {scale}"));
        let doubt =
            fitting.next().map(|(_, other, _)| format!(" # or \"{other}\": the rows fit both"));
        let (scale, doubt) = (scale.unwrap_or_default(), doubt.unwrap_or_default());
        return format!("{{ type = \"{}\", {key} = \"{word}\"{scale} }}{doubt}", of.name());
    }
    "\"text\"".to_owned()
}

/// The digits after the point, if all values have the same number of them.
fn common_scale(values: &[&str], spelling: &Spelling) -> Option<u8> {
    let scale = |value: &&str| match spelling.read(Type::Decimal, value).ok()?.value {
        Value::Decimal(number) => Some(number.scale),
        _ => None,
    };
    let first = scale(values.first()?).filter(|scale| *scale > 0)?;
    values.iter().all(|value| scale(value) == Some(first)).then_some(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_column_gets_the_narrowest_type() {
        let texts = |line: &str| line.split('|').map(str::to_owned).collect::<Vec<_>>();
        let names = texts("id|Zip code|net|gross|day|paid|sent|none");
        let rows = [
            "1|01067|2.50|1.234,5|2025-03-01|yes|03/01/2025|",
            "2|80331|3.00|7|1.3.2025|N|04/01/2025|",
        ];
        let expected = r#"[rule.pipeline.columns]
id = "integer"
"Zip code" = "text"
net = { type = "decimal", scale = 2 }
gross = { type = "decimal", decimal-mark = "," }
day = "date"
paid = "boolean"
sent = { type = "date", date-order = "dmy" } # or "mdy": the rows fit both
none = "text"
"#;
        assert_eq!(propose_columns(&names, &rows.map(texts)), expected);
    }
}
