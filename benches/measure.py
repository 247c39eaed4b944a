"""Runs the contenders of a job in turns, each time in a new folder."""

import mmap
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import content
from jobs import Job, Peer


@dataclass(frozen=True)
class Bench:
    binary: Path
    workloads: Path
    # On the file system of the workloads, so that inputs can be linked in.
    scratch: Path
    # Another build, which takes part in the jobs that the first release can do.
    baseline: Path | None = None

    def site(
        self, pipeline: str, target: str, rule: str = "", glob: str = "in/*", top: str = ""
    ) -> Path:
        site = Path(tempfile.mkdtemp(dir=self.scratch))
        (site / "in").mkdir()
        (site / "dropwright.toml").write_text(
            f"{top.replace('SITE', str(site))}\n"
            f"[[rule]]\nname = 'bench'\ninput = '{glob}'\nsettle = '0s'\n"
            f"pipeline = [{pipeline}]\n{target and f'target = {target!r}'}\n{rule}\n"
        )
        return site


@dataclass
class Samples:
    peer: Peer
    seconds: list[float] = field(default_factory=list)
    peak_kib: int = 0
    output_bytes: int = 0


@dataclass
class Result:
    job: Job
    ours: Samples
    peers: list[Samples]
    missing: list[Peer]
    disk_seconds: list[float] = field(default_factory=list)


def run_job(bench: Bench, job: Job, repeat: int) -> Result:
    """A first round warms the caches and checks the outputs; `repeat` timed rounds follow."""
    ours = Samples(Peer("dropwright", "", f"{shlex.quote(str(bench.binary))} --once --quiet"))
    missing = [peer for peer in job.peers if not all(map(shutil.which, peer.programs.split()))]
    result = Result(job, ours, [Samples(p) for p in job.peers if p not in missing], missing)
    builds = [ours]
    if bench.baseline and job.is_released:
        builds.append(
            Samples(Peer("baseline", "", f"{shlex.quote(str(bench.baseline))} --once --quiet"))
        )
        result.peers.insert(0, builds[-1])
    contenders = [ours, *result.peers]
    expected: content.Content | None = None
    for round_number in range(1 if job.runs_once else repeat + 1):
        turn = round_number % len(contenders)
        for samples in contenders[turn:] + contenders[:turn]:
            site = prepare(bench, job)
            flush = " && sync -f ." if job.durable and samples not in builds else ""
            seconds, peak_kib = contend(job, site, samples.peer.script + flush)
            size = sum(path.stat().st_size for path in content.files(site / "out"))
            if round_number == 0:
                found = job.read(site / "out")
                expected = expected or found
                if not found or found != expected:
                    sys.exit(f"{job.name}: the output of {samples.peer.name} differs or is empty")
                samples.output_bytes = size
            elif abs(size - samples.output_bytes) > size / 100:
                sys.exit(f"{job.name}: the output of {samples.peer.name} changed in size")
            if round_number > 0 or job.runs_once:
                samples.seconds.append(seconds)
                samples.peak_kib = max(samples.peak_kib, peak_kib)
            release(site)
        if round_number > 0 and job.durable:
            result.disk_seconds.append(write_to_disk(bench.scratch / "disk", ours.output_bytes))
    return result


def prepare(bench: Bench, job: Job) -> Path:
    durability = "full" if job.durable else "none"
    site = bench.site(
        job.pipeline, job.target, f"durability = '{durability}'\n{job.rule}", job.glob, job.top
    )
    source = bench.workloads / job.input
    for path in content.files(source) if source.is_dir() else [source]:
        os.link(path, site / "in" / path.name)
    if job.existing:
        (site / "out").mkdir()
        shutil.copy(bench.workloads / job.existing, site / "out")
    shell(site, job.before)
    return site


def contend(job: Job, site: Path, script: str) -> tuple[float, int]:
    """The seconds that the script takes, and the peak memory of its largest process in KiB."""
    if job.again:
        shell(site, script)
        # Without its journal, dropwright takes the input for a new one.
        shutil.rmtree(site / ".dropwright", ignore_errors=True)
    os.sync()
    start = time.perf_counter()
    shell(site, script)
    measured = time.perf_counter() - start, int((site / "peak").read_text())
    shell(site, job.after)
    return measured


def shell(site: Path, script: str) -> None:
    # A child of this process would count Python's memory as its own, so GNU time measures it.
    command = ["time", "-f", "%M", "-o", "peak", "bash", "-o", "pipefail", "-c", script]
    done = subprocess.run(command, cwd=site, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"`{script}` failed with status {done.returncode}:\n{done.stderr}")


def release(site: Path) -> None:
    """Frees the space of large outputs. Deleting them would slow down the next contender on ext4."""
    for path in content.files(site):
        # An input with a second link is a workload.
        if path.stat().st_size > 16_000 and path.stat().st_nlink == 1:
            os.truncate(path, 0)


def write_to_disk(path: Path, size: int) -> float:
    """The seconds that one file of this size takes, written past the page cache and flushed."""
    step = 16 << 20
    with mmap.mmap(-1, step) as buffer:
        buffer.write(os.urandom(step))
        os.sync()
        start = time.perf_counter()
        file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
        for left in range(size, 0, -step):
            os.write(file, memoryview(buffer)[: min(step, left + -left % mmap.PAGESIZE)])
        os.fsync(file)
        seconds = time.perf_counter() - start
    os.ftruncate(file, 0)
    os.close(file)
    return seconds
