#!/usr/bin/env python3
"""Times what the status page asks for, on a journal of a million runs with a result row each.

The runs are copies of a real one, spread over the last 30 days. One in a hundred has failed.
"""

import argparse
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median
from urllib.request import ProxyHandler, Request, build_opener

from report import header, row

RUNS = 1_000_000
ROUNDS = 5
CONFIG = (
    "[[rule]]\nname = 'bench'\ninput = 'in/*'\nsettle = '0s'\ntarget = 'out/'\n"
    "[http]\nlisten = '127.0.0.1:0'\n"
)
COPIES = f"""
CREATE TEMP TABLE copies AS WITH RECURSIVE numbers (n) AS
    (SELECT 2 UNION ALL SELECT n + 1 FROM numbers WHERE n < {RUNS}) SELECT n FROM numbers;
INSERT INTO runs (id, label, rule_id, rank, session, attempt, status, started)
    SELECT n, 'copy-' || n, rule_id, rank + n, session, 1, iif(n % 100, 'succeeded', 'failed'),
    started - ({RUNS} - n) * {30 * 86_400_000 // RUNS} FROM copies, runs WHERE id = 1;
INSERT INTO run_inputs (run_id, path) SELECT n, path || n FROM copies, run_inputs WHERE run_id = 1;
INSERT INTO results (run_id, number, target, entry_path, size, action, input_path)
    SELECT n, 0, target || n, entry_path || n, size, action, input_path || n
    FROM copies, results WHERE run_id = 1;
"""
ROUTES = (
    "/api/status",
    "/api/runs",
    "/api/runs?rule=bench&status=failed",
    "/api/runs?search=absent",
    f"/api/runs/{RUNS // 2}/rows",
    "/api/activity?by=hour",
    "/api/activity?by=day",
    "/metrics",
)


def make_site(binary: Path, site: Path) -> None:
    (site / "in").mkdir()
    (site / "in" / "orders").write_text("1")
    (site / "dropwright.toml").write_text(CONFIG)
    subprocess.run([binary, "--once", "--quiet"], cwd=site, check=True)
    with closing(sqlite3.connect(site / ".dropwright" / "journal.sqlite")) as journal:
        journal.executescript(COPIES)


def seconds_for(url: str, token: str) -> float:
    opener = build_opener(ProxyHandler({}))
    start = time.perf_counter()
    with opener.open(Request(url, headers={"Authorization": f"Bearer {token}"})) as answer:
        answer.read()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of dropwright")
    binary = parser.parse_args().binary.resolve()
    with tempfile.TemporaryDirectory() as site:
        make_site(binary, Path(site))
        with subprocess.Popen([binary], cwd=site, stderr=subprocess.PIPE, text=True) as agent:
            try:
                found = (re.search(r"listening on (\S+)", line) for line in agent.stderr or ())
                address = next(filter(None, found), None) or sys.exit("the agent did not start")
                token = Path(site, ".dropwright", "token").read_text().strip()
                print(header("request", "median"))
                for route in ROUTES:
                    seconds = median(seconds_for(address[1] + route, token) for _ in range(ROUNDS))
                    print(row(f"`{route}`", f"{1000 * seconds:.0f} ms"))
            finally:
                agent.terminate()


if __name__ == "__main__":
    main()
