"""Grids of coordinates, which hold each of their values many times."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ndprof.model.findings import PenaltyCause
from ndprof.rules.expressions.sizes import LARGE
from ndprof.rules.patterns import literal, operation
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.statements.formula import size
from ndprof.source.draft import Draft
from ndprof.source.effects import effects, effects_between, leaves_alone
from ndprof.source.module import Module
from ndprof.source.shapes import elementwise_operands


@dataclass
class Grid:
    """The arrays that one `meshgrid`, `mgrid` or `indices` gives, and where they can be thin."""

    module: Module
    maker: ast.expr
    #: The one axis along which each of the names varies.
    axes: Mapping[ast.Name, int]
    #: The reads whose formulas take in every axis, and so keep their shape.
    thin: dict[ast.Name, int] = field(default_factory=dict)
    #: The ops that then work on less than the whole grid.
    ops: set[ast.expr] = field(default_factory=set)
    is_all_thin: bool = True


def _find(site: Site) -> Iterator[Grid]:
    module, node = site
    match node:
        case ast.Assign(targets=[ast.Tuple(elts=targets)], value=maker):
            names = [each for each in targets if isinstance(each, ast.Name)]
            axes = _axes(module, maker, len(targets))
            if axes and len({each.id for each in names}) == len(targets) > 1:
                grid = _with_thin_reads(Grid(module, maker, dict(zip(names, axes, strict=True))))
                yield from [grid] if grid.ops else ()


def _axes(module: Module, maker: ast.expr, count: int) -> list[int]:
    """Return the axis along which each result varies, if the expression makes a dense grid."""
    axes = list(range(count))
    if isinstance(maker, ast.Subscript):
        return axes if module.scopes.qualified(maker.value) == "numpy.mgrid" else []
    found = operation(module, maker)
    if not found or found.name not in ("indices", "meshgrid") or {*found.keywords} - {"indexing"}:
        return []
    if len(found.positional) != (count if found.name == "meshgrid" else 1):
        return []
    default = ast.Constant("xy" if found.name == "meshgrid" else "ij")
    indexing = literal(found.keywords.get("indexing", default))
    return {"ij": axes, "xy": [1, 0, *axes[2:]]}.get(str(indexing), [])


def _with_thin_reads(grid: Grid) -> Grid:
    """Thin out all reads, and take back those on the way to a formula that would stay thin."""
    module = grid.module
    for name, axis in grid.axes.items():
        uses = module.flow.uses(name)
        grid.is_all_thin &= uses is not None
        for read in module.scopes.reads(module.scopes.variable_of(name)):
            if module.flow.definitions(read) == {name} and _is_as_made(grid, read):
                grid.thin[read] = axis
            elif uses is None or read in uses:
                grid.is_all_thin = False
    while stuck := [read for read in grid.thin if not _fills_out(grid, read, grid.ops)]:
        grid.is_all_thin, grid.ops = False, set()
        grid.thin = {read: axis for read, axis in grid.thin.items() if read not in stuck}
    return grid


def _is_as_made(grid: Grid, read: ast.Name) -> bool:
    module = grid.module
    if module.scopes.frame(read) is not module.scopes.frame(grid.maker):
        return False
    change = effects_between(module, grid.maker, read) | effects(module, module.flow.step(read))
    change.binds = set()
    return leaves_alone(module, change, effects(module, read)) == frozenset()


def _fills_out(grid: Grid, node: ast.expr, ops: set[ast.expr]) -> bool:
    """Whether only elementwise ops see a value until it has the grid's shape. Those go in `ops`."""
    module = grid.module
    if len(_spanned(grid, node)) == len(grid.axes):
        return True
    ops.update(() if isinstance(node, ast.Name) else [node])
    match parent := module.file.parent(node):
        case ast.expr() if node in elementwise_operands(module, parent):
            return _fills_out(grid, parent, ops)
        case ast.Assign(targets=[ast.Name() as name]):
            uses = module.flow.uses(name)
            return uses is not None and all(
                module.flow.definitions(use) == {name} and _fills_out(grid, use, ops)
                for use in uses
            )
    return False


def _spanned(grid: Grid, node: ast.expr) -> set[int]:
    """Return the axes on which a value surely has the grid's length."""
    module = grid.module
    if not isinstance(node, ast.Name):
        return {
            axis for each in elementwise_operands(module, node) for axis in _spanned(grid, each)
        }
    if node in grid.thin:
        return {grid.thin[node]}
    match [*module.flow.definitions(node)]:
        case [name] if name in grid.axes:
            return set(grid.axes.values())
        case [name]:
            match module.file.parent(name):
                case ast.Assign(value=value, lineno=lineno) if lineno < node.lineno:
                    return _spanned(grid, value)
    return set()


def _thin_out(grid: Grid) -> Iterator[Rewrite]:
    module, maker = grid.module, grid.maker
    draft = Draft(module, maker)
    if not grid.is_all_thin:
        for read, axis in grid.thin.items():
            index = ", ".join(":" if each == axis else ":1" for each in range(len(grid.axes)))
            draft.replace(read, f"{read.id}[{index.removesuffix(', :')}]")
    elif isinstance(maker, ast.Call):
        draft.replace(maker, draft.with_keyword(maker, "sparse=True"))
    elif isinstance(maker, ast.Subscript):
        draft.replace(maker.value, draft.fill("np.ogrid"))
    affected = [*grid.ops, *([maker] if grid.is_all_thin else [])]
    yield Rewrite(draft, max(affected, key=module.seen.own_nanoseconds), 0.95, affected)


_LINES = {"a": "array(n)", "b": "array(m)"}

SPARSE_GRID = SourceRule(
    name="sparse-grid",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A function of one coordinate is computed on a whole grid, which holds each value "
    "many times. On one row or column it is computed once for each, and broadcasts.",
    example=example("x, y = np.meshgrid(a, b)\nreturn np.sin(x) * np.cos(y)", **_LINES),
    pattern=_find,
    pays=lambda grid: any(size(grid.module, read) >= LARGE for read in grid.thin),
    replacement=_thin_out,
    more_examples=[
        example("x, y = np.meshgrid(a, b)\nreturn x, x * 2, np.sin(x) * y", **_LINES),
        example("i, j = np.indices(a.shape)\nd = i - 2\nreturn d * d + j**2", a="array(n, m)"),
        example("i, j = np.mgrid[: len(a), -2:2:5j]\nreturn np.exp(i) + j", a="array(n)"),
        example(
            "x, y, z = np.meshgrid(a, b, a, indexing='ij')\nreturn x.sum(), x * y + np.sin(z)",
            **_LINES,
        ),
    ],
    traps=[
        example("x, y = np.meshgrid(a, b)\nx[1:] += 1\nreturn np.sin(x) * y", **_LINES),
        example("x, y = np.meshgrid(a, b)\nd = x * 2\nreturn d + y, d.sum()", **_LINES),
        example("x, y = np.meshgrid(a, b)\nd = x * 2\nd += y\nreturn d", **_LINES),
        example("x, y = np.meshgrid(a, b)\nd = x\nd[1:] = 0\nreturn np.sin(x) * y", **_LINES),
    ],
)
