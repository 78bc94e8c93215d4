"""Where a program would notice a change of rounding, or a floating-point warning that is lost."""

import ast
import re

from ndprof.ops.table import OpClass, facts_of
from ndprof.source.module import Module, remembered
from ndprof.source.shapes import elementwise_operands

#: A value that is a hair below a whole number or an edge gives another result in these.
_CUTS = frozenset(
    {"ceil", "digitize", "equal", "fix", "floor", "floor_divide", "not_equal", "remainder"}
    | {"around", "rint", "round", "searchsorted", "trunc"}
)
_INTEGER = r"builtins\.int|numpy\.u?int(\d*|_|p|c)"
_MOVING = (OpClass.COPY, OpClass.INDEXING, OpClass.VIEW)
#: The functions that turn warnings into errors, and the setting with which they do.
_RAISING = {"numpy.errstate": "raise", "numpy.seterr": "raise"} | {
    f"warnings.{name}": "error" for name in ("filterwarnings", "simplefilter")
}


def is_cut(module: Module, node: ast.expr) -> bool:
    """Whether a value goes on, through elementwise ops and names, to be made whole or binned."""
    pending, visited = [node], {node}
    while pending:
        value = pending.pop()
        reader = module.file.parent(value) or value
        outer = module.file.parent(reader)
        if isinstance(outer, ast.Call) and outer.func is reader:  # the object of a method
            reader = outer
        if _cuts(module, reader):
            return True
        onward: list[ast.expr] = []
        if isinstance(reader, ast.Assign):
            names = (each for each in reader.targets if isinstance(each, ast.Name))
            onward += (use for name in names for use in module.flow.uses(name) or ())
        elif isinstance(reader, ast.expr) and _passes_on(module, reader):
            onward.append(reader)
        pending += set(onward) - visited
        visited.update(onward)
    return False


def _cuts(module: Module, node: ast.AST) -> bool:
    seen = module.seen
    if isinstance(node, ast.Assign):
        arrays = (each.value for each in node.targets if isinstance(each, ast.Subscript))
        return any(each.kind in "iu" for array in arrays for each in seen.types(array))
    names = {call.op.name for call in seen.calls(node)}
    if isinstance(node, ast.Call) and re.fullmatch(
        _INTEGER, module.scopes.qualified(node.func) or ""
    ):
        return True
    is_cast = isinstance(node, ast.expr) and any(each.kind in "iu" for each in seen.types(node))
    return not names.isdisjoint(_CUTS) or (is_cast and _passes_on(module, node))


def _passes_on(module: Module, node: ast.AST) -> bool:
    """Whether each element of the result comes from one element of an operand."""
    names = {call.op.name for call in module.seen.calls(node)}
    moves = names and all(facts_of(name).op_class in _MOVING or name == "clip" for name in names)
    return bool(moves or elementwise_operands(module, node))


def raises_on_warnings(module: Module) -> bool:
    """Whether the program makes an overflow, a division by zero or the like an error."""
    return any(_sets_raising(each, each.file.tree) for each in module.project.modules())


@remembered
def _sets_raising(module: Module, tree: ast.AST) -> bool:
    for call in (each for each in ast.walk(tree) if isinstance(each, ast.Call)):
        if setting := _RAISING.get(module.scopes.qualified(call.func) or ""):
            given = [*call.args, *(keyword.value for keyword in call.keywords)]
            if any(isinstance(each, ast.Constant) and each.value == setting for each in given):
                return True
    return False
