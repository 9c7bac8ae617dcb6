# SPDX-License-Identifier: GPL-2.0-only
"""A program's variables, standard input, list of inputs and loop, on their way to the guest."""

import hashlib
import json
import shutil
import subprocess

import pytest

from dna_core.errors import DnaError
from dna_targets import trial
from dna_workloads import catalogue
from dna_workloads.program import Program, guest_archive

AWKWARD = """a b'c"$(echo d)\\1*"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a", "b", "helper", AWKWARD):
        (tmp_path / name).write_text(f"the text of {name}")
    return tmp_path


def resolve(command, **settings):
    return catalogue.resolve(command, None, name="job", **settings)


def runner_files(programs):
    """The words of each file under /programs in the guest's archive."""
    archive, found, at = guest_archive(programs), {}, 0
    while at < len(archive):
        size, length = (int(archive[at + n : at + n + 8], 16) for n in (54, 94))
        name, start = archive[at + 110 : at + 109 + length].decode(), (at + 113 + length) & ~3
        if name.startswith("/programs/") and size:
            words = archive[start : start + size].decode().split("\0")[:-1]
            found[name.removeprefix("/programs/")] = words
        at = (start + size + 3) & ~3
    return found


def reviewed(program, *reports):
    """Each report is the lines of one of the program's trial runs."""
    trials = trial.Trials([program], None, "1 s")
    texts = ("".join(f"dna-trial: {line}\n" for line in lines) for lines in reports)
    by_name = dict(zip(trial.names_to_try([program]), texts, strict=True))
    trials.until_complete(lambda: trials.review(by_name))
    return trials


def test_a_program_without_settings_has_the_digest_that_released_tables_hold():
    expected = hashlib.sha256(b"job\0-x" + hashlib.sha256(b"code").digest()).hexdigest()
    assert Program("job", ("job", "-x"), "/", {"/job": b"code"}, {}).digest() == expected
    assert resolve("cat a").recipe.keys() == {"command", "cwd", "files"}


def test_each_setting_changes_the_digest_and_survives_in_the_recipe():
    settings = [{}, {"loop": True}, {"env": {"N": "1"}}, {"env": {"N": "2"}}]
    settings += [{"inputs": ["a", "b"]}, {"inputs": ["b", "a"]}]
    programs = [resolve("cat -u", **each) for each in settings]
    assert len({program.digest() for program in programs}) == len(settings)
    for program in (*programs, resolve("cat -u", stdin="a"), resolve("sqlite3", env={"N": "1"})):
        stored = json.dumps(program.recipe | {"supplies": program.dependencies.record()})
        again = catalogue.from_recipe("job", json.loads(stored), None)
        assert (again.digest(), again.recipe) == (program.digest(), program.recipe)
        assert runner_files([again]) == runner_files([program])


def test_the_runner_is_told_of_a_loop_its_input_and_its_variables(home):
    words = runner_files([resolve("cat -u", loop=True, stdin="a", env={"LC_ALL": "x y"})])["job"]
    assert words[:3] == [str(home), "@loop", f"<{home}/a"] and words[-1] == "-u"
    assert {"+LC_ALL=x y", "+PATH=/usr/bin:/bin"} <= {*words} and "+LC_ALL=C" not in words


def test_a_given_variable_is_not_taken_from_our_environment(monkeypatch):
    monkeypatch.setenv("OURS", "a secret")
    program = resolve("echo $OURS $NEW", env={"OURS": "1", "NEW": "2"})
    assert not trial.Trials([program], None, "1 s").programs[0].dependencies.variables


def test_inputs_are_arguments_or_else_standard_input(home):
    named = runner_files([resolve("cat --from={input}", inputs=["b", "a"], stdin="helper")])
    assert [named[f"job/{n}"][-1] for n in "01"] == [f"--from={home}/b", f"--from={home}/a"]
    assert named["job/1"][1] == f"<{home}/helper"
    piped = runner_files([resolve("sort", inputs=["b", "a"])])
    assert piped == {
        f"job/{n}": [str(home), f"<{home}/{name}", shutil.which("sort")]
        for n, name in enumerate("ba")
    }


@pytest.mark.parametrize(
    "command",
    [
        *("cat {input}", "cat <{input}", 'cat "{input}" | cat', "cat '{input}' | cat"),
        *("sh -ec 'cat {input}'", """sh -c 'cat "$0"' {input}"""),
    ],
)
def test_an_inputs_name_stays_text(command):
    [program] = resolve(command, inputs=[AWKWARD]).for_each_input()
    assert subprocess.check_output(program.argv, text=True) == f"the text of {AWKWARD}"


@pytest.mark.parametrize(
    ("command", "settings", "reason"),
    [
        ("cat", {"inputs": ["c"]}, "/c does not exist"),
        ("cat", {"inputs": ["."]}, "must be a plain file"),
        ("cat", {"inputs": ["/proc/version"]}, "must be a plain file"),
        ("cat", {"inputs": ["a"] * 257}, "256 inputs"),
        ("cat", {"inputs": ["a"], "loop": True}, "cannot take a list of inputs"),
        ("cat", {"inputs": ["a"], "stdin": "b"}, "b cannot be that too"),
        ("cat", {"stdin": "c"}, "c, which the program is to read, does not exist"),
        ("cat", {"stdin": "a\0"}, "NUL"),
        ("cat", {"env": {"A=B": "1"}}, "cannot be a variable's name"),
        ("cat", {"env": {"A": "\0"}}, "NUL"),
        ("sqlite3", {"loop": True}, "cannot run as a loop"),
        ("parsec/x264", {"inputs": ["a"]}, "from PARSECDIR, and no others"),
    ],
)
def test_bad_settings(command, settings, reason):
    with pytest.raises(DnaError, match=reason):
        resolve(command, **settings)


@pytest.mark.parametrize(
    "damage", [{"env": []}, {"env": {"A": 1}}, {"loop": "yes"}, {"inputs": "a"}, {"inputs": [1]}]
)
def test_damaged_settings_in_a_recipe(damage):
    with pytest.raises(DnaError, match="is damaged"):
        catalogue.from_recipe("job", resolve("cat").recipe | damage, None)


def test_each_input_has_a_trial_and_the_program_gets_what_any_of_them_lacked(home):
    program, passed = resolve("cat {input}", inputs=["a", "b"]), ["status 0", "end "]
    files = runner_files(trial.with_trials([program]))
    assert [files[f"trial+{n}"][-1] for n in "01"] == [f"{home}/a", f"{home}/b"]
    [complete] = reviewed(program, passed, [f"lacks {home}/helper", *passed]).programs
    assert complete.dependencies.files == (f"{home}/helper",)
    with pytest.raises(DnaError, match=r"job on .*/b \(input 1\) failed .* status 2"):
        reviewed(program, passed, ["status 2", "end "])


def test_a_loops_trial_is_one_job_that_must_see_it_wait():
    program = resolve("cat", loop=True)
    words = runner_files(trial.with_trials([program]))["trial+0"]
    assert "--loop" in words and "@loop" not in words
    assert reviewed(program, ["looped ", "status 0", "end "]).programs == [program]
    with pytest.raises(DnaError, match="as a loop, but it ended with exit status 3"):
        reviewed(program, ["status 3", "end "])
    with pytest.raises(DnaError, match="had not ended its first few jobs after 1 s"):
        reviewed(program, [])


def test_threads_are_noted(capsys):
    assert not reviewed(resolve("cat"), ["status 0", "end "]).threads
    trials = reviewed(resolve("cat"), ["threads 2", "threads 10", "status 0", "end "])
    assert trials.threads == {"job": 10} and "job has 10 threads" in capsys.readouterr().err
