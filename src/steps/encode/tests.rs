//! Properties of reading CSV. They run here rather than through the binary, because they cut
//! small files into chunks of a few bytes.

use std::{
    cell::{Cell, RefCell},
    path::Path,
    sync::Arc,
};

use jiff::{Timestamp, tz::TimeZone};
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};

use crate::{
    entry::{Body, Entry, Head, Input, Origin, RunValues, Sink, Spool},
    fault::{Code, Fault, Result},
    meter::{Limits, Meter},
    pattern::{Level, Reach, RelPath},
    setting::{Size, Table},
    steps::{
        Context, Part, Scope, Step,
        decode::Decoder,
        ops,
        records::{Reading, Records},
    },
    store::{Locations, Overwrite, Target, Transaction},
    table::csv::Pace,
};

/// One chunk, one thread and the full parser.
const PLAIN: Pace = Pace { sample: 8, chunk: 1 << 20, is_parallel: false, is_quick: false };

struct Run {
    values: RunValues,
    meter: Arc<Meter>,
    folder: tempfile::TempDir,
    spools: Cell<u32>,
    notes: RefCell<Vec<String>>,
}

impl Context for Run {
    fn values(&self) -> &RunValues {
        &self.values
    }

    fn meter(&self) -> &Arc<Meter> {
        &self.meter
    }

    fn spool(&self) -> Result<Spool> {
        let name = self.spools.replace(self.spools.get() + 1).to_string();
        Spool::create(self.folder.path().join(name), 0o600, false, Arc::clone(&self.meter))
    }

    fn deliver(&self, _: &Target, _: Entry<'_>) -> Result<()> {
        unreachable!("only `write` delivers")
    }

    fn deliver_rejects(&self, _: &Target, entry: Entry<'_>, _: u64) -> Result<()> {
        let mut files = Vec::new();
        files.put(entry)?;
        self.notes.borrow_mut().extend(files.into_iter().map(|(_, text)| text));
        Ok(())
    }

    fn enlist(&self, _: Box<dyn Transaction>) {
        unreachable!("only `load` enlists")
    }

    fn delivery_key(&self, _: &Head) -> String {
        unreachable!("only `load` asks")
    }

    fn scratch(&self) -> Result<crate::entry::Scratch> {
        crate::entry::Scratch::create(self.folder.path(), &self.meter)
    }

    fn is_remade(&self, _: &Head) -> bool {
        unreachable!("only `load` asks")
    }

    fn is_dry_run(&self) -> bool {
        unreachable!("only `load` asks")
    }

    fn databases(&self) -> &crate::steps::Databases {
        unreachable!("only `load` asks")
    }

    fn list_loaded(&self, _: &Head, _: crate::steps::Loaded, _: &str) {
        unreachable!("only `load` lists")
    }

    fn is_superseded(&self, _: &Path) -> Result<bool> {
        unreachable!("only `load` asks")
    }

    fn skip(&self, _: &Head, _: &str) {}

    fn discard(&self, _: &Head) {}

    fn note(&self, _: &Head, note: &str) {
        self.notes.borrow_mut().push(note.to_owned());
    }

    fn blame(&self, _: &Head, fault: Fault) -> Result<()> {
        Err(fault)
    }

    fn excludes(&self, _: &Head) -> bool {
        false
    }

    fn leave_out(&self) {}

    fn withdraw(&self, _: &Origin, _: &Head) -> Result<()> {
        Ok(())
    }

    fn was_hinted(&self, _: &Origin) -> bool {
        true
    }

    fn again(&self, _: &Origin) -> Fault {
        Fault::new(Code::Again, "again", "")
    }
}

/// Names and contents, in the order in which they came.
impl Sink for Vec<(String, String)> {
    fn put(&mut self, entry: Entry<'_>) -> Result<()> {
        let mut bytes = Vec::new();
        entry.body.write_to(&mut bytes)?;
        self.push((entry.head.path.to_string(), String::from_utf8(bytes).unwrap()));
        Ok(())
    }
}

fn compile(op: &str, keys: &str) -> Part {
    let keys = toml::de::DeTable::parse(keys).unwrap().into_inner();
    let reach = Reach::new(Level::Entry, 0);
    let base = Path::new("/");
    let (locations, overwrite) = (&Locations::new(), Overwrite::Always);
    let secrets = crate::setting::Secrets::default();
    let mut scope = Scope {
        secrets: &secrets,
        commands: crate::steps::Commands::Run,
        base,
        case_sensitive: false,
        collect: false,
        locations,
        overwrite,
        target: None,
        id: None,
        reach,
    };
    (ops::find(op).unwrap().compile)(&Table { keys, bytes: 0..0 }, &mut scope).unwrap()
}

/// The files that `decode-csv`, `map` and `encode` with these keys make of some entries, or the fault.
fn convert(
    [decode, map, encode]: [&str; 3],
    entries: &[Vec<u8>],
    limits: Limits,
    pace: Pace,
) -> Result<Vec<(String, String)>, String> {
    let (Part::Decode(Decoder::Csv(mut options)), Part::Transform(map), Part::End(end)) =
        (compile("decode-csv", decode), compile("map", map), compile("encode", encode))
    else {
        unreachable!()
    };
    options.pace = pace;
    let reading = Reading { decoder: Decoder::Csv(options), transforms: vec![map] };
    let step = Records { reading, ending: end };
    let (mtime, none) = (Timestamp::UNIX_EPOCH, String::new);
    let now = mtime.to_zoned_datetime(TimeZone::UTC);
    let run = Run {
        values: RunValues {
            counter: 0,
            rule: none(),
            run_id: none(),
            uuid: none(),
            now,
            hostname: none(),
        },
        meter: Arc::new(Meter::new(limits, Arc::default())),
        folder: tempfile::tempdir().unwrap(),
        spools: Cell::new(0),
        notes: RefCell::default(),
    };
    let (mut stage, mut files) = (step.start(&run), Vec::new());
    for (index, bytes) in (0..).zip(entries) {
        let path = RelPath::new(&format!("{index}.csv")).unwrap();
        let input = Input {
            file: "/in".into(),
            path,
            size: 0,
            mtime,
            groups: Vec::new(),
            is_folder: false,
        };
        let head = Head::of_input(index, Arc::new(input));
        let entry = Entry { head, body: Body::Bytes(bytes.clone()) };
        stage.put(entry, &mut files).map_err(|fault| fault.to_string())?;
    }
    stage.finish(&mut files).unwrap();
    files.push(("notes".into(), run.notes.borrow().join("; ")));
    Ok(files)
}

fn fast(chunk: usize) -> Pace {
    Pace { chunk, is_parallel: true, is_quick: true, ..PLAIN }
}

/// Mostly sound, so that a fault seldom hides what lies behind it.
fn awkward_csv() -> impl Strategy<Value = Vec<u8>> {
    let sound: &[&[u8]] = &[
        b"",
        b"x",
        b"y",
        b" x ",
        b"=1",
        b"Total",
        b" \"a,b\"",
        b"a/b",
        b"a_b",
        b"5\" disk",
        b"back\\slash",
        b"t\tab",
        b"a;b",
        "é中😀".as_bytes(),
        b"\"\"",
        b"\"a,b\"",
        b"\"a\"\"b\"",
        b"\"a\nb\"",
        b"\"\r\n\n\"",
        b"\"x\" ",
        b"\"\n1,2,3\n\"",
        &[b'w'; 31],
        &[b'w'; 33],
        &[b'w'; 70],
    ];
    let flawed: &[&[u8]] = &[b"\"", b"\"a\"b", b"\xff", b"\xe4\xb8", b"\x01", b"1,2,3,4", b"\r"];
    let value = prop_oneof![150 => select(sound.to_vec()), 1 => select(flawed.to_vec())];
    let ends: &[&[u8]] = &[b"\n", b"\n", b"\n", b"\r\n", b"\r\n", b"\r", b"\n\n", b",,\n"];
    let row = (vec(value, 1..=3), select(ends.to_vec()))
        .prop_map(|(values, end)| [&values.join(&b','), end].concat());
    let headers = select(vec!["a,b,c\n", "a,b,c\r\n", "Title\n\na,b,c\n", "C,a,b\n"]);
    (headers, vec(row, 0..60), 0..2usize).prop_map(|(header, rows, cut)| {
        let bytes = [header.as_bytes(), &rows.concat()].concat();
        bytes[..bytes.len() - cut].to_vec()
    })
}

const DECODINGS: [&str; 13] = [
    "",
    "comment = 'x'",
    "ends-at = '^y,x'",
    "escape-character = '\\'\nloose-quotes = true",
    "header-rows = 2",
    "column-separator = ','",
    "skip-last-lines = 2",
    "skip-empty-lines = false",
    "trim = 'both'",
    "use-quotes = false\nextra-columns = 'ignore'",
    "line-separator = '\\n'\nextra-columns = 'ignore'",
    "headers = 'a,b'\nskip-lines = 1",
    "missing-columns = 'fail'",
];

const MAPS: [&str; 4] = [
    "",
    "where-not = { a = 'x' }\ncolumns = ['b', 'a']",
    "add = { d = '${column:a},${entry_name}' }",
    "add = { d = '${row_number}' }",
];

const ENCODINGS: [&str; 10] = [
    "format = 'jsonl'",
    "format = 'json'\nname = '${column:a}'",
    "format = 'csv'",
    "format = 'csv'\nname = '${column:a}'",
    "format = 'csv'\nname = 'all'\ncolumn-separator = ';'",
    "format = 'tsv'\nescape-formulas = true",
    "format = 'csv'\nencoding = 'ascii'",
    "format = 'xml'\nname = '${column:a}/${column:b}'",
    "format = 'json'\nrows-per-file = 7",
    "format = 'text'\ntemplate = '${column:b}|'",
];

#[derive(Clone, Debug)]
struct Spelling {
    separator: &'static str,
    line_end: &'static str,
    quote: char,
    encoding: &'static str,
    quote_all: bool,
}

fn spelling() -> impl Strategy<Value = Spelling> {
    (
        select(vec![",", ";", "\t", "|", " ", "||", "<>", "→", "aa"]),
        select(vec!["\n", "\r\n", "\r", "~", "$$", "¶\n"]),
        select(vec!['"', '\'', '«']),
        select(vec!["utf-8", "utf-16le", "utf-16be", "utf-32le", "utf-32be", "utf-7"]),
        any::<bool>(),
    )
        .prop_map(|(separator, line_end, quote, encoding, quote_all)| Spelling {
            separator,
            line_end,
            quote,
            encoding,
            quote_all,
        })
}

impl Spelling {
    fn keys(&self) -> String {
        let Self { separator, line_end, quote, encoding, .. } = self;
        let line = format!("line-separator = {}", json!(line_end));
        let line = if line_end.trim().is_empty() { "" } else { &line };
        let (separator, quote) = (json!(separator), json!(quote));
        format!(
            "column-separator = {separator}\nquote-character = {quote}\nencoding = '{encoding}'\nskip-empty-lines = false\nskip-last-lines = 0\n{line}"
        )
    }

    fn write(&self, rows: &[Vec<String>]) -> Vec<u8> {
        let Self { separator, line_end, quote, .. } = *self;
        let marks = format!("{separator}{line_end}\r\n");
        let value = |value: &String| match value.trim_start_matches([' ', '\t']).starts_with(quote)
            || value.contains(|c| marks.contains(c))
        {
            false if !self.quote_all => value.clone(),
            _ => format!("{quote}{}{quote}", value.replace(quote, &format!("{quote}{quote}"))),
        };
        let line = |row: &Vec<String>| {
            row.iter().map(value).collect::<Vec<_>>().join(separator) + line_end
        };
        let text: String = rows.iter().map(line).collect();
        match self.encoding {
            "utf-16le" => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            "utf-16be" => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            "utf-32le" => text.chars().flat_map(|char| u32::from(char).to_le_bytes()).collect(),
            "utf-32be" => text.chars().flat_map(|char| u32::from(char).to_be_bytes()).collect(),
            "utf-7" => {
                use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
                let units: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
                format!("+{}-", BASE64_STANDARD_NO_PAD.encode(units)).into_bytes()
            }
            _ => text.into_bytes(),
        }
    }
}

fn table() -> impl Strategy<Value = Vec<Vec<String>>> {
    let char = select(",;\t| <>→a\r\n~$¶\"'«\\xé😀".chars().collect::<Vec<_>>());
    let value = vec(char, 0..6).prop_map(String::from_iter);
    (2..5usize).prop_flat_map(move |width| vec(vec(value.clone(), width), 1..30))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn shortcuts_change_no_byte_and_no_fault(
        entries in vec(awkward_csv(), 1..3),
        keys in (select(&DECODINGS[..]), select(&MAPS[..]), select(&ENCODINGS[..])),
        chunk in prop_oneof![1..40usize, 100..600usize],
        longest in select(vec![100, 1 << 20, 1 << 20, 1 << 20]),
        max_entries in select(vec![9, 1000, 1000, 1000]),
    ) {
        let limits = Limits { max_record_size: Size(longest), max_entries, ..Limits::default() };
        let plain = convert(keys.into(), &entries, limits, PLAIN);
        prop_assert_eq!(convert(keys.into(), &entries, limits, fast(chunk)), plain);
    }

    #[test]
    fn any_dialect_reads_back(spelling in spelling(), rows in table(), chunk in 1..300usize) {
        let names: Vec<_> = (0..rows[0].len()).map(|index| format!("c{index}")).collect();
        let bytes = spelling.write(&[std::slice::from_ref(&names), &rows].concat());
        let keys = [&spelling.keys(), "", "format = 'json'"];
        let files = convert(keys, &[bytes], Limits::default(), fast(chunk)).unwrap();
        let object = |row: Vec<String>| Value::from_iter(names.iter().cloned().zip(row));
        let expected = Value::from_iter(rows.into_iter().map(object));
        prop_assert_eq!(serde_json::from_str::<Value>(&files[0].1).unwrap(), expected);
    }
}
