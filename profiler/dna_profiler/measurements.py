# SPDX-License-Identifier: GPL-2.0-only
"""One program's runs at each configuration, found in a profile, a folder or a file."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from numpy.typing import ArrayLike

from dna_common.errors import DnaError
from dna_common.findings import Findings
from dna_profiler import formats
from dna_profiler.profile import MANIFEST, read_profile
from dna_profiler.windows import (
    Config,
    Trace,
    Windows,
    authors_config,
    check_config,
    config_text,
    refuse_running_totals,
    trace,
)
from dna_workloads.program import name_from

WAYS = re.compile(r"(?<![a-z])w(?:ays)?[=_-]?(\d+)", re.IGNORECASE)
BANDWIDTH = re.compile(r"(?<![a-z])(?:b|bw|bandwidth)[=_-]?(\d+)", re.IGNORECASE)
MASK_MBPS = re.compile(r"(?<![^/])(\d+_\d+)/")
AUTHORS_RESULTS = ("phases.txt", "theta.txt", "wcet.txt")
NAMING = "Name files or folders as in w3-b5-run1.csv, ways=3/bandwidth=5/ or MASK_MBPS/"

Source = Path | Trace
"""Files are read only when they are needed, so that a sweep need not fit in memory."""


def read_sources(config: Config, sources: Sequence[Source], findings: Findings) -> list[Trace]:
    traces = []
    for source in sources:
        if isinstance(source, Trace):
            traces.append(source)
            continue
        for own, run in formats.read_file(source, config, findings):
            if own != config:
                raise DnaError(
                    f"{source}: its columns say {config_text(own)}, "
                    f"and its name says {config_text(config)}"
                )
            traces.append(run)
    return traces


@dataclass(frozen=True, repr=False)
class Measurements:
    name: str
    sources: Mapping[Config, Sequence[Source]]
    notes: dict[str, Any] = field(default_factory=dict)
    """Where they came from, for the table."""
    platform: dict[str, Any] = field(default_factory=dict)
    findings: Findings = field(default_factory=Findings)

    def __repr__(self) -> str:
        return f"<Measurements of {self.name} at {len(self.sources)} configurations>"

    @classmethod
    def from_arrays(cls, name: str, runs: Mapping[Config, Sequence[ArrayLike]]) -> Self:
        """A run has a row for each window: ns, instructions and, if known, references, misses."""
        if not runs or not all(map(len, runs.values())):
            raise DnaError("there must be a configuration, and each must have a run")
        sources = {
            check_config(config, name): [
                refuse_running_totals(trace(f"{config_text(config)}, run {n}", rows))
                for n, rows in enumerate(own)
            ]
            for config, own in runs.items()
        }
        return cls(name, sources, {"source": "arrays"})

    def runs(self, ways: int, bandwidth: int) -> list[Windows]:
        """As they were measured, with nothing trimmed."""
        config = ways, bandwidth
        if config not in self.sources:
            raise DnaError(f"{self.name} was not measured at {config_text(config)}")
        return [run.windows for run in read_sources(config, self.sources[config], Findings())]


def _config_in(text: str, path: Path, findings: Findings) -> tuple[Config, str] | None:
    """The configuration that a path names, and what comes before that."""
    if found := MASK_MBPS.search(text):
        return authors_config(found[1], f"the folder of {path}"), text[: found.start()]
    if not (found := WAYS.search(text)):
        return None
    ways, bandwidth = ({int(n) for n in pattern.findall(text)} for pattern in (WAYS, BANDWIDTH))
    if len(ways) > 1 or len(bandwidth) > 1:
        raise DnaError(f"{path} names more than one configuration. {NAMING}")
    if not bandwidth:
        findings.add("no bandwidth is named, so it was taken as 1", str(path))
    return check_config((min(ways), min(bandwidth, default=1)), path), text[: found.start()]


def _files_in(folder: Path) -> list[Path]:
    """In the order of the numbers in their names."""

    def order(path: Path) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))

    files = (path for path in folder.rglob("*") if not path.is_dir())
    visible = (path for path in files if "/." not in f"/{path.relative_to(folder)}")
    return sorted((path for path in visible if path.suffix != ".dna"), key=order)


def _from_files(source: Path) -> Measurements:
    is_folder, findings = source.is_dir(), Findings()
    home = source if is_folder else source.parent
    home_name, files = home.resolve().name, _files_in(source) if is_folder else [source]
    if results := [path for path in files if path.name in AUTHORS_RESULTS]:
        if len(results) == len(files):
            raise DnaError(f"{source} holds phases and no windows: use dna import")
        files = [path for path in files if path.name not in AUTHORS_RESULTS]

    sources: dict[Config, list[Source]] = defaultdict(list)
    programs: dict[str, Path] = {}
    used: list[Path] = []
    for path in files:
        inner = path.relative_to(home).as_posix()
        named = _config_in(inner, path, findings) or _config_in(f"{home_name}/", path, findings)
        if not (named and is_folder) and formats.names_its_configs(path):
            for config, run in formats.read_file(path, named[0] if named else (1, 1), findings):
                sources[config].append(run)
        elif named:
            sources[named[0]].append(path)
            programs.setdefault(re.sub(r"\d+", "", named[1].lower()), path)
        elif not is_folder:
            findings.add("the file names no configuration, so it was taken as 1 x 1", str(path))
            sources[1, 1].append(path)
        elif formats.kind_of(path):
            raise DnaError(f"{path} does not say at which configuration it was measured. {NAMING}")
        else:
            findings.add("files that are not measurements were skipped", str(path))
            continue
        used.append(path)

    if not sources:
        raise DnaError(
            f"{source} holds no profile: there is no {MANIFEST.path(source).name}, and no file "
            f"of measurements. {NAMING}"
        )
    if len(programs) > 1:
        first, second, *_ = programs.values()
        raise DnaError(f"{first} and {second} seem to be of two programs: give each its own folder")

    # The authors' archives have the program's folder inside the set's.
    inside = re.match(r"([^/]+)/\d+_\d+/", used[0].relative_to(home).as_posix())
    name = inside[1] if inside else home_name if is_folder else source.stem
    notes = {"source": f"{formats.kind_of(used[0])} in {home_name if is_folder else source.name}"}
    return Measurements(name_from(name), dict(sources), notes, findings=findings)


def read_measurements(source: Path | str, partial: bool = False) -> Measurements:
    """From a profile, or a file or folder of CSV, perf stat output or the authors' Xen logs."""
    source = Path(source)
    if not source.exists():
        raise DnaError(f"{source} does not exist")
    if not MANIFEST.path(source).exists():
        return _from_files(source)
    profile = read_profile(source, partial)
    about = profile.about
    notes = {key: about.get(key) for key in ("target", "program", "digest", "interval_us")}
    notes |= {key: about[key] for key in ("kernel", "stall_percent") if about.get(key) is not None}
    return Measurements(str(about["name"]), profile.runs, notes, about["platform"])
