//! `decrypt`: an OpenPGP message in, its content out.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Op, Part, Scope, Stage, Step};
use crate::{
    entry::{Body, Entry, Head, Sink, Values},
    fault::Result,
    pattern::{RelPath, Template},
    pgp::{Reader, read_keys},
    setting::{AtKey, List, Mistake},
};

/// Decrypts OpenPGP messages, and checks who signed them.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Decrypt")]
pub struct Settings {
    /// Files of secret keys, of which any may fit.
    key_file: Option<List>,
    /// Unlocks the keys. Without `key-file`, it opens messages that were encrypted with a passphrase.
    passphrase: Option<String>,
    /// Files of public keys. The message must carry a good signature by one of them.
    signed_by: Option<List>,
    /// Whether old messages without an integrity check are accepted.
    allow_unprotected: bool,
    /// Template of the path of the content. By default, the entry's path without `.pgp`, `.gpg` or `.asc`.
    name: Option<String>,
}

struct Decrypt {
    key_files: Vec<PathBuf>,
    passphrase: String,
    signed_by: Vec<PathBuf>,
    allows_unprotected: bool,
    /// It sees the entry's own path, with the ending.
    name: Option<Template>,
}

impl Op for Settings {
    fn compile(self, scope: &mut Scope<'_>) -> Result<Part, Mistake> {
        if self.key_file.is_none() && self.passphrase.is_none() && self.signed_by.is_none() {
            let hint =
                "set `key-file` or `passphrase`, or `signed-by` for messages that are only signed";
            return Err(Mistake::new("`decrypt` has no key").hint(hint).key("op"));
        }
        if self.name.as_ref().is_some_and(|name| name.ends_with('/')) {
            let hint = "end it with the file's name, such as `${entry_stem}`";
            return Err(Mistake::new("the name is a folder").hint(hint).key("name"));
        }
        let name =
            self.name.as_deref().map(|name| Template::parse_name(Some(name), "", &scope.reach));
        Ok(Part::Files(Box::new(Decrypt {
            key_files: scope.key_files(self.key_file).at("key-file")?,
            passphrase: scope
                .secrets
                .expand(&self.passphrase.unwrap_or_default())
                .at("passphrase")?,
            signed_by: scope.key_files(self.signed_by).at("signed-by")?,
            allows_unprotected: self.allow_unprotected,
            name: name.transpose().at("name")?,
        })))
    }
}

impl Decrypt {
    /// The files are read for each run, so a renewed key needs no reload.
    fn reader(&self) -> Result<Reader<'_>> {
        Ok(Reader {
            own: read_keys(&self.key_files)?,
            passphrase: &self.passphrase,
            senders: read_keys(&self.signed_by)?,
            allows_unprotected: self.allows_unprotected,
        })
    }

    fn path(&self, head: &Head, run: &dyn Context) -> Result<RelPath> {
        let (path, ending) = (&head.path, head.path.extension().to_ascii_lowercase());
        match &self.name {
            Some(name) => name.path(&Values::new(run.values(), head)),
            None if matches!(&*ending, "pgp" | "gpg" | "asc") => {
                Ok(path.parent().join(&RelPath::new(path.stem())?))
            }
            None => Ok(path.clone()),
        }
    }
}

impl Step for Decrypt {
    fn start<'r>(&'r self, run: &'r dyn Context) -> Box<dyn Stage + 'r> {
        Box::new(Decrypting { step: self, run, reader: None })
    }

    /// A sender's old key may stay in the file beside the new one, so it is only a warning.
    fn check_keys(&self) -> Result<Vec<String>> {
        let Reader { own, senders, .. } = self.reader()?;
        own.iter().try_for_each(|key| key.check_decrypts(&self.passphrase))?;
        let warnings = senders.iter().map(|key| key.check_verifies());
        Ok(warnings
            .filter_map(|found| found.unwrap_or_else(|fault| Some(fault.to_string())))
            .collect())
    }
}

struct Decrypting<'r> {
    step: &'r Decrypt,
    run: &'r dyn Context,
    /// Made for the first entry.
    reader: Option<Reader<'r>>,
}

impl Stage for Decrypting<'_> {
    fn put(&mut self, Entry { head, body }: Entry<'_>, next: &mut dyn Sink) -> Result<()> {
        let Self { step, run, .. } = *self;
        let reader = self.reader.take().map_or_else(|| step.reader(), Ok)?;
        let reader = self.reader.insert(reader);
        let (message, mut content) = (body.into_source(|| run.spool())?, run.scratch()?);
        if next.is_durable_target() {
            content.write_behind();
        }
        let read = reader.read(&message, content);
        let content =
            read.map_err(|fault| if head.origin.is_input() { fault } else { fault.settled() })?;
        let head = Head { size: Some(content.len()), ..head.child(0, step.path(&head, run)?) };
        next.put(Entry { head, body: Body::Source(content) })
    }
}
