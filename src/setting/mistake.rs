//! Mistakes in the configuration, with their place and a remedy.

use std::ops::Range;

/// Something wrong in the configuration.
#[derive(Clone, Debug)]
pub struct Mistake {
    pub message: String,
    pub hint: Option<String>,
    pub place: Place,
    /// Set for an unknown key, which may be right for another table.
    pub unknown_key: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Place {
    Unknown,
    /// A key of the table that is being compiled.
    Key(&'static str),
    /// Bytes of the file.
    Bytes(Range<usize>),
}

impl std::fmt::Display for Mistake {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, "; {hint}"))
    }
}

impl Mistake {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None, place: Place::Unknown, unknown_key: None }
    }

    /// `kind` is what was looked for: `"key"`, `"step"`, `"variable"`.
    pub fn unknown<'a>(kind: &str, word: &str, valid: impl IntoIterator<Item = &'a str>) -> Self {
        let valid: Vec<&str> = valid.into_iter().collect();
        let mistake = Self::new(format!("unknown {kind} `{word}`"));
        match near_word(word, &valid) {
            Some(near) => mistake.hint(format!("did you mean `{near}`?")),
            None if valid.is_empty() => mistake,
            None => mistake.hint(format!("use one of `{}`", valid.join("`, `"))),
        }
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Says which key is at fault, unless that is known already.
    pub fn key(mut self, key: &'static str) -> Self {
        if matches!(self.place, Place::Unknown) {
            self.place = Place::Key(key);
        }
        self
    }

    pub fn bytes(mut self, bytes: Range<usize>) -> Self {
        self.place = Place::Bytes(bytes);
        self
    }
}

/// Says which key a failed piece of compiling belongs to.
pub trait AtKey<T> {
    fn at(self, key: &'static str) -> Result<T, Mistake>;
}

impl<T> AtKey<T> for Result<T, Mistake> {
    fn at(self, key: &'static str) -> Result<T, Mistake> {
        self.map_err(|mistake| mistake.key(key))
    }
}

/// The valid word that `typed` is a slip for: at most a third of its letters are wrong, or it is
/// a part of just one, as `timeout` is of `http-timeout`.
fn near_word<'a>(typed: &str, valid: &[&'a str]) -> Option<&'a str> {
    let plain = |word: &str| word.to_lowercase().replace('_', "-");
    let typed = plain(typed);
    let distance = |word: &&str| strsim::damerau_levenshtein(&typed, &plain(word));
    let most = (typed.chars().count() / 3).clamp(1, 3);
    let nearest = valid.iter().copied().min_by_key(distance).filter(|word| distance(word) <= most);
    let has_it = |word: &&str| format!("-{}-", plain(word)).contains(&format!("-{typed}-"));
    let mut wholes = valid.iter().copied().filter(has_it);
    nearest.or(wholes.next().filter(|_| wholes.next().is_none()))
}
