"""Patterns that are written as Python: `np.trace(a @ b)` finds every spelling of that.

A name stands for any expression, and for the same one wherever it recurs. `a.sum()` is
`np.sum(a)`, `a @ b` is `np.matmul(a, b)`, and `axis=` finds an axis that was given by position.
A temporary that is assigned to a name and read once counts as written where it is read.
"""

import ast
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ndprof.model.calls import Array, Family, arrays_in
from ndprof.ops.table import facts_of
from ndprof.rules.rule import Site
from ndprof.source.draft import TEMPLATE_MODULES
from ndprof.source.effects import is_pure
from ndprof.source.module import Module, remembered
from ndprof.source.operands import OPERATORS
from ndprof.source.temporaries import sole_assignment
from ndprof.source.types import Type, type_of
from ndprof.source.unrecorded import ran_unrecorded

#: What patterns call each module.
MODULES = {**TEMPLATE_MODULES, "copy": "copy"}
_EITHER_WAY = frozenset({"add", "multiply", "equal", "not_equal", "bitwise_and", "bitwise_or"})
_ATTRIBUTES = {"T": "transpose", "real": "real", "imag": "imag"}
#: As a method each of these does something else, or has other parameters or defaults.
_UNLIKE_METHODS = frozenset({"compress", "copy", "partition", "put", "resize", "sort"})


@dataclass(frozen=True)
class Match:
    """Code that a pattern found. All its ops ran, and on plain arrays only."""

    module: Module
    node: ast.expr | ast.stmt
    #: The pattern's own text, if it has one.
    pattern: str = ""
    bindings: Mapping[str, ast.expr] = field(default_factory=dict)
    #: The nodes that the pattern's ops stand for, outermost first.
    ops: tuple[ast.AST, ...] = ()
    #: The assignments of the temporaries that it looked through.
    absorbed: tuple[ast.Assign, ...] = ()

    def __getitem__(self, name: str) -> ast.expr:
        return self.bindings[name]

    def types(self, name: str) -> set[Type]:
        """Return every type that a name's expression had. Empty if that is not known."""
        return self.module.seen.types(self[name])

    def type(self, name: str) -> Type | None:
        return self.module.seen.type(self[name])

    def arrays(self, name: str) -> list[Array]:
        """Return its forms, if it was always a plain array. Shapes only tell what pays."""
        return self.module.seen.arrays(self[name])

    def literal(self, name: str) -> object:
        """Return the value of a literal such as `-1` or `(0, 1)`, or else `NotImplemented`."""
        return literal(self[name])

    def text(self, name: str) -> str:
        return ast.unparse(self[name])

    def is_given(self, name: str) -> bool:
        """Whether the user wrote it, and it is not the default of a keyword."""
        return self.module.file.parent(self[name]) is not None

    def is_array(self, name: str, ndim: int | None = None) -> bool:
        """Whether it was always a plain array of one dtype and rank, which is not 0."""
        found = self.type(name)
        return found is not None and found.is_array and 0 < found.ndim == (ndim or found.ndim)

    def ndim(self, name: str) -> int:
        """Return its rank, or 0 if that varied."""
        found = self.type(name)
        return found.ndim if found else 0

    def dtype(self, name: str) -> str:
        """Return its dtype, as `<f8`, or "" if that varied."""
        found = self.type(name)
        return found.dtype if found else ""

    def shape(self, name: str) -> tuple[int, ...]:
        """Return the shape of its largest form. That may decide what pays, but not what is safe."""
        largest = max(self.arrays(name), key=lambda array: array.size, default=None)
        return largest.shape if largest else ()

    def behind(
        self, name: str, reader: ast.AST | None = None
    ) -> tuple[ast.expr, ast.Assign | None]:
        """Return a name's expression, or that of the temporary which it is, and its assignment."""
        node = self[name]
        if not isinstance(node, ast.Name):
            return node, None
        assignment = sole_assignment(self.module, node, reader or self.node)
        return assignment.value if assignment else node, assignment

    @property
    def result(self) -> Type:
        """The type of the whole expression. It has no name if it varied."""
        found = self.module.seen.type(self.node) if isinstance(self.node, ast.expr) else None
        return found or Type("")

    @property
    def names(self) -> list[str]:
        """What each of the ops is called, with "" for an index or an update."""
        return [found.name if (found := operation(self.module, op)) else "" for op in self.ops]


class Operation(NamedTuple):
    """An operator or a call of NumPy or SciPy, however it is spelled."""

    #: `sum`, `linalg.inv`, `add.at`, `scipy.signal.convolve2d` or `builtins.sum`.
    name: str
    positional: tuple[ast.expr, ...]
    keywords: Mapping[str, ast.expr]
    #: The parameter of each positional argument, as far as the run showed.
    parameters: tuple[str, ...] = ()


@remembered
def operation(module: Module, node: ast.AST) -> Operation | None:
    """Return what a node of the user's code does, if it is an operator or a known call."""
    return _user_call(module, node) if isinstance(node, ast.Call) else _operator(node)


def outermost(module: Module, node: ast.AST) -> object:
    """Return what a pattern must start with to fit a node: the name of an op, or a class."""
    found = operation(module, node)
    return found.name if found else type(node)


@dataclass(frozen=True)
class Pattern:
    """Finds the first of some expressions or statements that fits a site."""

    texts: tuple[str, ...]
    defaults: Mapping[str, str]
    tests: tuple[Callable[[Match], object], ...] = ()

    def where(self, test: Callable[[Match], object]) -> "Pattern":
        """Return the pattern for the code that also passes a test, as of which name is an array."""
        return replace(self, tests=(*self.tests, test))

    def __call__(self, site: Site) -> Iterator[Match]:
        module, node = site
        if isinstance(node, ast.Name) or not isinstance(node, ast.expr | ast.stmt):
            return
        for text in self.by_outermost.get(outermost(module, node), ()):
            for bare in _Matcher(self._absent).match(_parse(text), node, Match(module, node, text)):
                match = replace(bare, bindings={**self._absent, **bare.bindings})
                is_plain = all(_is_plain_step(match, op) for op in match.ops)
                if is_plain and all(test(match) for test in self.tests):
                    yield match
                    return

    @functools.cached_property
    def _absent(self) -> dict[str, ast.expr]:
        return {name: ast.parse(text, mode="eval").body for name, text in self.defaults.items()}

    @functools.cached_property
    def by_outermost(self) -> dict[object, list[str]]:
        texts: dict[object, list[str]] = {}
        for text in self.texts:
            wanted = _pattern_operation(_parse(text))
            texts.setdefault(wanted.name if wanted else type(_parse(text)), []).append(text)
        return texts


def code(*patterns: str, **defaults: str) -> Pattern:
    """Return what finds any of some expressions or statements.

    `defaults` has the value of each name that stands for a keyword which may be left out.
    """
    return Pattern(patterns, defaults)


def is_same_value(module: Module, first: ast.expr, second: ast.expr) -> bool:
    """Whether two expressions of one statement give equal values."""
    return ast.dump(first) == ast.dump(second) and is_pure(module, first)


@functools.cache
def _parse(text: str) -> ast.AST:
    statement = ast.parse(text).body[0]
    return statement.value if isinstance(statement, ast.Expr) else statement


def literal(node: ast.expr) -> object:
    """Return the value of a literal, or else `NotImplemented`."""
    try:
        return ast.literal_eval(node)
    except (TypeError, ValueError):
        return NotImplemented


def _user_call(module: Module, node: ast.Call) -> Operation | None:
    calls = module.seen.calls(node)
    parameters = next((call.names for call in calls or module.seen.library_calls(node)), ())
    if name := module.scopes.qualified(node.func):
        is_abs = name == "builtins.abs" and calls
        return _call("absolute" if is_abs else name, node, parameters=parameters)
    if isinstance(node.func, ast.Attribute) and calls and calls[0].op.family is Family.METHOD:
        return _method(node, node.func, parameters)
    return None


def _operator(node: ast.AST) -> Operation | None:
    match node:
        case ast.BinOp(left=left, op=op, right=right):
            return Operation(OPERATORS[type(op)], (left, right), {})
        case ast.Compare(left=left, ops=[op], comparators=[right]) if type(op) in OPERATORS:
            return Operation(OPERATORS[type(op)], (left, right), {})
        case ast.UnaryOp(op=op, operand=operand) if type(op) in OPERATORS:
            is_literal = isinstance(operand, ast.Constant)
            return None if is_literal else Operation(OPERATORS[type(op)], (operand,), {})
        case ast.Attribute(value=value, attr=name, ctx=ast.Load()) if name in _ATTRIBUTES:
            return Operation(_ATTRIBUTES[name], (value,), {})
    return None


def _call(
    name: str, call: ast.Call, *first: ast.expr, parameters: tuple[str, ...] = ()
) -> Operation | None:
    keywords = {keyword.arg or "": keyword.value for keyword in call.keywords}
    if "" in keywords or any(isinstance(argument, ast.Starred) for argument in call.args):
        return None
    name = name.removeprefix("numpy.")
    # A ufunc's `reduce` has another default axis than the function that it stands for.
    name = name if name.endswith((".accumulate", ".reduce")) else facts_of(name).meaning
    return Operation(name, (*first, *call.args), keywords, parameters)


def _method(call: ast.Call, method: ast.Attribute, parameters: tuple[str, ...]) -> Operation | None:
    name = f"ndarray.{method.attr}" if method.attr in _UNLIKE_METHODS else method.attr
    return _call(name, call, method.value, parameters=parameters)


@functools.cache
def _pattern_operation(node: ast.AST) -> Operation | None:
    if not isinstance(node, ast.Call):
        return _operator(node)
    root, *rest = ast.unparse(node.func).split(".")
    if root in MODULES and all(part.isidentifier() for part in rest):
        return _call(".".join([MODULES[root], *rest]), node)
    if isinstance(node.func, ast.Attribute):
        return _method(node, node.func, ())
    return _call("absolute" if root == "abs" else f"builtins.{root}", node)


def _is_plain_step(match: Match, node: ast.AST) -> bool:
    """To take an item of a tuple that an op returned is no op."""
    if isinstance(node, ast.Subscript) and not match.module.seen.calls(node):
        return node.value in match.ops and not match.module.seen.library_calls(node)
    return ran_plainly(match.module, node)


def ran_plainly(module: Module, node: ast.AST) -> bool:
    """Whether an op ran, and never on a subclass, a device or an object that defines its own."""
    seen = module.seen
    calls, library_calls = seen.calls(node), seen.library_calls(node)
    name = module.scopes.qualified(node.func) if isinstance(node, ast.Call) else None
    if name and not name.startswith("numpy.") and name != "builtins.abs":
        given = [array for call in library_calls for array in arrays_in(call.arguments)]
        return all(type_of(array).is_array for array in given)
    arrays = [array for call in calls for array in arrays_in([*call.arguments, call.result])]
    is_plain = all(type_of(array).is_array for array in arrays)
    is_recorded = bool(calls) and all(c.arguments for c in calls) and not library_calls
    return is_plain and is_recorded and not ran_unrecorded(module, node)


class _Matcher:
    def __init__(self, absent: Mapping[str, ast.expr]) -> None:
        self._absent = absent

    def match(self, pattern: ast.AST, node: ast.AST, match: Match) -> Iterator[Match]:
        module = match.module
        if isinstance(pattern, ast.Name) and isinstance(node, ast.expr):
            yield from self._bind(pattern.id, node, match)
        elif isinstance(node, ast.Name) and isinstance(pattern, ast.expr):
            is_op = _pattern_operation(pattern) or isinstance(pattern, ast.Subscript)
            if is_op and (assignment := sole_assignment(module, node, match.node)):
                looked = replace(match, absorbed=(*match.absorbed, assignment))
                yield from self.match(pattern, assignment.value, looked)
        elif wanted := _pattern_operation(pattern):
            found = operation(module, node)
            if found and found.name == wanted.name:
                yield from self._arguments(wanted, found, replace(match, ops=(*match.ops, node)))
        elif isinstance(pattern, ast.Attribute) and ast.unparse(pattern).startswith("np."):
            name = isinstance(node, ast.expr) and module.scopes.qualified(node)
            yield from [match] if name == "numpy" + ast.unparse(pattern)[2:] else ()
        elif isinstance(pattern, ast.Constant):
            is_new_axis = (
                isinstance(node, ast.expr) and module.scopes.qualified(node) == "numpy.newaxis"
            )
            is_equal = isinstance(node, ast.Constant) and repr(node.value) == repr(pattern.value)
            yield from [match] if is_equal or (is_new_axis and pattern.value is None) else ()
        elif type(pattern) is type(node):
            if isinstance(node, ast.Subscript | ast.AugAssign):
                match = replace(match, ops=(*match.ops, node))
            yield from self._fields(pattern, node, match)

    def _bind(self, name: str, node: ast.expr, match: Match) -> Iterator[Match]:
        if name not in match.bindings:
            yield replace(match, bindings={**match.bindings, name: node})
        elif ast.unparse(match[name]) == ast.unparse(node):
            loaded = match[name] if isinstance(getattr(node, "ctx", None), ast.Store) else node
            yield from [match] if is_pure(match.module, loaded) else ()

    def _fields(self, pattern: ast.AST, node: ast.AST, match: Match) -> Iterator[Match]:
        pairs: list[tuple[ast.AST, ast.AST]] = []
        for name, wanted in ast.iter_fields(pattern):
            found = getattr(node, name)
            if isinstance(wanted, list) and len(wanted) == len(found):
                pairs += zip(wanted, found, strict=True)
            elif isinstance(wanted, ast.AST) and found is not None:
                pairs.append((wanted, found))
            elif wanted != found:
                return
        yield from self._each(pairs, match)

    def _arguments(self, wanted: Operation, found: Operation, match: Match) -> Iterator[Match]:
        count = len(wanted.positional)
        extra = found.parameters[count : len(found.positional)]
        if len(found.positional) != count + len(extra):
            return
        given = dict(zip(extra, found.positional[count:], strict=True)) | dict(found.keywords)
        if not given.keys() <= wanted.keywords.keys():
            return
        settings: list[tuple[ast.AST, ast.AST]] = []
        for name, value in wanted.keywords.items():
            default = self._absent.get(value.id) if isinstance(value, ast.Name) else None
            if (argument := given.get(name, default)) is None:
                return
            settings.append((value, argument))
        operands = found.positional[:count]
        for order in (operands, operands[::-1]) if wanted.name in _EITHER_WAY else (operands,):
            yield from self._each([*zip(wanted.positional, order, strict=True), *settings], match)

    def _each(self, pairs: list[tuple[ast.AST, ast.AST]], match: Match) -> Iterator[Match]:
        if not pairs:
            yield match
            return
        for further in self.match(*pairs[0], match):
            yield from self._each(pairs[1:], further)
