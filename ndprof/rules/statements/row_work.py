"""Statements in which each row of a large array needs only the same row of the others."""

import ast
from dataclasses import dataclass, field, replace

from ndprof.model.calls import Array
from ndprof.rules.expressions.spelling import reduced_axes
from ndprof.rules.patterns import Match, code
from ndprof.rules.rule import Site
from ndprof.rules.statements.blocks import REDUCTION
from ndprof.source.effects import is_pure
from ndprof.source.module import Module
from ndprof.source.operands import index_items
from ndprof.source.shapes import ONE, ONE_AT_MOST, elementwise_operands, length_of
from ndprof.source.values import computes, is_new_array

#: What `length_of` says of the inputs whose rows a value has.
Lengths = frozenset[object]

_PRODUCT = code("a @ b", "np.dot(a, b)").where(
    lambda match: match.ndim("a") > 1 and match.is_array("b") and match.ndim("b") <= 2
)
_TRIANGLE = code("np.triu(a, k=k)", "np.tril(a, k=k)", k="0").where(
    lambda match: match.is_array("a", 2) and type(match.literal("k")) is int
)
_DIAGONAL = code("np.fill_diagonal(a, v)").where(
    lambda match: match.is_array("a", 2) and match.module.seen.is_number(match["v"])
)


class NotByRowsError(Exception):
    """The code needs several rows at once, or is not known."""


@dataclass
class RowWork:
    """Takes in one statement after another, and notes how each is done for a block of rows."""

    module: Module
    #: The first large array. Others are large if they have its rows and no fewer elements.
    seed: Array
    statements: list[ast.stmt] = field(default_factory=list)
    #: The variables that hold a block, with one place where each is assigned.
    names: dict[str, tuple[ast.expr, Lengths]] = field(default_factory=dict)
    #: The operands from outside of which a block takes some rows, with their lengths.
    inputs: dict[ast.expr, object] = field(default_factory=dict)
    #: The calls that count from the main diagonal, with the lengths of their matrices.
    diagonals: list[tuple[Match, Lengths]] = field(default_factory=list)
    #: The variables that are read and hold no block.
    outer_names: set[str] = field(default_factory=set)

    def copy(self) -> "RowWork":
        parts = "statements", "names", "inputs", "diagonals", "outer_names"
        return replace(self, **{part: getattr(self, part).copy() for part in parts})

    def add(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign([ast.Name(name)], value) if is_new_array(self.module, value):
                self.names[name] = value, self._of_block(value)
            case ast.AugAssign(ast.Name(name), op, value) if type(op) is not ast.MatMult:
                if name not in self.names or not self.module.seen.rows(statement):
                    raise NotByRowsError
                made, lengths = self.names[name]
                self.names[name] = made, lengths | self._of_operand(value, self._rank(made))
            case ast.Assign([ast.Subscript() as part], value) | ast.AugAssign(part, _, value):
                self._update_under_mask(part, value)
            case ast.Expr(call) if match := next(_DIAGONAL(Site(self.module, call)), None):
                self.diagonals.append((match, self._of_name(match["a"])))
                self._require_outer(match["v"])
            case _:
                raise NotByRowsError
        if not self.outer_names.isdisjoint(self.names):
            raise NotByRowsError  # the next block would read what this one assigned
        self.statements.append(statement)

    def lengths(self, node: ast.expr) -> Lengths | None:
        """Return whose rows a value has, or None if all blocks can compute it whole."""
        module, site = self.module, Site(self.module, node)
        if isinstance(node, ast.Name) and node.id in self.names:
            return self.names[node.id][1]
        if not any(map(self._is_by_rows, ast.walk(node))):
            self._require_outer(node)
            return None
        if operands := elementwise_operands(module, node):
            rank = self._rank(node)
            return frozenset().union(*(self._of_operand(each, rank) for each in operands))
        if isinstance(node, ast.Subscript) and self._keeps_rows(node):
            self._require_outer(node.slice)
            return self._of_block(node.value)
        for match in REDUCTION(site):
            if 0 not in reduced_axes(match) and not match.absorbed:
                return self._of_block(match["a"])
        for match in _PRODUCT(site):
            self._require_outer(match["b"])
            return self._of_block(match["a"])
        for match in _TRIANGLE(site):
            self.diagonals.append((match, lengths := self._of_block(match["a"])))
            return lengths
        raise NotByRowsError

    def is_large(self, node: ast.AST) -> bool:
        arrays = self.module.seen.arrays(node) if isinstance(node, ast.expr) else []
        return any(a.shape[:1] == self.seed.shape[:1] and a.size >= self.seed.size for a in arrays)

    def _is_by_rows(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Name):
            return node.id in self.names
        return (
            isinstance(node, ast.expr) and self.is_large(node) and is_new_array(self.module, node)
        )

    def _of_block(self, node: ast.expr) -> Lengths:
        if not (lengths := self.lengths(node)):
            raise NotByRowsError
        return lengths

    def _of_name(self, node: ast.expr) -> Lengths:
        if not isinstance(node, ast.Name):
            raise NotByRowsError
        return self._of_block(node)

    def _of_operand(self, node: ast.expr, rank: int) -> Lengths:
        """An operand of a lower rank is broadcast along the rows."""
        lengths = self.lengths(node)
        if self.module.seen.is_number(node) or self._rank(node) < rank:
            if lengths is not None:
                raise NotByRowsError
            return frozenset()
        if lengths is not None:
            return lengths
        if (length := length_of(self.module, node, 0)) in (ONE, ONE_AT_MOST):
            return frozenset()
        self.inputs[node] = length
        return frozenset([length])

    def _require_outer(self, node: ast.expr) -> None:
        is_costly = computes(self.module, node) and any(map(self._is_by_rows, ast.walk(node)))
        if is_costly or not is_pure(self.module, node):
            raise NotByRowsError
        calls = (each for each in ast.walk(node) if isinstance(each, ast.Call))
        if any(map(self.module.helper, calls)):  # which could read the variables of a block
            raise NotByRowsError
        self.outer_names |= {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        if not self.outer_names.isdisjoint(self.names):
            raise NotByRowsError

    def _rank(self, node: ast.expr) -> int:
        found = self.module.seen.type(node)
        if not (found and found.is_array):
            raise NotByRowsError
        return found.ndim

    def _keeps_rows(self, node: ast.Subscript) -> bool:
        first, *rest = index_items(node.slice)
        is_view = bool(self.module.seen.arrays(node)) and not is_new_array(self.module, node)
        return is_view and bool(rest) and ast.unparse(first) == ":"

    def _update_under_mask(self, target: ast.expr, value: ast.expr) -> None:
        """Take in `a[mask] = f(b[mask])`, in which each element meets only those at its place."""
        if not isinstance(target, ast.Subscript):
            raise NotByRowsError
        mask = self.module.seen.type(target.slice)
        if not (mask and mask.dtype == "|b1" and mask.ndim == self._rank(target.value)):
            raise NotByRowsError
        pending = [target, value]
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Subscript) and ast.dump(node.slice) == ast.dump(target.slice):
                self._of_name(node.value)
                self._of_block(node.slice)
            elif operands := elementwise_operands(self.module, node):
                pending += operands
            elif self.module.seen.is_number(node):
                self._require_outer(node)
            else:
                raise NotByRowsError
