//! `encrypt`: an entry in, an OpenPGP message out.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Op, Part, Scope, Stage, Step};
use crate::{
    entry::{Body, Entry, Head, Sink, Values},
    fault::Result,
    pattern::Template,
    pgp::{Writer, read_keys},
    setting::{AtKey, List, Mistake},
};

/// Encrypts each entry with OpenPGP, signs it, or both.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Encrypt")]
pub struct Settings {
    /// Files of public keys. Each key in them can decrypt the message.
    recipients: Option<List>,
    /// The file of a secret key that signs the message.
    sign_with: Option<List>,
    /// Unlocks the key of `sign-with`.
    passphrase: Option<String>,
    /// Whether the message is written as text.
    armor: bool,
    /// Template of the path of the message. By default `${entry_path}.pgp`, or `.asc` with `armor`.
    name: Option<String>,
}

struct Encrypt {
    recipients: Vec<PathBuf>,
    sign_with: Vec<PathBuf>,
    passphrase: String,
    is_armored: bool,
    name: Template,
}

impl Op for Settings {
    fn compile(self, scope: &mut Scope<'_>) -> Result<Part, Mistake> {
        if self.sign_with.is_none() && self.passphrase.is_some() {
            let hint = "set `sign-with`; to encrypt with a password, use `pack` with `password`";
            return Err(Mistake::new("there is no key for it to unlock")
                .hint(hint)
                .key("passphrase"));
        }
        if self.recipients.is_none() && self.sign_with.is_none() {
            let hint = "set `recipients`, `sign-with` or both";
            return Err(Mistake::new("`encrypt` has no key").hint(hint).key("op"));
        }
        let default = if self.armor { "${entry_path}.asc" } else { "${entry_path}.pgp" };
        Ok(Part::Files(Box::new(Encrypt {
            recipients: scope.key_files(self.recipients).at("recipients")?,
            sign_with: scope.key_files(self.sign_with).at("sign-with")?,
            passphrase: scope
                .secrets
                .expand(&self.passphrase.unwrap_or_default())
                .at("passphrase")?,
            is_armored: self.armor,
            name: Template::parse_name(self.name.as_deref(), default, &scope.reach).at("name")?,
        })))
    }
}

impl Encrypt {
    /// The files are read for each run, so a renewed key needs no reload.
    fn writer(&self) -> Result<Writer> {
        let (recipients, signers) = (read_keys(&self.recipients)?, read_keys(&self.sign_with)?);
        Writer::new(&recipients, &signers, &self.passphrase, self.is_armored)
    }
}

impl Step for Encrypt {
    fn start<'r>(&'r self, run: &'r dyn Context) -> Box<dyn Stage + 'r> {
        Box::new(Encrypting { step: self, run, writer: None })
    }

    fn check_keys(&self) -> Result<Vec<String>> {
        Ok(self.writer()?.warnings)
    }
}

struct Encrypting<'r> {
    step: &'r Encrypt,
    run: &'r dyn Context,
    /// Made for the first entry.
    writer: Option<Writer>,
}

impl Stage for Encrypting<'_> {
    fn put(&mut self, Entry { head, body }: Entry<'_>, next: &mut dyn Sink) -> Result<()> {
        let Self { step, run, .. } = *self;
        let writer = self.writer.take().map_or_else(|| step.writer(), Ok)?;
        let writer = self.writer.insert(writer);
        let path = step.name.path(&Values::new(run.values(), &head))?;
        let mut message = run.spool()?;
        writer.write(&mut body.reader()?, &mut message)?;
        for warning in &writer.warnings {
            run.note(&head, warning);
        }
        let head = Head { size: Some(message.len()), ..head.child(0, path) };
        next.put(Entry { head, body: Body::Spool(message) })
    }
}
