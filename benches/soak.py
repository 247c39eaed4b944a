#!/usr/bin/env python3
"""Measures a watching agent over a long time and beside many kept inputs.

soak: small zips are dropped in waves, unpacked and deleted, while a consumer takes the outputs.
kept: the agent starts, and then idles, on a folder of inputs that it has processed and kept.
"""

import argparse
import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

WAVE = 1000
SAMPLES = 10
STARTS = 5
SETTLING_SECONDS = 90
# Memory may creep up while caches fill. After the second sample it must stay within this factor.
FLAT = 1.2


@dataclass(frozen=True)
class Agent:
    process: subprocess.Popen[bytes]

    def cpu_seconds(self) -> float:
        """Of all threads, also those that have ended, in user and kernel mode."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def resident_mib(self) -> float:
        pages = int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGESIZE") / 2**20

    def count(self, what: str) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/{what}"))

    def until(self, holds: Callable[[], bool]) -> None:
        deadline = time.monotonic() + 600
        while not holds():
            if self.process.poll() is not None or time.monotonic() > deadline:
                sys.exit("the agent has ended or hangs")
            time.sleep(0.01)


@contextmanager
def watching(binary: Path, site: Path) -> Iterator[Agent]:
    with subprocess.Popen([binary, "--quiet"], cwd=site) as process:
        try:
            yield Agent(process)
        finally:
            process.terminate()


def make_site(site: Path, keys: str) -> Path:
    (site / "in").mkdir(parents=True)
    (site / "dropwright.toml").write_text(
        f"[[rule]]\nname = 'soak'\ninput = 'in/*'\nsettle = '0s'\ntarget = 'out/'\n{keys}\n"
    )
    return site


def drop(site: Path, name: str, content: bytes) -> None:
    (site / "upload").write_bytes(content)
    (site / "upload").rename(site / "in" / name)


def small_zip(number: int) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(f"{number}.csv", f"id\n{number}\n")
    return packed.getvalue()


def consume(site: Path, numbers: range) -> None:
    if sorted(os.listdir(site / "out")) != sorted(f"{number}.csv" for number in numbers):
        sys.exit(f"the outputs of {numbers} are not there exactly once")
    for number in numbers:
        path = site / "out" / f"{number}.csv"
        if path.read_text() != f"id\n{number}\n":
            sys.exit(f"{path} is not whole")
        path.unlink()


def soak(binary: Path, site: Path, inputs: int) -> bool:
    """Prints a table, and gives whether memory and open files stayed flat."""
    make_site(site, "pipeline = [{ op = 'unpack' }]\noverwrite = 'rename'\non-success = 'delete'")
    print("| inputs | resident MiB | open files | threads | CPU s | wall s |\n" + "|---" * 6 + "|")
    memory: list[float] = []
    files: list[int] = []
    start = time.monotonic()
    with watching(binary, site) as agent:
        for done in range(WAVE, inputs + 1, WAVE):
            wave = range(done - WAVE, done)
            for number in wave:
                drop(site, f"{number}.zip", small_zip(number))
            agent.until(lambda: not os.listdir(site / "in"))
            # A run's staging folder goes last.
            agent.until(lambda: not any(n.startswith(".") for n in os.listdir(site / "out")))
            consume(site, wave)
            if done % (inputs // SAMPLES) == 0:
                memory.append(agent.resident_mib())
                files.append(agent.count("fd"))
                print(
                    f"| {done:,} | {memory[-1]:.1f} | {files[-1]} | {agent.count('task')} "
                    f"| {agent.cpu_seconds():.1f} | {time.monotonic() - start:.0f} |",
                    flush=True,
                )
    return max(memory) <= FLAT * max(memory[:2]) and min(files[-3:]) <= max(files[:2])


def kept(binary: Path, site: Path, inputs: int, idle_seconds: int) -> None:
    make_site(site, "")
    for number in range(inputs):
        (site / "in" / f"{number}.csv").write_text(f"id\n{number}\n")
    subprocess.run([binary, "--once", "--quiet"], cwd=site, check=True)
    shutil.rmtree(site / "out")
    walls: list[float] = []
    cpus: list[float] = []
    for number in range(STARTS):
        # Start-up ends when a file that came while the agent was down has been delivered.
        drop(site, f"new-{number}", b"new")
        start = time.monotonic()
        with watching(binary, site) as agent:
            agent.until((site / "out" / f"new-{number}").exists)
            walls.append(time.monotonic() - start)
            cpus.append(agent.cpu_seconds())
            if number == STARTS - 1:
                time.sleep(idle_seconds)
                idle, memory = agent.cpu_seconds() - cpus[-1], agent.resident_mib()
    if len(os.listdir(site / "out")) != STARTS:
        sys.exit("a kept input was processed again")
    print(f"\nWith {inputs:,} kept inputs:")
    print(f"- start-up: {median(walls):.2f} s, {median(cpus):.2f} s of CPU (medians of {STARTS})")
    print(f"- idle for {idle_seconds} s: {idle:.2f} s of CPU, {idle / idle_seconds:.2%} of a core")
    print(f"- resident: {memory:.0f} MiB")


def settling(binary: Path, site: Path, files: int) -> None:
    """An agent waits for a large folder input, which is left alone and then keeps growing."""
    folder = site / "in" / "run"
    for number in range(files):
        (folder / str(number // 200)).mkdir(parents=True, exist_ok=True)
        (folder / str(number // 200) / str(number)).touch()
    (site / "dropwright.toml").write_text(
        "[[rule]]\nname = 'soak'\ninput = 'in/*/'\nsettle = '1h'\ntarget = 'out/'\n"
    )
    print(f"\nWaiting for a folder of {files:,} files to settle:")
    with watching(binary, site) as agent:
        time.sleep(5)
        for state in ("unchanged", "growing"):
            before = agent.cpu_seconds()
            for tick in range(10 * SETTLING_SECONDS):
                if state == "growing":
                    (folder / f"new-{tick}").touch()
                time.sleep(0.1)
            share = (agent.cpu_seconds() - before) / SETTLING_SECONDS
            print(f"- {state}: {share:.1%} of a core, {agent.resident_mib():.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of dropwright")
    parser.add_argument("--only", choices=["soak", "kept", "settling"])
    parser.add_argument("--inputs", type=int, default=100_000, help="a multiple of 10,000")
    parser.add_argument("--idle-seconds", type=int, default=300, help="must span a rescan")
    parser.add_argument("--scratch", type=Path, help="where to work; default: $TMPDIR")
    args = parser.parse_args()
    if args.inputs <= 0 or args.inputs % (WAVE * SAMPLES) or args.idle_seconds <= 0:
        parser.error("--inputs must be a positive multiple of 10,000, and --idle-seconds positive")
    binary = args.binary.resolve()
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        is_flat = args.only not in (None, "soak") or soak(
            binary, Path(scratch, "soak"), args.inputs
        )
        if args.only in (None, "kept"):
            kept(binary, Path(scratch, "kept"), args.inputs, args.idle_seconds)
        if args.only in (None, "settling"):
            settling(binary, Path(scratch, "settling"), 2 * args.inputs)
    if not is_flat:
        sys.exit("memory or open files grew during the soak")


if __name__ == "__main__":
    main()
