# SPDX-License-Identifier: GPL-2.0-only
"""What xl accepts and refuses. A refusal must change nothing."""

import re
from dataclasses import replace

from dna_phasegen.importing import import_table
from dna_tables.table import Counted, Platform, to_bytes
from dna_targets.xen import GUEST_FILES, POOL
from helpers import ROOT, SHIPPED, make_table, patched
from system.rig import GUEST


def flat(name="flat", **options):
    return make_table(lambda w, b: [(1e9, 1e9)], name, **options)


def test_bad_tables_are_refused_with_the_reason(xen):
    good = (SHIPPED / "xz.dna").read_bytes()
    xen.load("xz")
    before = xen.state()
    for data, reason in [
        (good[:5000], "truncated"),
        (good[:-9] + b"?" + good[-8:], "wrong checksum"),
        (b"", "empty"),
        (b"ways,bandwidth\n" * 20, "not a DNA phase table"),
        (bytes(3 << 20), "limit of 2 MiB"),
        (patched(to_bytes(flat()), 216 + 400 * 24 + 8, "<Q", 0), "rate"),
        (to_bytes(flat(grid=(11, 20))), "does not cover this host's 20 x 20"),
        (to_bytes(flat(platform=Platform("Another Xeon", 2048, 70))), "another platform"),
        (good, "already loaded"),
    ]:
        xen.upload("/tmp/bad.dna", data)
        assert reason in xen.refused("dna-load /tmp/bad.dna")
    assert "No such file" in xen.refused("dna-load /tmp/gone.dna")
    assert xen.state() == before


def test_force_accepts_another_platform_and_an_unknown_one_draws_a_warning(xen):
    xen.load_table(to_bytes(flat(platform=Platform("Another Xeon", 2048, 70))), "--force")
    xen.upload("/tmp/t.dna", to_bytes(flat()))
    assert "does not say where" in xen.refused("dna-load -n copy /tmp/t.dna", status=0)
    assert [table["name"] for table in xen.query("tables")] == ["flat", "copy"]


def test_a_table_that_left_out_some_traffic_loads_with_a_warning_while_it_counts(xen):
    host = xen.platform()
    table = flat(platform=Platform(host["cpu"], host["way_kib"], host["unit_mbps"]))

    def load(name, counted):
        xen.upload("/tmp/t.dna", to_bytes(replace(table, counted=counted)))
        return xen.refused(f"dna-load -n {name} /tmp/t.dna", status=0)

    assert "without charging write-backs" in load("a", Counted.GUEST)
    assert "without charging Xen's misses" in load("b", Counted.ALL & ~Counted.XEN)
    assert not load("c", Counted.ALL)
    xen.do("dna-policy --count-xen 0")
    assert not load("d", Counted.ALL & ~Counted.XEN)
    assert [table["counted"] for table in xen.query("tables")] == [
        "guest",
        "guest+write-backs+streaming",
        "guest+xen+write-backs+streaming",
        "guest+write-backs+streaming",
    ]


def test_the_authors_canneal_table_loads(xen, authors_data):
    table = import_table(authors_data("canneal-2021"), print)
    xen.load(table)
    (listed,) = xen.query("tables")
    assert listed["phases"] == table.phase_count > 10_000
    assert listed["bytes"] <= 1 << 20


def test_the_largest_table_loads_and_runs(xen):
    def phases_at(ways, bandwidth):
        return [(n * 1024 + ways * 32 + bandwidth, 1e6 * (n + ways)) for n in range(64)]

    xen.load(make_table(phases_at, "largest", (32, 32)))
    xen.bind(1, 1, "short", "20ms", "-t largest")
    xen.do("dna-policy dadna")
    assert len(xen.release("-n 3")) == 3


def test_bad_commands_are_refused_with_the_reason(xen):
    xen.load("xz")
    xen.bind(1, 1, "xz", options="-t xz")
    xen.bind(2, 2, "short")
    before = xen.state() + xen.do(f"sched-rtds -d {GUEST} -v all")
    for line, status, reason in [
        ("dna-release", 1, "pick a policy"),
        ("dna-policy dna", 1, "needs a table for d1v2"),
        ("dna-policy edf", 1, "off none static even vc2m dna dadna pace ucp"),
        ("dna-policy -w 6 dna", 1, "too few ways"),
        ("dna-policy -B 21 none", 1, "does not cover"),
        ("dna-policy -u 80 none", 1, "partitions of 70 MB/s, not 80"),
        ("dna-policy -t 10us none", 1, "tick must be"),
        ("dna-policy -c Pool-0 none", 1, "does not use the rtds"),
        ("dna-policy static 1=15,5 2=6,5", 1, "add up to 21 ways"),
        ("dna-policy static 1=19,5 2=1,5", 1, "ties the top 2 ways"),
        ("dna-policy static 0=5,5", 1, "not one of the pool's"),
        ("dna-policy static 1=5,0", 1, "at least"),
        ("dna-policy static 1=5", 2, "CPU=WAYS,BANDWIDTH"),
        (f"dna-bind -p 10ms {GUEST} 0", 1, "must be pinned"),
        (f"dna-bind -p 10ms -c 0 {GUEST} 1", 1, "not in the domain's cpupool"),
        (f"dna-bind -p 10ms -c 1 {GUEST} 13", 1, "no vCPU 13"),
        (f"dna-bind -p 10ms -c 2 -t gone {GUEST} 1", 1, "no table named gone"),
        (f"dna-bind -p 10ms -d 11ms {GUEST} 1", 1, "at most the period"),
        (f"dna-bind -p 10ms -o 5ms -u 5ms {GUEST} 1", 1, "must end after the offset"),
        (f"dna-bind -p 10ms -P ../x {GUEST} 1", 1, "program's name"),
        (f"dna-bind -p 10min {GUEST} 1", 2, "must be a time"),
        (f"dna-unbind {GUEST} 5", 1, "not bound"),
        ("dna-unload xz", 1, "in use by 1"),
    ]:
        assert reason in xen.refused(line, status), line
    assert xen.state() + xen.do(f"sched-rtds -d {GUEST} -v all") == before

    # The refused bind above must have left vCPU 1 pinned where it was.
    xen.do("dna-policy static 1=5,5")
    assert "CPU 2 has tasks but no share" in xen.refused("dna-release")


def test_binding_sets_the_rtds_period_and_budget(xen):
    xen.bind(1, 1, "short", "123ms")
    assert xen.do(f"sched-rtds -d {GUEST} -v 1").split()[-3:-1] == ["123000", "123000"]


def test_every_command_has_help_and_is_in_the_manual(xen):
    manual = (ROOT / "docs/man/xl-dna.1.pod").read_text()
    commands = re.findall(r"^ ((?:dna|vcat|guard)-[\w-]+)", xen.do("help"), re.MULTILINE)
    described = re.findall(r"^=item B<((?:dna|vcat|guard)-[\w-]+)>", manual, re.MULTILINE)
    assert sorted(commands) == sorted(described)
    for command in commands:
        text = xen.do(f"help {command}")
        assert "Usage" in text
        assert all(f"B<{option}>" in manual for option in re.findall(r"--[a-z-]+", text))


def test_a_bad_option_is_named(xen):
    for line, reason in [
        ("dna-jobs --tardy", "unrecognized option '--tardy'"),
        ("dna-list --late", "unrecognized option '--late'"),
        ("dna-show -jz", "invalid option -- 'z'"),
        ("dna-jobs --late=1", "'--late' doesn't allow an argument"),
        ("dna-bind --period", "'--period' requires an argument"),
        ("dna-policy --min 3", "'--min' is ambiguous"),
        ("dna-unload --all", "'--all'"),
        ("vcat-set --ways 4 guest 4", "'--ways'"),
        ("guard-vcpu-list --wide guest", "'--wide'"),
    ]:
        said = xen.refused(line, status=2)
        assert reason in said and f"xl help {line.split()[0]}" in said, line
    assert "requires at least 2 arguments" in xen.refused("dna-unbind guest", status=2)
    assert "--late" in xen.do("dna-jobs --help")


def test_a_period_that_the_table_cannot_meet_draws_a_warning(xen):
    xen.load(make_table(lambda w, b: [(1e6, 1e9 if (w, b) == (20, 20) else 1e8)], "fast"))
    (table,) = xen.query("tables")
    best = table["worst_ns"]

    def bind(options):
        return xen.refused(f"dna-bind -c 1 {options} {GUEST} 1", status=0)

    assert not bind(f"-t fast -p {best}ns")
    assert "period of 500us is too short for table fast" in bind("-t fast -p 500us")
    assert xen.query("list")[0]["period_ns"] == 500_000
    assert "deadline of 250.5us is too short" in bind("-t fast -p 1s -d 250.5us")
    assert not bind("-P short -p 500us")
    assert "take up to 1.000ms" in xen.refused(f"dna-set-table {GUEST} 1 fast", status=0)

    config = f'name="hasty"\nkernel="{GUEST_FILES}/probe"\nmemory=32\npool="{POOL}"\n'
    xen.upload("/tmp/hasty.cfg", f'{config}dna=["cpu=2,table=fast,period=500us"]\n'.encode())
    assert "period of 500us is too short" in xen.refused("create -p /tmp/hasty.cfg", status=0)
