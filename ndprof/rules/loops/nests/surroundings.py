"""What holds when a nest starts: besides the types of its names, facts about sizes."""

import ast
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import product

from ndprof.model.calls import Array
from ndprof.rules.loops.nests.mentions import Mentions, is_item
from ndprof.rules.loops.nests.narrow import may_be_narrow, may_be_object, may_be_short
from ndprof.rules.loops.nests.nest import (
    Loop,
    Nest,
    counters_of,
    is_users,
    names_in,
    nodes_in,
    users,
    walk,
)
from ndprof.rules.loops.nests.polynomials import Polynomial
from ndprof.source.definitions import (
    assigned_value,
)
from ndprof.source.effects import Effects, effects, effects_between, is_path, may_rebind
from ndprof.source.types import type_of

_MAKERS = frozenset(f"numpy.{name}" for name in ("empty", "full", "ones", "zeros"))
_COPIERS = frozenset({"numpy.copy", *(f"{name}_like" for name in _MAKERS)})
#: How many definitions back a size is followed.
_MOST_DEPTH = 4


def dimension(array: str, axis: int) -> Polynomial:
    """Return the one spelling of an array's length along an axis."""
    return Polynomial.of(f"{array}.shape[{axis}]" if axis else f"len({array})")


class Surroundings(Mentions):
    def __init__(self, nest: Nest) -> None:
        super().__init__(nest)
        self._facts: list[Polynomial] = []
        self._followed: set[str] = set()
        self._is_unchanged = cache(self._is_unchanged_since)

    @cached_property
    def integers(self) -> set[str]:
        """The names and paths that count or index, which makes them integers."""
        nest = self._nest
        loops = [each for each in walk([nest.loop]) if isinstance(each, Loop)]
        roots = [bound for each in loops for bound in (each.start, each.stop, each.step) if bound]
        roots += (node.slice for node in nodes_in([nest.loop]) if isinstance(node, ast.Subscript))
        return {ast.unparse(term) for root in roots for term in _terms(root)}

    @cached_property
    def sizes(self) -> set[str]:
        """Those of them that cannot be huge, since they would be beyond an array or never end."""
        nest = self._nest
        roots = [node.slice for node in nodes_in([nest.loop]) if isinstance(node, ast.Subscript)]
        roots = [each for root in roots for each in getattr(root, "elts", [root])]
        indices = [set(map(ast.unparse, _terms(root, whole=True))) for root in roots]
        found = set[str]().union(*indices)
        for loop in (each for each in walk([nest.loop]) if isinstance(each, Loop)):
            counters, start = counters_of(loop), names_in(loop.start)
            is_index = any(each & counters and not each & start for each in indices)
            is_short = is_index or isinstance(loop.start, ast.Constant) or _is_down_to_0(loop)
            ends = filter(None, [loop.start, loop.stop] if is_short and not loop.running else [])
            found |= {ast.unparse(term) for end in ends for term in _terms(end)}
            found |= {loop.variable} if is_short else set()
        return found

    def narrow_counts(self, code: str) -> list[str]:
        """Return the user's integers that new code computes with, and that may wrap around."""
        sums = (n for n in ast.walk(ast.parse(code)) if isinstance(n, ast.BinOp | ast.UnaryOp))
        terms = {ast.unparse(term) for each in sums for term in _terms(each)}
        return [
            term
            for term in sorted(filter(is_users, terms & self.integers))
            if any(may_be_narrow(*each, self._at) for each in self._originals(term)[:1])
        ]

    def may_be_unusual(self, code: str, *, beside_pythons: bool) -> bool:
        """Whether a name with no rows may meet a batch otherwise than it met single numbers."""
        return any(
            may_be_object(*each) or (beside_pythons and may_be_short(*each, self._at))
            for each in self._originals(code)[:1]
        )

    @cached_property
    def facts(self) -> list[Polynomial]:
        """What is zero or more, by the definitions and the loops around the nest."""
        for made, arrays in self._nest.sizes.items():
            for array, axis in product(arrays, range(type_of(self.forms(made)[0]).ndim)):
                self._equate(dimension(made, axis), dimension(array, axis))
        for nodes in self._mentions.values():
            module, original = self._nest.origins.get(nodes[0], (None, None))
            if module is self._module and original and module.file.is_within(original, self._at):
                self._follow(original, _MOST_DEPTH)
        return self._facts

    def _follow(self, node: ast.expr, depth: int) -> None:
        """Add what the one definition of a name says of its value or of its shape."""
        if not isinstance(node, ast.Name) or node.id in self._followed or not depth:
            return
        self._followed.add(node.id)
        file, variable = self._module.file, users(node.id)
        bindings = self._module.flow.reaching(self._module.scopes.variable_of(node), self._at)
        if len(bindings) != 1 or file.is_within(binding := next(iter(bindings)), self._at):
            return
        parent = file.parent(binding)
        if isinstance(parent, ast.For) and file.is_within(self._at, parent):
            self._follow_range(Polynomial.of(variable), parent, depth)
        elif value := assigned_value(binding, file):
            since = file.statement(binding)
            if _is_size(self._callee(value), value):
                self._facts.append(Polynomial.of(variable))
            self._equate(Polynomial.of(variable), self._integer(value, since, depth))
            for axis, size in enumerate(self._shape(value, since, depth)):
                self._equate(dimension(variable, axis), size)

    def _follow_range(self, variable: Polynomial, loop: ast.For, depth: int) -> None:
        arguments = getattr(loop.iter, "args", [])
        if self._callee(loop.iter) != "builtins.range":
            return
        bounds = [self._integer(each, loop.iter, depth) for each in arguments]
        bounds = bounds if bounds[1:] else [Polynomial.of(0), *bounds]
        start, stop, step = [*bounds, Polynomial.of(1)][:3]
        if step and step.constant:
            sign = 1 if step.constant > 0 else -1
            self._facts += [(variable - start) * sign] if start else []
            self._facts += [(stop - variable) * sign - 1] if stop else []

    def _shape(self, node: ast.expr, since: ast.AST, depth: int) -> list[Polynomial | None]:
        match self._callee(node), node:
            case maker, ast.Call(args=[ast.Tuple(elts=sizes), *_]) if maker in _MAKERS:
                is_plain = not any(isinstance(size, ast.Starred) for size in sizes)
                return [self._integer(size, since, depth) for size in sizes] if is_plain else []
            case maker, ast.Call(args=[ast.Attribute(like, "shape"), *_]) if maker in _MAKERS:
                pass
            case maker, ast.Call(args=[size, *_]) if maker in _MAKERS:
                return [self._integer(size, since, depth)]
            case maker, ast.Call(args=[like], keywords=[]) if maker in _COPIERS:
                pass
            case None, ast.Call(func=ast.Attribute(like, "copy")):
                pass
            case _:
                return []
        rank = max((len(form.shape) for form in self._module.seen.arrays(node)), default=0)
        return [self._length(like, axis, since, depth) for axis in range(rank)]

    def _integer(self, node: ast.expr, since: ast.AST, depth: int) -> Polynomial | None:
        """Return an expression of an earlier step, if it still has that value at the nest."""
        match node:
            case ast.Constant(value=int() as value):
                return Polynomial.of(int(value))
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() as value)):
                return Polynomial.of(-value)
            case ast.Name() if self._is_unchanged(node, since):
                self._follow(node, depth - 1)
                return Polynomial.of(users(node.id))
            case ast.Call(args=[array]) if self._callee(node) == "builtins.len":
                return self._length(array, 0, since, depth)
            case ast.Subscript(ast.Attribute(array, "shape"), ast.Constant(value=int() as axis)):
                return self._length(array, axis, since, depth)
            case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult() as op):
                left, right = (self._integer(s, since, depth) for s in (node.left, node.right))
                if left and right:
                    return {ast.Add: left + right, ast.Sub: left - right}.get(
                        type(op), left * right
                    )
            case ast.BinOp(left=left, op=ast.FloorDiv(), right=ast.Constant(value=int() as by)):
                if by > 0 and (whole := self._integer(left, since, depth)):
                    part = Polynomial.of(f"{whole} // {by}")
                    self._facts += [whole - part * by, part * by + (by - 1) - whole]
                    return part
        return None

    def _length(self, array: ast.expr, axis: int, since: ast.AST, depth: int) -> Polynomial | None:
        if not (is_path(array) and self._is_unchanged(array, since)):
            return None
        root, dot, attributes = ast.unparse(array).partition(".")
        code = users(root) + dot + attributes
        forms = self.forms(code) or self._module.seen.forms(array)
        if not all(isinstance(form, Array) for form in forms):  # a list can grow
            return None
        self._follow(array, depth - 1)
        self._facts.append(dimension(code, axis))
        return dimension(code, axis)

    def _is_unchanged_since(self, path: ast.expr, since: ast.AST) -> bool:
        module = self._module
        if module.scopes.frame(since) is not module.scopes.frame(self._at):
            return False
        value, change = effects(module, path), effects_between(module, since, self._at)
        own = effects(module, since).binds if isinstance(since, ast.stmt) else set()
        return not may_rebind(module, change | Effects(binds=own), value)

    def _equate(self, first: Polynomial, second: Polynomial | None) -> None:
        self._facts += [first - second, second - first] if second else []


def _is_size(callee: str | None, node: ast.expr) -> bool:
    match node:
        case ast.Subscript(value=ast.Attribute(attr="shape")):
            return True
    return callee == "builtins.len"


def _is_down_to_0(loop: Loop) -> bool:
    return all(each and not names_in(each) for each in (loop.stop, loop.step))


def _terms(node: ast.expr, *, whole: bool = False) -> Iterator[ast.expr]:
    """Yield the names and paths in integer arithmetic, or those that add their `whole` size."""
    match node:
        case ast.BinOp(op=ast.Mod(), right=right) if whole:
            parts = [right]
        case ast.BinOp(op=ast.FloorDiv()) | ast.Call() if whole:
            return
        case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult() | ast.FloorDiv() | ast.Mod()):
            parts = [node.left, node.right]
        case ast.UnaryOp() | ast.Tuple() | ast.Slice():
            parts = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
        case ast.Call(func=ast.Name(id="builtins.min" | "builtins.max"), args=[_, _, *_] as parts):
            pass
        case _:
            yield from [node] if is_path(node) or is_item(node) else []
            return
    for part in parts:
        yield from _terms(part, whole=whole)
