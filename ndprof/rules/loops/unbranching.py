"""Takes the branches out of a value that the passes hand on, so that one statement assigns it.

`if x[i] > 0: run += 1` with `else: run = 0` becomes `run = run + 1 if x[i] > 0 else 0`.
"""

import ast
import contextlib
import copy
import itertools
from collections.abc import Iterator, Sequence

from ndprof.rules.loops.batching.held import is_held
from ndprof.rules.loops.batching.recurrences import new_value
from ndprof.rules.loops.batching.sharing import way_of
from ndprof.rules.loops.nests.nest import (
    UNSET,
    Assign,
    If,
    Loop,
    Nest,
    SequentialError,
    Statement,
    Update,
    bound_in,
    live_before,
    names_in,
    nodes_in,
    rename,
    walk,
)
from ndprof.rules.loops.nests.syntax import has_part, is_harmless, is_same, name, root_of


def unbranch(nest: Nest) -> bool:
    """Change the nest, and say whether it had such a value. Raises `SequentialError`."""
    found = False
    for loop in [each for each in walk([nest.loop]) if isinstance(each, Loop)]:
        _assign_in_branches(loop.body)
        for branch in [each for each in loop.body if isinstance(each, If)]:
            for target, earlier in _handed_on(loop, branch):
                at = loop.body.index(branch)
                loop.body[at : at + 1] = _Unbranching(nest, target, earlier).of(branch)
                found = True
                if branch not in loop.body:
                    break
    return found


def _assign_in_branches(block: list[Statement]) -> None:
    """Undo the variable that a conditional expression was given on its way to its target."""
    for branch, following in list(itertools.pairwise(block)):
        match branch, following:
            case If(_, [*_, Assign() as first], [*_, Assign() as second]), Assign(target, result):
                sides = first, second
                is_result = all(is_same(each.target, result) for each in sides)
                if is_result and sum(has_part(n, result) for n in _names(block)) == len(sides) + 1:
                    first.target, second.target = target, target
                    block.remove(following)


def _names(block: Sequence[Statement]) -> Iterator[ast.Name]:
    return (each for each in nodes_in(block) if isinstance(each, ast.Name))


def _handed_on(loop: Loop, branch: If) -> list[tuple[ast.expr, ast.expr]]:
    """Return the targets that only a branch writes, each with its value of the pass before."""
    found: dict[str, tuple[ast.expr, ast.expr]] = {}
    elsewhere = bound_in(each for each in loop.body if each is not branch)
    for variable in set(bound_in([branch])) & live_before(loop.body, set()) - set(elsewhere):
        with contextlib.suppress(SequentialError):
            way_of(variable, loop)
            continue
        found[variable] = name(variable), name(variable)
    for each in walk([branch]):
        if isinstance(each, Assign) and isinstance(target := each.target, ast.Subscript):
            for read in (n for n in ast.walk(each.value) if isinstance(n, ast.Subscript)):
                if is_same(read.value, target.value) and not is_same(read, target):
                    found.setdefault(ast.unparse(target), (target, read))
    return [found[key] for key in sorted(found)]


class _Unbranching:
    def __init__(self, nest: Nest, target: ast.expr, earlier: ast.expr) -> None:
        self._nest, self._target, self._earlier = nest, target, earlier
        self._refusal = SequentialError(
            f"each pass reads {nest.quote(earlier)}, which the pass before wrote"
        )
        #: What comes first: a variable for each part that not every pass may evaluate.
        self._opening: list[Statement] = []
        self._old = nest.fresh(getattr(target, "id", "old"), unnamed=True)

    def of(self, branch: If) -> list[Statement]:
        """Return the statements that take a branch's place."""
        test = branch.test
        branch.test = holds = name(self._nest.fresh("mask", unnamed=True))
        ahead: list[Statement] = []
        value = self._value([branch], [], ahead, list(ast.walk(test)))
        rest = [branch] if any(not isinstance(each, If) for each in walk([branch])) else []
        is_shown = not isinstance(self._target, ast.Name) and any(
            is_same(each, root_of(self._target)) for each in _names(rest)
        )
        if is_shown or has_part(test, self._earlier) or not is_held(value, self._earlier):
            raise self._refusal
        if not (rest or ahead) and isinstance(value, ast.IfExp):
            value.test = test
            return [Assign(self._target, value)]
        is_old_read = any(each.id == self._old for each in _names(rest))
        old = [Assign(name(self._old), copy.copy(self._target))] if is_old_read else []
        return [
            Assign(holds, test),
            *self._opening,
            *ahead,
            *old,
            Assign(self._target, value),
            *rest,
        ]

    def _value(
        self,
        block: list[Statement],
        before: Sequence[Statement],
        ahead: list[Statement],
        known: Sequence[ast.AST],
    ) -> ast.expr:
        """Take the write out of a block, and return the target's value after that block."""
        match [each for each in block if any(map(self._is_write, walk([each])))]:
            case []:
                return copy.copy(self._target)
            case [Assign() | Update() | If() as holder]:
                earlier = block[: block.index(holder)]
            case _:
                raise self._refusal
        before = [*before, *earlier]
        rename(earlier, getattr(self._target, "id", ""), self._old)
        if isinstance(holder, If):
            test = self._moved(holder.test, before, ahead, known, ast.Constant(False))
            holder.test, inner = test, If(test, [], [])
            sides = zip((holder.body, holder.orelse), (inner.body, inner.orelse), strict=True)
            first, second = (self._value(old, before, new, known) for old, new in sides)
            ahead += [inner] if inner.body or inner.orelse else []
            return ast.IfExp(test, first, second)
        block.remove(holder)
        match new_value(holder):
            case ast.BinOp(left, op, right) if is_same(left, self._earlier):
                return ast.BinOp(
                    left, op, self._moved(right, before, ahead, known, ast.Constant(0))
                )
            case ast.expr() as value if has_part(value, self._earlier):
                return self._moved(value, before, [], [*known, self._earlier], None)
            case ast.expr() as value:
                return self._moved(value, before, ahead, known, UNSET)
        raise self._refusal

    def _is_write(self, statement: Statement) -> bool:
        return isinstance(statement, Assign | Update) and is_same(statement.target, self._target)

    def _moved(
        self,
        node: ast.expr,
        before: Sequence[Statement],
        ahead: list[Statement],
        known: Sequence[ast.AST],
        otherwise: ast.expr | None,
    ) -> ast.expr:
        """Return an expression for all passes, which is this one for those that came to it."""
        nodes = list(ast.walk(node))
        has_stored = any(isinstance(each, Assign | Update) for each in walk(before))
        is_changed = names_in(node).intersection(bound_in(before)) or (
            has_stored and any(isinstance(each, ast.Subscript | ast.Call) for each in nodes)
        )
        if is_changed or not set(self._nest.draws).isdisjoint(nodes):
            raise self._refusal
        if is_harmless(node, known):
            return node
        if otherwise is None or has_part(node, self._earlier):
            raise self._refusal
        variable = self._nest.fresh("given")
        self._opening.append(Assign(name(variable), otherwise))
        ahead.append(Assign(name(variable), node))
        return name(variable)
