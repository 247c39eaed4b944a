//! Archives for tests: by other people's writers where they can, and by hand where they refuse.

use std::io::{Cursor, Write};

use lzma_rust2::{LzipOptions, LzipWriter, LzmaOptions, LzmaWriter};
use sevenz_rust2::{ArchiveEntry, ArchiveWriter, SourceReader};
use tar::EntryType;

pub type Files<'a> = &'a [(&'a str, &'a str)];

pub const COMPRESSIONS: [&str; 6] = ["gz", "bz2", "xz", "zst", "lz", "lzma"];

pub fn compressed(format: &str, plain: &[u8]) -> Vec<u8> {
    fn all<W: Write>(mut writer: W, plain: &[u8]) -> W {
        writer.write_all(plain).unwrap();
        writer
    }
    let out = Vec::new();
    match format {
        "gz" => all(flate2::write::GzEncoder::new(out, Default::default()), plain).finish(),
        "bz2" => all(bzip2::write::BzEncoder::new(out, Default::default()), plain).finish(),
        "xz" => all(liblzma::write::XzEncoder::new(out, 0), plain).finish(),
        "lz" => all(LzipWriter::new(out, LzipOptions::with_preset(0)), plain).finish(),
        "lzma" => {
            let writer = LzmaWriter::new_use_header(out, &LzmaOptions::with_preset(0), None);
            all(writer.unwrap(), plain).finish()
        }
        _ => {
            let mut writer = zstd::Encoder::new(out, 1).unwrap();
            writer.include_checksum(true).unwrap();
            all(writer, plain).finish()
        }
    }
    .unwrap()
}

/// The same files in each container, with a name for it.
pub fn containers(files: Files<'_>) -> [(&'static str, Vec<u8>); 4] {
    [("a.zip", zip(files)), ("a.tar", tar(files)), ("a.7z", seven_z(files)), ("a.rar", rar(files))]
}

/// A name that ends in `/` is a folder. Content that begins with `-> ` makes a symbolic link, and
/// with `=> ` a hard link.
pub fn tar(files: Files<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (name, text) in files {
        let (kind, link, data) = match text.split_at_checked(3) {
            Some(("-> ", target)) => (EntryType::Symlink, target, ""),
            Some(("=> ", target)) => (EntryType::Link, target, ""),
            _ if name.ends_with('/') => (EntryType::Directory, "", ""),
            _ => (EntryType::Regular, "", *text),
        };
        let mut header = tar_header(name, kind, data.len() as u64);
        header.set_link_name_literal(link).unwrap();
        bytes.extend(tar_member(header, data.as_bytes()));
    }
    [bytes, vec![0; 1024]].concat()
}

pub fn tar_header(name: &str, kind: EntryType, size: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_mode(0o644);
    header
}

pub fn tar_member(mut header: tar::Header, data: &[u8]) -> Vec<u8> {
    header.set_cksum();
    [header.as_bytes(), data, &vec![0; data.len().wrapping_neg() % 512]].concat()
}

/// A tar of empty files with names of any length.
pub fn tar_of_names(names: impl IntoIterator<Item = String>) -> Vec<u8> {
    let member = |name: String| {
        let long = tar_header("", EntryType::GNULongName, name.len() as u64);
        [tar_member(long, name.as_bytes()), tar_member(tar_header("a", EntryType::Regular, 0), b"")]
    };
    names.into_iter().flat_map(member).chain([vec![0; 1024]]).collect::<Vec<_>>().concat()
}

/// Solid.
pub fn seven_z(files: Files<'_>) -> Vec<u8> {
    let mut writer = ArchiveWriter::new(Cursor::new(Vec::new())).unwrap();
    let entries = files.iter().map(|(name, _)| ArchiveEntry::new_file(name)).collect();
    let contents = files.iter().map(|(_, text)| SourceReader::new(text.as_bytes())).collect();
    writer.push_archive_entries(entries, contents).unwrap();
    writer.finish().unwrap().into_inner()
}

/// RAR 5, stored. Every number must fit in seven bits.
pub fn rar(files: Files<'_>) -> Vec<u8> {
    let block = |fields: &[u8]| {
        let sized = [&[fields.len() as u8], fields].concat();
        [&crc32fast::hash(&sized).to_le_bytes(), &sized[..]].concat()
    };
    let mut bytes = [b"Rar!\x1a\x07\x01\0", &block(&[1, 0, 0])[..]].concat();
    for (name, text) in files {
        let (size, crc) = (text.len() as u8, crc32fast::hash(text.as_bytes()).to_le_bytes());
        let fields =
            [&[2, 2, size, 4, size, 0x20], &crc[..], &[0, 0, name.len() as u8], name.as_bytes()];
        bytes.extend([&block(&fields.concat()), text.as_bytes()].concat());
    }
    [bytes, block(&[5, 0, 0])].concat()
}

/// Stored. Content that begins with `-> ` makes a symbolic link.
pub fn zip<T: AsRef<[u8]>>(files: &[(&str, T)]) -> Vec<u8> {
    let mut zip = Zip::default();
    for (name, bytes) in files {
        let link = bytes.as_ref().strip_prefix(b"-> ");
        let bytes = link.unwrap_or(bytes.as_ref());
        zip.add(name, Stored, bytes, bytes.len() as u64, crc32fast::hash(bytes));
        if let (Some(_), Some(record)) = (link, zip.directory.last_mut()) {
            const UNIX: u8 = 3;
            record[5] = UNIX;
            record[40..42].copy_from_slice(&0o120777u16.to_le_bytes());
        }
    }
    zip.finish()
}

pub use Method::{Deflated, Stored};

#[derive(Clone, Copy)]
pub enum Method {
    Stored = 0,
    Deflated = 8,
}

/// Writes what it is told, true or not. The count of entries wraps, as it does on macOS.
#[derive(Default)]
pub struct Zip {
    data: Vec<u8>,
    pub directory: Vec<Vec<u8>>,
}

impl Zip {
    pub fn add(
        &mut self,
        name: impl AsRef<[u8]>,
        method: Method,
        packed: &[u8],
        size: u64,
        crc: u32,
    ) {
        let name = name.as_ref();
        let narrow = u32::try_from(size).unwrap_or(u32::MAX);
        let extra = if narrow == u32::MAX {
            [&[1, 0, 8, 0], &size.to_le_bytes()[..]].concat()
        } else {
            vec![]
        };
        let shared = [
            &[45, 0, 0, 0, method as u8, 0, 0, 0, 0x21, 0][..],
            &[crc, packed.len() as u32, narrow].map(u32::to_le_bytes).concat(),
            &[name.len() as u16, extra.len() as u16].map(u16::to_le_bytes).concat(),
        ]
        .concat();
        let offset = (self.data.len() as u32).to_le_bytes();
        self.directory
            .push([b"PK\x01\x02\x2d\0", &shared[..], &[0; 10], &offset, name, &extra].concat());
        self.data.extend([b"PK\x03\x04", &shared[..], name, &extra, packed].concat());
    }

    pub fn finish(self) -> Vec<u8> {
        let (count, directory) =
            ((self.directory.len() as u16).to_le_bytes(), self.directory.concat());
        let place = [directory.len() as u32, self.data.len() as u32].map(u32::to_le_bytes).concat();
        [&self.data[..], &directory, b"PK\x05\x06\0\0\0\0", &count, &count, &place, &[0, 0]]
            .concat()
    }
}

/// A zip whose entry `zeros` is this many MiB of zeros, and says that it has `declared` bytes.
pub fn zip_of_zeros(mebibytes: usize, declared: u64) -> Zip {
    let zeros = vec![0; 1 << 20];
    let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::best());
    encoder.write_all(&zeros).and_then(|()| encoder.flush()).unwrap();
    let (mut one, mut crc) = (crc32fast::Hasher::new(), crc32fast::Hasher::new());
    one.update(&zeros);
    (0..mebibytes).for_each(|_| crc.combine(&one));
    let packed = [encoder.get_ref().repeat(mebibytes), vec![3, 0]].concat();
    let mut zip = Zip::default();
    zip.add("zeros", Deflated, &packed, declared, crc.finalize());
    zip
}

/// With the first `from` turned into `to`.
pub fn replaced(mut bytes: Vec<u8>, from: &[u8], to: &[u8]) -> Vec<u8> {
    let at = memchr::memmem::find(&bytes, from).unwrap();
    bytes[at..at + to.len()].copy_from_slice(to);
    bytes
}
