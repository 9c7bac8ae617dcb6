# SPDX-License-Identifier: GPL-2.0-only
"""The experiment file."""

import difflib
import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from dna_allocator import native
from dna_common.errors import DnaError
from dna_common.files import read_text

Policy = Annotated[str, BeforeValidator(lambda name: name.lower() if type(name) is str else name)]


class Experiment(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, frozen=True)

    tables: list[str] = Field(min_length=1, max_length=64)
    policies: list[Policy] = Field(min_length=1)
    cores: int = Field(4, ge=1, le=15)
    utilizations: list[Annotated[float, Field(ge=0.1, le=16)]] = Field(min_length=1)
    tasksets: int = Field(1, ge=1, le=10_000)
    duration_s: float = Field(ge=0.001, le=1e6)
    seed: int = 1
    min_ways: int = Field(3, ge=2, le=native.MAX_WAYS)
    min_bandwidth: int = Field(1, ge=1, le=native.MAX_BANDWIDTH)
    force: bool = False
    """Accept tables from another platform."""
    programs: dict[str, str] = Field(default_factory=dict)
    """The command for a table's name, where the table does not record one."""


def _explain(problem: Any) -> str:
    key = str(problem["loc"][0])
    if problem["type"] == "extra_forbidden":
        close = difflib.get_close_matches(key.lower(), Experiment.model_fields, 1)
        return f"unknown key {key}" + (f" (did you mean {close[0]}?)" if close else "")
    if problem["type"] == "missing":
        return f"{key} is missing"
    return f"{key}: {problem['msg'].lower()}, not {problem['input']!r:.60}"


def read_experiment(path: Path) -> Experiment:
    try:
        experiment = Experiment.model_validate(tomllib.loads(read_text(path)))
    except tomllib.TOMLDecodeError as error:
        raise DnaError(f"{path} is not valid TOML: {error}") from error
    except ValidationError as error:
        raise DnaError(f"{path}: {'; '.join(map(_explain, error.errors()))}") from error

    known = ["none", *native.policies()]
    if unknown := [policy for policy in experiment.policies if policy not in known]:
        raise DnaError(f"{path}: there is no policy {unknown[0]!r}: use {', '.join(known)}")
    for key in ("policies", "utilizations"):
        if len(set(values := getattr(experiment, key))) < len(values):
            raise DnaError(f"{path}: {key} lists the same value twice")
    return experiment
