# SPDX-License-Identifier: GPL-2.0-only
"""A command together with the files that it needs in a guest."""

import hashlib
import os
import re
import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dna_core.errors import DnaError, shortened
from dna_core.names import check_name, name_from
from dna_workloads import ramdisk, shell_text
from dna_workloads.dependencies import MAX_BYTES, Dependencies, is_guests_own

# The emulator's dom0 has room for little more, and a guest holds it both packed and unpacked.
MAX_GUEST_BYTES = 110 << 20
MAX_COMMAND_BYTES = (1 << 16) - 1
MAX_INPUTS = 256


@dataclass(frozen=True)
class Program:
    name: str
    argv: tuple[str, ...]
    cwd: str
    files: ramdisk.Files
    recipe: dict[str, Any]
    """How to make this program again. Profiles and tables keep it."""
    folders: tuple[str, ...] = ()
    """Folders that it needs even if they are empty."""
    dependencies: Dependencies = field(default_factory=Dependencies)
    """What trial runs found that it needs. `digest` leaves these out, as they have their own."""
    needs_trial: bool = False
    """Only a trial run can tell whether it has all that it needs."""
    is_sealed: bool = False
    """It comes from a table, which anyone may have written, so a trial adds nothing to it."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Variables with values of their own, which do not come from our environment."""
    is_loop: bool = False
    """It starts once, and a job lasts from its waking to its next wait. The first is its set-up."""
    inputs: tuple[str, ...] = ()
    """Paths among its `files`. Job number j takes input j modulo their count."""

    def for_each_input(self) -> list["Program"]:
        """A program for each input, that always takes that one. Without inputs, it is this one."""
        plain = replace(self, inputs=())
        if shell_text.names_input(self.argv):
            found = [replace(plain, argv=shell_text.with_input(self.argv, p)) for p in self.inputs]
        else:
            needed = (replace(self.dependencies, stdin=path) for path in self.inputs)
            found = [replace(plain, dependencies=each) for each in needed]
        return found or [self]

    def all_files(self) -> dict[str, bytes | Path]:
        return {**self.dependencies.contents(), **self.files}

    def digest(self) -> str:
        """A digest of the command and its files. A table's phases hold only for those."""
        digest = hashlib.sha256("\0".join(self.argv).encode(errors="surrogateescape"))
        for path in sorted(self.files):
            digest.update(hashlib.sha256(ramdisk.content(self.files[path])).digest())
        if self.env or self.is_loop or self.inputs:
            digest.update(ascii((sorted(self.env.items()), self.is_loop, self.inputs)).encode())
        return digest.hexdigest()


NOTHING = Program("do+nothing", ("true",), "/tmp", {}, {})
"""A job that ends at once. List it first, so that a user's program of this name replaces it."""


def find_executable(command: str) -> Path:
    found = shutil.which(command)
    if found is None:
        raise DnaError(f"{command} is not an executable file here, or on PATH")
    return Path(os.path.abspath(found))


def with_what_it_loads(executable: Path, may_lack: bool = False) -> dict[str, Path]:
    """Its libraries, or a script's interpreter and that one's libraries."""
    files = {str(executable): executable}
    with executable.open("rb") as file:
        first_line = file.readline(256)
    if first_line.startswith(b"#!"):
        interpreter, *rest = os.fsdecode(first_line[2:]).split() or ["sh"]
        commands = [interpreter, *(rest[-1:] if interpreter.endswith("/env") else [])]
        files |= {str(path): path for path in map(find_executable, commands)}
    for path in list(files.values()):
        files |= ramdisk.libraries(path, may_lack=may_lack)
    return files


def from_command(
    argv: Sequence[str],
    cwd: Path,
    extra: Iterable[Path] = (),
    name: str | None = None,
    env: Collection[str] = (),
) -> Program:
    """A user's command. The guest gets it, and any files that it names, at the same paths.

    `env` names the variables that it will be given.
    """
    executable = find_executable(str(cwd / argv[0]) if "/" in argv[0] else argv[0])
    wanted = [Path(os.path.abspath(cwd / path)) for path in extra]
    for path in wanted:
        if not path.exists():
            raise DnaError(f"{path}, which the program needs, does not exist")
    named = (os.path.abspath(cwd / part) for word in argv[1:] for part in {word, *word.split("=")})
    wanted += [Path(p) for p in named if os.path.isfile(p) and not is_guests_own(p)]

    # The trial run finds the libraries in such a folder, so nothing from it is loaded here.
    files = with_what_it_loads(executable, may_lack="LD_LIBRARY_PATH" in env)
    size = 0
    for path in wanted:
        for file in filter(Path.is_file, path.rglob("*") if path.is_dir() else [path]):
            if is_guests_own(file):
                continue
            files[str(file)] = file
            size += file.stat().st_size
            if size > MAX_BYTES:
                raise DnaError(f"with {file}, the program's files pass the limit of 100 MiB")

    command = (str(executable), *argv[1:])
    recipe = {"command": list(command), "cwd": str(cwd), "files": sorted(set(map(str, wanted)))}
    name = check_name(name or name_from(executable.name))
    return Program(name, command, str(cwd), files, recipe, needs_trial=True)


def checked_inputs(paths: Iterable[str | Path]) -> tuple[str, ...]:
    """Their absolute paths, which are the same in the guest."""
    inputs = tuple(os.path.abspath(path) for path in paths)
    if len(inputs) > MAX_INPUTS:
        raise DnaError(f"a program may have {MAX_INPUTS} inputs, and this has {len(inputs)}")
    for path in inputs:
        if not os.path.exists(path):
            raise DnaError(f"the input {shortened(path)} does not exist")
        if not os.path.isfile(path) or is_guests_own(path):
            raise DnaError(f"the input {shortened(path)} must be a plain file")
    return inputs


def with_settings(
    program: Program, env: Mapping[str, str], loop: bool, inputs: Sequence[str]
) -> Program:
    """Its recipe gains only the settings that are in use. The inputs must be among its files."""
    for name, value in env.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise DnaError(
                f"{shortened(name)!r} cannot be a variable's name: use letters, digits and _, "
                "and no digit first"
            )
        if "\0" in value:
            raise DnaError(f"the value of {shortened(name)} cannot hold a NUL character")
    if loop and inputs:
        raise DnaError(
            f"{program.name} is a loop, which starts only once, so it cannot take a list of inputs"
        )
    settings = {"env": dict(env), "loop": loop, "inputs": list(inputs)}
    recipe = program.recipe | {key: value for key, value in settings.items() if value}
    env = {**program.env, **env}
    return replace(program, recipe=recipe, env=env, is_loop=loop, inputs=tuple(inputs))


def size_of(programs: Iterable[Program]) -> int:
    """The bytes of their files, counting once those that they share."""
    files = {path: each for program in programs for path, each in program.all_files().items()}
    return sum(len(f) if isinstance(f, bytes) else f.stat().st_size for f in files.values())


def _runner_file(program: Program) -> bytes:
    """What tells `dna-runner --serve` how to start a program that has no list of inputs."""
    stdin, environment = program.dependencies.stdin, program.dependencies.environment(program.env)
    words = [program.cwd, *["@loop"] * program.is_loop, *[f"<{stdin}"] * bool(stdin)]
    words += [*(f"+{name}={value}" for name, value in environment.items()), *program.argv]
    data = os.fsencode("".join(f"{word}\0" for word in words))
    if len(data) > MAX_COMMAND_BYTES:
        raise DnaError(f"{program.name}'s command and environment pass the limit of 64 KiB")
    return data


def guest_archive(programs: Iterable[Program]) -> bytes:
    """What `dna-runner --serve /programs` needs in order to run these."""
    files: dict[str, bytes | Path] = {}
    folders, names = ["/programs"], list[str]()
    by_name = {program.name: program for program in programs}
    for program in by_name.values():
        dependencies, own = program.dependencies, program.all_files()
        files |= own
        for number, each in enumerate(program.for_each_input()):
            path = f"/programs/{program.name}" + f"/{number}" * bool(program.inputs)
            files[path] = _runner_file(each)
        folders += [program.cwd, *program.folders, *dependencies.folders]
        names += dependencies.names
        # Only the linker's cache knows of libraries outside its built-in folders.
        if any(".so" in p and not p.startswith(("/lib", "/usr/lib/x86")) for p in own):
            files[ramdisk.LINKER_CACHE] = Path(ramdisk.LINKER_CACHE)
    archive = ramdisk.archive(files, tuple(folders), tuple(names))
    if len(archive) > MAX_GUEST_BYTES:
        largest = max(by_name.values(), key=lambda program: size_of([program]))
        raise DnaError(
            f"the programs' files come to {len(archive) >> 20} MiB, and one guest holds "
            f"{MAX_GUEST_BYTES >> 20} MiB: use fewer or smaller programs. The largest is "
            f"{largest.name}, which has {size_of([largest]) >> 20} MiB with its libraries"
        )
    return archive
