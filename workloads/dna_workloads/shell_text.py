# SPDX-License-Identifier: GPL-2.0-only
"""Reading commands as a shell does: which shell they need, their variables, and their quotes."""

import itertools
import os
import re
import shlex
from collections.abc import Collection, Sequence

from dna_core.errors import DnaError

_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_SYNTAX = re.compile(r"[|&;<>()`*?\n]|\$[\w{(@$!#]|\[\S+]|(^|\s)[~#]|^\s*[A-Za-z_]\w*=")
# Another shell would read these as something else.
_BASH_SYNTAX = re.compile(r"&>|\|&|<<<|[<>]\(|\[\[ |\$RANDOM|(?<!\$)\{[^\s{}]*(,|\.\.)[^\s{}]*}")
_VARIABLE = re.compile(r"\$(?:\{#?)?([A-Za-z_]\w*)(:?[-=+?])?", re.ASCII)
_SET_BY_THE_SHELL = re.compile(r"PATH|PWD|OLDPWD|IFS|PPID|SHLVL|RANDOM|SECONDS|E?UID|BASH\w*|_")
_INPUT = re.compile(r"(?<!\$)\{input}")
SHELLS = ("sh", "ash", "bash", "dash", "ksh", "zsh")


def _unquoted(command: str) -> str:
    """The command without its quoted text, except for the expansions within double quotes."""

    def expansions(quoted: re.Match[str]) -> str:
        inside = re.sub(r"\\.", "", quoted[0]) if quoted[0][0] == '"' else ""
        return "%".join(["", *re.findall(r"\$(?:\{#?)?\w+(?::?[-=+?])?|\$\(|`", inside), ""])

    return _QUOTED.sub(expansions, command.strip())


def shell_for(command: str, given: Collection[str]) -> str | None:
    """The shell that the command needs, or None if it has no shell syntax.

    `given` names the variables that the command gets besides those of our environment.
    """
    unquoted = _unquoted(command)
    for name, default in _VARIABLE.findall(unquoted):
        is_assigned = re.search(rf"\b{name}=|\b(for|read)\b[\w -]* {name}\b", unquoted)
        is_set = name in given or name in os.environ or _SET_BY_THE_SHELL.fullmatch(name)
        if not (default or is_assigned or is_set):
            raise DnaError(
                f"the command uses ${name}, which is not in the environment. Export it, or put "
                "it in single quotes if it is meant as text"
            )
    quotes = (quoted.start() for quoted in _QUOTED.finditer(command) if quoted[0][0] == "'")
    if _BASH_SYNTAX.search(unquoted) or any(
        re.search(r"(?<!\\)\$$", command[:at]) for at in quotes
    ):
        return "bash"
    return "/bin/sh" if _SYNTAX.search(unquoted) else None


def names_input(argv: Sequence[str]) -> bool:
    return any(map(_INPUT.search, argv))


def with_input(argv: Sequence[str], path: str) -> tuple[str, ...]:
    """Put the path in place of each {input}. In a shell's script it is quoted, to stay one word."""

    def quoted(found: re.Match[str]) -> str:
        around = (
            q[0][0] for q in _QUOTED.finditer(found.string) if q.start() < found.start() < q.end()
        )
        mark = next(around, "").strip("\\")
        return mark + shlex.quote(path) + mark

    is_shell, words = os.path.basename(argv[0]) in SHELLS, [argv[0]]
    for before, word in itertools.pairwise(argv):
        is_script = is_shell and re.fullmatch("-[a-z]*c[a-z]*", before)
        words.append(_INPUT.sub(quoted if is_script else lambda _: path, word))
    return tuple(words)


def first_program(command: str) -> str:
    words = re.findall(r"[^\s|&;<>()'\"]+", command)
    return next((os.path.basename(word) for word in words if "=" not in word), "")


def variables(script: str) -> set[str]:
    """The variables of our environment that the script may use."""
    names = {name for name, _ in _VARIABLE.findall(script)}
    if re.search(r"(^|[\s=:<>|&;(`])~([/\s:|&;)`]|$)", script):
        names.add("HOME")
    return {name for name in names if name in os.environ and not _SET_BY_THE_SHELL.fullmatch(name)}
