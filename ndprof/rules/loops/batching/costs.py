"""Estimates the memory and the time that a batch takes."""

import ast
import math
from collections import Counter
from collections.abc import Iterator, Mapping

from ndprof.model.calls import Array, Effect, Family
from ndprof.rules.loops.batching.batch import Batch, Step
from ndprof.rules.loops.batching.contraction import MATRIX_TERM
from ndprof.rules.loops.batching.values import Level
from ndprof.rules.loops.nests.headers import passes_seen
from ndprof.rules.loops.nests.nest import (
    Loop,
    Nest,
    Statement,
    counters_of,
    expressions_of,
    names_in,
    nodes_in,
    walk,
)

#: About what NumPy takes to start an op, and to add two elements, and Python for a statement.
_CALL_NS, _ELEMENT_NS, _STATEMENT_NS = 700, 0.8, 60
#: A call that is shorter than this is all overhead: a ufunc or an index, and any other function.
_OVERHEAD_NS, _FUNCTION_OVERHEAD_NS = 800, 3000
#: Elements take so much longer in a batch than in a pass, whose few stay in the nearest cache,
#: unless they go through BLAS.
_OUT_OF_CACHE, _IN_BLAS = 1.2, 0.2
#: An op on no more elements than these is all overhead.
SMALL = 100
#: Where nothing tells how many passes a loop makes.
_USUAL_PASSES = 30
#: The same where the run has never made such a loop, as one along a diagonal of time steps.
_PASSES_AFTER_REORDERING = 4


def passes_of(nest: Nest) -> dict[Loop, float]:
    """Return about how many passes each loop makes at a time. Only totals are recorded."""
    passes: dict[Loop, float] = {}

    def visit(block: list[Statement], outer_total: float) -> None:
        for loop in _outermost_loops(block):
            total = _total_passes(nest, loop)
            known = [
                *_indexed_lengths(nest, loop),
                *([total / outer_total] if total and outer_total else []),
            ]
            if loop.facts and not known:
                known = [_PASSES_AFTER_REORDERING]
            known = [each for each in (*known, total) if each]
            literal = literal_passes(loop)
            passes[loop] = max(literal or min(known, default=_USUAL_PASSES), 1)
            visit(loop.body, total)

    visit([nest.loop], 0)
    return passes


def entries_of(nest: Nest, passes: Mapping[Loop, float]) -> float:
    """Return about how often the nest was started."""

    def estimates(block: list[Statement], outer: float) -> Iterator[float]:
        for loop in _outermost_loops(block):
            yield _total_passes(nest, loop) / (outer * passes[loop])
            yield from estimates(loop.body, outer * passes[loop])

    return max(1, *estimates([nest.loop], 1))


def saving(batch: Batch, passes: Mapping[Loop, float], blocks: float) -> float:
    """Return the share of the nest's time that the batch saves, which may be less than none."""
    nest, seen = batch.nest, batch.nest.module.seen
    steps = _written_steps(batch)
    lines = sum(line.count("\n") + 1 for line in batch.lines)
    calls = (lines + sum(step.repeats for step in steps)) * blocks
    work = sum(step.repeats * step.cost * _elements(step) for step in steps)
    entries = entries_of(nest, passes)
    interpreted = entries * _interpreted(nest.loop.body, passes) * passes[nest.loop]
    # A line's time also has the profiler's own, and that for which others had the processor.
    rows = [seen.context.data.rows[row] for row in seen.rows_in(nest.site)]
    in_ops = sum(row.timing.total_ns - row.waited_ns for row in rows)
    old = max(min(seen.nanoseconds(nest.site), in_ops + 4 * interpreted), interpreted)
    # What the old ops spent on their elements remains, unless BLAS takes that over.
    remaining = _time_on_elements(nest) * (
        _IN_BLAS if any(0 < step.cost < 1 for step in steps) else _OUT_OF_CACHE
    )
    return 1 - (entries * calls * _CALL_NS + max(entries * work * _ELEMENT_NS, remaining)) / old


def multiplies_matrices(batch: Batch) -> bool:
    return any(step.cost == MATRIX_TERM for step in _written_steps(batch))


def needs_blocks(batch: Batch) -> bool:
    """Whether the temporaries could take more memory than the arrays that the loop goes through."""
    held = 0
    arrays: set[str] = set()
    for step in _written_steps(batch):
        if step.allocates and step.levels & batch.outermost:
            covers = [
                (code, is_all) for code, view, is_all in batch.views if _is_within(step, view)
            ]
            if not covers:
                return True
            if all(is_all for _, is_all in covers):
                arrays.update(code for code, _ in covers)
                held += 1
    # NumPy frees a part of an expression as soon as it has been used.
    named = sum(
        line.strip().partition(" = ")[0] in batch.named
        for text in batch.lines
        for line in text.split("\n")
    )
    return min(held, named + 2) > len(arrays)


def size_of_a_pass(batch: Batch) -> tuple[str, float]:
    """Return code for the elements that the largest temporaries have a pass, and their number."""
    outermost, loop = batch.outermost, batch.nest.loop
    stays = all(level.variable != loop.variable for level in outermost)

    def is_known(code: str) -> bool:
        """Where the outermost loop stays, the size of a block may change with its variable."""
        return bool(code) and batch.is_known_at_start(
            code.replace(loop.variable, "1") if stays else code
        )

    sizes: dict[tuple[str, ...], float] = {}
    for step in _written_steps(batch):
        if step.allocates and step.levels & outermost:
            lengths = [(_length(level), round(level.passes)) for level in step.levels - outermost]
            lengths += (extent[:2] for extent in step.shape)
            codes = [code if is_known(code) else str(size) for code, size in lengths]
            key = sorted(ast.unparse(ast.parse(code)) for code in codes if code != "1")
            sizes[tuple(key)] = math.prod(size for _, size in lengths)
    largest = [key for key in sizes if not any(Counter(key) < Counter(other) for other in sizes)]
    fixed = sum(math.prod(map(int, key)) for key in largest if all(map(str.isdigit, key)))
    varying = (key for key in sorted(largest) if not all(map(str.isdigit, key)))
    terms = (" * ".join(f"({each})" for each in key) for key in varying)
    code = " + ".join([*terms, *([str(fixed)] if fixed else [])])
    return code or "1", max(sum(sizes[key] for key in largest), 1)


def _length(level: Level) -> str:
    return str((level.stop - level.start) * level.sign)


def _written_steps(batch: Batch) -> list[Step]:
    """A product that has become part of a contraction was never written."""
    text = "\n".join(batch.lines)
    return [step for code, step in batch.steps if code in text]


def _elements(step: Step) -> float:
    return math.prod(level.passes for level in step.levels) * math.prod(e.size for e in step.shape)


def _is_within(step: Step, view: Step) -> bool:
    own, others = (
        Counter(e.code or e.size for e in each.shape if e.code != "1") for each in (step, view)
    )
    return step.levels <= view.levels and own <= others


def _outermost_loops(block: list[Statement]) -> Iterator[Loop]:
    inner = {each for loop in walk(block) if isinstance(loop, Loop) for each in walk(loop.body)}
    return (each for each in walk(block) if isinstance(each, Loop) and each not in inner)


def _total_passes(nest: Nest, loop: Loop) -> int:
    is_own = nest.module.file.is_within(loop.source, nest.statement)
    is_innermost = all(getattr(each, "source", None) is not loop.source for each in walk(loop.body))
    if is_own and is_innermost and (passes := passes_seen(nest.module, loop.source)):
        return passes
    inner = {each for other in _outermost_loops(loop.body) for each in walk(other.body)}
    roots = (root for each in walk(loop.body) if each not in inner for root in expressions_of(each))
    nodes = (node for root in roots for node in ast.walk(root) if node in nest.origins)
    return max(
        (module.seen.count(node) for module, node in map(nest.origins.__getitem__, nodes)),
        default=0,
    )


def literal_passes(loop: Loop) -> int:
    try:
        return len(
            range(*(ast.literal_eval(each or "") for each in (loop.start, loop.stop, loop.step)))
        )
    except (SyntaxError, TypeError, ValueError):
        return 0


def _indexed_lengths(nest: Nest, loop: Loop) -> Iterator[int]:
    """Yield the lengths of the axes that the loop's variable indexes."""
    counters = counters_of(loop)
    for node in nodes_in(loop.body):
        if isinstance(node, ast.Subscript):
            indices = getattr(node.slice, "elts", [node.slice])
            for form in nest.forms_of(node.value):
                for length, index in zip(
                    form.shape if isinstance(form, Array) else (), indices, strict=False
                ):
                    yield from [length] if names_in(index) & counters else []


def _interpreted(block: list[Statement], passes: Mapping[Loop, float]) -> float:
    loops = (passes[each] * _interpreted(each.body, passes) for each in _outermost_loops(block))
    return _STATEMENT_NS * max(len(block), 1) + sum(loops)


def _time_on_elements(nest: Nest) -> float:
    context, total = nest.module.seen.context, 0.0
    for row in set(nest.module.seen.rows_in(nest.site)) - set(nest.module.seen.rows(nest.site)):
        call, timing = context.call(row), context.data.rows[row].timing
        is_quick = call.op.family in (Family.UFUNC, Family.INDEX)
        overhead = _OVERHEAD_NS if is_quick else _FUNCTION_OVERHEAD_NS
        if call.effect is Effect.COMPUTE and any(a.size > SMALL for a in call.arrays):
            total += max(
                timing.total_ns - context.data.rows[row].waited_ns - timing.count * overhead, 0
            )
    return total
