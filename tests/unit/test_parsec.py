# SPDX-License-Identifier: GPL-2.0-only
"""A made-up installation in PARSEC's layout, whose binaries are scripts."""

import io
import shutil
import subprocess
import tarfile

import pytest

from dna_core.errors import DnaError
from dna_experiments.programs import program_of
from dna_experiments.spec import Command
from dna_profiler.sweep import Sweep
from dna_tables.table import read_table, to_bytes
from dna_workloads import catalogue, parsec, ramdisk
from dna_workloads.program import Program, guest_archive
from helpers import make_table

CANNEAL = "pkgs/kernels/canneal"
CANNEAL_BINARY = f"{CANNEAL}/inst/amd64-linux.gcc-serial/bin/canneal"
CANNEAL_INPUT = f"{CANNEAL}/inputs/input_simsmall.tar"


def write_tar(path, files):
    """None stands for a folder, and a string for a symbolic link."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(data, bytes):
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
            else:
                member.type = tarfile.SYMTYPE if data else tarfile.DIRTYPE
                member.linkname = data or ""
                tar.addfile(member)


def install(path, script="exit 0"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")


@pytest.fixture
def root(tmp_path, monkeypatch):
    root = tmp_path / "my $(parsec)"
    monkeypatch.setenv("PARSECDIR", str(root))
    monkeypatch.delenv("PARSECPLAT", raising=False)
    install(root / CANNEAL_BINARY)
    write_tar(root / CANNEAL_INPUT, {"100000.nets": b"nets"})
    return root


def resolve(text, **options):
    return catalogue.resolve(text, None, **options)


def output_of(program, folder):
    """Run it from its staged files, as the guest would."""
    for path, source in program.files.items():
        staged = folder / path.lstrip("/")
        staged.parent.mkdir(parents=True, exist_ok=True)
        staged.write_bytes(ramdisk.content(source))
        staged.chmod(0o755)
    cwd = folder / program.cwd.lstrip("/")
    return subprocess.check_output(program.argv, cwd=cwd, stdin=subprocess.DEVNULL, text=True)


def test_a_program_runs_its_simsmall_command_beside_its_input(root, tmp_path):
    install(root / CANNEAL_BINARY, 'echo "$@"; cat "$4"')
    program = resolve("parsec/canneal")
    assert program.name == "canneal"
    assert output_of(program, tmp_path) == "1 10000 2000 100000.nets 32\nnets"


def test_standard_input_is_the_template_filled_in_for_one_thread(root, tmp_path):
    package = root / "ext/splash2x/apps/barnes"
    install(package / "inst/amd64-linux.gcc-pthreads/bin/barnes", 'echo "$@"; cat')
    write_tar(package / "inputs/input_simsmall.tar", {"./input.template": b"16384\nNUMPROCS\n"})
    assert output_of(resolve("splash2x/barnes"), tmp_path) == "1\n16384\n1\n"


def test_the_environment_asks_for_one_thread(root, tmp_path, monkeypatch):
    monkeypatch.setenv("PARSECPLAT", "mine")
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    package = root / "pkgs/apps/freqmine"
    install(package / "inst/mine.gcc-serial/bin/freqmine", "echo $OMP_NUM_THREADS")
    write_tar(package / "inputs/input_simsmall.tar", {"kosarak_250k.dat": b"1 2"})
    assert output_of(resolve("parsec/freqmine"), tmp_path) == "1\n"


def test_links_and_empty_folders_reach_the_guest(root):
    write_tar(root / CANNEAL_INPUT, {"out": None, "in/real": b"nets", "100000.nets": "in/real"})
    program = resolve("parsec/canneal")
    assert program.files[f"{program.cwd}/100000.nets"] == b"nets"
    assert f"{program.cwd}/out\0".encode() in guest_archive([program])


def test_all_27_can_share_a_guest(root):
    for key, benchmark in parsec.BENCHMARKS.items():
        suite, name = key.split("/")
        package = root / parsec.SUITES[suite] / benchmark.group / name
        build = f"amd64-linux.{parsec.BUILDS[suite][0]}"
        install(package / "inst" / build / "bin" / benchmark.command.split()[0])
        if needs := benchmark.needs.split():
            write_tar(package / "inputs/input_simsmall.tar", dict.fromkeys(needs, b"data"))
    programs = [resolve(key) for key in parsec.BENCHMARKS]
    assert len({p.name for p in programs}) == len({p.cwd for p in programs}) == 27
    assert sum(program.recipe["input"] is None for program in programs) == 9


@pytest.mark.parametrize(
    ("missing", "said"),
    [(CANNEAL, "no folder"), (CANNEAL_BINARY, "its binary,"), (CANNEAL_INPUT, "its input,")],
)
def test_what_is_missing_is_named(root, missing, said):
    (root / missing).rename(root / "elsewhere")
    with pytest.raises(DnaError) as error:
        resolve("parsec/canneal")
    assert f"{said} {root / missing}" in str(error.value)


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"200000.nets": b"nets"}, "needs 100000.nets, which"),
        ({"../100000.nets": b"nets"}, "outside its own folder"),
        ({"100000.nets": "nowhere"}, "damaged"),
        ({"100000.nets": bytes(600), "more": bytes(600)}, "limit of 100 MiB"),
    ],
)
def test_bad_inputs(root, monkeypatch, files, reason):
    monkeypatch.setattr(parsec, "MAX_BYTES", 1000)
    write_tar(root / CANNEAL_INPUT, files)
    with pytest.raises(DnaError, match=reason):
        resolve("parsec/canneal")


def test_bad_requests(root, monkeypatch):
    for text in ("parsec/caneal", "parsec/canneal 4"):
        with pytest.raises(DnaError, match=r"take no arguments: .*parsec/canneal.*splash2x/fft"):
            resolve(text)
    with pytest.raises(DnaError, match="and no others"):
        resolve("parsec/canneal", extra=[root])
    monkeypatch.delenv("PARSECDIR")
    with pytest.raises(DnaError, match="set PARSECDIR"):
        resolve("parsec/canneal")


def test_programs_that_together_outgrow_a_guest_are_refused(monkeypatch):
    monkeypatch.setattr("dna_workloads.program.MAX_GUEST_BYTES", 3 << 20)
    programs = [Program(name, (name,), "/", {f"/{name}": bytes(2 << 20)}, {}) for name in "ab"]
    guest_archive(programs[:1])
    with pytest.raises(DnaError, match="come to 4 MiB, and one guest holds 3 MiB"):
        guest_archive(programs)


@pytest.mark.parametrize("command", [None, "parsec/canneal"])
def test_a_table_makes_its_program_again_and_warns_of_changes(
    root, tmp_path, monkeypatch, capsys, command
):
    profiled = resolve("parsec/canneal", name="mine")
    table = make_table(lambda w, b: [(1e6, 1e9)], "mine", (1, 1))
    table.notes.update(Sweep(profiled).about())
    (tmp_path / "mine.dna").write_bytes(to_bytes(table))

    def warning():
        given = command and Command(command=command)
        again = program_of(read_table(tmp_path / "mine.dna"), given, tmp_path, tmp_path)
        assert (again.name, again.argv) == ("mine", profiled.argv)
        return capsys.readouterr().err

    root = shutil.move(root, tmp_path / "moved")
    monkeypatch.setenv("PARSECDIR", str(root))
    assert warning() == ""
    write_tar(root / CANNEAL_INPUT, {"100000.nets": b"other nets"})
    assert warning() == "warning: mine's input differs from the one profiled\n"
    install(root / CANNEAL_BINARY, "true")
    assert warning() == "warning: mine's binary and input differ from those profiled\n"
