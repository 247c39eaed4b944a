"""The jobs: an input, dropwright's rule for it, and the shell commands that do the same.

A command runs in a new folder with the input in `in/`, and leaves its result in `out/`.
"""

from dataclasses import dataclass, replace

import content


@dataclass(frozen=True)
class Peer:
    name: str
    programs: str
    script: str
    # The least ratio of its time to dropwright's that is aimed for.
    goal: float | None = None


@dataclass(frozen=True)
class Job:
    name: str
    title: str
    input: str
    pipeline: str
    peers: tuple[Peer, ...]
    read: content.Reader = content.tree
    rule: str = ""
    durable: bool = True
    # The contender's own result is already in `out/` when the clock starts.
    again: bool = False
    memory_goal_mib: int | None = 64
    no_larger_than_peer: bool = False
    # A workload that is copied to `out/` before the clock starts.
    existing: str | None = None


def zip_peers(goal: float) -> tuple[Peer, ...]:
    return (
        Peer("ripunzip", "ripunzip", "ripunzip unzip-file -q -d out in/*", goal),
        Peer("unzip", "unzip", "unzip -qo in/* -d out"),
        BSDTAR,
    )


def duckdb(target: str, options: str, goal: float) -> Peer:
    query = f"copy (from read_csv('in/orders.csv', all_varchar = true)) to '{target}' ({options})"
    return Peer("DuckDB", "duckdb", f'mkdir out && duckdb -c "{query}"', goal)


def variant(job: Job, suffix: str, title: str, *, durable: bool = True, again: bool = False) -> Job:
    """The same job under other terms, against its first peer and with no goal."""
    peers = (replace(job.peers[0], goal=None),)
    name, title = f"{job.name}-{suffix}", f"{job.title}, {title}"
    return replace(job, name=name, title=title, peers=peers, durable=durable, again=again)


def repack(extension: str) -> str:
    return f"{UNPACK}, {{ op = 'pack', format = '{extension}' }}"


UNPACK = "{ op = 'unpack' }"
DECODE = "{ op = 'decode-csv' }"
BSDTAR = Peer("bsdtar", "bsdtar", "mkdir -p out && bsdtar -xf in/* -C out")

SMALL = Job("small-zip", "`small.zip`, many files", "small.zip", UNPACK, zip_peers(1.3))
LARGE = Job("large-zip", "`large.zip`, 8 files", "large.zip", UNPACK, zip_peers(1.6))
GZ = Job(
    "gz",
    "`one.csv.gz`",
    "one.csv.gz",
    UNPACK,
    (Peer("igzip", "igzip", "mkdir -p out && igzip -dc in/* > out/one.csv", 1.0),),
)
TAR_GZ = Job(
    "tar-gz",
    "`tree.tar.gz`",
    "tree.tar.gz",
    UNPACK,
    (
        Peer("igzip, tar", "igzip tar", "mkdir -p out && igzip -dc in/* | tar -x -C out", 1.5),
        BSDTAR,
    ),
)

JOBS = [
    SMALL,
    LARGE,
    GZ,
    TAR_GZ,
    Job(
        "7z",
        "`tree.7z`",
        "tree.7z",
        UNPACK,
        (Peer("7zz", "7zz", "7zz x -oout in/*", 1.0), BSDTAR),
        memory_goal_mib=None,
    ),
    Job(
        "burst",
        "`burst/`, many zips, each then moved",
        "burst",
        UNPACK,
        (
            Peer(
                "unzip, mv", "unzip", "unzip -q 'in/*.zip' -d out && mkdir done && mv in/* done", 1
            ),
        ),
        content.tree_and_moved,
        rule="on-success = { move = 'done/' }",
    ),
    Job(
        "jsonl",
        "`orders.csv` to JSON Lines",
        "orders.csv",
        DECODE + ", { op = 'encode', format = 'jsonl' }",
        (
            duckdb("out/orders.jsonl", "format json", 2),
            Peer("Miller", "mlr", "mkdir out && mlr --icsv --ojsonl --jvquoteall cat in/* > out/o"),
        ),
        content.json_lines,
    ),
    Job(
        "split",
        "`orders.csv` split by `region`",
        "orders.csv",
        DECODE + ", { op = 'encode', format = 'csv', name = '${column:region}.csv' }",
        (
            duckdb("out", "format csv, partition_by region, write_partition_columns true", 3),
            Peer("Miller", "mlr", "mkdir out && mlr --csv split -g region --prefix out/o in/*"),
        ),
        content.rows_by_region,
    ),
    Job(
        "repack",
        "`tree.tar.gz` to zip",
        "tree.tar.gz",
        repack("zip"),
        (
            Peer(
                "igzip, tar, 7zz",
                "igzip tar 7zz",
                "mkdir x && igzip -dc in/* | tar -x -C x && 7zz a -tzip -mx=3 out/tree.zip ./x/*",
                1.8,
            ),
        ),
        content.zip_members,
        no_larger_than_peer=True,
    ),
    Job(
        "write-tar-gz",
        "`tree.tar` to tar.gz",
        "tree.tar",
        repack("tar.gz"),
        (Peer("pigz", "pigz", "mkdir out && pigz -c in/* > out/tree.tar.gz"),),
        content.tar_members("gzip"),
    ),
    Job(
        "write-tar-lz",
        "`part.tar` to tar.lz",
        "part.tar",
        repack("tar.lz"),
        (Peer("plzip", "plzip", "mkdir out && plzip -c in/* > out/part.tar.lz"),),
        content.tar_members("lzip"),
        memory_goal_mib=None,
    ),
    Job(
        "append",
        "1 MB appended to `month.zip`, of 1 GB",
        "today.csv",
        "{ op = 'pack', name = 'month.zip', append = true }",
        (Peer("zip", "zip", "zip -qju out/month.zip in/*", 1.0),),
        content.zip_members,
        memory_goal_mib=128,
        existing="month.zip",
    ),
    *(variant(job, "unflushed", "no flush", durable=False) for job in (SMALL, LARGE, GZ, TAR_GZ)),
    # These come last, since ext4 is slow to create files just after many were deleted.
    *(variant(job, "again", "over existing files", again=True) for job in (LARGE, TAR_GZ, SMALL)),
]
