//! The guarantees, under kills, I/O errors, power cuts, real senders and mounts that misbehave.

mod access;
mod append;
mod crashes;
mod disks;
mod each_write;
mod histories;
mod mounts;
mod order;
mod other_users;
mod power;
mod removed;
mod scene;
mod senders;
mod succession;
mod swaps;
mod sweep;
pub mod tap;
mod watching;

use std::{env, fs, os::unix::fs::PermissionsExt, path::Path, process::Command, thread};

use crate::support::{Agent, Site};

/// Runs the calling test again in mount, process and network namespaces of its own, where it does
/// `test`. No mount and no server outlives it, and no other process can reach them.
pub fn isolated(test: impl FnOnce()) {
    const INSIDE: &str = "DROPWRIGHT_TEST_ISOLATED";
    if env::var_os(INSIDE).is_some() {
        return test();
    }
    let scratch = tempfile::tempdir().unwrap();
    open_to_all(scratch.path());
    let output = Command::new("unshare")
        .args(["--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"])
        .arg(env::current_exe().unwrap())
        .args([thread::current().name().unwrap(), "--exact", "--ignored", "--nocapture"])
        .envs([(INSIDE, "1".as_ref()), ("TMPDIR", scratch.path())])
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && report.contains(" 1 passed"), "{report}");
}

fn open_to_all(folder: &Path) {
    fs::set_permissions(folder, fs::Permissions::from_mode(0o755)).unwrap();
}

/// Shows the folder `behind` at `share` through FUSE: without events, and without rename flags.
pub fn bindfs(site: &Site, options: &[&str], behind: &str, share: &str) -> Agent {
    site.sh(&format!("mkdir -p {behind} {share}"));
    let daemon = site.spawn(site.program("bindfs").arg("-f").args(options).args([behind, share]));
    let is_mounted = || site.program("mountpoint").args(["-q", share]).status().unwrap().success();
    site.until("the share is mounted", is_mounted);
    daemon
}

/// Lets a stopped daemon go on, so that a test which fails does not hang.
pub struct Resumed(pub Agent);

impl Drop for Resumed {
    fn drop(&mut self) {
        self.0.signal(libc::SIGCONT);
    }
}
