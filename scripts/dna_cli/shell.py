# SPDX-License-Identifier: GPL-2.0-only
"""`dna shell`: the emulator's dom0, ready for xl by hand."""

import math
import shlex
import sys
from collections.abc import Iterable, Sequence
from importlib import resources
from pathlib import Path

from dna_core.console import say
from dna_emulator import saved
from dna_emulator.build import Build
from dna_emulator.machine import Machine
from dna_emulator.models import Hardware
from dna_tables.table import Table, read_table
from dna_targets.emulated import EmulatedXen
from dna_targets.guest import Guest
from dna_workloads import catalogue, ramdisk
from dna_workloads.program import MAX_GUEST_BYTES, Program, guest_archive, size_of

CORES = 4
ONLY_WITH_A_TABLE = ("vips",)
"""Copying their libraries would make every shell slow to open."""
HEADER_BYTES = 2 << 20
"""Room for the names of the files in the guest's archive."""
VCAT_GUEST = Guest("linux", 3, 256, settings={"vcat": "partitions=8,max=12,flush-gap=1s"})
WELCOME = """
This is dom0 on the emulator. Pool dna has CPUs 1 to 4, and in it the domain guest
has vCPUs 0 to {last} and can run {programs}.
Try:

  xl dna-load {file}
  xl dna-bind -t {table} -p 200ms -c 1 guest 1
  xl dna-policy dna
  xl dna-release -d 1s -w
  xl dna-jobs

`xl help | grep -E 'dna|guard|vcat'` lists the commands, and `exit` ends the emulator.
"""
WELCOME_VCAT = """The domain linux has 8 cache partitions of its own, and may be given 12. Try:

  xl vcat-list
  xl console linux              # Ctrl-] comes back here
  vcat run 4 cache-bench 512    # it also has resctrl, pqos, rdmsr and wrmsr
"""
CAT_TOOLS = ("/usr/sbin/pqos", "/usr/sbin/rdmsr", "/usr/sbin/wrmsr")
PREPARE = """
    insmod /lib/modules/msr.ko; mkdir -p /var/lock /run/lock
    for cpu in /sys/devices/system/cpu/cpu[0-9]*; do echo "$cpu is ready"; done
"""
ON_CONSOLE = """while :; do PS1="linux# " setsid sh -c 'exec sh <>/dev/hvc0 >&0 2>&0'; done"""


def cat_tools(build: Build, start: str) -> bytes:
    """An archive with Debian's CAT tools and our cache programs, for a guest that runs `start`."""
    files: dict[str, bytes | Path] = {
        "/etc/start": (PREPARE + start).encode(),
        "/lib/modules/msr.ko": build.module("msr"),
    }
    for tool in (*map(Path, CAT_TOOLS), *build.programs.glob("cache-*")):
        files |= {f"/usr/bin/{tool.name}": tool, **ramdisk.libraries(tool)}
    return ramdisk.archive(files)


def guest_programs(tables: Iterable[Table], own_programs: Path) -> dict[str, Program]:
    """The programs of the tables, and the built-in ones that there is room for beside them."""
    programs = {
        table.name: catalogue.from_recipe(table.name, recipe, own_programs)
        for table in tables
        if (recipe := table.notes.get("program"))
    }
    for name in catalogue.BUILT_IN:
        if name not in (*programs, *ONLY_WITH_A_TABLE):
            program = catalogue.from_catalogue(name, own_programs)
            if size_of([*programs.values(), program]) <= MAX_GUEST_BYTES - HEADER_BYTES:
                programs[name] = program
            else:
                say(f"note: the guest has no room for {name}")
    return programs


def _run_script(machine: Machine, script: bytes) -> int:
    # Run it from a file, so that a command which reads standard input does not consume the script.
    command = 'cat >"$0" && cd && exec sh "$0" </dev/null'
    result = machine.run_for_bytes(["sh", "-c", command, "/tmp/script"], script, math.inf)
    sys.stdout.buffer.write(result.stdout)
    sys.stdout.buffer.flush()
    sys.stderr.buffer.write(result.stderr)
    return result.returncode


def _run_interactively(machine: Machine, welcome: str) -> int:
    machine.run_freely()
    command = 'exec <>/dev/hvc0 >&0 2>&0; echo "$0"; cd; PS1="dom0# " exec sh'
    return machine.run(["setsid", "sh", "-c", command, welcome], timeout=math.inf).returncode


def open_shell(
    build: Build, files: Sequence[Path], vcpus: int, vcat: bool, script: bytes | None
) -> int:
    """Returns the script's exit status, or the interactive shell's if there is no script.

    The files are copied to dom0.
    """
    if not any(path.suffix == ".dna" for path in files):
        files = [*files, *sorted(Path(str(resources.files("dna_shipped"))).glob("*.dna"))]
    tables = {path.name: read_table(path) for path in files if path.suffix == ".dna"}
    programs = guest_programs(tables.values(), build.programs)

    guest = Guest("guest", vcpus)
    guests = [VCAT_GUEST, guest] if vcat else [guest]
    xen = EmulatedXen(build, Hardware(), CORES, guests, interactive=script is None)
    with xen.machine as machine:
        saved.copy_in(machine, {f"/root/{path.name}": path for path in files})
        if vcat:
            xen.start_guest(VCAT_GUEST, cat_tools(build, ON_CONSOLE))
        xen.start_guest(guest, guest_archive(programs.values()))
        # A guest's console takes one reader, which should be the user.
        xen.run("killall", "xenconsole")
        if script is not None:
            return _run_script(machine, script)

        first = "controller.dna" if "controller.dna" in tables else next(iter(tables))
        example = {"file": shlex.quote(first), "table": tables[first].name}
        welcome = WELCOME.format(last=vcpus - 1, programs=", ".join(programs), **example)
        return _run_interactively(machine, welcome + f"\n{WELCOME_VCAT}" * vcat)
