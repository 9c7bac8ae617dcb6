# SPDX-License-Identifier: GPL-2.0-only
"""The hypervisor's allocator, compiled for the host."""
