# SPDX-License-Identifier: GPL-2.0-only
"""The dna commands that show the results of experiments.

They import the engine and the reports only when they run, because pydantic, SciPy and Matplotlib
would add a second to the start of every other command.
"""

import contextlib
import sys
from pathlib import Path

import click

from dna_cli.options import FOLDER, NEW_FILE, NEW_FOLDER, output_option
from dna_core.console import say

COLUMN_INCHES = {"ieee": 3.5, "acm": 3.33}
MAX_LABEL = 200

with_baseline = click.option(
    "--baseline",
    metavar="NAME",
    help="The policy, variant or folder that the others are set against. "
    "The default is the first of several folders, or else vc2m, or else the first policy.",
)
with_policies = click.option(
    "--policy",
    "--scenario",
    "policies",
    metavar="NAME",
    multiple=True,
    help="Show only this policy or variant. May be repeated, and gives the order.",
)
with_utilizations = click.option(
    "--utilization",
    "utilizations",
    type=float,
    multiple=True,
    help="Count only the task sets at this utilisation. May be repeated.",
)


@click.command("report")
@click.argument("folder", metavar="DIR", type=FOLDER)
@with_baseline
@output_option(type=NEW_FOLDER, required=False, help="The folder to write in. The default is DIR.")
def report_(folder: Path, baseline: str | None, output: Path | None) -> None:
    """Write an HTML page, PDF figures, CSV and LaTeX, from the task sets that have finished."""
    from dna_experiments.results import read_results
    from dna_report.report import write_report

    click.echo(write_report(read_results(folder), output or folder, baseline))


@click.command()
@click.argument("folders", metavar="DIR DIR...", type=FOLDER, nargs=-1, required=True)
@with_baseline
@with_policies
@with_utilizations
@output_option(
    type=NEW_FOLDER, required=False, help="Also write a page and figures in this folder."
)
def compare(
    folders: tuple[Path, ...],
    baseline: str | None,
    policies: tuple[str, ...],
    utilizations: tuple[float, ...],
    output: Path | None,
) -> None:
    """Set results folders side by side, in pairs of runs on the same task sets.

    A NAME is a folder's name, a policy, a variant such as 'pace urgency=3', or FOLDER:VARIANT.
    """
    if len(folders) < 2:
        raise click.UsageError("give two folders or more. dna report compares the policies in one")
    from dna_report.report import compare_folders
    from dna_report.series import Choice, read_folders

    choice = Choice(policies, baseline, utilizations)
    click.echo(compare_folders(read_folders(folders), choice, output))


def _inches(width: str) -> float:
    with contextlib.suppress(ValueError):
        if 2.5 <= (inches := COLUMN_INCHES.get(width.lower()) or float(width)) <= 20:
            return inches
    raise click.BadParameter("use ieee, acm, or 2.5 to 20 inches", param_hint="--width")


@click.command()
@click.argument("name")
@click.argument("folders", metavar="DIR...", type=FOLDER, nargs=-1, required=True)
@with_policies
@click.option(
    "--label",
    "labels",
    nargs=2,
    multiple=True,
    metavar="NAME TEXT",
    help="What to call a policy, variant or folder. May be repeated.",
)
@with_baseline
@with_utilizations
@click.option("--by", metavar="KEY", help="Plot against utilization, policy or a swept key.")
@click.option("--width", default="ieee", help="That of a column, ieee or acm, or in inches.")
@output_option(type=NEW_FILE, help="A .pdf, .svg or .png picture, or a .tex table.")
def figure(
    name: str,
    folders: tuple[Path, ...],
    policies: tuple[str, ...],
    labels: tuple[tuple[str, str], ...],
    baseline: str | None,
    utilizations: tuple[float, ...],
    by: str | None,
    width: str,
    output: Path,
) -> None:
    """Make one panel or one LaTeX table for a paper, from one folder or a comparison of several.

    \b
    Panels: sets-met, miss-ratio, sets-met-difference, miss-ratio-difference,
      mean-latency, tail-latency, worst-latency, cdf,
      mean-reduction, tail-reduction, worst-reduction
    Tables: summary, deadlines, paired-summary, paired, sweep, latency,
      reduction, decision-cost
    Panels of scenarios: execution-time, throughput, miss-ratio
    Tables of scenarios: scenarios, throughput
    """
    for _, text in labels:
        if not (text.strip() and text.isprintable() and len(text) <= MAX_LABEL):
            message = f"a label is one line of 1 to {MAX_LABEL} printable characters"
            raise click.BadParameter(message, param_hint="--label")
    inches = _inches(width)
    from dna_report.paper import write_figure
    from dna_report.series import Choice, read_folders

    choice = Choice(policies, baseline, utilizations, dict(labels))
    for note in write_figure(read_folders(folders), choice, name, by, inches, output):
        say(f"note: {note}")
    say(f"Wrote {output}")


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
