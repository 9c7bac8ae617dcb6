# SPDX-License-Identifier: GPL-2.0-only
"""The programs of experiment and scenario files, and how their loops are started."""

from dataclasses import replace

import pytest

from dna_core.errors import DnaError
from dna_experiments.plan import read_plan
from dna_tables.table import read_table, to_bytes
from dna_targets.xen import Xen
from dna_workloads import catalogue
from dna_workloads.program import NOTHING
from helpers import SHIPPED
from unit.test_driver import Dom0

EXPERIMENT = """
    tables = ["job.dna"]
    policies = ["even"]
    duration_s = 2
    tasks = [{ table = "job", period_ms = 1000 }]
"""
SCENARIOS = """
    duration_s = 2
    scenarios.only.policy = "even"
    [[tasks]]
    name = "job"
    core = 0
    period_ms = 1000
    watch = true
"""
BOTH = pytest.mark.parametrize(
    "start",
    [f'{EXPERIMENT}[programs.job]\ncommand = "cat -u"\n', f'{SCENARIOS}program = "cat -u"\n'],
    ids=["experiment", "scenarios"],
)


@pytest.fixture
def read(tmp_path):
    """Returns a file's plan and its one program. Its table is that of the loop `cat -u`."""
    loop = catalogue.resolve("cat -u", None, loop=True)
    notes = {"program": loop.recipe | {"supplies": None}, "digest": loop.digest()}
    table = replace(read_table(SHIPPED / "stream-filter.dna"), name="job", notes=notes)
    (tmp_path / "job.dna").write_bytes(to_bytes(table))
    for name in "abc":
        (tmp_path / name).write_text(name)

    def plan_and_program(text):
        (tmp_path / "e.toml").write_text(text)
        plan = read_plan(tmp_path / "e.toml")
        return plan, *plan.programs(tmp_path, tmp_path)

    return plan_and_program


@BOTH
def test_both_formats_take_the_settings_with_paths_from_their_folder(read, start, tmp_path):
    settings = 'stdin = "a"\nfiles = ["b"]\ninputs = ["c"]\nenv.N = "1"\nloop = false'
    _, program = read(start.replace("-u", "{input}") + settings)
    assert (program.dependencies.stdin, program.inputs) == (f"{tmp_path}/a", (f"{tmp_path}/c",))
    assert f"{tmp_path}/b" in program.files and program.env == {"N": "1"} and not program.is_loop


@pytest.mark.parametrize(
    "text",
    [
        EXPERIMENT,
        f'{EXPERIMENT}programs.job = "cat -u"',
        f'{SCENARIOS}program = "cat -u"\ntable = "job.dna"',
    ],
)
def test_a_loops_table_needs_no_setting(read, text, capsys):
    assert read(text)[1].is_loop and "warning" not in capsys.readouterr().err


def test_running_a_loops_table_in_another_way_gets_a_warning(read, capsys):
    assert not read(EXPERIMENT + 'programs.job = { command = "cat -u", loop = false }')[1].is_loop
    assert "setting of loop differs" in capsys.readouterr().err


@BOTH
@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("env.N = 1", "env.N: input should be a valid string"),
        ('env = ["N=1"]', "env: it takes a { table }"),
        ('input = ["a"]', r"did you mean inputs\?"),
        ('loop = "yes"', "loop: input should be a valid boolean"),
        ('stdin = ""', "stdin: string should have at least 1"),
        ('files = [""]', "files: string should have at least 1"),
        ('files = ["d"]', "program job: .*/d, which the program needs, does not exist"),
        ('inputs = ["\\u0000"]', "program job: .* does not exist"),
    ],
)
def test_a_bad_setting_is_named(read, start, setting, reason):
    with pytest.raises(DnaError, match=reason):
        read(start + setting)


@BOTH
@pytest.mark.parametrize("is_loop", [True, False])
def test_a_loop_starts_afresh_and_fills_empty_caches_under_the_policy(read, start, is_loop):
    plan, program = read(f"{start}loop = {str(is_loop).lower()}")
    xen = Xen(dom0 := Dom0())
    xen.cpus = [1, 2, 3, 4]
    plan.testbed([program], None, True).measure(xen, *plan.specs(plan.runs))
    steps, bound = [], None
    for words in map(str.split, dom0.commands):
        if words[:1] == ["dna-bind"] and words[-1] == "1":
            bound = words[2]
        elif words[:1] == ["dna-release"] and (is_loop or bound == "job"):
            steps.append(bound + " from cold" * ("--cold" in words))
        elif words[-1:] == ["even"]:
            steps.append("even")
    as_loop = [NOTHING.name, "job", "even", "job from cold", "even", "job"]
    assert steps == (as_loop if is_loop else ["even", "job from cold"])
