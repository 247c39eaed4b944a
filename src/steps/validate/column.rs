//! One column of a `validate` step: how its values are read, and what they must be.

use std::cmp::Ordering;

use regex::Regex;

use crate::table::{
    ColumnType, Decimal, Field, Kind, Read, Row, Spelling, Type, Value, counted, excerpt,
};

pub struct Column {
    pub name: String,
    /// Its names in the file.
    pub from: Vec<String>,
    /// `None` for text.
    pub of: Option<Type>,
    pub is_optional: bool,
    pub is_required: bool,
    pub is_unique: bool,
    pub null_values: Vec<String>,
    pub default: Option<Constant>,
    pub constraints: Option<Constraints>,
    /// How the file spells a value as text.
    pub written: Spelling,
    /// How a value is spelled that had a type in the file.
    pub typed: Spelling,
}

/// A value that the rule names.
pub struct Constant {
    pub text: String,
    /// `None` in a column of text.
    pub value: Option<Value>,
}

pub struct Constraints {
    pub min: Option<Constant>,
    pub max: Option<Constant>,
    pub min_length: Option<usize>,
    pub max_length: Option<usize>,
    pub pattern: Option<Regex>,
    /// Empty if any value is allowed.
    pub one_of: Vec<Constant>,
}

impl Column {
    pub fn column_type(&self) -> ColumnType {
        ColumnType { of: self.of, scale: self.written.scale, is_zoned: self.written.zone.is_some() }
    }

    /// The field for the value with its type, or a sentence that says why the value is bad.
    #[inline]
    pub fn check(&self, field: Field, row: &mut Row<'_>) -> Result<Field, String> {
        let whole = row.value(&field);
        let Some(text) = self.content(whole, field.kind) else {
            return match self.default.is_none() && self.is_required {
                true => Err("a value is required".to_owned()),
                false => Ok(self.null(row)),
            };
        };
        let bad = |reason: &str| format!("`{}` {reason}", excerpt(whole));
        let start = field.start + (text.as_ptr().addr() - whole.as_ptr().addr());
        let in_place = |kind| Field { start, end: start + text.len(), kind };
        let is_owned = field.kind.is_owned();
        let Some(of) = self.of else {
            if let Some(constraints) = &self.constraints {
                constraints.check(text, None).map_err(|reason| bad(&reason))?;
            }
            return Ok(in_place(match field.kind {
                Kind::Bare => Kind::Bare,
                _ if is_owned => Kind::Owned,
                _ => Kind::Source,
            }));
        };
        let Read { value, is_canonical } = self.spelling(of, field).read(of, text).map_err(bad)?;
        if let Some(constraints) = &self.constraints {
            constraints.check(text, Some(&value)).map_err(|reason| bad(&reason))?;
        }
        if is_canonical {
            return Ok(in_place(if is_owned { Kind::Typed(of) } else { Kind::TypedSource(of) }));
        }
        Ok(row.record.own_typed(value))
    }

    /// The field for no value.
    pub fn null(&self, row: &mut Row<'_>) -> Field {
        let kind = self.of.map_or(Kind::Owned, Kind::Typed);
        self.default.as_ref().map_or(Field::NULL, |default| row.record.own(&default.text, kind))
    }

    /// What the value adds to a control total, even if it fails a constraint. `None` if it is no number.
    pub fn summand(&self, text: &str, kind: Kind) -> Option<Decimal> {
        let Some(text) = self.content(text, kind) else { return Some(Decimal::default()) };
        let spelling = self.spelling(Type::Decimal, Field { kind, ..Field::EMPTY });
        spelling.decimal(text).ok().map(|(number, _)| number)
    }

    /// The part of a value that is read, or `None` for a null.
    #[inline]
    fn content<'a>(&self, mut text: &'a str, kind: Kind) -> Option<&'a str> {
        let is_plain =
            |byte: Option<&u8>| byte.is_some_and(|byte| byte.is_ascii_graphic() && *byte != b'=');
        if !is_plain(text.as_bytes().first())
            || self.of.is_some() && !is_plain(text.as_bytes().last())
        {
            if matches!(kind, Kind::Null | Kind::Absent) {
                return None;
            }
            // Excel shows `="007"` as 007, and keeps its zeros.
            let quoted = text.trim().strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"'));
            text = quoted.filter(|inner| !inner.contains('"')).unwrap_or(text);
            text = if self.of.is_some() { text.trim() } else { text };
        }
        let is_null = |text: &str| self.null_values.iter().any(|null| null == text);
        let stripped = self.written.stripped(text);
        (!is_null(text) && (stripped.len() == text.len() || !is_null(stripped))).then_some(stripped)
    }

    /// The keys about spelling do not apply to a number or date that a workbook or JSON has typed.
    #[inline]
    fn spelling(&self, of: Type, field: Field) -> &Spelling {
        let was_typed = match field.typed() {
            Some(was) => was.is_number() == of.is_number(),
            None => field.kind == Kind::Json && of.is_number(),
        };
        if was_typed { &self.typed } else { &self.written }
    }
}

impl Constant {
    /// How a value compares with this one. Text has no order.
    fn order_of(&self, value: Option<&Value>) -> Option<Ordering> {
        value?.compare(self.value.as_ref()?)
    }
}

impl Constraints {
    pub fn has_any(&self) -> bool {
        let Self { min, max, min_length, max_length, pattern, one_of } = self;
        min.is_some()
            || max.is_some()
            || min_length.or(*max_length).is_some()
            || pattern.is_some()
            || !one_of.is_empty()
    }

    pub fn allows_nothing(&self) -> bool {
        let order = self
            .min
            .as_ref()
            .zip(self.max.as_ref())
            .and_then(|(min, max)| max.order_of(min.value.as_ref()));
        order == Some(Ordering::Greater)
            || self.min_length.zip(self.max_length).is_some_and(|(min, max)| min > max)
    }

    /// Lengths and `pattern` apply to the text as the file has it, and the others to its value.
    fn check(&self, text: &str, value: Option<&Value>) -> Result<(), String> {
        let characters = |count: usize| counted(count as u64, "character");
        let is_it = |one: &Constant| match value {
            Some(_) => one.order_of(value) == Some(Ordering::Equal),
            None => one.text == text,
        };
        if let Some(min) =
            self.min.as_ref().filter(|min| min.order_of(value) == Some(Ordering::Less))
        {
            Err(format!("is below the `min` of {}", min.text))
        } else if let Some(max) =
            self.max.as_ref().filter(|max| max.order_of(value) == Some(Ordering::Greater))
        {
            Err(format!("is above the `max` of {}", max.text))
        } else if let Some(least) = self.min_length.filter(|least| text.chars().count() < *least) {
            Err(format!("is shorter than the `min-length` of {}", characters(least)))
        } else if let Some(most) = self.max_length.filter(|most| text.chars().count() > *most) {
            Err(format!("is longer than the `max-length` of {}", characters(most)))
        } else if self.pattern.as_ref().is_some_and(|pattern| !pattern.is_match(text)) {
            Err("does not match `pattern`".to_owned())
        } else if !self.one_of.is_empty() && !self.one_of.iter().any(is_it) {
            let allowed: Vec<&str> =
                self.one_of.iter().take(20).map(|one| one.text.as_str()).collect();
            Err(format!("is not in `one-of` ({})", excerpt(&allowed.join(", "))))
        } else {
            Ok(())
        }
    }
}
