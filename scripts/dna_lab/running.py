# SPDX-License-Identifier: GPL-2.0-only
"""Making an experiment's runs on the simulator, with the engine of `dna run`."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from dna_allocator.prototype import Policy, registered
from dna_core.console import say
from dna_core.documents import MAX_DEPTH, read_toml
from dna_core.errors import DnaError
from dna_experiments.experiment_file import experiment_from
from dna_experiments.plan import ExperimentPlan, read_tables
from dna_experiments.runner import run_plan
from dna_experiments.schema import MAX_RUNS
from dna_experiments.spec import MACHINE_KEYS
from dna_lab.frames import Results
from dna_targets.target import SIM, Targets


def _as_toml(value: Any, depth: int = 0) -> Any:
    """The same value in the types that a TOML file would give, which are all that a model takes."""
    if depth > MAX_DEPTH:
        raise DnaError(f"a setting is nested deeper than the limit of {MAX_DEPTH} levels")
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return round(value, 12)  # A range from NumPy has values such as 3.0000000000000004.
    if isinstance(value, Mapping):
        return {key: _as_toml(each, depth + 1) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        if len(value) > MAX_RUNS:
            raise DnaError("a setting has more than the limit of 10^6 values")
        return [_as_toml(each, depth + 1) for each in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _take_functions(keys: dict[str, Any]) -> list[Policy]:
    """Returns the Python policies among `keys`, and leaves their names in their places."""
    if not isinstance(listed := keys.get("policies"), list):
        return []
    listed = [Policy(each) if callable(each) else each for each in listed]
    keys["policies"] = [each.name if isinstance(each, Policy) else each for each in listed]
    functions = [each for each in listed if isinstance(each, Policy)]
    for policy in functions:
        if taken := [key for key in MACHINE_KEYS if key in policy.defaults]:
            raise DnaError(f"policy {policy.name}: rename {taken[0]}, which is an experiment's key")
    return functions


def _policy_names(keys: dict[str, Any]) -> set[str]:
    listed = keys.get("policies")
    return {str(name).lower() for name in listed} if isinstance(listed, list) else set()


def simulate(
    file: Path | str | None = None,
    *,
    output: Path | str | None = None,
    decisions: bool = False,
    workers: int | None = None,
    **settings: Any,
) -> Results:
    """Run an experiment. `settings` are keys of an experiment file, and replace those of `file`."""
    if workers is not None and (type(workers) is not int or workers < 1):
        raise DnaError(f"workers must be a whole number from 1, and not {workers!r}")
    written = read_toml(Path(file)) if file else {}
    keys = written | _as_toml(settings)
    if "scenarios" in keys:
        raise DnaError("the simulator has no guests to run scenarios in: use dna run, then load()")
    base_folder = Path(file).parent if file and "tables" not in settings else Path()
    functions = _take_functions(keys)
    if "parameters" not in settings and isinstance(parameters := keys.get("parameters"), dict):
        # As with --set, a policy that is left out takes its parameters with it.
        dropped = _policy_names(written) - _policy_names(keys)
        keys["parameters"] = {k: v for k, v in parameters.items() if k.lower() not in dropped}
    # A Python policy is known only to this thread, which is also the one that Ctrl-C reaches.
    targets = Targets((SIM,), workers=1 if functions else workers)

    with registered(functions), ExitStack() as unless_done:
        experiment = experiment_from(keys, file or "simulate()")
        plan = ExperimentPlan(experiment, read_tables(experiment, base_folder))
        folder = Path(tempfile.mkdtemp(prefix="dna-") if output is None else output).absolute()
        if output is None:
            unless_done.callback(shutil.rmtree, folder, ignore_errors=True)
        try:
            run_plan(plan, base_folder, folder, targets, decisions)
        except KeyboardInterrupt:
            if output is None:
                say("They were in a temporary folder, which is now removed. output=DIR keeps them")
            raise
        results = Results(folder)
        weakref.finalize(results, unless_done.pop_all().close)
    return results
