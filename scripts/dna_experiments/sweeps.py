# SPDX-License-Identifier: GPL-2.0-only
"""Sweeps: settings that are given as lists, so that each combination becomes a variant."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import Discriminator, Field, Tag

Value = TypeVar("Value")

OneOrList = Annotated[
    Annotated[Value, Tag("[one]")] | Annotated[list[Value], Field(min_length=1), Tag("[list]")],
    Discriminator(lambda given: "[list]" if isinstance(given, list) else "[one]"),
]
"""A key that can be swept. The tags are in brackets, so that errors leave them out."""


def values_of(given: Value | list[Value]) -> list[Value]:
    return given if isinstance(given, list) else [given]


def count(settings: Mapping[str, Any]) -> int:
    """The number of combinations, found without making them."""
    return math.prod(len(values_of(given)) for given in settings.values())


def combinations(settings: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for values in itertools.product(*map(values_of, settings.values())):
        yield dict(zip(settings, values, strict=True))


def label(policy: str, swept: Mapping[str, float]) -> str:
    """As in `pace urgency=1 refill=0.5`. Different values never get the same label."""
    settings = (f"{key}={str(value).removesuffix('.0')}" for key, value in swept.items())
    return " ".join([policy, *settings])
