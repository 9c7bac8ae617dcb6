# SPDX-License-Identifier: GPL-2.0-only
"""Learning tables, from the samples of a made-up host whose programs follow simple rules."""

import json
from collections import defaultdict
from subprocess import CompletedProcess

import pytest

from dna_learner.learner import Learner
from dna_tables.table import from_bytes
from dna_targets.xen import Xen
from helpers import dna_refuses, invoke

MS = 10**6
PLATFORM = {"cpu_model": "A Xeon", "ways": 20, "way_kib": 4, "counted": "guest"}


def hungry(ways, done):
    """Misses for each instruction. Only its second half needs the cache."""
    return 0.002 + 0.001 * max(10 - ways, 0) * (done >= 0.5)


def flat(ways, done):
    return 0.002


class Host:
    """An instruction takes 1 ns, and a miss 60 more. Ways are so small that they fill at once."""

    def __init__(self, *periods_ms):
        self.tasks = [
            {"domid": 1, "vcpu": n, "cpu": n, "program": f"p{n}", "table": None, "state": None}
            | {"period_ns": ms * MS, "deadline_ns": ms * MS}
            for n, ms in enumerate(periods_ms)
        ]
        self.info = PLATFORM | {"policy": "pace", "run": 1, "sample_us": 0}
        self.samples, self.loaded, self.unloaded, self.done = [], [], [], defaultdict(int)

    def run(self, argv, stdin=b""):
        answer = None
        match argv[1:]:
            case ["-c", *_]:
                self.uploaded = from_bytes(stdin)
            case ["dna-load", "--replace", "--state", state, _]:
                self.loaded.append((self.uploaded, state))
                self._show_state()
            case ["dna-unload", name]:
                self.unloaded.append(name)
            case ["dna-set-table", _, vcpu, name]:
                self.tasks[int(vcpu)]["table"] = name
                self._show_state()
            case ["dna-samples", "--json", "--first", first]:
                answer = self.samples[int(first) :]
            case ["dna-samples", every]:
                self.info["sample_us"] = int(every.removeprefix("--every=").removesuffix("us"))
            case [query, "--json"]:
                answer = {
                    "dna-info": self.info | {"samples": len(self.samples)},
                    "dna-policy": self.info | {"bandwidth": 20, "unit_mbps": 70, "min_ways": 3},
                    "dna-list": self.tasks,
                }[query]
        return CompletedProcess(argv, 0, json.dumps(answer), "")

    def _show_state(self):
        table, state = self.loaded[-1]
        for task in (task for task in self.tasks if task["table"] == table.name):
            task["state"] = state

    def job(self, vcpu, ways, misses_at, length=20 * MS, status=0):
        totals = dict.fromkeys(("execution_ns", "instructions", "references", "misses"), 0)
        for step in range(16):
            count = length // 16
            misses = round(count * misses_at(ways, step / 16))
            more = count + 60 * misses, count, count // 50, misses
            totals = {
                key: total + each for (key, total), each in zip(totals.items(), more, strict=True)
            }
            about = {"domid": 1, "vcpu": vcpu, "job": self.done[vcpu], "run": self.info["run"]}
            mask = hex((1 << ways) - 1 << vcpu * (20 - ways))
            about |= {"mask": mask, "last": step == 15, "status": status, "throttled_ns": 0}
            self.samples.append(totals | about | {"traffic": totals["misses"]})
        self.done[vcpu] += 1

    def table(self, vcpu):
        return next(t for t, _ in self.loaded[::-1] if t.name == self.tasks[vcpu]["table"])

    def ms(self, vcpu, ways, bandwidth=20):
        return self.table(vcpu).cells[ways, bandwidth].mean_ns / MS


def learning(host):
    return Learner(Xen(host)).__enter__()


def teach(host, learner, each_ways, misses_at=hungry, **job):
    for ways in each_ways:
        host.job(0, ways, misses_at, **job)
        learner.step()


def test_a_learnt_table_has_the_programs_times_misses_and_phases_between_the_ways_tried():
    host = Host(100)
    teach(host, learning(host), [4, 7, 10, 14] * 4)
    table = host.table(0)
    assert host.tasks[0]["state"] == "learnt" and table.is_learnt and not table.lengths
    for ways in (4, 6, 9, 12, 20):
        misses = 10 * (hungry(ways, 0) + hungry(ways, 1))
        assert host.ms(0, ways) == pytest.approx(20 + 60 * misses, rel=0.02)
        # One partition pays for a line in 914 ns.
        assert host.ms(0, ways, 1) == pytest.approx(914 * misses, rel=0.08)
    early, late = (table.cells[4, 20].rate_at(n * MS) for n in (5, 15))
    assert (early, late) == pytest.approx((1e9 / 1.12, 1e9 / 1.48), rel=0.02)


@pytest.mark.parametrize(("period_ms", "has_slack"), [(500, True), (26, False)])
def test_other_ways_are_tried_only_at_the_cost_of_a_core_that_has_slack(period_ms, has_slack):
    host = Host(period_ms, 500)
    learner = learning(host)
    for vcpu in (0, 1, 0, 1):
        host.job(vcpu, 10, flat)
    learner.step()
    assert (host.ms(0, 3) == host.ms(0, 10)) == has_slack
    assert has_slack or host.ms(0, 3) > 1.5 * host.ms(0, 10)
    assert (host.ms(1, 17) < host.ms(1, 10)) == has_slack


def test_xen_is_given_a_table_only_if_its_times_or_its_state_are_new():
    host = Host(26)
    teach(host, learning(host), [20] * 40, flat)
    assert [state for _, state in host.loaded] == ["learning", "learnt"]


def test_a_final_table_hopes_for_nothing():
    host = Host(500, 500)
    learner = learning(host)
    for _ in range(16):
        host.job(1, 10, flat)
        teach(host, learner, [10], flat)
    assert host.ms(0, 3) > host.ms(0, 10) == pytest.approx(host.ms(0, 20))


@pytest.mark.parametrize(
    "change", [{"length": 30 * MS}, {"misses_at": lambda ways, done: 0.012}], ids=min
)
def test_a_program_that_drifts_is_learnt_again_but_one_odd_job_changes_nothing(change):
    host = Host(100)
    learner = learning(host)
    teach(host, learner, [10] * 16)
    teach(host, learner, [10], **change)
    teach(host, learner, [10] * 6)
    assert [state for _, state in host.loaded] == ["learning", "learnt"]
    teach(host, learner, [10] * 18, **change)
    assert [state for _, state in host.loaded[2:]] == ["drifted", "learnt"]
    assert host.ms(0, 10) == pytest.approx(33.6 if "length" in change else 34.4, rel=0.01)


def test_a_profiled_table_is_kept_until_its_program_drifts():
    host = Host(100)
    host.tasks[0] |= {"table": "mine", "state": "profiled"}
    learner = learning(host)
    teach(host, learner, [10] * 20)
    assert not host.loaded
    teach(host, learner, [10] * 4, length=30 * MS)
    assert (host.tasks[0]["table"], host.tasks[0]["state"]) == ("d1v0-p0", "drifted")


def test_jobs_that_differ_give_a_spread_and_are_no_drift():
    host = Host(40)
    learner = learning(host)
    for number in range(40):
        teach(host, learner, [10], length=(16 if number % 4 == 3 else 4) * MS)
    table = host.table(0)
    assert table.lengths == (0.25,) * 12 + (1,) * 4 and table.is_warm
    assert host.ms(0, 10) == pytest.approx(16 * 1.12, rel=0.01)
    assert "drifted" not in [state for _, state in host.loaded]


def test_failed_jobs_and_those_under_another_policy_teach_nothing_and_a_new_release_is_followed():
    host = Host(100)
    learner = learning(host)
    teach(host, learner, [10] * 3, status=1)
    host.info["policy"] = "none"
    teach(host, learner, [20] * 3)
    host.info |= {"policy": "pace", "run": 2, "sample_us": 0}
    host.samples.clear()
    learner.step()
    assert not host.loaded and host.info["sample_us"]
    teach(host, learner, [10] * 3)
    assert host.table(0).notes == {"jobs": 1, "tried_ways": [10, 10]}
    learner.__exit__()
    assert not host.info["sample_us"]


UNPROFILED = """
    policies = ["pace"]
    duration_s = 1
    programs.mine = "xz"
    tasks = [{ program = "mine", period_ms = 100, core = 0 }]
"""


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("", "", "the simulator runs tables, and mine has none"),
        ("pace", "dna", "policy dna needs a table for mine"),
        (", core = 0", "", "give its period_ms and its core"),
        ('program = "mine"', 'program = "mien"', "no entry 'mien' (did you mean mine?)"),
        ('program = "mine"', 'table = "mine"', "give tables, or"),
        ("core = 0", 'core = 0, table = "t"', "give either table, or program"),
    ],
)
def test_a_program_with_no_table_is_refused_where_one_is_needed(tmp_path, old, new, reason):
    (tmp_path / "e.toml").write_text(UNPROFILED.replace(old, new))
    assert reason in dna_refuses("run", tmp_path / "e.toml", "--target=sim", "-o", tmp_path / "o")


def test_dna_check_knows_nothing_of_a_program_with_no_table(tmp_path):
    (tmp_path / "e.toml").write_text(UNPROFILED)
    result = invoke("check", tmp_path / "e.toml")
    assert result.exit_code == 3 and "unknown        mine has no table" in result.stdout


def test_the_table_of_a_task_that_has_gone_is_unloaded():
    host = Host(100, 100)
    teach(host, learner := learning(host), [4, 7])
    name = host.tasks.pop(0)["table"]
    learner.step()
    assert host.unloaded == [name] and not learner.tables


@pytest.mark.parametrize(("loops", "is_warm"), [(None, True), ([], False), (["p0"], True)])
def test_a_short_period_makes_a_loop_only_if_nobody_knows_better(loops, is_warm):
    host = Host(40)
    host.tasks[0]["program"] = "p0+40000"
    teach(host, Learner(Xen(host), ["p0"], loops).__enter__(), [10])
    assert host.table(0).is_warm == is_warm
