#!/usr/bin/env python3
"""Measures agents that share a PostgreSQL journal: take-over, claims, and work that waits.

Run it below `benches/with-servers`. The agents reach the database with 2 ms added to each round trip.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median_low

from report import header, row

NEAR = "postgres://bench@127.0.0.1:5432/postgres"
FAR = "postgres://bench@127.0.0.1:5433/postgres"
AGENTS = (1, 2, 4, 8)
CLAIMS = 4000
WORKERS = 8
WAIT_SECONDS = 0.25
WAITS_FOR_EACH_WORKER = 40


@dataclass(frozen=True, order=True)
class Sample:
    runs_a_second: float
    # For each run.
    statements: float
    database_seconds: float
    # Of all cores, from 0 to 1.
    load: float


def database_seconds() -> float:
    """The processor time of the PostgreSQL processes that are alive."""
    ticks = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(FileNotFoundError, ProcessLookupError):
            fields = stat.read_text().split()
            ticks += int(fields[13]) + int(fields[14]) if fields[1] == "(postgres)" else 0
    return ticks / os.sysconf("SC_CLK_TCK")


def idle_seconds() -> float:
    """For how long the average core has been idle."""
    return float(Path("/proc/uptime").read_text().split()[1]) / (os.cpu_count() or 1)


@dataclass
class Cluster:
    binary: Path
    schema: str
    site: Path
    agents: list[subprocess.Popen[bytes]] = field(default_factory=list)

    def sql(self, query: str) -> str:
        command = ["psql", "-XAtq", NEAR, "-c", f"SET search_path = {self.schema}; {query}"]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def start(self, count: int) -> None:
        for _ in range(count):
            self.agents.append(subprocess.Popen([self.binary, "--quiet"], cwd=self.site))
        wanted = str(len(self.agents))
        self.until(lambda: self.sql("SELECT count(*) FROM agents") == wanted)

    def until(self, holds: Callable[[], bool]) -> float:
        """The seconds that it took."""
        start = time.perf_counter()
        while not holds():
            if time.perf_counter() - start > 600:
                sys.exit("the agents hang")
            time.sleep(0.05)
        return time.perf_counter() - start

    def rate(self, count: int) -> Sample:
        """Drops this many inputs at once, and waits until all are delivered."""
        wave, out = self.site / "wave", self.site / "out"
        wave.mkdir()
        for number in range(count):
            (wave / str(number)).write_text(str(number))
        os.sync()
        self.sql("CREATE EXTENSION pg_stat_statements; SELECT pg_stat_statements_reset()")
        database, idle = database_seconds(), idle_seconds()
        wave.rename(self.site / "in" / "wave")
        seconds = self.until(lambda: not any(os.scandir(self.site / "in" / "wave")))
        database, idle = database_seconds() - database, idle_seconds() - idle
        statements = int(self.sql("SELECT sum(calls) FROM pg_stat_statements"))
        if len([name for name in os.listdir(out) if not name.startswith(".")]) != count:
            sys.exit("files were lost, or delivered twice")
        return Sample(count / seconds, statements / count, database / count, 1 - idle / seconds)


@contextmanager
def cluster(binary: Path, pipeline: str) -> Iterator[Cluster]:
    schema = f"bench_{uuid.uuid4().hex}"
    with tempfile.TemporaryDirectory() as folder:
        made = Cluster(binary, schema, Path(folder))
        (made.site / "in").mkdir()
        (made.site / "out").mkdir()
        journal = f"{FAR}?options=-csearch_path%3D{schema}"
        (made.site / "dropwright.toml").write_text(
            f"journal = '{journal}'\nworkers = {WORKERS}\n[[rule]]\nname = 'bench'\n"
            f"input = 'in/**'\nsettle = '0s'\npipeline = [{pipeline}]\n"
            "target = 'out/${input_name}'\noverwrite = 'rename'\non-success = 'delete'\n"
        )
        made.sql(f"CREATE SCHEMA {schema}")
        try:
            subprocess.run([binary, "--once", "--quiet"], cwd=made.site, check=True)
            yield made
        finally:
            for agent in made.agents:
                agent.terminate()
                agent.wait()
            made.sql(f"DROP SCHEMA {schema} CASCADE")


def take_over(binary: Path) -> float:
    """The seconds from the death of an agent until another has delivered its input."""
    hangs_once = "{ op = 'exec', output = 'input', command = ['sh', '-c', 'mkdir begun || exit 0; sleep 5'] }"
    with cluster(binary, hangs_once) as agents:
        agents.start(1)
        (agents.site / "in" / "a").write_text("1")
        agents.until((agents.site / "begun").exists)
        agents.start(1)
        agents.agents[0].kill()
        return agents.until((agents.site / "out" / "a").exists)


def rate(binary: Path, pipeline: str, agents: int, inputs: int) -> Sample:
    with cluster(binary, pipeline) as made:
        made.start(agents)
        return made.rate(inputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=Path("target/release/dropwright"))
    parser.add_argument("--repeat", type=int, default=3, help="rounds (default 3)")
    parser.add_argument("--agents", type=int, nargs="+", default=AGENTS, help="counts to try")
    args = parser.parse_args()
    if "SERVERS" not in os.environ:
        parser.error("run it as `benches/with-servers benches/cluster.py`")
    binary, rounds = args.binary.resolve(), range(args.repeat)
    waits = f"{{ op = 'exec', output = 'input', command = ['sleep', '{WAIT_SECONDS}'] }}"
    print(header("job", "agents", "runs a second", "load", "statements", "database time"))
    for pipeline in ("", waits):
        for agents in args.agents:
            inputs = agents * WORKERS * WAITS_FOR_EACH_WORKER if pipeline else CLAIMS
            found = median_low(rate(binary, pipeline, agents, inputs) for _ in rounds)
            share = found.runs_a_second / (agents * WORKERS / WAIT_SECONDS)
            cells = (
                f"waits {WAIT_SECONDS} s" if pipeline else "no step",
                str(agents),
                f"{found.runs_a_second:.0f}" + (f", {share:.0%} of the ideal" if pipeline else ""),
                f"{found.load:.0%}",
                f"{found.statements:.0f}",
                f"{found.database_seconds * 1000:.1f} ms",
            )
            print(row(*cells), flush=True)
    print(f"\nTake-over: {median_low(take_over(binary) for _ in rounds):.1f} s")


if __name__ == "__main__":
    main()
