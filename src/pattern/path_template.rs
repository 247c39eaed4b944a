//! The template of a place on disk, split into its root and the path that varies below it.

use std::path::{Component, Path, PathBuf};

use super::{Level, Lookup, Reach, RelPath, Template, Variable, template::Piece};
use crate::{fault::Result, fs::url, setting::Mistake};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathTemplate {
    /// The folders before the first variable; `None` if it begins with `${input_dir}`.
    fixed: Option<PathBuf>,
    /// `..` typed right behind `${input_dir}`.
    ups: usize,
    /// Further folders, up to the one in which the first entry, archive or column variable stands.
    root: Template,
    below: Template,
}

impl PathTemplate {
    /// `base` is the folder that a relative template starts from. A template that ends in `/` gets
    /// `append` as its last part; without one, it is a mistake.
    pub fn parse(
        text: &str,
        base: &Path,
        reach: &Reach,
        append: Option<Variable>,
    ) -> Result<Self, Mistake> {
        let mut pieces = Template::parse_for_path(text, reach)?.pieces;
        let names_folder = match pieces.last() {
            Some(Piece::Text(text)) => matches!(text.rsplit('/').next(), Some("" | "." | "..")),
            Some(Piece::Variable(variable)) => *variable == Variable::InputDir,
            None => return Err(Mistake::new("the path is empty")),
        };
        if names_folder {
            let no_name = || Mistake::new("this names a folder").hint("end it in a file name");
            let mut whole = Template { pieces };
            whole.push_text("/");
            whole.pieces.push(Piece::Variable(append.ok_or_else(no_name)?));
            pieces = whole.pieces;
        }

        let at_input = pieces[0] == Piece::Variable(Variable::InputDir);
        if at_input {
            pieces.remove(0);
            if !matches!(pieces.first(), Some(Piece::Text(text)) if text.starts_with('/')) {
                let hint = "for a folder beside it, write \"${input_dir}/../out/\"";
                return Err(Mistake::new("a `/` must follow `${input_dir}`").hint(hint));
            }
        }
        let mut folders = String::new();
        if let Some(Piece::Text(text)) = pieces.first_mut() {
            let end = text.rfind('/').map_or(0, |slash| slash + 1);
            folders = text.drain(..end).collect();
        }
        let (mut root, below) = split_root(pieces);
        let mut ups = 0;
        if at_input {
            let mut names = folders.split('/').filter(|name| !matches!(*name, "" | ".")).peekable();
            while names.next_if_eq(&"..").is_some() {
                ups += 1;
            }
            root.pieces.insert(0, Piece::Text(names.flat_map(|name| [name, "/"]).collect()));
        }
        root.check_relative()?;
        below.check_relative()?;
        let fixed = (!at_input).then(|| absolute(base, Path::new(&folders)));
        Ok(Self { fixed, ups, root, below })
    }

    /// The folder that every result lies below, unless that is the input's own.
    pub fn fixed(&self) -> Option<&Path> {
        self.fixed.as_deref()
    }

    /// The one path that it gives, if it has no variable.
    pub fn as_file(&self) -> Option<PathBuf> {
        match (&self.root.pieces[..], &self.below.pieces[..]) {
            ([], [Piece::Text(name)]) => Some(self.fixed()?.join(name)),
            _ => None,
        }
    }

    /// Whether each of its paths lies in the root of `other`. Where that root has variables, this
    /// must begin with the same ones, and go on into a further folder.
    pub fn lies_in_root_of(&self, other: &Self) -> bool {
        let Some((own, others)) = self.fixed().zip(other.fixed()) else { return false };
        match (&self.root.pieces[..], &other.root.pieces[..]) {
            (_, []) => own.starts_with(others),
            (pieces, [start @ .., Piece::Text(end)]) => {
                let next = pieces.strip_prefix(start).and_then(<[Piece]>::first);
                let goes_on = |text: &str| {
                    let rest = text.strip_prefix(end.trim_end_matches('/'));
                    rest.is_some_and(|rest| {
                        rest.starts_with('/') && !rest.trim_matches('/').is_empty()
                    })
                };
                own == others && matches!(next, Some(Piece::Text(text)) if goes_on(text))
            }
            _ => false,
        }
    }

    pub fn level(&self) -> Level {
        self.root.level().max(self.below.level())
    }

    /// The folder that nothing is ever written outside of.
    pub fn root(&self, values: &dyn Lookup) -> Result<PathBuf> {
        let (start, folders) = self.root_parts(values)?;
        Ok(if folders.is_empty() { start.to_owned() } else { start.join(folders) })
    }

    /// The root, cut where its variables begin.
    pub fn root_parts<'a>(&'a self, values: &'a dyn Lookup) -> Result<(&'a Path, RelPath)> {
        let start = self.fixed.as_deref().unwrap_or_else(|| {
            values.input_dir().ancestors().nth(self.ups).unwrap_or(Path::new("/"))
        });
        Ok((start, self.root.folder(values)?))
    }

    pub fn below_root(&self, values: &dyn Lookup) -> Result<RelPath> {
        self.below.path(values)
    }

    pub fn path(&self, values: &dyn Lookup) -> Result<PathBuf> {
        Ok(self.root(values)?.join(self.below_root(values)?))
    }
}

/// Cuts at the last `/` before the first variable that changes within an input.
fn split_root(mut pieces: Vec<Piece>) -> (Template, Template) {
    let varies = |piece: &Piece| matches!(piece, Piece::Variable(v) if v.level() >= Level::Entry);
    let steady = pieces.iter().position(varies).unwrap_or(pieces.len());
    let cut = pieces[..steady].iter().enumerate().rev().find_map(|(index, piece)| match piece {
        Piece::Text(text) => text.rfind('/').map(|slash| (index, slash)),
        Piece::Variable(_) => None,
    });
    let Some((index, slash)) = cut else {
        return (Template::default(), Template { pieces });
    };
    let mut below = pieces.split_off(index + 1);
    if let Some(Piece::Text(text)) = pieces.last_mut() {
        below.insert(0, Piece::Text(text.split_off(slash + 1)));
    }
    (Template { pieces }, Template { pieces: below })
}

/// Joins a typed path to an absolute folder and resolves `.` and `..` by name, so that one place
/// has one spelling in the journal. A leading `~` is the home folder.
pub fn absolute(base: &Path, path: &Path) -> PathBuf {
    let at_home =
        path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    let whole = base.join(at_home.as_deref().unwrap_or(path));
    let server = url::server(&whole).unwrap_or(Path::new(""));
    let mut out = server.to_owned();
    for component in whole.components().skip(server.components().count()) {
        match component {
            Component::ParentDir => _ = out != server && out.pop(),
            other => out.push(other),
        }
    }
    out
}
