//! Plain text: a template filled in for each record, with nothing added.

use std::{path::Path, sync::Arc};

use super::{Encoder, RowWriter, escape::Language};
use crate::{
    fault::Result,
    pattern::{Lookup, Template, Variable},
    table::{Columns, EntryValues, Named, Row},
};

#[derive(Clone, Debug)]
pub struct TextStyle {
    pub template: Template,
    /// The template of the file's name, if values are escaped for its extension.
    pub escape_for: Option<Template>,
}

struct Text {
    style: TextStyle,
    /// The language of every file, unless a variable gives the extension.
    language: Option<Language>,
    values: EntryValues,
}

struct Escaped<'a>(&'a dyn Lookup, Language);

pub fn encoder(style: &TextStyle, values: EntryValues, columns: Arc<Columns>) -> Result<Encoder> {
    columns.used_by(&style.template, "template")?;
    let language = style.escape_for.as_ref().and_then(Template::fixed_extension);
    let language = language.map(Language::of_extension);
    Ok(Encoder::new(columns, Text { style: style.clone(), language, values }))
}

impl RowWriter for Text {
    fn write(&self, columns: &Columns, row: &Row<'_>, out: &mut Vec<u8>) -> Result<u64> {
        let record = Named(columns, row);
        let values = self.values.with(Some(&record));
        let language = match (self.language, &self.style.escape_for) {
            (Some(language), _) => language,
            (None, Some(name)) => Language::of_extension(name.path(&values)?.extension()),
            (None, None) => Language::Plain,
        };
        let mut text = String::new();
        self.style.template.push_to(&Escaped(&values, language), &mut text)?;
        out.extend_from_slice(text.as_bytes());
        Ok(0)
    }
}

impl Lookup for Escaped<'_> {
    fn push(&self, variable: &Variable, out: &mut String) -> Result<()> {
        let start = out.len();
        self.0.push(variable, out)?;
        self.1.escape(out, start);
        Ok(())
    }

    fn input_dir(&self) -> &Path {
        self.0.input_dir()
    }
}
