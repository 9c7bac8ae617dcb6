# SPDX-License-Identifier: GPL-2.0-only
"""Random operations on a debug Xen. `make soak` does many more, and adds a Linux guest."""

import os
import re
from collections import Counter
from dataclasses import replace

from dna_emulator import saved
from dna_emulator.models import Hardware
from dna_tables.table import to_bytes
from dna_targets.guest import Guest
from dna_workloads import catalogue
from dna_workloads.program import guest_archive
from helpers import make_table
from system.rig import UNRULY, Rig, for_dom0

HARDWARE = Hardware(cpus=3, sockets=2, model={"wrap-in": 30_000})
CONFIG = f'kernel="{UNRULY}"\nmemory=16\nvcpus=2\non_crash="destroy"\n'
AT_ONCE, LONG, LEAK_KIB = 500, 2000, 128
TAKE_DOWN = """
    while killall -q xl; do usleep 1000; done; xl dna-policy off
    xl list | awk 'NR > 2 { print $2 }' | xargs -rn1 xl destroy
    for pool in dna other; do xl cpupool-destroy $pool; done
    xl dna-tables | awk 'NR > 1 { print $1 }' | xargs -rn1 xl dna-unload
    xl cpupool-cpu-add Pool-0 1-5; sleep 2; xl dmesg -c >/dev/null; xl debug-keys m
"""


def table(seed):
    def phases_at(ways, bandwidth):
        return [(n * 50_000 + ways, 1e7 * (1 + (n * seed + ways) % 7) * bandwidth) for n in (1, 2)]

    lengths = tuple(n / 16 for n in range(1, 17)) if seed == 2 else ()
    made = make_table(phases_at)
    return to_bytes(replace(made, lengths=lengths, is_warm=seed % 2 == 1, is_learnt=seed == 3))


def free_kib(xen):
    """Xen's free memory after removing every guest, pool and table, which must succeed."""
    xen.host.run(["sh", "-c", TAKE_DOWN])
    assert xen.pools() == {"Pool-0": [0, 1, 2, 3, 4, 5]}
    assert len(xen.do("list").splitlines()) == 2
    assert xen.query("tables") == xen.query("list") == [] and not xen.partitions()
    return int(re.search(r"Dom heap: (\d+)kB free", xen.do("dmesg"))[1])


def add_linux(xen, build):
    xen.create_pool(1)
    bomb = catalogue.from_catalogue("cache-bomb", build.programs)
    xen.start_guest(Guest("linux", 2, 192), guest_archive([bomb]))


def test_random_operations_cause_no_panic_hang_or_leak(build, unruly, tmp_path):
    count, seed = int(os.environ.get("OPERATIONS", "500")), int(os.environ.get("SEED", "1"))
    files = unruly | for_dom0(build, "soak.c", tmp_path) | {"/tmp/guest.cfg": CONFIG.encode()}
    files |= {f"/tmp/t{number}": table(number) for number in range(4)}
    tried, accepted = Counter(), Counter()

    with saved.start(build, HARDWARE, files=files) as machine:
        xen = Rig(machine)
        xen.run("soak", seed, 20)  # The logs are allocated once, and stay.
        before = free_kib(xen)
        if count >= LONG:
            add_linux(xen, build)
        for done in range(0, count, AT_ONCE):
            linux = xen.do("domid linux").split() if count >= LONG else []
            said = xen.run("soak", seed * 10**6 + done, min(AT_ONCE, count - done), *linux)
            for name, *numbers in re.findall(r"^(\w+) (\d+) (\d+)$", said, re.MULTILINE):
                tried[name] += int(numbers[0])
                accepted[name] += int(numbers[1])
            print(f"{min(done + AT_ONCE, count)} operations", flush=True)
        leaked = before - free_kib(xen)

        xen.run("soak", seed, 0)
        machine.power_off()
        assert not re.search(r"Xen WARN|do not fit", machine.console())

    busy, throttled = tried.pop("busy"), accepted.pop("busy")
    partitioned, waiting = tried.pop("partitioned"), accepted.pop("partitioned")
    _, guarded = tried.pop("guarded"), accepted.pop("guarded")
    overran, sporadic = tried.pop("overran"), accepted.pop("overran")
    print(*(f"{name}: {accepted[name]} accepted of {n}" for name, n in tried.items()), sep="\n")
    print(f"{accepted.total()} accepted in all. {busy} began with a job running, {throttled} with")
    print(f"a core throttled, {partitioned} with guests' partitions, {waiting} with a vCPU waiting")
    print(f"for some, {guarded} with a job under a guard, {overran} with a task that had overrun.")
    print(f"{sporadic} began with a sporadic task under way.")
    print(f"Xen's free memory fell by {leaked} KiB.")
    assert leaked < LEAK_KIB
    assert tried.total() == count and accepted.total() > count / 3
    assert min(busy, throttled, partitioned, guarded, overran, sporadic) > (
        count / 25 if count >= LONG else 0
    )
    assert count < LONG or waiting
    assert count < LONG or all(accepted[name] for name in tried if tried[name] > 10)
