# SPDX-License-Identifier: GPL-2.0-only
"""On the emulator: the release latency and the cost of a job, for each way of running a task."""

import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median

from dna_core.console import columns
from dna_emulator.build import Build, find_build
from dna_emulator.models import Hardware
from dna_targets.emulated import EmulatedXen
from dna_targets.guest import Guest
from dna_targets.xen import GUEST, Record, Xen
from dna_workloads.program import NOTHING, guest_archive, with_what_it_loads

JOBS, PERIODS_MS = 100, (10, 1)
# Whether each is a loop, and how it is compiled.
WAYS = {
    "library": (True, ["-DWITH_LIBRARY", "-ldnajob"]),
    "shim": (True, []),
    "restarted-static": (False, ["-static"]),
    "restarted": (False, []),
}


def programs(build: Build, folder: Path) -> bytes:
    files: dict[str, bytes | Path] = {}
    paths = ["-Ixen/include/public", f"-I{build.root}/include", f"-L{build.root}/lib"]
    for way, (is_loop, flags) in WAYS.items():
        built = folder / way
        subprocess.run(["cc", "-O2", "bench/empty_job.c", "-o", built, *paths, *flags], check=True)
        files |= with_what_it_loads(built)
        files[f"/bin/{way}"] = files.pop(str(built))
        for part in ("start", "whole"):
            words = ["@loop", f"/bin/{way}", "loop"] if is_loop else [f"/bin/{way}", "once"]
            files[f"/programs/{way}-{part}"] = "\0".join(["/tmp", *words, part, ""]).encode()
    return guest_archive([replace(NOTHING, files=files)])


def measure(xen: Xen, program: str, period_ms: int) -> list[Record]:
    with xen.isolated_run(program):
        xen.xl("dna-bind", "-P", program, "-p", f"{period_ms}ms", "-c", 1, GUEST, 1)
        # A loop's set-up and its first job, which is cold, are left out.
        for count in (2, JOBS):
            xen.run_within([f"--jobs={count}", "--sample=0"], 5)
        jobs: list[Record] = xen.query("jobs")
        xen.check_jobs(jobs, GUEST)
    return jobs


def spread(jobs: list[Record], key: str) -> str:
    times = [(job[key] - job["release_ns"]) / 1000 for job in jobs]
    return f"{median(times):.0f} / {max(times):.0f}"


def main() -> None:
    build, guest = find_build("release"), Guest(GUEST, 2)
    xen = EmulatedXen(build, Hardware(), 1, [guest])
    rows = [["task", "period ms", "runner begins", "program starts", "empty job ends", "missed"]]
    with xen.machine, tempfile.TemporaryDirectory() as folder:
        xen.start_guest(guest, programs(build, Path(folder)))
        xen.set_policy("none")
        for way in WAYS:
            for period in PERIODS_MS:
                start, whole = (
                    measure(xen, f"{way}-{part}", period) for part in ("start", "whole")
                )
                missed = sum(job["finish_ns"] > job["deadline_ns"] for job in whole)
                times = spread(whole, "start_ns"), spread(start, "finish_ns")
                rows.append([way, str(period), *times, spread(whole, "finish_ns"), str(missed)])
    print(f"Emulator: microseconds after the release, median / largest of {JOBS} jobs")
    print(columns(rows))


if __name__ == "__main__":
    main()
