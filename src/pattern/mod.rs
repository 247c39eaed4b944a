//! Names and the patterns over them: checked relative paths, globs with groups, and templates.

mod exported;
mod glob;
mod path_template;
mod relpath;
mod template;
mod typed;
mod variable;

pub use exported::Exported;
pub use glob::{EntryGlobs, InputGlob};
pub use path_template::{PathTemplate, absolute};
pub use relpath::{RelPath, logical, whole_name};
pub use template::{Lookup, Template, column_name};
pub use typed::check_typed_path;
pub use variable::{Level, Reach, Variable};
