# SPDX-License-Identifier: GPL-2.0-only
"""Where work runs."""

from dataclasses import dataclass

from dna_common.errors import DnaError
from dna_targets.ssh import destination

SIM, EMULATOR, SSH = "sim", "emulator", "ssh"


@dataclass(frozen=True)
class Where:
    targets: tuple[str, ...] = (EMULATOR,)
    """sim, emulator, or any number of ssh://HOST."""
    workers: int | None = None
    dask: str | None = None
    """The address of a Dask scheduler."""
    patience_s: float = 600
    """How long a host that was lost has to come back."""

    def __post_init__(self) -> None:
        if self.targets not in ((SIM,), (EMULATOR,)):
            if len(self.targets) > 1 and {SIM, EMULATOR} & set(self.targets):
                raise DnaError("only ssh:// targets can be given together")
            if len({tuple(destination(target)) for target in self.targets}) < len(self.targets):
                raise DnaError("a host is given twice")

    @property
    def kind(self) -> str:
        return self.targets[0].partition(":")[0]
