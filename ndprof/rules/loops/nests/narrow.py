"""Whether a value that left no rows may compute otherwise than Python's own numbers do."""

import ast
from typing import NamedTuple

from ndprof.model.calls import Argument
from ndprof.source.definitions import inferred_forms
from ndprof.source.module import Module, remembered
from ndprof.source.provenance import may_be_scalar_of
from ndprof.source.types import type_of

#: These have no room for the sum of two lengths, or none for a negative difference.
_NARROW = frozenset(
    f"numpy.{name}" for name in ("int8", "int16", "uint8", "uint16", "uint32", "uint64")
)
#: These keep their type beside a Python number, and lose it beside an array of such numbers.
_SINGLE = frozenset(f"numpy.{name}" for name in ("float16", "float32", "complex64"))
_SHORT = _NARROW | _SINGLE | {"numpy.int32"}
#: Beside an array, these make one of objects.
_EXACT = frozenset({"decimal.Decimal", "fractions.Fraction", "mpmath.mpf"})
_OPERATORS = ("add", "sub", "mul", "truediv", "pow")


class _Search(NamedTuple):
    types: frozenset[str]
    loop: ast.stmt


def may_be_narrow(module: Module, node: ast.expr, loop: ast.stmt) -> bool:
    """Whether a count may be one of NumPy's integers that wrap around soon, as a pixel's does."""
    return _may_be(module, node, _Search(_NARROW, loop))


def may_be_short(module: Module, node: ast.expr, loop: ast.stmt) -> bool:
    """The same for any of NumPy's numbers that holds less than Python's."""
    return _may_be(module, node, _Search(_SHORT, loop))


def may_be_single(module: Module, node: ast.expr, loop: ast.stmt) -> bool:
    """The same for a float that would round a Python float to its own precision."""
    return _may_be(module, node, _Search(_SINGLE, loop))


def may_be_object(module: Module, node: ast.expr) -> bool:
    """Whether an operand may be of a class with an arithmetic of its own."""
    methods = (f"__{side}{name}__" for side in ("", "r") for name in _OPERATORS)
    has_class = any(map(module.project.defines, methods)) or _is_any_called(module, _EXACT)
    return has_class and not inferred_forms(module, node)


def _may_be(module: Module, node: ast.expr, search: _Search) -> bool:
    """Where nothing shows its type, it may be if it can come from such a number, or from anywhere.

    A trace misses what is stored under a second name, so a number that the run made counts too.
    """
    if forms := inferred_forms(module, node):
        return any(_is_of(form, search.types) for form in forms)
    if may_be_scalar_of(module, node, search.types):
        return True
    # To call the type itself is no op.
    return _is_any_called(module, search.types) or _is_any_made_outside(module, search)


@remembered
def _is_any_made_outside(module: Module, search: _Search) -> bool:
    context = module.seen.context
    makers = context.rows_with([_is_of(call.result, search.types) for call in context.data.calls])
    own = set(module.seen.rows_in(search.loop))
    return any(context.tops[row] == row and row not in own for row in makers)


@remembered
def _is_any_called(module: Module, types: frozenset[str]) -> bool:
    return any(not types.isdisjoint(_callees(m, m.file.tree)) for m in module.project.own_modules)


@remembered
def _callees(module: Module, tree: ast.AST) -> set[str | None]:
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return {module.scopes.qualified(call.func) for call in calls}


def _is_of(form: Argument | None, types: frozenset[str]) -> bool:
    return form is not None and type_of(form).name in types
