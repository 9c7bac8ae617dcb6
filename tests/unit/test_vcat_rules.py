# SPDX-License-Identifier: GPL-2.0-only
"""The rules by which a guest's library shares out its partitions."""

import subprocess

import cffi
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import ROOT

ffi = cffi.FFI()
ffi.cdef("""
    struct group {
        char name[32];
        unsigned wanted, criticality; bool fewer; unsigned first, count, flushes;
        uint64_t ticket; uint32_t cached; bool stopped;
    };
    struct state {
        uint32_t version; unsigned reserve, by_criticality, flush, threshold_kib;
        uint64_t tickets; struct group groups[15];
    };
    void vcat__divide(struct state *, unsigned, bool (*)(struct group *));
    uint32_t vcat__best_effort(const struct state *, unsigned);
""")


@pytest.fixture(scope="module")
def rules(tmp_path_factory):
    library = tmp_path_factory.mktemp("rules") / "rules.so"
    source = ROOT / "workloads/vcat/rules.c"
    subprocess.run(
        ["cc", "-Wall", "-Werror", "-shared", "-fPIC", "-o", library, source], check=True
    )
    return ffi.dlopen(str(library))


class Guest:
    def __init__(self, rules, partitions, by_criticality=False, reserve=2, may_flush=True):
        self.rules, self.partitions, self.flushed = rules, partitions, []
        self.state = ffi.new("struct state *", {"reserve": reserve})
        self.state.by_criticality = by_criticality

        @ffi.callback("bool(struct group *)")
        def may_move(group):
            self.flushed += [group.ticket - 1] * may_flush
            return may_flush

        self.may_move = may_move

    @property
    def groups(self):
        return self.state.groups[0 : self.state.tickets]

    def share_out(self):
        self.rules.vcat__divide(self.state, self.partitions, self.may_move)
        return [(2**group.count - 1) << group.first for group in self.groups]

    def ask(self, wanted, criticality=0, fewer=False):
        self.state.tickets += 1
        group = self.groups[self.state.tickets - 1]
        group.wanted, group.criticality, group.fewer = wanted, criticality, fewer
        group.ticket = self.state.tickets
        return self.share_out()

    def end(self, number):
        self.groups[number].wanted = self.groups[number].count = 0
        return self.share_out()

    def best_effort(self):
        return self.rules.vcat__best_effort(self.state, self.partitions)


def test_first_come_is_first_served_and_nobody_passes_one_that_waits(rules):
    guest = Guest(rules, 10)
    assert guest.ask(5) == [0x3E0] and guest.best_effort() == 0x1F
    assert guest.ask(4, criticality=9) == [0x3E0, 0]
    assert guest.ask(2) == [0x3E0, 0, 0]
    assert guest.end(0) == [0, 0x3C0, 0x30] and guest.best_effort() == 0xF


def test_a_task_runs_on_fewer_and_grows_without_a_flush(rules):
    guest = Guest(rules, 10)
    guest.ask(5)
    assert guest.ask(6, fewer=True) == [0x3E0, 0x1C]
    assert guest.end(0) == [0, 0xFC] and not guest.flushed


def test_the_least_critical_is_preempted_and_comes_back_to_its_own_partitions(rules):
    guest = Guest(rules, 10, by_criticality=True)
    guest.ask(4, 1)
    assert guest.ask(4, 2) == [0x3C0, 0x3C]
    assert guest.ask(3, 3) == [0, 0x3C, 0x380]
    assert guest.end(2) == [0x3C0, 0x3C, 0] and not guest.flushed


@pytest.mark.parametrize(("may_flush", "mask"), [(True, 0x3C), (False, 0)])
def test_a_task_resumes_elsewhere_only_if_it_can_be_flushed(rules, may_flush, mask):
    guest = Guest(rules, 10, by_criticality=True, may_flush=may_flush)
    guest.ask(4, 1)
    guest.ask(4, 2)
    guest.ask(4, 3)
    assert guest.end(1) == [mask, 0, 0x3C0] and guest.flushed == [0] * may_flush


STEPS = st.one_of(
    st.tuples(st.just("ask"), st.integers(2, 8), st.integers(0, 3), st.booleans()),
    st.tuples(st.just("end"), st.integers(0, 14)),
    st.tuples(st.just("resize"), st.integers(2, 18)),
)


@given(st.booleans(), st.integers(2, 4), st.lists(STEPS, max_size=15))
def test_partitions_never_overlap_and_none_is_left_unflushed(rules, ranked, reserve, steps):
    guest = Guest(rules, 14, ranked, reserve)
    for kind, *words in steps:
        cached, guest.flushed = [group.cached for group in guest.groups], []
        if kind == "resize":
            guest.partitions = words[0]
        elif kind == "ask" or words[0] < len(cached):
            getattr(guest, kind)(*words)

        masks, everything = guest.share_out(), 2**guest.partitions - 1
        taken = guest.best_effort()
        assert taken >= 2 ** min(reserve, guest.partitions) - 1
        for group, mask in zip(guest.groups, masks, strict=True):
            assert not mask & taken and mask <= everything
            assert group.count in (0, group.wanted) or (group.fewer and group.count >= 2)
            taken |= mask
        for number, (before, mask) in enumerate(zip(cached, masks, strict=False)):
            assert not (mask and before & everything & ~mask) or number in guest.flushed
