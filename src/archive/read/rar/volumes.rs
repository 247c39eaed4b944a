//! Parses the headers of all volumes, finds their password, and makes sure that none is missing.

use std::sync::Arc;

use rars::{Archive, ArchiveReadOptions, ArchiveReader, Error, rar15_40, rar50};

use super::{LONGEST_STUB, MAGIC, cut, fault, feed::Feed, start_in};
use crate::{
    archive::read::{Options, bad_password, fields::bytes_at, stray_volume, stream::Witness},
    entry::Source,
    fault::{Code, Fault, Result},
    meter::Meter,
    pattern::whole_name,
};

/// Larger members are streamed.
const LARGEST_BUFFERED: u64 = 4 << 20;
/// The signature and main header of RAR 5, and one byte of the header that must follow.
const SHORTEST: u64 = 17;

pub struct Volumes {
    pub archives: Vec<Archive>,
    /// The bytes of each of those.
    pub sources: Vec<Source>,
    password: Option<String>,
    pub witness: Witness,
    pub meter: Arc<Meter>,
}

impl Volumes {
    pub fn open(source: &Source, options: &Options<'_>) -> Result<Self> {
        let is_numbered = whole_name(options.name).is_some();
        match Self::parse(source, is_numbered, None) {
            Ok(volumes) if !volumes.is_encrypted() => return Ok(volumes),
            Err(fault) if fault.code() != Code::Password => return Err(fault),
            _ => {}
        }
        let passwords = (options.passwords)()?;
        for password in &passwords {
            let tried =
                Self::parse(source, is_numbered, Some(password)).and_then(
                    |volumes| match passwords.len() {
                        1 => Ok(volumes),
                        _ => volumes.decode_first_encrypted().map(|()| volumes),
                    },
                );
            match tried {
                Err(fault) if fault.code() == Code::Password => {}
                verdict => return verdict,
            }
        }
        Err(bad_password(passwords.len()))
    }

    pub fn password(&self) -> Option<&[u8]> {
        self.password.as_deref().map(str::as_bytes)
    }

    pub fn options(&self) -> ArchiveReadOptions<'_> {
        let limits = &self.meter.limits;
        let memory = limits.max_decoder_memory.0;
        ArchiveReadOptions::with_optional_password(self.password())
            // Comments, access lists and streams have headers of their own.
            .with_max_header_count(limits.max_entries.saturating_mul(3).saturating_add(8))
            .with_max_header_bytes(memory)
            .with_max_reader_workspace_bytes(memory)
            .with_rar50_buffered_decode_limit(LARGEST_BUFFERED)
    }

    fn parse(source: &Source, is_numbered: bool, password: Option<&String>) -> Result<Self> {
        let (witness, meter) = (Witness::default(), Arc::clone(source.meter()));
        let (archives, sources) = Default::default();
        let mut volumes = Self { archives, sources, password: password.cloned(), witness, meter };
        let files = source.volumes().unwrap_or_default().into_iter().map(|(_, range)| range);
        let mut files: Vec<_> =
            files.filter_map(|at| source.slice(at.start, at.end - at.start)).collect();
        // Numbered parts may be one RAR that was cut up. Then only the first has a signature.
        let is_cut_up = match files.get(1) {
            Some(second) => is_numbered && bytes_at(second, 0, MAGIC.len())? != MAGIC,
            None => false,
        };
        if let Some(last) = files.last().filter(|_| is_cut_up) {
            let earlier = source.slice(0, source.len() - last.len()).ok_or_else(cut)?;
            let ends_there =
                |rar: Archive| is_whole(&rar, earlier.len()) && goes_on(&rar) != Some(true);
            if volumes.parse_one(&earlier).is_ok_and(ends_there) {
                return Err(stray_volume());
            }
        }
        if files.is_empty() || is_cut_up {
            files = vec![source.clone()];
        }
        for file in &files {
            let file = without_program(file)?;
            let archive = volumes.parse_one(&file)?;
            if !is_whole(&archive, file.len()) {
                return Err(cut());
            }
            volumes.archives.push(archive);
            volumes.sources.push(file);
        }
        check_set(&volumes.archives).map(|()| volumes)
    }

    fn parse_one(&self, file: &Source) -> Result<Archive> {
        if file.len() < SHORTEST {
            return Err(cut());
        }
        ArchiveReader::read_reader_with_options(self.witness.watch(file), self.options()).or_else(
            |error| {
                let fault = self.witness.explain(fault(&error));
                let is_unclear = matches!(fault.code(), Code::Damaged | Code::Truncated);
                match is_unclear && self.garbles_headers(file)? {
                    true => Err(bad_password(1)),
                    false => Err(fault),
                }
            },
        )
    }

    /// RAR 3 keeps nothing to check a password with. Under a wrong one the first header has a
    /// random length, which looks like a cut unless the file is padded to the longest there is.
    fn garbles_headers(&self, file: &Source) -> Result<bool> {
        const ENCRYPTED_HEADERS: u8 = 0x80;
        /// Up to the end of the shortest encrypted file header.
        const FIRST_HEADER_END: usize = 76;
        const PADDED: usize = 128 << 10;
        let mut start = bytes_at(file, 0, PADDED)?;
        let is_encrypted =
            matches!(start[6..], [0, _, _, 0x73, flags, ..] if flags & ENCRYPTED_HEADERS != 0);
        if self.password.is_none() || !is_encrypted || start.len() < FIRST_HEADER_END {
            return Ok(false);
        }
        start.resize(PADDED, 0);
        let parsed =
            ArchiveReader::read_with_options(&start, self.options().with_max_header_count(2));
        Ok(parsed.is_err_and(|error| {
            !matches!(error.root_cause(), Error::TooShort | Error::HeaderCountLimitExceeded { .. })
        }))
    }

    fn is_encrypted(&self) -> bool {
        self.archives.iter().flat_map(Archive::members).any(|member| member.meta.is_encrypted)
    }

    /// Before RAR 5, only a file's checksum tells whether its password is right.
    fn decode_first_encrypted(&self) -> Result<()> {
        let members = rars::volume_members(&self.archives).map_err(|error| fault(&error))?;
        let mut files = members.iter().filter(|member| super::has_data(member));
        let first = files.position(|file| file.meta.is_encrypted && file.meta.unpacked_size > 0);
        let count = first.map_or(0, |first| first + 1);
        Feed::with(self, |feed| (0..count).try_for_each(|_| feed.skip()))
    }
}

/// `rars` misjudges where a RAR 5 ends if a self-extracting program comes before it.
fn without_program(file: &Source) -> Result<Source> {
    let is_plain = bytes_at(file, 0, MAGIC.len())? == MAGIC;
    let start = if is_plain { 0 } else { start_in(&bytes_at(file, 0, LONGEST_STUB)?).unwrap_or(0) };
    file.slice(start as u64, file.len() - start as u64).ok_or_else(cut)
}

/// `rars` takes the end of the file for the end of the archive.
fn is_whole(archive: &Archive, length: u64) -> bool {
    match archive {
        Archive::Rar50Plus(archive) => matches!(archive.blocks.last(), Some(rar50::Block::End(_))),
        Archive::Rar15To40(archive) => match archive.blocks.last() {
            Some(rar15_40::Block::End(_)) => true,
            // The end marker came with RAR 3, as did these two features.
            _ if archive.files().any(|file| file.unp_ver >= 29 || file.has_ext_time()) => false,
            Some(rar15_40::Block::File(last)) => last.packed_range.end as u64 == length,
            _ => archive.files().next().is_some(),
        },
        _ => true,
    }
}

fn check_set(archives: &[Archive]) -> Result<()> {
    let Some((last, earlier)) = archives.split_last() else { return Err(cut()) };
    if earlier.iter().any(|archive| goes_on(archive) == Some(false)) {
        return Err(stray_volume());
    }
    if archives.len() > 1 && !archives.iter().all(is_volume) {
        return Err(stray_volume());
    }
    let is_misplaced = |(index, archive): (u64, &Archive)| match archive.as_rar50() {
        Some(archive) => archive.main.volume_number.unwrap_or(0) != index,
        None => index == 0 && archive.members().next().is_some_and(|one| one.meta.is_split_before),
    };
    if (0..).zip(archives).any(is_misplaced) || goes_on(last) == Some(true) {
        return Err(Fault::truncated("a volume of the RAR is missing"));
    }
    Ok(())
}

fn is_volume(archive: &Archive) -> bool {
    archive.as_rar50().is_some_and(|archive| archive.main.is_volume())
        || archive.as_rar15_40().is_some_and(|archive| archive.main.is_volume())
}

/// Whether another volume follows. Before RAR 3, only a file that is split tells.
fn goes_on(archive: &Archive) -> Option<bool> {
    const NEXT_VOLUME: u16 = 1;
    if archive.members().last().is_some_and(|last| last.meta.is_split_after) {
        return Some(true);
    }
    if let Some(rar50::Block::End(end)) = archive.as_rar50().and_then(|new| new.blocks.last()) {
        return Some(end.has_next_volume());
    }
    match archive.as_rar15_40()?.blocks.last()? {
        rar15_40::Block::End(end) => Some(end.flags & NEXT_VOLUME != 0),
        _ => None,
    }
}
