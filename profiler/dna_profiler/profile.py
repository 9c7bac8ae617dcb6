# SPDX-License-Identifier: GPL-2.0-only
"""A profile on disk: profile.json, and a CSV file of windows for each run."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dna_common.errors import DnaError
from dna_common.files import csv_text, read_text, write_whole
from dna_common.manifest import Manifest

MANIFEST = Manifest("profile", 1, ("name", "program", "digest", "target", "platform", "plan"))
COLUMNS = ("ns", "instructions", "references", "misses")

Windows = NDArray[np.int64]
"""One run: a row for each window, with what happened in it, in the order of COLUMNS."""


class Run(NamedTuple):
    ways: int
    bandwidth: int
    number: int

    def path(self, folder: Path) -> Path:
        return folder / "runs" / f"w{self.ways:02}-b{self.bandwidth:02}-r{self.number:03}.csv"


def planned_runs(plan: dict[str, Any]) -> list[Run]:
    """Those that the latest `dna profile` command asked for."""
    ways, bandwidth = plan["ways"], plan["bandwidth"]
    return [Run(w, b, n) for n in range(plan["runs"]) for w in ways for b in bandwidth]


def write_run(folder: Path, run: Run, windows: Windows) -> None:
    write_whole(run.path(folder), csv_text(COLUMNS, windows.tolist()).encode())


def read_windows(path: Path) -> Windows:
    header, *lines = read_text(path).splitlines() or [""]
    if header != ",".join(COLUMNS):
        raise DnaError(f"{path}, line 1: expected the header {','.join(COLUMNS)}")
    rows = []
    for number, line in enumerate(lines, 2):
        if re.fullmatch(r"\d{1,15}(,\d{1,15}){3}", line, re.ASCII):
            rows.append([int(value) for value in line.split(",")])
        elif line.strip():
            raise DnaError(f"{path}, line {number}: expected four whole numbers, not {line!r:.60}")
    windows = np.array(rows, dtype=np.int64).reshape(-1, len(COLUMNS))
    if not windows[:, :2].sum(axis=0).all():
        raise DnaError(f"{path} has no time or no instructions. Remove it and profile again")
    return windows


@dataclass(frozen=True)
class Profile:
    about: dict[str, Any]
    runs: dict[tuple[int, int], list[Path]]
    """The files of each (ways, bandwidth)."""


def read_profile(folder: Path, partial: bool = False) -> Profile:
    about = MANIFEST.read(folder)
    missing = sum(not run.path(folder).exists() for run in planned_runs(about["plan"]))
    if missing and not partial:
        raise DnaError(
            f"the sweep in {folder} is unfinished, with {missing} runs to go. Run dna profile "
            "again to resume it, or use --partial and accept times that may be far too low"
        )
    runs = defaultdict(list)
    for path in sorted((folder / "runs").glob("w*.csv")):
        found = re.fullmatch(r"w(\d+)-b(\d+)-r\d+\.csv", path.name)
        if not found:
            raise DnaError(f"{path} is not named as a run is, such as w03-b05-r000.csv")
        runs[int(found[1]), int(found[2])].append(path)
    if not runs:
        raise DnaError(f"{folder} has no runs yet: run dna profile again to resume")
    return Profile(about, dict(runs))
