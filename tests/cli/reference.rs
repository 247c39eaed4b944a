//! The reference pages, held against the program.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::support::Site;

const CONFIGURATION: &str = include_str!("../../docs/configuration.md");
const COMMANDS: &str = include_str!("../../docs/commands.md");
const STEP_PAGES: &[&str] = &[
    include_str!("../../docs/formats.md"),
    include_str!("../../docs/tables.md"),
    include_str!("../../docs/validate.md"),
    include_str!("../../docs/encode.md"),
    include_str!("../../docs/load.md"),
    include_str!("../../docs/pack-and-exec.md"),
    include_str!("../../docs/openpgp.md"),
    CONFIGURATION,
];

type Words = BTreeSet<String>;

fn schema() -> Value {
    Site::empty().run(&["schema"]).ok().stdout.parse().unwrap()
}

fn keys(table: &Value) -> Words {
    table["properties"].as_object().unwrap().keys().cloned().collect()
}

pub fn step_keys(schema: &Value) -> BTreeMap<String, Words> {
    let steps = &schema["properties"]["defaults"]["properties"]["pipeline"]["items"]["oneOf"];
    let one = |step: &Value| (step["title"].as_str().unwrap().to_owned(), keys(step));
    steps.as_array().unwrap().iter().map(one).collect()
}

fn quoted(text: &str) -> impl Iterator<Item = String> {
    text.split('`')
        .skip(1)
        .step_by(2)
        .map(|word| word.trim_matches(['[', ']']).replace(".NAME", ""))
}

/// The words in the first column of all tables whose header begins with `head`.
fn listed(page: &str, head: &str) -> Words {
    let tables = page.split("\n\n").filter(|table| table.starts_with(&format!("| {head} |")));
    let rows = tables.flat_map(|table| table.lines().skip(2));
    rows.flat_map(|row| quoted(row.split('|').nth(1).unwrap())).collect()
}

#[test]
fn the_tables_of_keys_are_those_of_the_schema() {
    let schema = schema();
    for (head, table) in [
        ("top-level key", &schema),
        ("rule key", &schema["properties"]["rule"]["items"]),
        ("`limits` key", &schema["definitions"]["Limits"]),
        ("`[[notify]]` key", &schema["properties"]["notify"]["items"]),
    ] {
        assert_eq!(listed(CONFIGURATION, head), keys(table), "{head}");
    }
    let of_locations = listed(include_str!("../../docs/remote.md"), "location key");
    assert_eq!(of_locations, keys(&schema["definitions"]["ServerSettings"]));
}

#[test]
fn each_step_s_section_names_all_its_keys() {
    let common = listed(CONFIGURATION, "key of every step");
    for (step, keys) in step_keys(&schema()) {
        let heading = format!("## `{step}`\n");
        let rest = STEP_PAGES.iter().find_map(|page| page.split_once(&heading)).unwrap().1;
        let named: Words =
            quoted(rest.split("\n## ").next().unwrap()).chain(common.clone()).collect();
        assert_eq!(keys.difference(&named).next(), None, "{step}");
    }
}

#[test]
fn each_listed_value_and_default_is_accepted() {
    let policies = listed(CONFIGURATION, "`overwrite`");
    let schema = schema();
    let known = schema["definitions"]["Overwrite"]["oneOf"].as_array().unwrap().iter();
    assert_eq!(policies, known.map(|one| one["const"].as_str().unwrap().to_owned()).collect());

    let tables = CONFIGURATION.split("\n\n").filter(|table| table.starts_with("| rule key |"));
    let default = |row: &str| {
        let mut cells = row.split('|').skip(1);
        let mut next = || cells.next()?.split('`').nth(1);
        Some(format!("{} = {}\n", next()?, next()?))
    };
    let defaults: String = tables.flat_map(str::lines).filter_map(default).collect();
    assert!(defaults.contains("settle = \"2s\""));
    Site::rule(&defaults).run(&["check"]).ok();
}

#[test]
fn the_variables_are_those_that_the_program_knows() {
    // For a word that is near none of them, the message lists them all.
    let message = Site::rule("target = '${?}'").once().exits(2).stderr;
    let known: Words = quoted(message.split_once("use one of").unwrap().1).collect();
    let name = |text: &String| text[2..].split([':', '}']).next().unwrap().to_owned();
    let mut names: Words = listed(CONFIGURATION, "variable").iter().map(name).collect();
    assert!(names.remove("input_N") && names.remove("entry_N"));
    assert_eq!(names, known);
}

#[test]
fn every_command_flag_column_and_field_is_described() {
    let site = Site::rule("");
    let run = site.write("in/a", "").once().succeeded();
    let fields = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<Words>();
    assert_eq!(listed(COMMANDS, "field"), fields(&run));
    assert_eq!(listed(COMMANDS, "column"), fields(&site.rows(&run)[0]));

    let help = site.run(&["-h"]).stdout;
    let commands = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap().lines();
    let commands = commands.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    for command in commands.filter(|name| !["", "help"].contains(name)) {
        assert!(COMMANDS.contains(&format!("`dropwright {command}")), "{command}");
        let help = help.clone() + &site.run(&[command, "-h"]).stdout;
        for flag in help.split([' ', '\n']).filter(|word| word.starts_with("--")) {
            assert!(COMMANDS.contains(flag), "{command} {flag}");
        }
    }
}

#[test]
fn the_manual_page_of_the_configuration_has_every_key() {
    let (site, schema) = (Site::empty(), schema());
    site.run(&["man", "."]).ok();
    let page = site.text("dropwright.toml.5").replace("\\-", "-");
    let tables = [keys(&schema), keys(&schema["properties"]["rule"]["items"])];
    let inner = ["limits.max-ratio", "notify.on", "http.listen", "\"if-newer\""].map(String::from);
    for key in tables.into_iter().chain(step_keys(&schema).into_values()).flatten().chain(inner) {
        assert!(page.contains(&format!("\n\\fB{key}\\fR")), "{key}");
    }
}
