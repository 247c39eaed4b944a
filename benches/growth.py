#!/usr/bin/env python3
"""Run each job at a usual size and at ten times that, and print time and memory as Markdown.

Each is run once, and its output is counted. Needs GNU time and about 10 GB of free space.
"""

import argparse
import io
import json
import random
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import content
from measure import Bench
from report import header, row
from run import PROJECT, release_build

MB = 1_000_000
WIDE_ROWS = 2_000
UNPACK = "{ op = 'unpack' }"
TO_JSONL = "{ op = 'decode-csv' }, { op = 'encode', format = 'jsonl' }"
SPLIT = "{ op = 'decode-csv' }, { op = 'encode', format = 'csv', name = '${column:key}.csv' }"


@dataclass(frozen=True)
class Job:
    name: str
    # With a place for the size.
    title: str
    usual: int
    input: str
    pipeline: str
    # Writes an input of a size, and gives what `count` must find in the output.
    make: Callable[[Path, int], int]
    count: Callable[[Path], int]
    glob: str = "in/*"


def small_files(count: int) -> Iterator[tuple[str, bytes]]:
    return ((f"d{index // 200}/f{index}.txt", b"%d\n" % index * 30) for index in range(count))


def zip_of_small_files(path: Path, count: int) -> int:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in small_files(count):
            archive.writestr(name, data)
    return count


def tar_of_small_files(path: Path, count: int) -> int:
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for name, data in small_files(count):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return count


def folder_of_small_files(path: Path, count: int) -> int:
    for name, data in small_files(count):
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(data)
    return count


def zip_of_noise(path: Path, megabytes: int) -> int:
    """Four entries that do not compress, in Deflate's stored blocks."""
    noise = random.Random(1).randbytes(MB)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=0) as archive:
        for index in range(4):
            with archive.open(f"{index}.bin", "w") as entry:
                entry.writelines([noise] * (megabytes // 4))
    return megabytes * MB


def write_orders(out: IO[bytes], megabytes: int) -> int:
    """Rows of 100 bytes, the same 10,000 again and again."""
    rng = random.Random(1)
    starts = (
        f'{rng.randrange(10**9)},2026-01-{rng.randint(10, 28)},"Li, Bo",{rng.random() * 500:.2f},'
        for _ in range(MB // 100)
    )
    block = "".join(f"{start}{'please deliver ' * 6}"[:99] + "\n" for start in starts).encode()
    out.writelines([b"id,date,customer,price,note\n", *[block] * megabytes])
    return megabytes * MB // 100


def orders(path: Path, megabytes: int) -> int:
    with path.open("wb") as out:
        return write_orders(out, megabytes)


def zipped_orders(path: Path, megabytes: int) -> int:
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("orders.csv", "w", force_zip64=True) as out,
    ):
        return write_orders(out, megabytes)


def wide_table(path: Path, columns: int) -> int:
    names = ",".join(f"c{index:05}" for index in range(columns))
    values = ",".join(f"{index:05}" for index in range(columns))
    path.write_text(f"{names}\n" + f"{values}\n" * WIDE_ROWS)
    return WIDE_ROWS * columns


def keyed_table(path: Path, keys: int) -> int:
    path.write_text("key,value\n" + "".join(f"{n % keys},{n}\n" for n in range(10 * keys)))
    return keys


def count_files(out: Path) -> int:
    return sum(1 for _ in content.files(out))


def count_bytes(out: Path) -> int:
    return sum(path.stat().st_size for path in content.files(out))


def lines_in(stream: IO[bytes]) -> int:
    return sum(chunk.count(b"\n") for chunk in iter(lambda: stream.read(MB), b""))


def count_lines(out: Path) -> int:
    with next(content.files(out)).open("rb") as stream:
        return lines_in(stream)


def count_zipped_lines(out: Path) -> int:
    with zipfile.ZipFile(next(content.files(out))) as archive:
        return lines_in(archive.open("orders.jsonl"))


def count_members(out: Path) -> int:
    listing = subprocess.run(
        ["tar", "-tf", next(content.files(out))], capture_output=True, check=True
    )
    return listing.stdout.count(b".txt\n")


def count_values(out: Path) -> int:
    with next(content.files(out)).open("rb") as stream:
        return sum(len(json.loads(line)) for line in stream)


JOBS = [
    Job("zip", "zip of {:,} files", 20_000, "a.zip", UNPACK, zip_of_small_files, count_files),
    Job("tar", "tar.gz of {:,} files", 20_000, "a.tgz", UNPACK, tar_of_small_files, count_files),
    Job("large-zip", "zip of {:,} MB", 400, "a.zip", UNPACK, zip_of_noise, count_bytes),
    Job("csv", "CSV of {:,} MB to JSON Lines", 200, "a.csv", TO_JSONL, orders, count_lines),
    Job(
        "zipped-csv",
        "zipped CSV of {:,} MB to zipped JSON Lines",
        200,
        "a.zip",
        f"{UNPACK}, {TO_JSONL}, {{ op = 'pack' }}",
        zipped_orders,
        count_zipped_lines,
    ),
    Job("wide", "{:,} columns to JSON Lines", 1_000, "a.csv", TO_JSONL, wide_table, count_values),
    Job("split", "CSV split into {:,} files", 10_000, "a.csv", SPLIT, keyed_table, count_files),
    Job(
        "folder",
        "folder of {:,} files to tar.zst",
        20_000,
        "run",
        "{ op = 'pack', format = 'tar.zst' }",
        folder_of_small_files,
        count_members,
        glob="in/*/",
    ),
]


def measure(bench: Bench, job: Job, size: int) -> str:
    site = bench.site(job.pipeline, "out/", glob=job.glob)
    expected = job.make(site / "in" / job.input, size)
    subprocess.run(["sync", "-f", site], check=True)
    timed: list[str | Path] = ["time", "-f", "%e %U %S %M", "-o", "figures", bench.binary]
    subprocess.run([*timed, "--once", "--quiet"], cwd=site, check=True)
    wall, user, system, peak_kib = map(float, (site / "figures").read_text().split())
    if (found := job.count(site / "out")) != expected:
        sys.exit(f"{job.name}: the output counts {found}, not {expected}")
    # Small files stay to the end, since ext4 is slow to create files just after many were deleted.
    for path in (*content.files(site / "in"), *content.files(site / "out")):
        if path.stat().st_size > MB:
            path.unlink()
    times = (f"{seconds:.2f} s" for seconds in (wall, user, system))
    return row(job.title.format(size), *times, f"{peak_kib / 1024:.0f} MiB")


def main() -> None:
    names = [job.name for job in JOBS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"by default all: {', '.join(names)}")
    parser.add_argument("--binary", type=Path, help="by default, the release build is made")
    parser.add_argument("--scratch", type=Path, default=PROJECT / "target", help="for the files")
    args = parser.parse_args()
    if unknown := set(args.jobs) - set(names):
        parser.error(f"no job {', '.join(sorted(unknown))}; choose from {', '.join(names)}")
    if not shutil.which("time"):
        parser.error("GNU time is needed to measure memory (Debian: apt install time)")
    binary = (args.binary or release_build()).resolve()
    print(header("job", "wall time", "CPU, user", "CPU, system", "peak memory"))
    args.scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="growth-", dir=args.scratch.resolve()) as scratch:
        bench = Bench(binary, Path(scratch), Path(scratch))
        for job in (job for job in JOBS if job.name in (args.jobs or names)):
            for size in (job.usual, 10 * job.usual):
                print(measure(bench, job, size), flush=True)


if __name__ == "__main__":
    main()
