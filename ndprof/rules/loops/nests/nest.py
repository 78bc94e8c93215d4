"""The few kinds of statement that every loop is reduced to.

Expressions stay syntax trees, in which each name means one thing. A variable of the user's is
`name__0`, any other is `name__7`, and an import or a built-in is dotted, as `numpy.sqrt` is.
"""

from __future__ import annotations

import ast
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ndprof.errors import NdprofError
from ndprof.model.calls import Argument, Slice
from ndprof.rules.loops.nests.polynomials import Polynomial
from ndprof.source.module import Module

#: Matches a variable in code, and has its plain name and its number.
VARIABLE = re.compile(r"\b([^\W\d]\w*)__(\d+)\b")
#: Is assigned to a variable that will surely get a value, though no one branch shows that.
UNSET = ast.Constant(...)
CAUGHT = "a handler may use what the passes before an error have done"


class UnbatchableError(NdprofError):
    """A loop must stay as it is. The message completes "It cannot be batched, since ..."."""


class SequentialError(UnbatchableError):
    """The reason is that a pass needs what an earlier one did."""


@dataclass(eq=False)
class Assign:
    target: ast.expr
    value: ast.expr


@dataclass(eq=False)
class Update:
    """Combines a value with what a target holds."""

    target: ast.expr
    #: An operator such as `+`, or `max`, `min` or `append`.
    how: str
    value: ast.expr
    #: The whole new value, where the user wrote `x = x + value` and not `x += value`.
    result: ast.expr | None = None


@dataclass(eq=False)
class Check:
    """Raises unless a test holds."""

    test: ast.expr
    #: The call that makes the exception, or else the message of an `assert`.
    error: ast.expr | None


@dataclass(eq=False)
class If:
    test: ast.expr
    body: list[Statement]
    orelse: list[Statement]
    #: It stands for an `and` or an `or` whose operand only an index could make fail.
    only_reads: bool = False


@dataclass(eq=False)
class Loop:
    """Counts through a range. A loop over an array counts too, and its body takes the item."""

    variable: str
    start: ast.expr
    #: None for a `while`.
    stop: ast.expr | None
    step: ast.expr
    body: list[Statement]
    #: The loop or the comprehension that it was made from.
    source: ast.AST
    #: The flag that the body clears instead of leaving early, if it may.
    running: str = ""
    #: Its statements are right only if it makes a pass.
    must_run: bool = False
    #: What is zero or more in each pass, where its start and its stop do not show that.
    facts: Sequence[Polynomial] = ()


Statement = Assign | Update | Check | If | Loop


@dataclass(eq=False)
class Nest:
    """An outermost loop, and the link from its parts back to the user's code."""

    module: Module
    #: The user's statement that is the loop or holds it, and the loop itself.
    statement: ast.stmt
    site: ast.expr | ast.stmt
    loop: Loop = field(init=False)
    origins: dict[ast.AST, tuple[Module, ast.expr]] = field(default_factory=dict)
    #: What is known of expressions beyond what the rows at their own place say.
    forms: dict[ast.AST, Sequence[Argument]] = field(default_factory=dict)
    #: The variables that stay in use after the statement, or were made for it.
    outputs: set[str] = field(default_factory=set)
    #: The expression for the value with which each variable that was made for it starts.
    initial: dict[str, ast.expr] = field(default_factory=dict)
    #: For a list, what becomes of it if it is not kept: `array`, `max` or `min`.
    consumers: dict[str, str] = field(default_factory=dict)
    #: Code that must be true for the nest to do what the user's code does.
    preconditions: list[str] = field(default_factory=list)
    #: For an array that was made for it, the arrays that have its shape.
    sizes: dict[str, list[str]] = field(default_factory=dict)
    #: The arguments of its site that are given names first, and whether those set its dtype.
    operands: dict[ast.expr, str] = field(default_factory=dict)
    has_own_dtype: bool = False
    #: Whether the first item of its list gives the dtype of all.
    is_typed_by_first: bool = False
    #: Whether a caller goes on after an error, and can then see what the earlier passes did.
    is_caught: bool = False
    #: Whether a handler takes only some types of error, and whether what stays a loop may raise.
    tells_errors_apart: bool = False
    rest_may_fail: bool = False
    #: Whether some of its arrays stand for one of the user's, and so must not outlive it.
    has_copies: bool = False
    #: Expressions that must equal a length at the start.
    lengths: list[tuple[ast.expr, Polynomial]] = field(default_factory=list)
    #: The variables that stand for a part of an expression, and the calls that draw at random.
    unnamed: set[str] = field(default_factory=set)
    draws: list[ast.expr] = field(default_factory=list)
    _numbers: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    def fresh(self, wish: str, *, unnamed: bool = False) -> str:
        stem = plain(wish).rpartition(".")[2]  # one for `self.level` is no attribute itself
        variable = f"{stem}__{next(self._numbers)}"
        self.unnamed |= {variable} if unnamed else set()
        return variable

    @cached_property
    def slice_length(self) -> int:
        """The length of the shortest slices that it took, which are likely those that move."""
        seen = self.module.seen
        calls = map(seen.context.call, seen.rows_in(self.statement))
        parts = (
            p for call in calls for each in call.arguments for p in getattr(each, "items", [each])
        )
        return min((p.length for p in parts if isinstance(p, Slice) and p.length), default=1)

    def forms_of(self, node: ast.AST) -> Sequence[Argument]:
        if node in self.forms or node not in self.origins:
            return self.forms.get(node, ())
        module, original = self.origins[node]
        return module.seen.forms(original)

    def quote(self, node: ast.expr) -> str:
        """Return an expression as the user knows it, for a message."""
        if node in self.origins:
            return f"`{ast.unparse(self.origins[node][1])}`"
        return f"`{plain(ast.unparse(node)).replace('builtins.', '')}`"


def users(name: str) -> str:
    return f"{name}__0"


def plain(code: str) -> str:
    return VARIABLE.sub(r"\1", code)


def variables_in(code: str) -> set[str]:
    return {match[0] for match in VARIABLE.finditer(code)}


def is_users(code: str) -> bool:
    """Whether code has none but the user's own variables."""
    return all(match[2] == "0" for match in VARIABLE.finditer(code))


def blocks_of(statement: Statement) -> list[list[Statement]]:
    if isinstance(statement, If):
        return [statement.body, statement.orelse]
    return [statement.body] if isinstance(statement, Loop) else []


def walk(block: Iterable[Statement]) -> Iterator[Statement]:
    for statement in block:
        yield statement
        for inner in blocks_of(statement):
            yield from walk(inner)


def expressions_of(statement: Statement) -> list[ast.expr]:
    """Return its own expressions, without those of its blocks."""
    match statement:
        case Check():
            return [statement.test, *filter(None, [statement.error])]
        case If():
            return [statement.test]
        case Loop():
            return list(filter(None, [statement.start, statement.stop, statement.step]))
    return [statement.value, statement.target]


def nodes_in(block: Iterable[Statement]) -> Iterator[ast.AST]:
    return (n for each in walk(block) for root in expressions_of(each) for n in ast.walk(root))


def rename(block: Sequence[Statement], old: str, new: str) -> None:
    results = (each.result for each in walk(block) if isinstance(each, Update) and each.result)
    for node in (*nodes_in(block), *(node for each in results for node in ast.walk(each))):
        if isinstance(node, ast.Name) and node.id == old:
            node.id = new


def names_in(*nodes: ast.AST) -> set[str]:
    return {each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)}


def bound_by(statement: Statement) -> str | None:
    """Return the variable that it assigns or updates."""
    if isinstance(statement, Loop):
        return statement.variable
    target = None if isinstance(statement, Check | If) else statement.target
    return target.id if isinstance(target, ast.Name) else None


def bound_in(block: Iterable[Statement]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(bound_by, walk(block)))))


def counters_of(loop: Loop) -> set[str]:
    """Return a loop's variable, and the user's name for it."""
    copies = (each for each in walk(loop.body) if isinstance(each, Assign))
    found = (bound_by(each) for each in copies if getattr(each.value, "id", "") == loop.variable)
    return {loop.variable, *filter(None, found)}


def read_by(statement: Statement) -> set[str]:
    """Return the variables that it reads, other than to update them."""
    if isinstance(statement, Assign | Update) and isinstance(statement.target, ast.Name):
        return names_in(statement.value)
    return names_in(*expressions_of(statement))


def live_before(
    block: Sequence[Statement], after: set[str], found: dict[Statement, set[str]] | None = None
) -> set[str]:
    """Return the variables whose values a block, or what follows it, may read.

    `found` is given those that are live after each statement.
    """
    live = set(after)
    for statement in reversed(block):
        if found is not None:
            found[statement] = set(live)
        match statement:
            case Assign():
                live.discard(bound_by(statement) or "")
            case Update():
                live |= names_in(statement.target)
            case If():
                live = set().union(*(live_before(b, live, found) for b in blocks_of(statement)))
            case Loop():
                live |= live_before(statement.body, set()) - {statement.variable}
                live |= {statement.running} - {""}
                if found is not None:
                    live_before(statement.body, live, found)
        live |= read_by(statement)
    return live


def always_assigns(block: Sequence[Statement], name: str) -> bool:
    return name not in live_before(block, {name})
