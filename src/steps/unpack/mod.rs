//! `unpack`: an archive in, its entries out.

mod contents;
mod paths;
mod route;

use std::slice;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use paths::Strip;
use route::Route;

use super::{
    Context, Op, Part, Scope, Stage, Step,
    password::Passwords,
    selection::{Keys, Selection},
};
use crate::{
    archive::read::{Format, Names},
    charset::Charset,
    entry::{Entry, Sink},
    fault::Result,
    pattern::{EntryGlobs, RelPath},
    setting::{AtKey, AutoOr, List, Mistake, Size},
};

const DEEPEST: u32 = 8;
const AUTO: &str = "auto";

/// Unpacks an archive or a compressed file.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// `auto` goes by content, and by the name's ending where content does not tell.
    #[schemars(schema_with = "format_schema")]
    format: String,
    /// Globs on the path in the archive, before `strip-components`. Only entries that match one are unpacked.
    entry_selector: List,
    /// Globs on the path in the archive. Entries that match one are left out.
    entry_exclude: List,
    /// A regular expression that must be found in the file name.
    entry_regex: Option<String>,
    /// How many leading folders to take off each path. `"auto"` takes off the top folder if all entries share one.
    #[schemars(extend("default" = 0))]
    strip_components: AutoOr,
    /// Globs on the paths after `strip-components`. Each must match an entry, or the run fails.
    require_entries: List,
    /// Larger entries are `skipped`.
    max_entry_size: Option<Size>,
    /// Passwords, tried in order. `${env:NAME}` is filled in.
    password: List,
    /// Template of a file with one password on each line.
    password_file: Option<String>,
    /// Above 1, archives inside are unpacked too, each into a folder of its logical name.
    #[schemars(range(min = 1, max = DEEPEST))]
    depth: u32,
    /// For names that are not UTF-8: a WHATWG label such as `shift_jis`, or an MS-DOS code page such as `cp850`. Without it they are read as `cp437`, unless that garbles them.
    name_encoding: Option<String>,
    /// `keep` recreates the symbolic links that stay inside the target root. Hard links always become files.
    #[schemars(extend("default" = "skip"))]
    links: Choice,
    /// Whether empty folders are recreated. Without this key, only a `pack` step gets them.
    empty_folders: Option<bool>,
    /// What becomes of `__MACOSX/`, AppleDouble files (`._*`), `.DS_Store`, `Thumbs.db`, `desktop.ini` and the like.
    #[schemars(extend("default" = "skip"))]
    system_files: Choice,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
enum Choice {
    Skip,
    Keep,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            format: AUTO.to_owned(),
            entry_selector: List::default(),
            entry_exclude: List::default(),
            entry_regex: None,
            strip_components: AutoOr::Count(0),
            require_entries: List::default(),
            max_entry_size: None,
            password: List::default(),
            password_file: None,
            depth: 1,
            name_encoding: None,
            links: Choice::Skip,
            empty_folders: None,
            system_files: Choice::Skip,
        }
    }
}

fn format_names() -> Vec<String> {
    std::iter::once(AUTO.to_owned()).chain(Format::all().map(|(name, _)| name)).collect()
}

fn format_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "enum": format_names() })
}

impl Op for Settings {
    fn compile(self, scope: &mut Scope<'_>) -> Result<Part, Mistake> {
        let format = Format::all().find(|(name, _)| *name == self.format).map(|(_, format)| format);
        if format.is_none() && self.format != AUTO {
            let names = format_names();
            let names = names.iter().map(String::as_str);
            return Err(Mistake::unknown("format", &self.format, names).key("format"));
        }
        if !(1..=DEEPEST).contains(&self.depth) {
            return Err(Mistake::new(format!("`depth` must be from 1 to {DEEPEST}")).key("depth"));
        }
        let charset = self.name_encoding.as_deref().map(Charset::from_label).transpose();
        let names = Names(charset.at("name-encoding")?);
        let required = |glob: &String| {
            Ok((glob.clone(), EntryGlobs::configured(slice::from_ref(glob), scope.case_sensitive)?))
        };
        let required = self.require_entries.0.iter().map(required).collect::<Result<_, Mistake>>();
        let required = required.at("require-entries")?;
        // First, because the file is named after the archive and cannot use this step's groups.
        let passwords = Passwords::compile(self.password, self.password_file.as_deref(), scope)?;
        let Self { entry_selector, entry_exclude, entry_regex, max_entry_size, .. } = self;
        let keys = Keys { entry_selector, entry_exclude, entry_regex, max_entry_size };
        Ok(Part::Files(Box::new(Unpack {
            id: scope.id.clone(),
            format,
            selection: Selection::compile(keys, scope)?,
            strip: self.strip_components,
            required,
            passwords,
            depth: self.depth,
            names,
            keeps_links: self.links == Choice::Keep,
            empty_folders: self.empty_folders,
            keeps_system_files: self.system_files == Choice::Keep,
        })))
    }
}

struct Unpack {
    id: Option<String>,
    /// Of the outermost archive; `None` to detect it.
    format: Option<Format>,
    selection: Selection,
    strip: AutoOr,
    /// Each glob of `require-entries`, as typed and compiled.
    required: Vec<(String, EntryGlobs)>,
    passwords: Passwords,
    depth: u32,
    names: Names,
    keeps_links: bool,
    /// `None` if they are only for a `pack` step.
    empty_folders: Option<bool>,
    keeps_system_files: bool,
}

impl Step for Unpack {
    fn start<'r>(&'r self, run: &'r dyn Context) -> Box<dyn Stage + 'r> {
        Box::new(Unpacking { step: self, run })
    }

    fn opens_archives(&self) -> bool {
        true
    }
}

struct Unpacking<'r> {
    step: &'r Unpack,
    run: &'r dyn Context,
}

impl Stage for Unpacking<'_> {
    fn put(&mut self, entry: Entry<'_>, next: &mut dyn Sink) -> Result<()> {
        let Self { step, run } = *self;
        let strip = Strip::new(step.strip, run.was_hinted(&entry.head.origin));
        let (outermost, missing) = (entry.head.clone(), step.required.iter().collect());
        let mut route = Route { step, run, next, outermost, strip, declared: 0, missing };
        contents::unpack(&mut route, entry, RelPath::default(), 1)?;
        route.check_required()
    }
}
