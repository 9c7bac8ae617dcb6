# SPDX-License-Identifier: GPL-2.0-only
"""The runs that a report counts: those on the task sets that every series has finished."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from dna_core.errors import DnaError
from dna_experiments.results import Results
from dna_experiments.spec import Run
from dna_report.latencies import Group, Groups, Sample
from dna_report.pairing import paired
from dna_report.series import Choice, Folders, Series, choose, target_of
from dna_report.statistics import Bootstrap, Taskset
from dna_report.tasks import TOTALS_COLUMNS


def _check_durations(folders: Folders) -> None:
    """A longer run has more chances to miss, and its jobs have more later ones to compete with."""
    if len({results.file.duration_s for results in folders.values()}) > 1:
        each = ", ".join(f"{own.file.duration_s:g} in {name}" for name, own in folders.items())
        raise DnaError(
            f"runs of different lengths cannot be compared, and duration_s is {each}. "
            "Run one again in a new folder, with --set duration_s=SECONDS"
        )


def _sample(results: Results, run: Run) -> Sample:
    return Sample.of(results.outcome(run, TOTALS_COLUMNS))


def _finished_sets(results: Results, series: Sequence[Series], choice: Choice) -> list[Taskset]:
    variants = {each.variant for each in series}
    done = Counter((r.utilization, r.taskset) for r in results.finished if r.variant in variants)
    if not (sets := sorted(each for each, runs in done.items() if runs == len(variants))):
        raise DnaError(
            f"no task set in {results.folder} has finished under every policy yet: "
            "run dna run again to resume"
        )
    known = dict.fromkeys(utilization for utilization, _ in sets)
    if unknown := set(choice.utilizations) - known.keys():
        raise DnaError(
            f"{results.folder} has no finished task set at {min(unknown)}. "
            f"Its utilisations are {', '.join(map(str, known))}"
        )
    return [each for each in sets if each[0] in (choice.utilizations or known)]


def _unfinished(name: str, results: Results, sets: list[Taskset], choice: Choice) -> Iterator[str]:
    wanted = choice.utilizations
    planned = {run[1:] for run in results.planned if not wanted or run.utilization in wanted}
    if len(sets) < len(planned):
        counted, runs = (len(each) * len(results.file.variants) for each in (sets, planned))
        where = f" in {name}" * bool(name)
        yield f"Only {counted} of {runs} runs{where} count: the other task sets have not finished."


@dataclass(frozen=True)
class Analysis:
    folders: Folders
    target: str
    series: list[Series]
    """Those to show. The groups also hold a baseline that is not among them."""
    baselines: dict[Series, Series]
    sets: list[Taskset]
    """The task sets that are counted, as the first folder numbers them."""
    by_utilization: dict[float, Groups]
    overall: Groups
    notes: list[str]
    """What was left out, and how the folders differ."""

    @classmethod
    def of(cls, folders: Folders, choice: Choice) -> Self:
        shown, baselines = choose(folders, choice)
        _check_durations(folders)
        needed = list(dict.fromkeys([*shown, *baselines.values()]))
        notes: list[str] = []
        finished: dict[str, list[Taskset]] = {}
        for name, results in folders.items():
            if not (own := [each for each in needed if each.folder == name]):
                raise DnaError(f"--policy chooses nothing from {name}: leave that folder out")
            finished[name] = _finished_sets(results, own, choice)
            notes += _unfinished(name, results, finished[name], choice)
        samples = {
            each: {
                taskset: _sample(folders[each.folder], Run(each.variant, *taskset))
                for taskset in finished[each.folder]
            }
            for each in needed
        }
        if len(folders) > 1:
            samples = paired(folders, samples, notes)
        sets = list(samples[needed[0]])

        def groups(some: list[Taskset]) -> Groups:
            bootstrap = Bootstrap(some)
            return {s: Group([samples[s][each] for each in some], bootstrap) for s in needed}

        utilizations = dict.fromkeys(utilization for utilization, _ in sets)
        by_utilization = {u: groups([each for each in sets if each[0] == u]) for u in utilizations}
        target = target_of(folders, choice.labels)
        return cls(folders, target, shown, baselines, sets, by_utilization, groups(sets), notes)

    @property
    def swept(self) -> list[str]:
        """The keys that take more than one value among the series that are shown."""
        keys = dict.fromkeys(key for each in self.series for key in each.swept)
        return [key for key in keys if len(self.values_of(key)) > 1]

    def values_of(self, key: str) -> list[float]:
        return sorted({each.settings[key] for each in self.series if key in each.settings})
