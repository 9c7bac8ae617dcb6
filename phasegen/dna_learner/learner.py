# SPDX-License-Identifier: GPL-2.0-only
"""The learner: it reads Xen's samples, and gives Xen new tables while the jobs run.

Each table is safe to keep, so nothing needs to be undone if the learner dies.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

import numpy as np

from dna_core.errors import DnaError
from dna_learner.evidence import Estimate
from dna_learner.student import LEARNT, Student
from dna_learner.tables import WORST, Prediction, guessed_misses, spread_of
from dna_learner.watching import VcpuId, Watcher
from dna_tables.table import Counted, Platform, Table, to_bytes
from dna_targets.xen import Record, Xen

SAMPLE_US = 2000
MAX_UNREAD = 30_000
"""With more samples than this to read, Xen's log could overtake us. They are skipped."""
WARM_PERIOD_NS = 50 * 10**6
"""Samples do not show whether a task lives on between jobs. Up to this period it is taken to."""
FULL = 0.9
"""A core has slack if its load stays below this, even with what is feared of fewer ways."""
HOPELESS, UNAFFECTED = 1.1, 1.02
"""So does one whose load is above the first anyway, and would rise by less than the second."""
ALIKE = 0.02
"""A table is not worth loading if all its times are within this part of the last one's."""


class ProgramId(NamedTuple):
    """Tasks of one guest that were bound with one program's name share a table."""

    domid: int
    name: str


class Lesson(NamedTuple):
    """A table that Xen was given."""

    program: ProgramId
    table: Table
    state: str


def _program_of(task: Record) -> ProgramId:
    """A name for LITMUS^RT ends in its timing, which is left out."""
    name = re.sub(r"\+[\d-]+$", "", task["program"] or "")
    return ProgramId(task["domid"], name or f"vcpu{task['vcpu']}")


def _vcpu_of(task: Record) -> VcpuId:
    return task["domid"], task["vcpu"]


def _times(table: Table) -> list[float]:
    """Its mean time at each configuration, and then that of an average job at the best."""
    average = np.mean(table.lengths or 1) * table.cells[table.grid].mean_ns
    return [*(cell.mean_ns for cell in table.cells.values()), float(average)]


class Learner:
    """Inside a `with` block, call `step` every POLL_MS."""

    POLL_MS = 150

    def __init__(
        self, xen: Xen, only: Collection[str] | None = None, loops: Collection[str] | None = None
    ) -> None:
        """If `only` names some programs, the others keep their tables even if they drift.

        `loops` names the programs that are loops, if that is known.
        """
        self._xen, self._only, self._loops = xen, only, loops
        self.tables: dict[ProgramId, Table] = {}
        """The last that Xen was given for each program."""
        host, self._policy = xen.platform(), xen.query("policy")
        self._platform = Platform(host["cpu"], host["way_kib"], host["unit_mbps"])
        self._grid = host["ways"], host["bandwidth"]
        self._counted = Counted.named(xen.query("info")["counted"])
        self._watcher = Watcher(host["ways"], host["way_kib"], SAMPLE_US * 1000)
        self._students: dict[ProgramId, Student] = {}
        self._tasks: dict[ProgramId, list[Record]] = {}
        self._run, self._next_sample = -1, 0

    def __enter__(self) -> Self:
        self._new_samples()
        return self

    def __exit__(self, *_: object) -> None:
        self._xen.host.run(["xl", "dna-samples", "--every=0"])

    def _is_warm(self, tasks: Sequence[Record]) -> bool:
        if self._loops is not None:
            return _program_of(tasks[0]).name in self._loops
        return all(task["period_ns"] <= WARM_PERIOD_NS for task in tasks)

    def _read_tasks(self) -> None:
        self._tasks = defaultdict(list)
        for task in self._xen.query("list"):
            self._tasks[_program_of(task)].append(task)
        self._students = {
            program: self._students.get(program) or Student(self._grid[0])
            for program in self._tasks
        }
        for program in self.tables.keys() - self._tasks.keys():
            # Xen has room for few tables. It keeps one that the operator has given to another task.
            self._xen.host.run(["xl", "dna-unload", self.tables.pop(program).name])

    def _new_samples(self) -> list[Record]:
        """Only pace's are of use. A new release empties the log, and sets its own interval."""
        info, is_paced = self._xen.query("info"), self._xen.query("policy")["policy"] == "pace"
        is_same = info["run"] == self._run and info["sample_us"] == SAMPLE_US
        if is_paced and is_same and info["samples"] - self._next_sample < MAX_UNREAD:
            samples = self._xen.query("samples", "--first", self._next_sample)
            self._next_sample += len(samples)
            return [sample for sample in samples if sample["run"] == self._run]

        self._watcher.interrupt()
        self._run, self._next_sample = info["run"], info["samples"]
        if is_paced:
            self._xen.xl("dna-samples", f"--every={SAMPLE_US}us")
        return []

    def _study(self, samples: Sequence[Record]) -> None:
        students = {_vcpu_of(t): self._students[p] for p, own in self._tasks.items() for t in own}
        warm = {
            _vcpu_of(task) for own in self._tasks.values() if self._is_warm(own) for task in own
        }
        for job in self._watcher.jobs(samples, warm):
            if job.vcpu in students:
                students[job.vcpu].add(job)

    def _predict(
        self,
        program: ProgramId,
        estimate: Estimate,
        safe_ways: int | None = None,
        spare_ways: int = 0,
    ) -> Prediction:
        length, _ = spread_of(self._students[program].evidence.lengths)
        misses = guessed_misses(estimate, safe_ways, spare_ways)
        return Prediction(estimate, misses, length, self._platform.unit_mbps)

    def _spare_ways(self) -> dict[int, int]:
        """For each CPU, the ways of its even share that it can give up within its slack."""
        cpus = {task["cpu"] for own in self._tasks.values() for task in own}
        ways, bandwidth = (max(each // len(cpus), 1) for each in self._grid)
        choices = range(ways, self._policy["min_ways"] - 1, -1)
        loads = {cpu: dict.fromkeys(choices, 0.0) for cpu in cpus}
        for program, tasks in self._tasks.items():
            evidence = self._students[program].evidence
            feared = self._predict(program, evidence.estimate()) if evidence.jobs else None
            for task in tasks:
                for each in choices:
                    ns = feared.mean_ns((each, bandwidth)) if feared else float("inf")
                    loads[task["cpu"]][each] += WORST * ns / task["deadline_ns"]
        spare = {}
        for cpu, load in loads.items():
            limit = UNAFFECTED * load[ways] if load[ways] > HOPELESS else FULL
            spare[cpu] = sum(load[each] < limit for each in choices[1:])
        return spare

    def _table(self, program: ProgramId, estimate: Estimate, spare: dict[int, int]) -> Table:
        student, tasks = self._students[program], self._tasks[program]
        cpus, is_trial = {task["cpu"] for task in tasks}, student.state != LEARNT
        even = self._grid[0] // len(spare)
        safe_ways = even - min(spare[cpu] for cpu in cpus) if is_trial else None
        from_others = max(sum(spare.values()) - spare[cpu] for cpu in cpus) * is_trial
        name = f"d{program.domid}v{min(task['vcpu'] for task in tasks)}-{program.name}"[:31]
        return Table(
            name=self.tables[program].name if program in self.tables else name,
            cells=self._predict(program, estimate, safe_ways, from_others).cells(self._grid),
            platform=self._platform,
            notes={
                "jobs": student.evidence.jobs,
                "tried_ways": [estimate.tried[0], estimate.tried[-1]],
            },
            counted=self._counted,
            lengths=spread_of(student.evidence.lengths)[1],
            is_warm=self._is_warm(tasks),
            is_learnt=True,
        )

    def _pupils(self, program: ProgramId) -> list[Record]:
        """The tasks that are to get our table. Any finished table stays until its task drifts."""
        if self._only is not None and program.name not in self._only:
            return []
        ours = self.tables[program].name if program in self.tables else None
        has_drifted = self._students[program].has_drifted
        return [
            task
            for task in self._tasks[program]
            if has_drifted or task["table"] == ours or task["state"] not in ("profiled", LEARNT)
        ]

    def _is_news(self, lesson: Lesson) -> bool:
        """A load makes dom0 move megabytes, through ways that a task may be using."""
        last, table = self.tables.get(lesson.program), lesson.table
        held = {(task["table"], task["state"]) for task in self._pupils(lesson.program)}
        return (
            not last
            or held != {(table.name, lesson.state)}
            or not np.allclose(_times(table), _times(last), rtol=ALIKE)
        )

    def _teach(self, lesson: Lesson) -> None:
        pupils, name = self._pupils(lesson.program), lesson.table.name
        self._xen.load_table(to_bytes(lesson.table), "--replace", "--state", lesson.state)
        self.tables[lesson.program] = lesson.table
        for task in (task for task in pupils if task["table"] != name):
            try:
                self._xen.xl("dna-set-table", *_vcpu_of(task), name)
            except DnaError:
                # The operator may have unbound it meanwhile.
                if _vcpu_of(task) in map(_vcpu_of, self._xen.query("list")):
                    raise

    def step(self) -> list[Lesson]:
        """Learn from the new samples. Returns the tables that Xen was given."""
        self._read_tasks()
        self._study(self._new_samples())
        due = {}
        for program, student in self._students.items():
            pupils = self._pupils(program)
            estimate = student.next_estimate(is_urgent=any(not task["table"] for task in pupils))
            if estimate and pupils:
                due[program] = estimate
        spare = self._spare_ways() if due else {}
        lessons = [
            Lesson(program, self._table(program, estimate, spare), self._students[program].state)
            for program, estimate in due.items()
        ]
        lessons = list(filter(self._is_news, lessons))
        for lesson in lessons:
            self._teach(lesson)
        return lessons
