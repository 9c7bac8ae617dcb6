# SPDX-License-Identifier: GPL-2.0-only
"""Giving a command what its trial run looked for, or saying why it cannot be run in a guest.

The command never runs on this machine, where it could change the user's files.
"""

import contextlib
import os
import re
import shutil
import signal
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote_to_bytes

from dna_core.errors import DnaError, shortened
from dna_workloads import ramdisk, shell_text
from dna_workloads.dependencies import GUEST_PATH, is_guests_own
from dna_workloads.program import Program, with_what_it_loads

Trial = dict[str, list[str]]
"""The lines of each kind in the report that workloads/guest/trace.h writes."""

MAX_SCRIPT_BYTES = 1 << 20
MAX_SIBLING_BYTES = 8 << 20
MAX_NAMES = 10_000
LINES_SHOWN = 6
LOOP_ENDED = "125"
"""The status that the runner gives a loop that exited with 0."""
_ABSENT = re.compile(r"no such file|not found|nonexistent|can(no|')t (open|cd)", re.IGNORECASE)
_IN_THE_IMAGE = re.compile(r"/init|/etc/(passwd|start|ld\.so\.\w+)|(/usr)?/bin/.*")
_MODULE = re.compile(r".*/lib(64)?/.*\.(pyc?|pm|pl|rb|lua|tcl|js|so)")
_FROM_A_SHELL = re.compile(r"\S+: (line )?\d+: ")


def read_trial(report: str) -> Trial:
    trial = defaultdict(list)
    for kind, text in re.findall(r"dna-trial: (\w+) (\S*)\r*\n", report):
        trial[kind].append(os.fsdecode(unquote_to_bytes(text)))
    return trial


def has_succeeded(trial: Trial) -> bool:
    return bool(trial["end"]) and trial["status"] == ["0"]


def threads_of(trial: Trial) -> int:
    """The most threads that one of its processes had."""
    return max(map(int, trial["threads"]), default=1)


def errors_of(trial: Trial) -> str:
    """The last lines that it wrote to standard error, each indented on a new line."""
    lines = "".join(trial["said"]).splitlines()[-LINES_SHOWN:]
    return "".join(f"\n    {shortened(line)}" for line in lines)


def _joined(old: Iterable[str], new: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({*old, *new}))


def with_variables(program: Program) -> Program:
    """Add the variables that its shell scripts name. A trial cannot see them being read."""
    is_shell = os.path.basename(program.argv[0]) in shell_text.SHELLS
    scripts = list(program.argv[1:]) if is_shell else []
    for path, source in program.all_files().items():
        if isinstance(source, Path) and source.stat().st_size <= MAX_SCRIPT_BYTES:
            text = os.fsdecode(source.read_bytes())
            is_named = is_shell and os.path.basename(path) in map(
                os.path.basename, program.argv[1:]
            )
            if is_named or path.endswith(".sh") or re.match(r"#!.*\b(ba|da|a|k|z)?sh\b", text):
                scripts.append(text)
    used = shell_text.variables("\n".join(scripts)) - program.env.keys()
    names = _joined(program.dependencies.variables, used)
    return replace(program, dependencies=replace(program.dependencies, variables=names))


def _is_readable(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK)


def _helpers(wanted: set[str], own_programs: Path) -> dict[str, str]:
    """Where our own PATH has each program that the guest's was searched for."""
    folders = [folder for folder in os.get_exec_path() if os.path.isabs(folder)]
    search = os.pathsep.join([*folders, str(own_programs)])
    names = {os.path.basename(path) for path in wanted}
    sought = (name for name in names if all(f"{each}/{name}" in wanted for each in GUEST_PATH))
    return {name: path for name in sought if (path := shutil.which(name, path=search))}


def _siblings(path: str, program: Program) -> list[str]:
    """An interpreter stops at the first module that it lacks, so bring a library's in one go."""
    folder, suffix = os.path.dirname(path), os.path.splitext(path)[1]
    if not _MODULE.fullmatch(path) or Path(folder).is_relative_to(program.cwd):
        return []
    alike = (name for name in program.dependencies.names if name.endswith(suffix))
    files = [name for name in alike if os.path.dirname(name) == folder and _is_readable(name)]
    return files if sum(map(os.path.getsize, files)) <= MAX_SIBLING_BYTES else []


def _with_libraries(path: str) -> list[str]:
    with open(path, "rb") as file:
        start = file.read(4)
    # If this machine lacks its libraries too, the next trial run shows whether that matters.
    with contextlib.suppress(DnaError):
        if start == b"\x7fELF" or (start[:2] == b"#!" and os.access(path, os.X_OK)):
            return [path, *map(str, with_what_it_loads(Path(path)).values())]
    return [path]


def _entries(folders: Iterable[str]) -> list[str]:
    entries = []
    for folder in folders:
        entries += [os.path.join(folder, name) for name in os.listdir(folder)]
        if len(entries) > MAX_NAMES:
            raise DnaError(
                f"the program lists {folder}, and a guest gets at most {MAX_NAMES:,} names at "
                "once: give it a smaller folder"
            )
    # An empty file must not replace one that the guest runs on.
    return [e for e in entries if not is_guests_own(e) and not _IN_THE_IMAGE.fullmatch(e)]


def with_dependencies(program: Program, trial: Trial, own_programs: Path) -> Program:
    """The program, with every file that its trial run could not find and this machine has."""
    old, present = program.dependencies, program.all_files()
    wanted = {p for p in (*trial["lacks"], *trial["busybox"]) if not is_guests_own(p)}
    helpers = _helpers(wanted, own_programs)
    wanted = (wanted - {f"/bin/{name}" for name in helpers}) | {*helpers.values()}
    wanted = {str(Path(p)) for p in wanted if os.path.exists(p)} - {ramdisk.LINKER_CACHE}

    files = {path for path in wanted if _is_readable(path)}
    files |= {each for path in files & {*old.names} for each in _siblings(path, program)}
    files = {each for path in files for each in _with_libraries(path)}
    files = {path for path in files if os.path.normpath(path) not in present}

    listed = {os.path.normpath(p) for p in trial["lists"] if not is_guests_own(p)}
    listed = {p for p in listed if os.path.isdir(p) and os.access(p, os.R_OK)} - {*old.listed}
    entries = _entries(sorted(listed))
    folders = {path for path in (*wanted, *entries) if os.path.isdir(path)}
    # The guest must have the folder that a path goes through before "..".
    folders |= {p[: up.start()] for p in wanted for up in re.finditer(r"(?<=.)/\.\.(/|$)", p)}

    beside = {os.path.dirname(path) for path in helpers.values()} - {*GUEST_PATH}
    order = dict.fromkeys(
        [*old.search, *map(os.path.normpath, os.get_exec_path()), *sorted(beside)]
    )
    new = replace(
        old,
        files=_joined(old.files, files),
        folders=_joined(old.folders, map(os.path.normpath, folders)),
        listed=_joined(old.listed, listed),
        names=_joined(old.names, (entry for entry in entries if os.path.isfile(entry))),
        search=tuple(folder for folder in order if folder in {*old.search, *beside}),
    )
    return with_variables(replace(program, dependencies=new))


def _hidden_failure(trial: Trial) -> str | None:
    """A missing path that made one of the job's processes fail, though the job exited with 0."""
    for line in "".join(trial["said"]).splitlines():
        if _ABSENT.search(line) and (trial["failure"] or _FROM_A_SHELL.match(line)):
            for path in trial["lacks"]:
                name = re.escape(os.path.basename(path.rstrip("/")))
                if re.search(rf"[\s/'\"`]{name}(?![\w.-])", line):
                    return path
    return None


def refusal(program: Program, trial: Trial) -> str | None:
    """Why the program cannot be measured even with all its dependencies, or None if it can."""
    for path in trial["lacks"]:
        is_special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
        if is_special and not is_guests_own(path):
            return f"uses {path}, a pipe, socket or device that no guest has: give it a plain file"
    if trial["status"] not in ([], ["0"]):
        memory = ", as when it outgrows the guest's memory" * (trial["status"] == ["137"])
        ended_early = program.is_loop and not trial["looped"]
        if ended_early and trial["status"] == [LOOP_ENDED]:
            return "is to run as a loop, and so must never exit, but it did"
        what = "is to run as a loop, but it ended" if ended_early else "failed in the guest"
        return f"{what} with exit status {trial['status'][0]}{memory}"
    if trial["crash"]:
        name = signal.Signals(int(trial["crash"][0])).name
        memory = ", as when it outgrows the guest's memory" * (name == "SIGKILL")
        return f"exits with status 0, but one of its processes was ended by {name}{memory}"
    if absent := _hidden_failure(trial):
        what = os.path.basename(absent) if os.path.dirname(absent) in GUEST_PATH else absent
        return (
            f"exits with status 0, but a part of it failed for want of {what}, which cannot be "
            "copied from this machine. Supply that, or send the error to /dev/null if it is meant"
        )
    if trial["moves"]:
        return (
            "moves itself to another CPU, where its work is not counted: leave its affinity alone, "
            "or use a guest kernel with CONFIG_SECCOMP_FILTER"
        )
    if gone := sorted({*map(os.path.normpath, trial["removed"])} & program.all_files().keys()):
        return (
            f"removes {gone[0]}, so its later jobs would not do the same work. "
            "Make it keep its input, as gzip -c or -k does"
        )
    return None
