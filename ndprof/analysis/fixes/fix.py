"""A candidate fix, and the claim on the program's time that it makes once it has a price."""

import enum
from collections.abc import Hashable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from ndprof.analysis.fixes.script import Script
from ndprof.graph.flow import Node
from ndprof.model.calls import Array, Effect
from ndprof.model.findings import PenaltyCause
from ndprof.ops.forms import kind

#: An estimate never claims more than this share of an op.
_LARGEST_GUESS = 0.8


class Fix(NamedTuple):
    """Another way to get a script's result. Advice and code are written over its variables."""

    script: Script
    advice: str
    #: What runs in place of the script's code, if anything else does.
    code: str = ""
    #: Operands that are made another way from the start, at no cost.
    remade: Mapping[str, Array] = MappingProxyType({})
    #: The share of the time that it is taken to save when it cannot be replayed.
    guess: float = 0.0
    caveat: str = ""
    #: Below 1 for a fix that asks more of the user, and so must gain more to be preferred.
    appeal: float = 1.0
    #: The part of the result `r` that the program uses, and so the part that must not change.
    used: str = "r"
    #: How many runs of the script one run of the code replaces.
    passes: int = 1
    #: Whether the code allocates a result, and so pays for any page faults that the script does.
    allocates: bool = True
    #: The op to change, where that is not one of the script's.
    root: Node | None = None


def rewrite(script: Script, code: str, why: str, **details: Any) -> Fix:
    """Return the fix whose advice gives a reason and then the code to write."""
    lines = code.split("\n")
    if lines[1:] and lines[-1].isidentifier():  # it only names the result
        lines.pop()
    *earlier, last = (f"`{line}`" for line in lines)
    steps = f"{', '.join(earlier)} and then {last}" if earlier else last
    return Fix(script, f"{why} Write {steps}.", code, **details)


def reformulate(script: Script, code: str, why: str, **details: Any) -> Fix:
    """Return the `rewrite` for code that ends in a value, which goes where the script's went."""
    if out := written_operand(script):
        *steps, value = code.split("\n")
        code = "\n".join([*steps, f"{out}[...] = {value}", out])
    return rewrite(script, code, why, **details)


def written_operand(script: Script) -> str | None:
    """Return the operand that the program has the last op write its result into."""
    last = script.nodes[-1]
    written = last.call.destination
    if written is None or (out := script.arrays(last)[written]) not in script.operands:
        return None
    # NumPy itself writes an operator's result over a temporary, which no one else can see.
    maker = last.array_producer(written)
    is_temporary = maker and maker.call.effect is Effect.COMPUTE and maker.reader is last
    return out if last.call.keywords or not is_temporary else None


def if_nans(array: Array, caveat: str) -> str:
    """Return the caveat, unless the array's dtype has no NaN."""
    return caveat * (kind(array) not in "biuSU")


def guess_per_element(node: Node, elements: int, ns: float) -> float:
    """Return the share of a call that so many nanoseconds for each element amount to."""
    return min(elements * ns / max(node.call_ns, 1), _LARGEST_GUESS)


class Stage(enum.IntEnum):
    """The order in which fixes are taken to be applied. Each saves a share of what is left."""

    HOIST = 0  # run the op less often, where that is the natural fix
    REWRITE = 1  # make each call cheaper; rewrites of one op exclude each other
    DROP = 2  # do not run the op


class Claim(NamedTuple):
    """A finding before it has been weighed against others on the same rows."""

    cause: PenaltyCause
    site: Node
    #: By row: the nanoseconds that it takes now, and the share of them that the fix saves.
    rows: Mapping[int, tuple[float, float]]
    advice: str
    measured: bool = False
    caveat: str = ""
    relative_error: float | None = None
    #: The ops that gave the operand its layout or dtype, nearest first.
    origins: tuple[Node, ...] = ()
    #: Claims with the same root become one finding. By default it is the cause and the site.
    root: Hashable = None
    stage: Stage = Stage.REWRITE
    appeal: float = 1.0
    #: Whether the fix still works on some of its rows when another has taken the rest.
    divisible: bool = False
    #: How many calls it affects, if not just those of the site.
    calls: int = 0
    #: For a fix that changes an array's order of axes: its origin, and its form before and after.
    reordering: tuple[Hashable, Array, Array] | None = None

    @property
    def lost_ns(self) -> float:
        return sum(spent * share for spent, share in self.rows.values())
