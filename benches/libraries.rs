//! Does a job with the usual library instead of dropwright's own reader, for `benches/run.py` and
//! `benches/corpus.py` to compare.
//!
//! usage: libraries zip|7z|tar|gz|tar.gz|csv FILE FOLDER

use std::{
    error::Error,
    fs::{self, File},
    io::{self, BufReader, BufWriter, Write},
    path::Path,
};

use flate2::bufread::MultiGzDecoder;

const BUFFER: usize = 256 << 10;

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().collect();
    let [_, job, file, out] = &args[..] else {
        return Err("give a job, a file and a folder".into());
    };
    let (file, out) = (Path::new(file), Path::new(out));
    let mut input = BufReader::with_capacity(BUFFER, File::open(file)?);
    fs::create_dir_all(out)?;
    let output = || {
        let created = File::create(out.join(file.file_stem().unwrap_or_default()));
        created.map(|created| BufWriter::with_capacity(BUFFER, created))
    };
    match job.as_str() {
        "zip" => zip::ZipArchive::new(BufReader::new(input.into_inner()))?.extract(out)?,
        "7z" => sevenz_rust2::decompress_file(file, out)?,
        "tar" => tar::Archive::new(input).unpack(out)?,
        "tar.gz" => tar::Archive::new(MultiGzDecoder::new(input)).unpack(out)?,
        "gz" => _ = io::copy(&mut MultiGzDecoder::new(&mut input), &mut output()?)?,
        "csv" => json_lines(csv::Reader::from_reader(input), output()?)?,
        other => return Err(format!("there is no job {other}").into()),
    }
    Ok(())
}

fn json_lines(mut table: csv::Reader<impl io::Read>, mut out: impl Write) -> io::Result<()> {
    let keys = table.headers()?.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
    let mut record = csv::StringRecord::new();
    while table.read_record(&mut record)? {
        for (index, (key, value)) in keys.iter().zip(&record).enumerate() {
            [if index == 0 { "{" } else { "," }, key, ":"]
                .iter()
                .try_for_each(|text| out.write_all(text.as_bytes()))?;
            serde_json::to_writer(&mut out, value)?;
        }
        out.write_all(b"}\n")?;
    }
    out.flush()
}
