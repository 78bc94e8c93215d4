"""Updates of a selection that is mostly empty, as of the particles that have hit a wall."""

import ast
import textwrap
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.patterns import operation, ran_plainly
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.source.draft import Draft
from ndprof.source.effects import is_pure
from ndprof.source.failures import may_fail
from ndprof.source.iterators import reads_no_iterator
from ndprof.source.module import Module
from ndprof.source.operands import index_items

#: The test takes about as long as this share of such updates.
_TEST_SHARE = 0.3


class Updates(NamedTuple):
    """Neighbouring statements that store through one index."""

    module: Module
    selection: ast.Name
    #: The template that tells whether `index` selects anything.
    test: str
    statements: list[ast.Assign | ast.AugAssign]

    @property
    def empty_share(self) -> float:
        """The share of the reads through that index which gave nothing."""
        seen = self.module.seen
        nodes = (node for statement in self.statements for node in ast.walk(statement))
        rows = [
            row for node in nodes if _goes_through(node, self.selection) for row in seen.rows(node)
        ]
        sizes = [
            (getattr(seen.context.call(row).result, "size", 1), seen.context.data.rows[row].count)
            for row in rows
            if seen.context.call(row).op.name == "getitem"
        ]
        return sum(count for size, count in sizes if not size) / max(sum(n for _, n in sizes), 1)


def _find(site: Site) -> Iterator[Updates]:
    """Find a run of such statements at its first."""
    module, node = site
    if not (isinstance(node, ast.stmt) and (target := _target(module, node))):
        return
    block = module.file.block(node)
    position = block.index(node)
    for index in (each for each in index_items(target.slice) if isinstance(each, ast.Name)):

        def stores(statement: ast.stmt, index: ast.Name = index) -> bool:
            return _goes_through(_target(module, statement), index)

        if (test := _test_of(module, index)) and not (position and stores(block[position - 1])):
            run = takewhile(stores, block[position:])
            updates = [each for each in run if isinstance(each, ast.Assign | ast.AugAssign)]
            if not _is_tested(module, node, index):
                yield Updates(module, index, test, updates)


def _target(module: Module, statement: ast.stmt) -> ast.Subscript | None:
    match statement:
        case ast.Assign([ast.Subscript() as target]) | ast.AugAssign(ast.Subscript() as target):
            is_plain = module.seen.arrays(target.value) and ran_plainly(module, target)
            return target if is_plain else None
    return None


def _goes_through(node: ast.AST | None, index: ast.Name) -> bool:
    items = index_items(node.slice) if isinstance(node, ast.Subscript) else ()
    return any(getattr(item, "id", None) == index.id for item in items)


def _test_of(module: Module, index: ast.Name) -> str:
    if (kind := module.seen.type(index)) and kind.is_array:
        return "index.any()" if kind.kind == "b" else "index.size"
    assignments = map(module.file.parent, module.flow.definitions(index))
    made = [operation(module, getattr(each, "value", index)) for each in assignments]
    lists_hits = (op and op.name in ("nonzero", "where") and len(op.positional) == 1 for op in made)
    return "index[0].size" if made and all(lists_hits) else ""


def _is_tested(module: Module, statement: ast.stmt, index: ast.Name) -> bool:
    parent = module.file.parent(statement)
    tested = ast.walk(parent.test) if isinstance(parent, ast.If) else ()
    return any(getattr(each, "id", None) == index.id for each in tested)


def _only_store(found: Updates) -> bool:
    module = found.module
    targets = filter(None, (_target(module, each) for each in found.statements))
    parts = [part for target in targets for part in (target.value, target.slice)]
    return all(
        is_pure(module, part) and reads_no_iterator(module, part) and not may_fail(module, part)
        for part in (*parts, *(each.value for each in found.statements))
    )


def _skip(found: Updates) -> Iterator[Rewrite]:
    module, first = found.module, found.statements[0]
    draft = Draft(module, first)
    body = textwrap.indent(draft.lines_with(found.statements, {}), "    ")
    test = draft.fill(found.test, {"index": found.selection})
    draft.replace_statements(found.statements, f"if {test}:\n{body}")
    yield Rewrite(
        draft,
        max(found.statements, key=module.seen.nanoseconds),
        saving=max(found.empty_share - _TEST_SHARE, 0),
        affected=[node for each in found.statements for node in ast.walk(each)],
        advice=f"`{found.selection.id}` mostly selects nothing, and each update still takes its "
        "time. Test for that first.",
    )


_BODIES = {"x": "array(n)", "v": "array(n)"}

EMPTY_UPDATE = SourceRule(
    name="empty-update",
    cause=PenaltyCause.TINY_OPS,
    explanation="Statements update a selection that is mostly empty, such as the particles that "
    "have hit a wall. One test skips them all.",
    example=example("out = x > 2\nx[out] = 4 - x[out]\nv[out] *= -1", **_BODIES),
    pattern=_find,
    conditions=[
        where(
            "they do nothing else, and cannot raise",
            _only_store,
            example("out = x > 99\nx[out] += np.random.rand()\nreturn np.random.rand()", **_BODIES),
        )
    ],
    pays=lambda found: found.empty_share >= 0.5,
    replacement=_skip,
    more_examples=[
        example("out = np.where(x[:, 0] > 2)\nx[out, 0] *= -1", x="array(n, m)"),
        example("out = np.flatnonzero(x > 2)\nx[out] -= v[out]", **_BODIES),
    ],
    traps=[
        example("out = x > 99\nx[out] += 1 / (len(x) - 3)", **_BODIES),
        example("first, second = np.where(x > 2)\nx[first] *= 2", x="array(n, m)"),
        example("out = x > 99\nx[out] += v.max()", x="array(n)", v="array(m)"),
    ],
)
