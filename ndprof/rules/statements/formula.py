"""Elementwise ops that feed each other, written as a pattern over their other operands."""

import ast
from collections.abc import Callable, Collection, Mapping
from itertools import permutations

from ndprof.rules.expressions.spelling import dtype_code
from ndprof.rules.naming import name_of, names_for
from ndprof.rules.patterns import Match, code
from ndprof.rules.rule import Site
from ndprof.source.effects import is_pure
from ndprof.source.module import Module
from ndprof.source.shapes import elementwise_operands, fits_into
from ndprof.source.temporaries import sole_assignment

_CAST = code("a.astype(dtype)")


def is_outermost(module: Module, node: ast.AST) -> bool:
    """Whether a node is an elementwise op, and no operand of another."""
    parent = module.file.parent(node) or node
    return bool(elementwise_operands(module, node)) and node not in elementwise_operands(
        module, parent
    )


def ops_in(
    module: Module, root: ast.expr, belongs: Callable[[ast.expr], bool] = lambda node: True
) -> list[ast.expr]:
    """Return the elementwise ops from a root downwards, as far as they belong."""
    operands = elementwise_operands(module, root) if belongs(root) else []
    below = [op for operand in operands for op in ops_in(module, operand, belongs)]
    return [root, *below] if operands else []


def cast_operand(module: Module, node: ast.AST) -> list[ast.expr]:
    """Return the array that a node casts, if its dtype is written out and holds numbers."""
    for match in _CAST(Site(module, node)):
        dtype = match["dtype"]
        is_written = isinstance(dtype, ast.Constant) or module.scopes.qualified(dtype)
        if is_written and match.result.is_array and match.result.kind in "biufc":
            return [match["a"]]
    return []


def ops_behind(
    module: Module, value: ast.expr, reader: ast.AST, operands: Callable[[ast.expr], list[ast.expr]]
) -> tuple[list[ast.expr], dict[ast.expr, ast.Assign]]:
    """Return the ops that make a value, and the temporaries that can be written into its reader.

    An op belongs if it has `operands`.
    """
    ops, pending = [], [value]
    temporaries: dict[ast.expr, ast.Assign] = {}
    while pending:
        node = pending.pop()
        assignment = sole_assignment(module, node, reader) if type(node) is ast.Name else None
        if below := operands(op := assignment.value if assignment else node):
            ops.append(op)
            temporaries |= {node: assignment} if assignment else {}
            pending += reversed(below)
    return ops, temporaries


def size(module: Module, node: ast.expr) -> int:
    """Return the most elements that a value had, or 1 for a number."""
    return max((array.size for array in module.seen.arrays(node)), default=1)


def _is_op(node: ast.expr) -> bool:
    return isinstance(node, ast.BinOp | ast.Call | ast.Compare | ast.UnaryOp)


class Formula:
    """Gives each operand that is not among the ops a name. Equal operands get the same."""

    def __init__(
        self,
        module: Module,
        ops: Collection[ast.expr],
        values: Mapping[ast.expr, ast.expr] | None = None,
    ) -> None:
        """`values` has the op behind each name that is to be looked through."""
        self._values = values or {}
        self.module = module
        self.ops = ops
        self.operands: dict[str, ast.expr] = {}
        self._names: dict[object, str] = {}

    def text(self, node: ast.expr, operand: Callable[[str], str] = str) -> str:
        """Return a node as a template. `operand` gives the code for each operand's name."""
        return ast.unparse(self._tree(node, operand))

    def match(self, node: ast.expr) -> Match:
        text = self.text(node)
        names = {each.id for each in ast.walk(ast.parse(text)) if isinstance(each, ast.Name)}
        operands = {name: each for name, each in self.operands.items() if name in names}
        below = ops_in(self.module, node, self.ops.__contains__)
        return Match(self.module, node, text, operands, tuple(self.ops if self._values else below))

    def broadcast(self) -> tuple[list[str], dict[str, str]]:
        """Return the line, if any, that brings the arrays to one shape, and their new names."""
        module = self.module
        arrays = {
            name: operand
            for name, operand in self.operands.items()
            if any(each.ndim for each in module.seen.types(operand))
        }
        if all(fits_into(module, a, b) for a, b in permutations(arrays.values(), 2)):
            return [], {name: name for name in arrays}
        stems = [names_for(module, a)[0] if _is_op(a) else name_of(a) for a in arrays.values()]
        numbered = [f"{s}_all{i + 1 if stems.count(s) > 1 else ''}" for i, s in enumerate(stems)]
        line = f"{', '.join(numbered)} = np.broadcast_arrays({', '.join(arrays)})"
        return [line], dict(zip(arrays, numbered, strict=True))

    def applied(self, op: ast.expr, parts: list[ast.expr]) -> ast.expr:
        """Return one of the ops, with other code for its operands."""
        match op:
            case ast.BinOp(op=sign):
                return ast.BinOp(parts[0], sign, parts[1])
            case ast.Compare(ops=ops):
                return ast.Compare(parts[0], ops, parts[1:])
            case ast.UnaryOp(op=unary):
                return ast.UnaryOp(unary, parts[0])
        spelled = self.module.scopes.qualified(getattr(op, "func", op)) or ""
        package, _, name = spelled.partition(".")
        name = name if package == "numpy" else self.module.seen.calls(op)[0].op.name
        return ast.Call(ast.Name(f"np.{name}"), parts, [])

    def _tree(self, node: ast.expr, operand: Callable[[str], str]) -> ast.expr:
        node = self._values.get(node, node)
        if isinstance(node, ast.Constant):
            return node
        if node not in self.ops:
            key = ast.dump(node) if is_pure(self.module, node) else node
            name = self._names.setdefault(key, f"operand_{len(self._names)}")
            self.operands.setdefault(name, node)
            return ast.parse(operand(name), mode="eval").body
        for cast in cast_operand(self.module, node):
            dtype = ast.Name(dtype_code(self.module.seen.arrays(node)[0].dtype))
            return ast.Call(ast.Attribute(self._tree(cast, operand), "astype"), [dtype], [])
        parts = [self._tree(each, operand) for each in elementwise_operands(self.module, node)]
        return self.applied(node, parts)
