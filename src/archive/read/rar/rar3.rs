//! Decodes the files of a RAR 3 or 4 piece by piece, with `compcol`. `rars` would hold all the
//! packed data of a file in memory.

use std::io::Write;

use compcol::{Decoder as _, Status, rar3::Decoder};
use rars::{crypto::rar30::Rar30Cipher, rar15_40::FileHeader};

use super::{
    cut, damaged,
    outlet::{Outlet, PIECE},
    volumes::Volumes,
};
use crate::{
    archive::read::{
        bad_password, fields::bytes_at, password_or_damage, stream::bad_checksum, unsupported,
    },
    entry::Source,
    fault::{Code, Fault, Result},
};

/// The `unp_ver` of the compression and the cipher that came with RAR 3.
const FIRST_VERSION: u8 = 29;
const CIPHER_BLOCK: usize = 16;

/// One file, whose packed data may be spread over several volumes.
struct File<'a> {
    /// The header of its last part, which has the checksum of the whole.
    header: &'a FileHeader,
    parts: Vec<Source>,
}

/// Sends each file to the outlet. Gives false as soon as it meets what `compcol` lacks: the methods
/// of other RAR versions, and the filters for sound, pictures and Itanium code.
pub fn decode(volumes: &Volumes, outlet: &mut Outlet) -> Result<bool> {
    let Some(files) = files(volumes)? else { return Ok(false) };
    let mut decoder = None;
    for file in &files {
        match decode_file(volumes, file, &mut decoder, outlet) {
            Err(fault) if fault.code() == Code::Unsupported => return Ok(false),
            Err(fault) if file.header.is_encrypted() => {
                outlet.end(Err(password_or_damage(fault)))?
            }
            verdict => outlet.end(verdict)?,
        }
    }
    Ok(true)
}

/// `None` unless all files are in the format of RAR 3.
fn files(volumes: &Volumes) -> Result<Option<Vec<File<'_>>>> {
    let (mut files, mut parts) = (Vec::new(), Vec::new());
    for (archive, source) in volumes.archives.iter().zip(&volumes.sources) {
        let Some(archive) = archive.as_rar15_40() else { return Ok(None) };
        for header in archive.files().filter(|header| !header.is_directory()) {
            if header.unp_ver < FIRST_VERSION && (header.is_encrypted() || !header.is_stored()) {
                return Ok(None);
            }
            let range = &header.packed_range;
            parts.push(source.slice(range.start as u64, range.len() as u64).ok_or_else(cut)?);
            if !header.is_split_after() {
                files.push(File { header, parts: std::mem::take(&mut parts) });
            }
        }
    }
    Ok(Some(files))
}

/// `earlier` is the decoder of the last compressed file, which a file of a solid archive goes on with.
fn decode_file(
    volumes: &Volumes,
    File { header, parts }: &File<'_>,
    earlier: &mut Option<Decoder>,
    outlet: &mut Outlet,
) -> Result<()> {
    let mut cipher = header.is_encrypted().then(|| cipher(volumes, header)).transpose()?;
    let is_compressed = !header.is_stored() && parts.iter().any(|part| part.len() > 0);
    let mut decoder =
        is_compressed.then(|| decoder(volumes, header, earlier.take())).transpose()?;
    let mut buffer = vec![0; header.unp_size.clamp(1, PIECE as u64) as usize];
    let mut piece = Vec::new();
    for part in parts {
        for offset in (0..part.len()).step_by(PIECE) {
            volumes.meter.check()?;
            piece.extend(bytes_at(part, offset, PIECE)?);
            // A volume may end in the middle of a block of the cipher.
            let unaligned = if cipher.is_some() { piece.len() % CIPHER_BLOCK } else { 0 };
            let rest = piece.split_off(piece.len() - unaligned);
            if let Some(cipher) = &mut cipher {
                cipher.decrypt_in_place(&mut piece).map_err(damaged)?;
            }
            if let Some(decoder) = &mut decoder {
                decode_piece(decoder, &piece, &mut buffer, outlet)?;
            } else {
                // The cipher pads a stored file.
                let left = header.unp_size - outlet.written().1;
                outlet.write_all(&piece[..left.min(piece.len() as u64) as usize])?;
            }
            piece = rest;
        }
    }
    if let Some(mut decoder) = decoder {
        finish(&mut decoder, &mut buffer, outlet)?;
        *earlier = Some(decoder);
    }
    let is_right = outlet.written() == (header.file_crc, header.unp_size);
    if is_right { Ok(()) } else { Err(bad_checksum()) }
}

fn decode_piece(
    decoder: &mut Decoder,
    mut piece: &[u8],
    buffer: &mut [u8],
    outlet: &mut Outlet,
) -> Result<()> {
    while !piece.is_empty() {
        let (progress, status) = decoder.decode(piece, buffer).map_err(fault)?;
        outlet.write_all(&buffer[..progress.written])?;
        piece = if status == Status::StreamEnd { &[] } else { &piece[progress.consumed..] };
    }
    Ok(())
}

fn finish(decoder: &mut Decoder, buffer: &mut [u8], outlet: &mut Outlet) -> Result<()> {
    loop {
        let (progress, status) = decoder.finish(buffer).map_err(fault)?;
        outlet.write_all(&buffer[..progress.written])?;
        if status == Status::StreamEnd {
            return Ok(());
        }
    }
}

fn cipher(volumes: &Volumes, header: &FileHeader) -> Result<Rar30Cipher> {
    let password = volumes.password().ok_or_else(|| bad_password(0))?;
    Rar30Cipher::new(password, header.salt).map_err(damaged)
}

fn decoder(volumes: &Volumes, header: &FileHeader, earlier: Option<Decoder>) -> Result<Decoder> {
    if let Some(mut decoder) = earlier.filter(|_| header.is_solid()) {
        return decoder.begin_solid_member(header.unp_size).map(|()| decoder).map_err(fault);
    }
    let memory = volumes.meter.limits.max_decoder_memory.0 as usize;
    Ok(Decoder::with_unpack_size(header.unp_size).with_solid().with_max_ppmd_memory(memory))
}

fn fault(error: compcol::Error) -> Fault {
    match error {
        compcol::Error::Unsupported => unsupported("this RAR"),
        _ => damaged(error),
    }
}
