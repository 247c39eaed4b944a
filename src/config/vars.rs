//! `vars`: the values that a rule fills in for `${var:NAME}` before anything else reads its texts.

use std::{borrow::Cow, collections::BTreeMap, sync::LazyLock};

use regex::Regex;
use toml::{
    Spanned,
    de::{DeString, DeTable, DeValue},
};

use crate::setting::Mistake;

/// `$$` is matched only to pass over it. It stays, since whatever reads the text next undoes it.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\$|\$\{var:(?<name>[^{}]*)\}").expect("the expression is valid")
});

/// The `vars` of one rule, with those of its templates and of the defaults.
#[derive(Default)]
pub struct Vars(BTreeMap<String, String>);

impl Vars {
    /// Adds the values of a `vars` table, except for names that have one already.
    pub fn inherit(&mut self, table: &Spanned<DeValue<'_>>) -> Result<(), Mistake> {
        let example = "write it like `vars = { partner = \"acme\" }`";
        let values = table.get_ref().as_table().ok_or_else(|| {
            Mistake::new("`vars` must be a table").hint(example).bytes(table.span())
        })?;
        for (name, value) in values {
            let text = match value.get_ref() {
                DeValue::String(text) => text.to_string(),
                DeValue::Integer(number) => number.to_string(),
                _ => {
                    let message = format!("`{}` must be a text in quotes", name.get_ref());
                    return Err(Mistake::new(message).hint(example).bytes(value.span()));
                }
            };
            self.0.entry(name.get_ref().to_string()).or_insert(text);
        }
        Ok(())
    }

    /// Fills in every text of the table, at any depth, and also in its keys.
    pub fn fill_table(&self, table: &mut DeTable<'_>) -> Result<(), Mistake> {
        for (mut key, mut value) in std::mem::take(table) {
            let bytes = key.span();
            self.fill_string(key.get_mut()).map_err(|mistake| mistake.bytes(bytes.clone()))?;
            self.fill_value(&mut value)?;
            if table.contains_key(&key) {
                let message = format!("the key `{}` comes twice", key.get_ref());
                return Err(Mistake::new(message).bytes(bytes));
            }
            table.insert(key, value);
        }
        Ok(())
    }

    pub fn fill_value(&self, value: &mut Spanned<DeValue<'_>>) -> Result<(), Mistake> {
        let bytes = value.span();
        match value.get_mut() {
            DeValue::String(text) => self.fill_string(text).map_err(|mistake| mistake.bytes(bytes)),
            DeValue::Array(items) => items.iter_mut().try_for_each(|item| self.fill_value(item)),
            DeValue::Table(table) => self.fill_table(table),
            _ => Ok(()),
        }
    }

    fn fill_string(&self, text: &mut DeString<'_>) -> Result<(), Mistake> {
        if text.contains("${var:") {
            *text = Cow::Owned(self.fill(text, &[])?);
        }
        Ok(())
    }

    /// `within` names the variables whose values have led to this text.
    fn fill(&self, text: &str, within: &[&str]) -> Result<String, Mistake> {
        let (mut filled, mut done) = (String::new(), 0);
        for found in REFERENCE.captures_iter(text) {
            let Some(name) = found.name("name").map(|name| name.as_str()) else { continue };
            if within.contains(&name) {
                return Err(Mistake::new(format!("the value of `${{var:{name}}}` needs itself")));
            }
            let value = self.0.get(name).ok_or_else(|| self.unknown(name))?;
            let whole = found.get_match();
            filled += &text[done..whole.start()];
            filled += &self.fill(value, &[within, &[name]].concat())?;
            done = whole.end();
        }
        Ok(filled + &text[done..])
    }

    fn unknown(&self, name: &str) -> Mistake {
        let known: Vec<&str> = self.0.keys().map(String::as_str).collect();
        let remedy = match known.is_empty() {
            true => format!("give the rule `vars = {{ {name} = \"…\" }}`"),
            false => format!("add it to the rule's `vars`, which has `{}`", known.join("`, `")),
        };
        Mistake::new(format!("`${{var:{name}}}` has no value")).hint(remedy)
    }
}
