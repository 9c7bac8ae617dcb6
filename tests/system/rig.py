# SPDX-License-Identifier: GPL-2.0-only
"""Shorthand for driving the booted hypervisor."""

import json
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from dna_phasegen.table import to_bytes
from dna_targets.xen import GUEST_FILES, Xen
from helpers import SHIPPED

GUEST = "guest"
UNRULY = "/usr/share/unruly"
MS = 10**6
COMMANDS = {
    # About 10 and 60 ms of arithmetic, whatever the allocation.
    "short": "controller 8 1 24000",
    "long": "controller 8 1 150000",
    "bench": "cache-bench 1024 100",
    "bench-large": "cache-bench 2048 20",
    "bomb": "cache-bomb 10240 8",
    "player": "player 4",
}
# For tests that time a Linux guest. Its choice of pages and its locks differ from run to run.
NOISY = pytest.mark.flaky(reruns=2, only_rerun="AssertionError")
DEFAULTS = "-w 3 -b 1 -B 20 -u 70 -t 1ms -r 0 -R 0 -p 1 -X 0 -k 50us -K 10ms"


class Rig(Xen):
    def do(self, line):
        return self.xl(*line.split())

    def refused(self, line, status=1):
        result = self.host.run(["xl", *line.split()])
        assert result.returncode == status, result
        return result.stderr

    def load(self, *tables):
        """Shipped tables by name, or made-up ones."""
        for table in tables:
            shipped = isinstance(table, str)
            self.load_table((SHIPPED / f"{table}.dna").read_bytes() if shipped else to_bytes(table))

    def bind(self, vcpu, cpu, program, period="10s", options=""):
        self.do(f"dna-bind -P {program} -p {period} -c {cpu} {options} {GUEST} {vcpu}")

    def release(self, options="-n 1"):
        """Returns the jobs in the order in which they ended."""
        self.do(f"dna-release {options}")
        self.do("dna-wait -t 8s")
        jobs = self.query("jobs")
        self.check_jobs(jobs, GUEST)
        return jobs

    @contextmanager
    def small_guest(self, name, *options, **settings):
        """One with no operating system, which costs no time to boot."""
        settings = {"name": name, "kernel": f"{GUEST_FILES}/probe", "memory": 32} | settings
        self.create_domain(*options, **settings)
        try:
            yield
        finally:
            self.xl("destroy", name)

    def paused_guest(self, name, **settings):
        return self.small_guest(name, "-p", **{"memory": 192} | settings)

    def dump(self):
        return self.run("sh", "-c", "xl dmesg -c >/dev/null; xl debug-keys y; xl dmesg")

    def registers(self, dump=None):
        """What each CPU really holds."""
        return {
            int(cpu): {name: int(value, 0) for name, value in re.findall(r"(\S+) (\S+)", rest)}
            for cpu, rest in re.findall(r"CPU(\d+): (class .*)", dump or self.dump())
        }

    def partitions(self):
        """What vcat-list says, by each domain's name."""
        listed, *lines = self.run("sh", "-c", "xl vcat-list -j; xl list").splitlines()
        names = {int(domid): name for name, domid, *_ in map(str.split, lines[1:])}
        return {names[each["domid"]]: each for each in json.loads(listed)}

    def state(self):
        return self.run("sh", "-c", "xl dna-tables; xl dna-list; xl dna-policy; xl dna-show")

    def reset(self):
        script = f"""
            xl dna-policy off && xl dna-unbind {GUEST} all &&
            xl dna-tables | awk 'NR > 1 {{ print $1 }}' | xargs -rn1 xl dna-unload &&
            xl dna-policy {DEFAULTS}
        """
        self.run("sh", "-c", script)


def for_dom0(build, source, folder):
    """Compile one of the programs here against our libxl and libxc."""
    usr, program = build.root / "tools/usr", folder / Path(source).stem
    command = ["cc", "-O1", "-Wall", "-Werror", "-o", program, Path(__file__).with_name(source)]
    command += [f"-I{usr}/include", f"-L{usr}/lib", f"-Wl,-rpath-link,{usr}/lib"]
    subprocess.run([*command, "-lxenlight", "-lxenctrl", "-lxentoollog"], check=True)
    return {f"/usr/bin/{program.name}": program}


def of(vcpu, records):
    return [record for record in records if record["vcpu"] == vcpu]


def late(jobs):
    return [job for job in jobs if job["finish_ns"] > job["deadline_ns"]]
