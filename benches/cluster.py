#!/usr/bin/env python3
"""Measures agents that share a PostgreSQL journal: take-over, claims, and work that waits.

Each measurement makes a schema of its own in the database at URL, and drops it again. Needs psql.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

ROUNDS = 3
AGENTS = (1, 2, 4)
CLAIMS = 4000
WORKERS = 8
WAIT_SECONDS = 0.25
WAITING_INPUTS = 400


@dataclass
class Cluster:
    binary: Path
    url: str
    schema: str
    site: Path
    agents: list[subprocess.Popen[bytes]] = field(default_factory=list)

    def sql(self, query: str) -> str:
        command = ["psql", "-XAtq", self.url, "-c", f"SET search_path = {self.schema}; {query}"]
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
            time.sleep(0.02)
        return time.perf_counter() - start

    def rate(self, count: int) -> float:
        """Drops this many inputs at once, and gives how many were delivered in a second."""
        wave, out = self.site / "wave", self.site / "out"
        wave.mkdir()
        for number in range(count):
            (wave / str(number)).write_text(str(number))
        os.sync()
        wave.rename(self.site / "in" / "wave")
        seconds = self.until(lambda: not any(os.scandir(self.site / "in" / "wave")))
        if len([name for name in os.listdir(out) if not name.startswith(".")]) != count:
            sys.exit("files were lost, or delivered twice")
        return count / seconds


@contextmanager
def cluster(binary: Path, url: str, pipeline: str) -> Iterator[Cluster]:
    schema = f"bench_{uuid.uuid4().hex}"
    with tempfile.TemporaryDirectory() as folder:
        made = Cluster(binary, url, schema, Path(folder))
        (made.site / "in").mkdir()
        (made.site / "out").mkdir()
        journal = f"{url}{'&' if '?' in url else '?'}options=-csearch_path%3D{schema}"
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


def take_over(binary: Path, url: str) -> float:
    """The seconds from the death of an agent until another has delivered its input."""
    hangs_once = "{ op = 'exec', command = ['sh', '-c', 'mkdir begun && sleep 5; cat'] }"
    with cluster(binary, url, hangs_once) as agents:
        agents.start(1)
        (agents.site / "in" / "a").write_text("1")
        agents.until((agents.site / "begun").exists)
        agents.start(1)
        agents.agents[0].kill()
        return agents.until((agents.site / "out" / "a").exists)


def rate(binary: Path, url: str, pipeline: str, agents: int, inputs: int) -> float:
    with cluster(binary, url, pipeline) as made:
        made.start(agents)
        return made.rate(inputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", metavar="URL")
    parser.add_argument("--binary", type=Path, default=Path("target/release/dropwright"))
    args = parser.parse_args()
    binary, url = args.binary.resolve(), args.url
    waits = f"{{ op = 'exec', output = 'input', command = ['sleep', '{WAIT_SECONDS}'] }}"
    print("| agents | runs a second with no step | runs a second that wait | of the ideal |")
    print("|---|---|---|---|")
    for agents in AGENTS:
        claims = median(rate(binary, url, "", agents, CLAIMS) for _ in range(ROUNDS))
        waited = median(rate(binary, url, waits, agents, WAITING_INPUTS) for _ in range(ROUNDS))
        ideal = agents * WORKERS / WAIT_SECONDS
        print(f"| {agents} | {claims:.0f} | {waited:.0f} | {waited / ideal:.0%} |", flush=True)
    seconds = sorted(take_over(binary, url) for _ in range(ROUNDS))
    print(f"\nTake-over: median {median(seconds):.1f} s, longest {seconds[-1]:.1f} s")


if __name__ == "__main__":
    main()
