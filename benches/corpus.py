#!/usr/bin/env python3
"""Count the archives of the corpus that dropwright, and the usual libraries, unpack rightly.

usage: corpus.py CORPUS BINARY LIBRARIES

LIBRARIES is the program that `cargo build --release --example libraries` makes. Only archives that
need no password, no further volume and no key are tried, and only the files' contents are compared.
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import content
import report

PLAIN_KEYS = {"id", "file", "source", "features", "files", "note"}
JOBS = ("zip", "7z", "tar")


def is_right(command: list[str | Path], expected: set[str]) -> bool:
    with tempfile.TemporaryDirectory() as out:
        done = subprocess.run([*command, out], capture_output=True, check=False)
        return done.returncode == 0 and set(content.tree(Path(out)).values()) == expected


def main() -> None:
    corpus, binary, libraries = map(Path, sys.argv[1:])
    counts: Counter[tuple[str, str]] = Counter()
    for case in json.loads((corpus / "manifest.json").read_text())["archives"]:
        file = corpus / case["file"]
        job = file.suffix[1:]
        if job in JOBS and "files" in case and set(case) <= PLAIN_KEYS:
            expected = {entry["sha256"] for entry in case["files"].values()}
            ours: list[str | Path] = [binary, "unpack", file, "--system-files=keep", "--target"]
            counts[job, "all"] += 1
            counts[job, "ours"] += is_right(ours, expected)
            counts[job, "theirs"] += is_right([libraries, job, file], expected)
    print(report.header("format", "archives", "dropwright", "library"))
    for job in JOBS:
        print(report.row(job, *(str(counts[job, who]) for who in ("all", "ours", "theirs"))))


if __name__ == "__main__":
    main()
