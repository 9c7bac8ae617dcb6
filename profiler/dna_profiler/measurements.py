# SPDX-License-Identifier: GPL-2.0-only
"""One program's runs at each configuration, found in a profile, a folder or a file."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from numpy.typing import ArrayLike

from dna_core.errors import DnaError
from dna_core.findings import Findings
from dna_core.names import name_from
from dna_profiler import formats, latency, paths
from dna_profiler.paths import NAMING
from dna_profiler.profile import MANIFEST, read_profile
from dna_profiler.totals import refuse_totals
from dna_profiler.windows import TRAFFIC, Trace, Windows, trace
from dna_tables.config import Config, check_config, config_text
from dna_tables.table import LatencyCurve

AUTHORS_RESULTS = ("phases.txt", "theta.txt", "wcet.txt")


class ProfiledRun(NamedTuple):
    """A file that `dna profile` wrote."""

    path: Path


Source = Path | ProfiledRun | Trace
"""Files are read only when they are needed, so that a sweep need not fit in memory."""


def _check_columns(path: Path, own: Config, named: Config) -> None:
    if own != named:
        raise DnaError(
            f"{path}: its columns say {config_text(own)}, and its name says {config_text(named)}"
        )


def read_sources(config: Config, sources: Sequence[Source], findings: Findings) -> list[Trace]:
    traces = []
    for source in sources:
        if isinstance(source, Trace):
            traces.append(source)
            continue
        path = source.path if isinstance(source, ProfiledRun) else source
        for own, run in formats.read_file(path, config, findings, is_ours=path is not source):
            _check_columns(path, own, config)
            traces.append(run)
    return traces


def _of_array(where: str, rows: ArrayLike) -> Trace:
    run = trace(where, rows)
    refuse_totals(run.where, run.windows)
    return run


@dataclass(frozen=True, repr=False)
class Measurements:
    name: str
    sources: Mapping[Config, Sequence[Source]]
    notes: dict[str, Any] = field(default_factory=dict)
    """Where they came from, for the table."""
    platform: dict[str, Any] = field(default_factory=dict)
    findings: Findings = field(default_factory=Findings)
    counted: str = ""
    """The traffic that budgets covered, as `xl dna-info` names it. Only a profile says."""
    blocked_ns: int = 0
    """The longest that a job was blocked in any run whose windows were not kept."""
    latency: LatencyCurve = field(default_factory=LatencyCurve)
    has_traffic: bool = False
    """Their windows hold what Xen charged to the budget, so other budgets can be modelled."""
    has_jobs: bool = False
    """Each source is a run of several jobs, which may differ in their work."""
    is_loop: bool = False

    def __repr__(self) -> str:
        return f"<Measurements of {self.name} at {len(self.sources)} configurations>"

    @classmethod
    def from_arrays(cls, name: str, runs: Mapping[Config, Sequence[ArrayLike]]) -> Self:
        """A run has a row for each window: ns, instructions and, if known, references, misses."""
        if not runs or not all(map(len, runs.values())):
            raise DnaError("there must be a configuration, and each must have a run")
        sources = {
            check_config(config, name): [
                _of_array(f"{config_text(config)}, run {n}", rows) for n, rows in enumerate(own)
            ]
            for config, own in runs.items()
        }
        return cls(name, sources, {"source": "arrays"})

    def runs(self, ways: int, bandwidth: int) -> list[Windows]:
        """The runs at one configuration, as they were measured and with nothing trimmed."""
        config = ways, bandwidth
        if config not in self.sources:
            raise DnaError(f"{self.name} was not measured at {config_text(config)}")
        traces = read_sources(config, self.sources[config], Findings())
        return [run.windows[:, :TRAFFIC] for run in traces]


def _files_in(folder: Path) -> list[Path]:
    """The folder's visible files, in the order of the numbers in their names."""

    def order(path: Path) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))

    files = (path for path in folder.rglob("*") if not path.is_dir())
    visible = (path for path in files if "/." not in f"/{path.relative_to(folder)}")
    return sorted((path for path in visible if path.suffix != ".dna"), key=order)


class _Folder:
    """Files, sorted by the configurations that their paths or their columns give."""

    def __init__(self, home: Path, is_lone_file: bool) -> None:
        self.home, self.is_lone_file, self.findings = home, is_lone_file, Findings()
        self.sources: dict[Config, list[Source]] = defaultdict(list)
        self.programs: dict[str, Path] = {}
        self.by_having_bandwidth: dict[bool, Path] = {}

    def add(self, path: Path) -> bool:
        """Returns whether the file is a measurement."""
        try:
            inner = paths.named_in(path.relative_to(self.home).as_posix(), path)
            named = paths.completed(inner, self.home.resolve(), path)
        except DnaError:
            # The name does not matter if the file holds no measurements, or has columns for both.
            if formats.kind_of(path) and len(formats.config_columns(path)) < 2:
                raise
            inner = named = paths.Named(None, None, "")
        is_complete = None not in inner[:2] and not self.is_lone_file
        columns = set() if is_complete else formats.config_columns(path)
        ways = None if "ways" in columns else named.ways
        bandwidth = None if "bandwidth" in columns else named.bandwidth

        if ways is None and "ways" not in columns:
            if not self._may_lack_ways(path):
                return False
        elif bandwidth is None and not columns:
            self.findings.add("no bandwidth is named, so it was taken as 1", str(path))
        self.by_having_bandwidth.setdefault(bandwidth is not None or "bandwidth" in columns, path)
        config = check_config(
            (1 if ways is None else ways, 1 if bandwidth is None else bandwidth), path
        )
        parts = {"ways": ways, "bandwidth": bandwidth}
        read = ", ".join(f"{key} {number}" for key, number in parts.items() if number)
        if read and config not in self.sources:
            self.findings.add("configurations were read from paths", f"{path}: {read}")

        if not columns:
            self.sources[config].append(path)
            self.programs.setdefault(named.program, path)
            return True
        for own, run in formats.read_file(path, config, self.findings):
            if not self.is_lone_file:
                _check_columns(path, own, (inner.ways or own[0], inner.bandwidth or own[1]))
            self.sources[own].append(run)
        return True

    def _may_lack_ways(self, path: Path) -> bool:
        if self.is_lone_file:
            self.findings.add("the file names no number of ways, so it was taken as 1", str(path))
        elif formats.kind_of(path):
            raise DnaError(f"{path} does not say at which configuration it was measured. {NAMING}")
        else:
            self.findings.add("files that are not measurements were skipped", str(path))
        return self.is_lone_file

    def check(self) -> None:
        if len(self.programs) > 1:
            first, second, *_ = self.programs.values()
            raise DnaError(
                f"{first} and {second} seem to be of two programs: give each its own folder"
            )
        if len(self.by_having_bandwidth) > 1:
            raise DnaError(
                f"{self.by_having_bandwidth[True]} gives a bandwidth, and "
                f"{self.by_having_bandwidth[False]} does not. Give one for every file, or for none"
            )


def _from_files(source: Path) -> Measurements:
    is_folder = source.is_dir()
    home = source if is_folder else source.parent
    home_name, files = home.resolve().name, _files_in(source) if is_folder else [source]
    if results := [path for path in files if path.name in AUTHORS_RESULTS]:
        if len(results) == len(files):
            raise DnaError(f"{source} holds phases and no windows: use dna import")
        files = [path for path in files if path.name not in AUTHORS_RESULTS]

    folder = _Folder(home, not is_folder)
    if not (used := [path for path in files if folder.add(path)]):
        raise DnaError(
            f"{source} holds no profile: there is no {MANIFEST.path(source).name}, and no file "
            f"of measurements. {NAMING}"
        )
    folder.check()

    # The authors' archives have the program's folder inside the set's.
    inside = re.match(r"([^/]+)/\d+_\d+/", used[0].relative_to(home).as_posix())
    name = inside[1] if inside else home_name if is_folder else source.stem
    notes = {"source": f"{formats.kind_of(used[0])} in {home_name if is_folder else source.name}"}
    return Measurements(name_from(name), dict(folder.sources), notes, findings=folder.findings)


def read_measurements(source: Path | str, partial: bool = False) -> Measurements:
    """From a profile, or a file or folder of CSV, perf stat output or logs from Xen."""
    source = Path(source)
    if not source.exists():
        raise DnaError(f"{source} does not exist")
    if not MANIFEST.path(source).exists():
        return _from_files(source)
    profile = read_profile(source, partial)
    about = profile.about
    notes = {key: about.get(key) for key in ("target", "program", "digest", "interval_us")}
    optional = "kernel", "stall_percent", "threads"
    notes |= {key: about[key] for key in optional if about.get(key) is not None}
    if notes["interval_us"] is None:  # Each run of a loop chose its own.
        del notes["interval_us"]
    if about.get("counting") and isinstance(notes["program"], dict):  # It had a trial run.
        supplies = about["supplies"] if isinstance(about.get("supplies"), dict) else {}
        notes["program"] = notes["program"] | {"supplies": supplies.get(str(about["name"]))}
    findings, counting = Findings(), about.get("counting")
    if not isinstance(counting, dict):  # Version 0.1.0 counted only the guest's misses.
        counting = {"counted": "guest"}
        what = (
            "the profile is from before blocked time was measured, so jobs are taken not to block"
        )
        findings.add(what, str(source))
    notes |= {key: counting[key] for key in counting.keys() & {"prefetch"}}
    if type(blocked_ns := about.get("blocked_ns") or 0) is not int:
        raise DnaError(f"{MANIFEST.path(source)} is damaged: check its blocked_ns")
    curve, has_traffic = (
        latency.from_record(about.get("latency"), MANIFEST.path(source)),
        about["version"] > 1,
    )
    if has_traffic and not curve.points:
        findings.add("there is no latency curve, so the table has none", str(source))
    runs = {config: list(map(ProfiledRun, own)) for config, own in profile.runs.items()}
    return Measurements(
        str(about["name"]),
        runs,
        notes,
        about["platform"],
        findings,
        str(counting.get("counted", "")),
        blocked_ns,
        curve,
        has_traffic,
        has_jobs=bool(about.get("jobs")),
        is_loop=bool(about.get("loop")),
    )
