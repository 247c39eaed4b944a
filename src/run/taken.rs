//! An input that a run holds: what can stop it, and whether it is still the file that was found ready.

use std::{
    fs::File,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Ready, Rule, checksum};
use crate::{
    entry::{Body, Entry, Head, Source},
    fault::{Code, Fault, OnPath, Result},
    fs::{self, Stamp, Writers},
    meter::Meter,
    publish::Identity,
    setting::Size,
};

const LONGEST_CHAIN: u64 = 16;

pub struct Taken {
    pub ready: Ready,
    pub head: Head,
    /// One for each volume.
    pub identities: Vec<Identity>,
    /// It is a duplicate of an input of which some was skipped.
    pub is_partly_delivered: bool,
}

impl Taken {
    /// Everything that can stop an input before its pipeline.
    pub fn admit(&mut self, rule: &Rule, meter: &Meter, wants_hash: bool) -> Result<()> {
        let Ready { candidate, known, checksum, depth, .. } = &self.ready;
        let refuse = |code, cause: String, remedy| Err(Fault::new(code, cause, remedy));
        let crashes = known.as_ref().map_or(0, |known| known.crashes);
        if crashes > u64::from(rule.limits.max_crashes) {
            let cause = format!("dropwright crashed {crashes} times while it processed this file");
            return Err(Fault::limit("max-crashes", cause));
        }
        if *depth >= LONGEST_CHAIN {
            let cause =
                format!("it comes from a chain of {LONGEST_CHAIN} runs, which looks like a loop");
            return refuse(
                Code::Limit,
                cause,
                "see `dropwright check` for rules that feed each other",
            );
        }
        if let Some(name) = &candidate.gap {
            return refuse(Code::Truncated, format!("the volume {name} is missing"), "send it too");
        }
        if let Some((folder, needed)) = known.as_ref().and_then(|known| known.full.as_ref())
            && fs::free_space(folder).is_ok_and(|free| free <= *needed)
        {
            let cause =
                format!("the disk at {} was full after {}", folder.display(), Size(*needed));
            return refuse(Code::DiskFull, cause, "free more space than that");
        }
        if wants_hash {
            self.identities = identify(&self.ready, meter)?;
        }
        checksum.as_ref().map_or(Ok(()), |(list, _)| checksum::verify(candidate, list, meter))
    }

    pub fn entry(&self, meter: &Arc<Meter>) -> Result<Entry<'static>> {
        let mut head = self.head.clone();
        let mut volumes = Vec::new();
        for (path, stamp) in &self.ready.candidate.files {
            let (file, found) = open(path, stamp)?;
            head.mode = Some(head.mode.unwrap_or(0o777) & found.permissions().mode());
            volumes.push((Arc::new(file), path.clone(), stamp.size));
        }
        Ok(Entry { head, body: Body::Source(Source::of_input(volumes, Arc::clone(meter))) })
    }

    pub fn hash(&self) -> String {
        self.identities.iter().map(|identity| identity.hash.as_str()).collect()
    }

    /// What `duplicates = "skip"` compares.
    pub fn content(&self) -> (String, String) {
        (self.head.path.dir().to_owned(), self.hash())
    }

    /// Whether it has failed as a loop before, and moving it would only keep the loop going.
    pub fn is_looping(&self) -> bool {
        self.ready.depth > LONGEST_CHAIN
    }
}

pub fn changed(path: &Path) -> Fault {
    let cause = format!("{} changed during its run", path.display());
    Fault::new(Code::Changed, cause, "it is tried again when it has settled")
}

/// Opens a file if it is still the version that was found ready. NFS refreshes what it knows on open.
fn open(path: &Path, stamp: &Stamp) -> Result<(File, std::fs::Metadata)> {
    let file = match fs::open_plain(path) {
        Err(error)
            if Stamp::at(path).is_ok_and(|now| now != Some(*stamp))
                || error.kind() == std::io::ErrorKind::WouldBlock =>
        {
            return Err(changed(path));
        }
        opened => opened.on("read", path)?,
    };
    let found = file.metadata().on("read", path)?;
    if Stamp::of(&found) == *stamp { Ok((file, found)) } else { Err(changed(path)) }
}

pub fn verify(ready: &Ready) -> Result<()> {
    ready.candidate.files.iter().try_for_each(|(path, stamp)| {
        match fs::writers(&open(path, stamp)?.0) {
            Writers::Some => Err(changed(path)),
            Writers::None | Writers::Unknown => Ok(()),
        }
    })
}

pub fn identify(ready: &Ready, meter: &Meter) -> Result<Vec<Identity>> {
    let one = |(path, stamp): &(PathBuf, Stamp)| {
        let (file, found) = open(path, stamp)?;
        let hash = fs::content_hash(&file, path, stamp.size, meter)?;
        Ok(Identity { stamp: *stamp, birth: Stamp::birth(&found), hash })
    };
    ready.candidate.files.iter().map(one).collect()
}
