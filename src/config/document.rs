//! One configuration file, and errors that point into it.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use toml::de::DeTable;

use crate::{
    fs::{self, text::printable},
    setting::{Mistake, Place, Table},
};

/// It names file, line and column, and does not quote the line, which may hold a password.
#[derive(Debug)]
pub struct ConfigError {
    place: Option<String>,
    message: String,
    hint: Option<String>,
}

pub struct Document {
    path: PathBuf,
    text: String,
    is_named: bool,
}

impl Document {
    pub fn read(file: &Path) -> Result<Self, ConfigError> {
        let cannot = |error: std::io::Error| ConfigError {
            place: Some(file.display().to_string()),
            message: format!("cannot read the configuration: {error}"),
            hint: Some(
                "name the right file with `--config`, or write one with `dropwright init`".into(),
            ),
        };
        let bytes = std::fs::read(file).map_err(cannot)?;
        // One spelling of the folder, as the journal knows inputs by their paths.
        let absolute = std::path::absolute(file).map_err(cannot)?;
        let folder = fs::parent(&absolute).canonicalize().map_err(cannot)?;
        let path = folder.join(file.file_name().unwrap_or_default());
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        let document = Self { path, text: text.into_owned(), is_named: true };
        match document.text.find('\u{fffd}').filter(|_| is_malformed) {
            Some(at) => {
                let mistake =
                    Mistake::new("these bytes are not UTF-8").hint("save the file as UTF-8");
                Err(document.error(mistake.bytes(at..at)))
            }
            None => Ok(document),
        }
    }

    pub fn unnamed(text: String, folder: &Path) -> Self {
        Self { path: folder.join("-"), text, is_named: false }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn folder(&self) -> &Path {
        fs::parent(&self.path)
    }

    pub fn parse(&self) -> Result<Table<'_>, ConfigError> {
        match DeTable::parse(&self.text) {
            Ok(table) => Ok(Table { bytes: 0..0, keys: table.into_inner() }),
            Err(error) => {
                let bytes = error.span().unwrap_or_default();
                let mut mistake =
                    Mistake::new(format!("this is not valid TOML: {}", error.message()));
                if let Some(what) = self.look_alike_near(bytes.start) {
                    mistake = mistake.hint(format!("the line holds {what}, so type a plain one"));
                }
                Err(self.error(mistake.bytes(bytes)))
            }
        }
    }

    /// What text from a web page or a word processor brings along, in the line of this offset.
    fn look_alike_near(&self, offset: usize) -> Option<&'static str> {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let line = self.text[before.rfind('\n').map_or(0, |end| end + 1)..].lines().next()?;
        line.chars().find_map(|char| match char {
            '“' | '”' | '„' | '‘' | '’' => Some("a typographic quote"),
            _ if char.is_whitespace() && !char.is_ascii() => Some("a no-break or other odd space"),
            _ => None,
        })
    }

    pub fn error(&self, mistake: Mistake) -> ConfigError {
        let start = if let Place::Bytes(bytes) = &mistake.place { bytes.start } else { 0 };
        let before = &self.text[..self.text.floor_char_boundary(start)];
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|char| *char != '\n').count() + 1;
        let place = self.is_named.then(|| format!("{}:{line}:{column}", self.path.display()));
        let hint = match (mistake.hint, mistake.unknown_key.and_then(|key| super::homes::of(&key)))
        {
            (Some(guess), Some(home)) if guess.ends_with('?') => {
                Some(format!("{guess} If not, {home}"))
            }
            (hint, home) => home.or(hint),
        };
        ConfigError { place, message: mistake.message, hint }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = &self.place {
            write!(f, "{}: ", printable(place))?;
        }
        f.write_str(&printable(&self.message))?;
        self.hint.iter().try_for_each(|hint| write!(f, "; {}", printable(hint)))
    }
}
