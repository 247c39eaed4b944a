//! `map`: chooses rows, adds columns, and picks and renames them.

use std::{borrow::Cow, collections::BTreeMap, fmt, sync::Arc};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use toml::Spanned;

use super::{Op, Part, Scope};
use crate::{
    entry::{Head, RunValues, Values},
    fault::Result,
    pattern::{EntryGlobs, Level, Template, Variable},
    setting::{AtKey, List, Mistake},
    table::{Columns, Field, Kind, Named, Row},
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

/// The `map` steps of a rule, bound to the columns of one entry.
pub struct Mapping {
    actions: Vec<Action>,
    /// Those of the rows that come out.
    pub columns: Arc<Columns>,
    pub run: RunValues,
    pub head: Head,
}

enum Action {
    Test(usize, Test),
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
                let globs =
                    Arc::new(EntryGlobs::on_values(&globs.0, scope.case_sensitive).at(key)?);
                tests.push((column, Test { globs, must_match: key == "where" }));
            }
        }
        let mut add = Vec::new();
        for (name, text) in in_typed_order(self.add) {
            let template = Template::parse(&text, &scope.reach.at(Level::Record)).at("add")?;
            if template.variables().any(|variable| matches!(variable, Variable::Part(_))) {
                let mistake = Mistake::new("`${part}` has no value here");
                return Err(mistake.hint("it belongs in `encode`").key("add"));
            }
            add.push((name, template));
        }
        if self.columns.as_ref().is_some_and(|picks| picks.0.is_empty()) {
            return Err(Mistake::new("no column is picked").key("columns"));
        }
        Ok(Part::Map(Map { tests, add, picks: self.columns }))
    }
}

/// The TOML parser sorts keys by name.
fn in_typed_order(table: BTreeMap<String, Spanned<String>>) -> Vec<(String, String)> {
    let mut pairs: Vec<_> = table.into_iter().collect();
    pairs.sort_by_key(|(_, value)| value.span().start);
    pairs.into_iter().map(|(key, value)| (key, value.into_inner())).collect()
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
                table.collect::<Result<_, _>>().map(in_typed_order)
            }
        }

        deserializer.deserialize_any(AnyForm).map(Self)
    }
}

impl Mapping {
    pub fn new(maps: &[Map], columns: Columns, values: Values<'_>) -> Result<Self> {
        let (run, head) = (values.run.clone(), values.head.clone());
        let mut mapping = Self { actions: Vec::new(), columns: Arc::new(columns), run, head };
        maps.iter().try_for_each(|map| mapping.bind(map))?;
        Ok(mapping)
    }

    fn bind(&mut self, map: &Map) -> Result<()> {
        for (name, test) in &map.tests {
            let key = if test.must_match { "where" } else { "where-not" };
            self.actions.push(Action::Test(self.columns.find(name, key)?, test.clone()));
        }
        for (name, template) in &map.add {
            self.columns.used_by(template, "add")?;
            let known = self.columns.position(name);
            let column = known.unwrap_or(self.columns.len());
            self.actions.push(if template.level() == Level::Record {
                Action::Fill(column, template.clone(), Arc::clone(&self.columns))
            } else {
                Action::Set(column, self.text(template, None)?)
            });
            if known.is_none() {
                Arc::make_mut(&mut self.columns).add(name);
            }
        }
        if let Some(Picks(picks)) = &map.picks {
            let old = picks.iter().map(|(_, old)| self.columns.find(old, "columns"));
            self.actions.push(Action::Pick(old.collect::<Result<_>>()?));
            self.columns = Arc::new(Columns::new(picks.iter().map(|(new, _)| new)));
        }
        Ok(())
    }

    /// Gives `false` for a row that is dropped.
    #[inline]
    pub fn apply(&self, row: &mut Row<'_>) -> Result<bool> {
        for action in &self.actions {
            match action {
                Action::Test(column, Test { globs, must_match }) => {
                    if globs.is_match(row.get(*column)) != *must_match {
                        return Ok(false);
                    }
                }
                Action::Fill(column, template, columns) => {
                    let value = self.text(template, Some(&Named(columns, row)))?;
                    set(row, *column, &value);
                }
                Action::Set(column, value) => set(row, *column, value),
                Action::Pick(columns) => row.pick(columns),
            }
        }
        Ok(true)
    }

    pub fn uses_row_number(&self) -> bool {
        let fills =
            |action: &Action| matches!(action, Action::Fill(_, with, _) if numbers_rows(with));
        self.actions.iter().any(fills)
    }

    pub fn values<'a>(&'a self, record: Option<&'a Named<'a>>) -> Values<'a> {
        Values { record: record.map(|record| record as _), ..Values::new(&self.run, &self.head) }
    }

    fn text(&self, template: &Template, record: Option<&Named<'_>>) -> Result<String> {
        let mut text = String::new();
        template.push_to(&self.values(record), &mut text)?;
        Ok(text)
    }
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
