# SPDX-License-Identifier: GPL-2.0-only
"""The dna commands that make tables and show them."""

import re
from dataclasses import replace
from pathlib import Path

import click

import dna_phasegen
from dna_cli.options import FILE, NEW_FILE, SOURCE, to_table, with_dask, with_workers
from dna_cli.show import cells_csv, describe, memory_csv, phases_csv, wcet_csv
from dna_core.console import say
from dna_core.errors import DnaError
from dna_phasegen.phases import DEFAULT_MERGE
from dna_tables.config import Config, config_text
from dna_tables.table import TABLE


def _note(message: str) -> None:
    say(f"note: {message}")


def _parse_grid(_ctx: click.Context, _option: click.Parameter, text: str | None) -> Config | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"(\d{1,3}) ?[xX] ?(\d{1,3})", text)):
        raise click.BadParameter(f"{text!r} is not WAYSxBANDWIDTH, such as 20x20")
    return int(found[1]), int(found[2])


with_name = click.option("--name", help="For the table. The default is the source's.")
with_origin = click.option("--origin", help="Where and on what it was measured, for dna show.")
with_grid = click.option(
    "--grid",
    metavar="WAYSxBANDWIDTH",
    callback=_parse_grid,
    help="Extend the table to a host's whole grid. The default is the largest measured.",
)
with_verbose = click.option(
    "-v", "--verbose", is_flag=True, help="List everything that is dropped, repaired or filled in."
)


def _refuse_input_as_output(output: Path, source: Path) -> None:
    """A mistake in -o must not overwrite a measurement."""
    if output.exists() and output.samefile(source):
        raise DnaError(f"{output} is the input: choose another name")
    if output.exists() and output.suffix != ".dna" and source.resolve() in output.resolve().parents:
        raise DnaError(f"{output} is part of the input: choose another name")


def _write(table: dna_phasegen.Table, origin: str | None, output: Path) -> None:
    if origin:
        table.notes["origin"] = origin
    dna_phasegen.write_table(table, output)
    grid = config_text(table.grid)
    say(f"Wrote {output}: {table.phase_count} phases in a grid of {grid}")


@click.command()
@click.argument("source", type=SOURCE)
@click.option(
    "--method",
    type=click.Choice(list(DEFAULT_MERGE), case_sensitive=False),
    default="segment",
    help="Cut the typical run where its rate changes, or fit Gaussian mixtures as in the paper.",
)
@click.option(
    "--merge",
    metavar="PERCENT",
    type=float,
    help="Join neighbouring phases whose rates are this close.  [default: 5, and 0 for paper]",
)
@click.option("--seed", default=0, type=click.IntRange(0, 2**32 - 1), help="For the clustering.")
@click.option("--keep-idle", is_flag=True, help="Do not cut idle heads and tails.")
@click.option("--keep-outliers", is_flag=True, help="Do not drop outlying runs.")
@click.option("--partial", is_flag=True, help="Accept a sweep that has not finished.")
@with_grid
@with_name
@with_origin
@with_workers
@with_dask
@with_verbose
@to_table
def phases(
    source: Path,
    method: str,
    merge: float | None,
    seed: int,
    keep_idle: bool,
    keep_outliers: bool,
    partial: bool,
    grid: Config | None,
    name: str | None,
    origin: str | None,
    workers: int | None,
    dask: str | None,
    verbose: bool,
    output: Path,
) -> None:
    """Make a phase table from measured windows.

    SOURCE is a folder from `dna profile`, or a file or folder of any of these:

    \b
    - CSV with the columns ns,instructions,references,misses, and
      ways,bandwidth,run if it holds a whole sweep
    - the output of `perf stat -I 5`, as plain text or with -x or -j
    - the output of `xl dna-samples`, for one task
    - the DNA authors' Xen logs

    Other files get their configuration from their paths, as in w3-b5-run1.txt,
    ways=3/bandwidth=5/1.txt or MASK_MBPS/1.txt.
    """
    options = dna_phasegen.Options(method, merge, seed, keep_idle, keep_outliers)
    _refuse_input_as_output(output, source)
    TABLE.check(output)
    measurements = dna_phasegen.read_measurements(source, partial)
    measurements = replace(measurements, name=name or measurements.name)
    table = dna_phasegen.make_table(
        measurements, options, grid=grid, workers=workers, dask=dask, report=_note, verbose=verbose
    )
    _write(table, origin, output)

    match measurements.platform:
        case {"ways": int(ways), "bandwidth": int(bandwidth)}:
            if (ways, bandwidth) not in table.cells:
                _note(f"its host will load the table only with --grid {ways}x{bandwidth}")


@click.command("import")
@click.argument("source", metavar="DIR_OR_CSV", type=SOURCE)
@click.option(
    "--rate-unit",
    type=click.Choice(["s", "ms"]),
    help="Rates are instructions per this. The default is s for CSV; a folder's is inferred.",
)
@click.option("--verbatim", is_flag=True, help="Keep a folder's idle phases and late ends.")
@with_grid
@with_name
@with_origin
@with_verbose
@to_table
def import_(
    source: Path,
    rate_unit: str | None,
    verbatim: bool,
    grid: Config | None,
    name: str | None,
    origin: str | None,
    verbose: bool,
    output: Path,
) -> None:
    """Make a table from the DNA authors' phase folders, or from CSV as `show --csv` prints."""
    _refuse_input_as_output(output, source)
    TABLE.check(output)
    table = dna_phasegen.import_table(
        source, _note, name, rate_unit, verbatim=verbatim, grid=grid, verbose=verbose
    )
    _write(table, origin, output)


@click.command()
@click.argument("table", type=FILE)
@click.option("--every", metavar="MS", default=8.0, help="How far apart, in a run with everything.")
@to_table
def align(table: Path, every: float, output: Path) -> None:
    """Give all configurations the same phase boundaries, so that DNA has less to do."""
    _refuse_input_as_output(output, table)
    given = dna_phasegen.read_table(table)
    _write(dna_phasegen.align(given, every), None, output)
    say(f"{table} has {given.phase_count}")


@click.command()
@click.argument("table", type=FILE)
@click.option("--csv", is_flag=True, help="Every phase: ways,bandwidth,first,last,rate.")
@click.option(
    "--memory", is_flag=True, help="Every phase: ways,bandwidth,first,last,misses,lines,throttled."
)
@click.option("--wcet", is_flag=True, help="Every worst time: ways,bandwidth,ms.")
@click.option("--cells", is_flag=True, help="Every configuration, and whether it was measured.")
@click.option(
    "--plot", type=NEW_FILE, help="Draw its phases, clusters and run times, as .png, .pdf or .svg."
)
def show(table: Path, csv: bool, memory: bool, wcet: bool, cells: bool, plot: Path | None) -> None:
    """Summarise a table, print it or draw it."""
    if csv + memory + wcet + cells + bool(plot) > 1:
        raise click.UsageError("choose one of --csv, --memory, --wcet, --cells and --plot")
    if plot:
        _refuse_input_as_output(plot, table)
        dna_phasegen.plot(dna_phasegen.read_table(table), plot)
        say(f"Wrote {plot}")
        return
    asked = {phases_csv: csv, memory_csv: memory, wcet_csv: wcet, cells_csv: cells}
    render = next((each for each, is_asked in asked.items() if is_asked), describe)
    click.echo(render(dna_phasegen.read_table(table)), nl=False)
