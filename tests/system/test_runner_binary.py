# SPDX-License-Identifier: GPL-2.0-only
"""What the runner asks of a guest. test_litmus.py runs it with no system call newer than 4.9."""

import re
import subprocess


def test_it_is_static_and_its_c_library_accepts_linux_4_9(build):
    runner = build.programs / "dna-runner"
    facts = subprocess.check_output(["readelf", "-ln", runner], text=True, env={"LC_ALL": "C"})
    assert "INTERP" not in facts and "DYNAMIC" not in facts
    assert tuple(map(int, re.search(r"OS: Linux, ABI: (\d+)\.(\d+)", facts).groups())) <= (4, 9)
