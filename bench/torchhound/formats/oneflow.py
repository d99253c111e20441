"""Reads the "Speed stats" comment that OneFlow's CI posts on pull requests."""

import re

from torchhound.base.files import UnreadableError, quote
from torchhound.records.quantities import quantity_of
from torchhound.records.runs import Measurement, ToolRun, measurement

# The time of a step is printed with few digits, so we compute it from the total.
_TIME = re.compile(
    r"(OneFlow|PyTorch) (.{1,200}?) time: *[\d.]+m?s \(= *(\d+\.?\d*)(m?s) */ *([1-9]\d{0,9}), *(.{1,200})\)"
)
_GPU = re.compile(r"GPU Name:(.*)")
_ONE_COMMENT = "Keep one comment in a file."


def is_speed_stats(document: object) -> bool:
    return isinstance(document, str) and "Relative speed" in document and bool(_TIME.search(document))


def read_speed_stats(text: str) -> list[ToolRun]:
    """PyTorch's run, then OneFlow's."""
    text = "\n".join(" ".join(line.split()) for line in text.splitlines())
    found: dict[str, dict[str, Measurement]] = {"PyTorch": {}, "OneFlow": {}}
    for framework, model, total, unit, steps, options in _TIME.findall(text):
        case = f"{model} ({options})"
        if case in found[framework]:
            raise UnreadableError(f"{quote(case)} is there twice. {_ONE_COMMENT}")
        step_time = float(total) / int(steps)
        found[framework][case] = measurement(case, case, quantity_of("latency", unit), step_time)
    device, *others = sorted({gpu.strip() for gpu in _GPU.findall(text)}) or [""]
    if others:
        raise UnreadableError(f"it names both {quote(device)} and {quote(others[0])}. {_ONE_COMMENT}")
    return [
        ToolRun("oneflow", "Speed stats", tuple(cases.values()), framework, device=device, subject=framework)
        for framework, cases in found.items()
    ]
