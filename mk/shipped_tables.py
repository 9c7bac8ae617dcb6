# SPDX-License-Identifier: GPL-2.0-only
"""`make tables`: measure the catalogue's tables. Arguments: PROFILES TABLES [PROGRAM...]"""

import sys
from pathlib import Path

from dna_cli.main import main
from dna_workloads.catalogue import CATALOGUE

RUNS = 3


def dna(*words: object) -> None:
    """Run a dna command, showing it as a user would type it. Exits if it fails."""
    argv = [str(word) for word in words]
    print("$ dna", *argv, flush=True)
    try:
        main(argv, prog_name="dna")
    except SystemExit as end:
        if end.code:
            raise


def measure_table(program: str, profile: Path, table: Path, runs: int = RUNS) -> None:
    dna("profile", program, "--adaptive", "--runs", runs, "-o", profile)
    dna("phases", profile, "-o", table)


if __name__ == "__main__":
    profiles, tables, *programs = sys.argv[1:]
    for name in programs or CATALOGUE:
        measure_table(name, Path(profiles, name), Path(tables, f"{name}.dna"))
