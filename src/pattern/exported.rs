//! The variables that a program finds in its environment, such as `DROPWRIGHT_INPUT_NAME`.

use super::{
    template::Lookup,
    variable::{Reach, Variable},
};
use crate::fault::Result;

/// All of them but the numbered groups.
const NAMES: &str = "input_name input_logical_name input_extension input_path input_subdir \
    input_dir input_size input_media_type input_mtime entry_path entry_dir entry_name entry_stem \
    entry_extension entry_mtime archive_name archive_logical_name rule run_id uuid now hostname";

/// Those that have a value at some place in a rule, each with its name in the environment.
pub struct Exported(Vec<(String, Variable)>);

impl Exported {
    pub fn new(reach: &Reach) -> Self {
        let names = (NAMES.split(' ').map(str::to_owned))
            .chain((0..=reach.input_groups).map(|group| format!("input_{group}")))
            .chain((0..=reach.entry_groups).map(|group| format!("entry_{group}")));
        let within_reach = |name: String| {
            let is_time = name == "now" || name.ends_with("_mtime");
            let format = if is_time { ":%Y-%m-%dT%H:%M:%S%:z" } else { "" };
            let variable = Variable::parse(&format!("{name}{format}"), reach).ok()?;
            Some((format!("DROPWRIGHT_{}", name.to_uppercase()), variable))
        };
        Self(names.filter_map(within_reach).collect())
    }

    /// Each name with its value.
    pub fn values(&self, values: &dyn Lookup) -> impl Iterator<Item = Result<(String, String)>> {
        self.0.iter().map(move |(name, variable)| {
            let mut value = String::new();
            values.push(variable, &mut value).map(|()| (name.clone(), value))
        })
    }
}
