# SPDX-License-Identifier: GPL-2.0-only
"""Random operations on a debug Xen, while tasks run throttled on two sockets."""

import collections
import itertools
import json
import random
import re

from dna_emulator.machine import Hardware, Machine
from dna_phasegen.table import to_bytes
from dna_workloads import catalogue
from dna_workloads.program import guest_archive
from helpers import make_table
from system.rig import UNRULY, Rig

HARDWARE = Hardware(cpus=3, sockets=2, model={"wrap-in": 30_000})
POOLS, GUESTS, TABLES = ("a", "b"), ("g0", "g1", "g2"), ("t0", "t1", "t2")
CPUS = {"a": (1, 2, 3), "b": (4, 5)}
PROGRAMS = ["write-2048-4"] * 12 + ["flap-50", "forge-50", "copy-200", "pry", "unplug"] * 2
PROGRAMS += ["reboot", "crash"]
BATCH, LEAK_KIB = 20, 128
LINUX = "linux"


def table(number):
    def phases_at(ways, bandwidth):
        return [(n * 50_000 + ways, 1e7 * (1 + (n * number + ways) % 7) * bandwidth) for n in (1, 2, 3)]

    return to_bytes(make_table(phases_at, f"t{number}"))


class Soak:
    def __init__(self, machine, seed):
        self.xen, self.random = Rig(machine), random.Random(seed)
        self.guests = list(GUESTS)
        self.tried, self.worked = collections.Counter(), collections.Counter()
        self.batches = self.batches_throttled = 0
        for number in range(len(TABLES)):
            self.xen.upload(f"/tmp/t{number}", table(number))

    def create(self, name, pool, *more):
        settings = f'name="{name}" pool="{pool}" kernel="{UNRULY}" memory=16 vcpus=2'.split()
        words = " ".join(f"'{word}'" for word in (*settings, 'on_crash="destroy"', *more))
        return f"! xl domid {name} && xl create -q /dev/null {words}"

    def choices(self):
        """Each kind of operation, with its weight and one random instance."""
        pick, between = self.random.choice, self.random.randint
        guest, pool, name = pick(self.guests), pick(POOLS), pick(TABLES)
        vcpu, cpu, period = between(0, 1), between(1, 5), pick(["200us", "3ms", "20ms"])
        program = "cache-bomb" if guest == LINUX else pick(PROGRAMS)
        task = f"-t {name} -P {program} -p {period} {pick(['', '-b 150us', '-d 100us'])}"
        configured = f'dna=["vcpu={vcpu},cpu={pick(CPUS[pool])},table={name},period={period}"]'
        shares = " ".join(f"{n}={between(2, 6)},{between(1, 3)}" for n in range(1, 6))
        option = pick(
            [
                f"-t {pick([200, 1000, 5000])}",
                f"-k {pick([0, 20, 100])} -K {pick([1000, 10000])}",
                f"-r {pick([0, 2, 5])} -R {between(0, 3)}",
                f"-p {between(0, 1)} -X {between(0, 1)}",
            ]
        )
        reservation = f"-p {pick([100, 10000])} -b {pick([10, 100])} -e {between(0, 1)}"
        return {
            "create": (4, self.create(pick(GUESTS), pool, *pick([[], [configured]]))),
            "destroy": (2, f"xl destroy {pick(GUESTS)}"),
            "pause": (3, f"xl pause {guest}"),
            "unpause": (6, f"xl unpause {guest}"),
            "migrate": (3, f"xl cpupool-migrate {guest} {pick([*POOLS, *POOLS, 'Pool-0'])}"),
            "pin": (5, f"xl vcpu-pin {guest} {vcpu} {pick([cpu, cpu, 'all'])}"),
            "reservation": (4, f"xl sched-rtds -d {guest} -v {vcpu} {reservation}"),
            "remove CPU": (3, f"xl cpupool-cpu-remove {pool} {cpu}"),
            "add CPU": (3, f"xl cpupool-cpu-add {pool} {cpu}"),
            "unplug CPU": (1, f"xen-hptool cpu-offline {cpu} && xen-hptool cpu-online {cpu}"),
            "destroy pool": (2, f"xl cpupool-destroy {pool}"),
            "bind": (8, f"xl dna-bind {task} -c {cpu} {guest} {vcpu}"),
            "unbind": (3, f"xl dna-unbind {guest} {vcpu}"),
            "policy": (10, f"xl dna-policy {pick(['dna', 'dadna', 'vc2m', 'even', 'none'])}"),
            "static": (3, f"xl dna-policy static {shares}"),
            "parameters": (6, f"xl dna-policy {option}"),
            "off": (1, "xl dna-policy off"),
            "unload": (3, f"xl dna-unload {name}"),
            "replace": (3, f"xl dna-unload {name}; xl dna-load -n {name} /tmp/{pick(TABLES)}"),
            "stop": (1, f"xl dna-stop {pick(['', '-d'])}"),
            "release": (4, f"xl dna-stop -d; xl dna-release -D 0 -l -s {pick([0, 100, 5000])}"),
            "read": (4, f"xl dna-{pick(['list', 'show', 'stats', 'jobs -f 60000'])}"),
            "dump": (1, f"xl debug-keys {pick('yr')}"),
        } | (self.linux_choices() if LINUX in self.guests else {})

    def linux_choices(self):
        save = f"xl unpause {LINUX}; xl save {LINUX} /tmp/saved && xl restore -e /tmp/saved"
        return {
            "unplug vCPU": (1, f"xl vcpu-set {LINUX} {self.random.randint(1, 2)}"),
            "save": (0.1, f"{save}; status=$?; rm -f /tmp/saved; exit $status"),
        }

    def run_all(self, commands):
        script = "".join(f"({command}) >/dev/null 2>&1; echo $?\n" for command in commands)
        statuses = [int(word) for word in self.xen.run("sh", "-c", script).split()]
        crashed = [c for c, status in zip(commands, statuses, strict=True) if 128 < status < 255]
        assert not crashed, crashed
        return statuses

    def revive(self):
        """Undo enough of the damage to have tasks running again."""
        commands = ["xl dna-policy -r 0 -R 0 off"]
        commands += [f"xl dna-unbind {guest} all" for guest in self.guests]
        for pool, cpus in CPUS.items():
            listed = ",".join(map(str, cpus))
            commands += [f"xl cpupool-cpu-remove {p} {listed}" for p in ("Pool-0", *POOLS) if p != pool]
            commands += [f"""xl cpupool-create 'name="{pool}"' 'sched="rtds"'"""]
            commands += [f"xl cpupool-cpu-add {pool} {listed}"]
        commands += [f"xl dna-load /tmp/{name}" for name in TABLES]
        for guest, pool in zip(self.guests, itertools.cycle(POOLS)):
            commands += [self.create(guest, pool)] * (guest != LINUX)
            commands += [f"xl cpupool-migrate {guest} {pool}; xl unpause {guest}"]
            for vcpu in (0, 1):
                program = "cache-bomb" if guest == LINUX else self.random.choice(PROGRAMS)
                task = f"-t {self.random.choice(TABLES)} -P {program} -p 5ms"
                commands += [f"xl dna-bind {task} -c {self.random.choice(CPUS[pool])} {guest} {vcpu}"]
        self.run_all([*commands, "xl dna-policy -u 20 dna", "xl dna-release -D 0 -l -s 100"])

    def check(self):
        """Returns whether tasks are running and being throttled."""
        asked = "xl dna-info -j; xl dna-show -j; xl dna-stats -j"
        info, cores, stats = map(json.loads, self.xen.run("sh", "-ec", asked).splitlines())
        assert not info["faults"]
        for a, b in itertools.combinations([core for core in cores if core["ways"]], 2):
            if a["cpu"] // HARDWARE.cpus == b["cpu"] // HARDWARE.cpus:
                assert not int(a["mask"], 16) & int(b["mask"], 16), cores
        return bool(info["unfinished"] and stats["throttles"])

    def operate(self, count):
        for _ in range(count // BATCH):
            if not self.check():
                self.revive()
            self.batches += 1
            self.batches_throttled += self.check()
            kinds, commands = [], []
            for _ in range(BATCH):
                choices = self.choices()
                (kind,) = self.random.choices(list(choices), [w for w, _ in choices.values()])
                kinds.append(kind)
                commands.append(choices[kind][1])
            self.tried.update(kinds)
            statuses = self.run_all(commands)
            self.worked.update(k for k, status in zip(kinds, statuses, strict=True) if not status)

    def free_kib(self):
        """With everything taken down, which must be possible."""
        script = """
            while killall -q xl; do usleep 1000; done; xl dna-policy off
            xl list | awk 'NR > 2 { print $2 }' | xargs -rn1 xl destroy
            for pool in a b; do xl cpupool-destroy $pool; done
            xl dna-tables | awk 'NR > 1 { print $1 }' | xargs -rn1 xl dna-unload
            xl cpupool-cpu-add Pool-0 1-5; sleep 2; xl dmesg -c >/dev/null; xl debug-keys m
        """
        self.xen.host.run(["sh", "-c", script])
        assert self.xen.pools() == {"Pool-0": [0, 1, 2, 3, 4, 5]}
        assert len(self.xen.do("list").splitlines()) == 2
        assert self.xen.query("tables") == self.xen.query("list") == []
        return int(re.search(r"Dom heap: (\d+)kB free", self.xen.do("dmesg"))[1])

    def add_linux(self, build):
        self.xen.create_pool(1)
        bomb = catalogue.from_catalogue("cache-bomb", build.programs)
        self.xen.start_guest(LINUX, 2, guest_archive([bomb]), 192)
        self.xen.run("sh", "-ec", f"xl cpupool-migrate {LINUX} Pool-0; xl cpupool-destroy dna")
        self.guests.append(LINUX)


def soak(build, files, seed, count, with_linux=False):
    with Machine(build, HARDWARE, files=files) as machine:
        run = Soak(machine, seed)
        run.revive()  # The logs are allocated once, and stay.
        before = run.free_kib()
        if with_linux:
            run.add_linux(build)
        run.operate(count)
        run.leaked_kib = before - run.free_kib()
        assert run.leaked_kib < LEAK_KIB

        run.guests = list(GUESTS)
        run.revive()
        machine.power_off()
        assert not re.search(r"Xen WARN|DNA: (policy|CPU\d+) \S+ (gave|0x)", machine.console())
    return run
