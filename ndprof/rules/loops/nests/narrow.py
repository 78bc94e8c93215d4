"""Whether a count may be one of NumPy's integers that wrap around soon, as a pixel's does."""

import ast

from ndprof.model.calls import Argument
from ndprof.source.definitions import inferred_forms
from ndprof.source.module import Module, remembered
from ndprof.source.types import type_of

#: These have no room for the sum of two lengths, or none for a negative difference.
_NARROW = frozenset(
    f"numpy.{name}" for name in ("int8", "int16", "uint8", "uint16", "uint32", "uint64")
)


def may_be_narrow(module: Module, node: ast.expr, loop: ast.stmt) -> bool:
    """Where nothing shows its type, it may be if any such integer was made outside the loop."""
    if forms := inferred_forms(module, node):
        return any(map(_is_narrow, forms))
    return _is_any_made_outside(module, loop)


@remembered
def _is_any_made_outside(module: Module, loop: ast.stmt) -> bool:
    context = module.seen.context
    makers = context.rows_with([_is_narrow(call.result) for call in context.data.calls])
    own = set(module.seen.rows_in(loop))
    # To call the type itself is no op.
    is_called = any(_calls_a_narrow_type(each, each.file.tree) for each in module.project.modules())
    return is_called or any(context.tops[row] == row and row not in own for row in makers)


@remembered
def _calls_a_narrow_type(module: Module, tree: ast.AST) -> bool:
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return any(module.scopes.qualified(call.func) in _NARROW for call in calls)


def _is_narrow(form: Argument | None) -> bool:
    return form is not None and type_of(form).name in _NARROW
