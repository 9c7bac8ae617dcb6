# SPDX-License-Identifier: GPL-2.0-only
"""Experiments on the emulator for the benchmarks. `dna explain` can read their folders."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from dna_cli.main import main as dna
from dna_experiments.outcome import Outcome
from dna_experiments.plan import read_plan
from dna_experiments.results import Results
from dna_experiments.runner import run_plan
from dna_targets.target import Targets

HELD_OUT = ("awk-log", "bzip2-log", "player", "vpxdec", "zstd-log")


def tables_of(programs: Sequence[str], folder: Path) -> list[str]:
    """Profile each program whose table the folder lacks."""
    paths = [(folder / f"{name}.dna").resolve() for name in programs]
    for table in (path for path in paths if not path.exists()):
        profile = str(table.with_suffix(""))
        dna(["profile", table.stem, "--adaptive", "--runs=3", "-o", profile], standalone_mode=False)
        dna(["phases", profile, "-o", str(table)], standalone_mode=False)
    return list(map(str, paths))


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + "}"
    return f"[{', '.join(map(_toml, value))}]" if isinstance(value, list) else json.dumps(value)


def run_experiment(folder: Path, keys: Mapping[str, object]) -> Results:
    path = folder.with_suffix(".toml")
    path.write_text("".join(f"{key} = {_toml(value)}\n" for key, value in keys.items()))
    return run_plan(read_plan(path), path.parent, folder, Targets())


def misses(outcome: Outcome) -> int:
    return int((outcome.jobs["finish_ns"] > outcome.jobs["deadline_ns"]).sum())
