"""Where a case's time changed between two builds, as it is stored and reported."""

from typing import Literal

from torchhound.base.models import Model

Stage = Literal["Dynamo", "AOTAutograd", "Inductor", "outside", "unclear"]
"""A stage of `torch.compile`. `outside` is none of them."""
Edit = Literal["", "edited", "new", "removed"]
"""What the difference between the two builds' sources does to a function's own lines."""


class OperatorCost(Model):
    """An operator's part in one call of a case."""

    seconds: float = 0
    """0 where it is not known."""
    count: float = 0
    bytes: float = 0


class Operator(Model):
    name: str
    control: OperatorCost
    treatment: OperatorCost


class Place(Model):
    """A Python function or an operator."""

    name: str
    kind: Literal["function", "operator"] = "function"
    file: str | None = None
    """As it is imported, such as `torch/nn/functional.py`."""
    line: int | None = None
    """Of its `def`. It is the treatment's, unless only the control has the function."""
    edit: Edit = ""
    edited_line: int | None = None
    """The first line that differs in an edited function."""
    edited_file: str | None = None
    """For an operator: the native source that holds that line."""


class Change(Place):
    """Own time in one call of the case."""

    control: float
    treatment: float
    unit: str = "s"
    calls: tuple[float, float] | None = None
    """In the control and in the treatment. A sampled profile has none."""
    caller: Place | None = None
    """The nearest edited function that leads to it, or else the function that calls it."""


class FlameBox(Model):
    """One stack of a flame graph. Its children follow it, and its times include theirs."""

    name: str
    location: str = ""
    depth: int
    control: float
    treatment: float
    width: float
    """The seconds that it takes in the treatment, plus those of the stacks that have become faster."""
    gained: float = 0
    """The part of its change that is above the noise."""
    is_cause: bool = False
    """Whether its own time changed, and not only that of its children."""
    is_edited: bool = False


class Explanation(Model):
    case: str
    changes: tuple[Change, ...] = ()
    """The differences that are above the noise, from the most time gained to the most time lost."""
    pairs: int = 0
    span: Literal["call", "first calls", "set-up"] = "call"
    """What was profiled. The set-up, with the first two calls, is profiled only for its allocations."""
    stage: Stage | None = None
    """Only for a case that uses `torch.compile`."""
    operators: tuple[Operator, ...] = ()
    """Those whose count or allocations differ."""
    flame: tuple[FlameBox, ...] = ()
    problem: str = ""
    """Why the case could not be profiled."""
