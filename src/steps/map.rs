//! `map`: chooses rows, adds columns, and picks and renames them.

use std::{borrow::Cow, collections::BTreeMap, fmt, sync::Arc};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use toml::Spanned;

use super::{Op, Part, Scope, chain::Transform};
use crate::{
    fault::Result,
    pattern::{EntryGlobs, Level, Template, Variable},
    setting::{AtKey, List, Mistake},
    table::{Columns, EntryValues, Field, Kind, Named, Row},
};

/// Changes records: `where` and `where-not` first, then `add`, then `columns`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// Keeps the rows in which every named column matches its glob: { Status = "{open,held}" }.
    r#where: BTreeMap<String, List>,
    /// Drops the rows in which any named column matches its glob.
    where_not: BTreeMap<String, List>,
    /// Appends columns, or fills them anew, from templates: { customer = "${input_1}" }.
    #[schemars(with = "BTreeMap<String, String>")]
    add: BTreeMap<String, Spanned<String>>,
    /// Picks and orders columns: a list of names, or { new = "Old name" } to rename them too.
    columns: Option<Picks>,
}

/// New and old names, in order.
struct Picks(Vec<(String, String)>);

pub struct Map {
    tests: Vec<(String, Test)>,
    add: Vec<(String, Template)>,
    picks: Option<Picks>,
}

#[derive(Clone)]
struct Test {
    globs: Arc<EntryGlobs>,
    must_match: bool,
}

/// A `map` step, bound to the columns of one table.
pub struct Mapping {
    tests: Vec<(usize, Test)>,
    actions: Vec<Action>,
}

enum Action {
    /// Gives a column the value of a template, which reads these columns.
    Fill(usize, Template, Arc<Columns>),
    /// Gives a column one value in every row.
    Set(usize, String),
    Pick(Vec<usize>),
}

impl Op for Settings {
    fn compile(self, scope: &mut Scope<'_>) -> Result<Part, Mistake> {
        let mut tests = Vec::new();
        for (key, columns) in [("where", self.r#where), ("where-not", self.where_not)] {
            for (column, globs) in columns {
                if globs.0.is_empty() && key == "where" {
                    let mistake = Mistake::new(format!(
                        "the list for `{column}` is empty, so no row would pass"
                    ));
                    return Err(mistake.hint("name the values to keep").key(key));
                }
                let globs =
                    Arc::new(EntryGlobs::on_values(&globs.0, scope.case_sensitive).at(key)?);
                tests.push((column, Test { globs, must_match: key == "where" }));
            }
        }
        let mut add = Vec::new();
        for (name, text) in in_typed_order(self.add) {
            let template =
                Template::parse(text.get_ref(), &scope.reach.at(Level::Record)).at("add")?;
            if template.variables().any(|variable| matches!(variable, Variable::Part(_))) {
                let mistake = Mistake::new("`${part}` has no value here");
                return Err(mistake.hint("it belongs in `encode`").key("add"));
            }
            add.push((name, template));
        }
        if self.columns.as_ref().is_some_and(|picks| picks.0.is_empty()) {
            return Err(Mistake::new("no column is picked").key("columns"));
        }
        Ok(Part::Transform(Transform::Map(Map { tests, add, picks: self.columns })))
    }
}

/// The TOML parser sorts keys by name.
pub fn in_typed_order<T>(table: BTreeMap<String, Spanned<T>>) -> Vec<(String, Spanned<T>)> {
    let mut pairs: Vec<_> = table.into_iter().collect();
    pairs.sort_by_key(|(_, value)| value.span().start);
    pairs
}

impl JsonSchema for Picks {
    fn schema_name() -> Cow<'static, str> {
        "Picks".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let renames = generator.subschema_for::<BTreeMap<String, String>>();
        json_schema!({ "anyOf": [generator.subschema_for::<List>(), renames] })
    }
}

impl<'de> Deserialize<'de> for Picks {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct AnyForm;

        impl<'de> Visitor<'de> for AnyForm {
            type Value = Vec<(String, String)>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list of names, or a table such as { new = \"Old name\" }")
            }

            fn visit_str<E>(self, name: &str) -> Result<Self::Value, E> {
                Ok(vec![(name.to_owned(), name.to_owned())])
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut names: A) -> Result<Self::Value, A::Error> {
                let next = || names.next_element::<String>().transpose();
                std::iter::from_fn(next).map(|name| name.map(|name| (name.clone(), name))).collect()
            }

            fn visit_map<A: MapAccess<'de>>(self, mut pairs: A) -> Result<Self::Value, A::Error> {
                let table = std::iter::from_fn(|| pairs.next_entry().transpose());
                let pairs = in_typed_order::<String>(table.collect::<Result<_, _>>()?);
                Ok(pairs.into_iter().map(|(new, old)| (new, old.into_inner())).collect())
            }
        }

        deserializer.deserialize_any(AnyForm).map(Self)
    }
}

impl Map {
    /// Changes `columns` to those of the rows that come out.
    pub fn bind(&self, columns: &mut Arc<Columns>, values: &EntryValues) -> Result<Mapping> {
        let (mut tests, mut actions) = (Vec::new(), Vec::new());
        for (name, test) in &self.tests {
            let key = if test.must_match { "where" } else { "where-not" };
            tests.push((columns.find(name, key)?, test.clone()));
        }
        for (name, template) in &self.add {
            columns.used_by(template, "add")?;
            let known = columns.position(name);
            let column = known.unwrap_or(columns.len());
            actions.push(if template.level() == Level::Record {
                Action::Fill(column, template.clone(), Arc::clone(columns))
            } else {
                Action::Set(column, text(template, values, None)?)
            });
            match known {
                Some(column) => Arc::make_mut(columns).forget_type(column),
                None => _ = Arc::make_mut(columns).add(name),
            }
        }
        if let Some(Picks(picks)) = &self.picks {
            let old = picks.iter().map(|(_, old)| columns.find(old, "columns"));
            let old: Vec<usize> = old.collect::<Result<_>>()?;
            let types = old.iter().map(|column| columns.types()[*column]);
            *columns = Arc::new(Columns::typed(picks.iter().map(|(new, _)| new).zip(types)));
            actions.push(Action::Pick(old));
        }
        Ok(Mapping { tests, actions })
    }
}

impl Mapping {
    /// Whether the row passes `where` and `where-not`.
    #[inline]
    pub fn keeps(&self, row: &Row<'_>) -> bool {
        let passes = |(column, test): &(usize, Test)| {
            test.globs.is_match(row.get(*column)) == test.must_match
        };
        self.tests.iter().all(passes)
    }

    #[inline]
    pub fn change(&self, row: &mut Row<'_>, values: &EntryValues) -> Result<()> {
        for action in &self.actions {
            match action {
                Action::Fill(column, template, columns) => {
                    let value = text(template, values, Some(&Named(columns, row)))?;
                    set(row, *column, &value);
                }
                Action::Set(column, value) => set(row, *column, value),
                Action::Pick(columns) => row.pick(columns),
            }
        }
        Ok(())
    }

    pub fn uses_row_number(&self) -> bool {
        let fills =
            |action: &Action| matches!(action, Action::Fill(_, with, _) if numbers_rows(with));
        self.actions.iter().any(fills)
    }
}

fn text(template: &Template, values: &EntryValues, record: Option<&Named<'_>>) -> Result<String> {
    let mut text = String::new();
    template.push_to(&values.with(record), &mut text)?;
    Ok(text)
}

pub fn numbers_rows(template: &Template) -> bool {
    template.variables().any(|variable| matches!(variable, Variable::RowNumber(_)))
}

fn set(row: &mut Row<'_>, column: usize, value: &str) {
    let field = row.record.own(value, Kind::Owned);
    let fields = &mut row.record.fields;
    fields.resize(fields.len().max(column + 1), Field::NULL);
    fields[column] = field;
}
