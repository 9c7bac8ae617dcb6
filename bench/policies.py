# SPDX-License-Identifier: GPL-2.0-only
"""pace against the other policies, on the simulator. It was tuned with seed 7, and never with 1."""

import itertools
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed

from dna_allocator.simulate import simulate
from dna_core.console import columns
from dna_experiments.experiment_file import Experiment
from dna_experiments.plan import ExperimentPlan, load_table
from dna_experiments.simulation import periodic_tasks
from dna_experiments.spec import Run
from dna_phasegen import align
from dna_tables.table import Phase, Table, read_table, to_bytes
from mixes import ALIGNED_MS, OF_2024, SENSITIVE, SHIPPED, table_mixes

PER_CORE = (0.75, 0.8, 0.85, 0.9, 0.95)
LIGHT_AND_HEAVY = (0.65, 0.9)
SETS = 15
RIVALS = ("dna", "dadna", "pace")
BOUND = "bound"


class Case(NamedTuple):
    name: str
    tables: list[Path]
    policies: tuple[str, ...] = RIVALS
    cores: int = 4
    placement: str = "worst-fit"
    longer: float = 1
    """How many times its table's time the real program takes."""
    in_rate: bool = True
    """Whether that comes from lower rates. Otherwise every phase has more instructions."""
    hungrier: bool = False
    """Whether the real program needs a way and a partition more than its table says."""
    shares: tuple[float, ...] = PER_CORE
    aligned: bool = False
    """Whether the policy's tables have been through `dna align`. The real programs never have."""


def truth_of(table: Table, case: Case) -> Table:
    cells, factor = {}, case.longer
    more, slower = (1, factor) if case.in_rate else (factor, 1)
    for config in table.cells:
        less = [max(1, n - (case.hungrier and n < 20)) for n in config]
        cell = table.cells[less[0], less[1]]
        # Shorter phases can come to end at one instruction, and then only the last is kept.
        kept = {max(1, round(phase.last * more)): at for at, phase in enumerate(cell.phases)}
        rates = (max(1, round(cell.phases[at].rate / slower)) for at in kept.values())
        cells[config] = replace(
            cell,
            phases=tuple(map(Phase, kept, rates)),
            mean_ns=round(cell.mean_ns * factor),
            worst_ns=round(cell.worst_ns * factor),
            memory=cell.memory and tuple(cell.memory[at] for at in kept.values()),
        )
    return replace(table, cells=cells)


def tally(case: Case, policy: str) -> list[tuple[int, int, int, float]]:
    """Sets met, jobs missed, jobs, and total latency, at each utilisation."""
    tables = {table.name: table for table in map(read_table, case.tables)}
    truth = {name: load_table(to_bytes(truth_of(t, case))) for name, t in tables.items()}
    if case.aligned:
        tables = {name: align(table, ALIGNED_MS) for name, table in tables.items()}
    name, *words = policy.split()
    settings = {key: int(value) for key, value in (word.split("=") for word in words)}
    # Simulate about a hundred times the length of the longest job.
    seconds = 60 if max(t.cells[t.grid].mean_ns for t in tables.values()) > 3e8 else 8
    asked: dict[str, Any] = {"tables": ["-"], "policies": ["dna"], "duration_s": seconds}
    asked |= {"cores": case.cores, "placement": case.placement, "min_ways": 3 - (case.cores > 6)}
    plan, rows = ExperimentPlan(Experiment(**asked), tables), []

    for share in case.shares:
        # The real load is the same, whatever the tables say.
        utilization, met, missed, count, latency = share * case.cores / case.longer, 0, 0, 0, 0.0
        for number in range(SETS):
            tasks = plan.taskset(utilization, number)
            if name == BOUND:
                loads = np.bincount([t.core for t in tasks], [t.utilization for t in tasks])
                met += bool(loads.max() * case.longer <= 1)
                continue
            made = periodic_tasks(plan, plan.spec(Run("dna", utilization, number), tasks))
            made = [p._replace(actual=truth[t.program]) for p, t in zip(made, tasks, strict=True)]
            jobs, _ = simulate(name, plan.limits, case.cores, made, settings=settings)
            late = int((jobs["finish_ns"] > jobs["deadline_ns"]).sum())
            met, missed, count = met + (not late), missed + late, count + len(jobs["job"])
            latency += float((jobs["finish_ns"] - jobs["release_ns"]).sum())
        rows.append((met, missed, count, latency))
    return rows


def cases(scratch: Path) -> Iterator[Case]:
    mixes = table_mixes(scratch)
    everyone = ("vc2m", "ucp", *RIVALS, BOUND)
    yield Case(
        "cache-bench and -bomb",
        [Path(f"workloads/tables/cache-{kind}.dna") for kind in ("bench", "bomb")],
    )
    if OF_2024 in mixes:
        yield Case("canneal 2024", mixes[OF_2024][1:2])
    for name, tables in mixes.items():
        yield Case(name, tables, everyone)
        yield from (Case(name, tables, cores=cores) for cores in (2, 8))
    for name in sorted(mixes.keys() & {SENSITIVE, SHIPPED}):
        tables = mixes[name]
        for placement in ("balanced", "vc2m"):
            yield Case(name, tables, ("dadna", "pace", BOUND), placement=placement)
        yield Case(name, tables, ("pace give_up=0",))
        yield Case(f"{name}, hungrier", tables, RIVALS[1:], hungrier=True)
        for longer, in_rate in itertools.product((0.75, 0.9, 1.1, 1.25), (True, False)):
            yield Case(name, tables, RIVALS[1:], longer=longer, in_rate=in_rate)


def cheaper_dna(scratch: Path) -> str:
    """What each way of saving instructions does to mean latency."""
    options = {"hold_ms=2": False, "hold_ms=1000000": False, "hold_ms=0": True}
    rows: list[list[object]] = [["tables", "option", *map(str, LIGHT_AND_HEAVY)]]
    for name, tables in table_mixes(scratch).items():
        case = Case(name, tables, shares=LIGHT_AND_HEAVY)
        work = [
            (case, "dna"),
            *((case._replace(aligned=a), f"dna {o}") for o, a in options.items()),
        ]
        usual, *others = Parallel(-1, prefer="threads")(delayed(tally)(*each) for each in work)
        for (option, aligned), found in zip(options.items(), others, strict=True):
            changes = (f"{new[3] / old[3] - 1:+.2%}" for new, old in zip(found, usual, strict=True))
            rows.append([name, "aligned" if aligned else option, *changes])
    return f"Simulator: change in DNA's mean latency, by utilisation a core\n{columns(rows)}\n"


def main(scratch: Path) -> None:
    print(cheaper_dna(scratch))
    work = [(case, policy) for case in cases(scratch) for policy in case.policies]
    header = ["tables", "cores", "placement", "time", "off in", "policy", *map(str, PER_CORE)]
    rows: list[list[object]] = [[*header, "sets", "misses", "mean ms"]]
    tallies = Parallel(-1, prefer="threads")(delayed(tally)(*each) for each in work)
    for (case, policy), found in zip(work, tallies, strict=True):
        met, missed, count, latency = (sum(column) for column in zip(*found, strict=True))
        each = [f"{sets} {misses / max(jobs, 1):5.1%}" for sets, misses, jobs, _ in found]
        about = [case.name, case.cores, case.placement, case.longer]
        about += ["-" if case.longer == 1 else "rate" if case.in_rate else "length", policy]
        rows.append([*about, *each, met, missed, f"{latency / max(count, 1) / 1e6:.1f}"])
    print(f"Simulator: sets met of {SETS}, and jobs missed, by utilisation a core\n{columns(rows)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
