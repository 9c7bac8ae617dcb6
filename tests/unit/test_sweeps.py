# SPDX-License-Identifier: GPL-2.0-only
"""Sweeps and --set: which variants a file has, and what each of them is run with."""

import numpy as np
import pytest

from dna_allocator import native
from dna_core.errors import DnaError
from dna_experiments import simulation
from dna_experiments.plan import read_plan
from dna_experiments.runner import run_plan
from dna_targets.target import SIM, Targets
from helpers import ROOT, SHIPPED, dna_refuses, invoke, rows_of

FILE = f"""
    tables = ["{SHIPPED}/controller.dna"]
    policies = ["even", "pace"]
    cores = 2
    utilizations = [1.2]
    duration_s = 0.3
    [parameters.pace]
    urgency = [1, 3]
"""
SCENARIOS = ROOT / "scripts/examples/vcat-isolation.toml"


@pytest.fixture
def file(tmp_path):
    (tmp_path / "e.toml").write_text(FILE)
    return tmp_path / "e.toml"


def test_each_combination_has_a_label_and_its_parameters_are_recorded(file, tmp_path):
    plan = read_plan(file, ["refill=[0.5, 1]"])
    results = run_plan(plan, tmp_path, tmp_path / "out", Targets((SIM,), workers=1))
    labels = [
        f"{policy} refill={refill}"
        for policy in ("even", "pace urgency=1", "pace urgency=3")
        for refill in (0.5, 1)
    ]
    assert (
        list(dict.fromkeys(job["policy"] for job in rows_of(tmp_path / "out/jobs.csv"))) == labels
    )
    assert results.file.variants[labels[4]].swept == {"urgency": 3, "refill": 0.5}

    defaults = {each.name: each.default for each in native.parameters("pace")}
    assert results.about["catalogue"][results.name(labels[4])]["settings"] == {
        "policy": "pace",
        "parameters": defaults | {"urgency": 3},
        "cores": 2,
        "refill": 0.5,
        "tick_ms": 1,
    }


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("parameters.dna.hold_ms", [0, 50]),
        ("refill", [0, 2]),
        ("cores", [2, 3]),
        ("tick_ms", [1, 0.25]),
    ],
)
def test_a_swept_value_gives_what_it_gives_alone_and_on_the_same_jobs(file, key, values):
    def jobs(given):
        tables = f'tables=["{SHIPPED}/controller.dna", "{SHIPPED}/sort.dna"]'
        plan = read_plan(file, [tables, 'policies=["dna"]', f"{key}={given}"])
        return [simulation.run_one(plan, spec).jobs for spec in plan.specs(plan.runs)]

    (first, second), [alone] = jobs(values), jobs(values[1])
    assert np.array_equal(second["finish_ns"], alone["finish_ns"])
    assert not np.array_equal(first["finish_ns"], second["finish_ns"])
    for column in ("task", "release_ns", "deadline_ns"):
        assert np.array_equal(first[column], second[column])
    assert first["instructions"] == pytest.approx(second["instructions"], rel=1e-3)


def test_a_dynamic_policy_decides_at_each_tick(file):
    plan = read_plan(file, ['policies=["dna"]', "tick_ms=0.25"])
    decisions = simulation.run_one(plan, *plan.specs(plan.runs), (0, 10**6)).decisions
    assert set(decisions["time_ns"]) >= {0, 250_000, 500_000, 750_000}


def test_the_check_judges_each_variant_with_its_own_cores_and_tick(file):
    sweeps = ['policies=["even"]', "cores=[1, 2]", "tick_ms=[1, 100]"]
    lines = invoke("check", file, *(f"--set={each}" for each in sweeps)).stdout.splitlines()
    assert [line.split()[2:6] for line in lines[1:5]] == [
        ["even", "cores=1", "tick_ms=1", "unschedulable"],
        ["even", "cores=1", "tick_ms=100", "unschedulable"],
        ["even", "cores=2", "tick_ms=1", "schedulable"],
        ["even", "cores=2", "tick_ms=100", "likely"],
    ]


def test_refill_cannot_be_swept_on_xen(file, tmp_path):
    options = "--set", "refill=[0, 1]", "--target", "emulator", "-o", tmp_path / "out"
    assert "cannot be swept on Xen" in dna_refuses("run", file, *options)
    assert not (tmp_path / "out").exists()


HUGE = [f"parameters.pace.{name}={list(range(1, 101))}" for name in ("replan", "ahead", "horizon")]


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        (["refill=[]"], "refill: list should have at least 1 item"),
        (["refill=[1, 1.0]"], "refill lists the same value twice"),
        (["cores=[2, 16]"], "cores: input should be less than or equal to 15, not 16"),
        (["cores=[2, 8]"], "8 cores share"),
        (["tick_ms=0.1234"], "whole number of microseconds"),
        (["parameters.pace.urgency=[1, 7]"], "does not take urgency=7"),
        (["parameters.pace.urgency=[1, 1.5]"], "pace.urgency: input should be a valid integer"),
        (HUGE, r"limit of 10\^6 runs"),
        (HUGE[:2], "20,001 variants, and the limit is 1,000"),
        (["sed=2"], r"with --set: unknown key sed \(did you mean seed"),
        (["seed"], "must have the form KEY=VALUE"),
        (["seed=1\ncores=3"], "must set one key"),
        (["policies=[dna]"], "quote it for the shell"),
        (["cores.more=1"], "cores is not a table"),
        (["parameters.dna.hold_ms=1"], "not among the policies"),
    ],
)
def test_a_bad_sweep_or_override_is_refused(file, overrides, reason):
    with pytest.raises(DnaError, match=reason):
        read_plan(file, overrides)


def test_an_override_changes_only_its_own_key(file):
    overrides = ["parameters.PACE.margin = 9", "placement=balanced", "seed=5", "seed=6"]
    changed = read_plan(file, overrides).file
    assert (changed.placement, changed.seed) == ("balanced", 6)
    assert changed.parameters["pace"].items() >= {"margin": 9}.items()
    assert list(changed.variants) == ["even", "pace urgency=1", "pace urgency=3"]


def test_an_override_reaches_a_scenario_and_a_task():
    overrides = ["scenarios.alone.policy=pace", "tasks.victim.period_ms=300", "tasks.1.core=5"]
    changed = read_plan(SCENARIOS, overrides).file
    assert (changed.tasks[0].period_ms, changed.tasks[1].core) == (300, 5)
    assert len(changed.scenarios["alone"].parameters) == len(native.parameters("pace"))
    with pytest.raises(DnaError, match="no task with that name or number"):
        read_plan(SCENARIOS, ["tasks.nobody.core=1"])
