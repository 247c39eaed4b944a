//! `runs`, `show`, `why` and `retry`.

use crate::support::{Site, zip};

/// Its runs fail until the file `mended` exists.
fn gated(keys: &str) -> Site {
    Site::rule(&format!("pipeline = [{{ op = 'exec', command = ['cat', 'mended', '-'] }}]\n{keys}"))
}

#[test]
fn runs_lists_the_newest_first_and_filters() {
    let site = gated("");
    assert!(site.run(&["runs", "--json"]).ok().stdout.is_empty() && !site.exists(".dropwright"));
    let bad = site.write("in/a", "").once().failed(&[]);
    let good = site.write("mended", "").write("in/b", "").once().succeeded();
    let ids = |args: &[&str]| -> Vec<_> {
        let runs = site.run(&[&["runs", "--json"], args].concat()).ok().lines();
        runs.iter().map(|run| run["run_id"].clone()).collect()
    };
    let (bad, good) = (&bad["run_id"], &good["run_id"]);
    assert_eq!(ids(&["--rule", "r"]), [good.clone(), bad.clone()]);
    assert_eq!(ids(&["--status", "failed"]), std::slice::from_ref(bad));
    assert_eq!(ids(&["--limit", "1"]), std::slice::from_ref(good));
    site.run(&["runs"]).ok().prints(&["succeeded", "exited with status 1"]);
    site.run(&["runs", "--status", "faild"]).exits(2).says(&["failed"]);
    site.run(&["runs", "--rule", "rr"]).exits(2).says(&["unknown rule `rr`"]);
}

#[test]
fn show_takes_an_id_or_its_number() {
    let site = Site::rule("");
    let printed = site.write("in/a", "").run(&["--once"]).ok().stdout;
    assert_eq!(site.run(&["show", "1"]).ok().stdout.trim(), printed.trim());
    site.run(&["show", "2"]).exits(2).says(&["no run `2`", "dropwright runs"]);
}

#[test]
fn why_says_what_keeps_a_file_from_running() {
    let site = Site::rule(
        "input = 'in/*.{zip,part}*'\nexclude = 'old*'\nready-marker = '${input_name}.ok'",
    );
    for (file, words) in [
        ("in/a.zip", &["rule `r` takes it", "ready-marker", "a.zip.ok"][..]),
        ("in/a.txt", &["no rule takes it", "does not match"]),
        ("in/old.zip", &["`exclude`"]),
        ("in/.a.zip", &["temporary name"]),
        ("in/b.zip.ok", &["marker"]),
        ("in/b.zip", &["it is ready"]),
        ("elsewhere", &["no rule's input folder"]),
    ] {
        site.write(file, "").run(&["why", file]).ok().prints(words);
    }
    site.run(&["why", "in/none.zip"]).ok().prints(&["does not exist"]);
    Site::rule("settle = '1h'").write("in/a", "").run(&["why", "in/a"]).prints(&["settle"]);
    assert!(!site.exists(".dropwright"));
}

#[test]
fn why_traces_outputs_and_moved_inputs() {
    let site = Site::rule("pipeline = [{ op = 'unpack' }]\non-failure = { move = 'failed/' }");
    let run = site.write("in/a.zip", zip(&[("d/x", "")])).once().succeeded();
    site.run(&["why", "out/d/x"]).prints(&[run["run_id"].as_str().unwrap(), "d/x", "in/a.zip"]);
    site.run(&["why", "in/a.zip"]).prints(&["processed, and is kept", "succeeded"]);
    site.write("in/b", "text").once().failed(&[]);
    for file in ["in/b", "failed/b"] {
        site.run(&["why", file]).prints(&["cannot detect", "failed/b", "dropwright retry"]);
    }
    assert_eq!(
        site.run(&["why", "in/b", "--json"]).lines()[0]["file"],
        site.path("in/b").to_str().unwrap()
    );
}

#[test]
fn retry_takes_an_input_back_and_runs_only_that() {
    let site = gated("on-failure = { move = 'failed/' }\non-success = { move = 'done/' }");
    let run = site.write("in/d/a", "1").once().failed(&[]);
    site.write("mended", "").write("in/other", "");
    site.run(&["retry", run["run_id"].as_str().unwrap(), "--json"]).succeeded();
    site.assert_files("out", &[("d/a", "1")]);
    assert_eq!((site.names("failed").len(), site.names("done")), (0, vec!["d/a".into()]));
    site.run(&["retry", "--failed"]).ok().prints(&["nothing to retry"]);
    site.run(&["retry", "1"]).exits(1).says(&["has been retried as run"]);
    site.sh("rm done/d/a");
    site.run(&["retry", "2"]).exits(1).says(&["is gone"]);
}

#[test]
fn retry_failed_runs_each_failure_once() {
    let site = gated("");
    site.write("in/a", "1").write("in/b", "2").once().exits(1);
    assert_eq!(site.run(&["retry", "--failed", "--json"]).exits(1).lines().len(), 2);
    assert_eq!(
        site.write("mended", "").run(&["retry", "--failed", "--json"]).ok().lines().len(),
        2
    );
    site.assert_files("out", &[("a", "1"), ("b", "2")]);
}

#[test]
fn retry_delivers_a_good_run_again_unless_its_input_was_deleted() {
    let site = Site::rule("duplicates = 'skip'");
    site.write("in/a", "1").once().succeeded();
    site.sh("rm out/a");
    site.run(&["retry", "1", "--json"]).succeeded();
    assert!(site.exists("out/a"));

    let site = Site::rule("on-success = 'delete'");
    site.write("in/a", "1").once().succeeded();
    site.run(&["retry", "1"]).exits(1).says(&["was deleted"]);
}

#[test]
fn retry_says_so_if_no_rule_takes_the_input_any_more() {
    let site = gated("on-failure = { move = 'failed/' }");
    site.write("in/a", "1").once().failed(&[]);
    site.write("dropwright.toml", site.text("dropwright.toml").replace("in/**", "in/*.zip"));
    site.run(&["retry", "1"]).exits(1).says(&["no rule takes"]);
    assert!(site.exists("failed/a"));
}

#[test]
fn all_of_them_work_beside_a_running_agent() {
    for keys in ["", "on-failure = { move = 'failed/' }"] {
        let site = gated(keys);
        let agent = site.write("in/a", "1").watch();
        site.until("it fails", || site.run(&["runs"]).ok().stdout.contains("failed"));
        site.run(&["check"]).ok();
        site.run(&["show", "1"]).ok().prints(&["exited with status 1"]);
        site.run(&["why", "in/a"]).ok().prints(&["dropwright retry"]);
        site.write("mended", "").run(&["retry", "--failed"]).ok().prints(&["queued 1 input"]);
        site.until("it is delivered", || site.exists("out/a"));
        agent.stop();
    }
}

#[test]
fn runs_filters_by_time_and_input() {
    let site = Site::rule("parallel = false");
    let inputs = ["acme/Cafe\u{301}.zip", "acme/b.csv", "globex/c.zip"];
    inputs.iter().for_each(|input| _ = site.write(format!("in/{input}"), "").once().succeeded());
    // 2025-03-06 23:59:59 and 2025-03-07 23:59:59, in UTC.
    site.in_journal(
        "UPDATE runs SET started = 1741305599000 WHERE id = 1;
        UPDATE runs SET started = 1741391999000 WHERE id = 2",
    );
    let numbers = |filters: &str| -> String {
        let args: Vec<_> = ["runs", "--json"].into_iter().chain(filters.split(' ')).collect();
        let runs = site.run(&args).ok().lines();
        runs.iter().map(|run| run["run_id"].as_str().unwrap().chars().last().unwrap()).collect()
    };
    for (filters, expected) in [
        ("--since 2025-03-07", "32"),
        ("--since 2025-03-07 --until 2025-03-07", "2"),
        ("--until 2025-03-07T12:00", "1"),
        ("--since 2025-03-08T00:30:00+01:00", "32"),
        ("--since 2d", "3"),
        ("--until 2d", "21"),
        ("--until 00:00 --input acme/*", "21"),
        ("--input *.ZIP", "31"),
        ("--input *.zip --limit 1", "3"),
        ("--input caf\u{e9}.*", "1"),
        ("--input cme/*", ""),
    ] {
        assert_eq!(numbers(filters), expected, "{filters}");
    }
    site.run(&["runs", "--since", "friday"]).exits(2).says(&["`--since`", "2025-03-07", "2d"]);
    site.run(&["runs", "--input", "[a"]).exits(2).says(&["`--input`", "never closed"]);
}

#[test]
fn a_run_dated_far_in_the_future_does_not_keep_later_ones_from_being_pruned() {
    let site = Site::rule("");
    for name in ["a", "b", "c"] {
        site.write(format!("in/{name}"), "").once().succeeded();
    }
    site.in_journal(
        "UPDATE runs SET started = 99999999999999 WHERE id = 1;
        UPDATE runs SET started = 1000 WHERE id = 2",
    );
    site.once().did_nothing();
    let inputs: Vec<_> = site.history().iter().map(|run| run["inputs"][0].clone()).collect();
    assert_eq!(inputs, ["in/a", "in/c"].map(|input| site.path(input).display().to_string()));
}

#[test]
fn retry_takes_the_filters_of_runs_and_needs_yes() {
    let site = Site::rule(
        "pipeline = [{ op = 'exec', command = ['test', '-e', 'mended'], output = 'input' }]",
    );
    site.write("in/acme/a", "1").write("in/globex/b", "2").once().exits(1);
    let filter = ["retry", "--since", "1h", "--status", "failed", "--input", "acme/*"];
    let listed = site.write("mended", "").run(&filter).exits(2).says(&["1 run", "--yes"]).stdout;
    assert!(
        listed.contains("acme/a") && !listed.contains("globex") && !site.exists("out"),
        "{listed}"
    );
    site.run(&[&filter[..], &["--yes"]].concat()).ok();
    assert_eq!(site.names("out"), ["acme/a"]);
}

#[test]
fn looking_back_needs_no_secret_and_passes_over_a_rule_with_a_mistake() {
    let site =
        Site::rule("pipeline = [{ op = 'unpack', password = '${secret:zip}', when = '*.zip' }]");
    site.write("secrets/zip", "pw").write("in/a", "1").once().succeeded();
    site.sh("rm -r secrets; printf '[[rule]]\\nname = \"new\"\\ninptu = 1\\n' >> dropwright.toml");
    site.once().exits(2);
    assert_eq!(site.run(&["runs", "--json"]).ok().says(&["inptu"]).lines().len(), 1);
    assert!(site.run(&["show", "1"]).ok().stdout.contains("created"));
    assert!(site.run(&["why", "in/a"]).ok().stdout.contains("rule `r` takes it"));
}

#[test]
fn why_names_all_inputs_of_a_merged_file_and_no_others() {
    for steps in [
        "{ op = 'decode-csv' }, { op = 'encode', format = 'csv', name = '${column:to}' }",
        "{ op = 'pack', format = 'zip', name = '${input_subdir}' }",
    ] {
        let site = Site::rule(&format!("collect = '1h'\npipeline = [{steps}]"));
        site.write("in/x/a.csv", "to\nx\n")
            .write("in/y/b.csv", "to\ny\n")
            .write("in/x/c.csv", "to\nx\n")
            .once()
            .succeeded();
        let output = format!("out/{}", site.names("out")[0]);
        let why = site.run(&["why", &output]).ok().stdout;
        assert!(why.contains("a.csv") && why.contains("c.csv") && !why.contains("b.csv"), "{why}");
    }
}
