# SPDX-License-Identifier: GPL-2.0-only
"""`--set KEY=VALUE`: changes to a file's keys, which are made before the file is checked."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dna_core.documents import parse_toml, read_toml
from dna_core.errors import DnaError, shortened

_ANY_CASE = ("parameters", "guards")
"""The tables whose own keys may be written in any case."""


def _keys(text: str, source: str) -> list[str]:
    keys = []
    inner: object = parse_toml(f"{text} = 0", source)
    while isinstance(inner, dict) and len(inner) == 1:
        [(key, inner)] = inner.items()
        keys.append(key)
    if inner != 0:
        raise DnaError(f"{source} must set one key")
    return keys


def _value(text: str, source: str) -> Any:
    """A word needs no quotes, since the shell would remove them."""
    try:
        content = parse_toml(f"value = {text}", source)
    except DnaError as error:
        if re.match(r"[A-Za-z./]", text):
            return text
        raise DnaError(
            f"{source} has no valid TOML value. Write it as in the file, and quote it for the "
            """shell, as in --set 'policies=["dna", "pace"]'"""
        ) from error
    if len(content) > 1:
        raise DnaError(f"{source} must set one key")
    return content["value"]


def _place(holder: Any, key: str, holder_key: str, source: str) -> str | int:
    """Where a key is in a table, or in a list of tasks, which have numbers and may have names."""
    if isinstance(holder, dict):
        same = (name for name in holder if holder_key in _ANY_CASE and name.lower() == key.lower())
        return next(same, key)
    if not isinstance(holder, list) or holder_key != "tasks":
        raise DnaError(f"{source}: {holder_key} is not a table, so it has no {shortened(key)}")
    names = [task.get("name") if isinstance(task, dict) else None for task in holder]
    for known in (names, [str(number) for number in range(len(holder))]):
        if key in known:
            return known.index(key)
    raise DnaError(f"{source}: there is no task with that name or number")


def _apply(content: dict[str, Any], override: str) -> None:
    source = f"--set {shortened(override)}"
    key_text, _, value_text = (part.strip() for part in override.partition("="))
    if not key_text or not value_text:
        raise DnaError(f"{source} must have the form KEY=VALUE, as in duration_s=10")
    *outer, last = _keys(key_text, source)
    holder: Any = content
    holder_key = ""
    for key in outer:
        place = _place(holder, key, holder_key, source)
        holder = holder.setdefault(place, {}) if isinstance(holder, dict) else holder[place]
        holder_key = key
    holder[_place(holder, last, holder_key, source)] = _value(value_text, source)


def _policies(content: dict[str, Any]) -> set[str]:
    listed = content.get("policies")
    return {str(name).lower() for name in listed} if isinstance(listed, list) else set()


def read_with(path: Path, overrides: Sequence[str]) -> tuple[dict[str, Any], str]:
    """The file's keys after the changes, and what an error should call them."""
    content = read_toml(path)
    before = _policies(content)
    for override in overrides:
        _apply(content, override)
    # A policy that is left out takes its parameters with it.
    if isinstance(parameters := content.get("parameters"), dict):
        dropped = before - _policies(content)
        content["parameters"] = {k: v for k, v in parameters.items() if k.lower() not in dropped}
    return content, f"{path} with --set" if overrides else str(path)
