# SPDX-License-Identifier: GPL-2.0-only
"""The dna commands that run experiments.

They import the engine and the reports only when they run, because pydantic, SciPy and Matplotlib
would add a second to the start of every other command.
"""

import itertools
import re
from dataclasses import replace
from importlib import resources
from pathlib import Path

import click
from click.core import ParameterSource

from dna_cli import options
from dna_cli.options import FILE, NEW_FOLDER
from dna_core.console import say
from dna_core.files import write_missing
from dna_targets.target import EMULATOR, SIM, Targets
from dna_workloads.kernel import Kernel

_with_overrides = click.option(
    "--set",
    "overrides",
    metavar="KEY=VALUE",
    multiple=True,
    help="Change a key of the file, as in 'parameters.pace.urgency=[1,3]'. May be repeated.",
)


@click.command()
@click.argument("folder", metavar="DIR", type=NEW_FOLDER)
def example(folder: Path) -> None:
    """Copy the example experiments and the shipped tables into DIR."""
    files = {
        folder / each.name: each.read_bytes()
        for package in ("dna_examples", "dna_shipped")
        for each in resources.files(package).iterdir()
        if each.name.endswith((".toml", ".sh", ".dna", ".py")) and each.name != "__init__.py"
    }
    for path in (path for path in files if path.suffix == ".toml"):
        files[path] = re.sub(rb"\.\./\.\./workloads/tables/|scripts/examples/", b"", files[path])
    write_missing(files)
    say(f"Wrote {len(files)} files. Next: dna run {folder / 'paper.toml'} -o results")


@click.command()
@click.argument("experiment", metavar="EXPERIMENT.toml", type=FILE)
@_with_overrides
@options.on_target(SIM)
@click.option("--timeline", is_flag=True, help="Log and draw the first task set's decisions.")
@options.with_kernel
@options.to_folder
def run(
    experiment: Path,
    overrides: tuple[str, ...],
    targets: Targets,
    timeline: bool,
    kernel: Kernel | None,
    output: Path,
) -> None:
    """Run an experiment's task sets under each policy, and write jobs.csv and the report.

    Only the runs that the output folder lacks are made.

    One with scenarios, or with a program that has no table, needs Xen. Its default target is
    therefore the emulator.
    """
    from dna_experiments.plan import ExperimentPlan, read_plan
    from dna_experiments.results import layout_of
    from dna_experiments.runner import run_plan
    from dna_report.report import check_report, write_report

    plan = read_plan(experiment, overrides)
    source = click.get_current_context().get_parameter_source("targets")
    needs_xen = not isinstance(plan, ExperimentPlan) or plan.file.unprofiled
    if source == ParameterSource.DEFAULT and needs_xen:
        targets = replace(targets, names=(EMULATOR,))
    swept = {key for variant in plan.variants.values() for key in variant.swept}
    check_report(output, layout_of(plan.file), timeline, swept)
    results = run_plan(plan, experiment.parent, output, targets, timeline, kernel)
    click.echo(write_report(results, output))
    click.echo(f"Every job: {output / 'jobs.csv'}")


@click.command()
@click.argument("experiment", metavar="EXPERIMENT.toml", type=FILE)
@_with_overrides
def check(experiment: Path, overrides: tuple[str, ...]) -> None:
    """Say whether each task set is schedulable under each policy, without running it on Xen.

    The exit status is 0 if all of them pass the static test, 3 if not, and 1 for a mistake in
    the file.
    """
    from dna_experiments import schedulability
    from dna_experiments.experiment_file import read_experiment
    from dna_experiments.plan import ExperimentPlan, read_tables

    file = read_experiment(experiment, overrides)
    plan, answers = ExperimentPlan(file, read_tables(file, experiment.parent)), set()
    checker = schedulability.Checker(plan)
    for name, lack in checker.lacks.items():
        say(
            f"warning: table {name} {lack}, so no set with it can be called schedulable. "
            "Profile it again, with --adaptive --runs 3"
        )
    plan.taskset(plan.utilizations[0], 0)  # Mistakes in written tasks come before any output.
    width = max(7, *map(len, plan.variants)) + 1
    click.echo(f"{'utilization':12}{'taskset':8}{'policy':{width}}{'verdict':15}reason")
    for (utilization, number), runs in itertools.groupby(plan.runs, lambda run: run[1:]):
        for spec in plan.specs(list(runs)):
            answer, reason = checker.check(spec)
            click.echo(
                f"{utilization:<12g}{number:<8}{spec.run.variant:{width}}{answer:15}{reason}"
            )
            answers.add(answer)
    click.echo(f"\n{schedulability.LEGEND}")
    if answers != {schedulability.SCHEDULABLE}:
        raise click.exceptions.Exit(3)
