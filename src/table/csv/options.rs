//! What a rule says about its CSV files.

use regex::bytes::Regex;

use super::dialect::Dialect;
use crate::{
    setting::AutoOr,
    table::{Charset, Layout},
};

#[derive(Clone, Debug)]
pub struct Options {
    /// With an empty separator if that is to be detected.
    pub dialect: Dialect,
    /// Whether `'` may turn out to be the quote.
    pub detects_quote: bool,
    /// Whether `\` may turn out to be the escape character.
    pub detects_escape: bool,
    pub charset: Charset,
    pub layout: Layout,
    pub starts_at: Option<Regex>,
    pub ends_at: Option<Regex>,
    /// `missing-columns = "fail"` or `"null"`. `None` if the key is not set.
    pub refuses_missing: Option<bool>,
    pub pace: Pace,
}

/// How the work is cut up. Tests vary it, to show that the shortcuts change no result.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub sample: usize,
    pub chunk: usize,
    pub is_parallel: bool,
    pub is_quick: bool,
}

impl Default for Pace {
    fn default() -> Self {
        Self { sample: 64 << 10, chunk: 512 << 10, is_parallel: true, is_quick: true }
    }
}

impl Options {
    pub(super) fn finds_titles(&self) -> bool {
        let layout = &self.layout;
        layout.header_rows > 0 && layout.skip_lines == AutoOr::Auto && self.starts_at.is_none()
    }

    /// The first line of `rest` without its end, if `ends-at` is found in it.
    #[inline]
    pub(super) fn trailer<'a>(&self, rest: &'a [u8], last: bool) -> Option<&'a [u8]> {
        let pattern = self.ends_at.as_ref()?;
        let (length, _) = self.dialect.line_end.first_line(rest, last)?;
        Some(&rest[..length]).filter(|line| pattern.is_match(line))
    }
}
