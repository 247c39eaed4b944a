//! Keeps a value from being taken for code by whatever opens the file.

/// Which values of a CSV file get a leading `'`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Formulas {
    Keep,
    /// Those that a spreadsheet would run.
    EscapeRunnable,
    /// All that begin as a formula does, except signed numbers.
    EscapeAll,
}

/// The language of a text file, into whose strings or markup values are put.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Plain,
    Markup,
    Json,
    Sql,
}

impl Formulas {
    /// Whether a value that begins with this byte needs a closer look.
    #[inline]
    pub fn may_begin_with(byte: u8) -> bool {
        matches!(byte, b'=' | b'+' | b'-' | b'@' | b' ' | b'\t' | b'\r' | b'\n')
    }

    pub fn escapes(self, value: &str) -> bool {
        value.bytes().next().is_some_and(Self::may_begin_with)
            && match self {
                Self::Keep => false,
                Self::EscapeRunnable => is_runnable(value),
                Self::EscapeAll => begins_as_formula(value),
            }
    }
}

fn begins_as_formula(value: &str) -> bool {
    let is_number = |digits: &str| {
        digits.starts_with(|char: char| char.is_ascii_digit())
            && digits.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b','))
    };
    let value = value.trim_start_matches(' ');
    match value.strip_prefix(['+', '-']) {
        Some(rest) => !is_number(rest),
        None => value.starts_with(['=', '@', '\t', '\r', '\n']),
    }
}

/// Telephone numbers, dashes, handles and Excel's `="007"` begin like formulas and run nothing.
fn is_runnable(value: &str) -> bool {
    let Some((first, rest)) = value.trim_ascii_start().split_at_checked(1) else { return false };
    match first {
        "=" => {
            let literal = rest.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
            literal.is_none_or(|text| text.contains('"')) && !rest.trim_matches('=').is_empty()
        }
        "@" => calls_function(rest) || links_elsewhere(rest),
        "+" | "-" => calls_function(rest) || links_elsewhere(rest) || is_arithmetic(rest),
        _ => false,
    }
}

fn is_in_word(char: char) -> bool {
    char.is_alphanumeric() || matches!(char, '_' | '.' | '$')
}

/// `SUM(A1)` or `SUM (A1)`, but not the prose of `see below (page 2)`.
fn calls_function(text: &str) -> bool {
    text.match_indices('(').any(|(at, _)| {
        let named = text[..at].trim_end();
        let before = named.trim_end_matches(is_in_word);
        let is_prose = named.len() < at && before.trim_end().ends_with(char::is_alphabetic);
        named[before.len()..].contains(char::is_alphabetic) && !is_prose
    })
}

/// `cmd|x!A1` starts a program, and `Sheet!A1` reads another sheet or file.
fn links_elsewhere(text: &str) -> bool {
    let mut behind_marks = text.split('!').skip(1);
    behind_marks
        .any(|behind| behind.starts_with(|char: char| char.is_alphanumeric() || char == '$'))
        || text.contains('|') && text.contains('!')
}

/// `2+3` or `A1`. A `-` or `/` between numbers is no sign of it, since telephone numbers have them.
fn is_arithmetic(text: &str) -> bool {
    let is_cell = |word: &str| {
        let column = word.trim_end_matches(|char: char| char.is_ascii_digit());
        let letters = column.trim_matches('$');
        column.len() < word.len()
            && (1..=3).contains(&letters.len())
            && letters.bytes().all(|byte| byte.is_ascii_alphabetic())
    };
    let words = text.split(|char| !is_in_word(char));
    let mut names = words.filter(|word| word.contains(char::is_alphabetic)).peekable();
    match names.peek() {
        Some(_) => names.all(is_cell),
        None => text.contains(['+', '*', '^', '&']) && text.contains(char::is_numeric),
    }
}

impl Language {
    pub fn of_extension(extension: &str) -> Self {
        match extension.to_ascii_lowercase().as_str() {
            "html" | "htm" | "xhtml" | "xml" | "svg" => Self::Markup,
            "json" | "jsonl" | "ndjson" => Self::Json,
            "sql" => Self::Sql,
            _ => Self::Plain,
        }
    }

    /// Escapes what `text` holds from `start` on.
    pub fn escape(self, text: &mut String, start: usize) {
        let value = &text[start..];
        let escaped = match self {
            Self::Markup if value.contains(['&', '<', '>', '"', '\'']) => {
                // HTML 4 has no `&apos;`.
                quick_xml::escape::escape(value).replace("&apos;", "&#39;")
            }
            Self::Json if value.contains(|char| matches!(char, '"' | '\\' | '\0'..' ')) => {
                let quoted = serde_json::Value::from(value).to_string();
                quoted[1..quoted.len() - 1].to_owned()
            }
            Self::Sql if value.contains('\'') => value.replace('\'', "''"),
            _ => return,
        };
        text.replace_range(start.., &escaped);
    }
}
