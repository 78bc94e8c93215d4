"""Several statements that pass large arrays on, and can go through them a few rows at a time."""

import ast
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ndprof.model.findings import PenaltyCause
from ndprof.ops.layout import is_packed
from ndprof.rules.expressions.spelling import reduced_axes
from ndprof.rules.naming import names_for
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.statements.blocks import BLOCK_ELEMENTS, COMBINING, LEAST_BYTES, REDUCTION
from ndprof.rules.statements.row_work import Lengths, NotByRowsError, RowWork
from ndprof.source.draft import Draft
from ndprof.source.effects import is_pure
from ndprof.source.module import Module
from ndprof.source.shapes import elementwise_operands
from ndprof.source.temporaries import runs_first
from ndprof.source.values import is_new_array

#: A longer run of statements is cut, which keeps the search of a long function linear.
_MOST_STATEMENTS = 24
#: To join the blocks of a result takes about as long as blocks save on this many ops of its size.
_OPS_PER_JOIN = 3
_ROWS_OF = '''
def _rows_of(a, rows):
    """A single row is broadcast, so it serves every block."""
    return a if len(a) == 1 else a[rows]
'''


class Part(NamedTuple):
    """A value that is computed for each block, and is needed whole after them."""

    node: ast.expr
    lengths: Lengths
    #: The function that makes the whole of a list of blocks, as `np.sum(blocks, axis=0)`.
    join: str = "np.concatenate(blocks)"


class Blocks(NamedTuple):
    work: RowWork
    #: The variables that are read afterwards.
    results: dict[str, Part]
    #: The statement that follows, and what blocks compute of it.
    reader: ast.stmt | None
    parts: list[Part]

    @property
    def ops(self) -> list[ast.expr]:
        roots: list[ast.AST] = [*self.work.statements, *(part.node for part in self.parts)]
        nodes = (node for root in roots for node in ast.walk(root) if isinstance(node, ast.expr))
        return [node for node in nodes if self.work.module.seen.rows(node)]

    @property
    def worth(self) -> int:
        """How many passes over a large array it keeps in the cache, less those that it adds."""
        joined = sum(
            self.work.is_large(part.node) for part in [*self.results.values(), *self.parts]
        )
        return sum(map(self.work.is_large, self.ops)) - _OPS_PER_JOIN * joined

    @property
    def is_sound(self) -> bool:
        """A value that lacks the rows of an input could have one row where others have many."""
        parts = [*self.results.values(), *self.parts]
        needed = [*(part.lengths for part in parts), *(each for _, each in self.work.diagonals)]
        arrays = (array for part in parts for array in self.work.module.seen.arrays(part.node))
        is_whole = all(each == {*self.work.inputs.values()} for each in needed)
        return bool(parts) and is_whole and all(is_packed(array, "C") for array in arrays)


def _find(site: Site) -> Iterator[RowWork]:
    module, node = site
    if isinstance(node, ast.stmt) and not isinstance(module.scopes.frame(node), ast.ClassDef):
        yield from filter(None, [_started_at(module, node)])


def _pays(work: RowWork) -> bool:
    has_short_rows = work.seed.size <= 8 * BLOCK_ELEMENTS * work.seed.shape[0]
    return work.seed.nbytes >= LEAST_BYTES // 2 and has_short_rows


def _best_blocks(work: RowWork) -> Iterator[Blocks]:
    """Yield the best place to end, unless the statement before starts a longer run."""
    module, (node,) = work.module, work.statements
    block = module.file.block(node)
    position = block.index(node)
    if position and (earlier := _started_at(module, block[position - 1])):
        with suppress(NotByRowsError):
            earlier.add(node)
            return
    found = []
    for statement in [*block[position + 1 : position + _MOST_STATEMENTS], None]:
        found.append(_ending(work.copy(), None))
        if statement is None:
            break
        with suppress(NotByRowsError):
            found.append(_ending(work.copy(), statement))
        try:
            work.add(statement)
        except NotByRowsError:
            break
    sound = [each for each in found if each.is_sound and (each.reader or each.work.statements[1:])]
    gaining = (each for each in sound if each.worth > 1)
    yield from sorted(gaining, key=lambda each: (each.worth, not each.reader))[-1:]


def _started_at(module: Module, statement: ast.stmt) -> RowWork | None:
    if isinstance(statement, ast.Assign):
        ops = (each for each in ast.walk(statement.value) if elementwise_operands(module, each))
        arrays = (a for op in ops if isinstance(op, ast.expr) for a in module.seen.arrays(op))
        if seed := max(arrays, key=lambda array: array.size, default=None):
            with suppress(NotByRowsError):
                (work := RowWork(module, seed)).add(statement)
                return work
    return None


def _ending(work: RowWork, reader: ast.stmt | None) -> Blocks:
    """Return the blocks that end with these statements, or within the next."""
    module = work.module
    parts, wanted = [], set[str]()
    if reader:
        value = getattr(reader, "value", None)
        if not (isinstance(reader, ast.Assign | ast.AugAssign | ast.Return) and value):
            raise NotByRowsError
        parts = list(_parts_of(work, value))
        if not (parts and is_pure(module, value)):
            raise NotByRowsError
        inside = {node for part in parts for node in ast.walk(part.node)}
        wanted = {n.id for n in ast.walk(reader) if isinstance(n, ast.Name) and n not in inside}
    last = reader or work.statements[-1]
    results = {
        name: Part(*made)
        for name, made in work.names.items()
        if name in wanted or module.flow.is_live_after(last, name)
    }
    return Blocks(work, results, reader, parts)


def _parts_of(work: RowWork, node: ast.expr) -> Iterator[Part]:
    """Yield the largest expressions that blocks can compute."""
    module = work.module
    if not runs_first(module, node) or not any(
        getattr(each, "id", None) in work.names for each in ast.walk(node)
    ):
        return
    part = Part(node, frozenset())
    value = node if is_new_array(module, node) else None
    for match in REDUCTION(Site(module, node)):
        axes, function = reduced_axes(match), match.names[0]
        if 0 in axes and function in COMBINING and not match.absorbed:
            part, value = part._replace(join=f"np.{function}(blocks, axis=0)"), match["a"]
    with suppress(NotByRowsError):
        if value and work.copy().lengths(value):
            yield part._replace(lengths=work.lengths(value) or frozenset())
            return
    for child in ast.iter_child_nodes(node):
        yield from _parts_of(work, child) if isinstance(child, ast.expr) else ()


def _changes(draft: Draft, work: RowWork, start: str, rows: str) -> dict[ast.expr, str]:
    """Return the code that each input and each diagonal needs within a block."""
    are_alike = len({*work.inputs.values()}) == 1
    template = "a[rows]" if are_alike else f"{draft.define('_rows_of', _ROWS_OF)}(a, rows)"
    changes = {node: draft.fill(template, {"a": node, "rows": rows}) for node in work.inputs}
    for match, _ in reversed(work.diagonals):
        matrix = draft.text_with(match["a"], changes)
        if "v" in match.bindings:
            changes[match["a"]] = f"{matrix}[:, {start}:]"
            continue
        assert isinstance(match.node, ast.expr)
        changes = {
            n: t for n, t in changes.items() if not work.module.file.is_within(n, match.node)
        }
        offset = f"{start} + {match.text('k')}".replace("+ -", "- ").removesuffix(" + 0")
        changes[match.node] = f"{draft.fill(f'np.{match.names[0]}')}({matrix}, {offset})"
    return changes


def _in_blocks(found: Blocks) -> Rewrite:
    work, module = found.work, found.work.module
    draft = Draft(module, work.statements[0])
    start, rows = draft.fresh("start", "first_row"), draft.fresh("rows", "block")
    changes = _changes(draft, work, start, rows)
    collected = {draft.fresh(f"{name}_blocks"): name for name in found.results}
    joins = [
        f"{name} = {draft.fill(found.results[name].join, {'blocks': blocks})}"
        for blocks, name in collected.items()
    ]
    for part in found.parts:
        blocks = draft.fresh(*(f"{name}_blocks" for name in reversed(names_for(module, part.node))))
        collected[blocks] = draft.text_with(part.node, changes)
        draft.replace(part.node, draft.fill(part.join, {"blocks": blocks}))
    leaders = {length: node for node, length in reversed(work.inputs.items())}
    counts = ", ".join(draft.fill("len(a)", {"a": node}) for node in leaders.values())
    count = counts if len(leaders) == 1 else f"{draft.fill('max')}({counts})"
    step = max(1, BLOCK_ELEMENTS * work.seed.shape[0] // max(work.seed.size, 1))
    body = [
        f"{rows} = {draft.fill('slice')}({start}, {start} + {step})",
        draft.lines_with(work.statements, changes),
        *(f"{blocks}.append({value})" for blocks, value in collected.items()),
    ]
    lines = [
        f"{', '.join(collected)} = {', '.join(['[]'] * len(collected))}",
        f"for {start} in {draft.fill('range')}(0, {count} or 1, {step}):",
        textwrap.indent("\n".join(body), "    "),
        *joins,
    ]
    draft.replace_statements(work.statements, "\n".join(lines))
    # What blocks gain depends on the caches and on page faults, so only a trial can tell.
    return Rewrite(draft, max(found.ops, key=module.seen.own_nanoseconds), 0, found.ops)


STATEMENTS_IN_BLOCKS = SourceRule(
    name="statements-in-blocks",
    cause=PenaltyCause.TEMPORARIES,
    explanation="Several statements hand each other arrays that are too large for the processor's "
    "cache, as those of all pairs of particles are, and each row needs only the same row of the "
    "others. A loop over a few rows at a time never makes those arrays whole.",
    example=example(
        """
        gaps = x[:, None] - x
        weights = np.exp(-gaps**2)
        weights[weights > 0.5] = 0.5
        return (weights * w).sum(axis=1)
        """,
        x="array(n)",
        w="array(n)",
    ),
    pattern=_find,
    pays=_pays,
    replacement=lambda work: map(_in_blocks, _best_blocks(work)),
    comes_last=True,
    reorders=True,
    more_examples=[
        example(
            """
            first = x[:, 0:1]
            d = np.exp(-np.abs(first.T - first))
            d *= w[:, None]
            np.fill_diagonal(d, 9)
            near = d.min(axis=1)
            return near, d @ w, np.sum(np.triu(d, 1)), d.max(axis=0)
            """,
            x="array(n, k)",
            w="array(n)",
        ),
        example(
            "d = a - b\nd[d > 0] = 1 / d[d > 0]\nnorms = (d * d).sum(1)\nreturn norms",
            a="array(n, m)",
            b="array(n, m)",
        ),
    ],
    traps=[
        example("d = a * 2\nd = d - d.mean(axis=0)\nreturn d.sum(1)", a="array(9000, 4)"),
        example("d = a * 2\na = d + 1\nreturn (a * d).sum(1)", a="array(9000, 4)"),
        example("d = a * 2\ns = d.sum(1)\nreturn (d * s).sum(1)", a="array(150, 150)"),
        example("d = a * 2\ne = b * 2\nreturn d.sum(1), e.sum()", a="array(n, m)", b="array(n, m)"),
        example(
            "d = a * 2\nnp.fill_diagonal(d, 0)\nreturn np.tril(d, -2).sum(1)", a="array(300, 200)"
        ),
    ],
)
