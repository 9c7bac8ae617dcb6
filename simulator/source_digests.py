# SPDX-License-Identifier: GPL-2.0-only
"""Finds which C files each policy depends on, so that editing one repeats only its runs.

The compiler and nm say what each file includes, defines and uses, so there is no list to keep.
"""

import hashlib
import os
import shlex
import subprocess
import tempfile
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

POLICY = "dna_policy_"
LIST_OF_POLICIES = "policies.h"
"""It is left out of every digest, since a line in it changes no other policy."""


class Unit(NamedTuple):
    """A compiled C file."""

    files: frozenset[Path]
    """The file itself, and all that it includes."""
    defines: frozenset[str]
    uses: frozenset[str]
    policies: frozenset[str]


def _unit(source: Path, include_dirs: Sequence[Path], scratch: Path) -> Unit:
    compiled, rule = scratch / "unit.o", scratch / "unit.d"
    options = [f"-I{folder}" for folder in include_dirs] + ["-MMD", "-MF", str(rule), "-MT", "unit"]
    compiler = shlex.split(os.environ.get("CC", "cc"))
    subprocess.run([*compiler, *options, "-c", source, "-o", compiled], check=True)
    files = shlex.split(rule.read_text().replace("\\\n", " "))[1:]
    listed = subprocess.check_output(["nm", "-gP", compiled], text=True).splitlines()
    kinds = dict(line.split()[:2] for line in listed)
    uses = {name for name, kind in kinds.items() if kind in "Uwv"}
    data = {name for name, kind in kinds.items() if kind in "DR"}
    return Unit(
        frozenset(Path(name) for name in files if Path(name).name != LIST_OF_POLICIES),
        frozenset(kinds.keys() - uses),
        frozenset(uses),
        frozenset(name.removeprefix(POLICY) for name in data if name.startswith(POLICY)),
    )


def _needed(roots: Iterable[Unit], units: Collection[Unit]) -> set[Unit]:
    """The roots, and all that they use, directly or not."""
    found = set(roots)
    while more := {unit for unit in units if any(unit.defines & f.uses for f in found)} - found:
        found |= more
    return found


def dependencies(
    sources: Sequence[Path], include_dirs: Sequence[Path], called: Collection[str] = ()
) -> dict[str, set[Path]]:
    """For each policy, the files that are not shared. The shared ones are under the empty name.

    A file is shared if no policy uses it, if it defines one of the names that are `called` from
    Python, or if a shared file uses it.
    """
    with tempfile.TemporaryDirectory() as scratch:
        units = [_unit(source, include_dirs, Path(scratch)) for source in sources]
    # The list names every policy, but a run calls only the one that it chose.
    listed = {POLICY + name for unit in units for name in unit.policies}
    units = [u._replace(uses=u.uses - listed) if "dna_policies" in u.defines else u for u in units]

    own = {name: _needed([unit], units) for unit in units for name in unit.policies}
    roots = set(units).difference(*own.values())
    shared = _needed(roots | {u for u in units if not u.defines.isdisjoint(called)}, units)
    files = {name: {f for unit in needed for f in unit.files} for name, needed in own.items()}
    shared_files = {file for unit in shared for file in unit.files}
    return {"": shared_files} | {name: files[name] - shared_files for name in sorted(files)}


def digest(files: Iterable[Path]) -> str:
    contents = sorted((file.name, file.read_bytes()) for file in files)
    return hashlib.sha256(repr(contents).encode()).hexdigest()[:12]
