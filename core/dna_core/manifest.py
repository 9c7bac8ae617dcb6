# SPDX-License-Identifier: GPL-2.0-only
"""A manifest: the JSON file that says how a folder's runs were made, so that work can resume."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dna_core.documents import parse_json
from dna_core.errors import DnaError, shortened
from dna_core.files import read_text, write_atomically

MAX_MIB = 16


def _differences(stored: dict[str, Any], wanted: dict[str, Any]) -> Iterator[str]:
    for key, value in wanted.items():
        if (old := stored.get(key)) == value:
            continue
        if isinstance(old, dict) and isinstance(value, dict):
            inner = (name for name in old | value if old.get(name) != value.get(name))
            yield f"{key} ({', '.join(inner)})"
        else:
            yield key


def require_same(folder: Path, stored: dict[str, Any], wanted: dict[str, Any]) -> None:
    if changed := list(_differences(stored, wanted)):
        raise DnaError(
            f"{folder} already holds measurements that differ in {shortened(', '.join(changed))}. "
            "Choose another folder, or remove that one"
        )


@dataclass(frozen=True)
class Manifest:
    kind: str
    version: int
    """The format version that is written, and the newest that is read."""
    keys: tuple[str, ...]
    """The keys that every manifest of this kind has."""
    oldest_version: int = 1

    def path(self, folder: Path) -> Path:
        return folder / f"{self.kind}.json"

    def read(self, folder: Path) -> dict[str, Any]:
        path = self.path(folder)
        if not path.is_file():
            raise DnaError(f"{folder} holds no {self.kind}: there is no {path.name} in it")
        content = parse_json(read_text(path, MAX_MIB), path)
        if not isinstance(content, dict) or content.get("format") != f"dna-{self.kind}":
            raise DnaError(f"{path} was not written by dna")
        if content.get("version") not in range(self.oldest_version, self.version + 1):
            raise DnaError(
                f"{path} has format version {shortened(content.get('version'))}, "
                f"and this dna reads up to version {self.version}, from {self.oldest_version}"
            )
        if missing := [key for key in self.keys if key not in content]:
            raise DnaError(f"{path} is damaged: it lacks {', '.join(missing)}")
        return content

    def stored(self, folder: Path, key: str) -> Any:
        """None if the folder has no manifest yet, or that lacks the key."""
        return self.read(folder).get(key) if self.path(folder).exists() else None

    def check(self, folder: Path, content: dict[str, Any]) -> None:
        """Refuse to add to a folder whose measurements were made in another way."""
        if self.path(folder).exists():
            require_same(folder, self.read(folder), content)
        elif (runs := folder / "runs").is_file() or any(p.is_file() for p in runs.rglob("*")):
            raise DnaError(f"{folder} has a runs folder but no {self.kind}.json: choose another")
        elif folder.exists() and not folder.is_dir():
            raise DnaError(f"{folder} is a file, and the output must be a folder")

    def write(self, folder: Path, content: dict[str, Any], **notes: Any) -> None:
        """`content` must match what the folder has. `notes` is stored too, and may differ."""
        self.check(folder, content)
        whole = {"format": f"dna-{self.kind}", "version": self.version, **content, **notes}
        write_atomically(self.path(folder), (json.dumps(whole, indent=2) + "\n").encode())
