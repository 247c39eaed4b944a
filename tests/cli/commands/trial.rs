//! `try`, as someone uses it who writes a first rule.

use crate::support::{Site, zip};

const ORDERS: &str = "Order No;Day;Amount\n007;01.03.2025;1.234,50\n008;02.03.2025;2,00\n";

/// The configuration that `try` has printed, from its first table on.
fn pasted(printed: &str) -> &str {
    &printed[printed.find("\n[[rule").unwrap()..]
}

#[test]
fn from_init_to_a_typed_rule_by_pasting() {
    let site = Site::empty();
    site.run(&["init"]).ok();
    let printed = site.write("orders.csv", ORDERS).run(&["try", "orders.csv"]).exits(1).stdout;
    site.write("dropwright.toml", pasted(&printed).to_owned() + &site.text("dropwright.toml"));
    let printed = site.run(&["try", "orders.csv", "--out", "kept"]).ok().stdout;
    assert!(
        printed.contains("decimal")
            && printed.contains("1234.50")
            && printed.contains("out/orders.jsonl"),
        "{printed}"
    );
    let first = r#"{"Order No":"007","Day":"2025-03-01","Amount":1234.50}"#;
    assert_eq!(site.text("kept/orders.jsonl").lines().next(), Some(first));
    assert!(site.names("out").is_empty() && !site.exists(".dropwright"));
    site.write("kept/orders.jsonl", "mine").run(&["try", "orders.csv", "--out", "kept"]).ok();
    assert!(site.text("kept/orders.jsonl") == "mine" && site.exists("kept/orders (1).jsonl"));
}

#[test]
fn a_table_in_an_archive_gets_its_steps_proposed_one_after_the_other() {
    let site = Site::empty();
    site.run(&["init"]).ok();
    site.write("Q1.zip", zip(&[("orders.csv", ORDERS)]));
    let attempt = || site.run(&["try", "Q1.zip", "--as", "acme/Q1.zip"]).ok().stdout;
    site.write("dropwright.toml", site.text("dropwright.toml") + pasted(&attempt()));
    let encode = "[[rule.pipeline]]\nop = \"encode\"";
    site.write(
        "dropwright.toml",
        site.text("dropwright.toml").replace(encode, &format!("{}{encode}", pasted(&attempt()))),
    );
    let printed = attempt();
    assert!(
        printed.contains("2025-03-02") && printed.contains("out/acme/Q1/orders.jsonl"),
        "{printed}"
    );
    assert!(!printed.contains("[[rule"), "{printed}");
}

#[test]
fn it_starts_no_program_and_asks_no_server_unless_told() {
    let site = Site::rule(
        "input = 'in/*.dat'\ntarget = 'far:'\npipeline = [{ op = 'exec', command = ['tee', 'ran'], output = 'stdout' },
        { op = 'decode-csv', keep-input = true }, { op = 'load', url = 'postgres://me@127.0.0.1:1/x', table = 't' }]",
    );
    site.set_at_top(
        "locations.far = { url = 'sftp://me@127.0.0.1:1/', password = '${secret:absent}' }",
    )
    .write("a.csv", "a\n1\n");
    site.run(&["try", "a.csv"]).exits(2).says(&["no rule takes", "--rule"]);
    assert!(
        site.run(&["try", "a.csv", "--rule", "r"]).ok().stdout.contains("--run-commands")
            && !site.exists("ran")
    );
    let shown = site
        .run(&["try", "a.csv", "--rule", "r", "--run-commands", "--json"])
        .ok()
        .lines()
        .remove(0);
    assert!(
        shown["targets"].to_string().contains("sftp://me@127.0.0.1:1/a.csv") && site.exists("ran"),
        "{shown}"
    );
    assert_eq!(shown["steps"][1]["yields"][0]["rows"][0][0], "1");
}
