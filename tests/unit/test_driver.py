# SPDX-License-Identifier: GPL-2.0-only
"""The commands that make one run, given to a stand-in for dom0."""

import json
import subprocess

import pytest

from dna_core.errors import DnaError
from dna_experiments.driver import Driver, in_order
from dna_experiments.outcome import JOB_COLUMNS
from dna_experiments.plan import read_plan
from dna_targets.xen import WAIT_TIMED_OUT, Xen
from dna_workloads.program import NOTHING
from helpers import SHIPPED

EXPERIMENT = f"""
    tables = ["{SHIPPED}/controller.dna"]
    policies = ["even"]
    duration_s = 2
    tasks = [{{ table = "controller", period_ms = 1000 }}]
"""
SCENARIOS = """
    duration_s = 2
    tasks = [
        { name = "hog", program = "cache-bomb", core = 1, period_ms = 20, guest = "other" },
        { name = "victim", program = "controller", core = 0, period_ms = 1000, watch = true },
    ]
    [scenarios.only]
"""


class Dom0:
    """Time passes only in `xl dna-wait`. Each job takes 50 ms, unless its program hangs."""

    def __init__(self, hung=(), illegal=0):
        self.commands, self.domids, self.bound = [], {}, {}
        self.hung, self.illegal, self.now_ms = hung, illegal, 0

    def jobs(self):
        jobs = []
        for (domid, vcpu), options in self.bound.items():
            end_us = 0 if options["-P"] in self.hung else int(options.get("-u", 2 * 10**6))
            for number, us in enumerate(range(0, end_us, int(options["-p"]))):
                job = {"domid": domid, "vcpu": vcpu, "cpu": int(options["-c"]), "status": 0}
                job |= {"job": number, "release_ns": 1000 * us, "finish_ns": 1000 * (us + 50_000)}
                jobs.append(dict.fromkeys(JOB_COLUMNS, 0) | job)
        jobs.sort(key=lambda job: job["finish_ns"])
        return [job for job in jobs if job["finish_ns"] <= self.now_ms * 10**6]

    def run(self, argv, stdin=b""):
        self.commands.append(" ".join(argv[1:]))
        said, status = [], 0
        match argv[1:]:
            case ["domid", name]:
                said = self.domids.setdefault(name, len(self.domids) + 1)
            case ["dna-bind", *options, name, vcpu]:
                pairs = zip(options[::2], options[1::2], strict=True)
                self.bound[self.domids[name], int(vcpu)] = dict(pairs)
            case ["dna-unbind", name, "all"]:
                self.bound = {k: v for k, v in self.bound.items() if k[0] != self.domids[name]}
            case ["dna-release", *_]:
                self.now_ms = 0
            case ["dna-wait", timeout]:
                self.now_ms += int(timeout.removeprefix("--timeout=").removesuffix("ms"))
                status = WAIT_TIMED_OUT
            case ["dna-jobs", "--json", "--first", first]:
                said = self.jobs()[int(first) :]
            case ["dna-stats", "--json"]:
                said = {"illegal": self.illegal}
        return subprocess.CompletedProcess(argv, status, json.dumps(said), "")

    def while_jobs_ran(self):
        names = [command.split()[0] for command in self.commands if command]
        released = max(at for at, name in enumerate(names) if name == "dna-release")
        return names[released + 1 : names.index("dna-stats")]


@pytest.fixture
def plan_of(tmp_path):
    def read(text):
        (tmp_path / "e.toml").write_text(text)
        return read_plan(tmp_path / "e.toml")

    return read


def first_run(plan, dom0):
    xen, [spec] = Xen(dom0), plan.specs(plan.runs[:1])
    xen.cpus = [1, 2, 3, 4]
    return plan.testbed([NOTHING] * len(spec.tasks), None, True).measure(xen, spec)


def test_an_experiment_reads_the_log_twice_a_second_and_does_nothing_else(plan_of):
    outcome = first_run(plan_of(EXPERIMENT), dom0 := Dom0())
    assert outcome.jobs["release_ns"].tolist() == [0, 10**9]
    assert dom0.while_jobs_ran() == ["dna-wait", "dna-jobs"] * 3
    assert dom0.now_ms == 1500 and not dom0.bound


def test_a_scenario_ends_soon_after_its_last_watched_job(plan_of):
    outcome = first_run(plan_of(SCENARIOS), dom0 := Dom0(hung=["hog"]))
    assert (outcome.jobs["task"].tolist(), outcome.jobs["core"].tolist()) == ([1, 1], [0, 0])
    assert dom0.while_jobs_ran() == ["dna-wait", "dna-jobs"] * 11
    assert dom0.now_ms == 1100 and not dom0.bound


@pytest.mark.parametrize(("text", "hung"), [(EXPERIMENT, "controller"), (SCENARIOS, "victim")])
def test_a_task_that_hangs_is_named(plan_of, text, hung):
    with pytest.raises(DnaError, match=rf"no job of {hung} has ended for 31\d\d\d ms"):
        first_run(plan_of(text), Dom0(hung=[hung]))


def test_a_long_period_is_not_taken_for_a_hang(plan_of):
    plan = plan_of(EXPERIMENT.replace("_s = 2", "_s = 100").replace("1000", "60000, stop_s = 100"))
    assert first_run(plan, Dom0()).jobs["release_ns"].tolist() == [0, 60 * 10**9]


def test_a_scenario_gives_its_policy_parameters(plan_of):
    first_run(plan_of(SCENARIOS + 'policy = "dna"\nparameters = { hold_ms = 2 }'), dom0 := Dom0())
    assert "dna-policy --cpupool dna dna hold_ms=2" in dom0.commands


@pytest.mark.parametrize("text", [EXPERIMENT, SCENARIOS])
def test_a_file_can_name_a_guard_that_only_xen_knows(plan_of, text):
    first_run(plan_of(text + "guards.My-Cap = { mbps = 64 }"), dom0 := Dom0())
    guards = [command for command in dom0.commands if command.startswith("guard-set")]
    assert guards == ["guard-set my-cap mbps=64", "guard-set off"]


@pytest.mark.parametrize("text", [EXPERIMENT, SCENARIOS])
def test_a_run_with_illegal_decisions_is_refused(plan_of, text):
    with pytest.raises(DnaError, match="overruled 7 illegal decisions"):
        first_run(plan_of(text), Dom0(illegal=7))


def test_a_host_that_has_faulted_fails_the_run(plan_of):
    class Faulty(Dom0):
        def run(self, argv, stdin=b""):
            if "dna-wait" in argv:
                return subprocess.CompletedProcess(argv, 1, "", "a CPU refused a register write")
            return super().run(argv, stdin)

    plan, xen = plan_of(EXPERIMENT), Xen(Faulty())
    xen.cpus, [spec] = [1], plan.specs(plan.runs)
    with pytest.raises(DnaError, match="refused a register write"):
        Driver(xen).run(spec, in_order(spec.tasks))


def test_a_run_has_its_own_tick_and_puts_the_usual_one_back(plan_of):
    first_run(plan_of("tick_ms = [0.5, 1]\n" + EXPERIMENT), dom0 := Dom0())
    first, last = (command for command in dom0.commands if command.startswith("dna-policy"))
    assert "--tick 500us" in first and last.endswith("--tick 1000us none")
