# SPDX-License-Identifier: GPL-2.0-only
"""Series: the variants that a report shows, from one folder or several, and choosing among them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dna_core.errors import DnaError, shortened
from dna_experiments.experiment_file import Experiment
from dna_experiments.results import Results, read_results
from dna_experiments.spec import MACHINE_KEYS

Folders = dict[str, Results]
"""By name. A folder that is shown alone has an empty name."""


@dataclass(frozen=True)
class Choice:
    """What the user asked to see."""

    policies: Sequence[str] = ()
    baseline: str | None = None
    utilizations: Sequence[float] = ()
    labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Series:
    """One variant in one folder."""

    folder: str
    variant: str
    policy: str
    swept: Mapping[str, float]
    settings: Mapping[str, float]
    """All that could have been swept, whether it was or not."""
    labels: Mapping[str, str]

    @property
    def key(self) -> str:
        """What the user calls it in an option."""
        return f"{self.folder}:{self.variant}" if self.folder else self.variant

    @property
    def name(self) -> str:
        """What a reader sees."""
        return self.name_without("")

    def name_without(self, swept_key: str) -> str:
        """The name of the curve that it is on, in a plot against that key.

        The label that covers most of its words replaces them, and the others are kept.
        """
        words = [word for word in self.variant.split() if word.split("=")[0] != swept_key]
        own = {key: key.removeprefix(f"{self.folder}:").split() for key in self.labels}
        fitting = [key for key in own if self.policy in own[key] and {*own[key]} <= {*words}]
        if not fitting:
            return self._with_folder(" ".join(words))
        best = max(fitting, key=lambda key: (len(own[key]), len(key)))
        text = " ".join([self.labels[best], *(word for word in words if word not in own[best])])
        return text if best.startswith(f"{self.folder}:") else self._with_folder(text)

    def _with_folder(self, text: str) -> str:
        return f"{self.labels.get(self.folder, self.folder)}:{text}" if self.folder else text

    def matches(self, pattern: str) -> bool:
        """A pattern is a folder, or some words of a variant's label, or `FOLDER:WORDS`."""
        if self.folder and pattern.rstrip("/") == self.folder:
            return True
        words = pattern.removeprefix(f"{self.folder}:").lower().split()
        return bool(words) and set(words) <= set(self.variant.lower().split())


def read_folders(paths: Sequence[Path]) -> Folders:
    """Each is named by as few of the last parts of its path as tell them all apart."""
    if len(paths) == 1:
        return {"": read_results(paths[0])}
    if len({path.resolve() for path in paths}) < len(paths):
        raise DnaError("the same folder is given twice")
    parts, count = [Path(os.path.abspath(path)).parts for path in paths], 1
    while len({each[-count:] for each in parts}) < len(paths):
        count += 1
    names = ["".join(c if c.isprintable() else "?" for c in str(Path(*p[-count:]))) for p in parts]
    if len(set(names)) < len(names):
        raise DnaError("the folders' names differ only in characters that cannot be printed")
    # The names go into CSV files, where a spreadsheet would take these for formulas.
    names = [f"./{name}" if name[0] in "=+-@" else name for name in names]
    return {name: read_results(path) for name, path in zip(names, paths, strict=True)}


def target_of(folders: Folders, labels: Mapping[str, str]) -> str:
    """For captions."""
    users: dict[str, list[str]] = {}
    for name, results in folders.items():
        users.setdefault(results.target, []).append(labels.get(name, name))
    if len(folders) == 1:
        return next(iter(users))
    return "; ".join(f"{target} for {' and '.join(names)}" for target, names in users.items())


def _matching(known: Sequence[Series], pattern: str, option: str) -> list[Series]:
    if found := [each for each in known if each.matches(pattern)]:
        return found
    keys = ", ".join(each.key for each in known[:40]) + ", ..." * (len(known) > 40)
    raise DnaError(f"{option} {shortened(pattern)!r} matches none of these: {keys}")


def _closest(own: Series, candidates: Sequence[Series]) -> Series:
    def likeness(other: Series) -> tuple[bool, int, bool, bool]:
        unlike = sum(other.settings.get(key, value) != value for key, value in own.settings.items())
        return (
            own.policy == other.policy,
            -unlike,
            own.folder == other.folder,
            other.policy == "vc2m",
        )

    return max(candidates, key=likeness)


def _baselines(
    known: Sequence[Series], shown: Sequence[Series], pattern: str | None
) -> dict[Series, Series]:
    """If several series match, each of the others is set against the one that is most like it."""
    if pattern is not None:
        candidates = _matching(known, pattern, "--baseline")
    elif known[0].folder:
        candidates = [each for each in shown if each.folder == known[0].folder] or [shown[0]]
    else:
        policy = "vc2m" if any(each.policy == "vc2m" for each in shown) else shown[0].policy
        candidates = [each for each in shown if each.policy == policy]
    pairs = {each: _closest(each, candidates) for each in shown if each not in candidates}
    if len({each.folder for each in candidates}) == 1 and known[0].folder and pairs:
        return pairs
    # Such as the other values of a parameter that only the baseline's policy has.
    used = list(dict.fromkeys(pairs.values())) or candidates[:1]
    return {each: pairs.get(each) or _closest(each, used) for each in shown if each not in used}


def _check_labels(known: Sequence[Series], labels: Mapping[str, str]) -> None:
    def is_used(key: str, each: Series) -> bool:
        words = key.removeprefix(f"{each.folder}:").split()
        return each.policy in words and {*words} <= {*each.variant.split()}

    names = labels.keys() - {each.folder for each in known if each.folder}
    if unknown := [key for key in names if not any(is_used(key, each) for each in known)]:
        raise DnaError(
            f"--label {shortened(min(unknown))!r} is not the name of a folder, a policy or a "
            f"variant. The variants are {', '.join(each.key for each in known[:40])}"
        )


def _series(name: str, results: Results, labels: Mapping[str, str]) -> Iterator[Series]:
    if not isinstance(results.file, Experiment):
        raise DnaError(
            f"{results.folder} holds scenarios, which have no task sets to pair. "
            "Use dna report or dna figure on that folder alone"
        )
    for label, variant in results.file.variants.items():
        settings = variant.parameters | {key: getattr(variant, key) for key in MACHINE_KEYS}
        yield Series(name, label, variant.policy, variant.swept, settings, labels)


def choose(folders: Folders, choice: Choice) -> tuple[list[Series], dict[Series, Series]]:
    """The series to show, in order, and the baseline of each that has one."""
    known = [each for pair in folders.items() for each in _series(*pair, choice.labels)]
    _check_labels(known, choice.labels)
    chosen = (each for pattern in choice.policies for each in _matching(known, pattern, "--policy"))
    shown = list(dict.fromkeys(chosen)) or known
    names = [each.name for each in shown]
    if len(set(names)) < len(names):
        twice = max(names, key=names.count)
        raise DnaError(f"two variants would both be labelled {shortened(twice)!r}")
    return shown, _baselines(known, shown, choice.baseline)
