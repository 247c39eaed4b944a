use std::sync::Arc;

use super::*;
use crate::{
    input::Candidate,
    pattern::RelPath,
    store::{LocalSource, Source},
};

const SECOND: Duration = Duration::from_secs(1);
const PARALLEL: Policy =
    Policy { most_running: 2, keeps_order: false, collects: false, poll_interval: SECOND };
const IN_ORDER: Policy = Policy { most_running: 1, keeps_order: true, ..PARALLEL };

/// An input of these files, of which the first names it.
fn ready(files: &[&str], rank: i64) -> Ready {
    let source: Arc<dyn Source> = Arc::new(LocalSource::default());
    let (lead, files) = (Path::new(files[0]), files.iter().map(|f| (f.into(), Stamp::default())));
    let found = Candidate::new(&source, files.collect(), lead, RelPath::found(lead), Vec::new());
    Ready { rank, ..Ready::new(found) }
}

impl Scheduler {
    fn offer(&mut self, name: &str, rank: i64, now: Instant) {
        if let Some(ready) = self.admit(ready(&[name], rank), now) {
            self.enqueue(ready, now);
        }
    }

    /// Starts all that may start, and gives each run as the names of its inputs.
    fn runs(&mut self, is_batch_due: bool) -> Vec<String> {
        let names = |run: Vec<Ready>| run.iter().map(|r| r.path().display().to_string()).collect();
        std::iter::from_fn(|| self.next_run(is_batch_due, Instant::now())).map(names).collect()
    }

    fn end(&mut self, name: &str, end: End) {
        self.ended(&[name.into()], &end, Instant::now());
    }
}

#[test]
fn inputs_start_by_rank_up_to_the_limit_and_keep_their_rank() {
    let (mut scheduler, now) = (Scheduler::new(PARALLEL, None), Instant::now());
    for (name, rank) in [("a", 3), ("b", 1), ("c", 2), ("b", 9)] {
        scheduler.offer(name, rank, now);
    }
    assert_eq!(scheduler.runs(false), ["b", "c"]);
    scheduler.end("b", End::Finished);
    assert_eq!(scheduler.take_due(now), [Path::new("b")]);
    assert_eq!(scheduler.runs(false), ["a"]);
}

#[test]
fn a_wait_ends_at_its_time_or_with_the_file_that_it_is_for() {
    let (mut scheduler, now) = (Scheduler::new(PARALLEL, None), Instant::now());
    scheduler.wait("a".as_ref(), Wait::Settle(5 * SECOND), now);
    scheduler.wait("b".as_ref(), Wait::Marker("b.done".into()), now);
    scheduler.notice("a.done".as_ref());
    assert!(scheduler.take_due(now).is_empty());
    scheduler.notice("b.done".as_ref());
    assert_eq!(scheduler.take_due(now), [Path::new("b")]);
    scheduler.forget("b".as_ref());
    assert_eq!(scheduler.next_timer(), Some(now + 5 * SECOND));
    assert_eq!(scheduler.take_due(now + 5 * SECOND), [Path::new("a")]);
    scheduler.wait("a".as_ref(), Wait::Writer(None), now + 5 * SECOND);
    assert_eq!(scheduler.reason("a".as_ref()), Some((Wait::Writer(None).to_string(), now)));
}

#[test]
fn a_failure_pauses_its_input_and_holds_up_later_ones_only_where_order_is_kept() {
    for (policy, overtaking) in
        [(IN_ORDER, &[][..]), (Policy { most_running: 1, ..PARALLEL }, &["b"])]
    {
        let (mut scheduler, now) = (Scheduler::new(policy, None), Instant::now());
        scheduler.offer("a", 1, now);
        scheduler.offer("b", 2, now);
        assert_eq!(scheduler.runs(false), ["a"]);
        scheduler.end("a", End::Retry("away".into()));
        scheduler.offer("a", 1, now);
        assert_eq!(scheduler.runs(false), overtaking);
        assert_eq!(scheduler.reason("a".as_ref()).unwrap().0, "it is tried again after: away");
        scheduler.end("b", End::Finished);
        scheduler.resume(|_| true, now);
        scheduler.offer("a", 1, now);
        assert_eq!(scheduler.runs(false), ["a"]);
    }
}

#[test]
fn a_run_that_another_scheduler_started_counts_against_the_limit() {
    let policy = Policy { most_running: 1, ..PARALLEL };
    let (mut scheduler, now) = (Scheduler::new(policy, None), Instant::now());
    scheduler.wait("a".as_ref(), Wait::Running, now);
    scheduler.offer("b", 2, now);
    assert!(scheduler.runs(false).is_empty());
    scheduler.forget("a".as_ref());
    assert_eq!(scheduler.runs(false), ["b"]);
}

#[test]
fn a_batch_waits_for_its_window() {
    let policy = Policy { collects: true, most_running: 1, ..PARALLEL };
    let (mut scheduler, now) = (Scheduler::new(policy, None), Instant::now());
    scheduler.offer("b", 1, now);
    scheduler.offer("a", 2, now);
    assert!(scheduler.runs(false).is_empty());
    assert_eq!(scheduler.runs(true), ["ba"]);
}

#[test]
fn further_volumes_belong_to_the_run_until_it_ends() {
    let (mut scheduler, now) = (Scheduler::new(PARALLEL, None), Instant::now());
    scheduler.enqueue(ready(&["a.001", "a.002"], 1), now);
    assert_eq!(scheduler.runs(false), ["a.001"]);
    scheduler.forget_waiting();
    assert!(scheduler.is_running("a.002".as_ref()));
    scheduler.end("a.001", End::Finished);
    assert!(scheduler.is_empty());
    assert_eq!(scheduler.take_due(now).len(), 2);
}

#[test]
fn once_tries_a_version_once_and_waits_only_for_a_short_settle() {
    let now = Instant::now();
    let mut scheduler = Scheduler::new(PARALLEL, Some(Once::new(None, now)));
    scheduler.wait("marked".as_ref(), Wait::Marker("m".into()), now);
    scheduler.wait("slow".as_ref(), Wait::Settle(60 * SECOND), now);
    for (name, end) in [("a", End::Finished), ("b", End::Retry("away".into()))] {
        scheduler.offer(name, 1, now);
        assert_eq!(scheduler.runs(false), [name]);
        scheduler.end(name, end);
        scheduler.offer(name, 1, now + 3600 * SECOND);
        assert!(scheduler.runs(false).is_empty());
    }
    assert_eq!(scheduler.next_timer(), None);
    scheduler.wait("quick".as_ref(), Wait::Settle(SECOND), now);
    assert_eq!(scheduler.next_timer(), Some(now + SECOND));
}

#[test]
fn agents_begin_with_different_inputs_and_each_takes_all_in_the_end() {
    let names: Vec<String> = (0..40).map(|number| number.to_string()).collect();
    let begun_by = |index| {
        let mut scheduler = Scheduler::new(Policy { most_running: 100, ..PARALLEL }, None);
        (1..).zip(&names).for_each(|(rank, name)| scheduler.offer(name, rank, Instant::now()));
        scheduler.set_portion(Portion { index, agents: 2, workers: 1 });
        let (first, mut count) = (scheduler.runs(false), 0);
        let mut running = first.clone();
        while let Some(name) = running.pop() {
            scheduler.end(&name, End::Finished);
            running.extend(scheduler.runs(false));
            count += 1;
        }
        assert_eq!(count, names.len());
        first
    };
    let mut first = [begun_by(0), begun_by(1)].concat();
    first.sort_by_key(|name| name.parse::<u32>().unwrap());
    assert_eq!(first, names);
}
