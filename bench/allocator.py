# SPDX-License-Identifier: GPL-2.0-only
"""Instructions for one tick of the allocator, by callgrind, and the memory that a table takes."""

import re
import subprocess
import tempfile
from pathlib import Path

from dna_allocator.native import LoadedTable
from dna_common.progress import columns
from dna_phasegen import authors
from dna_phasegen.importing import import_table
from dna_phasegen.table import write_table

SOURCE = Path("xen/common/sched/dna/alloc")
# What bears on the instruction count among the flags of a release build of Xen.
XEN_FLAGS = ["-O2", "-fomit-frame-pointer", "-mgeneral-regs-only", "-fno-builtin", "-fpie"]
TICKS = 20_000


def instructions_a_tick(program: Path, policy: str, tables: list[Path]) -> int:
    out = program.with_suffix(".out")
    options = ["--tool=callgrind", "--toggle-collect=tick", f"--callgrind-out-file={out}", "-q"]
    subprocess.run(["valgrind", *options, program, policy, str(TICKS), *tables], check=True)
    return round(int(re.findall(r"^summary: (\d+)", out.read_text(), re.MULTILINE)[0]) / TICKS)


def mixes(scratch: Path) -> dict[str, list[Path]]:
    names = ("controller", "sort", "sqlite3", "xz")
    found = {"shipped tables": [Path(f"workloads/tables/{name}.dna") for name in names]}
    old, new = authors.data_set("canneal-2021", scratch), authors.data_set("tables-2024", scratch)
    if not (old and new):
        print(f"Skipping the authors' tables, since {authors.VARIABLE} is not set.")
        return found

    folders = [old, *(new / name for name in ("fft", "canneal", "freqmine", "radiosity"))]
    tables = [scratch / f"{number}.dna" for number in range(len(folders))]
    for folder, table in zip(folders, tables, strict=True):
        write_table(import_table(folder, lambda _: None), table)
    return found | {
        "authors' canneal 2021 and fft": tables[:2] * 2,
        "authors' canneal 2021 x 4": tables[:1] * 4,
        "authors' four of 2024": tables[1:],
    }


def main(scratch: Path) -> None:
    program = scratch / "tick"
    sources = ["bench/tick.c", *map(str, SOURCE.glob("*.c"))]
    flags = [*XEN_FLAGS, "-Wall", "-Werror", f"-I{SOURCE}"]
    subprocess.run(["cc", *flags, "-o", program, *sources], check=True)

    rows: list[list[object]] = [["4 busy cores, 20 x 20", "dna", "dadna", "largest table, KiB"]]
    for name, tables in mixes(scratch).items():
        costs = [instructions_a_tick(program, policy, tables) for policy in ("dna", "dadna")]
        rows.append([name, *costs, max(LoadedTable(t.read_bytes()).bytes for t in tables) // 1024])
    print(f"Allocator compiled for this machine: mean instructions a tick\n{columns(rows)}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
