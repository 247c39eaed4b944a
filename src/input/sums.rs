//! The text of checksum files, as the usual programs write it.

/// The lengths of MD5, SHA-1, SHA-256 and SHA-512, in bytes.
const HASHES: [usize; 4] = [16, 20, 32, 64];
const CRC: [usize; 1] = [4];

#[derive(Debug, PartialEq, Eq)]
pub struct Sum {
    pub digest: Vec<u8>,
    /// With `/` between its names. It is empty if the list gives none.
    pub name: String,
}

/// Lines that hold no sum are passed over.
pub fn parse(text: &str) -> Vec<Sum> {
    let lines: Vec<&str> =
        text.lines().map(str::trim).filter(|line| !line.starts_with([';', '#'])).collect();
    let mut sums = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let (before, after) = (lines[..index].last(), lines.get(index + 1));
        let found = coreutils(line, before)
            .or_else(|| bsd(line))
            .or_else(|| powershell(line, after))
            .or_else(|| sfv(line));
        sums.extend(found.map(|(digest, name)| Sum {
            digest,
            name: name.replace('\\', "/").trim_start_matches("./").to_owned(),
        }));
    }
    sums
}

type Found<'a> = Option<(Vec<u8>, &'a str)>;

/// `SUM  NAME`, `SUM *NAME`, or a bare sum. `certutil` names the file in the line before, as in
/// `SHA256 hash of NAME:`, and its older versions put spaces between the bytes.
fn coreutils<'a>(line: &'a str, before: Option<&&'a str>) -> Found<'a> {
    let is_spaced = line.split(' ').all(|byte| byte.len() == 2);
    if let Some(digest) = digest(&line.replace(' ', if is_spaced { "" } else { " " }), &HASHES) {
        let title = before.and_then(|title| title.strip_suffix(':'));
        let name =
            title.and_then(|title| title.split_once(" hash of ")).map_or("", |(_, name)| name);
        return Some((digest, name.strip_prefix("file ").unwrap_or(name)));
    }
    let (sum, name) = line.trim_start_matches('\\').split_once([' ', '\t'])?;
    Some((digest(sum, &HASHES)?, name.trim_start().trim_start_matches('*')))
}

/// `SHA256 (NAME) = SUM`
fn bsd(line: &str) -> Found<'_> {
    let (name, sum) = line.split_once('(')?.1.rsplit_once(')')?;
    Some((digest(sum.trim_start_matches([' ', '=']), &HASHES)?, name))
}

/// What `Get-FileHash` prints: as a table, `SHA256 SUM PATH`; through `Export-Csv`; or as a list,
/// `Hash : SUM` with `Path : PATH` in the next line.
fn powershell<'a>(line: &'a str, after: Option<&&'a str>) -> Found<'a> {
    const BETWEEN: [char; 5] = [' ', '"', ',', ';', ':'];
    let (first, rest) = line.trim_start_matches('"').split_once(BETWEEN)?;
    let rest = rest.trim_start_matches(BETWEEN);
    let (sum, path) = rest.split_once(BETWEEN).unwrap_or((rest, ""));
    let path = match first {
        "Hash" => after.and_then(|line| line.strip_prefix("Path")).unwrap_or_default(),
        "MD5" | "SHA1" | "SHA256" | "SHA512" => path,
        _ => return None,
    };
    Some((digest(sum, &HASHES)?, path.trim_matches(BETWEEN)))
}

/// `NAME CRC`
fn sfv(line: &str) -> Found<'_> {
    let (name, sum) = line.rsplit_once([' ', '\t'])?;
    Some((digest(sum, &CRC)?, name.trim_end()))
}

fn digest(text: &str, lengths: &[usize]) -> Option<Vec<u8>> {
    hex::decode(text).ok().filter(|digest| lengths.contains(&digest.len()))
}
