# SPDX-License-Identifier: GPL-2.0-only
"""What both file formats use to check their keys and to explain mistakes."""

import difflib
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from dna_core.errors import DnaError, shortened

MAX_RUNS = 10**6
PROBLEMS_SHOWN = 3
_MARKS = ("[key]", "[one]", "[list]")
"""What pydantic adds to the place of an error, which is not in the file."""

AnyCase = BeforeValidator(lambda name: name.lower() if type(name) is str else name)


class StrictModel(BaseModel):
    """Refuses unknown keys, and converts no value to another type."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, frozen=True)


Model = TypeVar("Model", bound=StrictModel)


def suggestion(word: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(word.lower(), list(choices), 1)
    return f" (did you mean {close[0]}?)" if close else ""


def _hint(key: str, is_nested: bool, model: type[StrictModel]) -> str:
    """What the writer of an unknown key may have meant."""
    inner_models = model.model_json_schema()["$defs"].values()
    top, nested = set(model.model_fields), {k for each in inner_models for k in each["properties"]}
    if is_nested and key in top - nested:
        return f" ({key} must come before the first line that begins with [)"
    similar = suggestion(key, sorted((nested if is_nested else top) - {key}))
    return similar or " (it belongs elsewhere)" * (key in top | nested)


def _explain(problem: Any, model: type[StrictModel]) -> str:
    """One of pydantic's errors, in the words of the file."""
    place, kind = problem["loc"], problem["type"]
    task, keys = "", place
    if place[0] == "tasks" and len(place) > 2:
        task, keys = f"task {place[1]}: ", place[2:]
    key = ".".join(each for each in keys if isinstance(each, str) and each not in _MARKS)
    if kind == "extra_forbidden":
        return f"{task}unknown key {key}{_hint(place[-1], len(place) > 1, model)}"
    if kind == "missing":
        return f"{task}{key} is missing"
    if kind == "dict_type" and place[0] == "parameters" and len(place) > 1:
        return f"{key} must be under [parameters.POLICY]"
    is_table = kind in ("model_type", "dict_type")
    wanted = "it takes a { table }" if is_table else problem["msg"].lower()
    return f"{task}{key}: {wanted}, not {problem['input']!r:.60}"


def _first_problems(error: ValidationError, model: type[StrictModel]) -> str:
    """One line, however many there are. A misspelt key comes first, since it causes others."""
    problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    line = shortened("; ".join(_explain(each, model) for each in problems[:PROBLEMS_SHOWN]))
    more = len(problems) - PROBLEMS_SHOWN
    return f"{line}; and {more:,} more" if more > 0 else line


def validated(
    content: object, source: object, model: type[Model], check: Callable[[Model], str | None]
) -> Model:
    """`source` names the content in errors. `check` finds keys that contradict others."""
    try:
        file = model.model_validate(content)
    except ValidationError as error:
        raise DnaError(f"{source}: {_first_problems(error, model)}") from error
    if problem := check(file):
        raise DnaError(f"{source}: {shortened(problem)}")
    return file
