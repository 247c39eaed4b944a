//! `[template.NAME]`, `extends` and `vars`.

use crate::support::{Site, zip};

const SHARED: &str = "include = 'conf.d/*.toml'
[defaults]
settle = '${var:wait}'
target = 'never/'
limits = { max-entries = 1 }
vars = { wait = '0s', folder = 'out/${var:partner}' }
[template.partner]
input = 'in/${var:partner}/*'
target = '${var:folder}/'
[template.zipped]
extends = 'partner'
limits = { max-ratio = 9 }
pipeline = [{ op = 'unpack', entry-selector = '*.${var:kind}' }]
vars = { kind = 'csv' }
";

fn site(rules: &str) -> Site {
    let site = Site::new(SHARED);
    site.write("conf.d/rules.toml", rules);
    site
}

#[test]
fn a_rule_starts_from_its_template_over_the_defaults() {
    let site = site(
        "[[rule]]\nname = 'a'\nextends = 'partner'\nvars = { partner = 4711 }
        [[rule]]\nname = '${var:partner}'\nextends = 'zipped'\nvars.partner = 'beta'
        target = 'out/${rule}-$${var:partner}/'
        [[rule]]\nname = 'c'\nextends = 'zipped'\nvars = { partner = 'gamma', kind = 'txt' }",
    );
    site.write("in/4711/a", "1").write("in/beta/b.zip", zip(&[("b.csv", "2")]));
    site.write("in/gamma/c.zip", zip(&[("c.txt", "3")])).once().ok();
    let expected = [("4711/a", "1"), ("beta-${var:partner}/b.csv", "2"), ("gamma/c.txt", "3")];
    site.assert_files("out", &expected);
    site.write("in/gamma/d.zip", zip(&[("1.txt", ""), ("2.txt", "")]));
    site.once().failed(&["max-entries"]);
}

#[test]
fn a_variable_may_name_a_secret_or_a_column() {
    let site = Site::rule(
        "vars = { partner = 'acme' }
        pipeline = [
          { op = 'exec', command = ['sh', '-c', 'echo key; printenv K'], env.K = '${secret:${var:partner}}' },
          { op = 'decode-csv' },
          { op = 'map', add = { '${var:partner}' = '${column:key}' }, columns = ['${var:partner}'] },
          { op = 'encode', format = 'jsonl' },
        ]",
    );
    site.write("secrets/acme", "s").write("in/a.csv", "").once().succeeded();
    site.assert_files("out", &[("a.jsonl", "{\"acme\":\"s\"}\n")]);
}

#[test]
fn a_mistake_is_shown_where_it_was_typed() {
    let line = |site: &Site, start: &str| {
        let text = site.text("dropwright.toml");
        format!("dropwright.toml:{}:", text.lines().position(|l| l.starts_with(start)).unwrap() + 1)
    };
    for (keys, start, words) in [
        ("extends = 'partner'\nvars.partnr = 'a'", "input", "`${var:partner}` has no value"),
        ("extends = 'partner'\nvars = { partner = 'a', wait = 'x' }", "settle", "not a duration"),
        ("extends = 'zipped'\nvars = { partner = 'a', kind = '[' }", "pipeline", "bad glob"),
        ("extends = 'partner'\nvars.partner = '${var:folder}'", "input", "needs itself"),
    ] {
        let site = site(&format!("[[rule]]\nname = 'a'\n{keys}"));
        site.run(&["check"]).exits(2).says(&[&line(&site, start), "for rule `a`", words]);
    }
    for (keys, words) in [
        ("extends = 'partnr'", "did you mean `partner`?"),
        ("extend = 'partner'", "did you mean `extends`?"),
        ("vars = { partner = true }", "must be a text"),
    ] {
        let site = site(&format!("[[rule]]\nname = 'a'\n{keys}"));
        site.run(&["check"]).exits(2).says(&["rules.toml:3:", words]);
    }
}

#[test]
fn a_template_is_checked_even_if_no_rule_extends_it() {
    for (keys, words) in [
        ("[template.t]\nsetle = '1s'", "`settle`?"),
        ("[template.t]\nname = 'x'", "give it in each rule"),
        ("[template]\nsettle = '1s'", "`[template.NAME]`"),
        ("extends = 'a'\n[template.a]\nextends = 'b'\n[template.b]\nextends = 'a'", "circle"),
    ] {
        Site::rule(keys).run(&["check"]).exits(2).says(&[words]);
    }
}
