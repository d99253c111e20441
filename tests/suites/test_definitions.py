import ast
import random

import pytest

from torchhound.base.ids import digest
from torchhound.suites.definitions import definitions, top_level

MIXED = '''
import math
SIZE = 3

def even(n):
    return odd(n - 1)

def odd(n):
    return even(SIZE)

async def fetch():
    """Waits."""
    x = 1
    return x

def bench_plain():
    x = even(4)
    return lambda: math.sin(x)

def bench_calls():
    return fetch

async def bench_awaits():
    x = 2
    return odd
'''


def definition(source, name):
    return definitions(list(top_level(ast.parse(source))), [name])[name]


@pytest.mark.parametrize(
    ("name", "released"), [("bench_plain", "7dd4fa8d81f8eec8"), ("bench_made", "1ececb5181061c37")]
)
def test_a_case_keeps_the_digest_that_its_stored_series_has(name, released):
    assert definition(MIXED, name) == released


@pytest.mark.parametrize(
    ("name", "old", "new", "changes"),
    [
        ("bench_calls", "x = 1", "x = 5", True),
        ("bench_calls", "Waits", "Sleeps", False),
        ("bench_calls", "x = 2", "x = 5", False),
        ("bench_awaits", "x = 2", "x = 5", True),
        ("bench_awaits", "SIZE = 3", "SIZE = 4", True),
        ("bench_awaits", "x = 1", "x = 5", False),
        ("bench_awaits", "math.sin", "math.cos", False),
    ],
)
def test_a_coroutine_is_a_definition_like_any_other(name, old, new, changes):
    assert (definition(MIXED, name) != definition(MIXED.replace(old, new), name)) == changes


@pytest.mark.parametrize("seed", range(30))
def test_the_digest_covers_exactly_the_functions_that_a_case_reaches(seed):
    chance = random.Random(seed)
    names = [f"f{number}" for number in range(25)]
    calls = {name: chance.sample(names, chance.choice((0, 1, 1, 2))) for name in names}
    texts = {name: f"def {name}():\n    return ['é', {', '.join(calls[name])}]" for name in names}

    def expected(name):
        reached = {name}
        for _ in names:
            reached |= {called for each in reached for called in calls[each]}
        return digest([ast.unparse(ast.parse(texts[each])) for each in names if each in reached])

    found = definitions(ast.parse("\n".join(texts.values())).body, chance.sample(names, len(names)))
    assert found == {name: expected(name) for name in names}


def test_a_chain_of_helpers_may_be_deeper_than_pythons_stack():
    chain = "def bench_a(): return h0\n" + "".join(f"def h{n}(): return h{n + 1}\n" for n in range(1500))
    assert definition(f"{chain}h1500 = 1", "bench_a") != definition(f"{chain}h1500 = 2", "bench_a")
