//! Runs that meet: `parallel = false`, superseded outputs, and names that several runs want.

use super::tap::{self, Verdict};
use crate::support::{BINARY, Site, zip};

/// Passes an entry on, unless the file `NAME.away` says that its server is away.
const FICKLE: &str = "pipeline = [{ op = 'exec', command = ['sh', '-c', \
    '[ ! -e $$DROPWRIGHT_INPUT_NAME.away ] || exit 75; cat'], output = 'stdout' }]";

fn drop_in_order(site: &Site, names: &[&str]) {
    for (time, name) in (1..).zip(names) {
        site.write(format!("in/{name}"), name).date(&format!("in/{name}"), time);
    }
}

#[test]
fn without_parallel_later_inputs_wait_behind_one_that_is_retrying() {
    let site =
        Site::rule(&format!("{FICKLE}\nparallel = false\ntarget = 'out/x'\noverwrite = 'rename'"));
    drop_in_order(&site, &["c", "b", "a"]);
    assert_eq!(site.write("b.away", "").once().exits(1).ends(), ["c succeeded", "b retrying"]);
    // Found later, so its old mtime does not put it first.
    site.write("in/d", "d").date("in/d", 0);
    assert_eq!(site.once().exits(1).ends(), ["b retrying"]);

    let agent = site.watch();
    site.until("it is tried again", || site.times_logged(&["status=retrying"]) >= 2);
    site.until("only the first is out, between two tries", || site.names("out") == ["x"]);
    site.sh("rm b.away");
    site.until_exists("out/x (3)");
    agent.stop();
    site.assert_files("out", &[("x", "c"), ("x (1)", "b"), ("x (2)", "a"), ("x (3)", "d")]);
}

#[test]
fn without_parallel_a_retrying_input_that_is_taken_away_holds_up_no_other() {
    let site = Site::rule(&format!("{FICKLE}\nparallel = false"));
    drop_in_order(&site, &["a", "b"]);
    let agent = site.write("a.away", "").watch();
    site.until_logged(&["status=retrying"]);
    site.sh("rm in/a");
    site.until_exists("out/b");
    agent.stop();
    site.once().did_nothing();
    assert_eq!(site.history_of_statuses(), ["succeeded"]);
}

#[test]
fn a_run_never_replaces_what_a_later_input_published() {
    for overwrite in ["always", "if-changed", "backup", "replace-folder"] {
        let keys = format!("target = 'out/x'\noverwrite = '{overwrite}'\non-success = 'delete'");
        let site = Site::rule(&format!("{FICKLE}\n{}", keys.replace("/x", "/${entry_dir}/x")));
        drop_in_order(&site, &["old", "new"]);
        site.write("old.away", "").once().exits(1);
        site.sh("rm old.away");
        let run = site.once().says(&["kept, not deleted"]).succeeded();
        assert!(site.rows(&run)[0]["detail"].as_str().unwrap().contains("superseded"));
        site.assert_files("out", &[("x", "new")]);
        assert_eq!(site.names("in"), ["old"]);
    }
}

/// Makes the run of `old` fail after it is decided, and lets `new` pass it.
fn overtaken_after_the_decision(overwrite: &str, exists: bool) -> Site {
    let site = Site::rule(&format!(
        "target = 'out/x.csv'\noverwrite = '{overwrite}'\non-success = 'delete'"
    ));
    site.write(if exists { "out/x.csv" } else { "out/other" }, "before");
    let mut staging = None;
    for name in ["old", "new"] {
        let mut once = site.write(format!("in/{name}"), name).program(BINARY);
        let outcome = tap::run(once.arg("--once"), &site.path(""), false, |call| {
            match call.name == "rename"
                && call.paths[1].starts_with("out")
                && *staging.get_or_insert(call.paths[0].clone()) == call.paths[0]
            {
                true => Verdict::Fail(libc::EIO),
                false => Verdict::Allow,
            }
        });
        outcome.exits(1);
    }
    assert_eq!(site.text("out/x.csv"), "new");
    site
}

#[test]
fn a_replay_replaces_nothing_newer_and_deletes_nothing_undelivered() {
    for exists in [true, false] {
        let site = overtaken_after_the_decision("always", exists);
        let run = site.once().succeeded();
        assert_eq!((&site.rows(&run)[0]["action"], &run["files"]), (&"skipped".into(), &0.into()));
        assert_eq!(site.text("out/x.csv"), "new");
        assert_eq!(site.names("in"), ["old"]);
        site.once().did_nothing();
        assert!(site.leftovers().is_empty());
    }
}

#[test]
fn a_replay_under_rename_keeps_both_files() {
    let site = overtaken_after_the_decision("rename", false);
    site.once().succeeded();
    site.assert_files("out", &[("other", "before"), ("x.csv", "new"), ("x (1).csv", "old")]);
    assert!(site.names("in").is_empty());
}

#[test]
fn an_input_that_is_rewritten_while_its_destination_is_opened_is_not_moved() {
    let site = Site::rule("on-success.move = 'done/'");
    site.write("in/a", "old").date("in/a", 1);
    let outcome = tap::run(site.program(BINARY).arg("--once"), &site.path(""), false, |call| {
        if call.name == "mkdir" && call.paths[0].ends_with("done") {
            site.sh("sleep 0.05");
            site.write("in/a", "new").date("in/a", 1);
        }
        Verdict::Allow
    });
    outcome.ok();
    site.once().ok();
    site.assert_files("out", &[("a", "new")]);
    site.assert_files("done", &[("a", "new")]);
}

#[test]
fn runs_that_share_a_marker_and_a_result_table_make_one_of_each() {
    let site = Site::rule("done-marker = 'DONE'\nresults = 'results/latest.csv'");
    let mut names: Vec<_> = (10..60).map(|number| number.to_string()).collect();
    names.iter().for_each(|name| _ = site.write(format!("in/{name}"), "1"));
    site.once().ok();
    names.push("DONE".into());
    assert_eq!(site.names("out"), names);
    assert_eq!(site.names("results"), ["latest.csv"]);
}

#[test]
fn in_a_burst_no_file_appears_beside_the_marker_of_an_earlier_run() {
    let site = Site::rule("done-marker = 'DONE'");
    site.write("out/DONE", "");
    (0..200).for_each(|number| _ = site.write(format!("in/{number}"), "1"));
    let (mut published, mut beside_marker) = (0, 0);
    let outcome = tap::run(site.program(BINARY).arg("--once"), &site.path(""), false, |call| {
        if call.name == "rename"
            && call.paths[1].starts_with("out")
            && !call.paths[1].ends_with("DONE")
        {
            published += 1;
            beside_marker += usize::from(site.exists("out/DONE"));
        }
        Verdict::Allow
    });
    outcome.ok();
    assert_eq!((published, beside_marker), (200, 0));
}

#[test]
fn in_a_burst_a_table_in_the_input_folder_is_written_by_every_run() {
    let site = Site::rule("results = 'in/results/latest.csv'");
    (0..200).for_each(|number| _ = site.write(format!("in/{number}"), "1"));
    let outcome = site.once().ok();
    assert!(!outcome.stderr.contains("left undone"), "{}", outcome.stderr);
    assert_eq!(outcome.lines().len(), 200);
}

#[test]
fn rules_that_want_one_name_at_once_all_get_a_name() {
    let rule = |name| format!("[[rule]]\nname = '{name}'\ninput = 'in/{name}*'\n");
    let defaults = "[defaults]\nsettle = '0s'\ntarget = 'out/x'\noverwrite = 'rename'\n";
    let site = Site::new(&format!("{defaults}{}{}", rule("a"), rule("b")));
    let names: Vec<_> =
        ["a", "b"].iter().flat_map(|r| (10..30).map(move |n| format!("{r}{n}"))).collect();
    names.iter().for_each(|name| _ = site.write(format!("in/{name}"), name));
    site.once().ok();
    let mut texts: Vec<_> =
        site.names("out").iter().map(|n| site.text(&format!("out/{n}"))).collect();
    texts.sort();
    assert_eq!(texts, names);
}

#[test]
fn a_marker_that_large_and_small_runs_share_never_stands_beside_half_a_run() {
    let site = Site::rule("pipeline = [{ op = 'unpack' }]\ndone-marker = 'DONE'");
    std::fs::create_dir(site.path("out")).unwrap();
    let sizes = [300, 2, 300, 2, 2, 300];
    for (run, size) in sizes.iter().enumerate() {
        let names: Vec<_> = (0..*size).map(|number| format!("{run}-{number}")).collect();
        let files: Vec<_> = names.iter().map(|name| (&**name, "1")).collect();
        site.write(format!("in/{run}.zip"), zip(&files));
    }
    let (mut published, mut markers) = (vec![0; sizes.len()], 0);
    let follow = |call: &tap::Call| {
        let to = call.paths.get(1).filter(|_| call.name == "rename");
        let name = to.and_then(|to| to.strip_prefix("out").ok()?.to_str()).unwrap_or_default();
        if name == "DONE" {
            markers += 1;
            assert!(published.iter().zip(sizes).all(|(so_far, all)| [0, all].contains(so_far)));
        } else if let Some(Ok(run)) = name.split_once('-').map(|(run, _)| run.parse::<usize>()) {
            assert!(!site.exists("out/DONE"), "{name} appears beside a marker");
            published[run] += 1;
        }
        tap::Verdict::Allow
    };
    tap::run(site.program(BINARY).arg("--once"), &site.path(""), false, follow).ok();
    assert_eq!(published, sizes);
    assert!(markers > 0 && site.exists("out/DONE"));
}
