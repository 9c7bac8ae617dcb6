# SPDX-License-Identifier: GPL-2.0-only
"""Finding the task sets that several folders share, and saying what was left out."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, Self

from dna_core.errors import DnaError, shortened
from dna_experiments.results import Results
from dna_report.latencies import Sample
from dna_report.series import Folders, Series
from dna_report.statistics import Taskset

_NOT_SETTINGS = {"tables", "policies", "utilizations", "tasksets", "tasks"}
"""The keys of an experiment that only say which runs it has."""


class _Identity(NamedTuple):
    """Runs are paired if this is equal. Cores are left out, so placements can be compared."""

    number: int
    """It tells the repeats of a written set apart."""
    tasks: tuple[tuple[str, int, int, int, int], ...]

    @classmethod
    def of(cls, number: int, sample: Sample) -> Self:
        timings = (
            (t.program, t.period_us, t.deadline_us or t.period_us, t.start_us, t.stop_us)
            for t in (each.task for each in sample.tasks)
        )
        return cls(number, tuple(sorted(timings)))


def _settings(results: Results) -> dict[str, object]:
    file = results.file.model_dump(exclude=_NOT_SETTINGS)
    for policy, parameters in file.pop("parameters").items():
        file |= {f"parameters.{policy}.{name}": value for name, value in parameters.items()}
    return file


def _differences(folders: Folders) -> Iterator[str]:
    """The settings in which folders differ. Any of them may explain a difference in results."""
    files = {name: _settings(results) for name, results in folders.items()}
    keys = dict.fromkeys(key for file in files.values() for key in file)
    # Version 0.1.0 recorded only the parameters that the experiment file gave.
    for name, results in folders.items():
        own = tuple(f"parameters.{policy}." for policy in results.file.variants)
        files[name] = {key: "not recorded" for key in keys if key.startswith(own)} | files[name]
    for key in keys:
        values = [file[key] for file in files.values() if key in file]
        if values.count(values[0]) == len(values):
            continue
        if any(isinstance(value, dict) for value in values):
            yield f"The folders differ in [{key}]."
            continue
        each = ", ".join(
            f"{shortened(str(file[key]))} in {name}" for name, file in files.items() if key in file
        )
        yield f"The folders differ in {key}: {each}."
    if len({each.about["target"] for each in folders.values()}) == 1:
        for key in ("build", "programs", "kernel"):
            if len({str(each.about.get(key)) for each in folders.values()}) > 1:
                yield f"The folders differ in their {key}."
    digests = {pair for each in folders.values() for pair in (each.about["tables"] or {}).items()}
    if changed := [name for name, n in Counter(name for name, _ in digests).items() if n > 1]:
        yield f"The folders have different table files for {', '.join(sorted(changed))}."


def _left_out(
    name: str, own: dict[_Identity, Taskset], common: set[_Identity], everywhere: set[Taskset]
) -> Iterator[str]:
    """`everywhere` has the utilisations and numbers that all the folders have finished."""
    left = [taskset for identity, taskset in own.items() if identity not in common]
    for reason, sets in (
        (
            "another folder has other tasks under the same number",
            [s for s in left if s in everywhere],
        ),
        ("another folder lacks them", [s for s in left if s not in everywhere]),
    ):
        if sets:
            counts = Counter(utilization for utilization, _ in sets)
            where = ", ".join(f"{count} at {u}" for u, count in counts.items())
            yield (
                f"Left out {len(sets)} of the {len(own)} task sets in {name} ({where}), "
                f"since {reason}."
            )


Samples = dict[Series, dict[Taskset, Sample]]


def paired(folders: Folders, samples: Samples, notes: list[str]) -> Samples:
    """Keep the sets whose tasks are the same in every folder, and add notes on the rest."""
    one_each = {series.folder: own for series, own in samples.items()}
    found = {
        name: {
            _Identity.of(taskset[1], sample): taskset for taskset, sample in one_each[name].items()
        }
        for name in folders
    }
    common = set.intersection(*map(set, found.values()))
    everywhere = set.intersection(*map(set, one_each.values()))
    if not common:
        reason = (
            "Sets with the same number have different programs, periods or deadlines. Drawn sets "
            "are the same only with the same seed, distribution and tables"
            if everywhere
            else "No utilisation and number of a set is in all of them"
        )
        differences = "".join(f"\n{each}" for each in _differences(folders))
        raise DnaError(
            f"{' and '.join(folders)} have no task set in common, so nothing can be paired. "
            f"{reason}.{differences}"
        )
    for name, own in found.items():
        notes += _left_out(name, own, common, everywhere)
    notes += _differences(folders)
    first = {key: taskset for key, taskset in next(iter(found.values())).items() if key in common}
    return {
        series: {taskset: own[found[series.folder][key]] for key, taskset in first.items()}
        for series, own in samples.items()
    }
