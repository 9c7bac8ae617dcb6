# SPDX-License-Identifier: GPL-2.0-only
"""The dna command's entry point, and the commands that work on a host directly."""

import signal
import sys
from pathlib import Path
from typing import Any

import click

from dna_allocator import native
from dna_cli import allocation, experiment_commands, report_commands, table_commands
from dna_cli.explain import explain
from dna_cli.learn import learn
from dna_cli.options import FILE, GRID_SIZE, on_target
from dna_cli.profile_command import profile
from dna_cli.shell import open_shell
from dna_cli.show import latency_text
from dna_core.console import columns
from dna_core.errors import DnaError, shortened
from dna_doctor.examine import examine
from dna_emulator.build import find_build
from dna_profiler.bandwidth import measure_bandwidth
from dna_targets.target import EMULATOR, SIM, Targets


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        # Treat a kill or a hang-up as Ctrl-C, so that leased hosts are restored then too.
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, signal.default_int_handler)
        try:
            return super().invoke(ctx)
        except DnaError as error:
            raise click.ClickException(str(error)) from error
        except click.BadParameter as error:
            raise click.UsageError(shortened(error.format_message()), error.ctx) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            about = f"{shortened(error.filename)}: " if error.filename else ""
            raise click.ClickException(f"{about}{error.strerror or error}") from error


@click.group(
    cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="xen-dna")
def main() -> None:
    """Profile programs, find their phases, and compare cache and bandwidth policies in Xen."""


@main.command()
@click.option("--target", help="emulator[:MODEL] or ssh://HOST. The default is this machine.")
def doctor(target: str | None) -> None:
    """Say what a machine lacks for running DNA, and how to fix it.

    Under plain Linux it only reads, and needs root and msr-tools. In dom0 it also borrows one CPU
    for a few seconds, to test that masks and throttling work. The exit status is 1 if anything
    is unmet or unknown.
    """
    if target == SIM:
        raise click.UsageError("the simulator needs nothing: use emulator or ssh://HOST")
    failed = False
    for finding in examine(target):
        click.echo(finding)
        failed |= finding.fails
    if failed:
        raise click.exceptions.Exit(1)


for command in (
    *(profile, learn, explain),
    *vars(table_commands).values(),
    *vars(experiment_commands).values(),
    *vars(report_commands).values(),
):
    if isinstance(command, click.Command):
        main.add_command(command)


@main.command()
@click.argument("cores", metavar="TABLE.dna@INSTRUCTION[:SLACK_MS]...", nargs=-1, required=True)
@click.option("--policy", required=True, type=click.Choice(native.policies(), case_sensitive=False))
@click.option("--json", is_flag=True, help="Print each core's ways, bandwidth and mask as JSON.")
@click.option("--ways", type=GRID_SIZE, help="In the cache. The default is the tables' grid.")
@click.option("--bandwidth", type=GRID_SIZE, help="Partitions in all, likewise.")
@click.option("--min-ways", type=GRID_SIZE, help="For each busy core: 3, or 2 below 15 ways.")
@click.option("--min-bandwidth", default=1, type=GRID_SIZE, help="For each busy core.")
@click.option("--exclusive", is_flag=True, help="Keep the top two ways for dom0.")
@click.option(
    "--set", "settings", multiple=True, metavar="NAME=VALUE", help="A parameter of the policy."
)
def allocate(
    cores: tuple[str, ...],
    policy: str,
    json: bool,
    ways: int | None,
    bandwidth: int | None,
    min_ways: int | None,
    min_bandwidth: int,
    exclusive: bool,
    settings: tuple[str, ...],
) -> None:
    """Make one decision, as Xen would, and explain it.

    Give one argument for each core, or `idle`. INSTRUCTION is how many the job has retired.
    SLACK_MS is the time to its deadline; vc2m takes it as the task's period.
    """
    parsed = [allocation.parse_core(core) for core in cores]
    grids = [core.table.grid for core in parsed if core] or [(20, 20)]
    ways = ways or min(grid[0] for grid in grids)
    bandwidth = bandwidth or min(grid[1] for grid in grids)
    min_ways = min_ways or native.usual_min_ways(ways)
    limits = native.Limits(max(0, ways - 2 * exclusive), bandwidth, min_ways, min_bandwidth)
    parameters = dict(map(allocation.parse_setting, settings))
    decided = allocation.allocate(policy, parsed, limits, ways, parameters)
    click.echo(allocation.as_json(decided) if json else allocation.explain(decided))


@main.command()
@on_target(EMULATOR)
@click.option("--cores", default=4, type=click.IntRange(1, 9), help="That will run tasks.")
@click.option("--partitions", default=20, type=GRID_SIZE, help="To divide it into.")
def bandwidth(targets: Targets, cores: int, partitions: int) -> None:
    """Measure the memory bandwidth that a target can guarantee, to choose a partition's size.

    It also shows how much longer a miss takes as the load on the bus grows.
    """
    if len(targets.names) > 1:
        raise click.UsageError("measure one host at a time")
    platform, found, latency = measure_bandwidth(cores, find_build(), targets)
    guaranteed = min(mbps for load, mbps in found.items() if load.cores == cores)
    click.echo(f"Target: {targets.names[0]} ({platform['cpu']})")
    rows = [[*load, f"{mbps:.0f}"] for load, mbps in found.items()]
    click.echo(columns([["program", "cores", "MB/s in all"], *rows]))
    click.echo(
        f"Guaranteed: {guaranteed:.0f} MB/s. For {partitions} partitions, "
        f"give dna profile and xl dna-policy --unit {int(guaranteed / partitions)} or less"
    )
    click.echo(f"\n{latency_text(latency)}")


@main.command()
@click.argument("files", nargs=-1, type=FILE)
@click.option("--vcpus", default=9, type=click.IntRange(1, 64), help="Of the guest.")
@click.option("--vcat", is_flag=True, help="Also boot a guest with cache partitions and a shell.")
def shell(files: tuple[Path, ...], vcpus: int, vcat: bool) -> None:
    """Open a shell in the emulator's dom0, with FILES copied in and a guest ready.

    If none of them is a table, the shipped ones are copied too. A script on standard input is
    run there instead, and gives this command its output and its exit status.
    """
    script = None
    if not sys.stdin.isatty():
        with open(0, encoding="utf-8-sig", errors="surrogateescape", closefd=False) as text:
            script = text.read().encode(errors="surrogateescape")
    sys.exit(open_shell(find_build(), files, vcpus, vcat, script))
