# SPDX-License-Identifier: GPL-2.0-only
"""Finding the program that a file describes, or that a table was measured on, for Xen to run."""

import contextlib
import os
import stat
from pathlib import Path

from dna_core.console import say
from dna_core.errors import DnaError, shortened
from dna_experiments.spec import Command, ProgramSettings
from dna_tables.table import Table
from dna_targets.xen import Record
from dna_workloads import catalogue
from dna_workloads.program import Program


def _recipe_of(table: Table) -> Record:
    recipe = table.notes.get("program")
    return recipe if isinstance(recipe, dict) else {}


def _what_differs(then: Record, now: Record) -> str:
    """Only PARSEC's recipes have a digest for each part."""
    if changed := [key for key in ("loop", "env", "inputs") if then.get(key) != now.get(key)]:
        return f"setting of {' and '.join(changed)} differs from the one profiled"
    if "parsec" not in then.keys() & now.keys():
        return "binary, libraries or input differ from those profiled"
    match [part for part in ("binary", "input") if then.get(part) != now[part]]:
        case [part]:
            return f"{part} differs from the one profiled"
        case parts:
            return f"{' and '.join(parts) or 'libraries'} differ from those profiled"


def _is_private(path: Path) -> bool:
    parts = (*path.parts, *Path(os.path.realpath(path)).parts)
    is_hidden = any(part.startswith(".") and part != ".." for part in parts)
    return is_hidden or not path.stat().st_mode & stat.S_IROTH


def _refuse_secrets(table: Table, program: Program) -> None:
    """A table from someone else must not be able to copy our private files or variables to a host.

    They are allowed only if the table's digest shows that its author had the same contents.
    """
    files, variables = list[bytes | Path](), list[str]()
    if "command" in program.recipe and table.notes.get("digest") != program.digest():
        files += program.files.values()
    if table.notes["program"].get("supplies") != program.dependencies.record():
        files += program.dependencies.contents().values()
        variables += (f"${name}" for name in program.dependencies.variables)
    if asked := [*variables, *(f for f in files if isinstance(f, Path) and _is_private(f))]:
        raise DnaError(
            f"table {table.name} asks for {shortened(asked[0])}, which may be private, and was not "
            "profiled with what this machine has. Profile it again, or if you trust the command "
            "that dna show prints, give it under [programs] in the experiment"
        )


def written_program(
    name: str,
    command: str,
    settings: ProgramSettings,
    base_folder: Path,
    own_programs: Path,
    table: Table | None = None,
) -> Program:
    """A program as an experiment or scenario file gives it. `table` is its own, if it has one."""
    loop = bool(table and _recipe_of(table).get("loop")) if settings.loop is None else settings.loop
    try:
        with contextlib.chdir(base_folder):
            return catalogue.resolve(
                command,
                own_programs,
                [*map(Path, settings.files)],
                name,
                loop=loop,
                inputs=settings.inputs,
                env=settings.env,
                stdin=settings.stdin,
            )
    except DnaError as error:
        raise DnaError(f"program {name}: {error}") from error


def program_of(
    table: Table, command: Command | None, base_folder: Path, own_programs: Path
) -> Program:
    """`command` is the experiment's own for this table, and overrides the one that was profiled."""
    recipe = _recipe_of(table)
    is_as_profiled = command is None
    if command is None:
        program = catalogue.from_recipe(table.name, recipe, own_programs)
        _refuse_secrets(table, program)
    else:
        program = written_program(
            table.name, command.command, command, base_folder, own_programs, table
        )
    digest = table.notes.get("digest")
    if digest not in (None, program.digest()):
        say(f"warning: {table.name}'s {_what_differs(recipe, program.recipe)}")
    elif digest is None and is_as_profiled and "command" in recipe:
        say(f"warning: {table.name} has no digest of its files, which dna show lists")
    elif is_as_profiled and recipe.get("supplies") not in (None, program.dependencies.record()):
        say(f"warning: {table.name}'s helpers, input or variables differ from those profiled")
    return program
