# SPDX-License-Identifier: GPL-2.0-only
"""A results folder as pandas data frames."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dna_core.errors import DnaError, shortened
from dna_experiments.results import SCENARIOS, read_results
from dna_experiments.spec import MACHINE_KEYS, Run
from dna_lab import rows

Fields = dict[str, Any]


class Results:
    """The runs that had finished when it was made. Each method reads their files again.

    A method's keywords choose runs by the columns that name them, as in `jobs(policy="dna")`.
    """

    def __init__(self, folder: Path) -> None:
        self._stored = read_results(folder)
        self._variants = self._stored.file.variants
        self._has_scenarios = self._stored.layout is SCENARIOS
        self.folder, self.target, self.manifest = folder, self._stored.target, self._stored.about
        self.unfinished = len(self._stored.planned) - len(self._stored.finished)

    def __repr__(self) -> str:
        return f"<{len(self._stored.finished)} runs in {self.folder}. Target: {self.target}>"

    def jobs(self, **only: Any) -> pd.DataFrame:
        """A row for each finished job."""
        return self._frame(rows.jobs, only, self._names)

    def tasks(self, **only: Any) -> pd.DataFrame:
        """A row for each task of each run."""
        return self._frame(rows.tasks, only, self._names)

    def runs(self, **only: Any) -> pd.DataFrame:
        """A row for each run, with its parameters and its totals."""
        return self._frame(rows.summary, only, self._names_and_parameters)

    def decisions(self, **only: Any) -> pd.DataFrame:
        """A row for each core in each decision that was logged."""
        return self._frame(rows.decisions, only, self._names)

    def _names(self, run: Run) -> Fields:
        """The columns that say which run a row belongs to."""
        variant = self._variants[run.variant]
        if self._has_scenarios:
            names = {"scenario": run.variant, "policy": variant.policy}
        else:
            names = {"policy": run.variant, "base_policy": variant.policy}
        place = {"utilization": run.utilization, "taskset": run.taskset}
        return {"target": self.target, **names, **place, **_as_columns(variant.swept)}

    def _names_and_parameters(self, run: Run) -> Fields:
        variant = self._variants[run.variant]
        machine = {key: getattr(variant, key) for key in MACHINE_KEYS if hasattr(variant, key)}
        return self._names(run) | machine | _as_columns(variant.parameters)

    def _chosen(self, only: Fields) -> list[Run]:
        if not (runs := self._stored.finished):
            raise DnaError(f"no run in {self.folder} has finished")
        names = {run: self._names_and_parameters(run) for run in runs}
        known = dict.fromkeys(key for each in names.values() for key in each)
        for key, wanted in only.items():
            if key not in known:
                raise DnaError(f"runs cannot be chosen by {key}: use {', '.join(known)}")
            values = list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]
            there = list(dict.fromkeys(names[run][key] for run in runs if key in names[run]))
            if not values or any(value not in there for value in values):
                raise DnaError(
                    f"{key}={shortened(repr(wanted))} is not among the finished runs that are "
                    f"chosen, which have {', '.join(map(repr, there)) or f'no {key}'}"
                )
            runs = [run for run in runs if names[run].get(key) in values]
        return runs

    def _frame(
        self, rows_of: rows.RowsOf, only: Fields, names_of: Callable[[Run], Fields]
    ) -> pd.DataFrame:
        runs = self._chosen(only)
        parts = [rows_of(self._stored.outcome(run), self._has_scenarios) for run in runs]
        whole = pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
        names = _with_categories(pd.DataFrame(map(names_of, runs)))
        repeated = names.take(np.repeat(np.arange(len(runs)), [len(part) for part in parts]))
        return pd.concat([repeated.reset_index(drop=True), _with_categories(whole)], axis="columns")


def _as_columns(settings: Fields) -> Fields:
    """A parameter may have any name, even that of one of our columns."""
    taken = {"target", "scenario", "policy", "base_policy", "taskset", *rows.COLUMNS}
    return {f"parameter_{key}" if key in taken else key: each for key, each in settings.items()}


def _with_categories(frame: pd.DataFrame) -> pd.DataFrame:
    """Text that is repeated for millions of jobs takes less room so, and keeps the file's order."""
    for key in frame:
        if not pd.api.types.is_numeric_dtype(frame[key]):
            frame[key] = pd.Categorical(frame[key], frame[key].dropna().unique())
    return frame
