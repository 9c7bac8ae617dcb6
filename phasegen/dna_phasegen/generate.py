# SPDX-License-Identifier: GPL-2.0-only
"""From a program's measurements to its table, one configuration at a time."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dna_core.console import progress_bar
from dna_core.errors import DnaError
from dna_core.findings import Findings
from dna_core.names import check_name
from dna_phasegen.excerpts import configs_to_show, excerpt
from dna_phasegen.grid import choose_grid, complete
from dna_phasegen.memory import Demand, with_memory
from dna_phasegen.phases import Options, clean, find_phases
from dna_phasegen.varying import at_worst, never_better_with_less, summarise
from dna_profiler.measurements import Measurements, Source, read_sources
from dna_profiler.model import Model
from dna_profiler.same_work import SAME_WORK, WorkDone, require_same
from dna_profiler.windows import NS, Trace
from dna_tables.config import Config, config_text
from dna_tables.table import Blocked, Cell, Counted, Platform, Table, configs
from dna_targets import parallel
from dna_targets.target import EMULATOR

# With fewer runs than this, one process finishes before others could even start.
PARALLEL_RUNS = 1000
TRUNCATED = 0.8
# Measurements from elsewhere may count more than the program, such as a guest that idles after it.
SAME_WORK_ELSEWHERE = 1.5
MODELLED = "configurations that were not measured were modelled from the traffic of others"


class _ConfigResult(NamedTuple):
    config: Config
    cell: Cell
    findings: Findings
    runs: int
    interval_ns: float
    excerpt: dict[str, Any] | None
    blocked_ns: list[float]


def _find(
    config: Config, sources: Sequence[Source], options: Options, undisturbed: bool, show: bool
) -> _ConfigResult:
    findings = Findings()
    traces = read_sources(config, sources, findings)
    runs, blocked = clean(traces, options, findings, undisturbed), [t.blocked_ns for t in traces]
    interval = float(np.median(np.concatenate([run[:, NS] for run in runs])))
    shown = excerpt(config, runs) if show else None
    cell = with_memory(find_phases(runs, options), [Demand.of_run(run) for run in runs])
    return _ConfigResult(config, cell, findings, len(runs), interval, shown, blocked)


def _model(measurements: Measurements, cells: dict[Config, Cell], unit_mbps: int) -> Model:
    top = max(bandwidth for _, bandwidth in cells)
    anchors = {
        ways: [t.windows for t in read_sources((ways, top), own, Findings())]
        for (ways, bandwidth), own in measurements.sources.items()
        if bandwidth == top and (ways, top) in cells
    }
    checks = {config: cell.mean_ns for config, cell in cells.items()}
    return Model(anchors, top, unit_mbps, checks, measurements.is_loop)


def _same_memory(cells: dict[Config, Cell], findings: Findings) -> dict[Config, Cell]:
    """A table gives the memory use of every configuration, or of none."""
    lacking = [config for config, cell in cells.items() if not cell.memory]
    for config in lacking if len(lacking) < len(cells) else ():
        findings.add(
            "some runs have no misses counted, so the table holds none", config_text(config)
        )
    return {c: replace(cell, memory=()) for c, cell in cells.items()} if lacking else cells


def _drop_truncated(found: dict[Config, _ConfigResult], findings: Findings) -> None:
    """Timer ticks add instructions to a slow run, but a run with far fewer was cut off."""
    lengths = {config: result.cell.phases[-1].last for config, result in found.items()}
    usual = float(np.median(list(lengths.values())))
    short = [config for config, length in lengths.items() if length < TRUNCATED * usual]
    for config in short if len(found) > 2 and len(short) <= max(1, len(found) // 4) else ():
        del found[config]
        findings.add(
            "configurations whose runs end far too early were dropped, and filled in",
            f"{config_text(config)}: {lengths[config]:,} instructions, against {usual:,.0f}",
        )


def _require_same_work(measurements: Measurements, found: dict[Config, _ConfigResult]) -> None:
    done = (
        WorkDone(f"at {config_text(config)}", result.cell.phases[-1].last, result.cell.mean_ns)
        for config, result in found.items()
    )
    is_profile = bool(measurements.counted)
    require_same(measurements.name, done, SAME_WORK if is_profile else SAME_WORK_ELSEWHERE)


def _blocked(measurements: Measurements, found: dict[Config, _ConfigResult]) -> Blocked:
    """The mean and worst over all runs, since all of a table's configurations share them."""
    each = [ns for result in found.values() for ns in result.blocked_ns]
    return Blocked(round(float(np.mean(each))), round(max(measurements.blocked_ns, *each)))


def _platform(measurements: Measurements) -> Platform:
    if not (host := measurements.platform):
        return Platform()
    try:
        return Platform(str(host["cpu"]), int(host["way_kib"]), int(host["unit_mbps"]))
    except (KeyError, TypeError, ValueError) as error:
        raise DnaError("profile.json is damaged: check its platform") from error


def generate_table(
    measurements: Measurements,
    options: Options,
    grid: Config | None,
    workers: int | None,
    dask: str | None,
    findings: Findings,
) -> Table:
    name, platform = check_name(measurements.name), _platform(measurements)
    if jobs := summarise(measurements, findings) if measurements.has_jobs else None:
        # Where jobs may differ, an unusual one is no sign of a disturbed run.
        measurements, options = jobs.longest, replace(options, keep_outliers=True)
    sources = dict(sorted(measurements.sources.items()))
    grid = choose_grid(list(sources), grid)
    shown = configs_to_show(sources, grid)
    if not workers:
        quick = options.method != "paper" and sum(map(len, sources.values())) < PARALLEL_RUNS
        workers = 1 if quick else -1

    undisturbed = measurements.notes.get("target") == EMULATOR

    def find_all(
        title: str, wanted: Sequence[Config], runs_at: Callable[[Config], Sequence[Source]]
    ) -> dict[Config, _ConfigResult]:
        calls = ((c, runs_at(c), options, undisturbed, c in shown) for c in wanted)
        results = {}
        with progress_bar(f"{title} the phases of {name}", len(wanted), delay_s=10) as progress:
            for result in parallel.unordered(_find, calls, workers, dask):
                results[result.config] = result
                progress.update()
        return dict(sorted(results.items()))

    def measured_runs(config: Config) -> Sequence[Source]:
        """A Dask cluster's workers may not see our files, so for them the files are read here."""
        return read_sources(config, sources[config], findings) if dask else sources[config]

    findings.extend(measurements.findings)
    found = find_all("Finding", list(sources), measured_runs)
    for result in found.values():
        findings.extend(result.findings)

    if not options.keep_outliers:
        _drop_truncated(found, findings)
        _require_same_work(measurements, found)
    cells = {config: result.cell for config, result in found.items()}
    if jobs:
        cells = {c: at_worst(cell, jobs.slowest[c][0][:, NS].sum()) for c, cell in cells.items()}
    missing = [config for config in configs(*grid) if config not in cells]
    if missing and measurements.has_traffic and platform.unit_mbps > 0:
        model = _model(measurements, cells, platform.unit_mbps)
        wanted = list(filter(model.covers, missing))
        modelled = find_all("Modelling", wanted, lambda c: [Trace("", w) for w in model.runs_at(c)])
        for config, result in modelled.items():
            cells[config] = replace(result.cell, measured=False)
            if jobs:
                cells[config] = at_worst(cells[config], model.worst_ns(config, jobs.slowest))
            findings.add(MODELLED, config_text(config))
    cells = complete(_same_memory(cells, findings), grid, findings, options.merge_percent / 100)
    interval_us = round(float(np.median([result.interval_ns for result in found.values()])) / 1000)
    notes = {"interval_us": interval_us, **measurements.notes}
    notes |= {
        "runs": min(result.runs for result in found.values()),
        "most_runs": max(result.runs for result in found.values()),
        "method": options.method,
        "merge_percent": options.merge_percent,
        "seed": options.seed,
        "findings": findings.counts(),
        "excerpts": [found[config].excerpt for config in shown if config in found],
    }
    counted = Counted.named(measurements.counted)
    blocked = _blocked(measurements, found)
    table = Table(name, cells, platform, notes, counted, blocked, measurements.latency)
    if not jobs:
        return table
    return replace(
        table,
        cells=never_better_with_less(cells),
        notes=notes | {"jobs": jobs.fewest},
        lengths=jobs.lengths,
        is_warm=measurements.is_loop,
    )
