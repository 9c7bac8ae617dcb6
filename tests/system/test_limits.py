# SPDX-License-Identifier: GPL-2.0-only
"""Xen at its stated limits, and one step past them."""

import json

import pytest

from dna_tables.table import to_bytes
from dna_targets.guest import Guest
from dna_targets.xen import Xen
from dna_workloads.program import guest_archive
from helpers import make_table
from system.rig import MS, of

FLAT = make_table(lambda w, b: [(1e6, 1e9)], "flat")


def test_the_65th_table_is_refused(xen):
    xen.upload("/tmp/t.dna", to_bytes(FLAT))
    xen.run("sh", "-ec", "for n in $(seq 64); do xl dna-load -n t$n /tmp/t.dna; done")
    assert "64 tables are loaded" in xen.refused("dna-load /tmp/t.dna")
    xen.do("dna-unload t7")
    xen.do("dna-load /tmp/t.dna")
    assert len(xen.query("tables")) == 64


def test_a_core_takes_64_tasks_and_dadna_counts_them_all(xen):
    xen.load(FLAT)
    xen.bind(1, 1, "short", options="-t flat -d 100ms")
    with xen.paused_guest("many", vcpus=64, cpus="1"):
        bind = "xl dna-bind -t flat -p 10s -d 101ms many"
        xen.run("sh", "-ec", f"for n in $(seq 63); do {bind} $n; done")
        assert "64 on one core" in xen.refused("dna-bind -t flat -p 1s many 0")

        xen.do("dna-policy dadna")
        xen.refused("dna-release -n 1 --log-decisions -t 150ms", status=3)
        (job,) = xen.query("jobs")
        virtual = of(1, xen.query("decisions"))[0]["deadline_ns"] - job["release_ns"]
        assert virtual == pytest.approx((101 - 63) * MS, rel=1e-3)


def test_a_guest_boots_although_its_vcpus_would_overload_their_core(xen):
    Xen.start_guest(xen, Guest("crowd", 6, 192, settings={"cpus": "1"}), guest_archive([]))
    rows = [line.split() for line in xen.do("sched-rtds -d crowd -v all").splitlines()[1:]]
    assert [row[-3:] for row in rows] == [["10000", "4000", "yes"]] * 6


def test_a_full_log_keeps_the_newest_records_and_says_how_many_were_lost(xen):
    for vcpu in (1, 2, 3, 4):
        xen.bind(vcpu, vcpu, "bomb")
    xen.do("dna-policy --unit 5 static 1=5,1 2=5,1 3=5,1 4=5,1")
    xen.refused("dna-release --sample 100us -t 1800ms", status=3)
    xen.do("dna-stop --drop")

    result = xen.host.run(["sh", "-c", "xl dna-samples >/tmp/samples"])
    assert result.returncode == 1 and "overwritten before they were read" in result.stderr
    lost = int(result.stderr.split()[0])
    header, *rows = (line.split() for line in xen.run("cat", "/tmp/samples").splitlines())
    times = [int(row[header.index("time")].removesuffix("ms").replace(".", "")) for row in rows]
    assert len(times) == 1 << 16
    assert times[-1] - times[0] == pytest.approx(len(times) / 4 * 100_000, rel=0.02)

    (last,) = json.loads(xen.do(f"dna-samples --json --first {lost + len(times) - 1}"))
    assert last["instructions"] == int(rows[-1][header.index("instructions")])
