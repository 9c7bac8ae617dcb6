# SPDX-License-Identifier: GPL-2.0-only
"""The resumable batch runner, which experiments, scenarios and profiles share.

A batch's folder has a manifest, which says how its runs are made, and one file for each finished
run. A file is written whole or not at all, so resuming means making the runs that have no file.
"""

import hashlib
import socket
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, TypeVar

from dna_core.console import say
from dna_core.files import locked
from dna_core.manifest import Manifest
from dna_emulator.build import Build
from dna_targets.fleet import Collector, Item, Result, run_on_hosts
from dna_targets.session import Procedure
from dna_targets.target import EMULATOR, Targets
from dna_targets.trial import Trials
from dna_targets.work_queue import WorkQueue
from dna_targets.xen import Record
from dna_workloads.program import Program


class StoredRun(Protocol):
    def path(self, folder: Path) -> Path: ...


RunKey = TypeVar("RunKey", bound=StoredRun)


class Batch(Collector[Item, Result], ABC):
    """A subclass says which runs are wanted, how a host makes one, and how to `store` it."""

    def __init__(
        self, folder: Path, manifest: Manifest, targets: Targets, planned: Sequence[StoredRun]
    ) -> None:
        super().__init__()
        self.folder, self.manifest, self.targets, self.planned = folder, manifest, targets, planned
        self.owner = hashlib.sha256(
            f"{socket.gethostname()} {folder.resolve()}".encode()
        ).hexdigest()
        self.about: Record = {"target": targets.kind}
        """The manifest's keys that must be the same for every run in the folder."""
        self.notes: Record = {}
        """Its other keys, which a later batch may change."""

    @abstractmethod
    def work(self) -> WorkQueue[Item]:
        """The runs that the folder lacks."""

    @abstractmethod
    def procedure(self, programs: Sequence[Program]) -> Procedure[Item, Result]:
        """How a Xen host is set up with these programs, and makes a run."""

    def take_stock(self) -> None:
        """Called once the folder is locked, before its runs are counted. Raises to refuse it."""

    def missing(self, runs: Iterable[RunKey]) -> list[RunKey]:
        return [run for run in runs if not run.path(self.folder).exists()]

    def count_saved(self) -> int:
        return len(self.planned) - len(self.missing(self.planned))

    def describe_saved(self) -> str:
        return f"{self.count_saved()} of {len(self.planned)} runs"

    def accept(self, identity: Record) -> None:
        self.manifest.check(self.folder, self.about | identity)

    def review(self, prepared: Any) -> None:
        self.trials.review(prepared)

    def begin(self, identity: Record) -> None:
        self.manifest.write(self.folder, self.about | identity, **self.notes)

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Lock the folder, unless it holds runs that were made in another way."""
        self.accept({})
        with locked(self.folder):
            self.accept({})  # Another batch may have written a manifest before we had the lock.
            self.take_stock()
            if self.count_saved():
                say(f"{self.describe_saved()} are already in {self.folder}")
            try:
                yield
            except KeyboardInterrupt:
                say(f"{self.describe_saved()} are saved. The same command does the rest")
                raise

    def run_on_xen(self, build: Build, trials: Trials) -> None:
        """Make the missing runs, starting again whenever a trial run finds a new dependency."""
        self.trials = trials
        trials.recall(self.manifest.stored(self.folder, "supplies"))
        # A local emulator's build is known now. Other hosts report theirs once they are reached.
        is_local = self.targets.kind == EMULATOR and not self.targets.dask

        def attempt() -> None:
            if (work := self.work()).size:
                self.about["supplies"] = trials.records()
                run_on_hosts(self.procedure(trials.programs), work, self, self.targets, build)

        self.about["supplies"] = trials.records()
        self.accept({"build": build.digest()} if is_local else {})
        trials.until_complete(attempt)
