# SPDX-License-Identifier: GPL-2.0-only
"""The formatter of jobs.csv, beside Python's own."""

import numpy as np

from dna_core.files import csv_text
from dna_experiments.csv_rows import csv_rows


def test_rows_are_as_the_csv_module_writes_them():
    numbers = np.array([0, 9, 10, -1, 10**12, 2**63 - 1, -(2**63)])
    rows = [
        ["pace urgency=1", a, "", b, a, "é%d"] for a, b in zip(numbers, numbers[::-1], strict=True)
    ]
    found = csv_rows(["pace urgency=1", numbers, "", numbers[::-1], numbers, "é%d"])
    assert found.decode() == csv_text(rows[0], rows[1:])
    assert csv_rows([numbers[-1:]]) == b"-9223372036854775808\n"
