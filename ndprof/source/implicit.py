"""The program's own functions that can run where the source shows no call of them."""

import ast
from collections.abc import Iterator

from ndprof.source.aliases import origins
from ndprof.source.module import Module, is_generator, remembered
from ndprof.source.presence import is_always_found

Definition = tuple[Module, ast.FunctionDef]

#: The special method behind each operator, without its underscores.
_METHODS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
}
_BY_CONTEXT = {ast.Load: "get", ast.Store: "set", ast.Del: "del"}
_CONVERSIONS = ("abs", "bool", "complex", "float", "int", "len", "round")
_STEPS = ("__iter__", "__next__", "__getitem__")
#: Their results call a function at each step.
_LAZY = ("builtins.filter", "builtins.iter", "builtins.map", "itertools.")


def implicit_functions(module: Module, node: ast.AST) -> list[Definition]:
    """Return the special methods, properties and generators that may run for a node."""
    project = module.project
    match node:
        case ast.BinOp(left, op, right) | ast.AugAssign(left, op, right):
            names = [f"__{side}{_METHODS[type(op)]}__" for side in ("", "r", "i")]
            objects = [left, right]
        case ast.UnaryOp(op, operand) if type(op) in _METHODS:
            names, objects = [f"__{_METHODS[type(op)]}__"], [operand]
        case ast.Subscript(value, _, context):
            names, objects = [f"__{_BY_CONTEXT[type(context)]}item__"], [value]
        case ast.Attribute(value, name, context):
            hook, objects = f"__{_BY_CONTEXT[type(context)]}attr__", [value]
            may_look_up = hook == "__getattr__" and project.defines(hook)
            names = [] if may_look_up and is_always_found(module, node) else [hook]
            names += [name] if project.is_property(name) else []
        case ast.Call(ast.Name(name), [given]) if name in _CONVERSIONS:
            names, objects = [f"__{name}__"], [given]
        case ast.For(iter=items) | ast.comprehension(iter=items):
            steps = [each for name in _STEPS for each in project.methods(name)]
            found = [*steps, *project.generators]
            return found if found and _may_be_lazy(module, items) else []
        case _:
            return []
    found = [each for name in names for each in project.methods(name)]
    return found if found and not all(_is_plain(module, each) for each in objects) else []


def deferred_code(module: Module, items: ast.expr) -> Iterator[tuple[Module, ast.expr]]:
    """Yield the generator expressions and the calls whose work is done at each step of a loop."""
    if _is_plain(module, items):
        return
    for maker, node, _ in origins(module, items):
        if maker and isinstance(node, ast.GeneratorExp):
            yield maker, node
        elif maker and isinstance(node, ast.Call):
            helper, name = maker.helper(node), maker.scopes.qualified(node.func) or ""
            if name.startswith(_LAZY) or (helper and is_generator(helper.function)):
                yield maker, node


def _is_plain(module: Module, node: ast.expr) -> bool:
    seen = module.seen
    return bool(seen.is_number(node) or seen.arrays(node) or module.scopes.is_constant(node))


@remembered
def _may_be_lazy(module: Module, items: ast.expr) -> bool:
    """Whether it can be anything but an array, a range, or a container that is written out."""
    if module.seen.arrays(items):
        return False
    if isinstance(items, ast.Call):
        name = module.scopes.qualified(items.func) or ""
        if name in ("builtins.enumerate", "builtins.reversed", "builtins.zip"):
            return any(_may_be_lazy(module, each) for each in items.args)
        if name.startswith(("builtins.", "numpy.")):
            return False
    return not all(
        origin.is_new and not isinstance(origin.node, ast.Call) for origin in origins(module, items)
    )
