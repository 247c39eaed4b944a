//! `collect`, and rules that feed each other.

use super::unpacking;
use crate::support::{Site, zip};

#[test]
fn collected_entries_have_their_own_input_s_variables() {
    let site = Site::rule(
        "collect = '02:00'\ntarget = 'out/${input_subdir}/all'\non-success = { move = 'done/' }
        results = 'results/${input_subdir}.jsonl'\ndone-marker = 'DONE'",
    );
    site.write("in/a/1", "1").write("in/a/2", "2").write("in/b/3", "3");
    site.sh("touch -d 2020-01-01 in/a/1");
    assert_eq!(site.once().succeeded()["inputs"].as_array().unwrap().len(), 3);
    let outputs = [("a/all", "1"), ("a/all (1)", "2"), ("b/all", "3")];
    site.assert_files("out", &[&outputs[..], &[("a/DONE", ""), ("b/DONE", "")]].concat());
    assert_eq!(site.names("done"), ["a/1", "a/2", "b/3"]);
    assert_eq!(site.names("results"), ["a.jsonl", "b.jsonl"]);
}

#[test]
fn an_input_in_trouble_leaves_the_batch() {
    let site =
        unpacking("collect = '1h'\non-success = 'delete'\non-failure = { move = 'failed/' }");
    let archive = zip(&[("c", "3")]);
    site.write("in/a.zip", zip(&[("a", "1")])).write("in/b.zip", zip(&[("b", "2"), ("../x", "")]));
    site.write("in/c.zip", &archive[..40]).write("in/d.zip", zip(&[("d", "4")]));
    let mut statuses: Vec<_> =
        site.once().exits(1).lines().iter().map(|run| run["status"].to_string()).collect();
    statuses.sort();
    assert_eq!(statuses.concat(), r#""failed""incomplete""succeeded""#);
    assert_eq!(site.names("out"), ["a", "d"]);
    assert_eq!(site.names("in"), ["c.zip"]);
    assert_eq!(site.names("failed"), ["b.zip", "b.zip.error.txt"]);
}

#[test]
fn only_the_input_with_a_skipped_file_is_spared_from_deletion() {
    let site = Site::rule("collect = '1h'\non-success = 'delete'\noverwrite = 'never'");
    site.write("out/b", "old").write("in/a", "1").write("in/b", "2");
    site.once().says(&["\"b\" is kept"]).succeeded();
    assert_eq!(site.names("in"), ["b"]);
}

#[test]
fn an_input_that_gave_the_batch_nothing_is_not_deleted() {
    let site = Site::rule(
        "collect = '1h'\non-success = 'delete'
        pipeline = [{ op = 'unpack', entry-selector = '*.csv' }, { op = 'pack' }]",
    );
    site.write("in/a.zip", zip(&[("a.csv", "1")])).write("in/b.zip", zip(&[("b.txt", "2")]));
    site.write("in/c.zip", zip(&[("c.csv", "3")])).once().succeeded();
    assert_eq!(site.names("in"), ["b.zip"]);
}

#[test]
fn a_watching_agent_collects_after_the_duration() {
    let site = Site::rule("collect = '1s'\npipeline = [{ op = 'pack', name = 'all.zip' }]");
    let agent = site.write("in/a", "1").write("in/b", "2").watch();
    site.until("the batch is published", || site.exists("out/all.zip"));
    agent.stop();
    let runs = site.run(&["runs", "--json"]).lines();
    assert_eq!((runs.len(), runs[0]["inputs"].as_array().unwrap().len()), (1, 2));
}

#[test]
fn once_follows_a_chain_of_rules() {
    let site = Site::new(
        "[[rule]]\nname = 'second'\ninput = 'mid/*'\ntarget = 'out/'\nsettle = '1h'
        [[rule]]\nname = 'first'\ninput = 'in/*'\ntarget = 'mid/'\nsettle = '0s'",
    );
    assert_eq!(site.write("in/a", "1").once().ok().lines().len(), 2);
    site.assert_files("out", &[("a", "1")]);
}

#[test]
fn a_loop_of_rules_fails() {
    let site = Site::new(
        "[defaults]\nsettle = '0s'\non-success = 'delete'
        [[rule]]\nname = 'there'\ninput = 'in/*'\ntarget = 'back/${entry_name}x'
        [[rule]]\nname = 'back'\ninput = 'back/*'\ntarget = 'in/'",
    );
    let runs = site.write("in/a", "1").once().exits(1).says(&["loop"]).lines();
    assert_eq!(runs.iter().filter(|run| run["status"] == "succeeded").count(), 16);
}

#[test]
fn an_input_whose_target_is_taken_leaves_the_batch() {
    for (keys, in_the_way) in [("overwrite = 'fail'", "out/b"), ("", "out/b/file")] {
        let site = Site::rule(&format!("collect = '1h'\n{keys}"));
        site.write(in_the_way, "old").write("in/a", "1").write("in/b", "2").write("in/c", "3");
        let mut ends = site.once().exits(1).ends();
        ends.sort();
        assert_eq!(ends, ["a succeeded", "b failed"]);
        assert_eq!(site.text("out/a") + &site.text(in_the_way) + &site.text("out/c"), "1old3");
    }
}

#[test]
fn the_twin_of_an_input_that_fails_is_no_duplicate() {
    let site = unpacking("collect = '1h'\nduplicates = 'skip'\non-success = 'delete'");
    site.write("in/a.zip", "not an archive").write("in/b.zip", "not an archive");
    site.write("in/c.zip", zip(&[("c", "3")])).once().exits(1);
    assert_eq!(site.names("in"), ["a.zip", "b.zip"]);
    assert_eq!(site.names("out"), ["c"]);
}

#[test]
fn inputs_that_are_moved_to_one_name_are_each_known_again() {
    let site = Site::rule("collect = '1h'\non-success.move = 'in/done/${input_name}'");
    site.write("in/a/x.csv", "1").write("in/b/x.csv", "22").once().succeeded();
    site.once().did_nothing();
    assert_eq!(site.names("in"), ["done/x (1).csv", "done/x.csv"]);
}

#[test]
fn one_further_pass_mends_every_wrong_guess_of_a_top_folder() {
    let site = Site::rule(
        "collect = '1h'\npipeline = [
          { op = 'exec', output = 'input', command = ['sh', '-c', 'echo >> reads'] },
          { op = 'unpack', strip-components = 'auto' }]",
    );
    for n in 0..6 {
        let files = [(&*format!("top{n}/a"), "1"), (&*format!("b{n}"), "2")];
        site.write(format!("in/{n}.tar"), crate::unpack::make::tar(&files));
    }
    assert_eq!(site.once().succeeded()["files"], 12);
    assert_eq!((site.text("reads").len(), site.text("out/top5/a")), (12, "1".into()));
}

#[test]
fn only_the_input_with_a_skipped_link_is_spared_from_deletion() {
    let site = unpacking("collect = '1h'\non-success = 'delete'");
    let mut archive = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_size(1);
    archive.append_data(&mut header, "b", &b"2"[..]).unwrap();
    header.set_size(0);
    header.set_entry_type(tar::EntryType::Symlink);
    archive.append_link(&mut header, "link", "/etc/passwd").unwrap();
    site.write("in/a.zip", zip(&[("a", "1")])).write("in/b.tar", archive.into_inner().unwrap());
    site.write("in/c.zip", zip(&[("c", "3")])).once().says(&["\"b.tar\" is kept"]).succeeded();
    assert_eq!(site.names("out"), ["a", "b", "c"]);
    assert_eq!(site.names("in"), ["b.tar"]);
}

#[test]
fn a_clash_of_a_packed_file_fails_only_the_inputs_in_it() {
    let site = Site::rule(
        "collect = '1h'\noverwrite = 'fail'
        pipeline = [{ op = 'pack', name = '${input_subdir}.zip' }]",
    );
    site.write("out/taken.zip", "old").write("in/taken/a", "1").write("in/taken/b", "2");
    let mut ends = site.write("in/free/c", "3").write("in/free/d", "4").once().exits(1).ends();
    ends.sort();
    assert_eq!(ends, ["a failed", "b failed", "c succeeded"]);
    assert_eq!(site.text("out/taken.zip"), "old");
    assert!(site.exists("out/free.zip"));
}

#[test]
fn a_loop_through_a_link_fails_too() {
    let site = Site::new(
        "[defaults]\nsettle = '0s'\non-success = 'delete'
        [[rule]]\nname = 'there'\ninput = 'in/*'\ntarget = 'back/${entry_name}x'
        [[rule]]\nname = 'back'\ninput = 'back/*'\ntarget = 'link/'",
    );
    std::os::unix::fs::symlink("in", site.path("link")).unwrap();
    let runs = site.write("in/a", "1").once().exits(1).says(&["loop"]).lines();
    assert_eq!(runs.iter().filter(|run| run["status"] == "succeeded").count(), 16);
}
