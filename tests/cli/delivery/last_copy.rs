//! A file whose input has been deleted is destroyed only where the configuration says so.

use super::unpacking;
use crate::support::{Site, zip};

fn drop_orders(site: &Site, input: &str, content: &str) {
    site.write(input, zip(&[("orders.csv", content)])).once().succeeded();
}

fn edit(site: &Site, from: &str, to: &str) {
    let text = site.text("dropwright.toml");
    assert!(text.contains(from));
    site.write("dropwright.toml", text.replace(from, to));
}

#[test]
fn a_rule_that_deletes_its_inputs_sets_the_old_file_aside() {
    let moved = "on-success = { move = 'done/' }\ndelete-moved-after = '1h'";
    for keys in ["on-success = 'delete'", moved] {
        let site = unpacking(keys);
        for (input, content) in [("in/a.zip", "1"), ("in/b.zip", "2"), ("in/c.zip", "3")] {
            drop_orders(&site, input, content);
        }
        let kept = [("orders.csv", "3"), ("orders.csv.~1~", "1"), ("orders.csv.~2~", "2")];
        site.assert_files("out", &kept);
        assert!(site.names("in").is_empty());
    }
}

#[test]
fn inputs_that_wait_together_each_keep_their_content() {
    let site = unpacking("on-success = 'delete'");
    for number in 1..=20 {
        let input = format!("in/{number:02}.zip");
        site.write(&input, zip(&[("orders.csv", &number.to_string())])).date(&input, number);
    }
    site.once().ok();
    // An input whose file was superseded by a later one's is kept instead.
    assert_eq!(site.names("out").len() + site.names("in").len(), 20);
    assert_eq!(site.text("out/orders.csv"), "20");
}

#[test]
fn no_backup_is_made_of_the_same_content_or_of_a_kept_input_or_against_a_key() {
    for (keys, second) in [
        ("on-success = 'delete'", "1"),
        ("", "2"),
        ("on-success = { move = 'done/' }", "2"),
        ("on-success = 'delete'\noverwrite = 'always'", "2"),
    ] {
        let site = unpacking(keys);
        drop_orders(&site, "in/a.zip", "1");
        drop_orders(&site, "in/b.zip", second);
        site.assert_files("out", &[("orders.csv", second)]);
    }
}

#[test]
fn a_last_copy_outlives_an_edit_of_its_rule() {
    let site = unpacking("on-success = 'delete'");
    drop_orders(&site, "in/a.zip", "1");
    edit(&site, "'delete'", "'keep'");
    drop_orders(&site, "in/b.zip", "2");
    drop_orders(&site, "in/c.zip", "3");
    site.assert_files("out", &[("orders.csv", "3"), ("orders.csv.~1~", "1")]);
}

#[test]
fn another_rule_does_not_replace_a_last_copy() {
    let site = Site::rule(
        "on-success = 'delete'\n[[rule]]\nname = 'other'\ninput = 'other/*'\ntarget = 'out/'",
    );
    site.write("other/.keep", "").write("in/a", "1").once().succeeded();
    site.write("other/a", "2").once().succeeded();
    site.assert_files("out", &[("a", "2"), ("a.~1~", "1")]);
}

#[test]
fn backups_of_last_copies_expire_with_the_outputs() {
    let site = unpacking("on-success = 'delete'\ndelete-outputs-after = '1h'");
    drop_orders(&site, "in/a.zip", "1");
    drop_orders(&site, "in/b.zip", "2");
    assert_eq!(site.names("out").len(), 2);
    edit(&site, "'1h'", "'0s'");
    site.once().did_nothing();
    assert!(site.names("out").is_empty());
}
