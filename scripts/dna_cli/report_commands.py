# SPDX-License-Identifier: GPL-2.0-only
"""The dna commands that show the results of experiments.

They import the engine and the reports only when they run, because pydantic, SciPy and Matplotlib
would add a second to the start of every other command.
"""

import sys
from pathlib import Path

import click

from dna_cli.options import FOLDER, NEW_FILE, NEW_FOLDER, output_option
from dna_core.console import say


@click.command("report")
@click.argument("folder", metavar="DIR", type=FOLDER)
@output_option(type=NEW_FOLDER, required=False, help="The folder to write in. The default is DIR.")
def report_(folder: Path, output: Path | None) -> None:
    """Write an HTML page, PDF figures and CSV, from the task sets that have finished."""
    from dna_experiments.results import read_results
    from dna_report.report import write_report

    click.echo(write_report(read_results(folder), output or folder))


@click.command()
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.option("--utilization", type=float, help="Of the task set. The default is the first.")
@click.option("--taskset", default=0, help="Its number, from 0.")
@click.option(
    "--policy", "--scenario", "variants", multiple=True, help="May be repeated. The default is all."
)
@click.option("--from", "from_ms", metavar="MS", default=0.0, type=click.FloatRange(0, 1e12))
@click.option(
    "--to", "to_ms", metavar="MS", type=float, help="[default: 800 later; 10,000 for .json]"
)
@output_option(type=NEW_FILE, help="A .png, .pdf or .svg picture, or a .json trace for Perfetto.")
def timeline(
    folder: Path,
    utilization: float | None,
    taskset: int,
    variants: tuple[str, ...],
    from_ms: float,
    to_ms: float | None,
    output: Path,
) -> None:
    """Show each core's jobs, ways and bandwidth over time, for one task set."""
    from dna_experiments.results import read_results
    from dna_report.timeline_export import write_timeline

    write_timeline(read_results(folder), output, variants, utilization, taskset, from_ms, to_ms)
    say(f"Wrote {output}")


@click.command("job-stats")
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.option("--utilization", type=float, help="Of the task set. The default is the first.")
@click.option("--taskset", default=0, help="Its number, from 0.")
@click.option("--policy", "--scenario", "variant", help="The default is the first.")
@click.option("-m", "--ms", is_flag=True, help="Give times in milliseconds, not nanoseconds.")
def job_stats(
    folder: Path, utilization: float | None, taskset: int, variant: str | None, ms: bool
) -> None:
    """Print one run's jobs in the columns of LITMUS^RT's st-job-stats."""
    from dna_experiments.results import SCENARIOS, read_results
    from dna_report.job_stats import job_stats
    from dna_report.slices import SCENARIO_LIMITS

    results = read_results(folder)
    [chosen] = results.select([variant or results.planned[0].variant], utilization, taskset)
    sys.stdout.writelines(job_stats(results.outcome(chosen), ms))
    if results.layout is SCENARIOS:
        say(f"note: preemptions are inferred: {SCENARIO_LIMITS}")
    say(f"{chosen.variant} on set {taskset} at {chosen.utilization}. Target: {results.target}")
