//! A mistake stops the start, with its place and a remedy.

use crate::support::Site;

/// Each case is keys of a rule, of which the last line is wrong, and words of the message.
#[track_caller]
fn refused(cases: &[(&str, &[&str])]) {
    for (keys, words) in cases {
        let site = Site::rule(keys);
        let line = site.text("dropwright.toml").lines().count();
        let outcome = site.write("in/a", "1").once().exits(2);
        outcome.says(&[&format!("dropwright.toml:{line}:")]).says(words);
        assert_eq!(site.names(""), ["dropwright.toml", "in/a"]);
        assert!(!site.exists(".dropwright"));
    }
}

#[test]
fn an_empty_value_turns_no_guard_off_and_drops_nothing() {
    let table = |steps: &str| format!("pipeline = [{{ op = 'decode-csv' }}, {steps}]");
    refused(&[
        ("pipeline = [{ op = 'discard', when = [] }]", &["the list is empty"]),
        ("pipeline = [{ op = 'pack', manifest = '' }]", &["is empty"]),
        ("require = ''", &["is empty"]),
        ("done-marker = ''", &["is empty"]),
        ("exclude = '${env:IS_NOT_SET}*'", &["is not set"]),
        (
            &table("{ op = 'map', where = { b = [] } }, { op = 'encode', format = 'csv' }"),
            &["no row would pass"],
        ),
        (&table("{ op = 'encode', format = 'text', template = '' }"), &["needs a `template`"]),
    ]);
}

#[test]
fn unknown_words_get_the_nearest_valid_one() {
    refused(&[
        ("overwite = 'never'", &["unknown key `overwite`", "`overwrite`?"]),
        ("on_success = 'delete'", &["`on-success`?"]),
        ("pipline = []", &["`pipeline`?"]),
        ("overwrite = 'if-new'", &["unknown value `if-new`", "`if-newer`?"]),
        ("limits = { max-entrys = 1 }", &["`max-entries`?"]),
        ("pipeline = [{ op = 'unpak' }]", &["unknown step `unpak`", "`unpack`?"]),
        ("pipeline = [{ op = 'unpack', keep-inputs = true }]", &["`keep-input`?"]),
        ("[[rule.pipeline]]\nop = 'unpack'\nstrip-component = 1", &["`strip-components`?"]),
        ("target = 'out/${entry_pth}'", &["unknown variable `entry_pth`", "`entry_path`?"]),
        ("target-data-uri = 'a@temp'", &["unknown location `temp`", "`tmp`?"]),
        ("[[rules]]", &["`rule`?"]),
        ("pipeline = [{ op = 'unpack', components = 1 }]", &["`strip-components`?"]),
        ("excess = 'a'", &["use one of", "`existing`"]),
    ]);
}

#[test]
fn a_key_in_the_wrong_table_is_sent_to_the_right_one() {
    refused(&[
        ("workers = 2", &["`workers`", "top of the file"]),
        ("max-entries = 2", &["`max-entries`", "`limits`"]),
        ("strip-components = 1", &["`strip-components`", "`unpack` step"]),
        ("[[rule.pipeline]]\nop = 'unpack'\non-success = 'delete'", &["`on-success`", "the rule"]),
    ]);
}

#[test]
fn bad_values_name_their_key_and_a_good_spelling() {
    refused(&[
        ("settle = 5", &["`settle`", "\"2s\""]),
        ("settle = true", &["`settle`", "\"2s\""]),
        ("parallel = 'no'", &["`parallel`", "`true` or `false`"]),
        ("overwrite = true", &["`overwrite`", "in quotes"]),
        ("file-mode = 644", &["`file-mode`", "\"0640\""]),
        ("limits = { max-unpacked-size = '1 gig' }", &["`max-unpacked-size`", "\"1GiB\""]),
        ("limits = { max-entries = -1 }", &["`max-entries`", "whole number"]),
        ("limits = 5", &["`limits`", "a table"]),
        ("collect = '25:00'", &["\"02:00\""]),
        ("on-success = 'move'", &["`on-success`", "{ move = \"done/\" }"]),
        ("on-success = 'done/'", &["`on-success`", "{ move = \"done/\" }"]),
        ("on-success = { move = 'done' }", &["every input", "\"done/\""]),
        ("on-failure = 'delete'", &["`on-failure`", "{ move = \"failed/\" }"]),
        ("owner = 'no-such-user'", &["no user `no-such-user`"]),
        ("results = 'results/'", &["file name"]),
        ("results = 'r.pdf'", &[".xlsx"]),
        ("pipeline = ['unpack']", &["{ op = "]),
        ("delete-outputs-after = '6M'", &["minutes or months"]),
        ("target = 'out'\non-success = 'delete'", &["replace the last", "in a `/`"]),
        ("on-success.move = 'done/${now:%Y-%m}'", &["renamed", "%m}/"]),
        ("target = '${input_dir}-out/'", &["a `/` must follow"]),
        ("token = 'x'", &["in `[http]`"]),
        ("[[notify]]\ncommand = 'echo hi'", &["no shell"]),
        ("settle = 2s", &["not valid TOML"]),
        ("settle =\u{a0}'2s'", &["not valid TOML", "no-break"]),
        ("settle\u{a0}= '2s'", &["no-break"]),
        ("settle = “2s”", &["not valid TOML", "typographic quote"]),
    ]);
}

#[test]
fn bad_globs_and_templates() {
    refused(&[
        ("input = 'in/[a'", &["bad glob", "never closed"]),
        ("input = 'in/${rule}/*'", &["${env:NAME}"]),
        ("exclude = '{a,b'", &["bad glob"]),
        ("pipeline = [{ op = 'filter', entry-regex = '*.csv' }]", &["expression: repetition"]),
        ("target = 'out/${entry_path'", &["never closed"]),
        ("target = 'out/${input_2}/'", &["`input` has 1 group"]),
        ("target = 'out/${entry_1}'", &["0 groups"]),
        ("target = 'out/${column:a}'", &["`encode`"]),
        ("target = 'out/${now:%!}/'", &["strftime"]),
        ("target = 'out/${env:NO_SUCH_VARIABLE}/'", &["`NO_SUCH_VARIABLE` is not set"]),
        ("target = 'out/${archive_name:outer}/'", &["unknown step id `outer`"]),
        ("target = 'out/${entry_dir}/../x'", &["leave its folder"]),
        ("target-data-uri = '../${entry_path}@tmp'", &["leave its folder"]),
        ("done-marker = '../done'", &["leave its folder"]),
        ("on-success = { move = 'done/${entry_name}' }", &["once for the input"]),
    ]);
}

#[test]
fn steps_that_do_not_fit_together() {
    refused(&[
        ("pipeline = [{ op = 'decode-csv' },\n{ op = 'pack' }]", &["`pack` takes files"]),
        ("pipeline = [{ op = 'encode', format = 'csv' }]", &["takes records"]),
        ("pipeline = [{ op = 'decode-csv' }]", &["add an `encode`"]),
        ("pipeline = [{ op = 'pack', id = 'a' },\n{ op = 'pack', id = 'a' }]", &["two steps"]),
        (
            "pipeline = [{ op = 'write', target = 'a/' },\n{ op = 'pack' }]",
            &["`keep-input = true`"],
        ),
        ("pipeline = [{ op = 'write' }]", &["needs a `target`"]),
        ("pipeline = [{ format = 'zip' }]", &["`op` is missing"]),
    ]);
}

#[test]
fn rules_need_a_name_an_input_and_a_target() {
    let rule = "[[rule]]\nname = 'a'\ninput = 'in/*'\ntarget = 'out/'\n";
    for (text, words) in [
        (String::new(), [":1:1:", "no rule"]),
        (rule.replace("name = 'a'\n", ""), [":1:1:", "`name` is missing"]),
        (rule.replace("input = 'in/*'\n", ""), [":1:1:", "`input` is missing"]),
        (rule.replace("target = 'out/'\n", ""), [":1:1:", "`target` is missing"]),
        (rule.repeat(2), [":6:", "two rules have the name `a`"]),
        (format!("{rule}target-data-uri = '@tmp'"), [":5:", "both given"]),
        (format!("[defaults]\ninput = 'in/*'\n{rule}"), [":2:", "cannot have a default"]),
        (format!("workers = 0\n{rule}"), ["`workers`", "from 1"]),
        (format!("settle = '1s'\n{rule}"), [":1:1:", "[defaults]"]),
    ] {
        Site::new(&text).once().exits(2).says(&words);
    }
}

#[test]
fn a_mistake_is_shown_in_the_file_that_has_it() {
    let site = Site::new("include = 'conf.d/*.toml'\n[defaults]\ntarget = 'out/${input_2}/'");
    site.write("conf.d/a.toml", "[[rule]]\nname = 'a'\ninput = 'in/*'\n");
    site.once().exits(2).says(&["dropwright.toml:3:", "rule `a`"]);
    site.write("conf.d/a.toml", "[[rule]]\nname = 'a'\ninput = 'in/*/*'\nsetle = '1s'");
    site.once().exits(2).says(&["conf.d/a.toml:4:1:", "`settle`?"]);
    site.write("conf.d/a.toml", "\nworkers = 1");
    site.once().exits(2).says(&["conf.d/a.toml:2:1:", "only `[[rule]]`"]);
    site.write("conf.d/a.toml", b"\n\n# caf\xe9");
    site.once().exits(2).says(&["conf.d/a.toml:3:", "UTF-8"]);
    Site::new("include = 'more.toml'").once().exits(2).says(&["more.toml` does not exist"]);
}

#[test]
fn keys_for_a_shared_journal_need_one() {
    for line in ["lease = '5s'", "agent-name = 'a'"] {
        let site = Site::rule("");
        site.set_at_top(line);
        site.once().exits(2).says(&["dropwright.toml:1:", "share a `journal`", "remove this key"]);
    }
}

#[test]
fn no_message_shows_a_password() {
    for step in ["password = 77123", "password = ['77123', 77123]", "password = '77123' x"] {
        let outcome = Site::pipeline(&format!("{{ op = 'unpack', {step} }}")).once().exits(2);
        assert!(!outcome.stderr.contains("77123"), "{}", outcome.stderr);
    }
}
