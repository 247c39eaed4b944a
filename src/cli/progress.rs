//! Progress bars for runs that take a while, on a terminal only.

use std::{
    io::{self, IsTerminal},
    sync::{Arc, OnceLock},
    thread,
    time::Duration,
};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::{agent::Running, fs::text::printable, meter::Meter, pool};

const SHOWN_AFTER: Duration = Duration::from_millis(400);

static BARS: OnceLock<MultiProgress> = OnceLock::new();

/// Runs `write` with the bars out of the way.
pub fn suspend<T>(write: impl FnOnce() -> T) -> T {
    match BARS.get() {
        Some(bars) => bars.suspend(write),
        None => write(),
    }
}

/// Shows bars until it is dropped.
pub struct Shown;

/// `running` is asked several times a second.
pub fn show(quiet: bool, running: impl Fn() -> Vec<Running> + Send + 'static) -> Shown {
    if !quiet && io::stderr().is_terminal() {
        let all = BARS.get_or_init(MultiProgress::new);
        // The runs need no bars, so they go on if there is no thread to draw them.
        let _ = pool::spawn("progress", move || {
            let mut bars = Vec::new();
            loop {
                update(all, &mut bars, running());
                thread::sleep(Duration::from_millis(100));
            }
        });
    }
    Shown
}

fn update(all: &MultiProgress, bars: &mut Vec<(Arc<Meter>, ProgressBar)>, running: Vec<Running>) {
    for (_, bar) in
        bars.extract_if(.., |bar| !running.iter().any(|run| Arc::ptr_eq(&run.meter, &bar.0)))
    {
        bar.finish_and_clear();
        all.remove(&bar);
    }
    for run in running.into_iter().filter(|run| run.since.elapsed() > SHOWN_AFTER) {
        if let Some((_, bar)) = bars.iter().find(|bar| Arc::ptr_eq(&run.meter, &bar.0)) {
            bar.set_position(run.meter.bytes_read().min(run.size));
            continue;
        }
        let style =
            ProgressStyle::with_template("{msg:30!} [{wide_bar}] {bytes}/{total_bytes} {eta:>4}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
        let bar = ProgressBar::new(run.size)
            .with_style(style)
            .with_message(printable(&run.input).into_owned());
        bars.push((run.meter, all.add(bar)));
    }
}

impl Drop for Shown {
    fn drop(&mut self) {
        if let Some(bars) = BARS.get() {
            let _ = bars.clear();
            bars.set_draw_target(indicatif::ProgressDrawTarget::hidden());
        }
    }
}
