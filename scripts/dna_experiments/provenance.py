# SPDX-License-Identifier: GPL-2.0-only
"""What a run's results depend on: what all runs in a folder share, and what each variant adds."""

from importlib.metadata import version
from typing import Any

from dna_allocator.sources import policy_digest
from dna_experiments.catalogue import Entry
from dna_experiments.experiment_file import Experiment
from dna_experiments.plan import File
from dna_experiments.scenario_testbed import boot_partitions
from dna_experiments.spec import MACHINE_KEYS

_EXPERIMENT_MAY_CHANGE = {"policies", "parameters", "utilizations", "tasksets", *MACHINE_KEYS}
_SCENARIOS_MAY_CHANGE = {"title", "scenarios", "utilizations", "repeats"}


def common_keys(file: File) -> dict[str, Any]:
    """The file's keys that must stay the same for as long as a folder is added to."""
    if isinstance(file, Experiment):
        return file.model_dump(exclude=_EXPERIMENT_MAY_CHANGE)
    partitions = {name: boot_partitions(name, file.scenarios.values()) for name in file.guests}
    return file.model_dump(exclude=_SCENARIOS_MAY_CHANGE) | {
        "a guest's most partitions": partitions
    }


def entries(file: File, is_simulated: bool) -> list[Entry]:
    """On Xen the policies are part of one binary, whose digest the whole folder shares."""
    if not isinstance(file, Experiment):
        return [
            Entry(label=name, settings={"scenario": name} | scenario.model_dump(), source="")
            for name, scenario in file.scenarios.items()
        ]
    keys = {"policy", "parameters", "cores", "tick_ms"} | ({"refill"} if is_simulated else set())
    placement = []
    if file.placement == "vc2m":
        placement = [
            f"placed by {policy_digest('vc2m')}",
            f"scikit-learn {version('scikit-learn')}",
        ]
    found = []
    for label, variant in file.variants.items():
        own = [policy_digest(variant.policy)] if is_simulated else []
        settings = variant.model_dump(include=keys)
        found.append(Entry(label=label, settings=settings, source=", ".join(own + placement)))
    return found
