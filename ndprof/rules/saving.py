"""What a rule offers to save, before it is weighed against the other offers for the same time."""

import enum
from collections.abc import Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from ndprof.graph.flow import Node
from ndprof.model.findings import PenaltyCause, Safety
from ndprof.model.record import NOWHERE
from ndprof.replay.trial import Trial, Variant
from ndprof.rules.rule import Rule

#: The nanoseconds that something takes now, and the share of them that a fix saves.
Shares = Mapping[int, tuple[float, float]]


class Stage(enum.IntEnum):
    """The order in which fixes are taken to be applied. Each saves a share of what is left."""

    ALLOCATOR = enum.auto()  # end the page faults that would only move from op to op
    HOIST = enum.auto()  # run the op less often, where that is the natural fix
    REWRITE = enum.auto()  # make each call cheaper; rewrites of one op exclude each other
    BATCH = enum.auto()  # make the calls of a loop as one, in a way that is left to the user
    DROP = enum.auto()  # do not run the op
    LAST = enum.auto()


class Change(NamedTuple):
    """A part of a fix that replay can time. It may well be a part that gets slower."""

    #: The rows whose time it stands for.
    nodes: Sequence[Node]
    #: None for ops that replay must not run.
    trial: Trial | None
    variant: Variant
    #: The share of their time that it is taken to save where it is not timed.
    guess: float
    #: The time outside ops that it stands for too, as in a call of SciPy.
    outside_ns: float = 0.0


class Patch(NamedTuple):
    """The fields of a `Finding` that go with a change to the source."""

    safety: Safety = Safety.HINT
    patch: str = ""
    assumption: str = ""
    library_patch: str = ""


class Saving(NamedTuple):
    rule: Rule
    #: The op at which the finding stands. None for one that stands at `stack`.
    site: Node | None
    #: By row. Pricing adds the rows of `changes`.
    rows: Shares
    advice: str
    changes: Sequence[Change] = ()
    #: The wall time outside ops, by the stack of the user's expression: see `LineCosts`.
    lines: Shares = MappingProxyType({})
    #: What the fix costs elsewhere, in the time of the site's thread.
    cost_ns: float = 0.0
    stack: int = NOWHERE
    measured: bool = False
    caveat: str = ""
    relative_error: float | None = None
    #: The ops that gave the operand its layout or dtype, nearest first.
    origins: tuple[Node, ...] = ()
    #: Savings with the same root become one finding. By default it is the rule and the site.
    root: Hashable = None
    #: What it changes that no other fix may change too, such as the layout of an array.
    subjects: frozenset[Hashable] = frozenset()
    stage: Stage = Stage.REWRITE
    #: Below 1 for a fix that asks more of the user, and so must gain more to be preferred.
    appeal: float = 1.0
    #: Whether the fix still works on some of its rows when another has taken the rest.
    divisible: bool = False
    #: How many calls it affects, if not just those of the site.
    calls: int = 0
    patch: Patch = Patch()
    #: It is listed although this run lost nothing, because a run alone may.
    is_question: bool = False
    #: The cause, where it is not the rule's own.
    other_cause: PenaltyCause | None = None
    #: The first line of its loop, where a comment can turn the rule off too.
    heading: str = ""

    @property
    def cause(self) -> PenaltyCause:
        return self.other_cause or self.rule.cause

    @property
    def lost_ns(self) -> float:
        shares = (*self.rows.values(), *self.lines.values())
        return sum(spent * share for spent, share in shares) - self.cost_ns


def shares_of(nodes: Sequence[Node], share: float) -> Shares:
    """Return the `rows` of a fix that saves the same share of each op."""
    return {node.index: (float(node.steady_ns), share) for node in nodes}
