//! Globs whose wildcards are numbered groups, as in `${input_1}`. Each is translated to a regular
//! expression, and the `regex` crate does the matching.

use std::{
    borrow::Cow,
    iter::Peekable,
    path::{Path, PathBuf},
    str::Chars,
};

use regex::{Regex, RegexBuilder};
use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::{RelPath, whole_name};
use crate::setting::Mistake;

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// A glob of a rule's `input`, split into the input folder and the pattern below it.
#[derive(Clone, Debug)]
pub struct InputGlob {
    pub folder: PathBuf,
    /// The part below the folder, as typed.
    pub pattern: String,
    /// The pattern ends in `/`, so it matches folders instead of files.
    pub takes_folders: bool,
    regex: Regex,
    /// One for each folder level of the pattern before its first `**`.
    levels: Vec<Regex>,
    unbounded: bool,
}

/// Globs on entry paths, where `*` also crosses folders.
#[derive(Clone, Debug, Default)]
pub struct EntryGlobs(Vec<EntryGlob>);

#[derive(Clone, Debug)]
struct EntryGlob {
    regex: Regex,
    also_on_name: bool,
}

impl InputGlob {
    /// `base` is the folder that a relative glob starts from. A folder with no wildcard, such as
    /// `inbox/`, takes every file there.
    pub fn new(glob: &str, base: &Path, case_sensitive: bool) -> Result<Self, Mistake> {
        let literal = &glob[..glob.find(WILDCARDS).unwrap_or(glob.len())];
        let (folder, pattern) = glob.split_at(literal.rfind('/').map_or(0, |slash| slash + 1));
        let typed = if pattern.is_empty() { "*" } else { pattern };
        let pattern = typed.strip_suffix('/').unwrap_or(typed);
        if glob.is_empty() || pattern.split('/').any(|name| matches!(name, "" | "." | "..")) {
            return Err(Mistake::new(format!("the glob `{glob}` can match no file"))
                .hint("end it in a file name or a wildcard, as in \"inbox/*.zip\""));
        }
        let folders = pattern.rsplit_once('/').map_or("", |(folders, _)| folders);
        // A `/` inside braces or brackets does not part levels, so such a glob may match at any depth.
        let levels: Option<Vec<Regex>> = folders
            .split_terminator('/')
            .take_while(|name| !name.contains("**"))
            .map(|name| compile(name, false, case_sensitive).ok())
            .collect();
        Ok(Self {
            folder: super::path_template::absolute(base, Path::new(folder)),
            regex: compile(pattern, false, case_sensitive)?,
            unbounded: pattern.contains("**") || levels.is_none(),
            levels: levels.unwrap_or_default(),
            pattern: typed.to_owned(),
            takes_folders: typed.ends_with('/'),
        })
    }

    pub fn is_match(&self, path: &RelPath) -> bool {
        self.regex.is_match(&composed(path.as_str()))
    }

    /// Whether the file is a numbered part of an archive whose name matches: `*.7z` and `a.7z.001`.
    pub fn matches_set_of(&self, path: &RelPath) -> bool {
        whole_name(path.as_str()).is_some_and(|set| self.regex.is_match(&composed(set)))
    }

    /// The groups, from group 0, if the path or the name of its set matches. They keep the path's own
    /// accents where they can, since a marker that is named after one has those too.
    pub fn groups(&self, path: &RelPath) -> Option<Vec<String>> {
        let of = |path| groups(&self.regex, path).or_else(|| groups(&self.regex, &composed(path)));
        of(path.as_str()).or_else(|| of(whole_name(path.as_str())?))
    }

    pub fn group_count(&self) -> usize {
        self.regex.captures_len() - 1
    }

    /// Whether a match can lie somewhere below this subfolder.
    pub fn reaches_into(&self, folder: &RelPath) -> bool {
        folder.names().enumerate().all(|(depth, name)| match self.levels.get(depth) {
            Some(level) => level.is_match(&composed(name)),
            None => self.unbounded,
        })
    }

    /// Two unlike paths that the pattern is likely to match.
    pub fn examples(&self) -> [String; 2] {
        [self.example("x/x", 'x', false), self.example("q7", '7', true)]
    }

    fn example(&self, any_path: &str, any_char: char, takes_last: bool) -> String {
        let mut example = String::new();
        let mut chars = self.pattern.chars().peekable();
        while let Some(char) = chars.next() {
            match char {
                '*' if chars.next_if_eq(&'*').is_some() => example.push_str(any_path),
                '*' if takes_last => example.extend([any_char; 3]),
                '*' | '?' => example.push(any_char),
                '[' | '{' => {
                    let inside: String =
                        chars.by_ref().take_while(|c| !matches!(c, ']' | '}')).collect();
                    let choices = inside.split(if char == '[' { "" } else { "," });
                    let mut choices = choices.filter(|choice| !choice.is_empty());
                    example.extend(if takes_last { choices.last() } else { choices.next() });
                }
                other => example.push(other),
            }
        }
        example.extend(self.takes_folders.then_some(any_char));
        example
    }
}

impl EntryGlobs {
    /// Globs of the configuration, which may hold `${env:NAME}`.
    pub fn configured(globs: &[String], case_sensitive: bool) -> Result<Self, Mistake> {
        let filled: Vec<String> = globs
            .iter()
            .map(|glob| {
                if glob.contains("${env:") {
                    super::typed::with_env(glob)
                } else {
                    Ok(glob.clone())
                }
            })
            .collect::<Result<_, _>>()?;
        Self::new(&filled, case_sensitive)
    }

    pub fn new(globs: &[String], case_sensitive: bool) -> Result<Self, Mistake> {
        let one = |glob: &String| {
            let rooted = glob.trim_start_matches("./").trim_start_matches('/');
            // `docs/` means what is in it.
            let full = if rooted.ends_with('/') { format!("{rooted}*") } else { rooted.to_owned() };
            let regex = compile(&full, true, case_sensitive)?;
            Ok(EntryGlob { regex, also_on_name: !glob.contains('/') })
        };
        globs.iter().map(one).collect::<Result<_, _>>().map(Self)
    }

    /// Globs that leave entries out. As in a `.gitignore`, `Sample/` is that folder at any depth.
    pub fn excluding(globs: &[String], case_sensitive: bool) -> Result<Self, Mistake> {
        let at_any_depth = |glob: &String| match glob.split_once('/') {
            Some((name, "")) if !matches!(name, "" | ".") => format!("**/{glob}"),
            _ => glob.clone(),
        };
        Self::configured(&globs.iter().map(at_any_depth).collect::<Vec<_>>(), case_sensitive)
    }

    /// Globs on whole values, such as those of a column, where `/` means nothing.
    pub fn on_values(globs: &[String], case_sensitive: bool) -> Result<Self, Mistake> {
        let one = |glob: &String| {
            Ok(EntryGlob { regex: compile(glob, true, case_sensitive)?, also_on_name: false })
        };
        globs.iter().map(one).collect::<Result<_, _>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_match(&self, path: &str) -> bool {
        self.find(path, |regex, text| regex.is_match(text).then_some(())).is_some()
    }

    /// The groups, from group 0, of the first glob that matches.
    pub fn groups(&self, path: &str) -> Option<Vec<String>> {
        self.find(path, groups)
    }

    pub fn group_count(&self) -> usize {
        self.0.iter().map(|glob| glob.regex.captures_len() - 1).max().unwrap_or(0)
    }

    fn find<T>(&self, path: &str, test: impl Fn(&Regex, &str) -> Option<T>) -> Option<T> {
        if self.is_empty() {
            return None;
        }
        let path = composed(path);
        let name = path.rsplit_once('/').map(|(_, name)| name);
        self.0.iter().find_map(|glob| {
            test(&glob.regex, &path)
                .or_else(|| test(&glob.regex, name.filter(|_| glob.also_on_name)?))
        })
    }
}

fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc(text) { text.into() } else { text.nfc().collect() }
}

fn groups(regex: &Regex, text: &str) -> Option<Vec<String>> {
    let found = regex.captures(text)?;
    Some(found.iter().map(|group| group.map_or("", |group| group.as_str()).to_owned()).collect())
}

fn compile(glob: &str, star_crosses: bool, case_sensitive: bool) -> Result<Regex, Mistake> {
    let bad = |why: &str| Mistake::new(format!("bad glob `{glob}`: {why}"));
    let source = translate(&composed(glob), star_crosses).map_err(|why| {
        bad(why).hint("to match a special character itself, put it in brackets, as in `[{]`")
    })?;
    RegexBuilder::new(&source)
        .case_insensitive(!case_sensitive)
        .dot_matches_new_line(true)
        .build()
        .map_err(|_| bad("it is too large or nested too deeply"))
}

fn translate(glob: &str, star_crosses: bool) -> Result<String, &'static str> {
    let any = if star_crosses { "." } else { "[^/]" };
    let mut regex = String::from("^");
    let mut chars = glob.chars().peekable();
    let mut open_braces = 0;
    let mut at_name_start = true;
    while let Some(char) = chars.next() {
        let starts_name = std::mem::replace(&mut at_name_start, char == '/');
        match char {
            '*' if chars.next_if_eq(&'*').is_some() => {
                // `**/` also matches no folder at all.
                at_name_start = starts_name && chars.next_if_eq(&'/').is_some();
                regex.push_str(if at_name_start { "(?:(.*)/)?" } else { "(.*)" });
            }
            '*' => regex.push_str(&format!("({any}*)")),
            '?' => regex.push_str(&format!("({any})")),
            '[' => regex.push_str(&class(&mut chars, star_crosses)?),
            '{' => {
                open_braces += 1;
                regex.push('(');
            }
            ',' if open_braces > 0 => regex.push('|'),
            '}' if open_braces > 0 => {
                open_braces -= 1;
                regex.push(')');
            }
            '\\' => regex.push_str(&literal(chars.next().ok_or("it ends in `\\`")?)),
            other => regex.push_str(&literal(other)),
        }
    }
    if open_braces > 0 {
        return Err("a `{` is never closed");
    }
    Ok(regex + "$")
}

/// Translates what follows a `[`.
fn class(chars: &mut Peekable<Chars<'_>>, star_crosses: bool) -> Result<String, &'static str> {
    const UNCLOSED: &str = "a `[` is never closed";
    let negated = chars.next_if(|char| matches!(char, '!' | '^')).is_some();
    let mut members = String::new();
    loop {
        let low = chars.next().ok_or(UNCLOSED)?;
        if low == ']' && !members.is_empty() {
            break;
        }
        members.push_str(&literal(low));
        let mut ahead = chars.clone();
        if let (Some('-'), Some(high)) = (ahead.next(), ahead.next())
            && high != ']'
        {
            if high < low {
                return Err("a range runs backwards");
            }
            members.push_str(&format!("-{}", literal(high)));
            *chars = ahead;
        }
    }
    Ok(match (negated, star_crosses) {
        (false, _) => format!("([{members}])"),
        (true, true) => format!("([^{members}])"),
        (true, false) => format!("([^/{members}])"),
    })
}

fn literal(char: char) -> String {
    regex::escape(char.encode_utf8(&mut [0; 4]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(glob: &str, path: &str) -> Option<Vec<String>> {
        EntryGlobs::new(&[glob.into()], false).unwrap().groups(path).map(|all| all[1..].to_vec())
    }

    #[test]
    fn each_wildcard_is_a_group() {
        assert_eq!(entry("top/*", "top/a/b.txt").unwrap(), ["a/b.txt"]);
        assert_eq!(entry("?[a-c]*.{csv,txt}", "XBz.TXT").unwrap(), ["X", "B", "z", "TXT"]);
        assert_eq!(entry("a/**/b", "a/b").unwrap(), [""]);
        assert_eq!(entry("b[!x]", "deep/down/by").unwrap(), ["y"]);
        assert_eq!(entry("a/b", "x/a/b"), None);
        assert!(entry("M\u{fc}ller", "Mu\u{308}ller").is_some());
    }

    #[test]
    fn an_input_star_stays_within_one_name() {
        let glob = InputGlob::new("in/box/a*/*.zip", Path::new("/etc"), false).unwrap();
        let path = |text| RelPath::new(text).unwrap();
        assert_eq!(glob.folder, Path::new("/etc/in/box"));
        assert!(glob.is_match(&path("acme/Q.ZIP")) && !glob.is_match(&path("acme/old/q.zip")));
        assert!(glob.reaches_into(&path("acme")));
        assert!(!glob.reaches_into(&path("beta")) && !glob.reaches_into(&path("acme/old")));
    }
}
