# SPDX-License-Identifier: GPL-2.0-only
"""Arguments and options that several commands take."""

from pathlib import Path

import click

from dna_allocator import native

SOURCE = click.Path(exists=True, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
GRID_SIZE = click.IntRange(1, native.MAX_WAYS)

to_folder = click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to fill. Work already there is kept and resumed.",
)
to_table = click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The table to write.",
)
on_target = click.option(
    "--target",
    type=click.Choice(["emulator"]),
    default="emulator",
    expose_value=False,
    help="Where to run.",
)
with_workers = click.option(
    "--workers", type=click.IntRange(1, 256), help="How many of this machine's cores to use."
)
