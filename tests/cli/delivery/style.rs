//! How outputs look: times, modes, names, and the marker behind them.

use super::unpacking;
use crate::support::{BINARY, Site, zip};

#[test]
fn mtime_is_the_entry_s_or_now() {
    for (keys, is_the_entry_s) in [("", true), ("mtime = 'now'", false)] {
        let site = unpacking(keys);
        site.write("in/a.zip", zip(&[("a", "")])).once().succeeded();
        assert_eq!(site.sh("date -r out/a '+%F %T'") == "2024-05-06 07:08:10\n", is_the_entry_s);
    }
}

#[test]
fn modes_follow_the_umask_unless_they_are_given() {
    for (keys, modes) in
        [("", "750 750 640"), ("file-mode = '0664'\ndir-mode = '2775'", "2775 2775 664")]
    {
        let site = unpacking(keys);
        site.write("in/a.zip", zip(&[("d/a", "")]));
        let script =
            format!("umask 027; '{BINARY}' --once -q; stat -c%a out out/d out/d/a | xargs");
        assert_eq!(site.sh(&script).trim(), modes);
    }
}

#[test]
#[ignore = "needs root"]
fn owner_and_group_by_name_or_number() {
    let site = unpacking("owner = 'daemon'\ngroup = 4321\nresults = 'out/r.csv'");
    site.write("in/a.zip", zip(&[("d/a", "")])).once().succeeded();
    assert_eq!(site.sh("stat -c%U:%g out/d out/d/a out/r.csv | uniq"), "daemon:4321\n");
}

#[test]
fn windows_names() {
    let site = unpacking("target-names = 'windows'\ntarget = 'out/${input_logical_name}/'");
    let files = [("a:b?.txt", "1"), ("con.txt", "2"), ("Dir./x ", "3"), ("DIR./y", "4")];
    site.write("in/12:30.zip", zip(&files)).once().succeeded();
    let expected = [("a_b_.txt", "1"), ("con_.txt", "2"), ("Dir_/x_", "3"), ("Dir_/y", "4")];
    site.assert_files("out/12_30", &expected);
}

#[test]
fn for_windows_names_that_differ_in_case_are_one_target() {
    let site = unpacking("target-names = 'windows'");
    site.write("in/a.zip", zip(&[("a", ""), ("A", "")])).once().failed(&["same target"]);
    site.write("out/Dir/Read.me", "old").write("in/b.zip", zip(&[("DIR/READ.ME", "new")]));
    assert_eq!(site.table(&site.once().succeeded(), "action"), ["replaced"]);
    site.assert_files("out", &[("Dir/Read.me", "new")]);
}

#[test]
fn for_windows_a_name_from_macos_and_its_twin_are_one_target() {
    let site = unpacking("target-names = 'windows'");
    site.write("in/a.zip", zip(&[("K\u{f6}ln.txt", "old")])).once().succeeded();
    site.write("in/b.zip", zip(&[("Ko\u{308}ln.txt", "new")])).once().succeeded();
    site.assert_files("out", &[("K\u{f6}ln.txt", "new")]);
}

#[test]
fn for_windows_each_run_of_a_burst_sees_the_names_of_the_others() {
    let site =
        Site::rule("target-names = 'windows'\ntarget = 'out/${entry_name}'\noverwrite = 'rename'");
    for number in 0..20 {
        site.write(format!("in/a/file{number}"), "1").write(format!("in/b/FILE{number}"), "2");
    }
    site.once().ok();
    let folded: std::collections::HashSet<String> =
        site.names("out").iter().map(|name| name.to_lowercase()).collect();
    assert_eq!(folded.len(), 40);
}

#[test]
fn the_marker_lies_in_the_target_root_of_a_run_that_published() {
    let site = unpacking(
        "target = 'out/${input_logical_name}/x-${entry_path}'\ndone-marker = '${input_name}.done'",
    );
    site.write("in/a.zip", zip(&[("d/f", "1")]))
        .write("in/b.zip", zip(&[]))
        .write("in/c.txt", "bad");
    site.once().exits(1);
    site.assert_files("out", &[("a/x-d/f", "1"), ("a/a.zip.done", "")]);
}

#[test]
fn the_marker_and_the_table_outlive_replace_folder() {
    let site =
        unpacking("overwrite = 'replace-folder'\ndone-marker = 'DONE'\nresults = 'out/meta/r.csv'");
    site.write("in/a.zip", zip(&[("a", "")])).once().succeeded();
    site.write("in/b.zip", zip(&[("b", "")])).once().succeeded();
    assert_eq!(site.names("out"), ["DONE", "b", "meta/r.csv"]);
    assert!(site.leftovers().is_empty());
}

#[test]
fn with_a_staging_dir_the_target_never_holds_a_hidden_folder() {
    let site = Site::rule(
        "staging-dir = 'stage'\npipeline = [{ op = 'write', target = 'out/first', keep-input = true },
        { op = 'exec', command = ['ls', '-A', 'out'] }]",
    );
    site.write("out/old", "").write("in/listing", "").once().succeeded();
    assert_eq!(site.text("out/listing"), "old\n");
    assert!(site.leftovers().is_empty());
}

#[test]
fn what_a_subfolder_of_the_input_folder_hides_from_others_stays_hidden() {
    let site = Site::rule("");
    site.write("in/closed/d/a", "1").write("in/open/a", "2").sh("chmod 750 in in/closed");
    site.once().ok();
    assert_eq!(site.sh("stat -c %a out/closed/d/a out/open/a"), "640\n644\n");
}
