"""Compiles a suite in time that grows in step with its length."""

import __future__

import ast
from pathlib import Path
from types import CodeType

_STATEMENTS = 100


def compile_in_pieces(tree: ast.Module, path: Path) -> list[CodeType]:
    """Run the pieces in order, in one namespace.

    Python 3.11 takes quadratic time over a module with many functions that differ only in their line.
    """
    pieces, flags = [], 0
    for start in range(0, len(tree.body), _STATEMENTS):
        piece = ast.Module(tree.body[start : start + _STATEMENTS], [])
        pieces.append(compile(piece, path, "exec", flags, dont_inherit=True))
        flags = pieces[0].co_flags & __future__.annotations.compiler_flag
    return pieces
