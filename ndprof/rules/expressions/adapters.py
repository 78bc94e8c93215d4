"""Classes that wrap an array, and that NumPy can only read one element at a time."""

import ast
from collections.abc import Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.rules.patterns import Match
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.templates import hinted
from ndprof.source.behaviour import behaviour
from ndprof.source.module import Module

#: With any other special method, NumPy or an operator may treat the object as more than a sequence.
_SEQUENCE_METHODS = {"__getitem__", "__init__", "__len__", "__repr__", "__setitem__", "__str__"}


def _returned(method: ast.FunctionDef | None) -> ast.expr | None:
    """Return the value of a method that consists of one `return`."""
    if method is None or method.decorator_list:
        return None
    first = (
        method.body[-1] if ast.get_docstring(method) and len(method.body) == 2 else method.body[0]
    )
    return first.value if isinstance(first, ast.Return) else None


def _wrapped_attribute(module: Module, owner: ast.ClassDef, op_name: str) -> str:
    """Return the attribute to whose array a class passes its length and every index, if any."""
    methods = {each.name: each for each in owner.body if isinstance(each, ast.FunctionDef)}
    special = {name for name in methods if name.startswith("__")}
    if owner.bases or owner.keywords or not special <= _SEQUENCE_METHODS or op_name in methods:
        return ""
    match _returned(methods.get("__getitem__")), _returned(methods.get("__len__")):
        case ast.Subscript(value=ast.Attribute(attr=name) as array) as item, ast.expr() as count:
            this, *index = (each.arg for each in methods["__getitem__"].args.args)
            is_passed = [ast.unparse(item)] == [f"{this}.{name}[{each}]" for each in index]
            is_counted = ast.unparse(count) in (f"len({this}.{name})", f"{this}.{name}.shape[0]")
            arrays = module.seen.arrays(array)
            # An empty sequence is read as a vector of float64, which a store does not show.
            is_numeric = bool(arrays) and all(
                each.dtype[1] in "biuf"
                if op_name == "setitem"
                else (each.dtype, len(each.shape)) == ("<f8", 1)
                for each in arrays
            )
            return name if is_passed and is_counted and is_numeric and name[:2] != "__" else ""
    return ""


def _operands(module: Module, node: ast.AST) -> list[ast.expr]:
    """Return the operands that an op only reads, and that its result cannot be a view of."""
    parent = module.file.parent(node)
    if isinstance(node, ast.Subscript) and isinstance(parent, ast.Assign):
        return [parent.value] if parent.targets == [node] else []
    if isinstance(node, ast.Call) and module.scopes.qualified(node.func):
        does = behaviour(module, node)
        return [each for each in node.args if each not in (*does.viewed, *does.mutated)]
    return [node.left, node.right] if isinstance(node, ast.BinOp) else []


def _wrapped_operands(site: Site) -> Iterator[tuple[Match, str]]:
    module, node = site
    calls = module.seen.calls(node)
    for operand in _operands(module, node) if calls else ():
        found = module.seen.type(operand)
        if found is None or found.dtype:
            continue
        classes = [
            (each, owner)
            for each in module.project.modules()
            for owner in each.file.tree.body
            if isinstance(owner, ast.ClassDef) and owner.name == found.name
        ]
        if len(classes) == 1 and (name := _wrapped_attribute(*classes[0], calls[0].op.name)):
            assert isinstance(node, ast.expr)
            yield Match(module, node, "", {"wrapper": operand}, (node,)), name


def _unwrapped(found: tuple[Match, str]) -> Iterator[Rewrite]:
    match, name = found
    rewrite = hinted(match, "", saving=0.97)
    draft = rewrite.draft
    draft.replace(match["wrapper"], draft.fill(f"wrapper.{name}", match.bindings))
    yield rewrite


_SERIES = """
class Series:
    def __init__(self, samples):
        self.samples = samples

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        return self.samples[index]
"""

WRAPPER_READ_AS_SEQUENCE = SourceRule(
    name="wrapper-read-as-sequence",
    cause=PenaltyCause.SCALAR_ACCESS,
    explanation="NumPy is handed an object that wraps an array, and reads it one element at a "
    "time. Hand it the array, or give the class an `__array__` method.",
    example=example(
        "series = Series(a)\nout[:] = series", _SERIES, a="array(n)", out="np.empty(n)"
    ),
    pattern=_wrapped_operands,
    replacement=_unwrapped,
    more_examples=[example("return np.mean(Series(a)), a * Series(a)", _SERIES, a="array(n)")],
    traps=[
        example("return np.asarray(Series(a))", _SERIES, a="array(n)"),
        example(
            "return np.sum(Series(a))", _SERIES.replace("[index]", "[index] * 2"), a="array(n)"
        ),
    ],
)
