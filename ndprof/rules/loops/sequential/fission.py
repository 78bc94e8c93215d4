"""The rule that batches the part of a sequential loop which does not depend on earlier passes."""

import ast
import contextlib
import dataclasses
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from ndprof.model.findings import PenaltyCause
from ndprof.rules.loops.batching import costs
from ndprof.rules.loops.batching.attempts import Attempts, disjoint_arrays
from ndprof.rules.loops.batching.control import Vectoriser, written_range
from ndprof.rules.loops.batching.values import Axis
from ndprof.rules.loops.busy import cause_of, has_tiny_ops, is_busy, of_kind, unprofiled_nanoseconds
from ndprof.rules.loops.nests import sites
from ndprof.rules.loops.nests.nest import UnbatchableError, users
from ndprof.rules.loops.nests.surroundings import Surroundings
from ndprof.rules.loops.nests.syntax import leaves, name
from ndprof.rules.loops.patches import dedented, with_users_code
from ndprof.rules.loops.variants import BLOCK_SIZES, block_code, guarded
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.source.draft import Draft
from ndprof.source.effects import Disjoint, effects, leaves_alone
from ndprof.source.module import Module

#: What it costs a pass to take one more item from a batch, and what it saves on an op.
_ITEM_NS, _OP_NS = 100, 400


class _Split:
    """Sorts a loop's statements into those that can run ahead, and those that stay."""

    def __init__(self, module: Module, loop: ast.For) -> None:
        self.module, self.loop = module, loop
        self.disjoint: Disjoint = frozenset()
        self._bound = Counter(_names([loop], ast.Store))
        # What follows a `continue` does not run in every pass.
        jumps = [n for n, each in enumerate(loop.body) if leaves(each, ast.Continue)]
        self._certain = loop.body[: min(jumps, default=len(loop.body))]
        self.ahead = list(filter(self._is_simple, self._certain))
        while dependent := [each for each in self.ahead if not self._is_independent(each)]:
            self.ahead = [each for each in self.ahead if each not in dependent]
        self.varying = set(_names([loop.target, *self.ahead], ast.Store))
        simple = (
            each for each in self.staying if each in self._certain and not hasattr(each, "body")
        )
        self.expressions = [
            found for each in simple for found in self._parts(getattr(each, "value", None))
        ]

    @property
    def staying(self) -> list[ast.stmt]:
        return [each for each in self.loop.body if each not in self.ahead]

    def _is_simple(self, statement: ast.stmt) -> bool:
        """Whether it alone writes its targets, and nothing reads those before it has."""
        if not isinstance(statement, ast.Assign):
            return False
        mentions = Counter(_names([self.loop], ast.Load))
        earlier = set(_names(self.loop.body[: self.loop.body.index(statement) + 1], ast.Load))
        written = [
            _names([each.value], ast.Load)
            for each in statement.targets
            if isinstance(each, ast.Subscript)
        ]
        is_alone = all(mentions[each] == 1 for names in written for each in names)
        return is_alone and all(
            self._bound[each] == 1 and each not in earlier
            for each in _names([statement], ast.Store)
        )

    def _is_independent(self, node: ast.AST) -> bool:
        rest, own = effects(self.module, *self.staying), effects(self.module, node)
        if own.interacts or own.unknown or own.stores or (own.draws and self._draws > 1):
            return False
        pairs = leaves_alone(self.module, rest, own)
        back = leaves_alone(self.module, dataclasses.replace(own, binds=set()), rest)
        if pairs is None or back is None:
            return False
        self.disjoint |= pairs | back
        return True

    @property
    def _draws(self) -> int:
        calls = (each for each in ast.walk(self.loop) if isinstance(each, ast.Call))
        return sum(effects(self.module, each).draws for each in calls)

    def _parts(self, node: ast.expr | None) -> Iterator[ast.expr]:
        """Yield the largest parts of an expression that compute something and can run ahead."""
        match node:
            case ast.BinOp(left, _, right) | ast.Compare(left, [_], [right]):
                operands = [left, right]
            case ast.UnaryOp(operand=operand):
                operands = [operand]
            case ast.Call(args=operands):
                pass
            case _:
                return
        is_varying = (
            self.varying.intersection(_names([node], ast.Load)) or effects(self.module, node).draws
        )
        if is_varying and self.module.seen.rows_in(node) and self._is_independent(node):
            yield node
        else:
            yield from (found for each in operands for found in self._parts(each))


def _names(code: Sequence[ast.AST], context: type[ast.expr_context]) -> list[str]:
    nodes = (node for each in code for node in ast.walk(each) if isinstance(node, ast.Name))
    return [node.id for node in nodes if isinstance(node.ctx, context)]


def _split_loop(site: Site) -> Iterator[Rewrite]:
    module, loop = site
    assert isinstance(loop, ast.For)
    if loop.orelse or leaves(loop, ast.Return) or leaves(loop.body, ast.Break):
        return
    split = _Split(module, loop)
    moved = [*split.ahead, *split.expressions]
    if (
        split.staying
        and module.seen.rows_in(*moved)
        and not set(_names([loop.target], ast.Store)) & set(_names(loop.body, ast.Store))
    ):
        with contextlib.suppress(UnbatchableError):
            yield _rewrite(split)


def _rewrite(split: _Split) -> Rewrite:
    module, loop, seen = split.module, split.loop, split.module.seen
    draft = Draft(module, loop)
    new = {each: draft.fresh("term", "part", "input_term") for each in split.expressions}
    texts = [dedented(module, each, draft.text_with(each, new)) for each in split.staying]
    read = set(
        _names(
            [ast.parse(f"for _ in ():\n{textwrap.indent(text, ' ')}") for text in texts], ast.Load
        )
    )
    bound = dict.fromkeys(_names([loop.target, *split.ahead], ast.Store))
    handed = [
        *(each for each in bound if each in read or module.flow.is_live_after(loop, each)),
        *new.values(),
    ]
    nest = sites.of_part(module, loop, split.ahead, new)
    attempts = Attempts(nest, costs.passes_of(nest), Surroundings(nest))
    run = partial(_run, handed)
    batch = attempts.batch([nest.loop], run=run)
    if costs.needs_blocks(batch):
        batch = attempts.batch(
            [nest.loop], block_code(costs.size_of_a_pass(batch)[0], BLOCK_SIZES[0]), run
        )
    code = guarded(batch, "\n".join(batch.lines), "_original_")
    draft.replace(
        loop,
        with_users_code(
            draft, batch, code, _original_=dedented(module, loop), _rest_="\n".join(texts)
        ),
    )

    rows = [seen.context.data.rows[row] for row in seen.rows_in(*split.ahead, *split.expressions)]
    passes = attempts.passes[nest.loop]
    total_passes = passes * costs.entries_of(nest, attempts.passes)
    in_ops = sum(
        min(row.timing.total_ns + row.count * _ITEM_NS, row.count * _OP_NS * 3) for row in rows
    )
    saved = in_ops * max(1 - 10 / passes, 0) - total_passes * len(handed) * _ITEM_NS
    return Rewrite(
        draft,
        loop,
        min(max(saved, 0) / max(unprofiled_nanoseconds(module, loop), 1), 0.9),
        assumption=", and ".join(batch.assumptions),
        disjoint=split.disjoint | disjoint_arrays(batch),
        cause=cause_of(module, loop),
    )


def _run(handed: Sequence[str], vectoriser: Vectoriser) -> None:
    """Batch the statements that run ahead, and then loop over what they hand to the others."""
    batch = vectoriser.batch

    def items(variable: str, axis: Axis) -> str:
        value = vectoriser.value(name(users(variable)))
        if value.code == batch.nest.loop.variable:
            return written_range(axis.first, axis.stop, axis.levels[0].step)
        is_copy = value.shape and value.place and not value.is_shared
        if (
            value.dtype is None
            or value.is_list
            or is_copy
            or (value.shape and not value.axes)
            or value.is_volatile
        ):
            raise UnbatchableError("a value cannot be handed on")
        code = batch.keep(batch.spread(batch.exposed(value), [axis]), variable).code
        return f"{code}.tolist()" if value.is_weak else code

    def body(axis: Axis) -> None:
        vectoriser.block(batch.nest.loop.body)
        sources = [items(each, axis) for each in handed] or [f"range({batch.length(axis)})"]
        source = f"zip({', '.join(sources)})" if sources[1:] else sources[0]
        batch.emit_block(f"for {', '.join(map(users, handed)) or '_'} in {source}:", ["_rest_"])

    vectoriser.loop(batch.nest.loop, body)


SPLIT_LOOP = SourceRule(
    name="split-loop",
    cause=PenaltyCause.TINY_OPS,
    explanation="Each pass of a loop needs the one before, but only for a part of its work. The "
    "other part can be done for all passes at once, before a smaller loop does the rest.",
    example=example(
        """
        state = np.zeros(len(weights))
        for sample in samples:
            state = np.tanh(0.9 * state + weights @ np.abs(sample))
        return state
        """,
        samples="array(n, k)",
        weights="array(m, k)",
    ),
    pattern=of_kind(ast.For),
    pays=lambda site: is_busy(site) and has_tiny_ops(site),
    replacement=_split_loop,
    reorders=True,
)
