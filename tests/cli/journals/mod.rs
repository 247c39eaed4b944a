//! Journals of every format open whole. Each format has a dump here, made by the release that wrote it.

use crate::support::Site;

const CONFIG: &str = "keep-history = '36500d'
    [defaults]\nsettle = '0s'\ntarget = 'out/'\noverwrite = 'backup'
    [[rule]]\nname = 'keeps'\ninput = 'kept/*'\npipeline = [{ op = 'unpack', when = '*.zip' }]
    [[rule]]\nname = 'moves'\ninput = 'moved/*'\non-success.move = 'done/'";

fn store(site: &Site, sql: &str) {
    std::fs::create_dir_all(site.path(".dropwright")).unwrap();
    let journal = rusqlite::Connection::open(site.path(".dropwright/journal.sqlite")).unwrap();
    journal.execute_batch(sql).unwrap();
}

#[test]
fn format_1_keeps_its_history_and_kept_inputs_and_its_decided_run_is_finished() {
    const STAGING: &str = ".dropwright-31637ecccab9-1";
    let site = Site::new(CONFIG);
    site.write("kept/a.txt", "first").date("kept/a.txt", 1000);
    site.write("kept/b.zip", "no zip").date("kept/b.zip", 2000);
    site.write("moved/a.txt", "second").date("moved/a.txt", 3000);
    site.write("out/a.txt", "first").write(format!("out/{STAGING}/a.txt"), "second");
    site.write(format!("out/{STAGING}/{STAGING}-witness"), "");
    let out = site.path("out");
    let dump = include_str!("format-1.sql")
        .replace("{site}", out.parent().unwrap().to_str().unwrap())
        .replace("{trusted}", &out.components().count().to_string());
    store(&site, &dump);

    assert_eq!(site.once().succeeded()["run_id"], "20261226-065204-3");
    site.assert_files("out", &[("a.txt", "second"), ("a.txt.~1~", "first")]);
    site.assert_files("done", &[("a.txt", "second")]);
    assert!(site.leftovers().is_empty());
    assert_eq!(site.history_of_statuses(), ["succeeded", "failed", "succeeded"]);
    let tables = site.history().into_iter().flat_map(|run| site.table(&run, "action"));
    assert_eq!(tables.collect::<Vec<_>>(), ["created", "failed", "replaced"]);
    site.once().did_nothing();
}

#[test]
fn a_newer_format_is_refused_and_nothing_is_delivered() {
    let site = Site::rule("");
    store(&site, "PRAGMA user_version = 999");
    site.write("in/a", "1").once().exits(1).says(&["format 999", "newer dropwright"]);
    assert!(!site.exists("out"));
}
