# SPDX-License-Identifier: GPL-2.0-only
"""`dna shell`: the emulator's dom0, ready for xl by hand."""

import math
import shlex
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from dna_common.progress import say
from dna_emulator.build import Build
from dna_emulator.machine import Machine
from dna_phasegen.table import read_table
from dna_targets.xen import Xen
from dna_workloads import catalogue, ramdisk
from dna_workloads.program import guest_archive

CORES = 4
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
PREPARE = "insmod /lib/modules/msr.ko; mkdir -p /var/lock /run/lock\n"
ON_CONSOLE = """while :; do PS1="linux# " setsid sh -c 'exec sh <>/dev/hvc0 >&0 2>&0'; done"""


def cat_tools(build: Build, start: str) -> bytes:
    """For a guest that runs the script `start`: Debian's tools for CAT, and programs to try."""
    files: dict[str, bytes | Path] = {
        "/etc/start": (PREPARE + start).encode(),
        "/lib/modules/msr.ko": next((build.debian / "lib/modules").rglob("msr.ko")),
    }
    for tool in (*map(Path, CAT_TOOLS), *build.programs.glob("cache-*")):
        files |= {f"/usr/bin/{tool.name}": tool, **ramdisk.libraries(tool)}
    return ramdisk.archive(files)


def open_shell(build: Build, files: Sequence[Path], vcpus: int, vcat: bool = False) -> None:
    """The files are copied to dom0. The guest gets the catalogue, and the programs of tables."""
    programs = {n: catalogue.from_catalogue(n, build.programs) for n in catalogue.BUILT_IN}
    if not any(path.suffix == ".dna" for path in files):
        files = [*files, *sorted(Path(str(resources.files("dna_tables"))).glob("*.dna"))]
    tables = {path.name: read_table(path) for path in files if path.suffix == ".dna"}
    for table in tables.values():
        if recipe := table.notes.get("program"):
            programs[table.name] = catalogue.from_recipe(table.name, recipe, build.programs)

    copies = {f"/root/{path.name}": path for path in files}
    say("Booting Xen and a guest, which takes a minute or two")
    with Machine(build, files=copies, interactive=True) as machine:
        xen = Xen(machine)
        xen.create_pool(CORES)
        if vcat:
            tools, settings = cat_tools(build, ON_CONSOLE), {"vcat": "partitions=8,max=12"}
            xen.start_guest("linux", 3, tools, 256, settings=settings, interactive=True)
        xen.start_guest("guest", vcpus, guest_archive(programs.values()))
        first = "controller.dna" if "controller.dna" in tables else next(iter(tables))
        example = {"file": shlex.quote(first), "table": tables[first].name}
        welcome = WELCOME.format(last=vcpus - 1, programs=", ".join(programs), **example)
        welcome += f"\n{WELCOME_VCAT}" * vcat
        script = 'exec <>/dev/hvc0 >&0 2>&0; echo "$0"; cd; PS1="dom0# " exec sh'
        machine.run(["setsid", "sh", "-c", script, welcome], timeout=math.inf)
