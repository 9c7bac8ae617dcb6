# SPDX-License-Identifier: GPL-2.0-only
"""A results folder that grows: what is run again, what is kept, and what is never mixed."""

import itertools
import runpy
import shutil
from pathlib import Path

import pytest

from dna_allocator import native, sources
from dna_core.errors import DnaError
from dna_experiments import simulation
from dna_experiments.outcome import Outcome, columns_of
from dna_experiments.plan import read_plan
from dna_experiments.results import read_results
from dna_experiments.runner import run_plan
from dna_experiments.store import ResultsBatch
from dna_targets.target import EMULATOR, SIM, Targets
from helpers import ROOT, SHIPPED, rows_of, written_at

FILE = f"""
    tables = ["{SHIPPED}/controller.dna"]
    policies = ["even", "pace"]
    cores = 2
    utilizations = [1.2]
    duration_s = 0.1
"""
IDENTITY = {"build": "one", "platform": {"cpu": "Xeon", "ways": 20, "bandwidth": 20}}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs the file with some changes, and returns the runs that had to be simulated."""
    (tmp_path / "e.toml").write_text(FILE)
    made, run_one = [], simulation.run_one

    def noting(plan, spec, *more):
        made.append(spec.run)
        return run_one(plan, spec, *more)

    def run(*overrides, out="out", timeline=False):
        made.clear()
        plan = read_plan(tmp_path / "e.toml", overrides)
        run_plan(plan, tmp_path, tmp_path / out, Targets((SIM,), workers=1), timeline)
        return set(made)

    monkeypatch.setattr(simulation, "run_one", noting)
    return run


def test_only_what_is_new_is_run_and_the_folder_equals_a_fresh_one(run, tmp_path):
    assert len(run()) == 2
    changes = ['policies=["dna", "even", "pace"]']
    assert run(*changes) == {("dna", 1.2, 0)}
    changes += ["parameters.pace.urgency=[0, 2]"]  # The second is the default.
    assert run(*changes) == {("pace urgency=0", 1.2, 0)}
    changes += ["utilizations=[0.5, 1.2]"]
    assert {each[1:] for each in run(*changes)} == {(0.5, 0)}
    changes += ["tasksets=2"]
    assert {each[1:] for each in run(*changes)} == {(0.5, 1), (1.2, 1)}

    assert len(run(*changes, out="fresh")) == 16
    assert (tmp_path / "out/jobs.csv").read_bytes() == (tmp_path / "fresh/jobs.csv").read_bytes()


def test_what_is_dropped_is_kept_but_not_shown(run, tmp_path):
    run("parameters.pace.urgency=[0, 2]", "tasksets=2", timeline=True)
    kept, whole = written_at(tmp_path / "out/runs"), rows_of(tmp_path / "out/jobs.csv")

    assert not run('policies=["pace"]', "parameters.pace.urgency=0")
    assert read_results(tmp_path / "out").finished == [("pace", 1.2, 0)]
    assert rows_of(tmp_path / "out/jobs.csv") == [
        job | {"policy": "pace"}
        for job in whole
        if (job["policy"], job["taskset"]) == ("pace urgency=0", "0")
    ]
    run('policies=["dna"]')
    assert not (tmp_path / "out/decisions.csv").exists()

    assert not run("parameters.pace.urgency=[0, 2]", "tasksets=2")
    assert kept.items() < written_at(tmp_path / "out/runs").items()
    assert rows_of(tmp_path / "out/jobs.csv") == whole


def test_an_edited_policy_is_run_again_and_its_old_runs_go(run, tmp_path, monkeypatch, capsys):
    run()
    monkeypatch.setitem(sources.DIGESTS, "pace", "edited")
    assert run() == {("pace", 1.2, 0)}
    assert "The source has changed for pace," in capsys.readouterr().err
    assert written_at(tmp_path / "out/runs").keys() == {"u1.2-s0-even.npz", "u1.2-s0-pace.2.npz"}

    before = native.parameters
    monkeypatch.setattr(native, "parameters", lambda p: [e._replace(default=1) for e in before(p)])
    monkeypatch.setitem(sources.DIGESTS, "pace", "with other defaults")
    assert run() == {("pace", 1.2, 0)}
    assert len(written_at(tmp_path / "out/runs")) == 2


def test_placement_by_vc2m_makes_every_policy_depend_on_it(run, monkeypatch):
    run("placement=vc2m")
    monkeypatch.setitem(sources.DIGESTS, "vc2m", "edited")
    assert len(run("placement=vc2m")) == 2


def test_other_shared_code_is_refused_and_loses_nothing(run, tmp_path, monkeypatch):
    run()
    before = {path: path.read_bytes() for path in (tmp_path / "out").rglob("*.*")}
    monkeypatch.setitem(sources.DIGESTS, "", "edited")
    with pytest.raises(DnaError, match="differ in build"):
        run('policies=["dna"]')
    assert {path: path.read_bytes() for path in (tmp_path / "out").rglob("*.*")} == before


class KilledError(Exception):
    pass


def test_a_kill_before_any_change_to_a_file_mixes_nothing(run, tmp_path, monkeypatch):
    """The edit slows every job, so that an outdated run would show in the results."""
    changes = 'policies=["even"]', "tasksets=2", "cores=4"

    def finishes(folder):
        results = read_results(tmp_path / folder)
        return {each: results.outcome(each).end_ns for each in results.finished}

    run(*changes)
    old, old_csv = finishes("out"), (tmp_path / "out/jobs.csv").read_bytes()
    monkeypatch.setitem(sources.DIGESTS, "even", "edited")
    monkeypatch.setattr(simulation, "HOUSEKEEPING", 0.5)
    run(*changes, out="fresh")
    new, new_csv = finishes("fresh"), (tmp_path / "fresh/jobs.csv").read_bytes()
    assert not old.items() & new.items()

    def dying(function, steps, last):
        def step(path, *more, **options):
            is_a_change = function.__name__ == "replace" or path.suffix != ".part"
            if is_a_change and next(steps) == last:
                raise KilledError
            return function(path, *more, **options)

        return step

    for last in itertools.count():
        folder, steps = shutil.copytree(tmp_path / "out", tmp_path / str(last)), itertools.count()
        with monkeypatch.context() as patch:
            for name in ("replace", "unlink"):
                patch.setattr(Path, name, dying(getattr(Path, name), steps, last))
            try:
                run(*changes, out=folder)
                break
            except KilledError:
                pass
        found, csv = finishes(folder), folder / "jobs.csv"
        assert found == old or found.items() <= new.items()
        assert not csv.exists() or csv.read_bytes() == (old_csv if found == old else new_csv)
        run(*changes, out=folder)
        assert finishes(folder) == new and len(written_at(folder / "runs")) == 2
    assert last >= 7


def pretend_xen(path, folder, *overrides):
    """Fills a folder with empty runs. Returns the set-up that each of them would have had."""
    batch, made = (
        ResultsBatch(read_plan(path, overrides), folder, Targets((EMULATOR,)), False, None),
        {},
    )
    with batch.opened():
        for set_up, runs in batch.stages():
            batch.begin(IDENTITY)
            for spec in batch.plan.specs(runs):
                batch.store(spec, Outcome(spec.tasks, columns_of([], ["task"]), {}))
                made[spec.run] = set_up
        batch.finish()
    return made


def test_on_xen_a_task_set_keeps_the_guest_that_it_first_had(tmp_path):
    (path := tmp_path / "e.toml").write_text(FILE)
    [first] = set(pretend_xen(path, tmp_path / "out").values())
    made = pretend_xen(path, tmp_path / "out", "utilizations=[1.2, 4]", "cores=[2, 3]", "refill=0")
    assert len(made) == 6 and ("even cores=2", 1.2, 0) not in made
    assert made["even cores=3", 1.2, 0] == (3, first.max_tasks)
    assert made["even cores=2", 4, 0].max_tasks >= 10 > first.max_tasks


def test_scenarios_can_be_added_and_changed_unless_a_guest_would_boot_differently(tmp_path):
    where = ROOT / "scripts/examples/vcat-isolation.toml", tmp_path / "out"
    pretend_xen(*where)
    made = pretend_xen(*where, "scenarios.new.policy=even", "scenarios.alone.policy=even")
    assert {run.variant for run in made} == {"new", "alone"}
    assert not pretend_xen(*where)
    with pytest.raises(DnaError, match="a guest's most partitions"):
        pretend_xen(*where, f"scenarios.new.vcat.{read_plan(where[0]).file.guests[0]}=17")


def test_a_policy_depends_on_the_files_that_it_uses_and_on_no_others(tmp_path):
    alloc = shutil.copytree(ROOT / "xen/common/sched/dna/alloc", tmp_path / "alloc")
    (alloc / "helper.h").write_text("int helper(void);\n")
    (alloc / "helper.c").write_text("int helper(void) { return 1; }\n")
    (alloc / "mine.c").write_text("""
        #include "helper.h"
        #include "policy.h"
        static void decide(struct dna_state *state, struct dna_share *shares)
        { if (helper()) dna_policy_ucp.decide(state, shares); }
        const struct dna_policy dna_policy_mine = { .name = "mine", .decide = decide };
    """)
    with (alloc / "policies.h").open("a") as header:
        header.write("DNA_POLICY(mine)\n")
    dependencies = runpy.run_path(ROOT / "simulator/source_digests.py")["dependencies"]
    found = dependencies(list(alloc.glob("*.c")), [alloc])
    names = {policy: {path.name for path in paths} for policy, paths in found.items()}

    assert names["mine"] == {"mine.c", "helper.c", "helper.h", "ucp.c"}
    assert names["ucp"] == {"ucp.c"}
    assert names["pace"] >= {"pace.c", "pace.h", "pace-ways.c"} | names["vc2m"] | names["even"]
    assert names["vc2m"] and not names["dna"] & names["pace"]
    assert names[""] >= {"policy.c", "policy.h", "table.c"}
    assert set().union(*names.values()) == {p.name for p in alloc.glob("*.[ch]")} - {"policies.h"}
    assert not any(names[""] & files for policy, files in names.items() if policy)
