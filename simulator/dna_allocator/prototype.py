# SPDX-License-Identifier: GPL-2.0-only
"""Policies that are Python functions.

Each becomes a `struct dna_policy` whose decide() calls back into Python. The simulator cannot tell
it from any other policy, so dna_decide() checks its answers in the same way.
"""

import inspect
import operator
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from dna_allocator import native
from dna_allocator._native import ffi, lib
from dna_allocator.policy_inputs import copy_state
from dna_core.errors import DnaError, shortened

Decide = Callable[..., Iterable[Sequence[int]]]
MAX_UINT32 = 2**32 - 1


def _defaults(name: str, function: Decide) -> dict[str, int]:
    """A policy's parameters are the function's arguments after the first."""
    signature = inspect.signature(function)
    rest = list(signature.parameters.values())[1:]
    defaults = {each.name: each.default for each in rest}
    for key, value in defaults.items():
        if type(value) is not int or not 0 <= value <= MAX_UINT32:
            raise DnaError(
                f"policy {name}: give {key} a default from 0 to 2^32 - 1. As in C, "
                "a policy's parameters are whole numbers"
            )
    if len(defaults) > lib.DNA_MAX_PARAMS:
        raise DnaError(f"policy {name} has more than the limit of {lib.DNA_MAX_PARAMS} parameters")
    try:
        signature.bind(None, **defaults)
    except TypeError:
        raise DnaError(f"policy {name} must take the state, and then parameters by name") from None
    return defaults


class Policy:
    """A function with a name, and those flags of a C policy that change what it is shown."""

    def __init__(
        self,
        function: Decide,
        name: str | None = None,
        *,
        needs_slack: bool = False,
        scales: bool = False,
    ) -> None:
        if not callable(function):
            raise DnaError(f"a policy is a name or a function, and not {shortened(repr(function))}")
        self.function = function
        self.name = name or str(getattr(function, "__name__", ""))
        if not re.fullmatch(r"[a-z][a-z0-9_-]{0,30}", self.name):
            raise DnaError(
                f"{shortened(self.name)!r} cannot name a policy: use Policy(function, name), with "
                "up to 31 lower-case letters, digits and _-, of which the first is a letter"
            )
        self.defaults = _defaults(self.name, function)
        self.needs_slack, self.scales = needs_slack, scales


class Prototype:
    """A Policy as C sees it. It owns all the memory that `pointer` leads to."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.digest = f"python {secrets.token_hex(6)}"
        """A function may depend on anything, so its stored runs are never taken to be current."""
        self._texts = {t: ffi.new("char[]", t.encode()) for t in (policy.name, *policy.defaults)}
        listed = [(self._texts[key], each, 0, MAX_UINT32) for key, each in policy.defaults.items()]
        self._params = ffi.new("struct dna_param[]", [*listed, ()])
        fields = {"name": self._texts[policy.name], "params": self._params}
        # A Job finds its own rates when it is asked, so the simulator can skip them.
        fields |= dict.fromkeys(("needs_tables", "needs_jobs", "needs_demand", "skips_rates"), True)
        fields |= {"needs_slack": bool(policy.needs_slack), "scales": bool(policy.scales)}
        self.pointer = ffi.new("struct dna_policy *", fields)

    @contextmanager
    def deciding(self, tables: Iterable[native.LoadedTable]) -> Iterator[Any]:
        """The policy for one run. What the function raises ends the run, and is raised here."""
        by_pointer = {table.pointer: table for table in tables}
        memory: dict[Any, Any] = {}
        # cffi passes a callback's exception to `onerror`, and drops any that `onerror` raises.
        # Ctrl-C can interrupt any Python code, so ours is a built-in that only stores its `args`.
        failure = Exception()

        def decide(state: Any, shares: Any) -> None:
            if failure.args:
                shares[0].ways = MAX_UINT32  # The simulator stops at an illegal decision.
                return
            seen = copy_state(state, shares, by_pointer, memory)
            settings = dict(zip(self.policy.defaults, state.params, strict=False))
            answer = self.policy.function(seen, **settings)
            shares[0 : state.nr_cores] = self._checked(answer, state)

        pointer = ffi.new("struct dna_policy *", self.pointer[0])
        store = failure.__init__  # type: ignore[misc]
        callback = ffi.callback("void(struct dna_state *, struct dna_share *)", decide, None, store)
        pointer.decide = callback
        yield pointer
        if failure.args:
            _, error, traceback = failure.args
            raise error.with_traceback(traceback)

    def _checked(self, answer: Any, state: Any) -> list[tuple[int, ...]]:
        """Check only that C can hold the answer. Whether it is legal is for C to say."""
        # A generator runs the policy's own code, whose errors must not be taken for a wrong type.
        answer = list(answer) if isinstance(answer, Iterator) else answer
        try:
            shares = [tuple(map(operator.index, _in_order(each))) for each in _in_order(answer)]
        except TypeError:
            shares = []
        if len(shares) != state.nr_cores or not all(
            len(share) == 2 and 0 <= min(share) <= max(share) <= MAX_UINT32 for share in shares
        ):
            raise DnaError(
                f"at {state.now / 1e9:g} s, policy {self.policy.name} returned "
                f"{shortened(repr(answer))}. It must return (ways, bandwidth) for each of "
                f"{state.nr_cores} cores, as whole numbers from 0 to 2^32 - 1"
            )
        return shares


def _in_order(values: Any) -> Any:
    """A set or a dictionary would be read in an order that its writer did not mean."""
    if isinstance(values, set | frozenset | dict):
        raise TypeError
    return values


def deciding(name: str, tables: Iterable[native.LoadedTable]) -> AbstractContextManager[Any]:
    """The `struct dna_policy` for one run on these tables, whether it is built in or not."""
    prototype: Prototype | None = native.PROTOTYPES.get().get(name)
    return prototype.deciding(tables) if prototype else nullcontext(native.find_policy(name))


@contextmanager
def registered(policies: Iterable[Policy]) -> Iterator[None]:
    """Let this thread name these policies wherever it can name a built-in one."""
    prototypes, taken = {}, {"none", "static", *native.policies()}
    for policy in policies:
        if policy.name in taken:
            raise DnaError(
                f"there is already a policy {policy.name}: rename yours with Policy(function, name)"
            )
        taken.add(policy.name)
        prototypes[policy.name] = Prototype(policy)
    token = native.PROTOTYPES.set(prototypes)
    try:
        yield
    finally:
        native.PROTOTYPES.reset(token)
