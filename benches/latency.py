"""How long a watching agent takes from the drop of a small zip until its content is published."""

import itertools
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from jobs import UNPACK
from measure import Bench

DROPS = 100
PAUSE_SECONDS = 0.03
# The huge input is this many copies of `one.csv.gz`.
COPIES = 20


def wait_for(path: Path, agent: subprocess.Popen[bytes]) -> None:
    deadline = time.perf_counter() + 300
    while not path.exists():
        if agent.poll() is not None or time.perf_counter() > deadline:
            sys.exit(f"the agent never published {path}")
        time.sleep(0.0002)


def drop_until(
    bench: Bench, site: Path, agent: subprocess.Popen[bytes], enough: Callable[[int], bool]
) -> list[float]:
    """Drops one zip after another, each by a rename, and gives the seconds that each took."""
    seconds: list[float] = []
    for source in itertools.cycle(sorted((bench.workloads / "burst").iterdir())):
        if enough(len(seconds)):
            break
        name = f"small-{time.monotonic_ns()}"
        upload = Path(shutil.copy(source, site / "upload"))
        start = time.perf_counter()
        upload.rename(site / "in" / f"{name}.zip")
        wait_for(site / "out" / name / f"{source.stem}-c.csv", agent)
        seconds.append(time.perf_counter() - start)
        time.sleep(PAUSE_SECONDS)
    return seconds


def measure(bench: Bench) -> dict[str, list[float]]:
    site = bench.site(UNPACK, "out/${input_logical_name}/")
    huge = site / "huge.gz"
    with huge.open("wb") as out:
        out.writelines([(bench.workloads / "one.csv.gz").read_bytes()] * COPIES)
    subprocess.run(["sync"], check=True)
    with (site / "log").open("wb") as log:
        agent = subprocess.Popen([bench.binary, "--quiet"], cwd=site, stderr=log)
    try:
        # The first drop also waits for the agent to start.
        idle = drop_until(bench, site, agent, lambda count: count > DROPS)[1:]
        huge.rename(site / "in" / huge.name)
        published = site / "out" / "huge" / "huge"
        busy = drop_until(bench, site, agent, lambda n: published.exists() or n >= 10 * DROPS)
        wait_for(published, agent)
    finally:
        agent.terminate()
        agent.wait()
    size = published.stat().st_size / 1e9
    shutil.rmtree(site)
    return {"idle": idle, f"unpacking {size:.1f} GB for the same rule": busy}
