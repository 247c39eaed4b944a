//! Passwords, tokens and URLs: where they are read from, and how they are kept from programs.

use std::{
    collections::BTreeSet,
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use percent_encoding::percent_decode_str;

use super::{Mistake, env, fill};

/// Where systemd puts the files of `LoadCredential=`.
const CREDENTIALS: &str = "CREDENTIALS_DIRECTORY";
/// Programs need these, and they are no secret even as part of a URL.
const PUBLIC: [&str; 7] = ["HOME", "HOSTNAME", "LANG", "LOGNAME", "PATH", "TZ", "USER"];
/// Masking a shorter value would make every message unreadable.
const SHORTEST: usize = 3;
/// It does for a password as well as for the URL of a database.
const STAND_IN: &str = "postgres://unknown@unknown.invalid/unknown";

/// Reads the settings that hold a secret.
///
/// Every password, token and URL of the configuration goes through [`Self::expand`]. That is how
/// [`hidden_variables`] and [`mask`] know what a program must not inherit and what a message must
/// not quote.
#[derive(Clone, Debug, Default)]
pub struct Secrets {
    /// `secrets-dir`.
    folder: PathBuf,
    read: Arc<Mutex<BTreeSet<PathBuf>>>,
    is_optional: bool,
}

/// What all configurations that this process has loaded hold as secrets. It belongs to the process,
/// as the environment does, and it outlives a reload because runs of the old rules do.
struct Known {
    variables: BTreeSet<String>,
    values: BTreeSet<String>,
}

static KNOWN: Mutex<Known> =
    Mutex::new(Known { variables: BTreeSet::new(), values: BTreeSet::new() });

impl Secrets {
    pub fn new(folder: PathBuf) -> Self {
        // The PostgreSQL client reads this variable without a setting that names it.
        if let Ok(password) = env("PGPASSWORD") {
            remember(&password);
        }
        Self { folder, read: Arc::default(), is_optional: false }
    }

    /// For settings that are compiled and never used: a secret that cannot be read gets a stand-in.
    pub fn optional(&self) -> Self {
        Self { is_optional: true, ..self.clone() }
    }

    /// The files that secrets have been read from.
    pub fn files(&self) -> BTreeSet<PathBuf> {
        self.read.lock().clone()
    }

    /// Fills in `${env:NAME}`, `${secret:NAME}` and `$$` in a password, a token or a URL.
    pub fn expand(&self, typed: &str) -> Result<String, Mistake> {
        let text = fill(typed, |kind, name| match kind {
            "env" => secret_variable(name).map(Some),
            "secret" => self.read(name).map(Some),
            _ => Ok(None),
        });
        let text =
            text.or_else(
                |mistake| if self.is_optional { Ok(STAND_IN.to_owned()) } else { Err(mistake) },
            )?;
        remember(&text);
        Ok(text)
    }

    /// The value of `${secret:NAME}`.
    pub fn read(&self, name: &str) -> Result<String, Mistake> {
        if matches!(name, "" | "." | "..") || name.contains('/') {
            let mistake = Mistake::new(format!("`{name}` cannot be the name of a secret"));
            return Err(mistake.hint("give the name of a file in `secrets-dir`, without a folder"));
        }
        let credentials = std::env::var_os(CREDENTIALS).filter(|folder| !folder.is_empty());
        let credential = credentials.map(|folder| Path::new(&folder).join(name));
        let file =
            credential.filter(|file| file.exists()).unwrap_or_else(|| self.folder.join(name));
        let text = read_text(&file).map_err(|error| {
            let file = file.display();
            Mistake::new(format!("cannot read the secret `{name}` from {file}: {error}")).hint(
                "put it there, for the user that runs dropwright to read; under systemd, \
                 `LoadCredential=` also provides it",
            )
        })?;
        self.read.lock().insert(file);
        let line = text.strip_suffix('\n').map(|line| line.strip_suffix('\r').unwrap_or(line));
        let value = line.unwrap_or(&text);
        remember(value);
        Ok(value.to_owned())
    }
}

/// A small file that a person has saved: UTF-8, or UTF-16 with a byte order mark.
pub fn read_text(file: &Path) -> std::io::Result<String> {
    let bytes = std::fs::read(file)?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(std::io::Error::new(ErrorKind::InvalidData, "it is neither UTF-8 nor UTF-16")),
    }
}

fn secret_variable(name: &str) -> Result<String, Mistake> {
    let value = env(name)?;
    if !PUBLIC.contains(&name) {
        KNOWN.lock().variables.insert(name.to_owned());
        remember(&value);
    }
    Ok(value)
}

/// Also remembers the parts that a program may print alone: each line, and the password of a URL.
fn remember(value: &str) {
    let url = url::Url::parse(value).ok();
    let password = url.as_ref().and_then(url::Url::password).unwrap_or_default();
    let decoded = percent_decode_str(password).decode_utf8_lossy();
    let parts = value.lines().map(str::trim).chain([password, &decoded]);
    KNOWN.lock().values.extend(parts.filter(|part| part.len() >= SHORTEST).map(str::to_owned));
}

/// The environment variables that no program inherits.
pub fn hidden_variables() -> Vec<String> {
    let always = ["PGPASSWORD", CREDENTIALS].map(str::to_owned);
    KNOWN.lock().variables.iter().cloned().chain(always).collect()
}

/// The length of the longest text that [`mask`] looks for.
pub fn longest() -> usize {
    KNOWN.lock().values.iter().map(String::len).max().unwrap_or(0)
}

/// What a program printed, from the offset `start` on, with `***` for each secret. The bytes before
/// `start` serve to find a secret that begins there.
pub fn mask(printed: &[u8], start: usize) -> String {
    let mut is_secret = vec![false; printed.len()];
    for value in &KNOWN.lock().values {
        for at in memchr::memmem::find_iter(printed, value) {
            is_secret[at..at + value.len()].fill(true);
        }
    }
    let mut shown = Vec::new();
    for at in start..printed.len() {
        if !is_secret[at] {
            shown.push(printed[at]);
        } else if at == start || !is_secret[at - 1] {
            shown.extend(b"***");
        }
    }
    String::from_utf8_lossy(&shown).into_owned()
}
