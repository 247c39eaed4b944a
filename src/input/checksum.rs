//! Holds an input against its `checksum-file`.

use std::{
    collections::HashMap,
    fs::File,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use super::{
    candidate::Candidate,
    sums::{self, Sum},
};
use crate::{
    fault::{Code, Fault, OnPath, Result},
    fs::{self, Stamp},
    meter::Meter,
    setting::Size,
    store::{Source, names::folded},
};

const LARGEST: Size = Size(64 << 20);

type Stamped = (PathBuf, Stamp);

/// Fails unless the list agrees with each file of the input that it names, and names at least one.
/// In a folder input, every file that it names must be there.
pub fn verify(input: &Candidate, (list, stamp): &Stamped, meter: &Meter) -> Result<()> {
    let sums = read(&*input.source, list, stamp, meter)?;
    let incomplete = |cause: String| {
        let list = list.strip_prefix(fs::parent(input.path())).unwrap_or(list).display();
        let cause = format!("its checksum file {list} {cause}");
        Fault::new(Code::Truncated, cause, "let the upload finish, or send both files again")
    };
    let pairs = match input.input.is_folder {
        true => pairs_in_folder(input, list, &sums)
            .map_err(|name| incomplete(format!("lists {name}, which is missing")))?,
        false => pairs_by_name(&input.files, &sums),
    };
    if pairs.is_empty() {
        let others = "nor one of SHA-1, SHA-512 or CRC-32";
        return Err(incomplete(format!("has no SHA-256 or MD5 sum for it, {others}")));
    }
    for (sum, (file, stamp)) in pairs {
        if digest(input.source.open(file, stamp, meter)?.file, file, sum, meter)? != sum.digest {
            let name = file.strip_prefix(fs::parent(input.path())).unwrap_or(file).display();
            return Err(incomplete(match sum.name.is_empty() || has_name(sum, file) {
                true => format!("does not agree with {name}"),
                false => {
                    format!("has no sum for {name}, and the one for {} does not agree", sum.name)
                }
            }));
        }
    }
    Ok(())
}

pub(super) fn read(
    source: &dyn Source,
    list: &Path,
    stamp: &Stamp,
    meter: &Meter,
) -> Result<Vec<Sum>> {
    if stamp.size > LARGEST.0 {
        let cause = format!("its checksum file {} is larger than {LARGEST}", list.display());
        return Err(Fault::new(
            Code::Limit,
            cause,
            "split it into several, and match them with a wildcard",
        ));
    }
    let mut bytes = Vec::new();
    source
        .open(list, stamp, meter)?
        .file
        .take(stamp.size)
        .read_to_end(&mut bytes)
        .on("read", list)?;
    // A byte order mark, as PowerShell writes it, overrides the encoding.
    Ok(sums::parse(&encoding_rs::UTF_8.decode(&bytes).0))
}

fn pairs_by_name<'a>(files: &'a [Stamped], sums: &'a [Sum]) -> Vec<(&'a Sum, &'a Stamped)> {
    // A lone checksum is for the input, whatever it was called where the sum was made.
    if let ([sum], [file]) = (sums, files) {
        return vec![(sum, file)];
    }
    let index = Index::of(sums.iter().map(|sum| (last_name(sum.name.as_ref()), sum)));
    files.iter().filter_map(|file| Some((index.get(last_name(&file.0))?, file))).collect()
}

/// Fails with the name of a file that is listed and missing.
fn pairs_in_folder<'a>(
    input: &'a Candidate,
    list: &Path,
    sums: &'a [Sum],
) -> Result<Vec<(&'a Sum, &'a Stamped)>, &'a str> {
    let top = if list.starts_with(input.path()) { fs::parent(list) } else { input.path() };
    let index = Index::of(
        input.files.iter().filter_map(|file| Some((file.0.strip_prefix(top).ok()?, file))),
    );
    let mut pairs = Vec::new();
    for sum in sums.iter().filter(|sum| !sum.name.is_empty()) {
        // The sums may have been made from above the folder, also with absolute paths.
        let inside = sum.name.split_once(&format!("{}/", last_name(top).display()));
        let file = index.get(sum.name.as_ref()).or_else(|| index.get(inside?.1.as_ref()));
        let file = file.ok_or(&*sum.name)?;
        // `sha256sum * > SUMS` lists the list itself, while that is still empty.
        pairs.extend((file.0 != list).then_some((sum, file)));
    }
    Ok(pairs)
}

/// Finds the first value of a path, in another letter case if there is none in the same.
struct Index<T> {
    exact: HashMap<String, T>,
    folded: HashMap<String, T>,
}

impl<T: Copy> Index<T> {
    fn of<'a>(values: impl Iterator<Item = (&'a Path, T)>) -> Self {
        let mut index = Self { exact: HashMap::new(), folded: HashMap::new() };
        for (path, value) in values {
            let text = path.to_string_lossy().into_owned();
            index.folded.entry(folded(text.as_ref())).or_insert(value);
            index.exact.entry(text).or_insert(value);
        }
        index
    }

    fn get(&self, path: &Path) -> Option<T> {
        let text = path.to_string_lossy();
        self.exact.get(&*text).or_else(|| self.folded.get(&folded(Path::new(&*text)))).copied()
    }
}

fn last_name(path: &Path) -> &Path {
    path.file_name().unwrap_or_default().as_ref()
}

fn has_name(sum: &Sum, file: &Path) -> bool {
    folded(last_name(sum.name.as_ref())) == folded(last_name(file))
}

/// The file's sum of the same kind as `like`, which its length tells.
fn digest(file: File, path: &Path, like: &Sum, meter: &Meter) -> Result<Vec<u8>> {
    fn hash<D: Digest>(feed: impl FnOnce(&mut dyn FnMut(&[u8])) -> Result<()>) -> Result<Vec<u8>> {
        let mut hash = D::new();
        feed(&mut |bytes| hash.update(bytes)).map(|()| hash.finalize().to_vec())
    }
    let feed = |update: &mut dyn FnMut(&[u8])| {
        let mut reader = BufReader::with_capacity(128 << 10, &file);
        loop {
            meter.check()?;
            let chunk = reader.fill_buf().on("read", path)?;
            if chunk.is_empty() {
                return Ok(());
            }
            update(chunk);
            let length = chunk.len();
            reader.consume(length);
        }
    };
    match like.digest.len() {
        4 => {
            let mut crc = crc32fast::Hasher::new();
            feed(&mut |bytes| crc.update(bytes)).map(|()| crc.finalize().to_be_bytes().to_vec())
        }
        16 => hash::<Md5>(feed),
        20 => hash::<Sha1>(feed),
        32 => hash::<Sha256>(feed),
        _ => hash::<Sha512>(feed),
    }
}
