//! Values with more than one spelling: sizes, durations, modes, lists and "auto".

use std::{borrow::Cow, fmt, marker::PhantomData, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer,
    de::{self, IntoDeserializer, Visitor, value::SeqAccessDeserializer},
};

/// A number of bytes: `"100MB"`, `"1GiB"` or a plain number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

/// A duration: `"500ms"`, `"10m"`, `"30d"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span(pub Duration);

/// Permission bits in octal: `"0640"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode(pub u32);

/// A list, or one string that stands for a list of one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct List<T = String>(pub Vec<T>);

/// A count, or `"auto"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AutoOr {
    Auto,
    Count(usize),
}

/// A value that is typed as text or as a whole number.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a text in quotes or a whole number")]
enum Scalar {
    Number(u64),
    Text(String),
}

impl Span {
    /// Keeps every deadline within what clocks and the journal can hold.
    const LONGEST: Duration = Duration::from_secs(36_500 * 86_400);

    pub const fn secs(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        bytesize::ByteSize(self.0).fmt(f)
    }
}

/// Shows whole seconds once the duration has one.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = match self.0.as_secs() {
            0 => Duration::from_millis(self.0.subsec_millis().into()),
            seconds => Duration::from_secs(seconds),
        };
        humantime::format_duration(shown).fmt(f)
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Scalar::deserialize(deserializer)? {
            Scalar::Number(bytes) => Ok(Self(bytes)),
            Scalar::Text(text) => match text.trim().parse::<bytesize::ByteSize>() {
                Ok(size) => Ok(Self(size.0)),
                Err(_) => Err(de::Error::custom(format!(
                    "\"{text}\" is not a size; write it like \"100MB\" or \"1GiB\""
                ))),
            },
        }
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let wrong = |_| de::Error::custom("a duration is written like \"2s\" or \"10m\"");
        let text = match Scalar::deserialize(deserializer).map_err(wrong)? {
            Scalar::Number(number) => number.to_string(),
            Scalar::Text(text) => text,
        };
        let mut units = text.split(|char: char| !char.is_alphabetic());
        if units.any(|unit| unit == "M") {
            return Err(de::Error::custom(format!(
                "\"{text}\" may be minutes or months; write it like \"6m\" or \"180d\""
            )));
        }
        match humantime::parse_duration(text.trim().to_lowercase().as_str()) {
            Ok(duration) if duration <= Self::LONGEST => Ok(Self(duration)),
            Ok(_) => Err(de::Error::custom(format!("\"{text}\" is more than 100 years"))),
            Err(_) => Err(de::Error::custom(format!(
                "\"{text}\" is not a duration; write it like \"500ms\", \"2s\", \"10m\" or \"30d\""
            ))),
        }
    }
}

impl<'de> Deserialize<'de> for Mode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bits = match Scalar::deserialize(deserializer)? {
            Scalar::Text(text) => u32::from_str_radix(&text, 8).ok(),
            Scalar::Number(_) => None,
        };
        bits.filter(|bits| *bits <= 0o7777).map(Self).ok_or_else(|| {
            de::Error::custom("a mode is written in octal and in quotes, like \"0640\"")
        })
    }
}

impl<'de> Deserialize<'de> for AutoOr {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let wrong = || de::Error::custom("expected a whole number from 0, or \"auto\"");
        match Scalar::deserialize(deserializer).map_err(|_| wrong())? {
            Scalar::Number(count) => usize::try_from(count).map(Self::Count).map_err(|_| wrong()),
            Scalar::Text(text) if text == "auto" => Ok(Self::Auto),
            Scalar::Text(text) => text.parse().map(Self::Count).map_err(|_| wrong()),
        }
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Items<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Items<T> {
            type Value = Vec<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a text in quotes or a list")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
                T::deserialize(text.into_deserializer()).map(|item| vec![item])
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(items))
            }
        }

        deserializer.deserialize_any(Items(PhantomData)).map(Self)
    }
}

macro_rules! schema {
    ($type:ident, $schema:tt) => {
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

schema!(Size, { "type": ["string", "integer"], "examples": ["100MB", "1GiB"] });
schema!(Span, { "type": "string", "examples": ["500ms", "10m", "30d"] });
schema!(Mode, { "type": "string", "pattern": "^0?[0-7]{3,4}$" });
schema!(AutoOr, { "anyOf": [{ "type": "integer", "minimum": 0 }, { "const": "auto" }] });

impl<T: JsonSchema> JsonSchema for List<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("ListOf{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let item = generator.subschema_for::<T>();
        json_schema!({ "anyOf": [item, { "type": "array", "items": item }] })
    }
}
