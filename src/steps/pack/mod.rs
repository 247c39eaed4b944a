//! `pack`: gathers entries into archives, one for each name that they yield.

mod append;
mod contents;
mod recipe;
mod stage;

use schemars::JsonSchema;
use serde::Deserialize;

use stage::Packing;

use super::{Context, Op, Part, Scope, Stage, Step, password::Passwords};
use crate::{
    archive::write::Format,
    entry::Values,
    fault::{Code, Fault, Result},
    pattern::Template,
    setting::{AtKey, List, Mistake},
    store::Overwrite,
};

/// Puts entries into archives, or compresses each one.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Pack")]
pub struct Settings {
    /// The format of the archives.
    #[serde(default)]
    #[schemars(extend("default" = "zip"))]
    format: Format,
    /// Entries that yield the same name go into the same archive. By default
    /// `${input_logical_name}.EXT`; for single-file formats `${entry_path}.EXT`; with `collect`,
    /// `${rule}-${run_id}.EXT`.
    name: Option<String>,
    /// The path inside the archive.
    #[schemars(extend("default" = "${entry_path}"))]
    entry_name: Option<String>,
    /// How hard to compress. By default, the format's usual level.
    level: Option<u32>,
    /// Encrypts a `zip` or `7z` with AES-256. May hold `${env:NAME}`.
    password: Option<String>,
    /// Template of a file whose first line is the password.
    password_file: Option<String>,
    /// The name of an entry that is added last, with the SHA-256 of each file in the format of `sha256sum`.
    manifest: Option<String>,
    /// Whether each archive is read back and compared before the run is decided.
    #[serde(default)]
    verify: bool,
    /// Whether an archive at the target keeps its entries and gets the new ones too.
    #[serde(default)]
    append: bool,
}

struct Pack {
    format: Format,
    level: u32,
    name: Template,
    entry_name: Template,
    passwords: Passwords,
    manifest: Option<Template>,
    verifies: bool,
    appends: bool,
}

impl Op for Settings {
    fn compile(self, scope: &mut Scope<'_>) -> Result<Part, Mistake> {
        let (format, extension) = (self.format, self.format.extension());
        self.check_keys(scope)?;
        let stem = match scope.collect {
            _ if format.holds_one_file() => "${entry_path}",
            true => "${rule}-${run_id}",
            false => "${input_logical_name}",
        };
        let template = |typed: &Option<String>, default: &str| {
            Template::parse_name(typed.as_deref(), default, &scope.reach)
        };
        let manifest =
            self.manifest.as_deref().map(|name| Template::parse_path(name, &scope.reach));
        Ok(Part::Files(Box::new(Pack {
            format,
            level: self.level().at("level")?,
            name: template(&self.name, &format!("{stem}.{extension}")).at("name")?,
            entry_name: template(&self.entry_name, "${entry_path}").at("entry-name")?,
            manifest: manifest.transpose().at("manifest")?,
            verifies: self.verify,
            appends: self.append,
            passwords: self.passwords(scope)?,
        })))
    }
}

impl Settings {
    fn check_keys(&self, scope: &Scope<'_>) -> Result<(), Mistake> {
        let extension = self.format.extension();
        if self.format.holds_one_file() && self.entry_name.is_some() {
            return Err(Mistake::new(format!("a `{extension}` file holds no path"))
                .hint(format!("use `name`, or `format = \"tar.{extension}\"`"))
                .key("entry-name"));
        }
        if self.format.holds_one_file() && (self.append || self.manifest.is_some()) {
            return Err(Mistake::new(format!("a `{extension}` file holds only one entry"))
                .hint(format!("use `format = \"tar.{extension}\"`"))
                .key(if self.append { "append" } else { "manifest" }));
        }
        if self.append && scope.overwrite == Overwrite::ReplaceFolder {
            let mistake = Mistake::new("`replace-folder` leaves no archive to append to");
            return Err(mistake.hint("remove `overwrite`, or this key").key("append"));
        }
        Ok(())
    }

    fn level(&self) -> Result<u32, Mistake> {
        let extension = self.format.extension();
        match (self.level, self.format.levels()) {
            (None, levels) => Ok(levels.map_or(0, |(_, usual)| usual)),
            (Some(level), Some((levels, _))) if levels.contains(&level) => Ok(level),
            (Some(level), Some((levels, _))) => Err(Mistake::new(format!(
                "`{extension}` has no level {level}"
            ))
            .hint(format!("use one from {} to {}", levels.start(), levels.end()))),
            (Some(_), None) => Err(Mistake::new(format!("`{extension}` does not compress"))
                .hint("remove `level`, or use `format = \"tar.gz\"`")),
        }
    }

    fn passwords(self, scope: &Scope<'_>) -> Result<Passwords, Mistake> {
        let key = if self.password_file.is_some() { "password-file" } else { "password" };
        let mistake = match (&self.password, &self.password_file) {
            (None, None) => None,
            _ if !self.format.can_encrypt() => Some(
                Mistake::new(format!("`{}` cannot be encrypted", self.format.extension()))
                    .hint("use `format = \"zip\"` or `\"7z\"`"),
            ),
            (Some(_), Some(_)) => Some(
                Mistake::new("an archive has one password").hint("remove `password` or this key"),
            ),
            (Some(typed), _) if scope.secrets.expand(typed).at(key)?.is_empty() => {
                Some(Mistake::new("the password is empty"))
            }
            _ => None,
        };
        mistake.map_or(Ok(()), Err).at(key)?;
        Passwords::compile(
            List(Vec::from_iter(self.password)),
            self.password_file.as_deref(),
            scope,
        )
    }
}

impl Pack {
    fn password(&self, values: Values<'_>) -> Result<Option<String>> {
        let first = self.passwords.list(values)?.into_iter().next();
        if first.is_none() && !self.passwords.is_empty() {
            let remedy = "write the password on its first line";
            return Err(Fault::new(Code::Unavailable, "the `password-file` is empty", remedy));
        }
        Ok(first)
    }
}

impl Step for Pack {
    fn start<'r>(&'r self, run: &'r dyn Context) -> Box<dyn Stage + 'r> {
        Box::new(Packing::new(self, run))
    }

    fn takes_every_kind(&self) -> bool {
        !self.format.holds_one_file()
    }

    fn appends(&self) -> bool {
        self.appends
    }
}
