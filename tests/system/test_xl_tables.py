# SPDX-License-Identifier: GPL-2.0-only
"""The tables that xl prints for people must say what its JSON says."""

import json
import re

import pytest

from system.rig import GUEST, MS, late

UNITS = {"": 1, "ns": 1, "us": 10**3, "ms": MS, "s": 10**9, "M": 10**6, "G": 10**9}
PARTS = ("queued", "preempted", "blocked", "throttled", "xen", "housekeeping", "running")
# The columns whose keys in JSON are not their own names, with or without a unit.
KEYS = {"cache_misses": "misses", "late": "missed"}


def rows(text):
    header, *lines = map(str.split, text.splitlines())
    return [dict(zip(header, line, strict=True)) for line in lines]


def number(text):
    value, unit = re.fullmatch(r"(-?[\d.]+)(\D*)", text).groups()
    return float(value) * UNITS[unit]


def rounded(value):
    return pytest.approx(value, rel=5e-4)


@pytest.fixture
def jobs(xen):
    """vCPU 1 has an offset and is on time. vCPU 2 has an earlier deadline, which it misses."""
    xen.load("stream-filter")
    xen.bind(1, 1, "short", "20ms", "-o 2500us -t stream-filter")
    xen.bind(2, 2, "short", "20ms", "-o 5ms -d 4ms")
    xen.do("dna-policy even")
    return xen.release("-n 2 -l -D 21ms")


def test_jobs_have_their_response_times_and_the_late_ones_can_be_listed(xen, jobs):
    shown = rows(xen.do("dna-jobs -v"))
    assert [row["release"] for row in shown] == ["2.500ms", "5.000ms", "22.500ms", "25.000ms"]
    assert [row["deadline"] for row in shown] == ["20ms", "4ms"] * 2
    assert [row["late_by"] == "-" for row in shown] == [True, False] * 2
    for row, job, parts in zip(shown, jobs, rows(xen.do("dna-jobs --parts")), strict=True):
        assert number(row["response"]) == rounded(job["finish_ns"] - job["release_ns"])
        assert number(row["start"]) == rounded(job["start_ns"] - job["release_ns"])
        assert (int(row["cache_misses"]), row["ways"]) == (job["misses"], "10.0")
        assert [number(parts[p]) for p in PARTS] == rounded([job[f"{p}_ns"] for p in PARTS])

    assert json.loads(xen.do("dna-jobs --late --json")) == late(jobs)
    assert [number(row["late_by"]) for row in rows(xen.do("dna-jobs --late"))] == rounded(
        [job["finish_ns"] - job["deadline_ns"] for job in late(jobs)]
    )
    assert [row["release"] for row in rows(xen.do("dna-jobs -l -f 2"))] == ["25.000ms"]
    assert [row["late"] for row in rows(xen.do("dna-list"))] == ["0", "2"]

    # Once the offsets are forgotten, instants count from the earliest release.
    xen.do(f"dna-unbind {GUEST} all")
    assert [row["release"] for row in rows(xen.do("dna-jobs"))][:2] == ["0.000ms", "2.500ms"]


def test_the_other_columns_have_the_values_of_the_json(xen, jobs):
    start = jobs[0]["release_ns"] - 2_500_000
    for command in ("tables", "list", "samples", "decisions"):
        # A table's last column is the name of a CPU, which has spaces.
        text = xen.do(f"dna-{command}" + " -v" * (command != "tables"))
        records = xen.query(command)
        assert records
        for row, record in zip(rows(text), records, strict=True):
            for name, shown in row.items():
                key = KEYS.get(name, name if name in record else f"{name}_ns")
                value = record[key]
                if isinstance(value, bool):
                    assert shown == ("yes" if value else "no")
                elif command in ("samples", "decisions") and name in ("time", "seen", "deadline"):
                    assert abs(number(shown) + start - value) < 1000 if value else shown == "-"
                elif isinstance(value, int):
                    assert number(shown) == rounded(value), (command, name)
                else:
                    assert shown == (value or "-")


def test_tables_fit_a_terminal_and_no_column_is_just_misses(xen, jobs):
    xen.do("guard-set mcfs")
    xen.do(f"guard-vcpu-set --qos 12.5 --weight 65536 --lock coarse {GUEST} 1")
    xen.release("-n 1 -l -D 21ms")
    narrow = ["dna-tables", "dna-list", "dna-show", "dna-jobs", "dna-jobs -p", "dna-decisions"]
    for command in [*narrow, "vcat-list", "guard-list", "guard-show", f"guard-vcpu-list {GUEST}"]:
        assert max(map(len, xen.do(command).splitlines())) <= 80, command
    for command in ("list", "show", "jobs", "samples"):
        header = xen.do(f"dna-{command} -v").splitlines()[0]
        assert not re.search(r"\bmiss|_ns\b", header)

    settings, use = map(rows, xen.do(f"guard-vcpu-list {GUEST}").split("\n\n"))
    assert [row["qos"] for row in settings[:2]] == ["off", "12.5%"]
    counted = json.loads(xen.do(f"guard-vcpu-list -j {GUEST}"))[1]
    assert number(use[1]["foreground"]) == pytest.approx(counted["foreground_ns"], rel=0.1)
    assert re.search(r"^tick +: 1ms$", xen.do("dna-policy"), re.MULTILINE)
