//! The Deflate decoder takes the streams that zlib-rs takes, and gives the same bytes.

use std::io::{BufRead, BufReader, Read};

use flate2::{Decompress, FlushDecompress, Status};

use crate::archive::inflate::{Inflater, leave_open};

/// Several windows, and short enough for a quick run.
const MOST_BYTES: usize = 1 << 20;

/// The first byte chooses the size of the input's buffer, and so when the fast loop runs.
pub fn against_zlib(bytes: &[u8]) {
    let Some((&size, stream)) = bytes.split_first() else { return };
    let mut inflater =
        Inflater::new(BufReader::with_capacity(1 + usize::from(size).pow(2), stream));
    let mut plain = Vec::new();
    let is_whole = inflater.by_ref().take(MOST_BYTES as u64).read_to_end(&mut plain).is_ok();
    if plain.len() == MOST_BYTES {
        return;
    }
    let input = inflater.get_mut();
    let left = input.buffer().len() + input.get_mut().fill_buf().unwrap().len();
    let ours = is_whole.then_some((plain, left));
    assert!(ours == zlib(stream));

    if let Some((plain, _)) = ours {
        const EMPTY_LAST_BLOCK: [u8; 2] = [3, 0];
        let mut joined = stream.to_vec();
        leave_open(&mut joined).unwrap();
        joined.extend(EMPTY_LAST_BLOCK);
        assert!(zlib(&joined) == Some((plain, 0)));
    }
}

/// The plain bytes, and how many follow the stream.
fn zlib(stream: &[u8]) -> Option<(Vec<u8>, usize)> {
    let (mut decoder, mut plain) = (Decompress::new(false), Vec::new());
    loop {
        plain.reserve(1 << 14);
        let rest = &stream[decoder.total_in() as usize..];
        match decoder.decompress_vec(rest, &mut plain, FlushDecompress::None).ok()? {
            Status::StreamEnd => return Some((plain, stream.len() - decoder.total_in() as usize)),
            _ if plain.len() < plain.capacity() => return None,
            _ => {}
        }
    }
}
