//! Text with `${variables}`, filled in as plain text or as a relative path.

use std::path::Path;

use super::{Level, Reach, RelPath, Variable, check_typed_path};
use crate::{
    fault::{Code, Fault, Result},
    setting::{Mistake, env},
};

/// Gives variables their values.
pub trait Lookup {
    fn push(&self, variable: &Variable, out: &mut String) -> Result<()>;
    /// `${input_dir}` as a path, which need not be UTF-8.
    fn input_dir(&self) -> &Path;
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Template {
    pub(super) pieces: Vec<Piece>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Piece {
    Text(String),
    Variable(Variable),
}

impl Template {
    /// `${env:NAME}` is read now, and is text from then on.
    pub fn parse(text: &str, reach: &Reach) -> Result<Self, Mistake> {
        let mut template = Self::default();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once('$') {
            template.push_text(before);
            let Some(inner) = after.strip_prefix('{') else {
                template.push_text("$");
                rest = after.strip_prefix('$').unwrap_or(after);
                continue;
            };
            let (name, after) = inner.split_once('}').ok_or_else(|| {
                Mistake::new("a `${` is never closed").hint("write `$$` for a dollar sign")
            })?;
            match name.strip_prefix("env:") {
                Some(name) => template.push_text(&env(name)?),
                None => template.pieces.push(Piece::Variable(Variable::parse(name, reach)?)),
            }
            rest = after;
        }
        template.push_text(rest);
        Ok(template)
    }

    /// Like [`Self::parse`], and refuses what no path is meant to hold.
    pub(super) fn parse_for_path(text: &str, reach: &Reach) -> Result<Self, Mistake> {
        check_typed_path(text)?;
        Variable::check_spelling(text)?;
        Self::parse(text, reach)
    }

    /// A template for [`Self::path`]: the name of an entry.
    pub fn parse_path(text: &str, reach: &Reach) -> Result<Self, Mistake> {
        if text.is_empty() {
            return Err(Mistake::new("the name is empty"));
        }
        let template = Self::parse_for_path(text, reach)?;
        template.check_relative()?;
        Ok(template)
    }

    /// The path of a file. Where none is typed, or only a folder, `default` follows.
    pub fn parse_name(typed: Option<&str>, default: &str, reach: &Reach) -> Result<Self, Mistake> {
        match typed {
            Some(name) if !name.ends_with('/') => Self::parse_path(name, reach),
            folder => Self::parse_path(&[folder.unwrap_or(""), default].concat(), reach),
        }
    }

    pub(super) fn check_relative(&self) -> Result<(), Mistake> {
        if self.variables().any(|variable| *variable == Variable::InputDir) {
            return Err(Mistake::new("`${input_dir}` is absolute, so it can only begin a target"));
        }
        let shape: String = (self.pieces.iter())
            .map(|piece| if let Piece::Text(text) = piece { text.as_str() } else { "*" })
            .collect();
        if shape.split('/').any(|name| name == "..") || shape.contains('\0') {
            return Err(Mistake::new("this path would leave its folder")
                .hint("`..` may stand only before the first variable of a target"));
        }
        Ok(())
    }

    pub(super) fn push_text(&mut self, text: &str) {
        match self.pieces.last_mut() {
            Some(Piece::Text(last)) => last.push_str(text),
            _ if text.is_empty() => {}
            _ => self.pieces.push(Piece::Text(text.to_owned())),
        }
    }

    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Variable(variable) => Some(variable),
            Piece::Text(_) => None,
        })
    }

    pub fn is_one_variable(&self) -> bool {
        matches!(self.pieces[..], [Piece::Variable(_)])
    }

    /// The extension of every result, unless a variable has a part in it.
    pub fn fixed_extension(&self) -> Option<&str> {
        let Piece::Text(end) = self.pieces.last()? else { return None };
        end.rsplit_once('.').map(|(_, extension)| extension)
    }

    /// How often the result can change.
    pub fn level(&self) -> Level {
        self.variables().map(Variable::level).max().unwrap_or(Level::Run)
    }

    /// Appends the text, with every value as it is.
    pub fn push_to(&self, values: &dyn Lookup, out: &mut String) -> Result<()> {
        self.pieces.iter().try_for_each(|piece| match piece {
            Piece::Variable(variable) => values.push(variable, out),
            Piece::Text(text) => {
                out.push_str(text);
                Ok(())
            }
        })
    }

    /// The path of a file. Values cannot steer it: see [`Self::folder`].
    pub fn path(&self, values: &dyn Lookup) -> Result<RelPath> {
        let path = self.folder(values)?;
        if path.is_empty() {
            let remedy = "add text to the template, or use a variable that always has a value";
            return Err(Fault::new(Code::BadPath, "the template gives an empty name", remedy));
        }
        Ok(path)
    }

    /// A path that may be empty. A name of `.` or `..` that a value had a part in becomes `_`.
    pub(super) fn folder(&self, values: &dyn Lookup) -> Result<RelPath> {
        let mut path = String::new();
        // Where the name being built starts, and whether a value is part of it.
        let (mut start, mut has_value) = (0, false);
        let mut value = String::new();
        let end_name = |path: &mut String, start: usize, has_value: bool| {
            if has_value && matches!(&path[start..], "." | "..") {
                path.replace_range(start.., "_");
            }
        };
        for piece in &self.pieces {
            let text = match piece {
                Piece::Text(text) => text,
                Piece::Variable(variable) => {
                    value.clear();
                    values.push(variable, &mut value)?;
                    if matches!(variable, Variable::Column(_) | Variable::Sheet) {
                        value = column_name(&value);
                    }
                    &value
                }
            };
            for (index, name) in text.split('/').enumerate() {
                if index > 0 {
                    end_name(&mut path, start, has_value);
                    path.push('/');
                    (start, has_value) = (path.len(), false);
                }
                path.push_str(name);
                has_value |= matches!(piece, Piece::Variable(_));
            }
        }
        end_name(&mut path, start, has_value);
        RelPath::new(&path)
    }
}

/// A column value as part of one file name.
pub fn column_name(value: &str) -> String {
    match value {
        "" => "_empty".to_owned(),
        "." | ".." => "_".to_owned(),
        _ => value.replace(|char: char| matches!(char, '/' | '\\') || char.is_control(), "_"),
    }
}
