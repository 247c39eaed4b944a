//! The journal: its formats, its file, and how it knows rules and folders again.

mod files;
mod formats;
mod identity;
mod sites;

use std::fs;

use crate::{
    faults::tap::{self, Verdict},
    support::{BINARY, Site},
};

impl Site {
    /// Replaces a text in `dropwright.toml`.
    #[track_caller]
    fn edit(&self, old: &str, new: &str) -> &Self {
        let config = self.text("dropwright.toml");
        assert!(config.contains(old), "{config}");
        self.write("dropwright.toml", config.replace(old, new))
    }

    /// Runs `--once`, and kills it when a run is decided and has published nothing to `out/`.
    fn kill_after_decision(&self) {
        fs::create_dir_all(self.path("out")).unwrap();
        let killed = tap::run(self.program(BINARY).arg("--once"), &self.path(""), false, |call| {
            match call.name == "rename" && call.paths[0].starts_with("out") {
                true => Verdict::Kill,
                false => Verdict::Allow,
            }
        });
        assert_eq!(killed.code, None, "{}", killed.stderr);
    }
}
