# SPDX-License-Identifier: GPL-2.0-only
"""`dna timeline`: one task set of a batch, as a picture or a trace."""

import json
from collections.abc import Sequence
from pathlib import Path

from dna_core.console import say
from dna_core.errors import DnaError
from dna_experiments import simulation
from dna_experiments.results import SCENARIOS, Results
from dna_report import perfetto
from dna_report.outputs import TIMELINE
from dna_report.slices import SCENARIO_LIMITS
from dna_report.timeline import SHOWN_NS, draw_timeline
from dna_targets.target import SIM

PICTURES, TRACE = (".png", ".pdf", ".svg"), ".json"
TRACED_NS = 10 * 10**9
MAX_NS = 1000 * 10**9
MAX_RUNS_DRAWN = 100


def write_timeline(
    results: Results,
    output: Path,
    variants: Sequence[str] = (),
    utilization: float | None = None,
    taskset: int = 0,
    from_ms: float = 0,
    to_ms: float | None = None,
) -> None:
    if (kind := output.suffix.lower()) not in (*PICTURES, TRACE):
        raise DnaError(f"{output} must end in {', '.join(PICTURES)} or, for Perfetto, {TRACE}")
    (perfetto.KIND if kind == TRACE else TIMELINE).check(output)
    to_ms = to_ms or from_ms + (TRACED_NS if kind == TRACE else SHOWN_NS) / 1e6
    if not 0 < to_ms - from_ms <= MAX_NS / 1e6:
        raise DnaError("--to must be after --from, by at most 1,000 s")
    window = round(from_ms * 1e6), round(to_ms * 1e6)

    runs = results.select(variants, utilization, taskset)
    if kind != TRACE and len(runs) > MAX_RUNS_DRAWN:
        raise DnaError(f"a picture holds at most {MAX_RUNS_DRAWN} variants: choose with --policy")
    is_simulated = results.about["target"] == SIM
    outcomes = {
        run: simulation.with_decisions(results, run, window)
        if is_simulated
        else results.outcome(run)
        for run in runs
    }
    if window[0] >= (end := max(each.end_ns for each in outcomes.values())):
        raise DnaError(f"that task set had ended by {end / 1e6:.0f} ms")
    if not is_simulated and not all(each.decisions for each in outcomes.values()):
        say("note: Xen's decisions were not logged in this run, so it shows jobs alone")
    if results.layout is SCENARIOS:
        say(f"note: {SCENARIO_LIMITS}")
    if kind == TRACE:
        perfetto.KIND.write(output, json.dumps(perfetto.trace(results, outcomes, window)).encode())
    else:
        figure = draw_timeline(results, outcomes, window)
        TIMELINE.write(output, TIMELINE.render(figure, kind[1:]))
