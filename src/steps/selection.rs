//! Which entries a step takes: the keys that `unpack` and `filter` share.

use std::io::Read;

use regex::Regex;

use super::{Context, Scope};
use crate::{
    entry::{Body, Entry, Head, Kind, Sink},
    fault::Result,
    pattern::{EntryGlobs, RelPath},
    setting::{AtKey, List, Mistake, Size},
};

/// As typed.
pub struct Keys {
    pub entry_selector: List,
    pub entry_exclude: List,
    pub entry_regex: Option<String>,
    pub max_entry_size: Option<Size>,
}

pub struct Selection {
    selector: EntryGlobs,
    exclude: EntryGlobs,
    regex: Option<Regex>,
    max_size: Option<Size>,
}

impl Selection {
    pub fn compile(keys: Keys, scope: &mut Scope<'_>) -> Result<Self, Mistake> {
        let regex = keys.entry_regex.as_deref().map(Regex::new).transpose().map_err(|error| {
            // The lines before the last draw the expression and a caret.
            let error = error.to_string();
            let cause = error.rsplit("error: ").next().unwrap_or_default();
            Mistake::new(format!("bad regular expression: {cause}"))
                .hint("for a glob such as \"*.csv\", use `entry-selector`")
        });
        let selection = Self {
            selector: EntryGlobs::configured(&keys.entry_selector.0, scope.case_sensitive)
                .at("entry-selector")?,
            exclude: EntryGlobs::excluding(&keys.entry_exclude.0, scope.case_sensitive)
                .at("entry-exclude")?,
            regex: regex.at("entry-regex")?,
            max_size: keys.max_entry_size,
        };
        let groups = match selection.grouping_regex() {
            Some(regex) => regex.captures_len() - 1,
            None => selection.selector.group_count(),
        };
        scope.reach.entry_groups = scope.reach.entry_groups.max(groups);
        Ok(selection)
    }

    /// With both keys, the groups are the regex's if it has any.
    fn grouping_regex(&self) -> Option<&Regex> {
        self.regex.as_ref().filter(|regex| regex.captures_len() > 1 || self.selector.is_empty())
    }

    pub fn takes(&self, path: &RelPath) -> bool {
        (self.selector.is_empty() || self.selector.is_match(path.as_str()))
            && !self.exclude.is_match(path.as_str())
            && self.regex.as_ref().is_none_or(|regex| regex.is_match(path.name()))
    }

    /// Gives a head the groups of its path. Without any, it keeps those that it has.
    pub fn set_groups(&self, head: &mut Head) {
        let groups = match self.grouping_regex() {
            Some(regex) => regex.captures(head.path.name()).map(|found| {
                found.iter().map(|group| group.map_or("", |g| g.as_str()).to_owned()).collect()
            }),
            None => self.selector.groups(head.path.as_str()),
        };
        if let Some(groups) = groups.filter(|new| new.len() > 1 || head.groups.len() <= 1) {
            head.groups = groups;
        }
    }

    pub fn fits(&self, size: u64) -> bool {
        self.max_size.is_none_or(|most| size <= most.0)
    }

    /// Lists the entry as skipped if its size is known and too large.
    pub fn skips(&self, head: &Head, run: &dyn Context) -> bool {
        let most = self.max_size.filter(|most| head.kind == Kind::File && head.size > Some(most.0));
        most.inspect(|most| skip_large(head, *most, run)).is_some()
    }

    /// Sends an entry on unless it is too large, and tells whether it did. One of unknown size is
    /// spooled to find out.
    pub fn pass(&self, entry: Entry<'_>, run: &dyn Context, next: &mut dyn Sink) -> Result<bool> {
        let Entry { mut head, mut body } = entry;
        if let (Some(most), None, Kind::File) = (self.max_size, head.size, &head.kind) {
            let mut spool = run.spool()?;
            let mut start = body.reader()?.take(most.0.saturating_add(1));
            let size = Body::Stream(&mut start).write_to(&mut spool)?;
            if size > most.0 {
                skip_large(&head, most, run);
                return Ok(false);
            }
            (head.size, body) = (Some(size), Body::Spool(spool));
        }
        if self.skips(&head, run) {
            return Ok(false);
        }
        next.put(Entry { head, body }).map(|()| true)
    }
}

fn skip_large(head: &Head, most: Size, run: &dyn Context) {
    run.skip(head, &format!("larger than `max-entry-size` ({most})"));
}
