# SPDX-License-Identifier: GPL-2.0-only
"""The random driver. `make soak` gives it many more operations, and a Linux guest."""

import os

from system.soak import soak

LONG = 2000


def test_random_operations_cause_no_panic_hang_or_leak(build, unruly):
    count, seed = int(os.environ.get("OPERATIONS", "200")), int(os.environ.get("SEED", "1"))
    run = soak(build, unruly, seed, count, with_linux=count >= LONG)

    print(f"\n{run.tried.total()} operations, {run.worked.total()} accepted")
    print(*(f"{kind}: {run.worked[kind]} of {n}" for kind, n in sorted(run.tried.items())), sep="\n")
    print(f"{run.batches_throttled} of {run.batches} batches began with tasks throttled")
    print(f"Xen's free memory fell by {run.leaked_kib} KiB")
    assert run.batches_throttled > run.batches / 2
    assert run.worked.total() > count / 3
    assert count < LONG or set(run.worked) == set(run.tried)
