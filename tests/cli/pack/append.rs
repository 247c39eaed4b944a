//! `append`, `manifest` and `verify`.

use sha2::{Digest, Sha256};

use super::{MANY_FILES, ONE_FILE, members, with_bad_crc};
use crate::{
    support::{Site, zip},
    unpack::make,
};

fn appending(format: &str, keys: &str) -> Site {
    Site::rule(&format!(
        "on-success = 'delete'\nresults-sha256 = true
        pipeline = [{{ op = 'pack', format = '{format}', name = 'all.{format}', append = true, {keys} }}]"
    ))
}

/// Unpacks the archive into `back/`.
fn unpack(site: &Site, format: &str) {
    let archive = format!("out/all.{format}");
    site.run(&["unpack", &archive, "--target", "back", "--password", "pw", "--links", "keep"]).ok();
}

#[test]
fn an_archive_of_any_format_grows_and_doubles_nothing() {
    let encrypted = [("zip", "password = 'pw'"), ("7z", "password = 'pw'")];
    for (format, keys) in
        MANY_FILES.map(|format| (format, "verify = true")).into_iter().chain(encrypted)
    {
        let site = appending(format, keys);
        for (name, text) in [("a.log", "1"), ("d/b.log", "2"), ("a.log", "3"), ("a.log", "3")] {
            site.write(format!("in/{name}"), text).once().succeeded();
        }
        assert_eq!((site.names("out").len(), site.names("in").len()), (1, 0), "{format}");
        unpack(&site, format);
        site.assert_files("back", &[("a.log", "1"), ("d/b.log", "2"), ("a (1).log", "3")]);
        assert!(site.leftovers().is_empty());
    }
}

#[test]
fn the_result_row_describes_the_whole_archive() {
    let site = appending("zip", "");
    let run =
        site.write("out/all.zip", zip(&[("old", "1")])).write("in/new", "2").once().succeeded();
    assert_eq!(members(&site, "out/all.zip"), ["old=1", "new=2"]);
    let bytes = &site.files("out")["all.zip"];
    let row = format!("replaced, {}, {}", bytes.len(), hex::encode(Sha256::digest(bytes)));
    assert_eq!(site.table(&run, "action entry_size sha256"), [row]);
}

#[test]
fn other_programs_archives_keep_their_entries() {
    let files = [("d/a", "1"), ("link", "-> d/a")];
    for (format, old) in [
        ("tar", make::tar(&[("./", ""), ("./d/a", "1"), ("./link", "-> d/a")])),
        ("zip", make::zip(&files)),
        ("zip", [b"a prefix", &make::zip(&files)[..]].concat()),
    ] {
        let site = appending(format, "");
        site.write(format!("out/all.{format}"), old).write("in/new", "2").once().succeeded();
        unpack(&site, format);
        site.assert_files("back", &[files[0], files[1], ("new", "2")]);
    }
}

#[test]
fn an_archive_that_cannot_be_read_whole_fails_the_run_and_stays() {
    let good = zip(&[("old", "first")]);
    for (format, old) in [
        ("zip", with_bad_crc(good.clone(), "first")),
        ("zip", good[..good.len() - 5].to_vec()),
        ("zip", b"some text".to_vec()),
        ("tar", make::tar(&[("a", "1"), ("b", "=> a")])),
    ] {
        let (site, name) = (appending(format, ""), format!("all.{format}"));
        site.write(format!("out/{name}"), &old).write("in/new", "2");
        site.once().failed(&[&name, "cannot be added to", "left as it is"]);
        assert_eq!(site.files("out"), [(name, old)].into());
        assert!(site.exists("in/new") && site.leftovers().is_empty());
    }
}

#[test]
fn runs_of_several_rules_take_turns() {
    let rule = |name: &str| {
        format!(
            "[[rule]]\nname = '{name}'\ninput = 'in/{name}*'\nsettle = '0s'\ntarget = 'out/'
            on-success = 'delete'\npipeline = [{{ op = 'pack', name = 'all.zip', append = true }}]\n"
        )
    };
    let site = Site::new(&(rule("a") + &rule("b")));
    let names: Vec<_> =
        ["a", "b"].iter().flat_map(|rule| (10..22).map(move |n| format!("{rule}{n}"))).collect();
    names.iter().for_each(|name| _ = site.write(format!("in/{name}"), name));
    site.once().ok();
    let mut found = members(&site, "out/all.zip");
    found.sort();
    assert_eq!(found, names.iter().map(|name| format!("{name}={name}")).collect::<Vec<_>>());
    assert_eq!((site.names("out").len(), site.names("in").len()), (1, 0));
}

#[test]
fn a_dry_run_leaves_the_archive_alone() {
    let (site, old) = (appending("zip", ""), zip(&[("old", "1")]));
    site.write("out/all.zip", &old).write("in/new", "2").run(&["--once", "--dry-run"]).ok();
    assert_eq!(site.files("out"), [("all.zip".to_owned(), old)].into());
}

#[test]
fn the_manifest_comes_last_and_covers_every_file() {
    for format in ["zip", "tar.zst"] {
        let site = appending(format, "manifest = 'SHA256SUMS', verify = true");
        for name in ["a", "d/b c", "line\nend"] {
            site.write(format!("in/{name}"), name).once().succeeded();
        }
        unpack(&site, format);
        assert_eq!(site.names("back"), ["SHA256SUMS", "a", "d/b c", "line\nend"]);
        assert_eq!(site.sh("cd back; sha256sum --strict -c SHA256SUMS").matches(": OK").count(), 3);
        if format == "zip" {
            let found = members(&site, "out/all.zip");
            assert!(found.len() == 4 && found[3].starts_with("SHA256SUMS="), "{found:?}");
        }
    }
}

#[test]
fn a_file_of_the_manifest_s_name_is_never_replaced() {
    let site = appending("zip", "manifest = 'SUMS'");
    site.write("out/all.zip", zip(&[("a", "1"), ("SUMS", "mine")]))
        .write("in/b", "2")
        .once()
        .succeeded();
    let found = members(&site, "out/all.zip");
    assert!(found[..3] == ["a=1", "SUMS=mine", "b=2"] && found[3].starts_with("SUMS (1)="));
    site.write("in/SUMS", "theirs").once().failed(&["name of the manifest"]);
}

#[test]
fn verify_reads_a_compressed_file_back() {
    for format in ONE_FILE {
        let site =
            Site::pipeline(&format!("{{ op = 'pack', format = '{format}', verify = true }}"));
        site.write("in/a.tar", make::tar(&[("a", "1")])).once().succeeded();
    }
}

#[test]
fn keys_that_cannot_work_stop_the_start() {
    appending("gz", "").once().exits(2).says(&["only one entry", "tar.gz"]);
    let site = Site::pipeline("{ op = 'pack', append = true }, { op = 'pack', format = 'gz' }");
    site.once().exits(2).says(&["must reach its target unchanged"]);
    let site =
        Site::rule("overwrite = 'replace-folder'\npipeline = [{ op = 'pack', append = true }]");
    site.once().exits(2).says(&["no archive to append to"]);
}
