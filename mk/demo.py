# SPDX-License-Identifier: GPL-2.0-only
"""`make demo`: profile programs, then compare the policies. Argument: the output folder."""

import subprocess
import sys
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from joblib import cpu_count

from dna_core.console import columns
from dna_core.errors import DnaError
from dna_core.files import locked, write_missing
from dna_core.manifest import Manifest
from dna_experiments import results, simulation
from dna_experiments.experiment_file import read_experiment
from dna_experiments.results import EXPERIMENT
from dna_profiler import profile
from dna_report.report import check_report
from dna_tables.table import TABLE
from shipped_tables import dna

DNA = Path(sys.executable).with_name("dna")
EXAMPLE = Path("scripts/examples/demo.toml")
SHIPPED = "../../workloads/tables/"
COPY = "experiment.toml"
Counts = Counter[str]


def _programs() -> list[str]:
    return [Path(table).stem for table in read_experiment(EXAMPLE).tables]


def _profile_runs(folder: Path) -> list[Path]:
    plan = profile.MANIFEST.read(folder)["plan"]
    return [run.path(folder) for run in profile.planned_runs(plan)]


def _result_runs(folder: Path) -> list[Path]:
    found = results.read_results(folder)
    tables = [results.table_path(folder, name) for name in found.about["tables"]]
    return [*tables, *map(found.path, found.finished)]


def _with_manifest(manifest: Manifest, folder: Path, runs: list[Path]) -> list[Path]:
    """A batch starts only where `runs` holds no files, so refuse now if one would be left."""
    if others := {path for path in (folder / "runs").rglob("*") if path.is_file()} - set(runs):
        raise DnaError(
            f"{min(others)} is not the demo's: move it, so that the demo can start again"
        )
    return [*runs, manifest.path(folder)]


def _remove_measurements(folder: Path) -> None:
    """Remove only what the manifests list. jobs.csv goes last, as it marks a finished demo."""
    own = []
    with locked(folder), ExitStack() as locks:
        for name in _programs():
            locks.enter_context(locked(profiled := folder / f"{name}-profile"))
            # A link leads to a profile that someone chose to keep, so the demo reuses that.
            if profile.MANIFEST.path(profiled).exists() and not profiled.is_symlink():
                own += _with_manifest(profile.MANIFEST, profiled, _profile_runs(profiled))
        if EXPERIMENT.manifest.path(folder).exists():
            own += _with_manifest(EXPERIMENT.manifest, folder, _result_runs(folder))
        for path in (*own, folder / "jobs.csv"):
            path.unlink(missing_ok=True)


def prepare(folder: Path) -> None:
    """An interrupted demo resumes, and a finished one starts afresh. Other files stay."""
    for name in _programs():
        TABLE.check(folder / f"{name}.dna")
    EXPERIMENT.jobs_csv.check(folder / "jobs.csv")
    EXPERIMENT.decisions_csv.check(folder / "decisions.csv")
    check_report(folder, EXPERIMENT, timeline=True)
    write_missing({folder / COPY: EXAMPLE.read_text().replace(SHIPPED, "").encode()})

    if EXPERIMENT.jobs_csv.matches(folder / "jobs.csv"):
        _remove_measurements(folder)


def _measure(folder: Path, name: str) -> None:
    """Several of these run at once, so their output is shown only if they fail."""
    profiled = folder / f"{name}-profile"
    commands: list[list[str | Path]] = [
        ["profile", name, "--adaptive", "--workers=1", "-o", profiled],
        ["phases", profiled, "-o", folder / f"{name}.dna"],
    ]
    for words in commands:
        print("$ dna", *words, flush=True)
        done = subprocess.run([DNA, *words], capture_output=True, text=True, check=False)
        if done.returncode:
            raise DnaError(f"dna {words[0]} failed for {name}:\n{done.stderr}")


def side_by_side(found: results.Results) -> str:
    """The deadlines that each policy missed on Xen, with the simulator's prediction."""
    plan, missed = simulation.stored_plan(found), defaultdict[tuple[float, str], Counts](Counts)
    for run in found.finished:
        real = found.outcome(run)
        made = simulation.run_one(plan, plan.spec(run, real.tasks))
        late = (int((o.jobs["finish_ns"] > o.jobs["deadline_ns"]).sum()) for o in (real, made))
        missed[run.utilization, run.variant].update(
            dict(zip(("xen", "simulator"), late, strict=True), jobs=len(real.jobs["job"]))
        )

    policies = plan.file.policies
    rows: list[list[object]] = [["utilisation", "jobs", *policies]]
    for utilization in plan.utilizations:
        cells = [missed[utilization, policy] for policy in policies]
        rows += [
            [utilization, cells[0]["jobs"], *(f"{c['xen']} ({c['simulator']})" for c in cells)]
        ]
    title = "Deadlines missed by Xen on the emulator, and in brackets on the simulator"
    return f"{title}\n{columns(rows)}"


def demo(folder: Path) -> None:
    prepare(folder)

    print(f"==> 1 of 2: profiling {', '.join(_programs())} on the emulator", flush=True)
    with ThreadPoolExecutor(cpu_count()) as pool:
        list(pool.map(partial(_measure, folder), _programs()))

    print("==> 2 of 2: task sets on four cores, under each policy", flush=True)
    dna("run", folder / COPY, "--target", "emulator", "--timeline", "-o", folder)
    print(f"\n{side_by_side(results.read_results(folder))}")
    print(f"\nTo see why a job missed: {DNA} explain {folder}")


if __name__ == "__main__":
    try:
        demo(Path(sys.argv[1]))
    except DnaError as error:
        sys.exit(f"Error: {error}")
