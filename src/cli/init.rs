//! `init`: a working configuration with its folders.

use std::{fs, io::Write, path::Path};

use super::{Exit, Failure, output};
use crate::fault::OnPath;

const STARTER: &str = include_str!("../../config/starter.toml");

pub fn run(dir: &Path) -> Exit {
    let file = dir.join("dropwright.toml");
    if file.symlink_metadata().is_ok() {
        return Err(Failure::Usage(format!(
            "{} exists already; edit it, or name another folder",
            file.display()
        )));
    }
    for folder in ["inbox", "out", "done", "failed", "results"].map(|name| dir.join(name)) {
        fs::create_dir_all(&folder).on("create", &folder)?;
    }
    fs::File::create_new(&file)
        .and_then(|mut out| out.write_all(STARTER.as_bytes()))
        .on("write", &file)?;
    let (file, inbox) = (file.display(), dir.join("inbox"));
    output::print(&format!(
        "wrote {file}\ndrop an archive into {}, then run: dropwright -c {file} --once\n",
        inbox.display()
    ));
    Ok(true)
}
