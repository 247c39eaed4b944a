//! Paths that would lead somewhere else than was meant stop the start.

use crate::support::{BINARY, Outcome, Site};

/// A site for each key that holds a path or a glob, with `start` at its beginning.
fn sites(start: &str) -> impl Iterator<Item = Site> {
    let of_rules = [
        "input = '@/*'",
        "target = '@/'",
        "results = '@/r.csv'",
        "on-success.move = '@/'",
        "on-failure.move = '@/'",
        "staging-dir = '@/s'",
        "require = '@/r'",
        "done-marker = '@/done'",
        "pipeline = [{ op = 'write', target = '@/' }]",
        "pipeline = [{ op = 'unpack', password-file = '@/p' }]",
    ];
    let at_top =
        ["state-dir = '@/s'", "secrets-dir = '@/s'", "include = '@/*.toml'", "locations.a = '@/a'"];
    let with_top = move |key: &str| {
        let site = Site::rule("");
        site.set_at_top(&key.replace('@', start));
        site
    };
    let of_rules = of_rules.into_iter().map(move |key| Site::rule(&key.replace('@', start)));
    of_rules.chain(at_top.into_iter().map(with_top))
}

#[test]
fn an_empty_variable_in_a_path_stops_the_start() {
    for site in sites("./${env:BASE}") {
        let outcome = Outcome::of(site.program(BINARY).arg("--once").env("BASE", ""));
        outcome.exits(2).says(&["`BASE` is empty"]);
    }
}

#[test]
fn a_url_is_no_path_and_its_password_is_not_shown() {
    for (start, scheme) in [("sftp://me:SECRET@host/in", "`sftp://…`"), ("${env:URL}", "`s3://…`")]
    {
        for site in sites(start) {
            let mut check = site.program(BINARY);
            let outcome = Outcome::of(check.arg("check").env("URL", "s3://key:SECRET@bucket"));
            assert!(!outcome.exits(2).says(&[scheme]).stderr.contains("SECRET"));
        }
    }
}

#[test]
fn a_variable_without_its_dollar_or_braces_is_named() {
    for (target, words) in [
        ("out/{input_1}/", ["`{input_1}`", "write `${input_1}`"]),
        ("out/$input_name", ["`$input_name`", "write `${input_name}`"]),
        ("out/{{ now:%Y }}/", ["`{ now:%Y }`", "write `${now:%Y}`"]),
    ] {
        Site::rule(&format!("target = '{target}'")).run(&["check"]).exits(2).says(&words);
    }
    let site = Site::rule("target = 'out/{draft}/$RECYCLE/$$rule/$${rule}/'");
    site.write("in/a", "").once().succeeded();
    assert_eq!(site.names("out"), ["{draft}/$RECYCLE/$rule/${rule}/a"]);
}
