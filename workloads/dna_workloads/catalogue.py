# SPDX-License-Identifier: GPL-2.0-only
"""The programs that we ship or name, and making a program from a user's words or from a recipe."""

import os
import random
import shlex
import shutil
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dna_core.errors import DnaError
from dna_core.names import check_name, name_from
from dna_workloads import generated, parsec, ramdisk, shell_text
from dna_workloads.dependencies import Dependencies, input_file
from dna_workloads.program import (
    Program,
    checked_inputs,
    find_executable,
    from_command,
    with_settings,
)


@dataclass(frozen=True)
class Entry:
    command: str
    """An argument "input" names the generated file."""
    make_input: Callable[[], bytes] | None = None
    ours: bool = False
    is_loop: bool = False
    unused: tuple[str, ...] = ()
    """Libraries that it is linked with and never calls. The guest gets empty ones instead."""


CATALOGUE = {
    "controller": Entry("controller", ours=True),
    "stream-filter": Entry(
        "stream-filter input", lambda: random.Random(1).randbytes(10 << 20), ours=True
    ),
    "cache-bench": Entry("cache-bench 2048 50", ours=True),
    "cache-bomb": Entry("cache-bomb 10240 2", ours=True),
    "xz": Entry("xz -T1 -3 -c input", lambda: generated.log_lines(2000)),
    "sort": Entry("sort --parallel=1 -S 16M input", lambda: generated.log_lines(53000)),
    "sqlite3": Entry("sqlite3 -init input :memory: .quit", generated.queries),
}
"""The programs that come with tables."""
BUILT_IN = CATALOGUE | {
    "vpxdec": Entry("vpxdec --threads=1 --noblit input", generated.clip),
    "player": Entry("player", ours=True),
    "paced-reads": Entry("paced-reads", ours=True),
    "control-loop": Entry("control-loop", ours=True, is_loop=True),
    "frame-loop": Entry("frame-loop", ours=True, is_loop=True),
    "zstd-log": Entry(
        "zstd --single-thread --no-asyncio -9 -c input", lambda: generated.log_lines(8000)
    ),
    "awk-log": Entry("mawk {seen[$3]++} input", lambda: generated.log_lines(30000)),
    "bzip2-log": Entry("bzip2 -9 -c input", lambda: generated.log_lines(4000)),
    # With FFmpeg's readers of other formats it would load over 160 MiB of libraries in each job.
    "x264": Entry(
        "x264 --quiet --threads 1 --preset veryfast --demuxer y4m -o /dev/null input",
        lambda: generated.raw_video(352, 288, 4),
        unused=("libavcodec", "libavformat", "libavutil", "libffms2", "libswscale"),
    ),
    "vips": Entry(
        "vips --vips-concurrency=1 im_benchmark input output.v",
        lambda: generated.lab_image(320, 320),
    ),
}


def from_catalogue(name: str, own_programs: Path) -> Program:
    entry = BUILT_IN[name]
    command, *arguments = entry.command.split()
    executable = own_programs / command if entry.ours else find_executable(command)
    cwd = f"/opt/{name}"
    files: dict[str, bytes | Path] = {f"{cwd}/{command}": executable}
    if entry.unused:
        files |= ramdisk.libraries_without(executable, entry.unused, cwd)
    else:
        files |= ramdisk.libraries(executable)
    if entry.make_input:
        files[f"{cwd}/input"] = entry.make_input()
    env = {"LD_LIBRARY_PATH": cwd} if entry.unused else {}
    program = Program(name, (f"./{command}", *arguments), cwd, files, {"catalogue": name}, env=env)
    return with_settings(program, {}, entry.is_loop, ())


def _without_trial_if_ours(program: Program, own_programs: Path) -> Program:
    """Our own programs need no trial run, since they open only the files in their arguments."""
    return replace(program, needs_trial=Path(program.argv[0]).parent != own_programs)


def _from_text(
    text: str, own_programs: Path, extra: Iterable[Path], name: str | None, env: Collection[str]
) -> Program:
    """A command line."""
    try:
        is_path = os.path.isfile(text) and "/" in text
        shell = None if is_path else shell_text.shell_for(text, env)
        argv = [text] if is_path else [shell, "-c", text] if shell else shlex.split(text)
    except ValueError as error:
        raise DnaError(f"cannot read the command {text!r}: {error}") from error
    if shell:
        name = name or name_from(shell_text.first_program(text))
    if not argv:
        raise DnaError("the command is empty")
    if argv[0].partition("/")[0] in parsec.SUITES and not os.path.exists(argv[0]):
        raise DnaError(
            f"{text!r} is not one of these, which take no arguments: {', '.join(parsec.BENCHMARKS)}"
        )
    is_loop = False
    if (entry := BUILT_IN.get(argv[0])) and entry.ours:
        argv[0], is_loop = str(own_programs / argv[0]), entry.is_loop
    try:
        program = from_command(argv, Path.cwd(), extra, name, env)
    except DnaError as error:
        if len(argv) > 1 or shutil.which(argv[0]):
            raise
        raise DnaError(
            f"{error}. The built-in programs are {', '.join(BUILT_IN)}, "
            "and PARSEC's are named like parsec/canneal and splash2x/fft"
        ) from error
    return _without_trial_if_ours(replace(program, is_loop=is_loop), own_programs)


def resolve(
    text: str,
    own_programs: Path,
    extra: Sequence[Path] = (),
    name: str | None = None,
    *,
    loop: bool = False,
    inputs: Iterable[str | Path] = (),
    env: Mapping[str, str] | None = None,
    stdin: str | Path | None = None,
) -> Program:
    """A name from the catalogue or from PARSEC, or else a command line.

    A built-in program has its own input, so a name such as sort is a command if it is given one.
    """
    if "\0" in "".join(map(str, (text, *extra, stdin))):
        raise DnaError("a command or a path cannot hold a NUL character")
    env, paths = env or {}, checked_inputs(inputs)
    if text in parsec.BENCHMARKS:
        if extra or paths or stdin:
            raise DnaError(f"{text} takes its files from PARSECDIR, and no others")
        program = parsec.from_installation(text)
    elif text in BUILT_IN and not (paths or stdin):
        program = from_catalogue(text, own_programs)
    else:
        program = _from_text(text, own_programs, [*extra, *map(Path, paths)], name, env)
    if loop and "cwd" not in program.recipe and not program.is_loop:
        raise DnaError(f"{text} ends after one job, so it cannot run as a loop")
    if stdin and paths and not shell_text.names_input(program.argv):
        raise DnaError(
            "the command has no {input}, so each of its inputs is its standard input in turn, "
            f"and {stdin} cannot be that too"
        )
    dependencies = Dependencies(stdin=input_file(stdin) if stdin else "")
    program = replace(program, name=check_name(name or program.name), dependencies=dependencies)
    return with_settings(program, env, loop or program.is_loop, paths)


def _require_words(name: str, words: Iterable[object]) -> None:
    if not all(type(word) is str and "\0" not in word for word in words):
        raise DnaError(f"the command in the notes of table {name} is damaged")


def _without_dependencies(name: str, recipe: Mapping[str, Any], own_programs: Path) -> Program:
    match {"env": {}, "loop": False, "inputs": [], **recipe}:
        case {"env": dict(env), "loop": bool(loop), "inputs": list(inputs)}:
            _require_words(name, (*env, *env.values(), *inputs))
        case _:
            raise DnaError(f"the command in the notes of table {name} is damaged")
    match recipe:
        case {"catalogue": str(known)} if known in BUILT_IN:
            return resolve(known, own_programs, name=name, env=env)
        case {"parsec": str(known)} if known in parsec.BENCHMARKS:
            return resolve(known, own_programs, name=name, env=env)
        case {"command": [_, *_] as argv, "cwd": str(cwd), "files": list(files)}:
            _require_words(name, (*argv, cwd, *files))
            paths = checked_inputs(inputs)
            program = from_command(argv, Path(cwd), map(Path, (*files, *paths)), name, env)
            return with_settings(_without_trial_if_ours(program, own_programs), env, loop, paths)
    raise DnaError(
        f"table {name} does not say how to run its program, as is usual for imported tables. "
        "Give its command under [programs] in the experiment"
    )


def from_recipe(name: str, recipe: Mapping[str, Any], own_programs: Path) -> Program:
    """Make a table's program again. Its recipe has "supplies" if it passed a trial run then."""
    program = _without_dependencies(name, recipe, own_programs)
    program = replace(program, is_sealed=True)
    if "supplies" not in recipe:
        return replace(program, dependencies=Dependencies(stdin=os.devnull * program.needs_trial))
    return replace(
        program, dependencies=Dependencies.from_record(recipe["supplies"]), needs_trial=False
    )
