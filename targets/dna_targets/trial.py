# SPDX-License-Identifier: GPL-2.0-only
"""Trial runs of users' commands, before anything is measured.

In a trial run the guest traces which files a command looks for. Only this machine has the user's
files, so it judges the report. If that shows a new dependency, the batch starts again with it.
"""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dna_core.console import say
from dna_core.errors import DnaError, shortened
from dna_targets import litmus
from dna_targets.xen import NeverEndedError, Xen
from dna_workloads import needs
from dna_workloads.dependencies import Dependencies
from dna_workloads.program import Program

PERIOD_US = 10**9
MAX_ROUNDS = 40
CONSOLE_POLLS = 100
FILES_SHOWN = 4

Reports = dict[str, str]
"""What the guest's console said during each trial, by the names that `names_to_try` gives."""


def _trial_name(number: int) -> str:
    """The plus keeps it apart from the names of scenarios' tasks, which cannot have one."""
    return f"trial+{number}"


def _to_try(programs: Iterable[Program]) -> dict[str, Program]:
    """Each input may lead a program to other files, so each has a trial of its own."""
    return {
        f"{program.name} on {shortened(program.inputs[number])} (input {number})"
        if program.inputs
        else program.name: each
        for program in programs
        if program.needs_trial
        for number, each in enumerate(program.for_each_input())
    }


def _traced(program: Program, name: str) -> Program:
    """A loop's trial is one ordinary job, in which the tracer ends it after a few of its waits."""
    tracer = ("dna-runner", "--trace", "/dev/console", *["--loop"] * program.is_loop)
    return replace(program, name=name, argv=(*tracer, *program.argv), is_loop=False)


def with_trials(programs: Iterable[Program]) -> list[Program]:
    """The programs, and a traced copy for each trial run that they need."""
    programs = list(programs)
    tried = enumerate(_to_try(programs).values())
    return programs + [_traced(program, _trial_name(number)) for number, program in tried]


def names_to_try(programs: Iterable[Program]) -> list[str]:
    return list(_to_try(programs))


def all_succeeded(reports: Reports) -> bool:
    return all(needs.has_succeeded(needs.read_trial(report)) for report in reports.values())


def run_trials(xen: Xen, guest: str, names: Iterable[str], timeout_s: float) -> Reports:
    """Run them on vCPU 1, under policy none. If one fails, the guest must not be used again."""
    reports: Reports = {}
    for number, name in enumerate(names):
        bound, start = _trial_name(number), len(xen.guest_console(guest))
        bound = litmus.timed_name(bound, PERIOD_US) if litmus.is_litmus(xen, guest) else bound
        xen.xl("dna-bind", "--program", bound, "-p", PERIOD_US, "-c", xen.cpus[0], guest, 1)
        try:
            xen.run_within(["--jobs=1", "--sample=0"], timeout_s)
        except NeverEndedError:
            return reports | {name: xen.guest_console(guest)[start:]}
        xen.check_jobs(xen.query("jobs"), guest)
        xen.xl("dna-unbind", guest, 1)
        for _ in range(CONSOLE_POLLS):
            reports[name] = xen.guest_console(guest)[start:]
            if needs.read_trial(reports[name])["end"]:
                break
            xen.run("sleep", 0.02)
        else:
            raise DnaError(f"the report on {name}'s trial run did not reach the guest's console")
    return reports


def no_input(program: Program) -> str:
    raise DnaError(
        f'{program.name} reads its standard input, and has none. Give it stdin = "FILE" or end '
        "its command with '< FILE'. The file is /dev/null if empty input is meant"
    )


def _first_few(paths: Iterable[str]) -> str:
    paths = sorted(paths, key=lambda path: (len(path), path))
    rest = f", and {len(paths) - FILES_SHOWN} more" * (len(paths) > FILES_SHOWN)
    return shortened(", ".join(paths[:FILES_SHOWN])) + rest


def _say_variables(program: Program, known: Sequence[str]) -> None:
    if new := [f"${name}" for name in program.dependencies.variables if name not in known]:
        say(f"{program.name} gets {shortened(', '.join(new))} from your environment")


def _may_gain_dependencies(program: Program) -> bool:
    return program.needs_trial and not program.is_sealed


class _IncompleteError(Exception):
    """A trial run found new dependencies. `programs` has them, and the running guests do not."""

    def __init__(self, programs: list[Program]) -> None:
        self.programs = programs


class Trials:
    """The programs of one batch, which gain dependencies until their trial runs pass."""

    def __init__(
        self,
        programs: Iterable[Program],
        own_programs: Path,
        patience: str,
        input_for: Callable[[Program], str] = no_input,
    ) -> None:
        """`patience` ends the sentence "It had not ended after"."""
        self.programs = [
            needs.with_variables(p) if _may_gain_dependencies(p) else p for p in programs
        ]
        self._own_programs, self._patience, self._input_for = own_programs, patience, input_for
        self._is_reviewed = False
        self.threads: dict[str, int] = {}
        """For each program that had threads in its trial run, the most in one of its processes."""
        for program in self.programs:
            _say_variables(program, ())

    def recall(self, records: object) -> None:
        """Start from the dependencies that an earlier batch stored in its manifest."""
        for at, program in enumerate(self.programs):
            if (
                isinstance(records, Mapping)
                and _may_gain_dependencies(program)
                and program.name in records
            ):
                old = Dependencies.from_record(records[program.name])
                stdin = program.dependencies.stdin or (old.stdin and self._input_for(program))
                self.programs[at] = replace(program, dependencies=replace(old, stdin=stdin))

    def records(self) -> dict[str, Any] | None:
        found = {program.name: program.dependencies.record() for program in self.programs}
        return {name: record for name, record in found.items() if record} or None

    def _report_withheld(self, program: Program, trial: needs.Trial, files: Sequence[str]) -> None:
        if not files:
            return
        fact = f"{program.name} was profiled without {_first_few(files)}"
        if needs.refusal(program, trial):
            raise DnaError(
                f"{fact}, and does not work that way: profile it again{needs.errors_of(trial)}"
            )
        if not self._is_reviewed:
            say(f"warning: {fact}, and runs that way here. If that matters, profile it again")

    def _with_dependencies(self, program: Program, trial: needs.Trial) -> Program:
        more = needs.with_dependencies(program, trial, self._own_programs)
        if program.is_sealed:
            self._report_withheld(program, trial, more.dependencies.files)
            return program
        # A program that lacks something else may read its input only for that reason.
        if more == program and trial["input"] and not program.dependencies.stdin:
            more = replace(
                more, dependencies=replace(more.dependencies, stdin=self._input_for(program))
            )
        if new := {*more.dependencies.files} - {*program.dependencies.files}:
            say(f"{program.name} also uses {_first_few(new)}")
        _say_variables(more, program.dependencies.variables)
        return more

    def _refuse_if_unfit(self, name: str, program: Program, trial: needs.Trial) -> None:
        said = needs.errors_of(trial)
        if why := needs.refusal(program, trial):
            raise DnaError(f"{name} {why}{'. It said:' * bool(said)}{said}")
        if program.is_loop and not trial["end"]:
            raise DnaError(
                f"{name} is to run as a loop, but it had not ended its first few jobs after "
                f"{self._patience}. A job ends when the program calls dna_next_job(), or waits "
                "with clock_nanosleep, nanosleep, usleep, sleep or a timerfd"
            )
        if not trial["end"]:
            what = "a process that it left behind" if trial["status"] else "it"
            raise DnaError(
                f"{name} must end by itself, with all that it starts, and {what} had not "
                f"ended after {self._patience}"
            )

    def _take_note(self, program: Program, trials: Sequence[needs.Trial]) -> None:
        if said := next(filter(None, map(needs.errors_of, trials)), ""):
            say(f"note: {program.name} wrote to standard error:{said}")
        if (threads := max(map(needs.threads_of, trials), default=1)) > 1:
            self.threads[program.name] = threads
            say(
                f"note: {program.name} has {threads} threads. They take turns on its task's vCPU, "
                "and the work of all of them is counted"
            )

    def review(self, reports: Reports) -> None:
        """Raises unless the host that made these reports can go on to measure."""
        trials = {name: needs.read_trial(report) for name, report in reports.items()}
        own = {p.name: [n for n in names_to_try([p]) if n in trials] for p in self.programs}
        programs = [
            functools.reduce(self._with_dependencies, (trials[name] for name in own[p.name]), p)
            for p in self.programs
        ]
        if programs != self.programs:
            raise _IncompleteError(programs)
        for program in programs:
            for name in own[program.name]:
                self._refuse_if_unfit(name, program, trials[name])
            if not self._is_reviewed:
                self._take_note(program, [trials[name] for name in own[program.name]])
        self._is_reviewed = True

    def until_complete(self, batch: Callable[[], None]) -> None:
        """Call `batch` until no trial finds more. It must boot `programs`, and call `review`."""
        for number in range(2, MAX_ROUNDS + 2):
            try:
                return batch()
            except _IncompleteError as more:
                say(f"Starting trial run {number}, with what the last one looked for")
                self.programs, self._is_reviewed = more.programs, False
        raise DnaError(
            f"each of {MAX_ROUNDS} trial runs looked for more files: give dna profile their "
            "folder with --file"
        )
