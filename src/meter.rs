//! The limits of one run, its stop flag and its progress. Every byte read or written passes here.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    fault::{Code, Fault, Result},
    setting::Size,
};

/// Small inputs may have any ratio: an empty disk image is no attack.
const RATIO_FLOOR: u64 = 1 << 30;

/// Past a limit the run fails at once, naming the key.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Limits {
    /// All bytes that one run stages or spools.
    pub max_unpacked_size: Size,
    /// Bytes unpacked to input bytes read, once past 1 GiB.
    pub max_ratio: u64,
    /// Entries read, or files written, per run.
    pub max_entries: u64,
    /// One record of a CSV or JSON file.
    pub max_record_size: Size,
    /// Dictionaries and windows of decompressors.
    pub max_decoder_memory: Size,
    /// With less free space at the target, runs are `retrying`.
    pub min_free_space: Size,
    /// An input that takes the process down this often has failed.
    pub max_crashes: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_unpacked_size: Size(256 << 30),
            max_ratio: 500,
            max_entries: 1_000_000,
            max_record_size: Size(16 << 20),
            max_decoder_memory: Size(2 << 30),
            min_free_space: Size(64 << 20),
            max_crashes: 5,
        }
    }
}

#[derive(Debug, Default)]
pub struct Meter {
    pub limits: Limits,
    stop: Arc<AtomicBool>,
    pulse: AtomicU64,
    read: AtomicU64,
    unpacked: AtomicU64,
    stored: AtomicU64,
    entries: AtomicU64,
}

impl Meter {
    pub fn new(limits: Limits, stop: Arc<AtomicBool>) -> Self {
        Self { limits, stop, ..Self::default() }
    }

    /// Fails once the agent is stopping. Whatever waits or loops calls this several times a
    /// second; it also tells the agent that the run is not hung.
    pub fn check(&self) -> Result<()> {
        self.beat();
        match self.stop.load(Relaxed) {
            true => Err(Fault::stopped()),
            false => Ok(()),
        }
    }

    /// Tells the agent that the work is not hung.
    pub fn beat(&self) {
        self.pulse.fetch_add(1, Relaxed);
    }

    /// Counts bytes read from the input, or downloaded for it.
    pub fn read(&self, bytes: u64) -> Result<()> {
        self.read.fetch_add(bytes, Relaxed);
        self.check()
    }

    /// Counts bytes that came out of a decompressor, whether they are kept or not.
    pub fn unpacked(&self, bytes: u64) -> Result<()> {
        let total = self.unpacked.fetch_add(bytes, Relaxed).saturating_add(bytes);
        self.within_ratio(total, self.read.load(Relaxed))?;
        self.check()
    }

    /// Counts bytes written to a staged file or a spool.
    pub fn stored(&self, bytes: u64) -> Result<()> {
        self.within_size(self.stored.fetch_add(bytes, Relaxed).saturating_add(bytes))?;
        self.check()
    }

    /// Refuses, before any work, an archive of `packed` bytes that says it holds `unpacked`.
    pub fn declared(&self, unpacked: u64, packed: u64) -> Result<()> {
        self.within_size(unpacked)?;
        self.within_ratio(unpacked, packed)
    }

    /// Counts entries read from archives.
    pub fn entries(&self, count: u64) -> Result<()> {
        self.within_entries(self.entries.fetch_add(count, Relaxed).saturating_add(count))?;
        self.check()
    }

    /// Refuses a count of entries or files that was declared or reached.
    pub fn within_entries(&self, count: u64) -> Result<()> {
        let most = self.limits.max_entries;
        match count > most {
            true => Err(Fault::limit("max-entries", format!("there are more than {most} entries"))),
            false => Ok(()),
        }
    }

    /// Refuses a dictionary or window that is too large.
    pub fn within_decoder_memory(&self, bytes: u64) -> Result<()> {
        let most = self.limits.max_decoder_memory;
        if bytes > most.0 {
            let cause = format!("unpacking needs {} of memory, more than {most}", Size(bytes));
            return Err(Fault::limit("max-decoder-memory", cause));
        }
        Ok(())
    }

    /// Refuses to write to a folder that has only `free` bytes left.
    pub fn within_free_space(&self, free: u64, folder: &Path) -> Result<()> {
        let least = self.limits.min_free_space;
        if free < least.0 {
            let cause = format!("only {} are free at {}", Size(free), folder.display());
            let remedy = format!("free some space there, or lower `min-free-space` from {least}");
            return Err(Fault::new(Code::DiskFull, cause, remedy));
        }
        Ok(())
    }

    fn within_size(&self, bytes: u64) -> Result<()> {
        let most = self.limits.max_unpacked_size;
        match bytes > most.0 {
            true => Err(Fault::limit("max-unpacked-size", format!("it yields more than {most}"))),
            false => Ok(()),
        }
    }

    fn within_ratio(&self, unpacked: u64, packed: u64) -> Result<()> {
        let most = self.limits.max_ratio;
        if unpacked > RATIO_FLOOR && unpacked > packed.saturating_mul(most) {
            let cause = format!("it unpacks to more than {most} times its size");
            return Err(Fault::limit("max-ratio", cause));
        }
        Ok(())
    }

    /// Whether the run as a whole is past a limit, so that leaving out an entry will not help.
    pub fn is_exhausted(&self) -> bool {
        self.within_size(self.stored.load(Relaxed))
            .and(self.within_entries(self.entries.load(Relaxed)))
            .and(self.within_ratio(self.unpacked.load(Relaxed), self.read.load(Relaxed)))
            .is_err()
    }

    /// Forgets the counts, when the pipeline goes again from the start.
    pub fn reset(&self) {
        for count in [&self.read, &self.unpacked, &self.stored, &self.entries] {
            count.store(0, Relaxed);
        }
    }

    pub fn bytes_read(&self) -> u64 {
        self.read.load(Relaxed)
    }

    pub fn bytes_stored(&self) -> u64 {
        self.stored.load(Relaxed)
    }

    /// Stands still while the run moves no data, as when it waits for a program or a server.
    pub fn progress(&self) -> u64 {
        let counts = [&self.read, &self.unpacked, &self.stored, &self.entries];
        counts.iter().fold(0, |sum: u64, count| sum.wrapping_add(count.load(Relaxed)))
    }

    /// Stands still only while the run is stuck in a system call.
    pub fn pulse(&self) -> u64 {
        self.pulse.load(Relaxed)
    }
}
