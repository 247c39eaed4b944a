//! Compressed files in a RAR 4, which are decoded piece by piece.

use crate::support::Site;

const END_OF_FILE: [u8; 2] = [254, 0];
/// Asks for a filter on the next eight bytes. Its program only returns, and is no standard one.
const FILTER: [u8; 7] = [255, 0xa4, 0, 2, 2, 0x5c, 0x5c];

/// The packed data of a file. The literals up to 253 have themselves as their code, 254 stands for
/// the end of a block, and 255 for a filter.
fn packed(codes: &[u8]) -> Vec<u8> {
    // The code lengths 0 and 8 are written as one bit each.
    let pre_code = (0..20).map(|length| (u32::from(length == 0 || length == 8), 4));
    let lengths = (0..404).map(|symbol| (u32::from(matches!(symbol, 0..254 | 256 | 257)), 1));
    let data = codes.iter().chain(&END_OF_FILE).chain(&[0; 2]).map(|code| (u32::from(*code), 8));
    let (mut bytes, mut bits, mut count) = (Vec::new(), 0, 2);
    for (value, width) in pre_code.chain(lengths).chain(data) {
        (bits, count) = (bits << width | value, count + width);
        if count >= 8 {
            count -= 8;
            bytes.push((bits >> count) as u8);
        }
    }
    bytes
}

fn block(kind: u8, flags: u16, fields: &[u8]) -> Vec<u8> {
    let size = 7 + fields.len() as u16;
    let header = [&[kind][..], &flags.to_le_bytes(), &size.to_le_bytes(), fields].concat();
    [&crc32fast::hash(&header).to_le_bytes()[..2], &header].concat()
}

/// Each file is its name, its content and its codes.
fn rar(files: &[(&str, &[u8], &[u8])]) -> Vec<u8> {
    let mut bytes = [b"Rar!\x1a\x07\0", &block(0x73, 0, &[0; 6])[..]].concat();
    for (name, content, codes) in files {
        let packed = packed(codes);
        let fields = [
            &(packed.len() as u32).to_le_bytes()[..],
            &(content.len() as u32).to_le_bytes(),
            &[3],
            &crc32fast::hash(content).to_le_bytes(),
            &0x5a21_0000u32.to_le_bytes(),
            &[29, 0x33, name.len() as u8, 0],
            &0o100644u32.to_le_bytes(),
            name.as_bytes(),
        ];
        bytes.extend([block(0x74, 0x80c0, &fields.concat()), packed].concat());
    }
    [bytes, block(0x7b, 0x4000, &[])].concat()
}

/// More than the 4 MiB that the decoder holds back.
fn large() -> Vec<u8> {
    (0..251).collect::<Vec<u8>>().repeat(24_000)
}

#[test]
fn a_file_may_be_larger_than_the_decoders_memory() {
    let site = Site::rule("pipeline = [{ op = 'unpack' }]\nlimits.max-decoder-memory = '5MB'");
    let content = large();
    site.write("in/a.rar", rar(&[("big", &content, &content)])).once().succeeded();
    assert!(std::fs::read(site.path("out/big")).unwrap() == content);
}

#[test]
fn a_filter_that_only_the_second_decoder_knows_repeats_nothing() {
    let site = Site::rule("pipeline = [{ op = 'unpack' }]");
    let (content, codes) =
        ([&large(), &b"filtered"[..]].concat(), [&large(), &FILTER[..], b"filtered"].concat());
    let files =
        [("a", &b"first"[..], &b"first"[..]), ("b", &content, &codes), ("c", b"last", b"last")];
    site.write("in/a.rar", rar(&files)).once().succeeded();
    for (name, content, _) in files {
        assert!(std::fs::read(site.path(format!("out/{name}"))).unwrap() == content, "{name}");
    }
}

#[test]
fn a_damaged_file_fails_its_checksum() {
    let site = Site::rule("pipeline = [{ op = 'unpack' }]");
    let archive = rar(&[("good", b"one", b"one"), ("bad", b"two", b"tvo")]);
    site.write("in/a.rar", archive).once().failed(&["bad", "checksum"]);
    assert!(!site.exists("out"));
}
