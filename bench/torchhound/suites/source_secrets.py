"""Finds secrets in Python source. Only strings and comments count: `password=password` is no secret."""

import ast
import re
from collections.abc import Iterator
from functools import lru_cache

from torchhound.base.ids import digest
from torchhound.base.secret_names import is_secret_argument
from torchhound.base.secrets import scrub

_TAKE_NAME_AND_VALUE = {"setdefault", "get", "getenv", "putenv", "setenv"}
# Python's own tokenizer and syntax tree differ between its versions, and a digest must not.
_STRING_OR_COMMENT = re.compile(rb"""#[^\n]*|("{3}|'{3}|["'])(?:\\.|[^\\])*?\1""", re.S)


def source_holds_secret(source: bytes) -> bool:
    text = source.decode(errors="replace")
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):  # the build's Python may be newer than ours
        return scrub(text) != text
    strings = {*map(_string, nodes), *re.findall(r"(?<!\S)#.*", text)}
    return any(scrub(each) != each for each in strings) or any(
        is_secret_argument(name, string)
        for node in nodes
        for name, value in _named(node)
        for string in _strings_of(value)
    )


@lru_cache(maxsize=32)  # called whenever a worker starts
def digest_without_strings(source: bytes) -> str:
    """A digest of the code, without the strings and comments. So it cannot be used to guess a secret."""
    return digest(_STRING_OR_COMMENT.sub(b"", source).split())


def _named(node: ast.AST) -> Iterator[tuple[str, ast.AST | None]]:
    """The names that a node gives values to, with those values."""
    match node:
        case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
            yield from zip(map(_name, targets), values, strict=False)
        case ast.Assign():
            yield from ((_name(target), node.value) for target in node.targets)
        case ast.AnnAssign() | ast.NamedExpr():
            yield _name(node.target), node.value
        case ast.keyword():
            yield node.arg or "", node.value
        case ast.Dict():
            yield from zip(map(_string, node.keys), node.values, strict=True)
        case ast.arguments():
            positional = [each.arg for each in (*node.posonlyargs, *node.args)]
            yield from zip(reversed(positional), reversed(node.defaults), strict=False)
            yield from zip((each.arg for each in node.kwonlyargs), node.kw_defaults, strict=True)
        case ast.Call(args=[name, value]) if _name(node.func) in _TAKE_NAME_AND_VALUE:
            yield _string(name), value


def _name(node: ast.AST) -> str:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
        case ast.Subscript():
            return _string(node.slice)
    return ""


def _strings_of(value: ast.AST | None) -> Iterator[str]:
    """The string itself, or the fallback in `given or "..."`."""
    return filter(None, map(_string, value.values if isinstance(value, ast.BoolOp) else [value]))


def _string(node: ast.AST | None) -> str:
    match node:
        case ast.Constant(value=str() as text):
            return text
        case ast.Constant(value=bytes() as raw):
            return raw.decode(errors="replace")
    return ""
