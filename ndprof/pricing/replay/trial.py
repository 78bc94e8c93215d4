"""What replay is asked, and what it answers."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ndprof.analysis.fixes.script import Operand
from ndprof.model.calls import Array


class Variant(NamedTuple):
    """Code to time, with the operands that differ from the recorded ones."""

    code: str
    remade: tuple[tuple[str, Array], ...] = ()
    #: What is compared of the result `r`.
    used: str = "r"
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


class Outcome(NamedTuple):
    """How one variant did. Only variants that gave the same values have one."""

    #: For one pass.
    ns: float
    #: The largest difference in the result, relative to its largest value.
    error: float
    #: What converting the recorded operands into the remade ones takes, if that was timed.
    conversion_ns: float | None = None


class Verdict(NamedTuple):
    baseline_ns: float
    outcomes: Mapping[Variant, Outcome]
    #: The size of the replayed operands, as a share of the recorded ones.
    scale: float = 1.0
    #: The part of the recorded time, beyond the baseline, that page faults explain.
    fault_ns: float = 0.0
    #: What freeing a result of Python objects takes, as a share of the baseline.
    release_share: float = 0.0
