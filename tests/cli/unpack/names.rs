//! Names, passwords and times as other systems store them.

use std::io::{Cursor, Write};

use zip::unstable::write::FileOptionsExt;

use super::{
    dropped,
    make::{Stored, Zip},
    refuses, unpacks,
};

/// A zip of one file, whose name is these bytes and `.txt`.
fn zip_named(name: &[u8]) -> Vec<u8> {
    let mut zip = Zip::default();
    zip.add([name, b".txt"].concat(), Stored, b"1", 1, crc32fast::hash(b"1"));
    zip.finish()
}

#[test]
fn a_name_that_cp437_garbles_is_refused_with_likely_encodings() {
    for (label, name) in [
        ("shift_jis", "請求書"),
        ("shift_jis", "テスト"),
        ("gbk", "文档"),
        ("big5", "報告"),
        ("euc-kr", "보고서"),
        ("cp866", "Отчет"),
        ("cp866", "счет"),
        ("windows-1252", "März"),
    ] {
        let bytes = encoding_rs::Encoding::for_label(label.as_bytes()).unwrap().encode(name).0;
        let (archive, file) = (zip_named(&bytes), format!("{name}.txt"));
        let offer = format!("`{label}` gives \"{file}\"");
        refuses("", "a.zip", &archive, "failed", &["name-encoding", &offer]);
        unpacks(&format!("name-encoding = '{label}'"), "a.zip", &archive, &[(&file, "1")]);
    }
}

#[test]
fn western_names_need_no_key_and_a_key_that_is_set_is_obeyed() {
    unpacks("", "a.zip", zip_named(b"Gr\x94\xe1e 5\xf8 \x82t\x82"), &[("Größe 5° été.txt", "1")]);
    unpacks("name-encoding = 'cp437'", "a.zip", zip_named(b"\xc9\xcd"), &[("╔═.txt", "1")]);
    unpacks("name-encoding = 'cp852'", "a.zip", zip_named(b"\x9d\xa2d\xab"), &[("Łódź.txt", "1")]);
}

#[test]
fn a_password_may_be_in_either_code_page_of_the_sender() {
    for (keys, typed) in [
        ("password = 'pä'", &b"p\x84"[..]),
        ("password = 'pä'", b"p\xe4"),
        ("password = 'pä', name-encoding = 'windows-1252'", b"p\x84"),
        ("password = 'да', name-encoding = 'cp866'", b"\xe4\xe0"),
        ("password = '表', name-encoding = 'shift_jis'", b"\x95\x5c"),
    ] {
        let options = zip::write::SimpleFileOptions::default().with_deprecated_encryption(typed);
        let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
        archive.start_file("a", options.unwrap()).unwrap();
        archive.write_all(b"text").unwrap();
        unpacks(keys, "a.zip", archive.finish().unwrap().into_inner(), &[("a", "text")]);
    }
}

#[test]
fn a_zip_s_unix_time_is_signed_unless_its_dos_time_says_otherwise() {
    for (seconds, dos_year, expected) in
        [(-157_766_400i64, 1980, "1965-01-01"), (2_524_608_000, 2050, "2050-01-01")]
    {
        let dos = zip::DateTime::from_date_and_time(dos_year, 1, 1, 0, 0, 0).unwrap();
        let mut options = zip::write::FullFileOptions::default().last_modified_time(dos);
        let field = [&[1][..], &(seconds as u32).to_le_bytes()].concat();
        options.add_extra_field(0x5455, field, false).unwrap();
        let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
        archive.start_file("a", options).unwrap();
        let site = dropped("", "a.zip", archive.finish().unwrap().into_inner());
        site.once().succeeded();
        assert_eq!(site.sh("date -r out/a +%F").trim(), expected);
    }
}
