"""The jobs that need the servers of `benches/with-servers`."""

import os
from dataclasses import replace

import content
from jobs import TYPED, Job, Peer

SERVERS = os.environ.get("SERVERS", "")
POSTGRES = "postgres://bench@127.0.0.1/postgres"
PSQL = f"psql -Xq {POSTGRES} -c"
GPG = f"gpg --homedir {SERVERS}/gnupg --batch --quiet"
TABLE = """orders (order_id bigint, date date, customer text, email text, region text, sku text,
    quantity bigint, unit_price numeric(38, 2), status text, note text)"""


def sftp(name: str, title: str, port: int, workload: str, *, fetches: bool = False) -> Job:
    """The server shows this machine's files, so `in/` and `out/` are where they always are."""
    login = f"key-file = '{SERVERS}/id', known-hosts = '{SERVERS}/known_hosts'"
    far = f":sftp,host=127.0.0.1,port={port},user=root,key_file={SERVERS}/id:$PWD"
    ends = f'"{far}/in" out' if fetches else f'in "{far}/out"'
    rclone = Peer("rclone", "rclone", f"rclone copy --sftp-disable-hashcheck {ends}")
    client = f"sftp -b - -P {port} -i {SERVERS}/id -o UserKnownHostsFile={SERVERS}/known_hosts"
    step = "get $PWD/in/* out" if fetches else "put in/* $PWD/out"
    plain = Peer("sftp", "sftp", f'mkdir out && echo "{step}" | {client} root@127.0.0.1')
    return Job(
        name,
        title,
        workload,
        "",
        (rclone,) if workload == "burst" else (plain, rclone),
        glob="far:in/*" if fetches else "in/*",
        target="out/" if fetches else "far:out/",
        top=f"locations.far = {{ url = 'sftp://root@127.0.0.1:{port}SITE', {login} }}",
        runs_once=workload == "burst",
    )


def s3(name: str, title: str, port: int, workload: str) -> Job:
    def far(port: int) -> str:
        return f"\":s3,provider=Minio,env_auth,endpoint='http://127.0.0.1:{port}':bucket/out\""

    endpoint = f"endpoint = 'http://127.0.0.1:{port}'"
    return Job(
        name,
        title,
        workload,
        "",
        (Peer("rclone", "rclone", f"rclone copy in {far(port)}"),),
        target="far:out/",
        top=f"locations.far = {{ url = 's3://bucket', {endpoint} }}",
        after=f"rclone move {far(9000)} out",
        runs_once=workload == "burst",
    )


def collected(job: Job) -> Job:
    name, title = f"{job.name}-collect", f"{job.title}, with `collect`"
    return replace(job, name=name, title=title, rule="collect = '1h'")


SFTP_SMALL = sftp("sftp-small", "2,000 small files to SFTP, 30 ms away", 2223, "burst")
S3_SMALL = s3("s3-small", "2,000 small files to S3, 30 ms away", 9001, "burst")
SERVER_JOBS = [
    Job(
        "load",
        "`orders.csv` into PostgreSQL",
        "orders.csv",
        f"{{ op = 'decode-csv' }}, {TYPED}, {{ op = 'load', url = '{POSTGRES}', table = 'orders' }}",
        (Peer("psql", "psql", f"{PSQL} '\\copy orders from in/orders.csv csv header'"),),
        target="",
        before=f"{PSQL} 'DROP TABLE IF EXISTS orders; CREATE TABLE {TABLE}' -c CHECKPOINT",
        after=f"mkdir out && {PSQL} 'SELECT count(*), sum(unit_price) FROM orders' > out/sums",
    ),
    Job(
        "decrypt",
        "1 GB decrypted and verified",
        "month.zip",
        f"{{ op = 'decrypt', key-file = '{SERVERS}/secret.pgp', "
        f"signed-by = '{SERVERS}/public.pgp' }}",
        (Peer("gpg", "gpg", f"mkdir out && {GPG} -o out/month.zip -d in/*"),),
        content.tree,
        before=f"{{ [ -e {SERVERS}/month ] || {GPG} -z0 -r bench -o {SERVERS}/month -se in/*; }} "
        f"&& rm in/* && cp {SERVERS}/month in/month.zip.pgp",
    ),
    sftp("sftp-get", "1 GB from SFTP", 2222, "month.zip", fetches=True),
    sftp("sftp-put", "1 GB to SFTP", 2222, "month.zip"),
    sftp("sftp-get-far", "1 GB from SFTP, 30 ms away", 2223, "month.zip", fetches=True),
    sftp("sftp-put-far", "1 GB to SFTP, 30 ms away", 2223, "month.zip"),
    SFTP_SMALL,
    collected(SFTP_SMALL),
    s3("s3-put", "1 GB to S3", 9000, "month.zip"),
    S3_SMALL,
    collected(S3_SMALL),
]
