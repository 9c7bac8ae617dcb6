# SPDX-License-Identifier: GPL-2.0-only
"""`dna explain`. It imports the reports only when it runs, so that other commands start quickly."""

import json
from pathlib import Path

import click

from dna_cli.options import FOLDER, NEW_FILE, output_option
from dna_core.console import say
from dna_core.errors import DnaError, shortened
from dna_tables.table import printable


@click.command()
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.option("--policy", "--scenario", "variant", help="Only its runs.")
@click.option("--utilization", type=float, help="Only the task sets at this one.")
@click.option("--taskset", type=int, help="Only the task set with this number, from 0.")
@click.option("--task", help="Only this task: its number, or in a scenario its name.")
@click.option("--job", type=int, help="Explain this job of that task, late or not. From 0.")
@click.option(
    "--limit", default=5, type=click.IntRange(1), help="Misses to list for each policy or scenario."
)
@click.option("--json", "as_json", is_flag=True, help="Print the same facts as JSON.")
@output_option(type=NEW_FILE, required=False, help="Draw the job, as .png, .pdf or .svg.")
def explain(
    folder: Path,
    variant: str | None,
    utilization: float | None,
    taskset: int | None,
    task: str | None,
    job: int | None,
    limit: int,
    as_json: bool,
    output: Path | None,
) -> None:
    """List the jobs that missed their deadlines, or say where one job's time went.

    With --job, the run defaults to the first policy, utilisation and task set.
    """
    from dna_core.pictures import FORMATS
    from dna_experiments.results import read_results
    from dna_report.job_picture import draw_job
    from dna_report.job_text import describe_job
    from dna_report.misses import describe_misses, find_misses
    from dna_report.one_job import explain_job
    from dna_report.outputs import JOB_PICTURE

    if (job is None and output) or (job is not None and task is None):
        raise click.UsageError("name one job with both --task and --job")
    if output and output.suffix.lower()[1:] not in FORMATS:
        raise DnaError(f"{output} must end in .png, .pdf or .svg")
    results = read_results(folder)
    if task is None or job is None:
        facts = find_misses(results, results.matching(variant, utilization, taskset), task, limit)
        if task is not None and not any(each["jobs"] for each in facts["variants"].values()):
            raise DnaError(
                f"those runs have no job of a task {shortened(task)}. Give --task as the column "
                "task of jobs.csv has it, which is a number in an experiment"
            )
        text = describe_misses(results, facts)
    else:
        [run] = results.select([variant or results.planned[0].variant], utilization, taskset or 0)
        explained = explain_job(results, run, task, job)
        facts, text = explained.facts, describe_job(results, explained)
        if output:
            figure = draw_job(results, explained)
            JOB_PICTURE.write(output, JOB_PICTURE.render(figure, output.suffix.lower()[1:]))
    click.echo(json.dumps(facts) if as_json else "\n".join(map(printable, text.split("\n"))))
    if output:
        say(f"Wrote {output}")
