"""Where a program would notice a change of rounding, or a floating-point warning that is lost."""

import ast

from ndprof.source.module import Module, remembered
from ndprof.source.shapes import elementwise_operands

#: A value that is a hair below a whole number or an edge gives another result in these.
_CUTS = frozenset(
    {"ceil", "digitize", "equal", "fix", "floor", "floor_divide", "not_equal", "remainder"}
    | {"around", "rint", "round", "searchsorted", "trunc"}
)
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
        if isinstance(reader, ast.Attribute):  # the object of a method
            reader = module.file.parent(reader) or reader
        if _cuts(module, reader):
            return True
        onward: list[ast.expr] = []
        if isinstance(reader, ast.Assign):
            names = (each for each in reader.targets if isinstance(each, ast.Name))
            onward += (use for name in names for use in module.flow.uses(name) or ())
        elif isinstance(reader, ast.expr) and elementwise_operands(module, reader):
            onward.append(reader)
        pending += set(onward) - visited
        visited.update(onward)
    return False


def _cuts(module: Module, node: ast.AST) -> bool:
    names = {call.op.name for call in module.seen.calls(node)}
    if "astype" in names and isinstance(node, ast.expr):
        return any(each.kind in "iu" for each in module.seen.types(node))
    return not names.isdisjoint(_CUTS)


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
