# SPDX-License-Identifier: GPL-2.0-only
"""The tutorial's files and commands, taken from its page. The build stands for its first step."""

import os
import re
import subprocess

from helpers import DNA, ROOT, rows_of

PAGE = (ROOT / "docs/tutorial.md").read_text()
NUMBER = r"0x[0-9a-f]+|\d{1,3}(,\d{3})+(?= )|~?\d+(\.\d+)?"
PROGRESS_BAR = r".*\|.*\|.* left"


def shape(text):
    """Timings move with the compiler, and so do columns' widths and what is chosen to measure."""
    text = re.sub(NUMBER, "N", re.sub(PROGRESS_BAR, "", text))
    return "".join(" ".join(line.split()) + "\n" for line in text.splitlines() if line.strip())


def pattern(shown):
    """On the page, a line of three dots stands for any lines."""
    return "(?:.*\n)*".join(map(re.escape, re.split(r"(?m)^\.\.\.\n", shape(shown))))


def steps():
    """Each command, with the output that the page shows after it."""
    for block in re.findall(r"```console\n(.*?)```", PAGE, re.DOTALL):
        for step in re.split(r"(?m)^\$ ", block)[1:]:
            yield step.split("\n", 1)


def worst_latency(jobs, policy):
    own = (job for job in jobs if (job["policy"], job["program"]) == (policy, "stream-filter"))
    return max(int(job["finish_ns"]) - int(job["release_ns"]) for job in own)


def test_the_commands_print_what_the_page_shows(build, tmp_path):
    for name, text in re.findall(r"Save \w+ as `(\S+)`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL):
        (tmp_path / name).write_text(text)
    env = os.environ | {"PATH": f"{DNA.parent}:/usr/bin:/bin", "DNA_BUILD": str(build.root)}
    # Given more cores, each command would resume an emulator on every one.
    one_core = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]

    for command, shown in steps():
        result = subprocess.run(
            [*one_core, "sh", "-c", f"{command} </dev/null 2>&1"],
            cwd=tmp_path,
            env=env,
            stdout=subprocess.PIPE,
            text=True,
            check=False,
        )
        said = f"$ {command}\n{result.stdout}"
        assert result.returncode == 0, said
        assert re.fullmatch(pattern(shown), shape(result.stdout)), said

    # The page's conclusion holds on both targets.
    for folder in ("simulated", "on-xen"):
        jobs = rows_of(tmp_path / folder / "jobs.csv")
        assert worst_latency(jobs, "dna") < worst_latency(jobs, "even")
    assert (tmp_path / "on-xen/timeline.png").exists()
