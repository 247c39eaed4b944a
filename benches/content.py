"""What a job produced, in a form that is equal for two tools if they did the same job."""

import csv
import hashlib
import json
import subprocess
import tarfile
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO

Content = Mapping[str, object]
Reader = Callable[[Path], Content]


def files(folder: Path) -> Iterator[Path]:
    return (path for path in folder.rglob("*") if path.is_file())


def digest(stream: IO[bytes]) -> str:
    hasher = hashlib.sha256()
    while chunk := stream.read(1 << 20):
        hasher.update(chunk)
    return hasher.hexdigest()


def tree(out: Path) -> Content:
    found = {}
    for path in files(out):
        with path.open("rb") as stream:
            found[str(path.relative_to(out))] = digest(stream)
    return found


def tree_and_moved(out: Path) -> Content:
    moved = tree(out.with_name("done"))
    return {**tree(out), "done/": moved, "in/": tree(out.with_name("in"))}


def zip_members(out: Path) -> Content:
    (path,) = files(out)
    with zipfile.ZipFile(path) as archive:
        members = (info for info in archive.infolist() if not info.is_dir())
        return {info.filename: digest(archive.open(info)) for info in members}


def tar_members(decompressor: str) -> Reader:
    def read(out: Path) -> Content:
        (path,) = files(out)
        data = subprocess.Popen([decompressor, "-dc", path], stdout=subprocess.PIPE)
        with data, tarfile.open(fileobj=data.stdout, mode="r|") as archive:
            members = ((info.name, archive.extractfile(info)) for info in archive)
            return {name: digest(stream) for name, stream in members if stream}

    return read


def json_lines(out: Path) -> Content:
    """The records in order. DuckDB writes null for an empty value."""
    (path,) = files(out)
    state = 0
    with path.open(encoding="utf-8") as lines:
        for line in lines:
            record = json.loads(line)
            state = hash((state, *record, *(value or "" for value in record.values())))
    return {"records": state} if state else {}


def rows_by_region(out: Path) -> Content:
    """The rows of each file in any order, since DuckDB keeps none, under the regions in it."""
    sums: Counter[str] = Counter()
    for path in files(out):
        with path.open(encoding="utf-8", newline="") as text:
            rows = csv.reader(text)
            header = tuple(next(rows))
            column, regions, total = header.index("region"), set(), 0
            for row in rows:
                regions.add(row[column])
                total += hash((header, *row))
        sums["+".join(sorted(regions))] += total
    return sums


def line_count(out: Path) -> Content:
    """For tools that spell numbers differently."""
    (path,) = files(out)
    with path.open("rb") as lines:
        return {"lines": sum(1 for _ in lines)}


def parquet_sums(out: Path) -> Content:
    (path,) = files(out)
    query = f"select count(*), sum(hash(columns(*))) from '{path}'"
    return {"sums": subprocess.check_output(["duckdb", "-csv", "-noheader", "-c", query])}
