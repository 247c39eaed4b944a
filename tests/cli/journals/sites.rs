//! A site folder that is moved or copied.

use crate::support::{Outcome, Site, zip};

const RULES: &str = "[defaults]\nsettle = '0s'\ntarget = 'out/'\noverwrite = 'rename'
    [[rule]]\nname = 'keeps'\ninput = 'in/*.txt'\ndelete-outputs-after = '1h'
    [[rule]]\nname = 'moves'\ninput = 'in/*.zip'\npipeline = [{ op = 'unpack' }]
    on-success.move = 'done/'\non-failure.move = 'failed/'";

fn run_in(site: &Site, folder: &str, args: &[&str]) -> Outcome {
    site.run(&[&["--config", &format!("{folder}/dropwright.toml"), "--json"], args].concat())
}

/// It has a kept input, a failed one, and a run that is decided and not finished.
fn used_site() -> Site {
    let site = Site::new(RULES);
    site.write("in/kept.txt", "1").write("in/bad.zip", "this is no zip").once().exits(1);
    site.write("in/good.zip", zip(&[("x", "2")])).kill_after_decision();
    site
}

#[test]
fn a_moved_or_copied_site_goes_on_where_it_was_and_leaves_the_original_alone() {
    for (how, to) in [("cp -a", "site"), ("cp -r", "deeper/down/site"), ("mv", "site")] {
        let (original, new) = (used_site(), Site::empty());
        let from = original.path("");
        new.sh(&format!("mkdir -p {to}; shopt -s dotglob; {how} {}* {to}", from.display()));
        let before = original.files("");

        let why = run_in(&new, to, &["why", &format!("{to}/in/kept.txt")]);
        why.ok().prints(&["processed, and is kept"]);
        assert_eq!(run_in(&new, to, &["--once"]).ok().ends(), ["good.zip succeeded"], "{how}");
        run_in(&new, to, &["--once"]).did_nothing();
        new.assert_files(&format!("{to}/out"), &[("kept.txt", "1"), ("x", "2")]);
        assert_eq!(new.names(&format!("{to}/in")), ["kept.txt"]);
        assert!(new.exists(&format!("{to}/done/good.zip")) && new.leftovers().is_empty());

        new.write(format!("{to}/failed/bad.zip"), zip(&[("y", "3")]));
        run_in(&new, to, &["retry", "--failed"]).succeeded();
        assert_eq!(original.files(""), before, "{how}");
    }
}

#[test]
fn a_copy_inside_the_original_deletes_its_own_old_outputs() {
    let site = Site::new(RULES);
    site.write("in/kept.txt", "1").once().succeeded();
    site.in_journal("UPDATE expiries SET written = written - 3600000");
    site.sh("mkdir test; cp -a .dropwright dropwright.toml in out test");
    run_in(&site, "test", &["--once"]).did_nothing();
    assert!(site.exists("out/kept.txt") && !site.exists("test/out/kept.txt"));
}

#[test]
fn a_dry_run_in_a_copy_sees_what_is_kept_and_changes_nothing() {
    let site = Site::new(RULES);
    site.write("in/kept.txt", "1").once().succeeded();
    site.sh("mkdir test; cp -a .dropwright dropwright.toml in out test");
    let before = site.files("test");
    run_in(&site, "test", &["--dry-run"]).did_nothing();
    assert_eq!(site.files("test"), before);
}

#[test]
fn folders_beside_that_of_the_configuration_move_with_it() {
    let site = Site::empty();
    site.write(
        "a/conf/dropwright.toml",
        RULES.replace("'in/", "'../in/").replace("'out/", "'../out/"),
    );
    run_in(site.write("a/in/kept.txt", "1"), "a/conf", &["--once"]).succeeded();
    site.sh("mv a b");
    run_in(&site, "b/conf", &["--once"]).did_nothing();
}

#[test]
fn a_folder_with_an_absolute_path_stays_where_it_is() {
    let site = Site::empty();
    let absolute = format!("'{}/", site.path("a/in").display());
    site.write("a/dropwright.toml", RULES.replace("'in/", &absolute));
    run_in(site.write("a/in/kept.txt", "1"), "a", &["--once"]).succeeded();
    site.sh("cp -a a b");
    run_in(&site, "b", &["--once"]).did_nothing();
}

#[test]
fn a_state_dir_that_moves_alone_changes_no_path() {
    let site = Site::new(RULES);
    site.write("in/kept.txt", "1").once().succeeded();
    site.sh("mkdir var; mv .dropwright var");
    site.set_at_top("state-dir = 'var/.dropwright'").once().did_nothing();
}
