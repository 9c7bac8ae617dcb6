# SPDX-License-Identifier: GPL-2.0-only
"""The emulated Xeon under plain Linux, judged by resctrl, perf, pqos and msr-tools."""

import signal
import subprocess
from pathlib import Path

import pytest

from dna_doctor.examine import examine_host
from dna_emulator import saved
from dna_emulator.models import MODELS, Hardware
from dna_phasegen import read_table
from dna_workloads import ramdisk
from helpers import ROOT, SHIPPED, dna
from system.rig import boot

TOOLS = ("/usr/bin/perf", "/usr/sbin/pqos", "/usr/sbin/rdmsr", "/usr/sbin/wrmsr")
PROGRAMS = ("cache-bench", "cache-bomb", "controller")
LOOPS = 5_000_000
# A loop of two instructions. The program has only a handful of others.
LOOP = f"""
    .globl _start
_start: mov ${LOOPS}, %ecx
1:  dec %ecx
    jnz 1b
    sub $4096, %rsp; mov %rsp, %rdi; mov $4096, %ecx; rep stosb
    mov $60, %eax; xor %edi, %edi; syscall
"""
# Reads one line a thousand times, and with an argument flushes it each time.
FLUSH = """
    .globl _start
_start: mov $1000, %ecx
1:  cmpq $1, (%rsp); je 2f; clflush (%rsp)
2:  dec %ecx; jnz 1b
    mov $60, %eax; xor %edi, %edi; syscall
"""
# Prints the least time that it takes to write a register. Arguments: its number and a value.
WRITES = r"""
    #include <fcntl.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <unistd.h>
    #include <x86intrin.h>

    int main(int argc, char **argv)
    {
        unsigned long msr = strtoul(argv[1], 0, 0), value = strtoul(argv[2], 0, 0), least = -1;
        int file = open("/dev/cpu/0/msr", O_WRONLY);

        for (int n = 0; n < 100; n++) {
            unsigned long start = __rdtsc(), took;

            if (pwrite(file, &value, 8, msr) != 8)
                return 1;
            took = __rdtsc() - start;
            least = took < least ? took : least;
        }
        printf("%lu", least);
    }
"""
# Goes over a buffer, one line at a time. Arguments: how, its KiB and the number of passes.
TRAFFIC = r"""
    #include <stdlib.h>
    #include <sys/mman.h>
    #include <x86intrin.h>

    int main(int argc, char **argv)
    {
        long size = atol(argv[2]) << 10;
        char how = argv[1][0], *start = mmap(0, size, PROT_READ | PROT_WRITE,
                                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

        _mm_prefetch(0, _MM_HINT_T0);
        for (int passes = atoi(argv[3]); passes--;)
            for (char *at = start; at < start + size; at += 64)
                if (how == 'r')
                    *(volatile char *)at;
                else if (how == 'b')
                    *(volatile char *)(start + size - 1 - (at - start));
                else if (how == 'w')
                    *(volatile char *)at = 1;
                else if (how == 'p')
                    _mm_prefetch(at, _MM_HINT_T0);
                else {
                    _mm_stream_si128((__m128i *)at, _mm_setzero_si128());
                    _mm_stream_ps((float *)at + 4, _mm_setzero_ps());
                    for (int word = 4; word < 8; word++)
                        _mm_stream_si64((long long *)at + word, 0);
                }
    }
"""
# Far more than any model's cache holds, wherever the pages fall.
BIG_KIB = 24 << 10
BIG_LINES = BIG_KIB * 1024 // 64
# Asks Linux for CPUID faulting, with arch_prctl(ARCH_SET_CPUID, 0), and then tries it.
CPUID = """
    .globl _start
_start: cpuid; mov $158, %eax; mov $0x1012, %edi; xor %esi, %esi; syscall
    mov %eax, %edi; cpuid; mov $60, %eax; syscall
"""


class Linux:
    def __init__(self, machine):
        self.machine = machine

    def sh(self, script):
        result = self.machine.run(["sh", "-ec", script])
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout + result.stderr

    def faults(self, command):
        result = self.machine.run(command.split())
        return result.returncode != 0 and "cannot" in result.stderr

    def msr(self, number, cpu=0):
        return int(self.sh(f"rdmsr -p {cpu} {number}"), 16)

    def stat(self, events, command, before=""):
        text = self.sh(f"{before} taskset -c 1 perf stat -x, -e {events} {command}")
        return [float(line.split(",")[0]) for line in text.splitlines() if line[0].isdigit()]

    def one_pass(self, how, *events):
        """For each line of a big buffer: the lines read and written at the bus, and the events."""

        def run(passes):
            # Dirty lines left by an earlier run would be written back during this one.
            self.machine.place_pages(0)
            before = self.machine.bus()
            counts = self.stat(",".join(events), f"traffic {how} {BIG_KIB} {passes}")
            after = self.machine.bus()
            return [after.read[1] - before.read[1], after.written[1] - before.written[1], *counts]

        return [(two - one) / BIG_LINES for one, two in zip(run(1), run(2), strict=True)]


def offcore(event, bits):
    return f"cpu/event={event:#x},umask=1,offcore_rsp={bits:#x}/u"


def about(*values):
    return pytest.approx(values, abs=0.07)


@pytest.fixture(scope="module")
def files(build, tmp_path_factory):
    found = {f"/usr/bin/{name}": build.programs / name for name in PROGRAMS}
    for name, text in (("loop", LOOP), ("flush", FLUSH), ("cpuid", CPUID)):
        found[f"/usr/bin/{name}"] = program = tmp_path_factory.mktemp(name) / name
        assemble = ["cc", "-nostdlib", "-static", "-x", "assembler", "-o", program, "-"]
        subprocess.run(assemble, input=text.encode(), check=True)
    for name, text in (("writes", WRITES), ("traffic", TRAFFIC)):
        found[f"/usr/bin/{name}"] = program = tmp_path_factory.mktemp(name) / name
        compile_c = ["cc", "-O2", "-x", "c", "-o", program, "-"]
        subprocess.run(compile_c, input=text.encode(), check=True)
    for tool in TOOLS:
        found |= {tool: Path(tool), **ramdisk.libraries(Path(tool))}
    return found


@pytest.fixture(scope="module")
def machine(build, files):
    with saved.start(build, Hardware(3), None, files) as machine:
        yield machine


@pytest.fixture
def linux(machine):
    """With the prefetchers off, so that every line read from memory is a miss."""
    with machine.copy():
        linux = Linux(machine)
        linux.sh("wrmsr -a 0x1a4 0xf")
        yield linux


@pytest.fixture
def resctrl(linux):
    linux.sh("mount -t resctrl resctrl /sys/fs/resctrl")
    return "/sys/fs/resctrl"


def test_illegal_cat_accesses_fault(linux):
    for command in [
        "wrmsr 0xc91 0",
        "wrmsr 0xc91 0x5",
        "wrmsr 0xc91 0x100000",
        "wrmsr 0xca0 0x3",
        "rdmsr 0xca0",
        "wrmsr 0xc8f 0x1000000000",
        "wrmsr 0xc8f 0x80",
    ]:
        assert linux.faults(command), command
    assert linux.msr(0xC91) == 0xFFFFF


def test_masks_are_shared_by_the_package_and_the_top_ways_are_tied(linux):
    for written, read in [(0x3C, 0x3C), (0x80000, 0xC0000), (0x60000, 0xE0000), (0xFFFFF,) * 2]:
        linux.sh(f"wrmsr -p 1 0xc9f {written}")
        assert linux.msr(0xC9F, cpu=2) == read


def test_counter_writes_extend_the_sign_or_take_the_full_width(linux):
    linux.sh("wrmsr 0xc2 0x1280000000")
    assert linux.msr(0xC2) == 0xFFFF_8000_0000
    linux.sh("wrmsr 0x4c2 0x1280000000")
    assert linux.msr(0xC2) == 0x12_8000_0000
    assert linux.faults(f"wrmsr 0x4c2 {1 << 48}")
    assert linux.faults(f"wrmsr 0x309 {1 << 48}")
    assert linux.faults("rdmsr 0xc5")


def test_an_overflow_sets_its_status_bit_and_masks_lvtpc(linux):
    # Linux's own handler would unmask the entry before we could look, so use another vector.
    lvtpc = "taskset -c 2 devmem 0xfee00340 32"
    before = linux.sh(lvtpc).strip()
    linux.sh(f"{lvtpc} 0xe7; wrmsr -p 2 0x38f 0x70000000f")
    linux.sh("wrmsr -p 2 0xc2 0xffffff00; wrmsr -p 2 0x187 0x5100c0; taskset -c 2 loop")
    assert int(linux.sh(lvtpc), 16) == 0x100E7
    assert linux.msr(0x38E, cpu=2) == 2
    linux.sh(f"wrmsr -p 2 0x187 0; wrmsr -p 2 0x390 2; {lvtpc} {before}")
    assert linux.msr(0x38E, cpu=2) == 0


def test_perf_counts_a_loop_of_known_length_in_the_right_ring(linux):
    user, kernel, cycles = linux.stat("instructions:u,instructions:k,cycles:u", "loop")
    assert user == pytest.approx(2 * LOOPS, abs=50)
    assert 0 < kernel < LOOPS
    assert user + 4000 < cycles < 1.01 * user


def test_a_flushed_line_misses_again(linux):
    (kept,), (flushed,) = (linux.stat("cache-misses:u", each) for each in ("flush", "flush it"))
    assert flushed - kept == pytest.approx(1000, abs=5)


def test_cpuid_faults_once_that_is_asked_for(linux):
    assert linux.sh("cpuid || echo $?").split()[0] == str(128 + signal.SIGSEGV)


def test_perf_record_gets_an_interrupt_for_each_period(linux):
    linux.sh("cd /tmp; perf record -B -N --no-bpf-event -e instructions:u -c 100000 loop")
    samples = linux.sh("cd /tmp; perf script -F period 2>/dev/null").split()
    assert len(samples) == pytest.approx(2 * LOOPS / 1e5, abs=3)


def confine(mask):
    return f"echo L3:0={mask} >/sys/fs/resctrl/g/schemata;"


# Join a group, and fill the whole cache with a file that nothing else will touch.
COLD = f"""
    mkdir -p /sys/fs/resctrl/g; echo $$ >/sys/fs/resctrl/g/tasks; {confine("fffff")}
    [ -e /tmp/big ] || dd if=/dev/zero of=/tmp/big bs=1M count=12 status=none
    taskset -c 1 dd if=/tmp/big of=/dev/null bs=4k status=none;
"""


def test_resctrl_masks_govern_misses(linux, resctrl):
    info = linux.sh(f"cd {resctrl}/info/L3; cat cbm_mask num_closids shareable_bits")
    assert info.split() == ["fffff", "16", "c0000"]

    def counts(mask):
        events = "cache-references:u,cache-misses:u"
        return linux.stat(events, "cache-bench 1024 20", COLD + confine(mask))

    lines = 1024 * 1024 // 64
    (references, few), (_, many) = counts("fffff"), counts("1")
    assert references == pytest.approx(21 * lines, rel=0.05)
    assert few < lines
    assert many > 5 * lines


def test_the_example_sweep_with_perf_and_resctrl_becomes_a_table(linux, resctrl, tmp_path):
    script = (ROOT / "scripts/examples/perf-sweep.sh").read_bytes()
    command = "WAYS='1 20' RUNS=2 INTERVAL=2 sh -s /tmp/sweep controller"
    result = linux.machine.run(["sh", "-c", command], script)
    assert result.returncode == 0, result.stderr
    for name in linux.sh("ls /tmp/sweep").split():
        (tmp_path / name).write_text(linux.sh(f"cat /tmp/sweep/{name}"))
    dna("phases", tmp_path, "--name", "controller", "--grid", "20x20", "-o", tmp_path / "t.dna")

    cells = read_table(tmp_path / "t.dna").cells
    under_xen = read_table(SHIPPED / "controller.dna").cells[20, 20]
    assert cells[1, 1].mean_ns > 1.3 * cells[20, 1].mean_ns
    assert cells[20, 20].mean_ns == pytest.approx(under_xen.mean_ns, rel=0.2)
    assert cells[20, 20].rate_at(30e6) == pytest.approx(under_xen.rate_at(30e6), rel=0.15)


def test_hits_are_served_from_ways_outside_the_mask(linux, resctrl):
    linux.sh("dd if=/dev/zero of=/tmp/data bs=1M count=1 status=none")
    read = "dd if=/tmp/data of=/dev/null bs=4k status=none"

    def misses(warm_mask):
        warm = f"{COLD} {confine(warm_mask)} taskset -c 1 {read}; {confine(1)}"
        return linux.stat("cache-misses", read, warm)[0]

    assert misses("1") - misses("ffff0") > 0.6 * 1048576 / 64


def test_pqos_finds_cat_and_programs_it(linux):
    pqos = "RDT_IFACE=MSR pqos"
    linux.sh(f"{pqos} -e llc:3=0xf0 -a llc:3=2")
    assert (linux.msr(0xC93), linux.msr(0xC8F, cpu=2)) == (0xF0, 3 << 32)
    assert "COS3 => MASK 0xf0" in linux.sh(f"{pqos} -s")
    linux.sh(f"{pqos} -R")
    assert (linux.msr(0xC93), linux.msr(0xC8F, cpu=2)) == (0xFFFFF, 0)


def test_busy_neighbours_do_not_slow_a_core(linux):
    spin = (
        "for c in 0 2; do taskset -c $c sh -c 'while :; do loop; done' & jobs=\"$jobs $!\"; done;"
    )
    (alone,) = linux.stat("task-clock", "loop")
    (crowded,) = linux.stat("task-clock", "loop; kill $jobs", spin)
    assert 2 * LOOPS / 1e6 < alone < 12
    assert crowded == pytest.approx(alone, rel=0.05)


def test_the_doctor_reads_the_machine_with_msr_tools_or_says_that_it_cannot(linux):
    def examine():
        return {finding.name: finding for finding in examine_host(linux.machine, list)}

    found = examine()
    assert found["CAT"].seen == "20 ways, 16 classes"
    assert not any(finding.fails for finding in found.values())

    linux.sh("rmmod msr")
    found = examine()
    assert found["CAT"].status == "UNKNOWN" and "modprobe msr" in found["CAT"].fix


def write_costs(linux):
    """The extra time to write a mask, the class and a counter, over a register with no cost."""
    writes = ("0x1a4 0", "0xc91 3", "0xc8f 0", "0xc2 0")
    free, *others = (int(linux.sh(f"taskset -c 0 writes {each}")) for each in writes)
    return [ns - free for ns in others]


def test_register_writes_have_their_documented_costs(linux):
    assert write_costs(linux) == pytest.approx([1000, 120, 1000], abs=20)


@pytest.fixture(scope="module")
def small(build, files):
    """A Sapphire Rapids with a smaller shared cache, fewer classes and other costs."""
    later = MODELS["sapphire-rapids"]
    model = {**later.model, "ways": 11, "classes": 4}
    model |= {"mask-write-ns": 3000, "class-write-ns": 0, "counter-write-ns": 400}
    with boot(build, Hardware(2, model=model, cpu=later.cpu), None) as machine:
        saved.copy_in(machine, files)
        yield Linux(machine)


def test_ways_classes_and_costs_are_parameters(small):
    assert write_costs(small) == pytest.approx([3000, 0, 400], abs=20)
    text = small.sh("""
        mount -t resctrl resctrl /sys/fs/resctrl; cd /sys/fs/resctrl/info/L3
        cat cbm_mask num_closids shareable_bits /sys/devices/system/cpu/cpu0/cache/index3/size
    """)
    assert text.split() == ["7ff", "4", "600", "5632K"]
    assert small.faults("wrmsr 0xc94 1")


@pytest.mark.parametrize(
    ("how", "ns", "expected"),
    [
        ("read", 60, (1, 0, 1, 0, 0)),
        ("write", 80, (1, 1, 1, 1, 0)),
        ("non-temporal", 40, (0, 1, 0, 0, 1)),
        ("prefetch", 40, (1, 0, 1, 0, 0)),
    ],
)
def test_the_bus_and_the_counters_see_each_kind_of_traffic(linux, how, ns, expected):
    streams = offcore(0xBB, 0x3FBFC00800)
    *counts, cycles = linux.one_pass(how, "cache-misses:u", "r40f0:u", streams, "cycles:u")
    assert counts == about(*expected)
    assert cycles == pytest.approx(ns, abs=10)


@pytest.mark.parametrize("how", ["read", "backwards"])
def test_the_prefetcher_hides_a_stream_from_the_miss_event(linux, how):
    linux.sh("wrmsr -p 1 0x1a4 0")
    into_l2, into_l3 = offcore(0xB7, 0x3FBFC00010), offcore(0xBB, 0x3FBFC00080)
    read, _, misses, near, far = linux.one_pass(how, "cache-misses:u", into_l2, into_l3)
    assert (read, misses + near + far) == about(1, 1)
    assert misses < 0.1 and far > 0.5 and near > 0.02


def test_a_write_back_counts_for_the_core_and_the_rmid_that_dirtied_the_line(linux):
    def counted():
        linux.sh("wrmsr 0xc8d 0x500000002")
        return linux.msr(0xC8E) * 65536 // 64

    linux.machine.place_pages(0)
    before = linux.machine.bus()
    linux.sh("wrmsr -p 1 0xc8f 5; taskset -c 1 traffic write 1024 1; wrmsr -p 1 0xc8f 0")
    dirty, counted_dirty = linux.machine.bus(), counted()
    linux.sh(f"taskset -c 2 dd if=/dev/zero of=/tmp/big bs=1K count={BIG_KIB} status=none")
    after = linux.machine.bus()

    written = after.written[1] - dirty.written[1]
    assert written > 0.5 * 1024 * 1024 / 64 and after.time_ns > dirty.time_ns
    moved = after.read[1] + after.written[1] - before.read[1] - before.written[1]
    assert counted_dirty + 0.7 * written < counted() <= moved


def test_an_offcore_event_interrupts_at_its_period(linux):
    record = f"perf record -B -N --no-bpf-event -e {offcore(0xB7, 0x10800)} -c 100"
    linux.sh(f"cd /tmp; {record} traffic non-temporal 640 1")
    samples = linux.sh("cd /tmp; perf script -F period 2>/dev/null").split()
    # A skid adds 25 lines to a period. Waiting for the end of a round would add up to 250.
    assert 70 < len(samples) <= 103


def test_reserved_bits_of_the_offcore_and_monitoring_registers_fault(linux):
    for command in ("wrmsr 0x1a6 0x2000", "wrmsr 0x1a7 0x4000000000", "wrmsr 0xc8d 0x100"):
        assert linux.faults(command), command
    linux.sh("wrmsr 0xc8d 0x8000000002")
    assert linux.msr(0xC8E) == 1 << 63


def test_sapphire_rapids_has_a_private_l2_and_events_of_its_own(small):
    assert small.sh("cat /sys/devices/system/cpu/cpu1/cache/index2/size") == "256K\n"

    # The prefetcher into L3 has its own switch, and the miss event does not see it.
    small.sh("wrmsr -p 1 0x1a4 0x3f")
    events = ("cache-misses:u", offcore(0x2A, 0x94002380), "r4023:u", "r40f0:u")
    read, written, misses, far, *write_backs = small.one_pass("write", *events)
    assert (read, written, misses + far, *write_backs) == about(1, 1, 1, 1, 0)
    assert far > 0.3

    # Lines that fit in L2 are not asked for again.
    small.sh(f"wrmsr -p 1 0x6d {1 << 42}")
    (fits,), (spills,) = (
        small.stat("cache-references:u", f"traffic read {kib} 50") for kib in (64, 1024)
    )
    assert fits < 5 * 1024 and spills > 45 * 16384
