"""Loops that go backwards along an axis, and fill all that lies behind them in every pass."""

import ast
from collections.abc import Iterator
from functools import cached_property

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.patterns import literal
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.source.aliases import METADATA, holders
from ndprof.source.draft import Draft
from ndprof.source.module import Module
from ndprof.source.operands import index_items
from ndprof.source.values import is_new_array


class Fill:
    """`array[..., t + 1 :] = number`, in a loop that counts `t` down to `lowest`."""

    def __init__(
        self, module: Module, target: ast.Subscript, axis: int, loop: ast.For, lowest: int
    ) -> None:
        assert isinstance(target.value, ast.Name)
        self.module, self.target, self.axis = module, target, axis
        self.loop, self.lowest = loop, lowest
        self.variable = module.scopes.variable_of(target.value)

    @cached_property
    def tail(self) -> ast.Slice:
        tail = index_items(self.target.slice)[self.axis]
        assert isinstance(tail, ast.Slice)
        return tail

    @cached_property
    def reads(self) -> list[ast.AST]:
        """The code around each mention of the array that may see its elements."""
        file = self.module.file
        around = map(self._access, self.module.scopes.reads(self.variable))
        return [
            each
            for each in around
            if getattr(each, "attr", "") not in METADATA
            and each not in getattr(file.parent(each), "targets", ())
        ]

    def _access(self, name: ast.Name) -> ast.AST:
        """Return `name[...]` or `name.attribute`. Anywhere else, as in an index, all is read."""
        parent = self.module.file.parent(name)
        is_part = isinstance(parent, ast.Subscript | ast.Attribute) and parent.value is name
        return parent if parent and is_part else name

    def offset(self, index: ast.expr | None) -> int | None:
        """Return the `k` of `t + k`."""
        match index:
            case ast.Name() if self.module.flow.definitions(index) == {self.loop.target}:
                return 0
            case ast.BinOp(left, ast.Add() | ast.Sub() as sign, ast.Constant(int(step))):
                if self.offset(left) == 0:
                    return step if isinstance(sign, ast.Add) else -step
        return None

    def reach(self, read: ast.AST) -> int | None:
        """Return how far past the `t` of any pass so far a read can lie, if that is known."""
        if not (isinstance(read, ast.Subscript) and _has_one_item_an_axis(self.module, read)):
            return None
        index = index_items(read.slice)[self.axis]
        if type(position := literal(index)) is int:
            return position - self.lowest if position >= 0 else None
        offset = self.offset(index)
        return offset if offset is not None and self.lowest + offset >= 0 else None

    @cached_property
    def reaches(self) -> list[int | None]:
        """The reach of each read that may come after a fill."""
        return [self.reach(read) for read in self.reads if read not in self._earlier]

    @cached_property
    def _earlier(self) -> set[ast.AST]:
        block = self.module.file.block(self.loop)
        before = block[: block.index(self.loop)]
        made = (n for n, each in enumerate(before) if each is self.making)
        return {node for each in before[next(made, len(before)) :] for node in ast.walk(each)}

    @cached_property
    def making(self) -> ast.AST | None:
        bindings = self.module.scopes.bindings(self.variable)
        return self.module.file.parent(bindings[0]) if len(bindings) == 1 else None


def _find(site: Site) -> Iterator[Fill]:
    module, node = site
    match node:
        case ast.Assign([ast.Subscript(ast.Name()) as target], value):
            if not (_has_one_item_an_axis(module, target) and module.seen.is_number(value)):
                return
            for axis, item in enumerate(index_items(target.slice)):
                if isinstance(item, ast.Slice) and item.upper is item.step is None:
                    loops = _countdowns(module, node)
                    fills = (Fill(module, target, axis, *each) for each in loops)
                    yield from (each for each in fills if each.offset(item.lower) is not None)


def _countdowns(module: Module, node: ast.AST) -> Iterator[tuple[ast.For, int]]:
    """Yield each loop around a node that counts down, and the lowest value that it can reach."""
    for loop in module.file.ancestors(node):
        match loop:
            case ast.For(ast.Name(), ast.Call(function, [_, stop, step], [])):
                end, stride = literal(stop), literal(step)
                is_range = module.scopes.qualified(function) == "builtins.range"
                if is_range and type(end) is int and type(stride) is int and stride < 0:
                    yield loop, end + 1


def _has_one_item_an_axis(module: Module, indexing: ast.Subscript) -> bool:
    array, items = module.seen.type(indexing.value), index_items(indexing.slice)
    types = [module.seen.type(item) for item in items if not isinstance(item, ast.Slice)]
    are_plain = all(t and (t.kind in ("i", "u") or (t.kind, t.ndim) == ("b", 1)) for t in types)
    return bool(array and array.is_array and array.ndim == len(items)) and are_plain


def _is_private(fill: Fill) -> bool:
    module, making = fill.module, fill.making
    return (
        isinstance(making, ast.Assign)
        and len(making.targets) == 1
        and is_new_array(module, making.value)
        and making in module.file.block(fill.loop)
        and making.lineno < fill.loop.lineno
        and module.flow.reads_after(fill.loop, fill.variable.name) is not None
        and all(_is_fleeting(module, read, fill.variable.scope) for read in fill.reads)
    )


def _is_fleeting(module: Module, read: ast.AST, scope: ast.AST) -> bool:
    """Whether it runs where it stands, and leaves no view behind."""
    if not isinstance(read, ast.Subscript) or module.scopes.scope(read) is not scope:
        return False
    return isinstance(read.ctx, ast.Store) or holders(module, read) == [read]


def _narrow(fill: Fill) -> Iterator[Rewrite]:
    module, lower = fill.module, fill.tail.lower
    assert lower is not None
    start = fill.offset(lower) or 0
    end = max((each for each in fill.reaches if each is not None), default=start) + 1
    if fill.lowest + start < 0 or end <= start:
        return
    draft, counter = Draft(module, fill.target), ast.unparse(fill.loop.target)
    upper = f"{counter} + {end}".replace("+ -", "- ").removesuffix(" + 0")
    gap = " " if " :" in draft.text(fill.tail) else ""
    draft.replace(fill.tail, f"{draft.text(lower)}{gap}:{gap}{upper}")
    readers = (module.file.statement(read) for read in fill.reads)
    yield Rewrite(
        draft,
        fill.target,
        saving=0.95,
        affected=[fill.target],
        advice=f"Every pass fills `{fill.variable.name}` to its end, but from then on nothing "
        f"reads it at `{upper}` or beyond. Fill only what is read.",
        spanned=[fill.loop, *(each for each in readers if each.lineno > fill.loop.lineno)],
    )


_INDUCTION = """
values = a * 1.0
{before}
for t in range(a.shape[1] - 2, 0, -1):
    stops = a[:, t] > values[:, t + 1]
    values[stops, t + 1 :] = 0
    values[:, t] += values[:, t + 1] / 2
return {result}
"""
_WIDE = {"a": "array(n, m + 5)"}

UNREAD_TAIL = SourceRule(
    name="unread-tail",
    cause=PenaltyCause.UNUSED_RESULT,
    explanation="A loop goes backwards along an axis and fills all that lies behind it in every "
    "pass, which takes quadratic time. Later code reads only the nearest entries, so only those "
    "need filling.",
    example=example(_INDUCTION.format(before="", result="values[:, 2].sum()"), **_WIDE),
    pattern=_find,
    conditions=[
        where(
            "the array is made just before the loop, and has no other name and no lasting view",
            _is_private,
            example(_INDUCTION.format(before="last = values[:, -1]", result="last"), **_WIDE),
        ),
        where(
            "each later read is at a fixed position, or at a fixed distance from the counter",
            lambda fill: None not in fill.reaches,
            example(_INDUCTION.format(before="", result="values[:, -1].sum()"), **_WIDE),
        ),
    ],
    replacement=_narrow,
    more_examples=[
        example(_INDUCTION.format(before="", result="values[:, 4].sum()"), **_WIDE),
        example(
            """
            best = a + 1
            total = 0
            for k in range(len(a) - 3, -1, -2):
                if a[k] > 1:
                    best[k:] = k
                total += best[k + 2]
            return total
            """,
            a="array(n + 5)",
        ),
    ],
    traps=[
        example(_INDUCTION.format(before="", result="values"), **_WIDE),
        example(_INDUCTION.format(before="", result="values[0].sum()"), **_WIDE),
        example(_INDUCTION.format(before="", result="values[:, 1:].sum()"), **_WIDE),
        example(_INDUCTION.format(before="", result="locals()['values']"), **_WIDE),
        example(
            _INDUCTION.format(before="see = lambda: values[:, 4] + 0", result="see()"), **_WIDE
        ),
        example(
            """
            alive = a > 0
            for k in range(len(a) - 2, -1, -1):
                alive[k:] = k % 2
                a[k] += alive[k]
            a[alive] = 0
            """,
            a="array(n + 5)",
        ),
        example(
            """
            best = a + 1
            total = 0
            for _ in range(2):
                for k in range(len(a) - 1, -1, -1):
                    total += best[k]
                    best[k:] = k
            return total
            """,
            a="array(n + 5)",
        ),
        example(
            """
            best = a + 1
            total = 0
            for k in range(len(a) - 2, -1, -1):
                best[k:] = k
                total += best[k - 1] + best[k]
            return total
            """,
            a="array(n + 5)",
        ),
    ],
)
