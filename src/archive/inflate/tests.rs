//! Compares the decoder with zlib-rs, on good streams and on bad ones.

use std::io::{BufReader, Read, Write};

use flate2::{Compression, Decompress, FlushDecompress, Status, write::DeflateEncoder};
use libdeflater::{CompressionLvl, Compressor};
use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};

use super::{
    Inflater, leave_open,
    table::{self, Table},
};
use crate::fault::{Code, Fault};

/// The bytes that came out, and the input that was left or the fault that followed them.
type Outcome = (Vec<u8>, Result<usize, Code>);

fn ours(stream: &[u8], buffer: usize) -> Outcome {
    let mut inflater = Inflater::new(BufReader::with_capacity(buffer, stream));
    let mut out = Vec::new();
    let end = inflater.read_to_end(&mut out).map_err(|error| Fault::from(error).code());
    (out, end.map(|_| inflater.get_mut().bytes().count()))
}

fn zlib(stream: &[u8]) -> Outcome {
    let mut decoder = Decompress::new(false);
    let mut out = Vec::new();
    loop {
        out.reserve(1 << 16);
        let rest = &stream[decoder.total_in() as usize..];
        let end = match decoder.decompress_vec(rest, &mut out, FlushDecompress::None) {
            Ok(Status::StreamEnd) => Ok(stream.len() - decoder.total_in() as usize),
            Ok(_) if out.len() == out.capacity() => continue,
            Ok(_) => Err(Code::Truncated),
            Err(_) => Err(Code::Damaged),
        };
        return (out, end);
    }
}

/// Noise in which some bytes are very rare, which makes long codes, and repeats near and far.
fn content(parts: usize) -> impl Strategy<Value = Vec<u8>> {
    let part = (any::<u64>(), 0..4u8, 0..16u32, 0..14u32);
    vec(part, 0..parts).prop_map(|parts| {
        let mut data: Vec<u8> = Vec::new();
        for (mut seed, kind, reach, size) in parts {
            let mut random = || {
                seed = xxhash_rust::xxh3::xxh3_64(&seed.to_le_bytes());
                seed
            };
            let distance = 1 + random() as usize % (1 << reach);
            for _ in 0..1 + random() % (1 << size) {
                data.push(match (kind, data.len().checked_sub(distance)) {
                    (0, _) => random() as u8,
                    (1, _) | (_, None) => {
                        (random().trailing_zeros() * 8) as u8 | random() as u8 & 7
                    }
                    (_, Some(from)) => data[from],
                });
            }
        }
        data
    })
}

/// Levels up to 12 are libdeflate's; the others are zlib's, with flushes between the blocks.
fn deflate(data: &[u8], level: u32) -> Vec<u8> {
    if let Some(level) = level.checked_sub(13) {
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::new(level));
        for chunk in data.chunks(1 + data.len() * 2 / 3) {
            encoder.write_all(chunk).unwrap();
            encoder.flush().unwrap();
        }
        return encoder.finish().unwrap();
    }
    let mut compressor = Compressor::new(CompressionLvl::new(level as i32).unwrap());
    let mut out = vec![0; compressor.deflate_compress_bound(data.len())];
    let length = compressor.deflate_compress(data, &mut out).unwrap();
    out[..length].to_vec()
}

fn buffer() -> impl Strategy<Value = usize> {
    prop_oneof![1..40usize, Just(1 << 16)]
}

fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1951);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn decodes_across_windows(data in content(1200), level in 0..23u32, buffer in buffer()) {
        let stream = [deflate(&data, level), b"what follows".to_vec()].concat();
        prop_assert!(ours(&stream, buffer) == (data, Ok(12)));
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_cut_is_truncated(data in content(12), level in 0..23u32, cut: Index, buffer in buffer()) {
        let stream = deflate(&data, level);
        let stream = &stream[..cut.index(stream.len())];
        let (out, end) = ours(stream, buffer);
        prop_assert_eq!(end, Err(Code::Truncated));
        prop_assert_eq!(out, zlib(stream).0);
    }

    #[test]
    fn agrees_on_damage(
        data in content(12),
        level in 0..23u32,
        flips in vec((any::<Index>(), 0..8u8, any::<bool>()), 1..4),
        buffer in buffer(),
    ) {
        let mut stream = deflate(&data, level);
        for (place, bit, in_header) in flips {
            let place = place.index(if in_header { stream.len().min(60) } else { stream.len() });
            stream[place] ^= 1u8 << bit;
        }
        let ((out, end), expected) = (ours(&stream, buffer), zlib(&stream));
        prop_assert_eq!(end.ok(), expected.1.ok());
        if end.is_ok() {
            prop_assert_eq!(out, expected.0);
        }
    }

    /// Compressors seldom make the deep and ragged codes that fill a table.
    #[test]
    fn every_word_of_any_code_is_found(splits in vec((any::<Index>(), 1..15usize), 0..150), noise: u64) {
        let mut lengths = vec![1u8, 1];
        for (leaf, times) in splits {
            let leaf = leaf.index(lengths.len());
            for _ in 0..times.min(15 - usize::from(lengths[leaf])).min(286 - lengths.len()) {
                lengths[leaf] += 1;
                lengths.push(lengths[leaf]);
            }
        }
        let words = table::words(&lengths, table::code_length).unwrap();
        let mut table = Table::EMPTY;
        table.build(&words);
        for word in words {
            let bits = word.bits as u64 | noise << word.length;
            let found = table.find(bits);
            prop_assert_eq!(found.number(bits), word.code.number(bits));
            prop_assert_eq!(found.width(), u32::from(lengths[found.number(bits)]));
        }
    }

    #[test]
    fn open_streams_join(first in content(8), second in content(3), level in 0..23u32) {
        let mut stream = deflate(&first, level);
        leave_open(&mut stream).unwrap();
        stream.extend(deflate(&second, level));
        prop_assert_eq!(zlib(&stream), ([first, second].concat(), Ok(0)));
    }
}

#[test]
fn a_new_stream_cannot_reach_into_the_one_before() {
    // A fixed block that begins with a match of length 3 at distance 1.
    let stream = [deflate(b"abc", 6), vec![0x03, 0x02, 0x00]].concat();
    let mut inflater = Inflater::new(stream.as_slice());
    assert_eq!(inflater.read_to_end(&mut Vec::new()).unwrap(), 3);
    inflater.restart();
    assert_eq!(Fault::from(inflater.read(&mut [0; 3]).unwrap_err()).code(), Code::Damaged);
}
