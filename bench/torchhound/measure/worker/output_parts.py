"""Decides how each kind of Python value is compared: as text, as numbers, or by what it contains."""

import array
import collections
import enum
import functools
import math
import os
import re
import sys
import types
import zlib
from collections.abc import Callable, ItemsView, Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from typing import Any, NamedTuple

from . import Message
from .output_values import CHUNK, Section, from_items, from_tensor, items_of

_SHOWN = 120  # a longer text is not cut but replaced by its checksum: a cut secret could not be masked
_FEW = 8  # a tuple of up to this many floats holds separate quantities, and a longer one is an array
_MANY = 1000  # more strings than this are compared by their checksums
_MOST_DENSE = 1 << 16
_MOST_READ = 1 << 30  # an expanded view can have more values than there is time to read

# Classes that are compared by their `str`, listed by their top-level module.
_PRINTABLE = {
    "builtins": {"ellipsis", "slice"},
    "datetime": {"date", "datetime", "time", "timedelta"},
    "fractions": {"Fraction"},
    "numpy": {"dtype", "datetime64", "timedelta64"},
    "pathlib": {"PurePath"},
    "torch": {"device", "dtype", "layout", "memory_format"},
    "uuid": {"UUID"},
}


class WrittenPart(NamedTuple):
    """One value of an output. `measure.outputs.OutputPart` explains the fields."""

    fields: Message
    children: Iterable[tuple[str, Any]] = ()
    """Each with the step that leads to it, such as `[2]` or `.loss`."""
    read: Callable[[int], Iterator[Section]] | None = None
    """Gives an array's numbers. It takes the size above which to sample them."""


class _Quantized(NamedTuple):
    integers: Any
    dtype: str


def describe(value: Any) -> WrittenPart:
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    value = _plain(value)
    if (text := _exact_text(value)) is not None:
        return WrittenPart({"kind": "exact", "text": text})
    if isinstance(value, int):
        return WrittenPart({"kind": "number", "number": int(value)})
    if isinstance(value, float):
        return WrittenPart({"kind": "number", "number": float(value)})
    if isinstance(value, complex):
        return _array("complex", (), lambda _: from_items([value], "complex"))
    if isinstance(value, _Quantized):
        return _tensor(value.integers, torch, value.dtype)
    if isinstance(value, getattr(torch, "Tensor", ())) and hasattr(torch, "strided"):
        return _torch_tensor(value, torch)
    if numpy and isinstance(value, (numpy.ndarray, numpy.void)):
        return _numpy_array(value, numpy)
    if isinstance(value, ItemsView):
        value = dict(value)
    if isinstance(value, Mapping):
        return _container("mapping", len(value), ((f"[{_key(key)}]", each) for key, each in value.items()))
    if (names := _field_names(value)) is not None:
        return _record({name: getattr(value, name, None) for name in names})
    if isinstance(value, Set):
        return _set(value)
    if isinstance(value, memoryview):
        return _sequence(value.tolist())
    if isinstance(value, (Sequence, array.array, ValuesView)):
        return _sequence(value)
    if not isinstance(value, type) and hasattr(value, "shape") and hasattr(value, "dtype"):
        if numpy and hasattr(value, "__array__"):
            return _numpy_array(numpy.asarray(value), numpy)
        if hasattr(value, "reshape") and hasattr(value, "tolist"):
            return _array(_dtype(value), value.shape, lambda _: from_items(items_of(value), _dtype(value)))
    return WrittenPart(
        {"kind": "object", "skipped": f"objects of type {type(value).__name__} cannot be compared"}
    )


def _plain(value: Any) -> Any:
    """A NumPy scalar as the Python one."""
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.generic):
        convert = {"b": bool, "i": int, "u": int, "f": float, "c": complex}.get(value.dtype.kind)
        return convert(value) if convert else value
    return value


def _exact_text(value: Any) -> str | None:
    """The text of a value that must match exactly, or None for any other value."""
    if type(value) is float:
        return None
    if value is None or isinstance(value, bool):
        return repr(value)
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name or value.value}"
    if isinstance(value, int):  # Python refuses to print the longest ones in decimal
        return _short(hex(value)) if value.bit_length() > 1000 else None
    if isinstance(value, (str, collections.UserString)):
        return f'"{_short(_portable(str(value)))}"'
    if isinstance(value, (bytes, bytearray)) or (isinstance(value, memoryview) and value.format == "B"):
        data = bytes(value) if isinstance(value, memoryview) and not value.c_contiguous else value
        is_short = len(data) <= _SHOWN
        return repr(bytes(data)) if is_short else f"<{len(data)} bytes, checksum {zlib.crc32(data):08x}>"
    if isinstance(value, range):
        return repr(range(value[0], value[-1] + 1, value.step if value[1:] else 1) if value else range(0))
    if isinstance(value, type):
        return f"class {value.__name__}"
    for each in type(value).__mro__:
        module = str(each.__module__).partition(".")[0]
        if (module, each.__name__) == ("decimal", "Decimal"):
            digits = sys.modules["decimal"].Context(prec=len(value.as_tuple().digits) or 1, traps=[])
            return _short(f"Decimal({value.normalize(digits) if value else 0})")
        if each.__name__ in _PRINTABLE.get(module, ()):
            return _short(f"{each.__name__}({_portable(str(value))})")
    return None


def _short(text: str) -> str:
    if len(text) <= _SHOWN and text.isprintable():
        return text
    return f"<{len(text)} characters, checksum {_checksum(text):08x}>"


def _checksum(text: str) -> int:
    checksum = 0
    for start in range(0, len(text), CHUNK):
        checksum = zlib.crc32(text[start : start + CHUNK].encode(errors="surrogatepass"), checksum)
    return checksum


def _portable(text: str) -> str:
    """Replace what always differs between two arms: object addresses, and each arm's own folders."""
    if "-packages" in text:
        text = re.sub(r"/[^\s'\"]{0,300}?/(?:site|dist)-packages", "<packages>", text)
    if "/" in text:
        text = _own_folders(sys.prefix, os.environ.get("TMPDIR", "")).sub("<folder>", text)
    return re.sub(r" at 0x[0-9a-fA-F]{6,}", " at <address>", text) if " at 0x" in text else text


@functools.cache
def _own_folders(*folders: str) -> re.Pattern[str]:
    own = [each for each in folders if each.rstrip("/") not in ("", "/usr", "/usr/local")]
    paths = {*own, *map(os.path.realpath, own)}
    choices = "|".join(map(re.escape, sorted(paths, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?:{choices})(?![\w.-])")


def _key(key: Any) -> str:
    """Text that is the same for equal keys in both arms."""
    key = _plain(key)
    if (text := _exact_text(key)) is not None:
        return text
    if isinstance(key, float) and key.is_integer():
        return str(int(key))
    if isinstance(key, tuple):
        return _short(f"({', '.join(map(_key, key))})")
    if isinstance(key, frozenset):
        return _short("{" + ", ".join(sorted(map(_key, key))) + "}")
    if (names := _field_names(key)) is not None:
        return _short(", ".join(f"{name}={_key(getattr(key, name, None))}" for name in sorted(names)))
    if hasattr(key, "shape") and hasattr(key, "dtype"):  # its printed values would change with rounding
        return f"<{_dtype(key)}{list(key.shape)}>"
    return _short(_portable(repr(key)))


def _field_names(value: Any) -> list[str] | None:
    if isinstance(value, types.SimpleNamespace):
        return list(vars(value))
    if hasattr(type(value), "__dataclass_fields__"):
        return [field.name for field in sys.modules["dataclasses"].fields(value) if field.compare]
    if fields := getattr(type(value), "__attrs_attrs__", None):
        return [field.name for field in fields if field.eq]
    return None


def _container(kind: str, length: int, children: Iterable[tuple[str, Any]], **fields: Any) -> WrittenPart:
    return WrittenPart({"kind": kind, "length": length, **fields}, children)


def _record(values: Mapping[str, Any], kind: str = "record") -> WrittenPart:
    return _container(kind, len(values), ((f".{name}", each) for name, each in values.items()))


def _numbered(items: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    return ((f"[{index}]", each) for index, each in enumerate(items))


def _sequence(items: Any, kind: str = "sequence") -> WrittenPart:
    length = len(items)
    if isinstance(items, tuple) and (names := getattr(items, "__match_args__", None)):
        return _container(kind, length, _numbered(items), names=list(names))
    classes = set(map(type, items))
    values: Iterable[Any] = items
    if not length or (isinstance(items, tuple) and length <= _FEW):
        dtype = None
    elif all(issubclass(each, float) or each.__name__ in ("float32", "float16") for each in classes):
        dtype = "float"
    elif classes == {int} and min(items) >= -(1 << 63) and max(items) < 1 << 63:
        dtype = "int"
    elif classes == {bool}:
        dtype = "bool"
    elif classes == {str} and length > _MANY:
        dtype, values = "text", (_checksum(_portable(each)) for each in items)
    else:
        dtype = None
    if dtype is None:
        return _container(kind, length, _numbered(items))
    fields = {"kind": kind, "length": length, "dtype": dtype, "shape": [length]}
    return WrittenPart(fields, read=lambda _: from_items(values, dtype))


def _set(members: Set[Any]) -> WrittenPart:
    if all(isinstance(each, float) for each in members):  # sorted, so that they can differ by rounding
        return _sequence(sorted(members, key=lambda each: (math.isnan(each), each)), "set")
    if len(members) > _MANY:
        return _sequence(sorted(map(_key, members)), "set")
    return _container("set", len(members), ((f"{{{_key(each)}}}", each) for each in members))


def _dtype(tensor: Any) -> str:
    return str(getattr(tensor.dtype, "name", tensor.dtype)).rpartition(".")[2]


def _array(dtype: str, shape: Iterable[int], read: Callable[[int], Iterator[Section]]) -> WrittenPart:
    fields: Message = {"kind": "array", "dtype": dtype, "shape": [int(each) for each in shape]}
    if math.prod(fields["shape"]) > _MOST_READ:
        return WrittenPart(fields | {"skipped": f"it has more than {_MOST_READ:,} values"})
    return WrittenPart(fields, read=read)


def _tensor(tensor: Any, library: Any, dtype: str) -> WrittenPart:
    return _array(dtype, tensor.shape, functools.partial(from_tensor, tensor, library, dtype))


def _torch_tensor(tensor: Any, torch: Any) -> WrittenPart:
    if tensor.is_nested:
        return _sequence(tensor.detach().unbind(), "nested tensor")
    dtype, layout = _dtype(tensor), str(tensor.layout).rpartition(".")[2]
    if tensor.is_meta or hasattr(tensor, "fake_mode"):
        fields = _tensor(tensor, torch, dtype).fields
        return WrittenPart(fields | {"skipped": "a meta or fake tensor has no values"})
    tensor = tensor.detach()
    if tensor.is_quantized:
        if "per_channel" in str(tensor.qscheme()):
            scale, zero_point = tensor.q_per_channel_scales().float(), tensor.q_per_channel_zero_points()
        else:
            scale, zero_point = tensor.q_scale(), tensor.q_zero_point()
        parts = {"int_repr": _Quantized(tensor.int_repr(), dtype), "scale": scale, "zero_point": zero_point}
        return _record(parts, "quantized tensor")
    if layout == "strided":
        return _tensor(tensor, torch, dtype)
    if "sparse" not in layout or tensor.numel() <= _MOST_DENSE:
        return _tensor(tensor.to_dense(), torch, dtype)
    if layout == "sparse_coo":
        tensor, indices = tensor.coalesce(), ["indices"]
    else:
        indices = ["crow_indices", "col_indices"] if layout.endswith("r") else ["ccol_indices", "row_indices"]
    parts = {name: getattr(tensor, name)() for name in ("size", *indices, "values")}
    return _record(parts, f"{layout} tensor")


def _numpy_array(value: Any, numpy: Any) -> WrittenPart:
    if hasattr(value, "filled") and hasattr(value, "mask"):
        return _record({"mask": numpy.ma.getmaskarray(value), "data": value.filled()}, "masked array")
    if value.dtype.names:
        return _record({name: value[name] for name in value.dtype.names}, "structured array")
    value = numpy.asarray(value)
    if value.dtype.kind in "biufc" or "float" in value.dtype.name:
        return _tensor(value, numpy, _dtype(value))
    kind = f"array{list(value.shape)}"
    if value.dtype.kind == "O" or (value.size <= _MANY and value.dtype.kind != "V"):
        return _container(kind, value.size, _numbered(value.flat))
    checksums = (_checksum(_portable(str(each))) for each in value.flat)
    return _array("text", value.shape, lambda _: from_items(checksums, "text"))
