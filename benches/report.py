"""The results as Markdown tables."""

from statistics import median

from measure import Result, Samples


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def header(*names: str) -> str:
    return f"{row(*names)}\n{'|---' * len(names)}|"


JOBS_HEADER = header("job", "tool", "median", "range", "peak", "output", "ratio")


def times(seconds: list[float]) -> tuple[str, str]:
    return f"{median(seconds):.3f} s", f"{min(seconds):.2f}–{max(seconds):.2f}"


def figures(samples: Samples) -> tuple[str, ...]:
    peak, size = f"{samples.peak_kib / 1024:.0f} MiB", f"{samples.output_bytes / 1e6:.1f} MB"
    return (samples.peer.name, *times(samples.seconds), peak, size)


def job_rows(result: Result) -> list[str]:
    """A ratio is the other's median over dropwright's, so above 1 dropwright is faster."""
    job, ours = result.job, result.ours
    rows = [row(job.title, *figures(ours), "")]
    for samples in result.peers:
        ratio = median(samples.seconds) / median(ours.seconds)
        rows.append(row("", *figures(samples), f"{ratio:.2f}×"))
    rows += [row("", peer.name, "not installed", "", "", "", "") for peer in result.missing]
    if disk := result.disk_seconds:
        rate = f"{ours.output_bytes / 1e6 / median(disk):.0f} MB/s"
        ratio = median(disk) / median(ours.seconds)
        rows.append(row("", "the disk alone", *times(disk), "", rate, f"{ratio:.2f}×"))
    return rows


def latency_table(cases: dict[str, list[float]]) -> list[str]:
    rows = [header("the agent is", "drops", "median", "95th percentile", "longest")]
    for title, seconds in cases.items():
        ms = sorted(1000 * value for value in seconds)
        cells = (f"{value:.1f} ms" for value in (median(ms), ms[len(ms) * 95 // 100], ms[-1]))
        rows.append(row(title, str(len(ms)), *cells))
    return rows
