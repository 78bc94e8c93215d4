"""Grids of coordinates, which hold each of their values many times."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import filterfalse

from ndprof.model.findings import PenaltyCause
from ndprof.rules.expressions.sizes import LARGE
from ndprof.rules.patterns import literal, operation
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.statements.formula import size
from ndprof.source.draft import Draft
from ndprof.source.effects import effects, effects_between, is_pure, leaves_alone
from ndprof.source.module import Module, is_generator, remembered
from ndprof.source.scopes import Variable
from ndprof.source.shapes import elementwise_operands

#: A grid is followed through so many calls in each other, which also ends a recursion.
_MOST_CALLS = 3


@dataclass
class Grid:
    """The arrays that one `meshgrid`, `mgrid` or `indices` gives, and where they can be thin."""

    module: Module
    maker: ast.expr
    #: The one axis along which each of the names varies.
    axes: Mapping[ast.Name, int]
    #: The reads whose formulas take in every axis, and so keep their shape.
    thin: dict[ast.Name, int] = field(default_factory=dict)
    #: The ops that then work on less than the whole grid, by the op or call here that runs them.
    ops: dict[ast.expr, set[tuple[Module, ast.expr]]] = field(default_factory=dict)
    is_all_thin: bool = True


def _find(site: Site) -> Iterator[Grid]:
    """Find a grid at the costliest op that would gain, since making it may take no time at all."""
    module, node = site
    if isinstance(node, ast.expr):
        yield from _grids_in(module, module.scopes.frame(node)).get(node, ())


@remembered
def _grids_in(module: Module, frame: ast.AST) -> dict[ast.expr, list[Grid]]:
    found: dict[ast.expr, list[Grid]] = {}
    for node in ast.walk(frame):
        match node:
            case ast.Assign([ast.Tuple(targets)], maker) if module.scopes.frame(node) is frame:
                names = [each for each in targets if isinstance(each, ast.Name)]
                axes = _axes(module, maker, len(targets)) if module.seen.ran(maker) else []
                if axes and len({each.id for each in names}) == len(targets) > 1:
                    grid = Grid(module, maker, dict(zip(names, axes, strict=True)))
                    if ops := _with_thin_reads(grid).ops:
                        found.setdefault(max(ops, key=module.seen.own_nanoseconds), []).append(grid)
    return found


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
    while stuck := list(filterfalse(_Visit(grid, module).fills_out, grid.thin)):
        grid.is_all_thin, grid.ops = False, {}
        grid.thin = {read: axis for read, axis in grid.thin.items() if read not in stuck}
    return grid


def _is_as_made(grid: Grid, read: ast.Name) -> bool:
    module = grid.module
    if module.scopes.frame(read) is not module.scopes.frame(grid.maker):
        return False
    change = effects_between(module, grid.maker, read) | effects(module, module.flow.step(read))
    change.binds = set()
    return leaves_alone(module, change, effects(module, read)) == frozenset()


@dataclass(eq=False)
class _Visit:
    """The grid's own frame, or a function of the program as one call from there reaches it."""

    grid: Grid
    module: Module
    function: ast.FunctionDef | ast.Lambda | None = None
    #: The expression for each parameter, and the call and the visit in which those stand.
    arguments: Mapping[str, ast.expr] = field(default_factory=dict)
    call: ast.Call | None = None
    caller: "_Visit | None" = None

    def __post_init__(self) -> None:
        # A value that is used twice at each step would otherwise take exponential time.
        self.fills_out, self.spanned = cache(self._fills_out), cache(self._spanned)
        self._entered = cache(self._enter)

    def _fills_out(self, node: ast.expr) -> bool:
        """Whether only elementwise ops see a value until it has the grid's shape."""
        module = self.module
        if len(self.spanned(node)) == len(self.grid.axes):
            return True
        if elementwise_operands(module, node):
            self.grid.ops.setdefault(self._outermost(node), set()).add((module, node))
        match parent := module.file.parent(node):
            case ast.expr() if node in elementwise_operands(module, parent):
                return self.fills_out(parent)
            case ast.Assign(targets=[ast.Name() as name]):
                return self._all_fill_out(name, module.flow.uses(name))
            case ast.Return() | ast.Lambda() if self.caller and self.call:
                return node in self._results and self.caller.fills_out(self.call)
            case ast.Call() | ast.keyword():
                call = parent if isinstance(parent, ast.Call) else module.file.parent(parent)
                return (inner := self._entered(call)) is not None and inner._takes_thin(node)
        return False

    def _spanned(self, node: ast.expr) -> set[int]:
        """Return the axes on which a value surely has the grid's length."""
        module, grid = self.module, self.grid
        if inner := self._entered(node):
            return set.intersection(*map(inner.spanned, inner._results))
        if not isinstance(node, ast.Name):
            return set().union(*map(self.spanned, elementwise_operands(module, node)))
        if node in grid.thin:
            return {grid.thin[node]}
        match [*module.flow.definitions(node)]:
            case [name] if name in grid.axes and not self.caller:
                return set(grid.axes.values())
            case [ast.arg(name)] if self.caller and name in self.arguments:
                return self.caller.spanned(self.arguments[name])
            case [name]:
                match module.file.parent(name):
                    case ast.Assign([target], value, lineno=lineno) if target is name:
                        return self.spanned(value) if lineno < node.lineno else set()
        return set()

    def _all_fill_out(self, binding: ast.AST, uses: Sequence[ast.Name] | None) -> bool:
        return uses is not None and all(
            self.module.flow.definitions(use) == {binding} and self.fills_out(use) for use in uses
        )

    def _takes_thin(self, argument: ast.expr) -> bool:
        assert self.function
        scopes = self.module.scopes
        names = (name for name, given in self.arguments.items() if given is argument)
        variable = Variable(self.function, next(names, ""))
        bindings = scopes.bindings(variable)
        return len(bindings) == 1 and self._all_fill_out(bindings[0], scopes.reads(variable))

    def _enter(self, call: ast.AST | None) -> "_Visit | None":
        """Return the visit of a pure function that a node calls, if that is one."""
        helper = self.module.helper(call) if isinstance(call, ast.Call) else None
        if not helper or not isinstance(call, ast.Call) or self._depth >= _MOST_CALLS:
            return None
        inner = _Visit(self.grid, *helper, call, self)
        is_plain = not is_generator(helper.function) and is_pure(self.module, call)
        return inner if is_plain and inner._results else None

    @cached_property
    def _results(self) -> list[ast.expr]:
        if isinstance(self.function, ast.Lambda):
            return [self.function.body]
        nodes = ast.walk(self.function) if self.function else ()
        returns = [each for each in nodes if isinstance(each, ast.Return)]
        is_own = all(self.module.scopes.frame(each) is self.function for each in returns)
        return [each.value for each in returns if each.value] if is_own else []

    @property
    def _depth(self) -> int:
        return self.caller._depth + 1 if self.caller else 0

    def _outermost(self, node: ast.expr) -> ast.expr:
        return self.caller._outermost(self.call) if self.caller and self.call else node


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
    ops = grid.ops | ({maker: {(module, maker)}} if grid.is_all_thin else {})
    whole = {node: module.seen.own_nanoseconds(node) for node in ops}
    thin_ns = sum(
        min(whole[node], sum(owner.seen.own_nanoseconds(op) for owner, op in inner))
        for node, inner in ops.items()
    )
    saving = 0.95 * thin_ns / max(sum(whole.values()), 1)
    yield Rewrite(draft, max(whole, key=whole.__getitem__), saving, list(ops))


_LINES = {"a": "array(n)", "b": "array(m)"}
_THROUGH_A_FUNCTION = "x, y = np.meshgrid(a, b)\nreturn field(x, y=y)"
_FIELD = "def wave(t):\n    return np.sin(2 * t)\n\ndef field(x, y):\n    {}"

SPARSE_GRID = SourceRule(
    name="sparse-grid",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A function of one coordinate is computed on a whole grid, which holds each value "
    "many times. On one row or column it is computed once for each, and broadcasts. The grid is "
    "followed into the program's own functions.",
    example=example("x, y = np.meshgrid(a, b)\nreturn np.sin(x) * np.cos(y)", **_LINES),
    pattern=_find,
    pays=lambda grid: any(size(*op) >= LARGE for ops in grid.ops.values() for op in ops),
    replacement=_thin_out,
    more_examples=[
        example("x, y = np.meshgrid(a, b)\nreturn x, x * 2, np.sin(x) * y", **_LINES),
        example("i, j = np.indices(a.shape)\nd = i - 2\nreturn d * d + j**2", a="array(n, m)"),
        example("i, j = np.mgrid[: len(a), -2:2:5j]\nreturn np.exp(i) + j", a="array(n)"),
        example(
            "x, y, z = np.meshgrid(a, b, a, indexing='ij')\nreturn x.sum(), x * y + np.sin(z)",
            **_LINES,
        ),
        example(_THROUGH_A_FUNCTION, _FIELD.format("return wave(x) * np.cos(y)"), **_LINES),
        example(_THROUGH_A_FUNCTION, "field = lambda x, y: np.sin(x) * y", **_LINES),
    ],
    traps=[
        *(
            example(_THROUGH_A_FUNCTION, _FIELD.format(body), **_LINES)
            for body in (
                "return wave(x)",
                "return wave(x) * y, wave(y)",
                "return wave(x) * y / x.size",
                "d = wave(x)\n    d += y\n    return d",
                "x = wave(x)\n    return x",
                "d = wave(x) * y\n    return d if len(y) > 2 else wave(x)",
                "if len(y) < 3:\n        return wave(x)\n    return wave(x) * y",
                "return wave(x) * y * locals()['x'].size",
            )
        ),
        example("x, y = np.meshgrid(a, b)\nx[1:] += 1\nreturn np.sin(x) * y", **_LINES),
        example("x, y = np.meshgrid(a, b)\nd = x * 2\nreturn d + y, d.sum()", **_LINES),
        example("x, y = np.meshgrid(a, b)\nd = x * 2\nd += y\nreturn d", **_LINES),
        example("x, y = np.meshgrid(a, b)\nd = x\nd[1:] = 0\nreturn np.sin(x) * y", **_LINES),
    ],
)
