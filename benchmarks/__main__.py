"""`python -m benchmarks [SECTION...]`: prints each figure as it is measured. Linux only."""

import argparse
import tempfile
from dataclasses import astuple
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import interfaces, live, load, scale, speed
from benchmarks.bench import Bench

SECTIONS = {
    "requests": speed.requests,
    "parts": speed.parts,
    "inputs": interfaces.inputs,
    "clients": interfaces.clients,
    "commands": interfaces.commands,
    "live": live.calls,
    "search": scale.search,
    "scale": scale.deployment,
    "throughput": load.throughput,
    "fairness": load.fairness,
    "memory": load.memory,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--manifest", type=Path, default=Path("../shared/corpus/test.csv"))
    parser.add_argument("--many", type=int, default=100_000, help="speakers in a large gallery")
    parser.add_argument("--database-url", help="an empty PostgreSQL database for that gallery")
    given = parser.parse_args()
    if not given.manifest.exists():
        parser.error(f"There is no {given.manifest}. Give --manifest.")
    if unknown := set(given.sections) - SECTIONS.keys():
        parser.error(f"There is no section {unknown.pop()}.")
    threadpool_limits(1)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(given.manifest, Path(folder), given.many, given.database_url)
        print("| What : baseline | Tembr | Baseline | Ratio | Target |\n|---|---|---|---|---|")
        for name in given.sections or SECTIONS:
            for row in SECTIONS[name](bench):
                print(f"| {' | '.join(astuple(row))} |", flush=True)


main()
