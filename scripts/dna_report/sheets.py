# SPDX-License-Identifier: GPL-2.0-only
"""Sheets: the tables of numbers that a report shows on its page and writes as CSV."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dna_core.files import csv_text
from dna_report.statistics import Bootstrap, Estimate

Value = str | int | float | Estimate


class Column(NamedTuple):
    key: str
    """Its name in the CSV file."""
    title: str
    style: str = ""
    """A specification for `styled`. Only a column of estimates has one."""


POINTS = "points"
"""The style of a difference between two shares."""


def styled(value: float, style: str) -> str:
    if style != POINTS:
        return format(value, style)
    # A difference that is small, but not zero, keeps its first digit.
    decimals = max(1, -math.floor(math.log10(abs(100 * value)))) if value else 1
    return f"{100 * value:+.{min(decimals, 4)}f}" if value else "0.0"


def interval(estimate: Estimate, style: str) -> str:
    if math.isnan(estimate.low):
        return ""
    return f"{styled(estimate.low, style)} to {styled(estimate.high, style)}"


def with_interval(estimate: Estimate, style: str) -> str:
    ends = interval(estimate, style)
    return styled(estimate.value, style) + f" ({ends})" * bool(ends)


class Sheet(NamedTuple):
    columns: list[Column]
    rows: Sequence[Sequence[Value]]

    def csv(self, target: str) -> str:
        """An estimate is three columns, of which the interval's are empty if there is none."""

        def fields(value: Value) -> list[object]:
            if not isinstance(value, Estimate):
                return [value]
            return ["" if math.isnan(part) else f"{part:.6g}" for part in value]

        ends = ("", "_low", "_high")
        header = [c.key + end for c in self.columns for end in ends[: 3 if c.style else 1]]
        rows = ([*(field for v in row for field in fields(v)), target] for row in self.rows)
        return csv_text([*header, "target"], rows)


UTILIZATION = Column("utilization", "Utilisation")


def decision_costs(
    variant_column: Column, runs: Mapping[str, tuple[Sequence[dict[str, int]], Bootstrap]]
) -> Sheet:
    """`runs` has Xen's statistics for each variant's runs. One that made no decision has no row."""
    rows: list[list[Value]] = []
    for variant, (stats, bootstrap) in runs.items():
        if all(each.get("decisions") for each in stats):
            keys = ("decisions", "cost_mean_ns", "cost_p99_ns", "cost_max_ns")
            made, mean, p99, worst = np.array([[each[key] for key in keys] for each in stats]).T
            means = (bootstrap.total(made * ns) / bootstrap.total(made) for ns in (mean, p99))
            costs = (*means, bootstrap.maximum(worst))
            rows.append([variant, *(bootstrap.estimate(ns / 1e3) for ns in costs)])
    titles = {"mean": "Mean", "p99": "Mean 99th percentile", "max": "Maximum"}
    columns = (Column(f"cost_{key}_us", f"{title}, µs", ".1f") for key, title in titles.items())
    return Sheet([variant_column, *columns], rows)
