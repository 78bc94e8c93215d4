"""What a rule consists of. The docs, `ndprof rules` and the tests are all made from this."""

import ast
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, NamedTuple, TypeVar

from ndprof.model.findings import PenaltyCause
from ndprof.source.draft import Draft
from ndprof.source.effects import Disjoint
from ndprof.source.module import Module

#: What a rule's pattern finds, for its conditions and its replacement to work on.
Found = TypeVar("Found")


@dataclass(frozen=True)
class Example:
    """The body of a function to which a rule applies, and an expression for each parameter.

    In those expressions `n`, `m` and `k` are lengths, and besides `np` there are
    `array(*shape, dtype="f8")`, `number(dtype=float)`, `mask(*shape)`, `indices(*shape, below)`,
    `invertible(*stack, n)`, and the earlier parameters. The tests vary all of them.
    """

    code: str
    inputs: Mapping[str, str] = field(default_factory=dict)
    #: Imports and functions that stand before it.
    preamble: str = ""

    def given(self, **inputs: str) -> "Example":
        """Return the same code on other inputs."""
        return replace(self, inputs={**self.inputs, **inputs})


def example(code: str, preamble: str = "", /, **inputs: str) -> Example:
    return Example(code, inputs, preamble)


@dataclass(frozen=True, kw_only=True, eq=False)
class Rule:
    """A kind of finding. One that is no `SourceRule` gives hints."""

    #: Stable, since users ignore rules by it.
    name: str
    cause: PenaltyCause
    #: Why the time is lost and what to do, in plain words. The first sentence can stand alone.
    explanation: str
    example: Example | None = None
    #: A package that its patches make the program need. It is tried only when that is asked for.
    dependency: str = ""
    #: It fits almost any formula, and other rules can do little with the code that it leaves.
    comes_last: bool = False


class Site(NamedTuple):
    """A node of the user's code in which something was recorded."""

    module: Module
    node: ast.AST


class Condition(NamedTuple, Generic[Found]):
    """What must hold for a replacement to be right."""

    #: Completes "It applies where ...".
    words: str
    holds: Callable[[Found], bool]
    #: Makes, from the rule's example, cases that the replacement would get wrong without it.
    counterexamples: Callable[[Example], Iterable[Example]]


class Benchmark(NamedTuple):
    """Old and new code that replay can time, in which `np` is NumPy. The last line is the value."""

    old: str
    new: str
    #: The user's expression behind each free name. `Observations.operands` has its forms.
    operands: Mapping[str, ast.expr]


class Rewrite(NamedTuple):
    """One way to change one place. A draft without edits makes it a hint."""

    draft: Draft
    #: The expression or the statement, such as a loop, at which the time is lost.
    site: ast.expr | ast.stmt
    #: The share of the affected time that it is thought to save, where nothing is measured.
    saving: float
    #: The nodes whose own ops and library calls it affects. If none, all that runs in `site`.
    affected: Sequence[ast.AST] = ()
    #: What the user is told, if the rule's explanation is not the best that can be said here.
    advice: str = ""
    #: The fact that it needs and that the run cannot show, such as "`x` holds no NaN".
    assumption: str = ""
    #: Arrays that must not overlap. `ndprof fix` checks them, and otherwise they are assumed.
    disjoint: Disjoint = frozenset()
    #: Statements that it does not edit, but that must run before old and new code agree again.
    spanned: Sequence[ast.stmt] = ()
    benchmark: Benchmark | None = None
    #: Tells apart the rewrites of one place, as `blocks of 4096` does.
    variant: str = ""
    #: The cause, where it is not the rule's own.
    cause: PenaltyCause | None = None
    #: The share of a program's work that it must save, if it asks more of a reader than its length.
    least_share: float = 0
    #: For a setting of the whole process, which only whole runs can judge: the share it may save.
    hope: float = 0
    #: For a change to how data is stored, in place of a benchmark: the operands that are now
    #: converted once to a packed array, and the expressions that now give their array in F order.
    packed: Sequence[ast.expr] = ()
    in_f_order: Sequence[ast.expr] = ()
    #: How often that conversion runs.
    entries: int = 1


@dataclass(frozen=True, kw_only=True, eq=False)
class SourceRule(Rule, Generic[Found]):
    """A rule that finds code by its syntax and the rows on it, and writes other code."""

    example: Example
    pattern: Callable[[Site], Iterable[Found]]
    conditions: Sequence[Condition[Found]] = ()
    #: Whether it is worth trying. Unlike a condition, this has no bearing on the result.
    pays: Callable[[Found], bool] = lambda found: True
    replacement: Callable[[Found], Iterable[Rewrite]]
    #: It adds or multiplies in another order. Where a value overflows or is infinite, the order
    #: can decide between an infinity and NaN.
    reorders: bool = False
    #: Further code that it must patch, and code that it must leave alone or patch rightly.
    more_examples: Sequence[Example] = ()
    traps: Sequence[Example] = ()
