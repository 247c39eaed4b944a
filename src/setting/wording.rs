//! Serde's messages, put into the words of someone who writes TOML and has never seen Rust.

use super::Mistake;

/// `key` is the key whose value is at fault, and `siblings` are further valid keys.
///
/// Serde lists the valid words only in its message: "unknown field `a`, expected one of `b`, `c`".
pub fn reword(message: &str, key: Option<&str>, siblings: &[&str]) -> Mistake {
    let mut words = message.split('`').skip(1).step_by(2);
    let word = words.next().unwrap_or_default();
    let subject = key.map_or("this value".to_owned(), |key| format!("`{key}`"));
    let expected = message.rsplit_once(", expected ").filter(|_| message.starts_with("invalid "));
    if message.starts_with("unknown field") {
        let mistake = Mistake::unknown("key", word, words.chain(siblings.iter().copied()));
        Mistake { unknown_key: Some(word.to_owned()), ..mistake }
    } else if message.starts_with("unknown variant") {
        Mistake::unknown("value", word, words)
    } else if message.starts_with("missing field") {
        Mistake::new(format!("the key `{word}` is missing"))
    } else if let Some((_, expected)) = expected {
        // Without the value, which may be a password.
        Mistake::new(format!("{subject} must be {}", plain(expected)))
    } else if message.starts_with("wanted ") {
        Mistake::new(format!("{subject} must be a word in quotes"))
    } else {
        Mistake::new(format!("{subject}: {message}"))
    }
}

fn plain(expected: &str) -> &str {
    match expected {
        "a boolean" => "`true` or `false`, without quotes",
        "a string" => "a text in quotes",
        "a sequence" => "a list",
        "u8" => "a whole number from 0 to 255",
        "u16" | "u32" | "u64" | "usize" => "a whole number from 0, without quotes",
        "i32" | "i64" => "a whole number, without quotes",
        "a nonzero u16" => "a whole number from 1 to 65535, without quotes",
        _ if expected.starts_with("a nonzero") => "a whole number from 1, without quotes",
        _ if expected.starts_with("struct ") || expected == "a map" => "a table",
        _ => expected,
    }
}
