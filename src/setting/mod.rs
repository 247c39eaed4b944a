//! What every module needs to read its own settings: value types, and mistakes that know their place.

mod fill;
mod mistake;
pub mod secret;
mod units;
mod wording;

use std::ops::Range;

use serde::de::DeserializeOwned;
use toml::{
    Spanned,
    de::{DeTable, DeValue, ValueDeserializer},
};

pub use fill::{env, expand_env, fill, misplaced_secret};
pub use mistake::{AtKey, Mistake, Place};
pub use secret::{Secrets, read_text};
pub use units::{AutoOr, List, Mode, Size, Span};

/// A table as typed, with the place of each key.
///
/// Serde's `tag` and `flatten` lose places and the check for unknown keys, so tables that several
/// modules share are split by key first and deserialized in parts.
#[derive(Clone, Debug)]
pub struct Table<'i> {
    pub keys: DeTable<'i>,
    pub bytes: Range<usize>,
}

impl<'i> Table<'i> {
    /// `what` completes "… must be a table".
    pub fn of(value: Spanned<DeValue<'i>>, what: &str) -> Result<Self, Mistake> {
        let bytes = value.span();
        match value.into_inner() {
            DeValue::Table(keys) => Ok(Self { keys, bytes }),
            _ => Err(Mistake::new(format!("{what} must be a table")).bytes(bytes)),
        }
    }

    /// Moves the given keys into a table of their own.
    pub fn split(&mut self, names: &[&str]) -> Self {
        let keys = names.iter().filter_map(|name| self.keys.remove_entry(*name)).collect();
        Self { keys, bytes: self.bytes.clone() }
    }

    /// Takes out a list of tables. One table stands for a list of one.
    pub fn take_tables(&mut self, name: &str) -> Result<Vec<Self>, Mistake> {
        let example = if name == "pipeline" { ", such as { op = \"unpack\" }," } else { "" };
        let what = format!("each item of `{name}`{example}");
        let Some(value) = self.keys.remove(name) else { return Ok(Vec::new()) };
        match value.get_ref() {
            DeValue::Array(items) => {
                items.iter().map(|item| Self::of(item.clone(), &what)).collect()
            }
            _ => Self::of(value, &what).map(|table| vec![table]),
        }
    }

    /// Deserializes the table. `siblings` are keys that were split off, for suggestions.
    pub fn read<T: DeserializeOwned>(&self, siblings: &[&str]) -> Result<T, Mistake> {
        let value = Spanned::new(self.bytes.clone(), DeValue::Table(self.keys.clone()));
        T::deserialize(ValueDeserializer::from(value)).map_err(|error| {
            let bytes = error.span().unwrap_or_else(|| self.bytes.clone());
            wording::reword(error.message(), key_at(&self.keys, bytes.start), siblings).bytes(bytes)
        })
    }

    /// Turns the key of a mistake into its place in this table.
    pub fn locate(&self, mistake: Mistake) -> Mistake {
        let bytes = match mistake.place {
            Place::Bytes(_) => return mistake,
            Place::Key(key) => self.keys.get(key).map(Spanned::span),
            Place::Unknown => None,
        };
        mistake.bytes(bytes.unwrap_or_else(|| self.bytes.clone()))
    }
}

/// The innermost key whose value holds this byte.
fn key_at<'t>(table: &'t DeTable<'_>, byte: usize) -> Option<&'t str> {
    table.iter().find_map(|(key, value)| {
        let inner = value.get_ref().as_table().and_then(|inner| key_at(inner, byte));
        inner.or(value.span().contains(&byte).then_some(key.get_ref()))
    })
}
