# SPDX-License-Identifier: GPL-2.0-only
"""Guests, pools and the host come and go while tasks run throttled."""

from dna_emulator.machine import Machine
from dna_workloads import catalogue, ramdisk
from dna_workloads.program import guest_archive
from helpers import make_table
from system.rig import Rig


def test_one_guest_for_each_task_from_boot_to_power_off(build):
    bomb = catalogue.from_catalogue("cache-bomb", build.programs)
    # The second guest uses the runner as someone with a guest of their own would.
    by_hand = ramdisk.archive(
        {"/etc/start": b"dna-runner sh -c 'echo ran $$' & echo it is ready; wait"}
    )
    with Machine(build) as machine:
        xen = Rig(machine)
        assert "no cpupool uses the rtds scheduler" in xen.refused("dna-policy dna")
        xen.create_pool(4)
        xen.start_guest("one", 1, guest_archive([bomb]), 256)
        xen.start_guest("two", 1, by_hand, 256)
        xen.load(make_table(lambda w, b: [(1e9, 1e9)], "flat"))
        xen.do("dna-bind -t flat -P cache-bomb -p 100ms -c 1 one 0")
        xen.do("dna-bind -t flat -p 50ms -c 1 two 0")
        xen.do("dna-policy dadna")

        assert [job["domid"] for job in xen.release("-d 200ms")].count(2) == 4
        assert len({line for line in xen.guest_console("two").splitlines() if "ran" in line}) == 4

        xen.do("dna-policy static 1=3,2")
        xen.do("dna-release")
        xen.refused("dna-wait -t 100ms", status=3)
        xen.refused("cpupool-cpu-remove dna 1", status=0)
        assert "not permitted" in machine.run(["xen-hptool", "cpu-offline", "2"]).stderr
        assert "1,2,3,4" in xen.do("cpupool-list -c dna")
        for line in ("pause one", "unpause one", "vcpu-pin one 0 2", "vcpu-pin one 0 1"):
            xen.do(line)
        for policy in ("dna", "vc2m", "dadna", "static 1=3,2"):
            xen.do(f"dna-policy {policy}")

        xen.do("cpupool-migrate two Pool-0")
        assert [task["domid"] for task in xen.query("list")] == [1]
        xen.do("destroy one")
        assert xen.query("list") == []
        assert "2 tasks were unbound, destroyed or stopped" in xen.refused("dna-wait")

        xen.do("dna-policy off")
        xen.do("cpupool-destroy dna")
        xen.do("cpupool-cpu-add Pool-0 1-4")
        xen.create_pool(2)
        xen.do("cpupool-migrate two dna")
        xen.do("dna-bind -t flat -p 5ms -c 2 two 0")
        xen.do("dna-policy dna")
        xen.do("dna-release")
        xen.refused("dna-wait -t 100ms", status=3)
        assert xen.query("list")[0]["completed"] > 0

        machine.power_off()
        assert "Entering ACPI S5 state" in machine.console()
