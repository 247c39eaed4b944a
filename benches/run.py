#!/usr/bin/env python3
"""Compare dropwright with the tools that people use for the same jobs, and print Markdown tables.

dropwright runs with its journal and flushes its output, so each peer is followed by `sync -f`.
The outputs must agree. Peers are found on PATH; one that is missing is reported as such.
Needs GNU time, gzip, lzip, 7zz, LibreOffice, `cargo install rars-cli`, and about 15 GB of free space. Below
`benches/with-servers` it also runs the jobs that need a server.
"""

import argparse
import csv
import gzip
import itertools
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import latency
import report
from jobs import JOBS as LOCAL_JOBS
from jobs import TYPED
from measure import Bench, run_job
from server_jobs import SERVER_JOBS, SERVERS

JOBS = [*LOCAL_JOBS, *SERVER_JOBS] if SERVERS else LOCAL_JOBS
PROJECT = Path(__file__).resolve().parent.parent
# LZMA is slow, so it gets a part of the tree: two of plzip's blocks.
PART_BYTES = 32_000_000


def arguments() -> argparse.Namespace:
    names = [*(job.name for job in JOBS), "latency"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"by default all: {', '.join(names)}")
    parser.add_argument("--repeat", type=int, default=5, help="timed rounds (default 5)")
    parser.add_argument("--binary", type=Path, help="by default, the release build is made")
    parser.add_argument("--baseline", type=Path, help="another build to measure side by side")
    parser.add_argument(
        "--workloads",
        type=Path,
        default=PROJECT / "target" / "workloads",
        help="folder of the inputs, made if missing; its disk is the one that is measured",
    )
    args = parser.parse_args()
    if unknown := set(args.jobs) - set(names):
        parser.error(f"no job {', '.join(sorted(unknown))}; choose from {', '.join(names)}")
    if args.repeat < 1:
        parser.error("--repeat must be at least 1")
    if not shutil.which("time"):
        parser.error("GNU time is needed to measure memory (Debian: apt install time)")
    args.jobs = args.jobs or names
    return args


def make_workloads(folder: Path) -> None:
    """Each is made under another name first, so that an interrupted start leaves none half made."""
    if not folder.exists():
        making = folder.with_name(f"{folder.name}.part")
        subprocess.run([sys.executable, PROJECT / "benches" / "make-workloads", making], check=True)
        making.rename(folder)
    if (folder / "part.tar").exists():
        return
    with gzip.open(folder / "tree.tar.gz") as packed, (folder / "tree.tar").open("wb") as plain:
        shutil.copyfileobj(packed, plain)
    with tarfile.open(folder / "tree.tar") as tree, tarfile.open(folder / "part", "w") as part:
        for member in tree:
            if member.offset < PART_BYTES:
                part.addfile(member, tree.extractfile(member))
    (folder / "part").rename(folder / "part.tar")


def make_rar(folder: Path, version: int) -> None:
    """`rars` is the one open-source program that writes RAR. Up to level 2 it uses no PPMd."""
    name = f"part{version}.rar"
    if (folder / name).exists():
        return
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        subprocess.run(["tar", "-xf", folder / "part.tar"], cwd=scratch, check=True)
        pack = ["rars", "add", "--format", f"rar{version}0", "--level", "2", "--no-filter", name]
        subprocess.run([*pack, *os.listdir(scratch)], cwd=scratch, check=True, capture_output=True)
        if version == 4:
            # `rars` leaves the end marker out, without which a cut archive looks whole.
            with Path(scratch, name).open("ab") as archive:
                archive.write(bytes.fromhex("c43d7b00400700"))
        Path(scratch, name).rename(folder / name)


def make_workbook(binary: Path, folder: Path) -> None:
    """LibreOffice saves it again, so that it has shared strings as Excel's files do."""
    if (folder / "orders.xlsx").exists():
        return
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        steps = f"{{ op = 'decode-csv' }}, {TYPED}, {{ op = 'encode', format = 'xlsx' }}"
        site = Bench(binary, folder, Path(scratch)).site(steps, "out/")
        with (
            (folder / "orders.csv").open(newline="") as table,
            (site / "in" / "orders.csv").open("w") as part,
        ):
            csv.writer(part).writerows(itertools.islice(csv.reader(table), 500_001))
        subprocess.run([binary, "--once", "--quiet"], cwd=site, check=True)
        convert = ["soffice", "--headless", "--convert-to", "xlsx", "out/orders.xlsx"]
        subprocess.run(convert, cwd=site, check=True, stdout=subprocess.DEVNULL)
        (site / "orders.xlsx").rename(folder / "orders.xlsx")


def release_build() -> Path:
    target = PROJECT / "target"
    subprocess.run(
        ["cargo", "build", "--release", "--bins", "--examples", "--target-dir", target],
        cwd=PROJECT,
        check=True,
    )
    return target / "release" / "dropwright"


def main() -> None:
    args = arguments()
    binary, workloads = (args.binary or release_build()).resolve(), args.workloads.resolve()
    make_workloads(workloads)
    make_workbook(binary, workloads)
    for version in (4, 5):
        if f"rar{version}" in args.jobs:
            make_rar(workloads, version)
    os.environ["DROPWRIGHT"] = str(binary)
    os.environ["PATH"] += f":{binary.parent / 'examples'}"
    with tempfile.TemporaryDirectory(prefix="runs-", dir=workloads) as scratch:
        bench = Bench(binary, workloads, Path(scratch), args.baseline and args.baseline.resolve())
        if "latency" in args.jobs:
            print(*report.latency_table(latency.measure(bench)), "", sep="\n", flush=True)
        if jobs := [job for job in JOBS if job.name in args.jobs]:
            print(report.JOBS_HEADER)
        for job in jobs:
            print(*report.job_rows(run_job(bench, job, args.repeat)), sep="\n", flush=True)


if __name__ == "__main__":
    main()
