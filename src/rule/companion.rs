//! The names of files that go with an input: `ready-marker`, `checksum-file` and `companions`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    entry::{Head, Input, RunValues, Values},
    fault::{Code, Fault, Result},
    fs,
    pattern::{EntryGlobs, Lookup, Reach, RelPath, Template, Variable},
    setting::Mistake,
};

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// The template of a file that goes with each input. It starts from the folder that the input lies
/// in or, for a folder input, from that folder itself. Its last name may hold wildcards.
pub struct Companion {
    template: Template,
    /// Matches its names, so that one is not taken for an input while its own input is still to come.
    names: EntryGlobs,
    values: RunValues,
    pub is_absolute: bool,
    pub has_wildcards: bool,
    pub is_case_sensitive: bool,
    is_document: bool,
}

/// Gives every variable the same text.
struct Placeholder(&'static str);

/// Gives the values of variables as globs that match only themselves.
struct Escaped<'a>(Values<'a>);

impl Companion {
    pub fn compile(
        text: &str,
        rule: &str,
        reach: &Reach,
        is_case_sensitive: bool,
    ) -> Result<Self, Mistake> {
        let text = text.strip_prefix("${input_dir}/").unwrap_or(text);
        let template = Template::parse_path(text, reach)?;
        let example = "write it like \"${input_name}.done\"";
        if template.variables().any(|v| {
            matches!(v, Variable::RunId | Variable::Uuid | Variable::Counter(_) | Variable::Now(_))
        }) {
            return Err(Mistake::new("a sender cannot know this name before the run").hint(example));
        }
        let [typed, glob] =
            ["", "*"].map(|value| render(&template, &Placeholder(value)).unwrap_or_default());
        if typed.trim_matches('*').is_empty() {
            return Err(
                Mistake::new("this name cannot be told from that of an input").hint(example)
            );
        }
        if typed.rsplit_once('/').is_some_and(|(folder, _)| folder.contains(WILDCARDS)) {
            return Err(Mistake::new("only the file's own name may hold wildcards").hint(example));
        }
        Ok(Self {
            is_document: mime_guess::from_path(text).first().is_some(),
            is_absolute: glob.starts_with('/'),
            has_wildcards: typed.contains(WILDCARDS),
            names: EntryGlobs::on_values(&[glob], is_case_sensitive)?,
            values: RunValues::new(rule, ""),
            template,
            is_case_sensitive,
        })
    }

    /// Its path for this input, with any wildcards left as they are.
    pub fn path(&self, input: &Arc<Input>) -> Result<PathBuf> {
        let start = match (self.is_absolute, input.is_folder) {
            (true, _) => Path::new("/"),
            (false, true) => &input.file,
            (false, false) => fs::parent(&input.file),
        };
        let head = Head::of_input(0, Arc::clone(input));
        Ok(start.join(self.template.path(&Values::new(&self.values, &head))?))
    }

    /// Whether its extension is that of a kind of content, as `.xml` is and `.done` is not.
    pub fn is_named_like_a_document(&self) -> bool {
        self.is_document
    }

    /// The glob that its name must match for this input.
    pub fn glob(&self, input: &Arc<Input>) -> Result<EntryGlobs> {
        let head = Head::of_input(0, Arc::clone(input));
        let glob = render(&self.template, &Escaped(Values::new(&self.values, &head)))?;
        let name = glob.rsplit('/').next().unwrap_or_default().to_owned();
        EntryGlobs::on_values(&[name], self.is_case_sensitive)
            .map_err(|mistake| Fault::new(Code::BadPath, mistake.to_string(), "rename the input"))
    }

    pub fn could_be(&self, file: &Path) -> bool {
        match self.is_absolute {
            true => self.names.is_match(&file.to_string_lossy()),
            false => {
                let name = RelPath::found(file.file_name().unwrap_or_default().as_ref());
                self.names.is_match(name.as_str())
            }
        }
    }

    /// Whether it lies in the input's own folder.
    pub fn is_beside(&self) -> bool {
        render(&self.template, &Placeholder("")).is_ok_and(|name| !name.contains('/'))
    }

    /// Whether several inputs can name the same file.
    pub fn is_shared(&self) -> bool {
        self.has_wildcards
            || self.is_absolute
            || !self.template.variables().any(|variable| *variable == Variable::InputName)
    }
}

fn render(template: &Template, values: &dyn Lookup) -> Result<String> {
    let mut text = String::new();
    template.push_to(values, &mut text).map(|()| text)
}

impl Lookup for Placeholder {
    fn push(&self, _: &Variable, out: &mut String) -> Result<()> {
        out.push_str(self.0);
        Ok(())
    }

    fn input_dir(&self) -> &Path {
        Path::new(self.0)
    }
}

impl Lookup for Escaped<'_> {
    fn push(&self, variable: &Variable, out: &mut String) -> Result<()> {
        let mut value = String::new();
        self.0.push(variable, &mut value)?;
        for char in value.chars() {
            out.extend((char.is_ascii_punctuation() && char != '/').then_some('\\'));
            out.push(char);
        }
        Ok(())
    }

    fn input_dir(&self) -> &Path {
        self.0.input_dir()
    }
}
