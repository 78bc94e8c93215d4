"""Rewrites a loop's arithmetic from NumPy's scalars to Python's numbers, without changing it.

A double behaves alike in both, but for errors and for the dtype that it gives an array. Where
that could show, the number is made a NumPy scalar again.
"""

import ast
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

from ndprof.rules.loops.nests.nest import UnbatchableError
from ndprof.rules.loops.sequential.precision import meets_complex
from ndprof.source.definitions import may_be_list
from ndprof.source.draft import Draft
from ndprof.source.types import type_of

DOUBLE, BOOLEAN = "float64", "bool_"
#: NumPy's functions that Python has as well, with the same result for every double.
_EQUIVALENTS = {
    **dict.fromkeys(("abs", "absolute", "fabs"), "abs"),
    **{name: f"math.{name}" for name in ("copysign", "isfinite", "isinf", "isnan", "tanh")},
    **{f"arc{name}": f"math.a{name}" for name in ("tan", "tan2", "sinh")},
}
#: The same, but only where a test holds: `math` raises where NumPy gives NaN or an infinity.
_DOMAINS = {
    **dict.fromkeys(("cos", "sin", "tan"), "math.isfinite(x)"),
    "exp": "x < 700",
    "log": "x > 0",
    "sqrt": "x >= 0",
}
#: The built-ins keep a NaN that comes first, so they do where the other numbers are literals.
_BESIDE_LITERALS = {"clip": "min(max(x, y), z)", "maximum": "max(x, y)", "minimum": "min(x, y)"}
_HELPERS = {
    "clip": """
        def clip_number(x, low, high):
            "Return np.clip of single numbers, which NumPy takes long over."
            x = low if x < low or low != low else x
            return high if x > high or high != high else x
    """,
    "maximum": """
        def maximum_number(x, y):
            "Return np.maximum of single numbers, which NumPy takes long over."
            return y if y > x or y != y else x
    """,
    "minimum": """
        def minimum_number(x, y):
            "Return np.minimum of single numbers, which NumPy takes long over."
            return y if y < x or y != y else x
    """,
}
_TAKE_ANY_NUMBER = ("builtins.bool", "builtins.float", "builtins.int", "builtins.range", "math.")
_BITWISE = (ast.BitAnd, ast.BitOr, ast.BitXor, ast.RShift)
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult)


class Unboxed(NamedTuple):
    """Says of a value that it was a NumPy scalar, and is a Python number now."""

    #: As `np.float64` spells it.
    type_name: str
    #: False if it may have been a Python number before, as a total that starts as `0.0` is.
    is_always: bool = True


class Code(NamedTuple):
    text: str
    unboxed: Unboxed | None = None
    #: The code that gives the NumPy scalar, where the text only converts that.
    boxed: str = ""


class Unboxer:
    def __init__(
        self,
        draft: Draft,
        loop: ast.stmt,
        element: Callable[[ast.Subscript], Code | None],
        names: Callable[[ast.Name], Unboxed | None],
        *,
        may_assume: bool,
    ) -> None:
        """`element` gives the code for an element that is read as a Python number."""
        self._draft, self._loop = draft, loop
        self._seen = draft.module.seen
        self._element = element
        self._names = names
        self._may_assume = may_assume
        #: Whether the code relies on no integer's overflowing, and the calls that it replaces.
        self.assumes = False
        self.replaced: set[ast.Call] = set()
        #: To be cleared whenever the names' types change.
        self.known: dict[ast.expr, Code] = {}

    def code(self, node: ast.expr) -> Code:
        if node not in self.known:
            self.known[node] = self._code(node)
        return self.known[node]

    def _code(self, node: ast.expr) -> Code:
        match node:
            case ast.Name():
                return Code(node.id, self._names(node))
            case ast.Subscript():
                return self._element(node) or Code(self._with(node, self.index))
            case ast.BinOp(left, op, right):
                first, second, unboxed = self.operands(node, op, left, right)
                is_square = isinstance(op, ast.Pow) and unboxed and first == second
                changes = {left: first, right: second}
                text = (
                    self._fill("x * x", x=first)
                    if is_square
                    else self._draft.text_with(node, changes)
                )
                is_double = self.code(left).unboxed == Unboxed(DOUBLE) and type(
                    _literal(right)
                ) in (int, float)
                if is_double and not unboxed:  # NumPy computes it, and Python goes on from there
                    return Code(self._fill("float(x)", x=text), Unboxed(DOUBLE), text)
                return Code(text, unboxed)
            case ast.UnaryOp(op=ast.Not()):
                return Code(self._with(node, self.test))
            case ast.UnaryOp(op=ast.USub() | ast.UAdd(), operand=operand):
                if (inner := self.code(operand)).unboxed and inner.unboxed.type_name == DOUBLE:
                    return Code(self._draft.text_with(node, {operand: inner.text}), inner.unboxed)
            case ast.Compare() if not self._meets_an_array(node):
                parts = [self.code(each) for each in (node.left, *node.comparators)]
                if not any(
                    isinstance(op, ast.In | ast.Is | ast.IsNot | ast.NotIn) for op in node.ops
                ):
                    found = [each.unboxed.is_always for each in parts if each.unboxed]
                    is_always = all(found) if node.ops[1:] else any(found)
                    text = self._with(node, lambda each: self.code(each).text)
                    return Code(text, Unboxed(BOOLEAN, is_always) if found else None)
            case ast.IfExp(test, body, orelse):
                first, second = self.code(body).text, self.code(orelse).text
                text = self._draft.text_with(
                    node, {test: self.test(test), body: first, orelse: second}
                )
                return Code(text, either([self.code(body).unboxed, self.code(orelse).unboxed]))
            case ast.Call():
                if found_call := self._call(node):
                    return found_call
            case (
                ast.Lambda()
                | ast.JoinedStr()
                | ast.NamedExpr()
                | ast.GeneratorExp()
                | ast.ListComp()
                | ast.SetComp()
                | ast.DictComp()
            ):
                if any(isinstance(each, ast.Name) and self._names(each) for each in ast.walk(node)):
                    raise UnbatchableError("a number is used where it cannot be followed")
                return Code(self._draft.text(node))
        return Code(self._with(node, self.boxed))

    def boxed(self, node: ast.expr) -> str:
        """Return code for the value in the type that it used to have."""
        text, unboxed, boxed = self.code(node)
        if boxed or not unboxed:
            return boxed or text
        if isinstance(node, ast.Subscript):
            return self._with(node, self.index)
        if not unboxed.is_always or self.may_be_complex:
            raise UnbatchableError("the type of a number differs from pass to pass")
        return self._fill(f"np.{unboxed.type_name}(x)", x=text)

    def test(self, node: ast.expr) -> str:
        return self._with(node, self.test) if isinstance(node, ast.BoolOp) else self.code(node).text

    def index(self, node: ast.expr) -> str:
        if isinstance(node, ast.Slice | ast.Tuple):
            return self._with(node, self.index)
        text, unboxed, _ = self.code(node)
        return text if unboxed and "int" in unboxed.type_name else self.boxed(node)

    def target(self, node: ast.expr) -> str:
        """Return code for the same place as before. A dict would keep a key's new type."""
        match node:
            case ast.Tuple() | ast.List() | ast.Starred():
                return self._with(node, self.target)
            case ast.Subscript(whole) if self._seen.arrays(whole) or may_be_list(
                self._draft.module, whole
            ):
                return self._with(node, self.index)
        return self._with(node, self.boxed)

    def operands(
        self, node: ast.AST, op: ast.operator, left: ast.expr, right: ast.expr
    ) -> tuple[str, str, Unboxed | None]:
        """Return code for an operator's operands, and its result. A square has one twice."""
        first, second = self.code(left), self.code(right)
        found = [each.unboxed for each in (first, second) if each.unboxed]
        literals = [_literal(each) for each in (left, right)]
        if not found:
            return first.text, second.text, None
        types, is_always = {each.type_name for each in found}, any(each.is_always for each in found)
        double = Unboxed(DOUBLE, is_always)
        if self._meets_an_array(node) or any(isinstance(each, complex) for each in literals):
            pass
        elif isinstance(op, ast.Div) and literals[1]:
            return first.text, second.text, double
        elif DOUBLE in types or any(isinstance(each, float) for each in literals):
            if isinstance(op, _ARITHMETIC):
                return first.text, second.text, double
            if isinstance(op, ast.Div) and is_always:
                return first.text, self._divisor(right, second.text), double
            if isinstance(op, ast.Pow) and literals[1] == 2 and _is_cheap(left) and is_always:
                return first.text, first.text, double
        elif "int" in (name := min(types)) and set(found) == {Unboxed(name)}:
            plain = [each for each in (left, right) if not self.code(each).unboxed]
            if isinstance(op, _BITWISE) and all(map(_fits_any_integer, plain)):
                return first.text, second.text, Unboxed(name)
            are_integers = all(
                {t.name for t in self._seen.types(each)} == {"int"} for each in plain
            )
            is_wide = name in ("int32", "int64")
            if self._may_assume and isinstance(op, _ARITHMETIC) and are_integers and is_wide:
                self.assumes = True
                return first.text, second.text, Unboxed(name)
        return self.boxed(left), self.boxed(right), None

    def _divisor(self, node: ast.expr, text: str) -> str:
        """A Python number raises where it is divided by zero, and a NumPy scalar does not."""
        if _is_cheap(node):
            return self._fill("x or np.float64(x)", x=text)
        return self._fill("(name := x) or np.float64(name)", name=self._divisor_name, x=text)

    @cached_property
    def _divisor_name(self) -> str:
        return self._draft.fresh("divisor")

    def _call(self, node: ast.Call) -> Code | None:
        name = self._draft.module.scopes.qualified(node.func) or ""
        if node.keywords or any(isinstance(each, ast.Starred) for each in node.args):
            return None
        parts = [self.code(each) for each in node.args]
        text = self._draft.text_with(
            node, {each: code.text for each, code in zip(node.args, parts, strict=True)}
        )
        types = {each.unboxed.type_name for each in parts if each.unboxed}
        if name.startswith(_TAKE_ANY_NUMBER):
            return Code(text)
        if name == "numpy.float64" and types == {DOUBLE}:
            return Code(self._fill("float(x)", x=parts[0].text), Unboxed(DOUBLE), text)
        if name in ("builtins.max", "builtins.min") and parts[1:]:
            return Code(text, either([each.unboxed for each in parts]))
        if name == "builtins.abs" and types == {DOUBLE}:
            return Code(text, parts[0].unboxed)
        function, calls = name.removeprefix("numpy."), self._seen.calls(node)
        results = {type_of(each.result).name if each.result else "" for each in calls}
        is_scalar = calls and not self._meets_an_array(node) and types <= {DOUBLE}
        is_compared = isinstance(self._draft.module.file.parent(node), ast.Compare)
        if is_compared and _EQUIVALENTS.get(function) == "abs" and "numpy.float64" in results:
            results.discard("numpy.int64")  # as of an error that starts as `1`
        if (
            function == name
            or not is_scalar
            or not results <= {"numpy.float64", "numpy.bool", "numpy.bool_"}
        ):
            return None
        result = Unboxed(DOUBLE if results == {"numpy.float64"} else BOOLEAN)
        arguments = ", ".join(each.text for each in parts)
        if function in _EQUIVALENTS:
            self.replaced.add(node)
            return Code(f"{self._fill(_EQUIVALENTS[function])}({arguments})", result)
        if function in _DOMAINS and [*map(type, node.args)] == [ast.Name]:
            self.replaced.add(node)
            template = f"math.{function}(x) if {_DOMAINS[function]} else float(call)"
            return Code(self._fill(template, x=parts[0].text, call=text), result, text)
        if function in _HELPERS and all(map(self._is_real, node.args)):
            self.replaced.add(node)
            if all(isinstance(_literal(each), int | float) for each in node.args[1:]):
                given = dict(zip("xyz", (each.text for each in parts), strict=False))
                return Code(self._fill(_BESIDE_LITERALS[function], **given), result)
            helper = self._draft.define(f"{function}_number", _HELPERS[function])
            return Code(f"{helper}({arguments})", result)
        is_ufunc = all(each.op.inputs for each in calls) and result.type_name == DOUBLE
        return Code(self._fill("float(x)", x=text), result, text) if is_ufunc else None

    @cached_property
    def may_be_complex(self) -> bool:
        return meets_complex(self._draft.module, self._loop)

    def _is_real(self, node: ast.expr) -> bool:
        return self._seen.is_number(node) or bool(self.code(node).unboxed)

    def _meets_an_array(self, node: ast.AST) -> bool:
        """An array's dtype gives way to a NumPy scalar's, and not to a Python number's."""
        calls = [
            each for each in self._seen.calls(node) if each.op.name not in ("getitem", "setitem")
        ]
        return any(array.shape for call in calls for array in call.arrays) or bool(
            self._seen.library_calls(node)
        )

    def _with(self, node: ast.expr, write: Callable[[ast.expr], str]) -> str:
        """Return a node's text with each operand written anew."""
        children = (
            getattr(each, "value", None) if isinstance(each, ast.keyword) else each
            for each in ast.iter_child_nodes(node)
        )
        parts = [each for each in children if isinstance(each, ast.expr)]
        changes: Mapping[ast.expr, str] = {
            each: text for each in parts if (text := write(each)) != self._draft.text(each)
        }
        return self._draft.text_with(node, changes)

    def _fill(self, template: str, **parts: str) -> str:
        return self._draft.fill(template, parts)


def either(values: list[Unboxed | None]) -> Unboxed | None:
    """Return what is true of a value that may be any of some."""
    found = [each for each in values if each]
    if len({each.type_name for each in found}) > 1:
        raise UnbatchableError("the type of a number differs from pass to pass")
    return (
        Unboxed(found[0].type_name, all(each and each.is_always for each in values))
        if found
        else None
    )


def _is_cheap(node: ast.expr) -> bool:
    """Whether code may be written twice."""
    has_call = any(isinstance(each, ast.Call) for each in ast.walk(node))
    return isinstance(node, ast.Attribute | ast.Name | ast.Subscript) and not has_call


def _literal(node: ast.expr) -> object:
    inner = (
        node.operand if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub) else node
    )
    return inner.value if isinstance(inner, ast.Constant) else None


def _fits_any_integer(node: ast.expr) -> bool:
    """NumPy refuses a Python integer that is too large for the other operand's type."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd):
        return _fits_any_integer(node.left) or _fits_any_integer(node.right)
    return isinstance(node, ast.Constant) and type(node.value) is int and node.value < 256
