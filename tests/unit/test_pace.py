# SPDX-License-Identifier: GPL-2.0-only
"""pace and ucp, and what every policy gets from the interface."""

from dataclasses import replace

import numpy as np
import pytest
from dna_allocator._native import ffi, lib

from dna_allocator import native
from dna_allocator.native import Job, Limits
from dna_allocator.simulate import Periodic, simulate
from dna_core.errors import DnaError
from dna_phasegen import write_table
from dna_tables.table import Platform
from helpers import SHIPPED, dna, dna_refuses, load, make_table, rows_of, with_memory

MS = 10**6


def steady(rate):
    return load(make_table(lambda w, b: [(1e9, rate(w, b))]))


def shares(policy, *jobs, **settings):
    return native.decide(policy, Limits(), jobs, settings=settings).shares


def periodic(table, core, period_ms, jobs=1):
    return Periodic(table, core, 0, period_ms * MS, period_ms * MS, np.zeros(jobs), 2048)


def test_pace_values_relative_speed_where_dna_values_instructions():
    fast, slow = steady(lambda w, b: 1e10 + 1e8 * w), steady(lambda w, b: 1e7 * w)
    assert [share.ways for share in shares("dna", Job(fast), Job(slow))] == [17, 3]
    assert [share.ways for share in shares("pace", Job(fast), Job(slow))] == [3, 17]


def test_pace_serves_the_core_in_more_trouble():
    table = steady(lambda w, b: 5e7 * w)  # It takes a second with the whole machine.
    tight, loose = Job(table, 0, 1050 * MS), Job(table, 0, 2000 * MS)
    assert [share.ways for share in shares("pace", loose, tight)] == [3, 17]
    assert [share.ways for share in shares("pace", tight, loose)] == [17, 3]


def test_pace_gives_up_on_a_core_that_is_far_behind_but_only_while_another_is_short_of_time():
    table = steady(lambda w, b: 5e7 * w)
    lost, short, sound = (Job(table, 0, ms * MS) for ms in (-5000, 950, 1500))
    assert shares("pace", lost, short)[0].ways == 3
    assert shares("pace", lost, short, give_up=0)[0].ways == 17
    assert shares("pace", lost, sound)[0].ways == 17


def test_headroom_puts_a_core_near_full_load_before_one_that_is_late():
    table = steady(lambda w, b: 5e7 * w)
    late, near = Job(table, 0, -100 * MS), Job(table, 0, 1100 * MS)
    assert shares("pace", late, near)[0].ways == 17
    assert shares("pace", late, near, headroom=40)[0].ways == 3


@pytest.mark.parametrize(("policy", "blind"), [("pace", None), ("ucp", {"lookahead": 1})])
def test_a_cliff_is_seen(policy, blind):
    cliff, slope = steady(lambda w, b: 4e8 if w >= 12 else 1e8), steady(lambda w, b: 1e8 + 1e6 * w)
    assert [share.ways for share in shares(policy, Job(slope), Job(cliff))] == [8, 12]
    assert not blind or shares(policy, Job(slope), Job(cliff), **blind)[1].ways == 3


def test_pace_looks_ahead_to_the_next_phase():
    soon = load(make_table(lambda w, b: [(1e6, 1e9), (1e9, 5e7 * w)]))
    slope = steady(lambda w, b: 1e9 + 1e7 * w)
    assert shares("pace", Job(soon), Job(slope))[0].ways == 17
    assert shares("pace", Job(soon), Job(slope), ahead=1)[0].ways == 3


def test_pace_does_not_move_ways_for_less_than_their_refill_costs():
    def flickering(first):
        def phases_at(ways, bandwidth):
            return [(n * 5e7, 1e9 + 1e6 * ways * ((n + first) % 2)) for n in range(1, 11)]

        return periodic(load(make_table(phases_at)), first, 1000)

    def moves(policy, **settings):
        tasks = [flickering(0), flickering(1)]
        _, log = simulate(policy, Limits(), 2, tasks, (0, 450 * MS), settings)
        return np.count_nonzero(np.diff(log["ways"][::2]))

    assert moves("dna") >= 8
    assert moves("pace", margin=20) == 0 < moves("pace", margin=0)


def test_holding_a_decision_ends_at_its_time_or_at_a_switch():
    changing = load(make_table(lambda w, b: [(2e6, 1e8 * w), (1e9, 1e9)]))
    tasks = [periodic(changing, 0, 2000), periodic(steady(lambda w, b: 1e9 + w), 1, 2000)]

    def moved_at_ms(hold):
        _, log = simulate("dna", Limits(), 2, tasks, (0, 2000 * MS), {"hold_ms": hold})
        return log["time_ns"][::2][log["ways"][::2] < 17][0] / MS

    assert (moved_at_ms(0), moved_at_ms(10)) == (2, 10)
    assert moved_at_ms(10**6) > 900


def test_demand_is_the_speed_that_the_tightest_deadline_needs():
    def demand(*due):
        return lib.dna_demand(
            [(d * MS, w * MS, int(u * native.ONE)) for d, w, u in due], len(due), 0
        )

    assert demand((100, 50, 0.25)) == native.ONE / 2
    assert demand((100, 1, 0.25)) == native.ONE / 4
    # The work due by 200 ms is 50 ms, a quarter of the next 100 ms, and 75 ms.
    assert demand((200, 75, 0.1), (100, 50, 0.25)) == pytest.approx(0.75 * native.ONE, abs=1)
    assert demand((-1, 1, 0.25)) == 16 * native.ONE


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ([(11, 1), (10, 1)], "more than there is"),
        ([(3, 2**32 - 1), (3, 2)], "more than there is"),
        ([(2, 1), (3, 1)], "less than the minimums"),
        ([(0, 0), (3, 1)], "less than the minimums"),
    ],
)
def test_an_illegal_answer_is_replaced_by_the_minimums(given, reason):
    @ffi.callback("void(struct dna_state *, struct dna_share *)")
    def decide(_, out):
        out[0], out[1] = given

    job = Job(steady(lambda w, b: 1e9))
    policy = ffi.new("struct dna_policy *", {"needs_jobs": True, "decide": decide})
    inputs = {"limits": (20, 20, 3, 1), "nr_cores": 2, "cores": [(job.pointer,)] * 2}
    out = ffi.new("struct dna_share[2]")
    state = ffi.new("struct dna_state *", inputs)
    with pytest.raises(DnaError, match=reason) as refused:
        native.refuse_if_illegal("mine", lib.dna_decide(policy, state, out), state)
    assert f"{[ways for ways, _ in given]} of 20 ways" in str(refused.value)
    assert [(share.ways, share.bandwidth) for share in out] == [(3, 1)] * 2


@pytest.mark.parametrize("policy", native.policies())
def test_every_policy_runs_a_task_set_legally_and_has_sound_parameters(policy):
    for each in native.parameters(policy):
        assert each.minimum <= each.default <= each.maximum and each.name.isidentifier()
    names = ("controller", "sort", "stream-filter", "xz", "sqlite3")
    tables = [native.LoadedTable((SHIPPED / f"{name}.dna").read_bytes()) for name in names]
    tasks = [periodic(table, n % 4, 150 + 10 * n, 5) for n, table in enumerate(tables)]
    jobs, _ = simulate(policy, Limits(), 4, tasks)
    assert (jobs["finish_ns"] > jobs["release_ns"]).all()


def test_parameters_reach_the_policy_from_dna_allocate_and_are_checked(tmp_path):
    write_table(make_table(lambda w, b: [(1e9, 1e9 if w >= 9 else 1e8)]), tmp_path / "cliff.dna")
    write_table(make_table(lambda w, b: [(1e9, 1e8 + 1e6 * w)]), tmp_path / "slope.dna")
    cores = [f"{tmp_path}/{name}.dna@0" for name in ("slope", "cliff")]
    command = ("allocate", "--json", "--policy", "ucp", *cores)
    assert dna(*command) != dna(*command, "--set", "lookahead=1")
    assert "It has lookahead (1 to 32)" in dna_refuses(*command, "--set", "lookahead=0")
    assert "expected NAME=" in dna_refuses(*command, "--set", "lookahead")
    with pytest.raises(DnaError, match="It has none"):
        native.check_parameters("even", {"x": 1})


def test_pace_misses_far_fewer_deadlines_than_dadna_and_takes_an_experiments_parameters(tmp_path):
    tables = [str(SHIPPED / f"{name}.dna") for name in ("controller", "sort", "stream-filter")]
    # At this load DADNA has begun to miss, and the sets are not yet hopeless.
    text = f"tables = {tables}\npolicies = ['dadna', 'pace']\nutilizations = [2.4]\n"
    text += "tasksets = 4\nduration_s = 3\n"

    def misses(name, more=""):
        (tmp_path / "e.toml").write_text(text + more)
        dna("run", tmp_path / "e.toml", "--workers", 1, "-o", tmp_path / name)
        jobs = rows_of(tmp_path / name / "jobs.csv")
        late = [job["policy"] for job in jobs if int(job["finish_ns"]) > int(job["deadline_ns"])]
        return late.count("dadna"), late.count("pace")

    dadna, pace = misses("usual")
    assert pace < dadna / 3
    assert misses("blind", "[parameters.pace]\ncushion = 1000\nhorizon = 1\nahead = 1")[1] > pace
    (tmp_path / "e.toml").write_text(text + "[parameters.pace]\nhaste = 1")
    assert "does not take haste=1" in dna_refuses("run", tmp_path / "e.toml", "-o", tmp_path / "x")


@pytest.mark.parametrize(
    ("policy", "longer", "moves_at"),
    [("pace", 1.5, [4, 6]), ("pace", 1.01, [4, 4]), ("pace", 3, [4, 4]), ("dna", 1.5, [4, 4])],
)
def test_pace_learns_a_programs_real_length_from_its_last_job(policy, longer, moves_at):
    def table(scale):
        return load(make_table(lambda w, b: [(4e8 * scale, 5e7 * w), (8e8 * scale, 1e9)]))

    tasks = [periodic(table(1), 0, 10_000, 2)._replace(actual=table(longer))]
    tasks += [periodic(steady(lambda w, b: 1e8 + 1e5 * w), 1, 10_000, 2)]
    settings = {"urgency": 0, "replan": 0, "ahead": 1, "margin": 0} if policy == "pace" else {}
    _, log = simulate(policy, Limits(), 2, tasks, (0, 20_000 * MS), settings)
    starved = (log["task"] == 0) & (log["ways"] == 3)
    moved = [log["instructions"][starved & (log["job"] == job)].min() / 1e8 for job in (0, 1)]
    assert moved == pytest.approx(moves_at, abs=0.04)


def test_a_length_is_believed_only_while_jobs_agree():
    table, jobs = load(make_table(lambda w, b: [(1e9, 1e9)])), ffi.new("struct dna_jobs *")
    scales = []
    for length in (1.25, 0.75, 1.25, 1.25, 1.26, 1):
        lib.dna_learn_length(jobs, table.pointer, int(length * 1e9))
        scales.append(round(jobs.scale / 4096, 2))
    assert scales == [0.8, 0, 0, 0.8, 0.79, 0]


def test_a_plan_that_leaves_a_busy_core_nothing_is_illegal():
    inputs = {"limits": (20, 20, 3, 1), "nr_cores": 2, "fixed": [(20, 20), (0, 0)]}
    state, out = ffi.new("struct dna_state *", inputs), ffi.new("struct dna_share[2]")
    assert not lib.dna_decide(native.find_policy("even"), state, out)
    state.cores[1].busy = True
    assert lib.dna_decide(native.find_policy("even"), state, out) and out[1].ways == 3


def test_a_job_far_faster_than_its_table_never_seems_urgent():
    """At this speed, 32 bits of its table's nanoseconds would wrap round to a divisor of zero."""
    jobs = [Job(steady(lambda w, b: 3_125_000 * w), slack_ns=30_000 * MS) for _ in range(2)]
    state, _ = native._planned("pace", Limits(), 2, [], None)
    found, ways = ffi.new("struct dna_share[]", 2), []
    for tick in range(150):
        state.now = tick * MS
        for core, retired in enumerate((265_310_456 * tick // 100, 10_000 * tick)):
            seen = {"job": jobs[core].pointer, "busy": True, "fresh": not tick, "retired": retired}
            state.cores[core] = seen | {"slack": 30_000 * MS, "demand": native.ONE // 2}
        assert not lib.dna_decide(native.find_policy("pace"), state, found)
        ways.append(found[0].ways)
    assert max(ways[20:]) <= 5


@pytest.mark.parametrize(("period_ms", "is_spared"), [(10, True), (4, False)])
def test_a_core_with_most_deadlines_is_given_up_only_if_it_is_hopeless(period_ms, is_spared):
    """The quick task takes 5 ms with everything. Its first job is so long that it ends late."""
    small_ways = Platform("A Xeon", 16, 70)
    quick = load(make_table(lambda w, b: [(5e6, 1e8 * min(w, 10))], platform=small_ways))
    slow = load(make_table(lambda w, b: [(1e8, 6e8 + 2e7 * w)]))
    lengths = np.array([6.0, *[1] * 99])
    tasks = [periodic(quick, 0, period_ms, 100)._replace(lengths=lengths, way_kib=0)]
    _, log = simulate("pace", Limits(), 2, [*tasks, periodic(slow, 1, 105, 8)], (40 * MS, 45 * MS))
    assert set(log["ways"][log["core"] == 0]) == {10 if is_spared else 3}


@pytest.mark.parametrize(
    ("is_learnt", "period_ms", "ways"), [(True, 105, 10), (True, 130, 3), (False, 105, 3)]
)
def test_a_tight_core_with_a_learnt_table_lends_nothing(is_learnt, period_ms, ways):
    flat = replace(make_table(lambda w, b: [(1e8, 1e9)]), is_learnt=is_learnt)
    tasks = [periodic(load(flat), 0, period_ms), periodic(steady(lambda w, b: 5e7 * w), 1, 1000)]
    _, log = simulate("pace", Limits(), 2, tasks, (0, 50 * MS))
    assert set(log["ways"][log["core"] == 0]) == {ways}


def beside_a_loop(deadline_ms, is_warm=True):
    """The loop takes 0.5 ms with three ways, and 5 ms with fewer. Returns each mask that it had."""
    loop = with_memory(make_table(lambda w, b: [(5e5, 1e9 if w >= 3 else 1e8)]))
    hungry = load(with_memory(make_table(lambda w, b: [(1e7, 5e7 * w)])))
    tasks = [periodic(hungry, 0, 50, 4), periodic(hungry, 2, 70, 3), periodic(hungry, 3, 90, 2)]
    own = periodic(load(replace(loop, is_warm=is_warm)), 1, 10, 20)
    tasks += [own._replace(deadline_ns=deadline_ms * MS)]
    _, log = simulate("pace", Limits(), 4, tasks, (0, 180 * MS))
    return set(log["mask"][log["core"] == 1])


def test_a_loop_with_no_time_to_refill_keeps_an_even_share_that_never_moves():
    assert beside_a_loop(deadline_ms=1) == {0x1F}
    assert len(beside_a_loop(deadline_ms=6)) > 2
    assert len(beside_a_loop(deadline_ms=1, is_warm=False)) > 2


def test_a_job_that_is_nearly_due_gets_an_even_share_of_the_bandwidth():
    quick, greedy = load(make_table(lambda w, b: [(1e5, 1e9)])), steady(lambda w, b: 5e7 * b)
    assert shares("pace", Job(quick, 0, 2 * MS), Job(greedy, 0, 1050 * MS))[0].bandwidth == 10
    assert shares("pace", Job(quick, 0, 3 * MS), Job(greedy, 0, 1050 * MS))[0].bandwidth == 1


def planned(*loads):
    """pace's state after a plan and a first decision, with the masks that follow."""
    state, _ = native._planned("pace", Limits(), len(loads), loads, None)
    return state, decided(state)


def decided(state):
    found = ffi.new("struct dna_share[]", state.nr_cores)
    assert not lib.dna_decide(native.find_policy("pace"), state, found)
    assert lib.dna_lay_out(ffi.addressof(state, "layout"), found, state.nr_cores, 0, 20, 2)
    return state.layout.masks[0 : state.nr_cores]


def loop_table(ms, slowdown):
    table = with_memory(make_table(lambda w, b: [(ms * 1e6, 1e9 if w > 1 else 1e9 / slowdown)]))
    return load(replace(table, is_warm=True))


@pytest.mark.parametrize(("ms", "mask"), [(0.5, 0x3FF), (0.95, 0x3FF), (1.01, 0)])
def test_a_loop_is_anchored_only_if_an_even_share_suffices(ms, mask):
    other = native.Load(steady(lambda w, b: 1e9), 2000 * MS, 0)
    _, masks = planned(other, native.Load(loop_table(ms, 10), 10 * MS, 1, MS))
    assert list(masks) == [0, mask]


def test_a_loop_that_proves_sturdy_stays_put_while_a_fragile_one_lies_above_it():
    def masks_after(state, *tables):
        loads = [(table.pointer, 10 * MS, core, MS) for core, table in enumerate(tables)]
        space = ffi.new("struct dna_plan_space *")
        lib.dna_plan(native.find_policy("pace"), state, loads, len(loads), space)
        return list(decided(state))

    sturdy, fragile = loop_table(0.5, 1), loop_table(0.5, 10)
    state, _ = planned(*(native.Load(fragile, 10 * MS, core, MS) for core in (0, 1)))
    assert masks_after(state, sturdy, fragile) == [0x3FF, 0xFFC00]
    assert masks_after(state, sturdy, sturdy) == [0, 0]


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_new_table_does_not_pin_a_core_again_once_it_was_late(is_warm):
    table = make_table(lambda w, b: [(1e8, 1e9 if w > 1 else 1e8)])
    learnt = load(replace(table, is_learnt=True, is_warm=is_warm))
    loads = [native.Load(learnt, 105 * MS, 0), native.Load(learnt, 500 * MS, 1)]
    state, masks = planned(*loads)
    assert list(masks) == [0x3FF, 0]
    job = Job(learnt)
    state.cores[0] = {"job": job.pointer, "busy": True, "slack": -1}
    assert decided(state)[0] == 0xFFFFF
    state.cores[0] = {"job": ffi.NULL, "busy": False}
    space, tasks = ffi.new("struct dna_plan_space *"), [(learnt.pointer, *t[1:]) for t in loads]
    lib.dna_plan(native.find_policy("pace"), state, tasks, 2, space)
    assert list(decided(state)) == [0, 0]


def test_even_shares_that_pass_the_test_are_guaranteed_when_a_loop_is_anchored():
    """vC2M would give the loop one partition, with which it could not refill in time."""
    use = with_memory(
        make_table(lambda w, b: [(1e6, 1e9 if w > 1 else 2e7)]),
        lambda w, b: (0, 0, 0) if w > 1 else (100_000, 100_000, 0),
    )
    loop = native.Load(load(replace(use, is_warm=True)), 50 * MS, 0, 4600_000)
    batch = native.Load(load(with_memory(make_table(lambda w, b: [(1e7, 1e7 * b)]))), 500 * MS, 1)
    state, masks = planned(loop, batch)
    assert state.guaranteed and masks[0] == 0x3FF


def test_a_tight_core_that_is_late_gets_more_than_an_even_share():
    """Its table promises 100 ms with an even share, and it really takes 125."""
    learnt = replace(make_table(lambda w, b: [(1e8, 1e8 * b)]), is_learnt=True)
    actual = load(make_table(lambda w, b: [(1e8, 8e7 * b)]))
    tasks = [periodic(load(learnt), 0, 105, 8)._replace(actual=actual)]
    tasks += [periodic(steady(lambda w, b: 1e9), 1, 5000)]
    jobs, log = simulate("pace", Limits(), 2, tasks, (0, 100 * MS))
    assert set(log["bandwidth"][log["core"] == 0]) == {10}
    assert np.count_nonzero(jobs["finish_ns"] > jobs["deadline_ns"]) == 1
