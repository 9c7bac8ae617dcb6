# SPDX-License-Identifier: GPL-2.0-only
"""Policies that are Python functions, on the real simulator."""

import gc
import signal
import traceback

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import dna_lab as lab
from dna_allocator import native
from dna_tables.table import read_table
from helpers import SHIPPED, dna, written_at

SMALL = {
    "tables": [SHIPPED / "controller.dna", SHIPPED / "xz.dna"],
    "utilizations": [2.8],
    "duration_s": 0.3,
}


def simulate(*policies, **settings):
    return lab.simulate(policies=policies, **SMALL | settings)


def without_names(frame):
    return frame.drop(columns=["policy", "base_policy"])


def fair(state):
    return [(state.limits.ways // 4, state.limits.bandwidth // 4)] * 4


def my_ucp(state, lookahead=32):
    jobs = {number: core.job for number, core in enumerate(state.cores) if core.job}
    ways = dict.fromkeys(jobs, state.limits.min_ways)
    bandwidth = state.limits.bandwidth // max(len(jobs), 1)
    while jobs and (left := state.limits.ways - sum(ways.values())):
        best, best_more, best_gain = 0, 0, 0
        for number, job in jobs.items():
            now = job.rate(ways[number], bandwidth)
            for more in range(1, min(left, lookahead) + 1):
                gain = job.rate(ways[number] + more, bandwidth) - now
                if not best_more or gain * best_more > best_gain * more:
                    best, best_more, best_gain = number, more, gain
        ways[best] += best_more
    return [(ways[n], bandwidth) if n in jobs else (0, 0) for n in range(len(state.cores))]


def test_a_transcription_of_ucp_gives_the_same_jobs_and_decisions_as_the_c():
    sweep = {"lookahead": [1, 32]}
    parameters = {"ucp": sweep, "my_ucp": sweep}
    results = simulate("ucp", my_ucp, parameters=parameters, tasksets=2, decisions=True)
    for frame in (results.jobs, results.decisions):
        in_c, in_python = frame(base_policy="ucp"), frame(base_policy="my_ucp")
        assert len(in_c) > 50
        assert_frame_equal(without_names(in_c), without_names(in_python))
    near, far = (results.jobs(base_policy="my_ucp", lookahead=n)["finish_ns"] for n in (1, 32))
    assert not near.equals(far)


def states_under(**flags):
    seen = []

    def keeper(state):
        seen.append(state)
        state.memory["calls"] = state.memory.get("calls", 0) + 1
        return fair(state)

    return seen, simulate(lab.Policy(keeper, **flags), decisions=True)


@pytest.mark.parametrize("needs_slack", [False, True])
def test_the_states_that_a_policy_keeps_agree_with_the_log(needs_slack):
    seen, results = states_under(needs_slack=needs_slack)
    log = results.decisions()
    busy = log.dropna()
    cores = [(state.now, core) for state in seen for core in state.cores if core.job]
    assert [now + core.slack for now, core in cores] == list(busy["deadline_ns"])
    assert [core.retired for _, core in cores] == list(busy["instructions"])
    programs = results.tasks()["program"]
    assert [core.job.program for _, core in cores] == list(programs[busy["task"]])
    assert seen[0].shares == ((0, 0),) * 4
    assert (seen[1].shares, seen[1].masks) == (((5, 5),) * 4, tuple(log["mask"][:4]))
    assert seen[0].cores[0].fresh
    assert not seen[1].cores[0].fresh
    assert 0 < seen[0].cores[0].demand < 2 * lab.ONE
    real = set(results.jobs()["deadline_ns"])
    assert (set(busy["deadline_ns"]) <= real) != needs_slack


def test_a_kept_job_answers_after_its_simulation_and_its_table_are_gone():
    from dna_allocator.policy_inputs import _cursor_at
    from dna_experiments.plan import load_table

    job = states_under()[0][20].cores[0].job
    load_table.cache_clear()
    _cursor_at.cache_clear()
    gc.collect()
    litter = [np.full(1 << size, 255, dtype=np.uint8) for size in range(10, 24)]
    cells = read_table(SHIPPED / f"{job.program}.dna").cells
    assert job.done > 0
    assert job.rate(5, 7) == cells[5, 7].rate_at(job.done)
    assert job.theta(5, 7, 1, 0) == cells[6, 7].rate_at(job.done) - job.rate(5, 7)
    span = job.span(5, 7, job.done, cells[5, 7].phases[-1].last)
    assert span.ns == pytest.approx(job.time_left(5, 7), abs=2)
    del litter
    for call in (
        lambda: job.rate(21, 1),
        lambda: job.span(0, 1, 0, 1),
        lambda: job.span(1, 1, 2, 1),
    ):
        with pytest.raises(lab.DnaError):
            call()


def test_each_run_starts_with_an_empty_memory():
    starts = []

    def counter(state):
        if not state.memory:
            starts.append(state.now)
        state.memory["seen"] = True
        return fair(state)

    simulate(counter, tasksets=3)
    assert starts == [0, 0, 0]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ([(6, 5)] * 4, r"gave out more than there is: \[6, 6, 6, 6\] of 20 ways"),
        ([(2**31, 5)] * 4, "gave out more than there is"),
        ([(2, 5)] * 4, "gave a core less than the minimums"),
        ([(0, 0)] * 4, "gave a core less than the minimums"),
        (None, "returned None"),
        ([(5, 5)] * 3, "for each of 4 cores"),
        ([(5, 5)] * 17, "for each of 4 cores"),
        ([(5.0, 5)] * 4, "whole numbers"),
        ([(-1, 5)] * 4, "whole numbers"),
        ([(2**32 + 5, 5)] * 4, "whole numbers"),
        ([(5, 5, 5)] * 4, "must return"),
        ([{4, 5}] * 4, "must return"),
        ([5] * 4, "must return"),
    ],
)
def test_a_wrong_answer_is_refused_with_its_time(answer, message):
    def wrong(state):
        return answer if state.now >= 2 * 10**6 else fair(state)

    with pytest.raises(lab.DnaError, match=f"task set 0.*at 0.002 s, policy wrong .*{message}"):
        simulate(wrong)


def test_arrays_and_generators_are_answers_too():
    array = lab.Policy(lambda state: np.full((4, 2), 5), "array")
    lazy = lab.Policy(lambda state: (share for share in fair(state)), "lazy")
    results = simulate(fair, array, lazy)
    for name in ("array", "lazy"):
        assert results.jobs(policy=name)["finish_ns"].equals(
            results.jobs(policy="fair")["finish_ns"]
        )


@pytest.mark.parametrize("kind", [TypeError, StopIteration, SystemExit, KeyboardInterrupt])
def test_an_exception_ends_the_run_and_reaches_the_caller(kind, capfd):
    calls = []

    def broken(state):
        calls.append(state.now)
        if len(calls) == 3 and kind is KeyboardInterrupt:
            signal.raise_signal(signal.SIGINT)
        elif len(calls) == 3:
            raise kind("mine")
        return fair(state)

    # Python turns a StopIteration that passes through a generator into a RuntimeError.
    with pytest.raises(RuntimeError if kind is StopIteration else kind) as caught:
        simulate(broken, tasksets=2)
    assert len(calls) == 3
    assert "in broken" in "".join(traceback.format_exception(caught.value))
    assert "Traceback" not in capfd.readouterr().err
    assert "broken" not in native.policies()


@pytest.mark.parametrize(
    ("policies", "settings", "message"),
    [
        ([lambda state: []], {}, "cannot name a policy"),
        ([lab.Policy(fair, "dna")], {}, "already a policy dna"),
        ([lab.Policy(lambda state, cores=1: [], "mine")], {}, "rename cores"),
        ([fair, fair], {}, "already a policy fair"),
        ([my_ucp], {"parameters": {"my_ucp": {"ahead": 1}}}, "does not take ahead=1"),
        ([my_ucp], {"parameters": {"my_ucp": {"lookahead": -1}}}, "lookahead"),
    ],
)
def test_a_wrong_name_or_setting_is_refused(policies, settings, message):
    with pytest.raises(lab.DnaError, match=message):
        simulate(*policies, **settings)


@pytest.mark.parametrize("function", [lambda: 0, lambda state, x: 0, lambda state, x=0.5: 0, "dna"])
def test_a_function_that_c_could_not_match_is_refused(function):
    with pytest.raises(lab.DnaError):
        lab.Policy(function, "mine")


def test_a_folder_repeats_only_the_python_policy_and_can_be_reported(tmp_path):
    ways = 5

    def mine(state):
        return [(ways, 5)] * 4

    before = simulate("even", mine, output=tmp_path).jobs(policy="mine")
    times, ways = written_at(tmp_path / "runs"), 3
    after = simulate("even", mine, output=tmp_path).jobs(policy="mine")
    assert after["execution_ns"].sum() > before["execution_ns"].sum()
    now = written_at(tmp_path / "runs")
    assert len(now) == 2
    assert [name for name in now if now[name] == times.get(name)] == ["u2.8-s0-even.npz"]
    dna("report", tmp_path)
    assert "mine" in (tmp_path / "report.html").read_text()
    dna("timeline", tmp_path, "--policy", "mine", "-o", tmp_path / "run.json")
