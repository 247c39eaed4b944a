//! Where entries go, and what happens to what is there already.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Locations, inside, names, style::TargetNames};
use crate::{
    fault::Result,
    pattern::{Level, Lookup, PathTemplate, Reach, RelPath, Template, Variable},
    setting::{AtKey, Mistake},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Overwrite {
    /// Replace it.
    Always,
    /// Keep it; the entry is skipped.
    Never,
    /// Replace it if the entry's mtime is later.
    IfNewer,
    /// Replace it if the content differs.
    IfChanged,
    /// Keep it; the new file is `a (1).csv`.
    Rename,
    /// Rename it to `a.csv.~1~` and publish.
    Backup,
    /// Fail the run before anything is published.
    Fail,
    /// Swap the whole target root for this run's output.
    ReplaceFolder,
    /// The key is not set: replace it, but set it aside first if it is a last copy.
    #[serde(skip)]
    Unset,
    /// Not a value of the key: an archive of `pack` with `append`, which holds all that the old one did.
    #[serde(skip)]
    Append,
}

#[derive(Clone, Debug)]
pub struct Target {
    pub template: PathTemplate,
    pub overwrite: Overwrite,
    /// The name and folder of the location, if it was given as `target-data-uri`.
    pub location: Option<Arc<(String, PathBuf)>>,
}

/// A path, and the root above it. Links are followed down to the root and never below.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Destination {
    pub root: PathBuf,
    pub below: RelPath,
}

impl Target {
    /// Compiles the keys `target` and `target-data-uri`, of which at most one may be given.
    pub fn compile(
        (target, uri): (Option<&str>, Option<&str>),
        overwrite: Overwrite,
        base: &Path,
        locations: &Locations,
        reach: &Reach,
    ) -> Result<Option<Self>, Mistake> {
        let append = Some(Variable::EntryPath);
        let (template, location) = match (target, uri) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => {
                let mistake = Mistake::new("`target` and `target-data-uri` are both given");
                return Err(mistake.hint("keep one of them").key("target-data-uri"));
            }
            (Some(text), None) => {
                let (text, start) = inside(text, base, locations).at("target")?;
                (PathTemplate::parse(&text, start, reach, append).at("target")?, None)
            }
            (None, Some(uri)) => {
                let (text, location) = locate(uri, locations, reach).at("target-data-uri")?;
                let template = PathTemplate::parse(&text, &location.1, reach, append);
                (template.at("target-data-uri")?, Some(Arc::new(location)))
            }
        };
        Ok(Some(Self { template, overwrite, location }))
    }

    /// The target root. `target-names` also holds for the folders that variables add to it.
    pub fn root(&self, values: &dyn Lookup, style: TargetNames) -> Result<PathBuf> {
        if style == TargetNames::AsIs {
            return self.template.root(values);
        }
        let (start, folders) = self.template.root_parts(values)?;
        Ok(names::for_windows(&folders)?
            .names()
            .fold(start.to_owned(), |path, name| path.join(name)))
    }
}

/// Splits `TEMPLATE@LOCATION`, and makes a template without entry variables a folder.
fn locate(
    uri: &str,
    locations: &Locations,
    reach: &Reach,
) -> Result<(String, (String, PathBuf)), Mistake> {
    let (text, name) = uri.rsplit_once('@').ok_or_else(|| {
        Mistake::new("the location is missing").hint("write it like \"${entry_path}@tmp\"")
    })?;
    let folder = locations
        .get(name)
        .ok_or_else(|| Mistake::unknown("location", name, locations.keys().map(String::as_str)))?;
    let slash = if text.is_empty() || Template::parse_path(text, reach)?.level() < Level::Entry {
        "/"
    } else {
        ""
    };
    Ok((format!("./{text}{slash}"), (name.to_owned(), folder.clone())))
}

impl Destination {
    pub fn of(template: &PathTemplate, values: &dyn Lookup) -> Result<Self> {
        Ok(Self { root: template.root(values)?, below: template.below_root(values)? })
    }

    pub fn path(&self) -> PathBuf {
        self.root.join(&self.below)
    }

    /// How many leading components of the path may be links.
    pub fn trusted(&self) -> usize {
        self.root.components().count()
    }
}
