# SPDX-License-Identifier: GPL-2.0-only
"""The table reader and the policies, under AddressSanitizer and UBSan."""

import os
import re
import subprocess
from pathlib import Path

from helpers import ROOT

ALLOCATOR = ROOT / "xen/common/sched/dna/alloc"


def test_no_table_or_input_causes_undefined_behaviour_or_an_illegal_share(tmp_path):
    sources = [Path(__file__).with_name("fuzz.c"), *ALLOCATOR.glob("*.c")]
    flags = [
        "-O1",
        "-g",
        "-Wall",
        "-Werror",
        "-fsanitize=address,undefined",
        "-fno-sanitize-recover=all",
    ]
    # Address-space randomisation on recent kernels can collide with ASan's own layout.
    flags += ["-no-pie", "-fno-strict-aliasing", f"-I{ALLOCATOR}"]
    subprocess.run(["cc", *flags, "-o", tmp_path / "fuzz", *sources], check=True)

    rounds = os.environ.get("ROUNDS", "20000")
    command = [tmp_path / "fuzz", os.environ.get("SEED", "1"), rounds]
    print(said := subprocess.check_output(command, text=True))
    assert all(int(count) > int(rounds) / 50 for count in re.findall(r"\d+", said))
