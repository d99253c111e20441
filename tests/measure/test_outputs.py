import array
import collections
import dataclasses
import datetime as dt
import enum
import json
import random
import subprocess
import tracemalloc
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tests import in_process, toy
from torchhound.demo.torch_wheel import cpu_wheel
from torchhound.measure import outputs
from torchhound.measure.outputs import read_output
from torchhound.measure.worker import outputs as worker

cli = in_process.cli

SAME = ("same", "")
Point = collections.namedtuple("Point", "x y")
Colour = enum.Enum("Colour", "RED GREEN")


@dataclasses.dataclass(frozen=True)
class Result:
    loss: object
    seconds: float = dataclasses.field(default_factory=random.random, compare=False)


class Opaque:
    pass


class Unreadable(dict):
    def items(self):
        yield "first", self["first"]
        raise OSError("gone")


def recorded(value):
    with Path("output").open("wb") as file:
        described = worker.write_output(value, file)
    return read_output(json.loads(json.dumps(described)), Path("output"))


def agreement(old, new):
    return outputs.compare(old, new).agreement()


def compare(old, new):
    return agreement(recorded(old), recorded(new))


def single(values):
    return np.array(values, np.float32)


def rounded(values, bits):
    """With 8 bits as bfloat16 holds them, and with 11 as TF32 does."""
    fractions, exponents = np.frexp(values)
    return np.ldexp(np.round(fractions * 2**bits) / 2**bits, exponents)


def nest(value, depth):
    for _ in range(depth):
        value = [value]
    return value


def cycle(value):
    loop = {"value": value}
    loop["self"] = [loop]
    return loop


KINDS = {
    "float": lambda n: [1.0, 42.0][n],
    "near float": lambda n: [1.0, 1.5][n],
    "count": lambda n: 100.0 + n,
    "tiny float": lambda n: 1e-9 * (1 + n),
    "nan": lambda n: [float("nan"), 1.0][n],
    "infinity": lambda n: [float("inf"), float("-inf")][n],
    "int": lambda n: 2**53 + n,
    "ints": lambda n: [1, 2**62 + n],
    "long ints": lambda n: [2**64, 10**5000 + n],
    "bool": bool,
    "complex": lambda n: complex(1, n),
    "decimal": lambda n: Decimal("1." + "0" * 40 + str(n)),
    "fraction": lambda n: Fraction(10**20 + n, 3),
    "string": lambda n: "\ud800" + "a" * 100_000 + str(n),
    "hex": lambda n: hex(0x7F0000000000 + n),
    "strings": lambda n: ["a"] * 2000 + [str(n)],
    "bytes": lambda n: bytes(1000) + bytes([n]),
    "none": lambda n: [None, 0][n],
    "none or object": lambda n: [None, Opaque()][n],
    "none in a list": lambda n: [1.0, [2.0, None][n]],
    "numpy int": lambda n: np.uint64(2**63 + n),
    "numpy float": np.float32,
    "uint64": lambda n: np.array([2**64 - 1 - n], np.uint64),
    "complex array": lambda n: np.array([1, 1j * n], np.complex64),
    "dtype": lambda n: np.zeros(2, ["f4", "f8"][n]),
    "empty": lambda n: np.zeros((0, n)),
    "0-d": lambda n: np.array(float(n)),
    "string array": lambda n: np.array(["a", str(n)]),
    "long string array": lambda n: np.array(["a"] * 2000 + [str(n)]),
    "object array": lambda n: np.array([None, {"a": n}]),
    "datetime array": lambda n: np.array([n, "NaT"], "datetime64[ns]"),
    "structured": lambda n: np.array([(1, n)], [("a", "i4"), ("b", "f4")]),
    "masked": lambda n: np.ma.array([1.0, random.random(), n], mask=[0, 1, 0]),
    "array.array": lambda n: array.array("f", [1, n]),
    "dataclass": Result,
    "namedtuple": lambda n: Point(1, n),
    "namespace": lambda n: SimpleNamespace(a=n),
    "key": lambda n: {n: 1},
    "odd keys": lambda n: {(1, "a"): 0, frozenset("ab"): 0, Result(1): 0, None: 0, Opaque(): n},
    "set": lambda n: {"a", (1, n)},
    "large set": lambda n: set(range(n, 2000 + n)),
    "user string": lambda n: collections.UserString(n),
    "items": lambda n: {"a": single([n])}.items(),
    "mask near the rest": lambda n: single([-1e4] * 9 + [500, 3, 2, 1 + 9 * n]),
    "deque": lambda n: collections.deque([1, "a", n]),
    "range": lambda n: range(10**30 + n),
    "enum": lambda n: list(Colour)[n],
    "date": lambda n: dt.date(2026, 1, 1 + n),
    "length": lambda n: [1.0] * (1 + n),
    "separate quantities": lambda n: [500.0, 0.1 + n / 2],
    "deep": lambda n: nest(n, 5000),
    "cycle": cycle,
    "million floats": lambda n: [0.5] * 1_000_000 + [float(n)],
}


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_each_kind_of_value_equals_itself_and_differs_from_another(make):
    assert compare({"it": make(0)}, {"it": make(0)}) == SAME
    assert compare(make(0), make(1))[0] == compare(make(1), make(0))[0] == "different"


@pytest.mark.parametrize(
    ("old", "new", "detail"),
    [
        (1.0, 42.0, "output: 1 became 42"),
        (
            {"logits": [0, 1, 2]},
            {"logits": [0, 1, 3]},
            'output["logits"][2]: 2 became 3 (1 of 3 values differ)',
        ),
        (Result(Point(0, "a")), Result(Point(0, "b")), 'output.loss.y: "a" became "b"'),
        (np.eye(2), np.tri(2), "output[1, 0]: 0 became 1 (1 of 4 values differ)"),
        ({"a": 1, "b": 2}, {"a": 1}, 'output["b"] is missing'),
        (single([1]), None, "output: float32[1] became None"),
        ((Opaque(), 1), (Opaque(), 2), "output[1]: 1 became 2"),
    ],
)
def test_the_detail_names_the_place(old, new, detail):
    assert compare(old, new) == ("different", detail)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"a": 1, "b": single([2])}, collections.OrderedDict(b=single([2]), a=1)),
        ([1.0, 2.0], (1, 2.0000001)),
        (Point(1, 2), (1, 2)),
        ({0.1 + 0.2, 5.0}, {5.0, 0.3}),
        (Decimal("1.50"), Decimal("1.5")),
        (0.1 + 0.2 - 0.3, 0.0),
        (2.3025851249694824, 2.3031),
        (2.3125, 2.328125),  # neighbours in bfloat16
        (np.float32(0.1), 0.1),
        ("/usr/lib/python3/dist-packages/toy.py", "/opt/env/lib/python3.12/site-packages/toy.py"),
        (np.arange(6.0).reshape(2, 3), np.asfortranarray(np.arange(6.0).reshape(2, 3)).astype(">f8")),
        ("<Net object at 0x7f0000001000>", "<Net object at 0x7f0000002000>"),
        ((single([1, 2]), single([1e-9, 2e-9])), (single([1, 2]), single([-3e-9, 0]))),
    ],
)
def test_harmless_changes(old, new):
    assert compare(old, new) == SAME


def test_what_cannot_be_compared_is_named_and_hides_no_difference(monkeypatch):
    assert compare({"model": Opaque()}, {"model": Opaque()}) == (
        "uncompared",
        'output["model"]: objects of type Opaque cannot be compared',
    )
    one = Unreadable(first=1, second=2)
    assert compare(one, one.copy()) == ("uncompared", "output: reading it raised OSError: gone")
    assert compare(one, Unreadable(first=5, second=2))[0] == "different"
    assert compare({Opaque(): 1, Opaque(): 2}, {Opaque(): 2, Opaque(): 1})[0] == "uncompared"
    endless = np.broadcast_to(1.0, (1 << 20, 1 << 20))
    assert compare(endless, endless)[0] == "uncompared"
    monkeypatch.setattr(worker, "MOST_PARTS", 10)
    many = dict.fromkeys(range(15), 1)
    assert compare(many, dict(reversed(many.items()))) == (
        "same",
        "output: only the first 10 parts are compared",
    )
    assert compare(many, many | {0: 2})[0] == "different"


def test_no_part_of_a_secret_is_quoted(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", secret := "opensesame" + "0123456789" * 3)
    for padding in range(0, 200, 10):
        for text in ("x" * padding + " " + secret, secret.encode(), {secret: 1}):
            word, detail = compare(text, {})
            assert word == "different"
            assert "opensesame" not in detail


def test_nothing_to_compare():
    assert compare(None, None) == agreement(None, None) == (None, "")
    assert agreement(recorded(1), None)[0] == "uncompared"
    assert agreement(recorded(1), read_output({"lines": 2}, Path("output")))[0] == "uncompared"


def test_a_full_disk_is_raised():
    with Path("/dev/full").open("wb", buffering=0) as file, pytest.raises(OSError, match="No space"):
        worker.write_output([1.0], file)


@pytest.mark.parametrize("mask", [-1e4, -1e9, 1e9, float(np.finfo(np.float32).min), -np.inf])
@pytest.mark.parametrize("convert", [single, np.array, list])
def test_masks_do_not_widen_the_tolerance(mask, convert):
    assert compare(convert([mask, 1, 2, 3]), convert([mask, 500, -7, 0]))[0] == "different"
    chance = np.random.default_rng(0)
    for share in (0.01, 0.5, 0.99):
        scores = chance.normal(size=1000) + np.where(chance.random(1000) < share, mask, 0)
        scores[0] = 1
        noisy = scores + chance.normal(size=1000) * 1e-7
        assert compare(convert(scores), convert(noisy)) == SAME
        noisy[0] = 1.2
        assert compare(convert(scores), convert(noisy))[0] == "different"


@pytest.mark.parametrize("seed", range(20))
def test_tf32_is_rounding_and_a_wrong_factor_is_not(seed, monkeypatch):
    monkeypatch.setattr(worker, "MOST_VALUES", 1 << 12)  # so that the larger ones are sampled
    chance = np.random.default_rng(seed)
    left, right = chance.normal(size=(chance.integers(2, 200), 64)), chance.normal(size=(64, 100))
    exact, rough = left @ right, rounded(left, 11) @ rounded(right, 11)
    factor = 10.0 ** chance.integers(-8, 8)
    for finish in (
        lambda x: x * factor,
        lambda x: np.maximum(x - 16, 0) * factor,
        lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True),
        lambda x: np.where(np.tri(*x.shape), x, -1e9),
    ):
        assert compare(single(finish(exact)), single(finish(rough))) == SAME
        assert compare(single(finish(exact)), single(finish(exact * 1.1)))[0] == "different"


def test_noise_between_large_peaks_is_rounding():
    tone = single(np.sin(np.arange(4096) * 2 * np.pi / 64))
    assert compare(np.fft.fft(tone.astype(float)).astype(np.complex64), np.fft.fft(tone)) == SAME


@pytest.mark.parametrize("dtype", ["float32", "complex64", "int64", "masked"])
def test_sampling_misses_no_pattern(dtype, monkeypatch):
    monkeypatch.setattr(worker, "MOST_VALUES", 1 << 10)
    chance = np.random.default_rng(0)
    old = chance.normal(size=(4, 128, 130)).astype(dtype.replace("masked", "float32"))
    if dtype == "masked":
        old[:, :, 10:70] = -1e9
    assert compare(old, np.asfortranarray(old)) == SAME
    anywhere = [(*chance.integers(0, (4, 128)), chance.integers(70, 130)) for _ in range(10)]
    for place in (np.s_[..., 1::2], np.s_[..., 77], np.s_[2, 5], np.s_[3], np.s_[-1, -1, -1], *anywhere):
        for change in (1,) if dtype == "int64" else (1, np.nan, np.inf):
            new = old.copy()
            new[place] += change
            assert compare(old, new)[0] == "different", (place, change)


def test_a_large_array_is_not_copied():
    large = np.ones((3000, 3000), np.float32).T
    with Path("output").open("wb") as file:
        tracemalloc.start()
        worker.write_output(large, file)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < large.nbytes / 10


def random_output(chance, order, leaves, wrong, depth=0):
    """`order` shuffles the keys and rounds the floats. The leaf numbered `wrong` gets another value."""
    if depth == 4 or chance.random() < 0.3:
        leaves.append(value := chance.randrange(1, 9) + 10 * (len(leaves) == wrong))
        noisy = value * (1.1 + order.random() * 1e-6)
        return chance.choice([value, noisy, str(value), single([-1e9, noisy]), {value}, bytes([value])])
    items = [random_output(chance, order, leaves, wrong, depth + 1) for _ in range(chance.randrange(1, 4))]
    shuffled = dict(order.sample(list(enumerate(items)), len(items)))
    return chance.choice([items, tuple(items), shuffled, Result(items), collections.deque(items)])


def test_any_wrong_leaf_of_a_random_output_is_found():
    for seed in range(200):
        old = random_output(random.Random(seed), random.Random(1), leaves := [], None)
        assert compare(old, random_output(random.Random(seed), random.Random(2), [], None)) == SAME
        wrong = random_output(random.Random(seed), random.Random(2), [], seed % len(leaves))
        assert compare(old, wrong)[0] == "different"


def test_ab_reports_wrong_outputs_and_no_harmless_change(cli, tmp_path, suite):
    suite.write_text(
        "import toy\n"
        "def bench_mask(): return lambda: [-1e9, 500, -7, 0] if toy.NEW else [-1e9, 1, 2, 3]\n"
        "def bench_loss(): return lambda: 42.0 if toy.NEW else 1.0\n"
        "def bench_order(): return lambda: {'b': 2.0000001, 'a': 1} if toy.NEW else {'a': 1, 'b': 2.0}\n"
        "def bench_paths(): return lambda: (toy.__file__, repr(toy), repr(object()))\n"
    )
    wheels = [toy.make_wheel(tmp_path, f"1.{new}", f"NEW = {new}") for new in (0, 1)]
    done = cli("ab", *wheels, "--suite", suite, "--format", "json")
    rows = json.loads(done.stdout)["rows"]
    assert done.returncode == 1
    outputs = {row["case"]: row["verdict"] for row in rows if row["metric"] == "output"}
    assert outputs == {"mask": "broken", "loss": "broken"}


@pytest.mark.torch
def test_real_tensors_of_every_kind_and_real_rounding(workspace, tmp_path):
    build = cpu_wheel(workspace, "http://127.0.0.1:1")  # so it comes from pip's own sources
    with workspace.environments.open(build) as torch:
        command = [torch.python, Path(__file__).with_name("torch_outputs.py"), tmp_path]
        done = subprocess.run(command, check=True, stdout=subprocess.PIPE)
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(rows) > 60
    for row in rows:
        word, detail = agreement(*(read_output(facts, Path(path)) for facts, path in row["written"]))
        assert word == row["expected"], (row["name"], detail)
