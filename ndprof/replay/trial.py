"""What replay is asked, and what it answers."""

from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from ndprof.model.calls import Argument, Array
from ndprof.replay.contents import Contents


class Operand(NamedTuple):
    form: Argument
    contents: Contents = Contents()
    #: An earlier operand whose memory this one overlaps.
    overlaps: str = ""


class Variant(NamedTuple):
    """Code to time, with the operands that differ from the recorded ones."""

    code: str
    remade: tuple[tuple[str, Array], ...] = ()
    #: Whether it must give the trial's values. Code that only stands for a change need not.
    is_equal: bool = False
    #: How many runs of the trial's code one run of this replaces.
    passes: int = 1


class Trial(NamedTuple):
    code: str
    operands: Mapping[str, Operand]
    variants: Sequence[Variant]
    #: What one pass through the code took in the program, and the most memory that it held.
    call_ns: float
    allocated: int
    #: The arrays that the ops returned.
    results: Sequence[Array]
    #: How often the program ran the code. One that ran once never finds its operands in cache.
    calls: int = 1


class Layout(NamedTuple):
    """How a result lies in memory, whatever its size."""

    #: The slowest axis first.
    order: tuple[int, ...]
    #: The distance between neighbours along the fastest axis, in elements.
    step: int


class Outcome(NamedTuple):
    """How one variant did."""

    #: For one pass.
    ns: float
    #: The largest difference in the result, relative to its largest value.
    error: float = 0.0
    #: How its result lies, if not as that of the trial's own code does.
    layout: Layout | None = None


class Timings(NamedTuple):
    baseline_ns: float
    outcomes: Mapping[Variant, Outcome]
    #: The variants that raised, or gave other values than they must.
    failed: Set[Variant]
    #: The size of the replayed operands, as a share of the recorded ones.
    scale: float = 1.0
    #: What freeing a result of Python objects takes, as a share of the baseline.
    release_share: float = 0.0
