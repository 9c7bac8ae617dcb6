# SPDX-License-Identifier: GPL-2.0-only
"""The catalogue of a results folder, which says how the runs in each of its files were made.

A variant's files end in a name, such as `pace` in `u2.6-s0-pace.npz`. For as long as any file has
that name, it stands for one set of settings and one source. Other settings or an edited source get
a new name, which is in the manifest before any file has it. No run is ever overwritten, so a kill
at any moment leaves only files that the manifest describes correctly.
"""

import itertools
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field

MAX_NAME = 120
Name = Annotated[str, Field(pattern=r"^\w[\w.+=-]*$", max_length=MAX_NAME + 10)]
_RUN_FILE = re.compile(r"u[\d.]+-s\d+-(.+)\.npz")


class Entry(BaseModel, strict=True, frozen=True):
    label: str
    """What the variant was last called. Its runs do not depend on that."""
    settings: dict[str, Any]
    source: str
    """A digest of the code that only some variants depend on, or nothing."""

    @property
    def settings_key(self) -> str:
        return json.dumps(self.settings, sort_keys=True)


class Catalogue(NamedTuple):
    names: dict[str, str]
    """The name of each present variant's files, by its label."""
    entries: dict[str, Entry]
    """By name. They include the variants that were dropped or are outdated."""

    def outdated(self) -> dict[str, list[str]]:
        """For each label, the names of the same variant's runs from an earlier source."""
        present = set(self.names.values())
        others = {
            name: (e, e.settings_key) for name, e in self.entries.items() if name not in present
        }
        found = {}
        for label, name in self.names.items():
            own, key = self.entries[name], self.entries[name].settings_key
            # The label counts too, since the edit may have changed a parameter's default.
            found[label] = [
                other
                for other, (old, old_key) in others.items()
                if old.source != own.source and (old.label == label or old_key == key)
            ]
        return {label: names for label, names in found.items() if names}

    def record(self) -> dict[str, Any]:
        """Its keys in the manifest."""
        entries = {name: entry.model_dump() for name, entry in self.entries.items()}
        return {"variants": self.names, "catalogue": entries}


def names_in(folder: Path) -> set[str]:
    """The names that some run's file has."""
    matches = (_RUN_FILE.fullmatch(path.name) for path in (folder / "runs").glob("*.npz"))
    return {match[1] for match in matches if match}


def extended(stored: Mapping[str, Entry], wanted: Iterable[Entry], in_use: set[str]) -> Catalogue:
    """Find or make a name for each wanted variant. Entries that have no files are forgotten."""
    entries = {name: entry for name, entry in stored.items() if name in in_use}
    known = {(entry.settings_key, entry.source): name for name, entry in entries.items()}
    names = {}
    for entry in wanted:
        first = entry.label.replace(" ", "+")[:MAX_NAME]
        choices = itertools.chain([first], (f"{first}.{n}" for n in itertools.count(2)))
        free = (name for name in choices if name not in entries and name not in in_use)
        names[entry.label] = known.get((entry.settings_key, entry.source)) or next(free)
        entries[names[entry.label]] = entry
    return Catalogue(names, entries)
