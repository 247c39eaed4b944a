//! Archives that were cut into numbered parts, or compressed once more on their way.

use super::{
    make::{self, COMPRESSIONS, compressed, containers, tar},
    unpacks,
};
use crate::support::Site;

const FILES: make::Files<'_> = &[("d/a.txt", "first"), ("b.txt", "second")];

fn archives() -> Vec<(String, Vec<u8>)> {
    let tars =
        COMPRESSIONS.map(|format| (format!("a.tar.{format}"), compressed(format, &tar(FILES))));
    containers(FILES)
        .map(|(name, bytes)| (name.to_owned(), bytes))
        .into_iter()
        .chain(tars)
        .collect()
}

/// A site whose glob spells only the name of the set, with the archive in three parts.
fn with_parts(name: &str, archive: &[u8]) -> Site {
    let site = Site::rule(&format!(
        "input = 'in/*{}'\ntarget = 'out/${{input_1}}-${{input_logical_name}}/'
        on-success = 'delete'\npipeline = [{{ op = 'unpack' }}]",
        &name[1..]
    ));
    for (number, part) in (1..).zip(archive.chunks(archive.len().div_ceil(3))) {
        site.write(format!("in/{name}.{number:03}"), part);
    }
    site
}

#[test]
fn numbered_parts_of_any_format_are_one_set() {
    for (name, archive) in archives() {
        let site = with_parts(&name, &archive);
        site.once().succeeded();
        site.assert_files("out/a-a", FILES);
        assert!(site.names("in").is_empty(), "{name}");
    }
    let site = with_parts("a.csv.gz", &compressed("gz", b"1,2"));
    site.once().succeeded();
    site.assert_files("out", &[("a-a.csv/a.csv", "1,2")]);
}

#[test]
fn a_set_that_lacks_a_part_is_incomplete() {
    for (name, archive) in archives() {
        for missing in [2, 3] {
            let site = with_parts(&name, &archive);
            site.sh(&format!("rm in/{name}.00{missing}"));
            site.once().ended("incomplete", &[]);
        }
    }
}

#[test]
fn a_part_that_does_not_belong_is_never_deleted_unread() {
    for (name, archive) in archives() {
        let site = with_parts(&name, &archive);
        site.write(format!("in/{name}.004"), "someone's notes").once().failed(&["volumes"]);
        assert_eq!(site.names("in").len(), 4, "{name}");
    }
}

#[test]
fn a_date_behind_the_ending_makes_no_set() {
    unpacks("", "a.gz.2025", compressed("gz", &tar(FILES)), FILES);
}

#[test]
fn a_compression_that_the_name_does_not_mention_is_taken_off() {
    for (name, archive) in archives() {
        unpacks("", &name, compressed("gz", &archive), FILES);
    }
    for (name, inner) in [("a.gz.gz", "a.gz"), ("a.svgz.gz", "a.svgz")] {
        let site = super::dropped("", name, compressed("gz", &compressed("gz", b"1")));
        site.once().succeeded();
        assert_eq!(site.files("out")[inner], compressed("gz", b"1"));
    }
}
