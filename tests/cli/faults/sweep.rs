//! A kill, and an I/O error, at every file operation of a run and of its recovery.
//!
//! The policy acts on the outputs and the disposal on the input, with a flush between them, so the
//! cases pair the two up instead of multiplying them. Into a new folder all policies act alike.

use super::{
    isolated,
    scene::{Case, DISKS, Disposal::*, Scene, Step},
    tap::Verdict,
};
use crate::support::Site;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Blow {
    Kill,
    Error,
    /// Nothing goes wrong; the point is what the sender does meanwhile.
    None,
}

/// One pass over the operations.
#[derive(Clone, Copy, Debug)]
struct Sweep {
    /// A kill comes first, at the first call that starts like this, and the blow hits the recovery.
    after_crash: Option<&'static str>,
    blow: Blow,
    /// Another input of the same name comes at the moment of the blow.
    with_upload: bool,
    /// Also the calls that only read. For a kill they are as good as the next that writes.
    with_reads: bool,
}

const KILLS: Sweep =
    Sweep { after_crash: None, blow: Blow::Kill, with_upload: false, with_reads: false };
const ERRORS: Sweep = Sweep { blow: Blow::Error, ..KILLS };

impl Sweep {
    /// Strikes at each step that an undisturbed run takes and that `is_chosen`. Gives those that it hit.
    fn over(self, scene: &mut Scene, is_chosen: impl Fn(&[Step], usize) -> bool) -> Vec<String> {
        let (steps, _) = self.round(scene, None);
        let mut hit = Vec::new();
        for (_, step) in steps.iter().enumerate().filter(|(index, _)| is_chosen(&steps, *index)) {
            match self.round(scene, Some(step)).1 {
                true => hit.push(step.label.clone()),
                // How often the folder or the journal is consulted depends on the threads' timing.
                false => scene.check(!step.writes || is_journal(step), "the step was not reached"),
            }
        }
        hit
    }

    fn round(self, scene: &mut Scene, at: Option<&Step>) -> (Vec<Step>, bool) {
        scene.begin(format!("{self:?} at {at:?}"));
        // The file that the policy is about stays in half of the sweeps, so that it can clash.
        scene.takes = if self.with_upload { |_| true } else { |name| !name.starts_with('a') };
        if let Some(crash) = self.after_crash {
            let kill = |_: &mut Scene, step: &Step| match step.label.starts_with(crash) {
                true => Verdict::Kill,
                false => Verdict::Allow,
            };
            let (outcome, _) = scene.run(false, kill);
            scene.check(outcome.code.is_none(), "the first crash did not happen");
        }
        let mut is_hit = false;
        let (_, steps) = scene.run(self.with_reads, |scene, step| {
            if Some(step) != at {
                return Verdict::Allow;
            }
            is_hit = true;
            if self.with_upload {
                scene.send_second();
            }
            match self.blow {
                Blow::Kill => Verdict::Kill,
                Blow::Error => Verdict::Fail(libc::EIO),
                Blow::None => Verdict::Allow,
            }
        });
        scene.recover();
        (steps, is_hit)
    }
}

fn is_journal(step: &Step) -> bool {
    step.label.contains(" state")
}

fn all(_: &[Step], _: usize) -> bool {
    true
}

/// From the first call that starts like this, to the end of the run's last transaction.
fn from(start: &'static str) -> impl Fn(&[Step], usize) -> bool {
    move |steps, index| {
        steps[..=index].iter().any(|step| step.label.starts_with(start))
            && steps[index..].iter().any(|step| step.label.starts_with("remove target/"))
    }
}

fn scene(case: Case) -> Scene {
    let site = Site::empty();
    site.sh(&format!(
        "for disk in {}; do mount --mkdir -t tmpfs tmpfs $disk; done",
        DISKS.join(" ")
    ));
    Scene::new(site, case)
}

#[track_caller]
fn assert_hit(hit: &[String], expected: &[&str]) {
    for start in expected {
        assert!(hit.iter().any(|label| label.starts_with(start)), "no `{start}` in {hit:#?}");
    }
}

/// Every write of a run, then every write of its replay, then the same with a second upload.
fn writes(case: Case, own_steps: &[&str]) {
    let (mut scene, mut blows) = (scene(case), 0);
    for sweep in [KILLS, ERRORS] {
        let hit = sweep.over(&mut scene, all);
        let staging = ["mkdir target/", "create target/", "write target/", "flush target/"];
        assert_hit(&hit, &staging);
        assert_hit(&hit, &["write state/", "flush state/", "rename target/", "remove target/"]);
        assert_hit(&hit, own_steps);
        let replay = Sweep { after_crash: Some("rename"), ..sweep }.over(&mut scene, all);
        assert_hit(&replay, own_steps);
        let upload = Sweep { with_upload: true, ..sweep }.over(&mut scene, from("rename"));
        assert_hit(&upload, own_steps);
        blows += hit.len() + replay.len() + upload.len();
    }
    eprintln!("{blows} blows");
}

#[test]
fn a_kill_or_an_error_at_every_write_loses_nothing() {
    let site = Site::empty();
    site.sh(&format!("mkdir {}", DISKS.join(" ")));
    let mut scene = Scene::new(site, Case::new("backup", Move));
    for sweep in [KILLS, ERRORS] {
        let hit = sweep.over(&mut scene, all);
        assert_hit(&hit, &["create target/", "flush state/", "rename target/out/a.txt", HOLD]);
    }
}

#[test]
fn a_staged_file_that_is_removed_at_any_step_is_made_again() {
    let site = Site::empty();
    site.sh(&format!("mkdir {}", DISKS.join(" ")));
    let mut scene = Scene::new(site, Case::new("always", Delete));
    scene.begin("undisturbed".into());
    let (_, steps) = scene.run(false, |_, _| Verdict::Allow);
    let decision = steps.iter().position(|step| step.label.starts_with("flush state/")).unwrap();
    let publishes = |step: &Step| step.label.starts_with("rename target/out/");
    let checked = steps.iter().position(publishes).unwrap();
    let flushed = steps[..checked].iter().rposition(|step| step.label.starts_with("flush target/"));
    assert!(decision < checked);
    // A file in a new folder is published with that folder, so it is last seen before the decision.
    for (name, end) in [("a.txt", steps.len()), ("b.txt", steps.len()), ("c.txt", flushed.unwrap())]
    {
        let mut removals = 0;
        for at in &steps[..end] {
            scene.begin(format!("{name} is removed at {at:?}"));
            scene.run(false, |scene, step| {
                let is_it = |path: &String| path.contains(".dropwright-") && path.ends_with(name);
                if step == at
                    && let Some(staged) = scene.site.names("target").into_iter().find(is_it)
                {
                    std::fs::remove_file(scene.site.path("target").join(staged)).unwrap();
                    removals += 1;
                }
                Verdict::Allow
            });
            scene.recover();
        }
        assert!(removals >= 3, "{name} was removed only {removals} times");
    }
}

macro_rules! cases {
    ($($name:ident: $case:expr, $steps:expr;)*) => {$(
        #[test]
        #[ignore = "needs root"]
        fn $name() {
            isolated(|| writes($case, &$steps));
        }
    )*};
}

const HOLD: &str = "rename near/in/drop.zip to near/in/.held";
const MARKER: &str = "rename target/out/.staging/.staging/DONE";
const DELETE: [&str; 2] = [HOLD, "remove near/in/.held"];
const MOVE: [&str; 2] = [HOLD, "rename near/in/.held to near/"];
const ACROSS: [&str; 5] =
    [HOLD, "create far/", "flush far/", "rename far/", "remove near/in/.sent"];
const fn as_on_nfs(case: Case) -> Case {
    Case { has_rename_flags: false, ..case }
}

cases! {
    always_and_delete: Case::new("always", Delete), DELETE;
    never_and_move: Case::new("never", Move), MOVE;
    if_newer_and_keep: Case::new("if-newer", Keep), [MARKER];
    if_changed_and_move_across: Case::new("if-changed", MoveAcross), ACROSS;
    rename_and_keep: Case::new("rename", Keep), [MARKER];
    backup_and_move_as_on_nfs: as_on_nfs(Case::new("backup", Move)), ["rename target/out/a.txt"];
    fail_and_move_across: Case::new("fail", MoveAcross), ACROSS;
    replace_folder_and_move: Case::new("replace-folder", Move), MOVE;
    replace_folder_as_on_nfs: as_on_nfs(Case::new("replace-folder", Keep)), ["rename target/out to"];
    new_folder_and_delete: Case::new("fail", Delete).new_folder(), DELETE;
    damaged_and_move: Case { is_damaged: true, ..Case::new("always", Move).new_folder() }, MOVE;
}

/// An error must never read as "it is not there", "it is damaged" or "it has been done".
fn reads(case: Case, crashes: &[Option<&'static str>]) {
    let (mut scene, mut blows) = (scene(case), 0);
    for &after_crash in crashes {
        let sweep = Sweep { after_crash, with_reads: true, ..ERRORS };
        let hit = sweep.over(&mut scene, |steps, index| !steps[index].writes);
        assert_hit(&hit, &["stat near/in/", "open target", "close near/in/"]);
        if after_crash.is_none() {
            assert_hit(&hit, &["read near/in/", "close target/"]);
        }
        blows += hit.len();
    }
    eprintln!("{blows} blows");
}

#[test]
#[ignore = "needs root"]
fn an_error_at_every_read_of_a_backup_and_a_move_across() {
    isolated(|| reads(Case::new("backup", MoveAcross), &[None, Some("rename near/in/.held")]));
}

#[test]
#[ignore = "needs root"]
fn an_error_at_every_read_of_a_swap_and_a_delete() {
    isolated(|| reads(Case::new("replace-folder", Delete), &[None, Some("rename")]));
}

#[test]
#[ignore = "needs root"]
fn recovery_from_each_halfway_state_can_itself_be_interrupted() {
    isolated(|| {
        let mut scene = scene(Case::new("rename", MoveAcross).new_folder());
        let undecided = "flush target/";
        for crash in
            [undecided, "create far/", "rename far/", "remove near/in/.sent", "remove target/"]
        {
            for sweep in [KILLS, ERRORS] {
                let hit = Sweep { after_crash: Some(crash), ..sweep }.over(&mut scene, all);
                assert_hit(&hit, &["remove target/"]);
                eprintln!("{} blows", hit.len());
            }
        }
    });
}

#[test]
#[ignore = "needs root"]
fn an_upload_of_the_same_name_at_any_moment_is_neither_taken_nor_lost() {
    isolated(|| {
        for disposal in [Keep, Delete, MoveAcross] {
            let sweep = Sweep { blow: Blow::None, with_upload: true, with_reads: true, ..KILLS };
            let touches_input =
                |steps: &[Step], index: usize| steps[index].label.contains(" near/in");
            let hit = sweep.over(&mut scene(Case::new("always", disposal)), touches_input);
            assert_hit(&hit, &["read near/in/drop.zip"]);
            eprintln!("{} blows", hit.len());
        }
    });
}
