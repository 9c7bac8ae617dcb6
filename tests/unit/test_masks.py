# SPDX-License-Identifier: GPL-2.0-only
import itertools

import pytest
from dna_allocator._native import ffi, lib
from hypothesis import given
from hypothesis import strategies as st

from dna_allocator import native
from dna_core.errors import DnaError


def allocations(cores, ways):
    """Each core is idle or has at least two ways."""
    cuts = st.lists(st.integers(0, ways), min_size=cores, max_size=cores).map(sorted)
    sizes = cuts.map(lambda edges: [high - low for low, high in itertools.pairwise([0, *edges])])
    return sizes.map(lambda counts: [0 if count == 1 else count for count in counts])


def disjoint(masks):
    return not any(a & b for a, b in itertools.combinations(masks, 2))


def writes(before, after):
    listed = ffi.new("struct dna_write[]", 2 * len(after))
    count = lib.dna_order_writes(before, after, len(after), listed)
    return [(each.core, each.mask) for each in listed[0:count]]


def test_the_papers_example():
    layout = native.Layout(20)
    first, second = layout.move([7, 6, 4, 3]), layout.move([6, 7, 4, 3])
    assert first == [0x7F, 0x1F80, 0x1E000, 0xE0000]
    assert writes(first, second) == [(0, 0x3F), (1, 0x1FC0)]
    assert writes(second, first) == [(1, 0x1F80), (0, 0x7F)]


@given(st.data(), st.integers(1, 16), st.integers(4, 32))
def test_masks_are_legal_and_never_overlap_even_while_they_change(data, cores, ways):
    layout, held = native.Layout(ways), [0] * cores
    for _ in range(4):
        counts = data.draw(allocations(cores, ways))
        wanted = layout.move(counts, data.draw(st.sets(st.integers(0, cores - 1))))
        for count, mask in zip(counts, wanted, strict=True):
            assert f"{mask:b}".strip("0") == "1" * count
            assert mask >> (ways - 2) in (0, 3)

        for core, mask in writes(held, wanted):
            assert held[core] != wanted[core]
            held[core] = mask
            assert disjoint(held)
        assert held == wanted


@given(st.data(), st.integers(2, 6), st.integers(12, 32))
def test_an_anchored_mask_lies_still_whatever_the_others_do(data, cores, ways):
    layout, anchored = native.Layout(ways), data.draw(st.integers(0, cores - 1))
    lib.dna_anchor(layout._pointer, cores, 1 << anchored)
    for _ in range(6):
        counts = data.draw(allocations(cores - 1, ways - 4))
        counts.insert(anchored, 4)
        masks = layout.move(counts, data.draw(st.sets(st.integers(0, cores - 1))))
        assert masks[anchored] == 0xF and disjoint(masks)
        assert [mask.bit_count() for mask in masks] == counts
        assert all(mask >> (ways - 2) in (0, 3) for mask in masks)


def test_even_an_anchored_mask_never_divides_the_tied_ways():
    layout = native.Layout(20)
    lib.dna_anchor(layout._pointer, 2, 0b10)
    assert layout.move([0, 19]) == [0, 0xFFFFE]


def test_a_new_job_goes_where_it_slides_no_running_one():
    layout = native.Layout(20)
    assert layout.move([0, 4, 4, 12]) == [0, 0xF, 0xF0, 0xFFF00]
    # In core order it would push cores 1 and 2 off all their ways.
    masks = layout.move([8, 4, 4, 4], fresh=[0])
    assert masks[1:3] == [0xF, 0xF0] and masks[3] & 0xFFF00 == masks[3]


def test_the_same_shares_keep_their_masks_through_an_idle_spell():
    layout = native.Layout(20)
    layout.move([0, 4, 4, 12])
    masks = layout.move([8, 4, 4, 4], fresh=[0])
    assert layout.move([0, 0, 0, 0]) == [0] * 4
    assert layout.move([8, 4, 4, 4], fresh=range(4)) == masks


def test_all_ways_but_one_leaves_out_the_bottom_one():
    assert native.lay_out([19], 20) == [0xFFFFE]


@pytest.mark.parametrize("ways", [[19, 1], [18, 1, 0], [10, 11]])
def test_what_hardware_would_not_honour_is_refused(ways):
    with pytest.raises(DnaError, match="do not fit"):
        native.lay_out(ways, 20)
