//! Power cuts, on ext4 images that only this test mounts.
//!
//! Each disk loses what it has not been told to flush, or keeps some of that by chance. They are
//! apart, since on one disk the journal's flush would hide a missing flush of the outputs.

use std::{
    fs::{self, File},
    os::{fd::AsRawFd, unix::fs::MetadataExt},
    panic::{AssertUnwindSafe, catch_unwind},
};

use super::{
    isolated,
    scene::{Case, DISKS, Disposal::*, Scene, Step},
    tap::{self, Verdict},
};
use crate::{
    pack::members,
    support::{BINARY, Site, zip},
};

const CUTS_PER_CASE: usize = 50;
const EXT4_IOC_SHUTDOWN: u32 = 0x8004_587d;

/// What a disk has written of its own accord when the power goes.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Written {
    Nothing,
    /// Names and sizes, as ext4 commits them every five seconds, but no data.
    Names,
    Everything,
}
use Written::{Everything, Names, Nothing};

/// For each of [`DISKS`]. Any disk may be ahead of the others.
const LUCK: [[Written; 4]; 5] = [
    [Nothing; 4],
    [Names, Nothing, Nothing, Nothing],
    [Nothing, Names, Names, Nothing],
    [Nothing, Nothing, Nothing, Everything],
    [Names, Names, Names, Everything],
];

/// `noauto_da_alloc` turns off ext4's own flush for programs that forget theirs.
fn mount(disk: &str) -> String {
    format!("mount --mkdir -o loop,noauto_da_alloc images/{disk} {disk}\n")
}

fn site_on_disks() -> Site {
    let site = Site::empty();
    site.sh("mount --mkdir -t tmpfs tmpfs images");
    for disk in DISKS {
        site.sh(&format!("mkfs.ext4 -q -b 4096 images/{disk} 32M\n{}", mount(disk)));
    }
    site
}

fn scene(case: Case) -> Scene {
    Scene::new(site_on_disks(), case)
}

/// The ioctl stops whatever file system holds the descriptor, so this makes sure which that is.
fn open_disk(site: &Site, disk: &str) -> File {
    let folder = File::open(site.path(disk)).unwrap();
    let device = folder.metadata().unwrap().dev();
    let (major, minor) = (libc::major(device), libc::minor(device));
    let image = fs::read_to_string(format!("/sys/dev/block/{major}:{minor}/loop/backing_file"));
    let ours = site.path(format!("images/{disk}")).canonicalize().unwrap();
    assert_eq!(image.expect("not a loop device").trim_end(), ours.to_str().unwrap());
    folder
}

fn cut_power(site: &Site, luck: [Written; 4]) {
    for (disk, written) in DISKS.into_iter().zip(luck) {
        let folder = open_disk(site, disk);
        if written == Everything {
            rustix::fs::syncfs(&folder).unwrap();
        }
        let flag: u32 = if written == Names { 1 } else { 2 };
        // SAFETY: the call reads one live `u32`, and the descriptor is open.
        assert_eq!(unsafe { libc::ioctl(folder.as_raw_fd(), EXT4_IOC_SHUTDOWN as _, &flag) }, 0);
    }
    site.sh(&format!("umount {}\n{}", DISKS.join(" "), DISKS.map(mount).concat()));
}

/// Cuts the power at this step, or after the run. Gives the steps that were taken.
fn round(scene: &mut Scene, at: Option<&Step>, luck: [Written; 4]) -> Vec<Step> {
    scene.begin(format!("a power cut at {at:?} with {luck:?}"));
    DISKS.iter().for_each(|disk| rustix::fs::syncfs(open_disk(&scene.site, disk)).unwrap());
    let verdict = |step: &Step| if Some(step) == at { Verdict::Kill } else { Verdict::Allow };
    let (_, steps) = scene.run(false, |_, step| verdict(step));
    cut_power(&scene.site, luck);
    scene.recover();
    steps
}

/// Spreads the cuts over the renames and flushes from the last staged file on, and the end of the run.
/// Gives how many of them stopped the run in its course.
fn cuts(case: Case) -> usize {
    let mut scene = scene(case);
    let steps = round(&mut scene, None, [Everything; 4]);
    let is_staging = |step: &Step| step.label.starts_with("create target/");
    let later = &steps[steps.iter().rposition(is_staging).unwrap()..];
    let matters = |step: &&Step| !step.label.starts_with("flush target/") || step.nth == 0;
    let moments: Vec<_> = later.iter().filter(matters).map(Some).chain([None; 5]).collect();
    let stops_the_run = |number: &usize| {
        let at = moments[number * moments.len() / CUTS_PER_CASE];
        let taken = round(&mut scene, at, LUCK[number % LUCK.len()]);
        at.is_some() && taken.last() == at
    };
    let count = (0..CUTS_PER_CASE).filter(stops_the_run).count();
    scene.site.sh(&format!("umount {}", DISKS.join(" ")));
    count
}

#[test]
#[ignore = "needs root"]
fn two_hundred_power_cuts_lose_nothing_and_leave_nothing_half_written() {
    isolated(|| {
        let cases = [
            Case::new("backup", Delete),
            Case::new("rename", MoveAcross).new_folder(),
            Case::new("replace-folder", Keep),
            // So many files are flushed with one `syncfs`.
            Case { more_files: 30, ..Case::new("always", Move).new_folder() },
        ];
        for case in cases {
            let stopped = cuts(case);
            assert!(stopped > CUTS_PER_CASE / 2, "only {stopped} cuts hit a run of {case:?}");
        }
    });
}

#[test]
#[ignore = "needs root"]
fn the_same_check_fails_without_durability() {
    isolated(|| {
        let case = Case { durability: "none", ..Case::new("always", Delete) };
        for (luck, harm) in [(LUCK[1], "outputs are lost"), (LUCK[2], "is half written")] {
            let mut scene = scene(case);
            round(&mut scene, None, [Everything; 4]);
            let failure = catch_unwind(AssertUnwindSafe(|| round(&mut scene, None, luck)));
            let message = failure.expect_err("the power cut did no harm");
            let message = message.downcast_ref::<String>().unwrap();
            assert!(message.lines().next().unwrap().contains(harm), "{message}");
            scene.site.sh(&format!("umount {}", DISKS.join(" ")));
        }
    });
}

#[test]
#[ignore = "needs root"]
fn a_folder_that_is_appended_to_an_archive_survives_a_cut_at_every_flush_and_move() {
    isolated(|| {
        let (site, mut round) = (site_on_disks(), 0);
        for (disposal, moves) in [("'delete'", false), ("{ move = 'far/done/' }", true)] {
            site.write(
                "dropwright.toml",
                format!(
                    "state-dir = 'state/journal'\n[[rule]]\nname = 'r'\ninput = 'near/in/*/'
                    settle = '0s'\ntarget = 'target/'\nlimits.min-free-space = 0
                    on-success = {disposal}
                    pipeline = [{{ op = 'pack', name = 'all.zip', append = true }}]"
                ),
            );
            for at in 1.. {
                round += 1;
                if !cut_while_appending(&site, round, at, moves) {
                    assert!(at > 12, "a run has only {at} steps");
                    break;
                }
            }
        }
        site.sh(&format!("umount {}", DISKS.join(" ")));
    });
}

/// Cuts the power at the step of this number, or after the run. Gives whether there was such a step.
fn cut_while_appending(site: &Site, round: usize, at: usize, moves: bool) -> bool {
    let text = round.to_string();
    site.sh("rm -rf far/done");
    site.write("target/all.zip", zip(&[("old", "0")]));
    site.write("near/in/run/a", &text).write("near/in/run/sub/b", &text);
    DISKS.iter().for_each(|disk| rustix::fs::syncfs(open_disk(site, disk)).unwrap());
    let mut count = 0;
    tap::run(site.program(BINARY).args(["--once", "--json"]), &site.path(""), false, |call| {
        count += usize::from(["flush", "rename", "remove"].contains(&call.name));
        if count >= at { Verdict::Kill } else { Verdict::Allow }
    });
    cut_power(site, LUCK[round % LUCK.len()]);

    let whole = ["old=0".to_owned(), format!("run/a={text}"), format!("run/sub/b={text}")];
    let found = members(site, "target/all.zip");
    assert!(found == whole || found == whole[..1], "{at}: {found:?}");
    site.once().ok();
    assert_eq!(members(site, "target/all.zip"), whole, "{at}");
    assert_eq!((site.names("near/in"), site.names("target").len()), (vec![], 1), "{at}");
    if moves {
        site.assert_files("far/done", &[("run/a", &text), ("run/sub/b", &text)]);
    }
    count >= at
}
