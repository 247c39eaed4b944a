//! Volume sets, arriving in any order.

use super::EVENTS_ONLY;
use crate::{
    support::{Site, zip},
    unpack::make::seven_z,
};

const TEXT: &str = "one part, another part, the last part";
const ORDERS: [[usize; 3]; 6] = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];

type Volumes = Vec<(&'static str, Vec<u8>)>;

fn cut(names: [&'static str; 3], archive: &[u8]) -> Volumes {
    names.into_iter().zip(archive.chunks(archive.len().div_ceil(3)).map(Vec::from)).collect()
}

/// RAR 5, with the stored file `text` split over three volumes.
fn rar(names: [&'static str; 3]) -> Volumes {
    let block = |fields: &[u8]| {
        let sized = [&[fields.len() as u8], fields].concat();
        [&crc32fast::hash(&sized).to_le_bytes(), &sized[..]].concat()
    };
    let volume = |(number, (name, part)): (u8, (&'static str, Vec<u8>))| {
        let (is_first, is_last) = (number == 0, number == 2);
        let main = if is_first { block(&[1, 0, 1]) } else { block(&[1, 0, 3, number]) };
        let flags = 2 | if is_first { 0 } else { 8 } | if is_last { 0 } else { 16 };
        let crc = crc32fast::hash(if is_last { TEXT.as_bytes() } else { &part }).to_le_bytes();
        let sizes = [2, flags, part.len() as u8, 4, TEXT.len() as u8, 0x20];
        let file = block(&[&sizes[..], &crc, &[0, 0, 4], b"text"].concat());
        let end = block(&[5, 0, u8::from(!is_last)]);
        (name, [b"Rar!\x1a\x07\x01\0".to_vec(), main, file, part, end].concat())
    };
    (0..).zip(cut(names, TEXT.as_bytes())).map(volume).collect()
}

fn site(glob: &str, keys: &str) -> Site {
    Site::rule(&format!(
        "input = 'in/{glob}'\npipeline = [{{ op = 'unpack' }}]\non-failure.move = 'failed/'
        target = 'out/${{input_logical_name}}/'\noverwrite = 'rename'\n{keys}"
    ))
}

fn arrives_in_any_order(glob: &str, volumes: &Volumes, text: &str) {
    let mut names: Vec<_> = volumes.iter().map(|volume| volume.0).collect();
    names.sort();
    let site = site(glob, "on-success.move = 'done/'");
    for (round, order) in ORDERS.into_iter().enumerate() {
        for (count, (name, bytes)) in order.map(|index| &volumes[index]).into_iter().enumerate() {
            assert!(!site.exists("out") && !site.exists("failed"), "{order:?}");
            let once = site.write(format!("in/{name}"), bytes).once();
            match count {
                2 => _ = once.succeeded(),
                _ => assert!(once.ends().iter().all(|end| end.ends_with("incomplete")), "{once:?}"),
            }
        }
        site.assert_files("out", &[("a/text", text)]);
        assert_eq!(site.names("done"), names);
        assert!(site.names("in").is_empty());
        assert_eq!(site.history_of_statuses(), vec!["succeeded"; round + 1], "{order:?}");
        site.sh("rm -r out done");
    }
}

#[test]
fn rar_volumes_arrive_in_any_order() {
    arrives_in_any_order("*.rar", &rar(["a.part1.rar", "a.part2.rar", "a.part3.rar"]), TEXT);
    arrives_in_any_order(
        "*.part02.rar",
        &rar(["a.part01.rar", "a.part02.rar", "a.part03.rar"]),
        TEXT,
    );
    arrives_in_any_order("*.rar", &rar(["a.rar", "a.r00", "a.r01"]), TEXT);
}

#[test]
fn pieces_of_a_7z_or_zip_arrive_in_any_order() {
    let files = &[("text", TEXT)];
    arrives_in_any_order(
        "*.001",
        &cut(["a.7z.001", "a.7z.002", "a.7z.003"], &seven_z(files)),
        TEXT,
    );
    arrives_in_any_order("*", &cut(["a.zip.001", "a.zip.002", "a.zip.003"], &zip(files)), TEXT);
}

#[test]
#[ignore = "needs zip"]
fn the_disks_of_a_zip_arrive_in_any_order() {
    let (maker, text) = (Site::empty(), TEXT.repeat(4000));
    maker.write("text", &text).sh("zip -q -0 -s 64k a.zip text");
    let read = |name| (name, std::fs::read(maker.path(name)).unwrap());
    arrives_in_any_order("*.zip", &["a.z01", "a.z02", "a.zip"].map(read).into(), &text);
}

#[test]
fn a_watching_agent_runs_a_set_once_and_deletes_all_of_it() {
    let volumes = rar(["a.part1.rar", "a.part2.rar", "a.part3.rar"]);
    let site = site("*.rar", &format!("on-success = 'delete'\n{EVENTS_ONLY}"));
    let agent = site.watch();
    for order in ORDERS {
        for (count, (name, bytes)) in order.map(|index| &volumes[index]).into_iter().enumerate() {
            let tries = site.times_logged(&["incomplete"]);
            site.upload(&format!("in/{name}"), bytes);
            site.until("a try", || count == 2 || site.times_logged(&["incomplete"]) > tries);
        }
        site.until("all volumes leave", || site.names("in").is_empty());
    }
    agent.stop();
    assert_eq!(site.files("out").into_values().collect::<Vec<_>>(), [TEXT.as_bytes(); 6]);
    assert_eq!(site.history_of_statuses(), ["succeeded"; 6]);
}

#[test]
fn a_set_waits_for_the_writer_of_any_volume_and_is_kept_as_one() {
    let site = site("*.rar", "");
    for (name, bytes) in rar(["a.rar", "a.r00", "a.r01"]) {
        site.write(format!("in/{name}"), bytes);
    }
    let writer = std::fs::File::options().append(true).open(site.path("in/a.r01")).unwrap();
    site.once().did_nothing().says(&["open for writing"]);
    drop(writer);
    site.once().succeeded();
    site.sh("chmod 600 in/a.r00");
    site.once().did_nothing();
}

#[test]
fn a_set_that_stays_without_a_volume_fails_together_and_names_it() {
    let site = site("*.rar", "incomplete-timeout = '0s'");
    for (name, bytes) in rar(["a.part1.rar", "a.part2.rar", "a.part3.rar"]).into_iter().step_by(2) {
        site.write(format!("in/{name}"), bytes);
    }
    site.once().failed(&["a.part2.rar is missing"]);
    assert_eq!(site.names("failed"), ["a.part1.rar", "a.part1.rar.error.txt", "a.part3.rar"]);
}
