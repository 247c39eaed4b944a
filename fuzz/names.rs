//! Globs, templates and the names of volumes. The bytes are a pattern, a line end and a name.

use std::path::{Component, Path};

use crate::{
    fault::Result,
    pattern::{
        EntryGlobs, InputGlob, Level, Lookup, PathTemplate, Reach, RelPath, Variable, logical,
    },
    volume::Volume,
};

pub fn any(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let Some((pattern, name)) = text.split_once('\n') else { return };
    volume(name);
    // Compiling a glob takes far longer than the rest, so templates are spared it.
    if pattern.contains('$') { template(pattern, name) } else { glob(pattern, name) }
}

/// The names that a set asks for are names of that set.
fn volume(name: &str) {
    let (stem, ending) = logical(name);
    assert!(name.starts_with(stem) && name.ends_with(ending));
    let Some(Volume { set, number }) = Volume::parse(name) else { return };
    let lead = Volume::parse(&set.lead_name()).unwrap();
    assert!(lead.leads() && lead.set == set);
    if let Some(gap) = set.gap(&[number]) {
        let gap = Volume::parse(&gap).unwrap();
        assert!(gap.set == set && gap.number != number);
    }
}

/// A match has as many groups as the glob promises, and the scan does not stop short of it.
fn glob(glob: &str, name: &str) {
    if let Ok(globs) = EntryGlobs::new(&[glob.to_owned()], false) {
        let groups = globs.groups(name).map(|groups| groups.len());
        assert_eq!(groups, globs.is_match(name).then(|| globs.group_count() + 1));
    }
    if let (Ok(glob), Ok(path)) = (InputGlob::new(glob, Path::new("/"), false), RelPath::new(name))
        && let Some(groups) = glob.groups(&path)
    {
        assert_eq!(groups.len(), glob.group_count() + 1);
        assert!(glob.reaches_into(&path.parent()));
    }
}

/// No value steers a path out of its root.
fn template(text: &str, value: &str) {
    let mut reach = Reach::new(Level::Record, 2);
    reach.entry_groups = 2;
    let template = PathTemplate::parse(text, Path::new("/base"), &reach, Some(Variable::EntryPath));
    let Ok(template) = template else { return };
    if let (Ok(root), Ok(path)) = (template.root(&Every(value)), template.path(&Every(value))) {
        assert!(path.starts_with(&root) && path != root);
        assert!(template.fixed().is_none_or(|fixed| root.starts_with(fixed)));
        assert!(path.components().all(|name| name != Component::ParentDir));
    }
}

/// One value for every variable.
struct Every<'a>(&'a str);

impl Lookup for Every<'_> {
    fn push(&self, _: &Variable, out: &mut String) -> Result<()> {
        out.push_str(self.0);
        Ok(())
    }

    fn input_dir(&self) -> &Path {
        Path::new("/in/box")
    }
}
