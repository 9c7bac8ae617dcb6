# SPDX-License-Identifier: GPL-2.0-only
"""Digests of the C files that were compiled, as source_digests.py worked them out."""

from dna_allocator import native
from dna_allocator._native import ffi, lib

DIGESTS: dict[str, str] = dict(
    pair.split("=") for pair in ffi.string(lib.SOURCE_DIGESTS).decode().split()
)


def shared_digest() -> str:
    """It covers the simulator, and the parts of the allocator that every policy runs on."""
    return DIGESTS[""]


def policy_digest(policy: str) -> str:
    """It covers the other files that the policy depends on."""
    prototype = native.PROTOTYPES.get().get(policy)
    return str(prototype.digest) if prototype else DIGESTS.get(policy, native.SOURCE_DIGEST)
