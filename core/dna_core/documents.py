# SPDX-License-Identifier: GPL-2.0-only
"""Reading TOML and JSON with limits on size and nesting, so that later steps need none."""

import json
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dna_core.errors import DnaError, shortened
from dna_core.files import read_text

MAX_DEPTH = 32
MAX_DIGITS = 100
MAX_TOML_MIB = 1

_TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH} levels"
_TOO_LONG = f"has a number longer than the limit of {MAX_DIGITS} digits"
_TOO_LARGE = 10**MAX_DIGITS
# The parser's time and memory grow with the square of the number of parts in a dotted key.
_KEY_PART = r"""\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = re.compile(f"(?:{_KEY_PART}){{{MAX_DEPTH}}}")


def _check_limits(value: object, source: object, depth: int = 1) -> None:
    if isinstance(value, dict | list):
        if depth > MAX_DEPTH:
            raise DnaError(f"{source} {_TOO_DEEP}")
        for inner in value.values() if isinstance(value, dict) else value:
            _check_limits(inner, source, depth + 1)
    elif isinstance(value, int) and abs(value) >= _TOO_LARGE:
        raise DnaError(f"{source} {_TOO_LONG}")


def _parse(loads: Callable[[str], Any], language: str, text: str, source: object) -> Any:
    try:
        content = loads(text)
    except (json.JSONDecodeError, tomllib.TOMLDecodeError) as error:
        raise DnaError(f"{source} is not valid {language}: {shortened(error)}") from error
    except RecursionError:
        raise DnaError(f"{source} {_TOO_DEEP}") from None
    except ValueError:  # Python refuses to convert thousands of digits.
        raise DnaError(f"{source} {_TOO_LONG}") from None
    _check_limits(content, source)
    return content


def parse_json(text: str, source: object) -> Any:
    """`source` names the text in error messages."""
    return _parse(json.loads, "JSON", text, source)


def parse_toml(text: str, source: object) -> dict[str, Any]:
    if _DEEP_KEY.search(text):
        raise DnaError(f"{source} {_TOO_DEEP}")
    return dict(_parse(tomllib.loads, "TOML", text, source))


def read_toml(path: Path) -> dict[str, Any]:
    if path.suffix == ".dna":
        raise DnaError(f"{path} is named as a table is. Give a TOML file that lists it in tables")
    return parse_toml(read_text(path, MAX_TOML_MIB), path)
