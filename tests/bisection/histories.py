"""Histories between two wheels with a planted slowdown. Half of their commits are native."""

from dataclasses import dataclass

from tests.bisection.library import CORE, C

SLOW_PYTHON = (CORE, "return 0\n", "return 4\n")
SLOW_C = (C, "base(void) { return 1; }", "base(void) { return 5; }")
NEW_FUNCTION = (C, "int added(void) { return 4; }\n")
RENAMED = ((C, "int part(", "int piece("), (CORE, "library.part()", "library.piece()"))


@dataclass(frozen=True)
class Planted:
    name: str
    most_compilations: int
    """In a history of 40 commits."""
    changes: tuple
    """The edits of each commit that matters, in order."""
    guilty: tuple = (-1,)
    """Which of those commits are to blame."""


WITHOUT_COMPILING = (
    Planted("Python", 0, ([SLOW_PYTHON],)),
    Planted("A data file", 0, ([("toy/table.json", "0", "4")],)),
    Planted("A pin in `pyproject.toml`", 0, ([("pyproject.toml", "drag==1.0", "drag==2.0")],)),
    Planted(
        "A pin in a file of its own, which moves three times",
        0,
        tuple([("pins/lift.txt", old, new)] for old, new in (("1.0", "1.5"), ("1.5", "1.8"), ("1.8", "2.0"))),
        guilty=(1,),
    ),
    Planted("The Python half of a native commit", 0, ([SLOW_PYTHON, NEW_FUNCTION],)),
    Planted(
        "Python, after a commit that needs a new native function",
        0,
        (
            [NEW_FUNCTION, (CORE, "    pass\n\n\ndef first", "    library.added()\n\n\ndef first")],
            [SLOW_PYTHON],
        ),
    ),
    Planted("Python, after a native function is renamed", 0, (RENAMED, [SLOW_PYTHON])),
    Planted("A deleted subpackage", 0, ([("toy/optional/__init__.py", None)],)),
    Planted("A function whose result is cached beside it", 0, ([(CORE, 'int("0")', 'int("4")')],)),
    Planted("Two Python commits", 0, ([SLOW_PYTHON], [(CORE, "return 0.0", "return 9.0")]), guilty=(0, 1)),
)
WITH_COMPILING = (
    Planted(
        "Python that needs a new native function",
        2,
        ([NEW_FUNCTION], [(CORE, "return 0\n", "return library.added()\n")]),
    ),
    Planted("Native", 7, ([SLOW_C],)),
    Planted(
        "Native, beside a Python commit",
        7,
        ([SLOW_PYTHON], [(C, "part(void) { return 1; }", "part(void) { return 9; }")]),
        guilty=(0, 1),
    ),
)
MISLEADING = (
    Planted("Python that the build runs to generate code", 9, ([("toy/make_code.py", "0", "4")],)),
    Planted(
        "Native, beside Python that is slow only on the old library",
        9,
        ([NEW_FUNCTION, (CORE, "return 0\n", 'return 0 if hasattr(library, "added") else 4\n')], [SLOW_C]),
    ),
    Planted(
        "Native, making an earlier Python commit slow",
        9,
        (
            [(C, "int extra(void) { return 0; }\n")],
            [(CORE, "return 0\n", "return library.extra()\n")],
            [(C, "extra(void) { return 0; }", "extra(void) { return 4; }")],
        ),
    ),
    Planted(
        "Native, beside a commit that moves work from C to Python",
        9,
        (
            [(C, "part(void) { return 1; }", "part(void) { return 0; }"), (CORE, "return 0\n", "return 1\n")],
            [SLOW_C],
        ),
    ),
    Planted("Native, after a native function is renamed", 9, (RENAMED, [SLOW_C])),
    Planted(
        "Native, removing a function that an earlier Python commit prefers",
        9,
        (
            [NEW_FUNCTION],
            [(CORE, "return 0\n", 'return 0 if hasattr(library, "added") else 4\n')],
            [(C, "int added(", "int renamed(")],
        ),
    ),
)
ALL = (*WITHOUT_COMPILING, *WITH_COMPILING, *MISLEADING)


def play(library, planted, chance, length=40):
    """The result of the bisection, and the commits that it should name."""
    good = library.wheel(1)
    commits = library.grow(planted.changes, chance, length)
    return library.bisect(good, library.wheel(2)), {(commits[number],) for number in planted.guilty}
