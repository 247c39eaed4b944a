//! Where a rule's keys come from: its own table, the templates that it extends, and `[defaults]`.

use std::collections::BTreeMap;

use toml::de::{DeTable, DeValue};

use super::{
    document::{ConfigError, Document},
    settings::{Inheritance, RULE_PARTS, RuleSettings},
    vars::Vars,
};
use crate::setting::{List, Mistake, Place, Table};

/// A layer that has one of these keys replaces both in the layers below it.
const TARGET_KEYS: [&str; 2] = ["target", "target-data-uri"];

/// A table of rule keys, and the file that it stands in.
#[derive(Clone)]
pub struct Layer<'d> {
    pub document: &'d Document,
    pub table: Table<'d>,
}

/// `[defaults]` and each `[template.NAME]`.
pub struct Shared<'d> {
    defaults: Option<Layer<'d>>,
    templates: BTreeMap<String, Layer<'d>>,
}

/// The keys of one rule, gathered from all its layers and with its `vars` filled in. It remembers
/// the layer of each key, so that a mistake is shown where it was typed.
pub struct Merged<'a, 'd> {
    /// Without `extends` and `vars`.
    pub table: Table<'d>,
    /// The rule's own comes first.
    layers: Vec<&'a Layer<'d>>,
}

impl<'d> Shared<'d> {
    /// Takes them out of the main file's top table.
    pub fn take(document: &'d Document, top: &mut Table<'d>) -> Result<Self, Mistake> {
        let layer = |value, what: &str, own_keys: &[&'static str]| {
            let table = Table::of(value, what)?;
            if let Some(key) = own_keys.iter().find(|key| table.keys.contains_key(**key)) {
                let mistake = Mistake::new(format!("`{key}` cannot have a default"));
                return Err(table.locate(mistake.hint("give it in each rule").key(key)));
            }
            check_alone(&table)?;
            Ok(Layer { document, table })
        };
        let defaults = top.keys.remove("defaults");
        let defaults =
            defaults.map(|keys| layer(keys, "`defaults`", &["name", "input", "extends"]));
        let mut templates = BTreeMap::new();
        if let Some(all) = top.keys.remove("template") {
            let what = "a template, as in `[template.NAME]`,";
            for (name, keys) in Table::of(all, what)?.keys {
                templates.insert(name.get_ref().to_string(), layer(keys, what, &["name"])?);
            }
        }
        Ok(Self { defaults: defaults.transpose()?, templates })
    }

    pub fn merge<'a>(&'a self, own: &'a Layer<'d>) -> Result<Merged<'a, 'd>, ConfigError> {
        let table = Table { keys: DeTable::new(), bytes: own.table.bytes.clone() };
        let mut merged = Merged { table, layers: vec![own] };
        let mut last = own;
        while let Some(next) = self.extended(last).map_err(|m| merged.error_in(last, m))? {
            if merged.layers.iter().any(|earlier| std::ptr::eq(*earlier, next)) {
                let mistake = Mistake::new("these templates extend each other in a circle");
                return Err(merged.error_in(last, mistake.key("extends")));
            }
            merged.layers.push(next);
            last = next;
        }
        merged.layers.extend(&self.defaults);

        let mut vars = Vars::default();
        for layer in &merged.layers {
            let added = layer.table.keys.get("vars").map_or(Ok(()), |table| vars.inherit(table));
            added.map_err(|mistake| merged.error_in(layer, mistake))?;
        }
        for layer in merged.layers.clone() {
            merged.add(&layer.table, &vars).map_err(|mistake| merged.error_in(layer, mistake))?;
        }
        Ok(merged)
    }

    /// The template that a layer names in `extends`.
    fn extended(&self, layer: &Layer<'d>) -> Result<Option<&Layer<'d>>, Mistake> {
        let Inheritance { extends, .. } = layer.table.clone().split(&["extends"]).read(&[])?;
        let Some(name) = extends else { return Ok(None) };
        self.templates.get(&name).map(Some).ok_or_else(|| {
            let mistake =
                Mistake::unknown("template", &name, self.templates.keys().map(String::as_str));
            match mistake.hint {
                Some(_) => mistake.key("extends"),
                None => mistake.hint(format!("add a `[template.{name}]` table")).key("extends"),
            }
        })
    }
}

impl<'d> Merged<'_, 'd> {
    /// Adds the keys of a layer that no layer above it has. `limits` are merged key by key.
    fn add(&mut self, layer: &Table<'d>, vars: &Vars) -> Result<(), Mistake> {
        let above = &mut self.table.keys;
        let has_target = TARGET_KEYS.iter().any(|key| above.contains_key(*key));
        let mut layer = layer.clone();
        layer.split(&["extends", "vars"]);
        let is_wanted = |key: &str| match key {
            "limits" => true,
            key if TARGET_KEYS.contains(&key) => !has_target,
            key => !above.contains_key(key),
        };
        layer.keys = layer.keys.into_iter().filter(|(key, _)| is_wanted(key.get_ref())).collect();
        vars.fill_table(&mut layer.keys)?;
        check(&layer)?;
        for (key, value) in layer.keys {
            match (above.get_mut(&key).map(|value| value.get_mut()), value.get_ref()) {
                (Some(DeValue::Table(limits)), DeValue::Table(further)) => {
                    for (key, limit) in further {
                        limits.entry(key.clone()).or_insert_with(|| limit.clone());
                    }
                }
                (Some(_), _) => {}
                (None, _) => _ = above.insert(key, value),
            }
        }
        Ok(())
    }

    /// Whether the rule itself has this key, and does not inherit it.
    pub fn is_own(&self, key: &str) -> bool {
        self.layers[0].table.keys.contains_key(key)
    }

    /// Each layer has been read on its own, so a mistake that names no key is in the rule's own table.
    pub fn error(&self, mistake: Mistake) -> ConfigError {
        match mistake.place {
            Place::Key(key) => self.error_below(key, mistake),
            _ => self.error_in(self.layers[0], mistake),
        }
    }

    /// For a mistake somewhere in the value of `key`.
    pub fn error_below(&self, key: &str, mistake: Mistake) -> ConfigError {
        let source = self.layers.iter().find(|layer| layer.table.keys.contains_key(key));
        self.error_in(source.unwrap_or(&self.layers[0]), mistake)
    }

    fn error_in(&self, layer: &Layer<'_>, mut mistake: Mistake) -> ConfigError {
        // A shared key may fit one rule and not the next.
        let own = self.layers[0];
        let name = own.table.keys.get("name").and_then(|name| name.get_ref().as_str());
        if let Some(name) = name.filter(|_| !std::ptr::addr_eq(layer, own)) {
            mistake.message = format!("for rule `{name}`: {}", mistake.message);
        }
        layer.document.error(layer.table.locate(mistake))
    }
}

/// Finds unknown keys, and values of the wrong kind.
fn check(layer: &Table<'_>) -> Result<(), Mistake> {
    let mut settings = layer.clone();
    let input = settings.split(&RULE_PARTS).split(&["input"]);
    input.read::<BTreeMap<String, List>>(&[])?;
    settings.read::<RuleSettings>(&RULE_PARTS).map(drop)
}

/// Checks a shared layer even if no rule uses it, except for the values that need a rule's `vars`.
fn check_alone(layer: &Table<'_>) -> Result<(), Mistake> {
    let complete = layer.keys.clone().into_iter().filter_map(|(key, mut value)| {
        Vars::default().fill_value(&mut value).is_ok().then_some((key, value))
    });
    check(&Table { keys: complete.collect(), bytes: layer.bytes.clone() })
}
