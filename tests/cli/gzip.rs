//! The header and trailer of gzip, in files below and above the size that is decoded on its own thread.

use std::io::Write;

use flate2::{Compression, GzBuilder};

use crate::support::Site;

/// A member with every optional field, and the length of its header.
fn member(text: &str) -> (Vec<u8>, usize) {
    let builder = GzBuilder::new().extra(*b"ab\x01\0\0").filename("name").comment("a comment");
    let mut encoder = builder.write(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    let (mut bytes, fields) = (encoder.finish().unwrap(), 10 + 7 + 5 + 10);
    bytes[3] |= 2;
    let crc = crc32fast::hash(&bytes[..fields]) as u16;
    bytes.splice(fields..fields, crc.to_le_bytes());
    (bytes, fields + 2)
}

fn texts() -> [String; 2] {
    [10, 300_000].map(|lines| (0..lines).map(|n: u64| format!("{}\n", n * n)).collect())
}

fn site_with(bytes: &[u8]) -> Site {
    let site = Site::pipeline("{ op = 'unpack' }");
    site.write("in/a.gz", bytes);
    site
}

#[test]
fn members_with_optional_fields_are_joined() {
    for text in texts() {
        let site = site_with(&[member("a").0, member("").0, member(&text).0].concat());
        site.once().succeeded();
        assert!(site.text("out/a") == format!("a{text}"));
    }
}

#[test]
fn a_wrong_name_checksum_or_size_is_damage() {
    for (bytes, _) in texts().map(|text| member(&text)) {
        for at in [18, bytes.len() - 8, bytes.len() - 1] {
            let mut bytes = bytes.clone();
            bytes[at] ^= 1;
            site_with(&bytes).once().failed(&["checksum"]);
        }
    }
}

#[test]
fn a_cut_in_any_part_is_incomplete() {
    for (bytes, header) in texts().map(|text| member(&text)) {
        for length in [9, 14, 19, header - 1, header, bytes.len() - 12, bytes.len() - 1] {
            site_with(&bytes[..length]).once().ended("incomplete", &[]);
        }
    }
}
