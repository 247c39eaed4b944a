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
    glob: str = "in/*"
    target: str = "out/"
    # Top-level keys. `SITE` stands for the folder that the job runs in.
    top: str = ""
    # Commands that run before the clock starts, and after it has stopped.
    before: str = "true"
    after: str = "true"
    # Whether the first release can do it too, for `--baseline`.
    is_released: bool = False
    # A workload that is copied to `out/` before the clock starts.
    existing: str | None = None
    # It takes minutes, and no cache helps it. So its first round is timed, and is the only one.
    runs_once: bool = False


def library(name: str, job: str) -> Peer:
    return Peer(name, "libraries", f"libraries {job} in/* out")


def duckdb(target: str, options: str) -> Peer:
    query = f"copy (from read_csv('in/orders.csv', all_varchar = true)) to '{target}' ({options})"
    return Peer("DuckDB", "duckdb", f'mkdir out && duckdb -c "{query}"')


def variant(job: Job, suffix: str, title: str, *, durable: bool = True, again: bool = False) -> Job:
    """The same job under other terms, against its first peer."""
    peers = job.peers[:1]
    name, title = f"{job.name}-{suffix}", f"{job.title}, {title}"
    return replace(job, name=name, title=title, peers=peers, durable=durable, again=again)


def repack(extension: str) -> str:
    return f"{UNPACK}, {{ op = 'pack', format = '{extension}' }}"


UNPACK = "{ op = 'unpack' }"
DECODE = "{ op = 'decode-csv' }"
BSDTAR = Peer("bsdtar", "bsdtar", "mkdir -p out && bsdtar -xf in/* -C out")
ZIP_PEERS = (
    Peer("ripunzip", "ripunzip", "ripunzip unzip-file -q -d out in/*"),
    Peer("unzip", "unzip", "unzip -qo in/* -d out"),
    library("the `zip` crate", "zip"),
)
TYPED = (
    "{ op = 'validate', columns = { order_id = 'integer', date = 'date', customer = 'text', "
    "email = 'text', region = 'text', sku = 'text', quantity = 'integer', "
    "unit_price = { type = 'decimal', scale = 2 }, status = 'text', note = 'text' } }"
)
DUCKDB_TYPED = (
    "copy (from read_csv('in/orders.csv', types = {order_id: 'bigint', date: 'date', "
    "quantity: 'bigint', unit_price: 'decimal(38, 2)'})) to 'out/o.parquet' (compression zstd)"
)
CALAMINE = (
    "import csv, python_calamine as c; book = c.CalamineWorkbook.from_path('in/orders.xlsx'); "
    "csv.writer(open('out/orders.csv', 'w')).writerows(book.get_sheet_by_index(0).iter_rows())"
)

SMALL = Job("small-zip", "`small.zip`, many files", "small.zip", UNPACK, ZIP_PEERS)
LARGE = Job("large-zip", "`large.zip`, 8 files", "large.zip", UNPACK, ZIP_PEERS)
GZ = Job(
    "gz",
    "`one.csv.gz`",
    "one.csv.gz",
    UNPACK,
    (
        Peer("igzip", "igzip", "mkdir -p out && igzip -dc in/* > out/one.csv"),
        library("`flate2` with zlib-rs", "gz"),
    ),
)
TAR_GZ = Job(
    "tar-gz",
    "`tree.tar.gz`",
    "tree.tar.gz",
    UNPACK,
    (
        Peer("igzip, tar", "igzip tar", "mkdir -p out && igzip -dc in/* | tar -x -C out"),
        BSDTAR,
        library("the `tar` crate", "tar.gz"),
    ),
)

RELEASED = [
    SMALL,
    LARGE,
    GZ,
    TAR_GZ,
    Job(
        "7z",
        "`tree.7z`",
        "tree.7z",
        UNPACK,
        (Peer("7zz", "7zz", "7zz x -oout in/*"), library("`sevenz-rust2`", "7z")),
    ),
    Job(
        "burst",
        "`burst/`, many zips, each then moved",
        "burst",
        UNPACK,
        (Peer("unzip, mv", "unzip", "unzip -q 'in/*.zip' -d out && mkdir done && mv in/* done"),),
        content.tree_and_moved,
        rule="on-success = { move = 'done/' }",
    ),
    Job(
        "jsonl",
        "`orders.csv` to JSON Lines",
        "orders.csv",
        DECODE + ", { op = 'encode', format = 'jsonl' }",
        (
            duckdb("out/orders.jsonl", "format json"),
            Peer("Miller", "mlr", "mkdir out && mlr --icsv --ojsonl --jvquoteall cat in/* > out/o"),
            library("the `csv` crate", "csv"),
        ),
        content.json_lines,
    ),
    Job(
        "split",
        "`orders.csv` split by `region`",
        "orders.csv",
        DECODE + ", { op = 'encode', format = 'csv', name = '${column:region}.csv' }",
        (
            duckdb("out", "format csv, partition_by region, write_partition_columns true"),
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
            ),
        ),
        content.zip_members,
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
    ),
    *(variant(job, "unflushed", "no flush", durable=False) for job in (SMALL, LARGE, GZ, TAR_GZ)),
]
AGAIN = [variant(job, "again", "over existing files", again=True) for job in (LARGE, TAR_GZ, SMALL)]

UNRAR = Peer("UnRAR", "unrar", "unrar x -inul in/* out/")
APPEND = Job(
    "append",
    "1 MB appended to a zip of 1 GB that holds 4.3 GB",
    "today.csv",
    "{ op = 'pack', name = 'month.zip', append = true }",
    (Peer("zip", "zip", "zip -qju out/month.zip in/*"),),
    content.zip_members,
    existing="month.zip",
)
FOLDER = Job(
    "folder",
    "a folder of 20,000 files of 4.5 kB to tar.zst",
    "small.zip",
    "{ op = 'pack', format = 'tar.zst' }",
    (Peer("tar, zstd", "tar zstd", "mkdir out && tar -C in -c run | zstd -T0 > out/run.tar.zst"),),
    content.tar_members("zstd"),
    glob="in/*/",
    before="unzip -q in/small.zip -d in/run && rm in/small.zip",
)

NEW = [
    # bsdtar takes this RAR 4 for damaged.
    Job("rar4", "`part4.rar`, RAR 4", "part4.rar", UNPACK, (UNRAR,)),
    Job("rar5", "`part5.rar`, RAR 5", "part5.rar", UNPACK, (UNRAR, BSDTAR)),
    APPEND,
    replace(
        APPEND,
        name="append-stored",
        title="1 MB appended to a zip of 1 GB that is not compressed",
        before="zip -q0 stored.zip out/month.zip && mv stored.zip out/month.zip",
    ),
    FOLDER,
    replace(
        FOLDER,
        name="folder-larger",
        title="a folder of 20,000 files of 20 kB to tar.zst",
        input="orders.csv",
        before="for d in a b; do mkdir -p in/run/$d && split -n 10000 in/*.csv in/run/$d/; done"
        " && rm in/*.csv",
    ),
    Job(
        "parquet",
        "`orders.csv`, typed, to Parquet",
        "orders.csv",
        f"{DECODE}, {TYPED}, {{ op = 'encode', format = 'parquet' }}",
        (Peer("DuckDB", "duckdb", f'mkdir out && duckdb -c "{DUCKDB_TYPED}"'),),
        content.parquet_sums,
    ),
    Job(
        "validate",
        "`orders.csv`, typed, to JSON Lines",
        "orders.csv",
        f"{DECODE}, {TYPED}, {{ op = 'encode', format = 'jsonl' }}",
        (Peer("the rule without `validate`", "", '"$DROPWRIGHT" --once --quiet -c plain.toml'),),
        content.line_count,
        before="sed 's/{ op = .validate.*} } },//' dropwright.toml > plain.toml",
    ),
    Job(
        "xlsx",
        "an xlsx of 500,000 rows to CSV",
        "orders.xlsx",
        "{ op = 'decode-xlsx' }, { op = 'encode', format = 'csv' }",
        (Peer("python-calamine", "python3", f'mkdir out && python3 -c "{CALAMINE}"'),),
        content.line_count,
    ),
]

# Those that replace files come last, since ext4 is slow to create files after many were deleted.
JOBS = [
    *(replace(job, is_released=True) for job in RELEASED),
    *NEW,
    *(replace(job, is_released=True) for job in AGAIN),
]
