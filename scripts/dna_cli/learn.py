# SPDX-License-Identifier: GPL-2.0-only
"""`dna learn`: learning the tables of the tasks that already run on a host."""

import contextlib
import math
import time
from dataclasses import replace
from pathlib import Path

import click

from dna_cli.options import NEW_FOLDER, output_option
from dna_core.console import say
from dna_core.errors import DnaError
from dna_learner.learner import Learner, Lesson
from dna_tables.table import TABLE, write_table
from dna_targets.connection import Local, Ssh
from dna_targets.target import SSH
from dna_targets.xen import Xen


def _describe(lesson: Lesson) -> str:
    table = lesson.table
    fewest, most = table.notes["tried_ways"]
    return (
        f"{table.name}: {lesson.state}, from {table.notes['jobs']} jobs with {fewest} to {most} "
        f"ways. With the whole machine a job takes {table.cells[table.grid].mean_ns / 1e6:.1f} ms"
    )


def _learn(xen: Xen, target: str, folder: Path, seconds: float) -> None:
    end = time.monotonic() + seconds
    with Learner(xen) as learner:
        say("Learning. Each table is saved as Xen gets it, so Ctrl-C loses nothing")
        while time.monotonic() < end:
            xen.run("sleep", learner.POLL_MS / 1000)
            for lesson in learner.step():
                table = replace(lesson.table, notes=lesson.table.notes | {"target": target})
                write_table(table, folder / f"{table.name}.dna")
                click.echo(_describe(lesson))


@click.command()
@click.option("--target", metavar="ssh://HOST", help="The default is this machine, in dom0.")
@click.option(
    "--seconds", type=click.IntRange(1), help="Stop after so long. The default is at Ctrl-C."
)
@output_option(type=NEW_FOLDER, help="The folder for the tables.")
def learn(target: str | None, seconds: int | None, output: Path) -> None:
    """Learn a table for each task that has none, while it runs under pace.

    Xen gets each table at once. A task that drifts from its table is learnt again.
    """
    if target and not target.startswith("ssh:"):
        raise DnaError(
            "dna learn joins tasks that are already running, in dom0 or on an ssh://HOST. "
            "On the emulator, use dna run with a program that has no table"
        )
    for path in output.glob("d*v*-*.dna"):
        TABLE.check(path)
    with contextlib.closing(Ssh(target) if target else Local()) as host:
        xen = Xen(host)
        if host.run(["xl", "dna-info"]).returncode:
            raise DnaError(
                f"xl dna-info fails on {target or 'this machine'}. Run dna learn as root in the "
                "dom0 of our Xen, or give --target ssh://root@HOST. dna doctor says what is wrong"
            )
        if (policy := xen.query("policy")["policy"]) != "pace":
            raise DnaError(f"the policy there is {policy}, and tables are learnt under pace")
        xen.folder = xen.run("mktemp", "-d").strip()
        try:
            with contextlib.suppress(KeyboardInterrupt):
                _learn(xen, SSH if target else "dom0", output, seconds or math.inf)
        finally:
            host.run(["rm", "-rf", xen.folder])
