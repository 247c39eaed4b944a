//! Does the same work for each item of a list, on several threads.

use std::thread;

use parking_lot::Mutex;

use crate::fault::{Result, contained};

/// Looking at one file is too little work to hand to a thread.
pub const FILES_IN_BATCH: usize = 128;

/// How many threads look at the files of one folder input.
pub fn for_local_files() -> usize {
    crate::pool::cores().min(4)
}

/// Does the work for each item, on at most `threads` threads, and gives the results in order. No
/// item is begun after one has failed.
pub fn map<T: Sync, R: Send>(
    threads: usize,
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let waiting = Mutex::new(items.iter().enumerate());
    let done = Mutex::new(Vec::with_capacity(items.len()));
    let take_turns = || loop {
        let Some((index, item)) = waiting.lock().next() else { return };
        let result = contained(|| work(item));
        if result.is_err() {
            waiting.lock().by_ref().for_each(drop);
        }
        done.lock().push((index, result));
    };
    thread::scope(|scope| {
        for _ in 1..threads.min(items.len()) {
            // This thread does the share of one that cannot start.
            let _ = thread::Builder::new().spawn_scoped(scope, take_turns);
        }
        take_turns();
    });
    let mut done = done.into_inner();
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}
