//! An archive is read or refused, and an entry that is read has the size that it declared.

use std::io::{self, Write};

use jiff::tz::TimeZone;

use crate::{
    archive::read::{Format, Member, MemberKind, Names, Options, Visitor, read},
    entry::Body,
    fault::Result,
    meter::Limits,
    setting::Size,
};

/// Keeps each run short, whatever the archive claims.
const MOST_BYTES: usize = 1 << 20;

pub fn zip(bytes: &[u8]) {
    unpack(bytes, Some(Format::Zip));
}

/// Whatever the content is detected as: tar, the compressed streams and RAR. Mends the checksum of
/// every tar block that has a digit there, or no change would get past it.
pub fn streams(bytes: &[u8]) {
    let mut bytes = bytes.to_vec();
    for block in bytes.as_chunks_mut::<512>().0.iter_mut().filter(|block| block[148] == b'0') {
        block[148..156].fill(b' ');
        let sum: u32 = block.iter().copied().map(u32::from).sum();
        block[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    }
    unpack(&bytes, None);
}

/// Mends the two checksums in front of the header, for the same reason.
pub fn sevenz(bytes: &[u8]) {
    let Some((start, rest)) = bytes.split_first_chunk::<32>() else { return };
    let offset = usize::from(u16::from_le_bytes([start[12], start[13]])).min(rest.len());
    let place = [offset as u64, (rest.len() - offset) as u64].map(u64::to_le_bytes).concat();
    let start = [&place[..], &crc32fast::hash(&rest[offset..]).to_le_bytes()].concat();
    let crc = crc32fast::hash(&start).to_le_bytes();
    unpack(&[b"7z\xbc\xaf\x27\x1c\0\x04", &crc[..], &start, rest].concat(), Some(Format::SevenZ));
}

fn unpack(bytes: &[u8], format: Option<Format>) {
    let limits =
        Limits { max_entries: 1000, max_decoder_memory: Size(64 << 20), ..Limits::default() };
    let source = crate::source(bytes, limits);
    let passwords = &|| Ok(vec!["password".to_owned()]);
    let spool = &|| unreachable!("only a file with an archive's ending is spooled");
    let (names, zone) = (Names::default(), &TimeZone::UTC);
    let options = Options { format, name: "a", names, zone, passwords, spool };
    let _refused = read(&source, &options, &mut Reader { size: None, bytes: 0 });
}

struct Reader {
    size: Option<u64>,
    bytes: usize,
}

impl Visitor for Reader {
    fn list(&mut self, _: &[Member]) -> Result<()> {
        Ok(())
    }

    fn wants(&mut self, member: &Member) -> Result<bool> {
        self.size = member.size.filter(|_| member.kind == MemberKind::File);
        Ok(true)
    }

    fn take(&mut self, body: Body<'_>) -> Result<()> {
        let size = body.write_to(self)?;
        assert_eq!(self.size.unwrap_or(size), size);
        Ok(())
    }
}

impl Write for Reader {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes += bytes.len();
        if self.bytes > MOST_BYTES {
            Err(io::ErrorKind::StorageFull.into())
        } else {
            Ok(bytes.len())
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
