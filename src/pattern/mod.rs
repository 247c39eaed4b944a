//! Names and the patterns over them: checked relative paths, globs with groups, and templates.

mod glob;
mod path_template;
mod relpath;
mod template;
mod variable;

pub use glob::{EntryGlobs, InputGlob};
pub use path_template::{PathTemplate, absolute};
pub use relpath::{RelPath, logical};
pub use template::{Lookup, Template, expand_env};
pub use variable::{Level, Reach, Variable};
