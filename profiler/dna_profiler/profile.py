# SPDX-License-Identifier: GPL-2.0-only
"""A profile on disk: profile.json, and a CSV file of windows for each run."""

import itertools
import operator
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dna_core.errors import DnaError
from dna_core.files import csv_text, write_atomically
from dna_core.manifest import Manifest
from dna_profiler.windows import BUS_COLUMNS, COLUMNS, Floats, Windows
from dna_tables.config import Config, check_config

MANIFEST = Manifest("profile", 2, ("name", "program", "digest", "target", "platform", "plan"))
MAX_RUNS = 32 * 32 * 1000
"""As many as the options of `dna profile` allow."""


class Run(NamedTuple):
    ways: int
    bandwidth: int
    number: int

    def path(self, folder: Path) -> Path:
        return folder / "runs" / f"w{self.ways:02}-b{self.bandwidth:02}-r{self.number:03}.csv"


def planned_runs(plan: dict[str, Any]) -> list[Run]:
    """The runs that the last `dna profile` asked for. An adaptive sweep lists them at its end."""
    count = len(plan.get("chosen") or ()) or len(plan["ways"]) * len(plan["bandwidth"])
    if not 0 < count * int(plan["runs"]) <= MAX_RUNS:
        raise ValueError(f"a profile has 1 to {MAX_RUNS} runs")
    configs = plan.get("chosen") or list(itertools.product(plan["ways"], plan["bandwidth"]))
    return [
        Run(operator.index(w), operator.index(b), n)
        for n in range(plan["runs"])
        for w, b in configs
    ]


def write_run(
    folder: Path, run: Run, windows: Windows, blocked_ns: Windows, job: Floats | None = None
) -> None:
    more = {"blocked_ns": blocked_ns} | ({} if job is None else {"job": job})
    rows = np.column_stack([windows, *more.values()]).astype(int).tolist()
    text = csv_text((*COLUMNS, *BUS_COLUMNS, *more), rows)
    write_atomically(run.path(folder), text.encode())


@dataclass(frozen=True)
class Profile:
    about: dict[str, Any]
    runs: dict[Config, list[Path]]
    """The files of each (ways, bandwidth)."""


def _is_platform(platform: object) -> bool:
    sizes = ("ways", "way_kib", "bandwidth", "unit_mbps")
    return isinstance(platform, dict) and all(type(platform.get(key, 0)) is int for key in sizes)


def read_profile(folder: Path, partial: bool = False) -> Profile:
    about = MANIFEST.read(folder)
    if not _is_platform(about["platform"]):
        raise DnaError(f"{MANIFEST.path(folder)} is damaged: check its platform")
    try:
        missing = sum(not run.path(folder).exists() for run in planned_runs(about["plan"]))
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise DnaError(f"{MANIFEST.path(folder)} is damaged: check its plan") from error
    if missing and not partial:
        left = "" if about["plan"].get("chosen") == [] else f" (runs to go: {missing})"
        raise DnaError(
            f"the sweep in {folder} is unfinished{left}. Run dna profile again to resume it, "
            "or use --partial and accept times that may be far out"
        )
    runs = defaultdict(list)
    for path in sorted((folder / "runs").glob("w*.csv")):
        found = re.fullmatch(r"w(\d+)-b(\d+)-r\d+\.csv", path.name)
        if not found:
            raise DnaError(f"{path} is not named as a run is, such as w03-b05-r000.csv")
        runs[check_config((int(found[1]), int(found[2])), path)].append(path)
    if not runs:
        raise DnaError(f"{folder} has no runs yet: run dna profile again to resume")
    return Profile(about, dict(runs))
