//! The parameters of a request. One that is unknown or malformed is refused, never ignored.

use std::{collections::HashMap, ops::RangeInclusive};

use super::reply::{Answer, Refusal};
use crate::setting::Mistake;

pub struct Query(HashMap<String, String>);

impl Query {
    pub fn parse(text: &str, known: &[&str]) -> Answer<Self> {
        let pairs: HashMap<String, String> =
            url::form_urlencoded::parse(text.as_bytes()).into_owned().collect();
        if pairs.values().any(|value| value.contains('\0') || value.len() > 4096) {
            return Err(Refusal::bad("a parameter must not hold a NUL or more than 4096 bytes"));
        }
        match pairs.keys().find(|name| !known.contains(&name.as_str())) {
            Some(name) => Err(unknown("parameter", name, known.iter().copied())),
            None => Ok(Self(pairs)),
        }
    }

    /// An empty value is none, as forms send it.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// A value in the form that the command line takes it in.
    pub fn read<T>(&self, name: &str, parse: fn(&str) -> Result<T, Mistake>) -> Answer<Option<T>> {
        let value = self.text(name).map(parse).transpose();
        value.map_err(|mistake| Refusal::bad(format!("`{name}`: {mistake}")))
    }

    pub fn number(&self, name: &str, range: RangeInclusive<i64>) -> Answer<Option<i64>> {
        let parse = |text: &str| {
            text.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
                let (least, most) = (range.start(), range.end());
                Refusal::bad(format!("`{name}` must be a whole number from {least} to {most}"))
            })
        };
        self.text(name).map(parse).transpose()
    }
}

pub fn unknown<'a>(kind: &str, word: &str, valid: impl IntoIterator<Item = &'a str>) -> Refusal {
    Refusal::bad(Mistake::unknown(kind, word, valid).to_string())
}
