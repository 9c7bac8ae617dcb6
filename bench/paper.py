# SPDX-License-Identifier: GPL-2.0-only
"""The paper's whole grid on the simulator: its cost and its results, on each mix of tables."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from dna_core.console import columns, say
from mixes import EXAMPLE, table_mixes

SHOWN = ("2.6", "3.2")


def run(tables: list[Path], out: Path) -> list[object]:
    """Seconds and MiB of the whole command, with its CSV and report."""
    listed = f"tables = {json.dumps([str(table) for table in tables])}"
    text = re.sub(r"tables = \[.*?\]", lambda _: listed, EXAMPLE.read_text(), flags=re.DOTALL)
    (path := out.with_suffix(".toml")).write_text(text)
    command, start = (
        [Path(sys.executable).with_name("dna"), "run", path, "-o", out],
        time.monotonic(),
    )
    quiet = subprocess.DEVNULL
    with subprocess.Popen([str(word) for word in command], stdout=quiet, stderr=quiet) as dna:
        _, status, usage = os.wait4(dna.pid, 0)
    if status:
        raise SystemExit(f"dna run {path} failed")
    return [f"{time.monotonic() - start:.0f}", usage.ru_maxrss // 1024]


def figures(out: Path) -> Iterator[list[object]]:
    found: dict[tuple[str, str], dict[str, str]] = {}
    for name in ("deadlines", "reduction"):
        with (out / f"report/{name}.csv").open() as file:
            for row in csv.DictReader(file):
                found.setdefault((row["utilization"], row["policy"]), {}).update(row)
    for policy in ("vc2m", "dna", "dadna"):
        rows = [found[utilization, policy] for utilization in (*SHOWN, "all")]
        yield [
            policy,
            *(round(float(row["schedulable"]) * int(row["sets"])) for row in rows),
            f"{float(rows[-1]['miss_ratio']):.1%}",
            *(f"{float(rows[-1].get(key, 1)):.2f}" for key in ("mean", "p9999", "worst")),
        ]


def main(scratch: Path) -> None:
    costs: list[list[object]] = [["tables", "s", "MiB"]]
    header = ["tables", "policy", *(f"sets at {u}" for u in SHOWN), "of 225", "missed"]
    results: list[list[object]] = [[*header, "mean lower by", "p99.99", "worst"]]
    for name, tables in table_mixes(scratch).items():
        say(f"Simulating on {name}")
        costs.append([name, *run(tables, out := scratch / "out")])
        results += [[name, *row] for row in figures(out)]
        shutil.rmtree(out)
    print(f"The paper's 675 runs, simulated on this machine\n{columns(costs)}\n")
    print(f"Simulator: schedulable sets, misses, and latency against vc2m\n{columns(results)}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
