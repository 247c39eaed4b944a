//! Random histories of a site whose rules leave `overwrite` unset. Whatever happens, the content of
//! each input is still in some file, unless `delete-outputs-after` has had the chance to expire it.

use std::{collections::BTreeSet, io::Cursor};

use proptest::{
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};

use crate::support::{Site, zip};

/// Few names, so that inputs and outputs meet. A name that ends in `.zip` is an archive of two files.
const NAMES: [&str; 6] = ["a.csv", "a.csv", "b.csv", "sub/a.csv", "x.zip", "y.zip"];
const SUCCESS: [&str; 5] = [
    "on-success = 'delete'",
    "on-success = 'delete'",
    "on-success.move = 'done/'\ndelete-moved-after = '0s'",
    "on-success.move = 'done/'\nkeep-moved = 1",
    "on-success.move = 'done/'",
];
const TARGETS: [&str; 3] = ["out/", "out/${entry_name}", "out/${entry_extension}/latest.csv"];

#[derive(Clone, Debug)]
struct Rule {
    /// Part of its name, so an edit may rename it.
    version: bool,
    on_success: &'static str,
    target: &'static str,
    collects: bool,
    expires: bool,
}

#[derive(Clone, Debug)]
enum Event {
    /// With `is_repeat`, the content is that of the drop before.
    Drop {
        rule: usize,
        name: &'static str,
        is_repeat: bool,
    },
    Run,
    /// While the rules are broken, their inputs fail.
    Break(bool),
    Retry {
        run: u8,
        as_new: bool,
    },
    RetryFailed,
    Edit(usize, Rule),
}

fn rule() -> impl Strategy<Value = Rule> {
    let (seldom, settings) = (|| prop::bool::weighted(0.15), (select(&SUCCESS), select(&TARGETS)));
    (seldom(), settings, seldom(), seldom()).prop_map(
        |(version, (on_success, target), collects, expires)| Rule {
            version,
            on_success,
            target,
            collects,
            expires,
        },
    )
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        8 => (0..2usize, select(&NAMES), prop::bool::weighted(0.2))
            .prop_map(|(rule, name, is_repeat)| Event::Drop { rule, name, is_repeat }),
        5 => Just(Event::Run),
        1 => any::<bool>().prop_map(Event::Break),
        1 => (1..8u8, any::<bool>()).prop_map(|(run, as_new)| Event::Retry { run, as_new }),
        1 => Just(Event::RetryFailed),
        2 => (0..2usize, rule()).prop_map(|(index, rule)| Event::Edit(index, rule)),
    ]
}

struct History {
    site: Site,
    rules: [Rule; 2],
    drops: u64,
    /// The contents that must be in some file.
    owed: BTreeSet<String>,
}

impl History {
    fn configure(&self) {
        let table = |(index, rule): (usize, &Rule)| {
            let Rule { version, on_success, target, .. } = rule;
            let collect = if rule.collects { "collect = '1h'" } else { "" };
            let expiry = if rule.expires { "delete-outputs-after = '0s'" } else { "" };
            format!(
                "[[rule]]\nname = 'r{index}-{version}'\ninput = 'in/{index}/**'\ntarget = '{target}'
                {on_success}\n{collect}\n{expiry}\n"
            )
        };
        let defaults = "[defaults]\nsettle = '0s'\ndurability = 'none'\non-failure.move = 'failed/'
            pipeline = [{ op = 'unpack', when = '*.zip' },
                { op = 'exec', when = 'b.csv', command = ['test', '!', '-e', 'broken'], output = 'input' }]\n";
        let rules: String = self.rules.iter().enumerate().map(table).collect();
        self.site.write("dropwright.toml", format!("{defaults}{rules}"));
    }

    fn play(&mut self, event: Event) {
        match event {
            Event::Drop { rule, name, is_repeat } => self.drop_file(rule, name, is_repeat),
            Event::Run => self.call(&["--once"]),
            Event::Break(true) => _ = self.site.write("broken", ""),
            Event::Break(false) => _ = std::fs::remove_file(self.site.path("broken")),
            Event::Retry { run, as_new: false } => self.call(&["retry", &run.to_string()]),
            Event::Retry { run, as_new: true } => {
                self.call(&["retry", "--as-new", &run.to_string()])
            }
            Event::RetryFailed => self.call(&["retry", "--failed"]),
            Event::Edit(index, rule) => {
                self.rules[index] = rule;
                self.configure();
            }
        }
    }

    fn drop_file(&mut self, rule: usize, name: &str, is_repeat: bool) {
        let path = format!("in/{rule}/{name}");
        // A sender that overwrites a waiting input loses that file itself.
        if self.site.exists(&path) {
            return;
        }
        self.drops += u64::from(!is_repeat);
        // All have one size and one mtime, so only their content tells them apart.
        let texts = ["a", "b"].map(|part| format!("rule {rule} drop {:03} {part}", self.drops));
        if name.ends_with(".zip") {
            self.site.write(&path, zip(&[("a.csv", &texts[0]), ("b.csv", &texts[1])]));
            self.owed.extend(texts);
        } else {
            self.site.write(&path, &texts[0]);
            self.owed.extend(texts.into_iter().take(1));
        }
        self.site.date(&path, 1);
    }

    fn call(&mut self, args: &[&str]) {
        let outcome = self.site.run(args);
        let is_unknown_run = args[0] == "retry" && outcome.stderr.contains("no run");
        assert!(matches!(outcome.code, Some(0 | 1)) || is_unknown_run, "{}", outcome.stderr);
        let present = self.contents();
        let has_expired = |text: &String| {
            let is_of = |index: usize| text.starts_with(&format!("rule {index} "));
            !present.contains(text) && (0..2).any(|index| self.rules[index].expires && is_of(index))
        };
        self.owed = self.owed.iter().filter(|text| !has_expired(text)).cloned().collect();
        let lost: Vec<_> = self.owed.difference(&present).collect();
        assert!(lost.is_empty(), "{args:?} lost {lost:?}\n{}{}", outcome.stdout, outcome.stderr);
    }

    /// Of all files, and of the entries of those that are archives.
    fn contents(&self) -> BTreeSet<String> {
        let mut contents = BTreeSet::new();
        let files = ["in", "out", "done", "failed"].map(|folder| self.site.files(folder));
        for bytes in files.into_iter().flat_map(|files| files.into_values()) {
            match zip::ZipArchive::new(Cursor::new(&bytes)) {
                Ok(mut archive) => contents.extend((0..archive.len()).map(|index| {
                    std::io::read_to_string(archive.by_index(index).unwrap()).unwrap()
                })),
                Err(_) => _ = contents.insert(String::from_utf8_lossy(&bytes).into_owned()),
            }
        }
        contents
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 32,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    })]

    #[test]
    fn no_history_loses_the_content_of_an_input(
        rules in [rule(), rule()],
        events in prop::collection::vec(event(), 10..40),
    ) {
        let mut history = History { site: Site::empty(), rules, drops: 0, owed: BTreeSet::new() };
        history.site.sh("mkdir -p in/0 in/1");
        history.configure();
        for event in events.into_iter().chain([Event::Run, Event::Run]) {
            history.play(event);
        }
    }
}
