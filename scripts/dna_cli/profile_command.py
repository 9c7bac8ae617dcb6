# SPDX-License-Identifier: GPL-2.0-only
"""The command `dna profile`."""

import math
import re
from pathlib import Path

import click

from dna_allocator import native
from dna_cli.options import FILE, SOURCE, on_target, to_folder, with_kernel
from dna_core.console import say
from dna_emulator.build import find_build
from dna_profiler.loop import DEFAULT_JOBS, MAX_JOBS
from dna_profiler.sweep import DEFAULT_INTERVAL_US, Sweep, run_sweep
from dna_targets.target import EMULATOR, Targets
from dna_targets.xen import DEFAULT_UNIT_MBPS
from dna_workloads.catalogue import resolve
from dna_workloads.kernel import Kernel

ADAPTIVE_INTERVAL_US = 1000


def parse_range(_ctx: click.Context, _option: click.Parameter, text: str | None) -> list[int]:
    values: set[int] = set()
    for part in [] if text is None else text.split(","):
        found = re.fullmatch(r"\s*(\d{1,2})(?:-(\d{1,2}))?\s*", part)
        low, high = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
        if not 1 <= low <= high <= native.MAX_WAYS:
            raise click.BadParameter(f"{part!r} is not a number or rising range within 1-32")
        values.update(range(low, high + 1))
    return sorted(values)


def _parse_env(
    _ctx: click.Context, _option: click.Parameter, settings: tuple[str, ...]
) -> dict[str, str]:
    for setting in settings:
        if "=" not in setting:
            raise click.BadParameter(f"{setting!r} is not NAME=VALUE")
    return dict(setting.split("=", 1) for setting in settings)


@click.command()
@click.argument("program")
@on_target(EMULATOR)
@click.option("--ways", callback=parse_range, help="Such as 3,5,10-12. The default is all it has.")
@click.option("--bandwidth", default="1-20", callback=parse_range, help="Partitions, likewise.")
@click.option("--adaptive", is_flag=True, help="Measure about 12 of those, and model the others.")
@click.option(
    "--scatter/--no-scatter", default=True, help="Give it scattered pages, as a busy guest does."
)
@click.option("--runs", default=1, type=click.IntRange(1, 1000), help="For each configuration.")
@click.option(
    "--loop", is_flag=True, help="It is periodic: a job lasts from its waking to its next sleep."
)
@click.option(
    "--jobs",
    type=click.IntRange(2, MAX_JOBS),
    help=f"A loop's jobs in each run. Cover its rarest long job.  [default: {DEFAULT_JOBS}]",
)
@click.option(
    "--input",
    "inputs",
    multiple=True,
    type=FILE,
    help="Repeat it for each input. It replaces {input} in the command, or is standard input.",
)
@click.option(
    "--interval",
    type=click.FloatRange(0.1, 1000),
    help="Window, in ms.  [default: 5, 1 with --adaptive, and for a loop to suit its jobs]",
)
@click.option(
    "--file", "files", multiple=True, type=SOURCE, help="Another file or folder it needs."
)
@click.option("--stdin", type=FILE, help="Its standard input. The default is this command's.")
@click.option(
    "--env", multiple=True, metavar="NAME=VALUE", callback=_parse_env, help="A variable to set."
)
@click.option("--name", help="For the table. The default is the program's.")
@click.option(
    "--timeout",
    default=10.0,
    type=click.FloatRange(0.1, 100),
    help="Seconds of the target's time for any run, besides what its misses can cost.",
)
@click.option(
    "--unit",
    default=DEFAULT_UNIT_MBPS,
    type=click.IntRange(3, 10_000),
    help="MB/s in a bandwidth partition, as dna bandwidth suggests.",
)
@with_kernel
@to_folder
def profile(
    program: str,
    targets: Targets,
    ways: list[int],
    bandwidth: list[int],
    adaptive: bool,
    scatter: bool,
    runs: int,
    loop: bool,
    jobs: int | None,
    inputs: tuple[Path, ...],
    interval: float | None,
    files: tuple[Path, ...],
    stdin: Path | None,
    env: dict[str, str],
    name: str | None,
    timeout: float,
    unit: int,
    kernel: Kernel | None,
    output: Path,
) -> None:
    """Measure PROGRAM at each configuration: from a cold cache, or warm if it is a loop.

    PROGRAM is controller, stream-filter, cache-bench, cache-bomb, paced-reads, player, xz, sort,
    sqlite3, vpxdec, x264, vips, awk-log, bzip2-log, zstd-log, control-loop or frame-loop. Or it is
    a command in quotes, such as "gzip -9 -c data.txt | wc -c". The files and programs that it uses
    are copied into the guest. With PARSECDIR set, it may be parsec/canneal, splash2x/fft or another
    of those suites' programs.
    """
    if math.isnan((interval or 0) + timeout):
        raise click.UsageError("--interval and --timeout must be numbers")
    build = find_build()
    chosen = resolve(
        program, build.programs, files, name, loop=loop, inputs=inputs, env=env, stdin=stdin
    )
    if jobs and not chosen.is_loop:
        raise click.UsageError("--jobs is for a loop. To repeat any other program, use --runs")
    ways = ways or list(targets.possible_ways())
    usual_us = None if chosen.is_loop else ADAPTIVE_INTERVAL_US if adaptive else DEFAULT_INTERVAL_US
    interval_us = round(interval * 1000) if interval else usual_us
    sweep = Sweep(
        chosen,
        ways,
        bandwidth,
        runs,
        interval_us,
        timeout,
        adaptive,
        unit,
        kernel,
        scatter,
        jobs or DEFAULT_JOBS,
    )
    run_sweep(sweep, output, build, targets)
    say(f"The profile is complete. Next: dna phases {output} -o {chosen.name}.dna")
