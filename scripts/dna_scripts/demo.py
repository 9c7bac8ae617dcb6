# SPDX-License-Identifier: GPL-2.0-only
"""`make demo`: profile a real program, then compare the policies. Argument: the output folder."""

import shutil
import sys
from pathlib import Path

from dna_scripts.experiment import read_experiment
from dna_scripts.shipped import dna, measure_table

LIVE = "sort"
EXAMPLE = Path("scripts/examples/demo.toml")
SHIPPED = "../../workloads/tables/"


def demo(folder: Path) -> None:
    # An interrupted demo resumes, and a finished one starts afresh.
    if (folder / "jobs.csv").exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True, exist_ok=True)

    print(f"==> 1 of 2: profiling {LIVE} at 400 configurations, and finding its phases", flush=True)
    measure_table(LIVE, folder / f"{LIVE}-profile", folder / f"{LIVE}.dna")
    dna("show", folder / f"{LIVE}.dna")

    print("==> 2 of 2: one task set on four cores, under each policy", flush=True)
    for name in read_experiment(EXAMPLE).tables:
        if Path(name).stem != LIVE:
            shutil.copy(EXAMPLE.parent / name, folder)
    experiment = folder / EXAMPLE.name
    experiment.write_text(EXAMPLE.read_text().replace(SHIPPED, ""))
    dna("run", experiment, "--target", "emulator", "--timeline", "-o", folder)


if __name__ == "__main__":
    demo(Path(sys.argv[1]))
