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

/// Both are asked several times a second. While `overall` gives how many inputs are done and how
/// many there are, one bar shows that instead of the runs.
pub fn show(
    quiet: bool,
    running: impl Fn() -> Vec<Running> + Send + 'static,
    overall: impl Fn() -> Option<(u64, u64)> + Send + 'static,
) -> Shown {
    if !quiet && io::stderr().is_terminal() {
        let all = BARS.get_or_init(MultiProgress::new);
        // The runs need no bars, so they go on if there is no thread to draw them.
        let _ = pool::spawn("progress", move || {
            let (mut bars, mut of_all) = (Vec::new(), None);
            loop {
                let overall = overall();
                update(all, &mut bars, if overall.is_some() { Vec::new() } else { running() });
                if let Some((done, total)) = overall {
                    let bar = of_all.get_or_insert_with(|| {
                        all.add(new_bar(total, "[{wide_bar}] {pos}/{len} inputs {eta:>4}"))
                    });
                    bar.set_length(total);
                    bar.set_position(done);
                }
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
        let bar = new_bar(run.size, "{msg:30!} [{wide_bar}] {bytes}/{total_bytes} {eta:>4}")
            .with_message(printable(&run.input).into_owned());
        bars.push((run.meter, all.add(bar)));
    }
}

fn new_bar(length: u64, template: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(length).with_style(style.progress_chars("=> "))
}

impl Drop for Shown {
    fn drop(&mut self) {
        if let Some(bars) = BARS.get() {
            let _ = bars.clear();
            bars.set_draw_target(indicatif::ProgressDrawTarget::hidden());
        }
    }
}
