//! What only a terminal gets: short tables, and progress bars.

use crate::support::{BINARY, Site, zip};

/// Runs the binary on a terminal of 80 columns, and gives all that it wrote there.
fn on_terminal(site: &Site, args: &str) -> String {
    site.write("run.sh", format!("stty cols 80 rows 40; TERM=xterm NO_COLOR=1 '{BINARY}' {args}"));
    site.sh("script -qc 'sh run.sh' screen > /dev/null -f; cat screen")
}

#[test]
#[ignore = "needs script, from util-linux"]
fn long_tables_are_shortened_and_say_how_to_see_the_rest() {
    let names: Vec<_> = (100..200).map(|number| format!("file-{number}")).collect();
    let site = Site::pipeline("{ op = 'unpack' }");
    site.write("in/a.zip", zip(&names.iter().map(|name| (&**name, "")).collect::<Vec<_>>()));
    for (args, hint) in
        [("--dry-run", "| less"), ("unpack in/a.zip", "| less"), ("--once", "dropwright show")]
    {
        let screen = on_terminal(&site, args);
        assert!(screen.contains("file-119") && !screen.contains("file-120"), "{screen}");
        assert!(screen.contains(hint), "{screen}");
    }
    assert!(on_terminal(&site, "show 1").contains("file-199"));
}

#[test]
#[ignore = "needs script, from util-linux"]
fn a_long_run_gets_a_bar() {
    let site = Site::pipeline(
        "{ op = 'exec', output = 'input', timeout = '1m', command = ['sh', '-c', 'until grep -q \"B/5 B\" screen; do sleep 0.1; done'] }",
    );
    assert!(on_terminal(site.write("in/a", "12345"), "--once").contains("succeeded"));
}

#[test]
#[ignore = "needs script, from util-linux"]
fn tables_fit_the_terminal_and_an_error_is_shown_once() {
    let site = Site::pipeline("{ op = 'unpack' }");
    let long = format!("{}orders.csv", "a long folder/".repeat(9));
    site.write("in/good.zip", zip(&[(&long, "1")])).write("in/bad.zip", "no archive");
    site.write("in/cut.zip", &zip(&[("a", "1")])[..40]);
    for args in ["--dry-run", "--once", "runs"] {
        let screen = on_terminal(&site, args);
        let lines = screen.lines().filter(|line| !line.starts_with("Script "));
        assert!(lines.clone().all(|line| line.trim_end().chars().count() <= 80), "{screen}");
        let words = lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
        for once in ["cannot detect", "let the upload finish"] {
            assert_eq!(words.matches(once).count(), 1, "{screen}");
        }
        assert!(args == "runs" || words.contains("/orders.csv"), "{screen}");
    }
}

#[test]
#[ignore = "needs script, from util-linux"]
fn many_inputs_end_in_counts_and_only_trouble_gets_a_table() {
    let site = Site::rule("settle = '300ms'\npipeline = [{ op = 'unpack' }]");
    (0..60).for_each(|number| {
        _ = site.write(format!("in/{number}.zip"), zip(&[(&number.to_string(), "1")]))
    });
    let screen = on_terminal(site.write("in/bad.zip", "no archive"), "--once");
    assert!(
        screen.contains("61 runs: 60 succeeded, 1 failed") && screen.contains("/61 inputs"),
        "{screen}"
    );
    assert_eq!(screen.matches("target_data_uri").count(), 1, "{screen}");
}
