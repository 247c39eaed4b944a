//! The keys of `validate` and of its columns.

use std::{borrow::Cow, collections::BTreeMap, fmt, sync::Arc};

use jiff::tz::TimeZone;
use regex::Regex;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, IntoDeserializer, MapAccess, Visitor, value::MapAccessDeserializer},
};
use toml::Spanned;

use super::{
    MaxRejects, OtherColumns, Validate,
    column::{Column, Constant, Constraints},
};
use crate::{
    setting::{AtKey, List, Mistake},
    steps::{Op, Part, Scope, chain::Transform, map::in_typed_order},
    store::{Overwrite, Target},
    table::{DateOrder, Decimal, DecimalMark, Spelling, Type},
};

/// Gives columns their types, checks each row, and sets the bad ones aside.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// For each column its type, or a table of keys. The result has these columns first, in this order.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, TypeOrKeys>")]
    columns: BTreeMap<String, Spanned<TypeOrKeys>>,
    /// What becomes of the columns that `columns` does not name.
    #[serde(default)]
    other_columns: OtherColumns,
    /// The values that mean "none".
    #[schemars(extend("default" = [""]))]
    null_values: Option<List>,
    /// What stands before the fraction of a number. By default a point, and `1,234` is refused.
    decimal_mark: Option<DecimalMark>,
    /// Whether the day or the month comes first in 03/01/2025.
    date_order: Option<DateOrder>,
    /// The IANA time zone of a `datetime` without an offset. By default it stays a local time.
    timezone: Option<String>,
    /// The path of a CSV file for the bad rows. Without it, a bad row fails the run.
    rejects: Option<String>,
    /// A count or a percentage such as "5%". An entry with more bad rows fails the run.
    max_rejects: Option<Literal>,
}

struct TypeOrKeys(Keys);

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Column")]
struct Keys {
    /// What the values are.
    r#type: TypeName,
    /// The column's names in the file. The first that is there counts.
    from: List,
    /// Whether the file may lack the column.
    optional: bool,
    /// Whether every row must have a value.
    required: bool,
    /// Whether no two rows of an entry may have the same value.
    unique: bool,
    /// The least value.
    min: Option<Literal>,
    /// The greatest value.
    max: Option<Literal>,
    /// The fewest characters.
    min_length: Option<usize>,
    /// The most characters.
    max_length: Option<usize>,
    /// A regular expression that covers the whole value.
    pattern: Option<String>,
    /// The values that are allowed.
    one_of: Option<List<Literal>>,
    /// Stands for a null.
    default: Option<Literal>,
    /// strftime formats of a date or time, tried in order.
    format: List,
    /// The digits after the point of a decimal. A value with more is bad.
    scale: Option<u8>,
    /// Texts to take off either end first, such as "€".
    strip: List,
    /// Replaces the step's `decimal-mark`.
    decimal_mark: Option<DecimalMark>,
    /// Replaces the step's `date-order`.
    date_order: Option<DateOrder>,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum TypeName {
    #[default]
    Text,
    Integer,
    Decimal,
    Float,
    Boolean,
    Date,
    Time,
    DateTime,
}

/// A value in the rule: a text, or a TOML number, truth value or date.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
struct Literal(#[schemars(with = "serde_json::Value")] toml::Value);

impl Op for Settings {
    fn compile(mut self, scope: &mut Scope<'_>) -> Result<Part, Mistake> {
        let zone = |name: &String| {
            TimeZone::get(name).map_err(|_| {
                let mistake = Mistake::new(format!("this machine knows no time zone `{name}`"));
                mistake.hint("write an IANA name, such as \"Europe/Berlin\"").key("timezone")
            })
        };
        let common = Spelling {
            decimal_mark: self.decimal_mark,
            date_order: self.date_order,
            zone: self.timezone.as_ref().map(zone).transpose()?,
            ..Spelling::default()
        };
        let null_values =
            self.null_values.take().map_or_else(|| vec![String::new()], |list| list.0);
        let mut columns = Vec::new();
        for (name, keys) in in_typed_order(std::mem::take(&mut self.columns)) {
            let bytes = keys.span();
            let column = keys.into_inner().0.compile(&name, &common, &null_values);
            columns.push(column.map_err(|mistake| {
                Mistake { message: format!("column `{name}`: {}", mistake.message), ..mistake }
                    .bytes(bytes)
            })?);
        }
        if columns.is_empty() {
            let mistake = Mistake::new("`validate` needs `columns`");
            return Err(mistake.hint("`dropwright try FILE` proposes them").key("columns"));
        }
        Ok(Part::Transform(Transform::Validate(Arc::new(Validate {
            columns,
            other_columns: self.other_columns,
            rejects: self.rejects(scope).at("rejects")?,
            max_rejects: self.max_rejects().at("max-rejects")?,
        }))))
    }
}

impl Settings {
    fn rejects(&self, scope: &Scope<'_>) -> Result<Option<Target>, Mistake> {
        let Some(typed) = &self.rejects else { return Ok(None) };
        if !typed.to_lowercase().ends_with(".csv") {
            let mistake = Mistake::new("the rejects are a CSV file");
            return Err(mistake.hint("end the path in .csv, as in \"rejects/${entry_stem}.csv\""));
        }
        let keys = (Some(typed.as_str()), None);
        Target::compile(keys, Overwrite::Rename, scope.base, scope.locations, &scope.reach)
    }

    fn max_rejects(&self) -> Result<Option<MaxRejects>, Mistake> {
        let Some(typed) = self.max_rejects.as_ref().map(Literal::text).transpose()? else {
            return Ok(None);
        };
        if self.rejects.is_none() {
            let mistake = Mistake::new("without `rejects`, any bad row fails the run");
            return Err(mistake.hint("set `rejects` to a file for the bad rows"));
        }
        let most = match typed.strip_suffix('%') {
            Some(percent) => (percent.trim().parse().ok())
                .filter(|percent| (0.0..=100.0).contains(percent))
                .map(MaxRejects::Percent),
            None => typed.parse().ok().map(MaxRejects::Count),
        };
        let mistake =
            || Mistake::new("this is neither a count nor a percentage").hint("write 10 or \"5%\"");
        most.map(Some).ok_or_else(mistake)
    }
}

impl Keys {
    fn compile(
        self,
        name: &str,
        common: &Spelling,
        null_values: &[String],
    ) -> Result<Column, Mistake> {
        let of = self.r#type.of();
        self.refuse_foreign_keys(of)?;
        if self.scale.is_some_and(|scale| scale > Decimal::DIGITS) {
            return Err(Mistake::new(format!("`scale` is at most {}", Decimal::DIGITS)));
        }
        let written = Spelling {
            decimal_mark: self.decimal_mark.or(common.decimal_mark),
            date_order: self.date_order.or(common.date_order),
            zone: common.zone.clone(),
            formats: self.format.0.clone(),
            scale: self.scale,
            strip: self.strip.0.clone(),
        };
        if let Some(of) = of {
            written.formats.iter().try_for_each(|format| check_format(of, format))?;
        }
        let constant = |key: &str, literal: &Literal| literal.constant(key, of, &written);
        let bound = |key: &str, literal: &Option<Literal>| {
            // A bound may have more digits than the values.
            let spelling = Spelling { scale: None, ..written.clone() };
            literal.as_ref().map(|literal| literal.constant(key, of, &spelling)).transpose()
        };
        let whole = |pattern: &String| {
            let whole = Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
            whole.map_err(|error| Mistake::new(format!("bad regular expression: {error}")))
        };
        let one_of = self.one_of.iter().flat_map(|list| &list.0).map(|one| constant("one-of", one));
        let constraints = Constraints {
            min: bound("min", &self.min)?,
            max: bound("max", &self.max)?,
            min_length: self.min_length,
            max_length: self.max_length,
            pattern: self.pattern.as_ref().map(whole).transpose()?,
            one_of: one_of.collect::<Result<_, _>>()?,
        };
        if constraints.allows_nothing()
            || self.one_of.as_ref().is_some_and(|list| list.0.is_empty())
        {
            return Err(Mistake::new("no value can pass its constraints"));
        }
        Ok(Column {
            name: name.to_owned(),
            default: self
                .default
                .as_ref()
                .map(|literal| constant("default", literal))
                .transpose()?,
            from: if self.from.0.is_empty() { vec![name.to_owned()] } else { self.from.0 },
            of,
            is_optional: self.optional,
            is_required: self.required,
            is_unique: self.unique,
            null_values: null_values.to_vec(),
            constraints: Some(constraints).filter(Constraints::has_any),
            typed: written.for_typed(),
            written,
        })
    }

    fn refuse_foreign_keys(&self, of: Option<Type>) -> Result<(), Mistake> {
        let has_date = matches!(of, Some(Type::Date | Type::DateTime));
        let is_ordered = of.is_some_and(|of| of != Type::Boolean);
        let keys = [
            ("min", self.min.is_some(), is_ordered),
            ("max", self.max.is_some(), is_ordered),
            ("format", !self.format.0.is_empty(), has_date || of == Some(Type::Time)),
            ("scale", self.scale.is_some(), of == Some(Type::Decimal)),
            ("decimal-mark", self.decimal_mark.is_some(), of.is_some_and(Type::is_number)),
            ("date-order", self.date_order.is_some(), has_date),
        ];
        let Some((key, ..)) = keys.iter().find(|(_, is_set, fits)| *is_set && !fits) else {
            return Ok(());
        };
        let name = of.map_or("text", Type::name);
        Err(Mistake::new(format!("`{key}` means nothing for the type `{name}`"))
            .hint("set `type`, or remove the key"))
    }
}

/// A format must be able to read what it writes.
fn check_format(of: Type, format: &str) -> Result<(), Mistake> {
    let sample = jiff::Timestamp::constant(1_740_820_500, 0).to_zoned_datetime(TimeZone::UTC);
    let spelling = Spelling { formats: vec![format.to_owned()], ..Spelling::default() };
    match jiff::fmt::strtime::format(format, &sample) {
        Ok(text) if spelling.read(of, &text).is_ok() => Ok(()),
        _ => Err(Mistake::new(format!("the format `{format}` gives no whole {}", of.name()))
            .hint("it is a strftime format, such as \"%d.%m.%Y\" or \"%H%M\"")),
    }
}

impl TypeName {
    fn of(self) -> Option<Type> {
        Some(match self {
            Self::Text => return None,
            Self::Integer => Type::Integer,
            Self::Decimal => Type::Decimal,
            Self::Float => Type::Float,
            Self::Boolean => Type::Boolean,
            Self::Date => Type::Date,
            Self::Time => Type::Time,
            Self::DateTime => Type::DateTime,
        })
    }
}

impl Literal {
    fn text(&self) -> Result<String, Mistake> {
        match &self.0 {
            toml::Value::String(text) => Ok(text.clone()),
            toml::Value::Integer(number) => Ok(number.to_string()),
            toml::Value::Float(number) => Ok(number.to_string()),
            toml::Value::Boolean(truth) => Ok(truth.to_string()),
            toml::Value::Datetime(time) => Ok(time.to_string()),
            _ => Err(Mistake::new("a list or a table stands where one value should")),
        }
    }

    /// A text may be in the type's one spelling, or as the file spells it.
    fn constant(
        &self,
        key: &str,
        of: Option<Type>,
        written: &Spelling,
    ) -> Result<Constant, Mistake> {
        let text = self.text()?;
        let Some(of) = of else { return Ok(Constant { text, value: None }) };
        match written
            .for_typed()
            .read(of, &text)
            .or_else(|reason| written.read(of, &text).or(Err(reason)))
        {
            Ok(read) => Ok(Constant { text: read.value.to_string(), value: Some(read.value) }),
            Err(reason) => Err(Mistake::new(format!("`{text}` in `{key}` {reason}"))),
        }
    }
}

impl JsonSchema for TypeOrKeys {
    fn schema_name() -> Cow<'static, str> {
        "TypeOrColumn".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [generator.subschema_for::<TypeName>(), generator.subschema_for::<Keys>()] })
    }
}

impl<'de> Deserialize<'de> for TypeOrKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct AnyForm;

        impl<'de> Visitor<'de> for AnyForm {
            type Value = Keys;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a type such as \"date\", or a table such as { type = \"date\", required = true }")
            }

            fn visit_str<E: de::Error>(self, name: &str) -> Result<Keys, E> {
                TypeName::deserialize(name.into_deserializer())
                    .map(|r#type| Keys { r#type, ..Keys::default() })
            }

            fn visit_map<A: MapAccess<'de>>(self, keys: A) -> Result<Keys, A::Error> {
                Keys::deserialize(MapAccessDeserializer::new(keys))
            }
        }

        deserializer.deserialize_any(AnyForm).map(Self)
    }
}
