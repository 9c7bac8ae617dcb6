# SPDX-License-Identifier: GPL-2.0-only
"""The programs that we ship or name. Their inputs are generated, the same every time."""

import functools
import os
import random
import shlex
import subprocess
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from dna_core.errors import DnaError
from dna_core.names import check_name, name_from
from dna_workloads import parsec, ramdisk, shell_text
from dna_workloads.dependencies import Dependencies
from dna_workloads.program import Program, find_executable, from_command


def _log_lines(count: int) -> bytes:
    """Something like a sensor log: repetitive enough to compress, and unsorted."""
    draw = random.Random(1).random
    states = ("ok", "ok", "ok", "stale", "drift", "fault")
    return "".join(
        f"unit{int(draw() * 900) + 100} sensor={int(draw() * 64)} "
        f"value={int(draw() * 100000)} state={states[int(draw() * len(states))]} seq={number}\n"
        for number in range(count)
    ).encode()


def _queries() -> bytes:
    """Fill a table, index it in a scattered order, then probe the index."""
    return b"""
CREATE TABLE reading(id INTEGER PRIMARY KEY, sensor INTEGER, note TEXT);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000)
INSERT INTO reading SELECT i, i * 7919 % 3001, zeroblob(500) FROM n;
CREATE INDEX by_sensor ON reading(sensor);
SELECT sum(length(a.note)) FROM reading a JOIN reading b ON a.sensor = b.id;
"""


@functools.cache
def _clip() -> bytes:
    """Four frames of 720p in VP8: a smooth picture that pans."""
    y, x = np.mgrid[:1080, :1280]
    frames = (128 + 60 * np.sin((x + 4 * n) / 90) * np.cos(y / 70) for n in range(4))
    # Without a negative --cpu-used, the encoder would adapt its output to this machine's load.
    options = "--codec=vp8 --ivf --rt --cpu-used=-4 --threads=1 --quiet -w 1280 -h 720 -o - -"
    return subprocess.run(
        [find_executable("vpxenc"), *options.split()],
        input=b"".join(frame.astype(np.uint8).tobytes() for frame in frames),
        capture_output=True,
        check=True,
    ).stdout


@dataclass(frozen=True)
class Entry:
    command: str
    """An argument "input" names the generated file."""
    make_input: Callable[[], bytes] | None = None
    ours: bool = False


CATALOGUE = {
    "controller": Entry("controller", ours=True),
    "stream-filter": Entry(
        "stream-filter input", lambda: random.Random(1).randbytes(10 << 20), ours=True
    ),
    "cache-bench": Entry("cache-bench 2048 50", ours=True),
    "cache-bomb": Entry("cache-bomb 10240 2", ours=True),
    "xz": Entry("xz -T1 -3 -c input", lambda: _log_lines(2000)),
    "sort": Entry("sort --parallel=1 -S 16M input", lambda: _log_lines(53000)),
    "sqlite3": Entry("sqlite3 -init input :memory: .quit", _queries),
}
"""The programs that come with tables."""
BUILT_IN = CATALOGUE | {
    "vpxdec": Entry("vpxdec --threads=1 --noblit input", _clip),
    "player": Entry("player", ours=True),
    "paced-reads": Entry("paced-reads", ours=True),
    "zstd-log": Entry("zstd --single-thread --no-asyncio -9 -c input", lambda: _log_lines(8000)),
    "awk-log": Entry("mawk {seen[$3]++} input", lambda: _log_lines(30000)),
    "bzip2-log": Entry("bzip2 -9 -c input", lambda: _log_lines(4000)),
}


def from_catalogue(name: str, own_programs: Path) -> Program:
    entry = BUILT_IN[name]
    command, *arguments = entry.command.split()
    executable = own_programs / command if entry.ours else find_executable(command)
    cwd = f"/opt/{name}"
    files: dict[str, bytes | Path] = {f"{cwd}/{command}": executable}
    files |= ramdisk.libraries(executable)
    if entry.make_input:
        files[f"{cwd}/input"] = entry.make_input()
    return Program(name, (f"./{command}", *arguments), cwd, files, {"catalogue": name})


def _without_trial_if_ours(program: Program, own_programs: Path) -> Program:
    """Our own programs need no trial run, since they open only the files in their arguments."""
    return replace(program, needs_trial=Path(program.argv[0]).parent != own_programs)


def resolve(
    text: str, own_programs: Path, extra: Iterable[Path] = (), name: str | None = None
) -> Program:
    """A name from the catalogue or from PARSEC, or else a command line."""
    if text in parsec.BENCHMARKS:
        if extra:
            raise DnaError(f"{text} takes its files from PARSECDIR, and no others")
        program = parsec.from_installation(text)
        return replace(program, name=check_name(name or program.name))
    if text in BUILT_IN:
        return replace(from_catalogue(text, own_programs), name=check_name(name or text))
    try:
        is_path = os.path.isfile(text) and "/" in text
        shell = None if is_path else shell_text.shell_for(text)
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
    if argv[0] in BUILT_IN and BUILT_IN[argv[0]].ours:
        argv[0] = str(own_programs / argv[0])
    try:
        return _without_trial_if_ours(from_command(argv, Path.cwd(), extra, name), own_programs)
    except DnaError as error:
        if len(argv) > 1:
            raise
        raise DnaError(
            f"{error}. The built-in programs are {', '.join(BUILT_IN)}, "
            "and PARSEC's are named like parsec/canneal and splash2x/fft"
        ) from error


def _without_dependencies(name: str, recipe: Mapping[str, Any], own_programs: Path) -> Program:
    match recipe:
        case {"catalogue": str(known)} if known in BUILT_IN:
            return resolve(known, own_programs, name=name)
        case {"parsec": str(known)} if known in parsec.BENCHMARKS:
            return resolve(known, own_programs, name=name)
        case {"command": [_, *_] as argv, "cwd": str(cwd), "files": list(files)}:
            if not all(type(word) is str and "\0" not in word for word in (*argv, cwd, *files)):
                raise DnaError(f"the command in the notes of table {name} is damaged")
            return _without_trial_if_ours(
                from_command(argv, Path(cwd), map(Path, files), name), own_programs
            )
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
