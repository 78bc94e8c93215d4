"""The rule that batches the part of a sequential loop which does not depend on earlier passes."""

import ast
import contextlib
import dataclasses
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from ndprof.model.calls import Effect
from ndprof.model.findings import PenaltyCause
from ndprof.rules.loops.batching import costs
from ndprof.rules.loops.batching.attempts import Attempts, disjoint_arrays
from ndprof.rules.loops.batching.control import Vectoriser, written_range
from ndprof.rules.loops.batching.operators import truth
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
from ndprof.source.effects import Disjoint, Effects, effects, leaves_alone
from ndprof.source.module import Module

#: What it costs a pass to take one more item from a batch, and what it saves on an op.
_ITEM_NS, _OP_NS = 100, 1200
#: With no more passes than these, a batch gains nothing.
_FEW_PASSES = 10
#: The elements that a search looks at together. It does as many in vain where it ends at once.
_SEARCH_BLOCK = 2**12
#: The variable for the test that picks the passes.
_TEST = "is_wanted"


class _Split:
    """Sorts a loop's statements into those that can run ahead, and those that stay."""

    def __init__(self, module: Module, loop: ast.For) -> None:
        self.module, self.loop = module, loop
        self.disjoint: Disjoint = frozenset()
        self.may_stop = leaves(loop, ast.Return) or leaves(loop.body, ast.Break)
        self._bound = Counter(_names([loop], ast.Store))
        # What follows one of these does not run in every pass.
        skipping = ast.Assert, ast.Continue, ast.Raise
        jumps = [n for n, each in enumerate(loop.body) if leaves(each, *skipping)]
        certain = loop.body[: min(jumps, default=len(loop.body))]
        self.ahead = list(filter(self._is_simple, certain))
        while dependent := [each for each in self.ahead if not self._is_independent(each)]:
            self.ahead = [each for each in self.ahead if each not in dependent]
        self._varying = set(_names([loop.target, *self.ahead], ast.Store))
        simple = (each for each in self.staying if each in certain and not hasattr(each, "body"))
        self.expressions = [
            found for each in simple for found in self._parts(getattr(each, "value", None))
        ]
        #: The test that decides whether a pass does anything more, and what such a pass does.
        self.test: ast.expr | None = None
        self.rest = self.staying
        match self.staying:
            case [ast.If(test, rest, [])] if self._is_independent(test):
                self.test, self.rest = test, rest

    @property
    def moved(self) -> list[ast.AST]:
        return [*self.ahead, *self.expressions, *filter(None, [self.test])]

    @property
    def rows(self) -> list[int]:
        """The ops that no longer run in every pass."""
        seen = self.module.seen
        return [*seen.rows_in(*self.moved), *(seen.iterations(self.loop) if self.test else ())]

    @property
    def is_possible(self) -> bool:
        """Where the loop may stop early, what runs ahead must neither fail nor leave a trace."""
        is_rebound = any(self._bound[each] > 1 for each in _names([self.loop.target], ast.Store))
        nodes = [node for each in self.moved for node in ast.walk(each)]
        is_quiet = self.test and all(_is_quiet(self.module, node) for node in nodes)
        return bool(self.staying and not is_rebound and (is_quiet or not self.may_stop))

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
        if set(_names([node], ast.Load)) & set(_names([self.loop.target], ast.Store)):
            # Each item is taken from the iterable only when its pass begins.
            own |= Effects(inputs=effects(self.module, self.loop.iter).inputs)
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
            self._varying.intersection(_names([node], ast.Load)) or effects(self.module, node).draws
        )
        if is_varying and self.module.seen.rows_in(node) and self._is_independent(node):
            yield node
        else:
            yield from (found for each in operands for found in self._parts(each))


def _names(code: Sequence[ast.AST], context: type[ast.expr_context]) -> list[str]:
    nodes = (node for each in code for node in ast.walk(each) if isinstance(node, ast.Name))
    return [node.id for node in nodes if isinstance(node.ctx, context)]


def _is_quiet(module: Module, node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return module.scopes.qualified(node.func) in ("builtins.abs", "builtins.len", "numpy.abs")
    is_stored = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
    return not (is_stored or isinstance(node, ast.Div | ast.FloorDiv | ast.Mod | ast.Pow))


def _split_loop(site: Site) -> Iterator[Rewrite]:
    module, loop = site
    assert isinstance(loop, ast.For)
    split = _Split(module, loop)
    if split.is_possible and not loop.orelse and split.rows:
        with contextlib.suppress(UnbatchableError):
            yield _rewrite(split)


def _rewrite(split: _Split) -> Rewrite:
    module, loop = split.module, split.loop
    draft = Draft(module, loop)
    terms = {each: draft.fresh("term", "part", "input_term") for each in split.expressions}
    rest = "\n".join(dedented(module, each, draft.text_with(each, terms)) for each in split.rest)
    read = _names([ast.parse(f"for _ in ():\n{textwrap.indent(rest, ' ')}")], ast.Load)
    bound = dict.fromkeys(_names([loop.target, *split.ahead], ast.Store))
    live = [each for each in bound if module.flow.is_live_after(loop, each)]
    if live and split.test:
        raise UnbatchableError("the passes that it skips leave names behind")
    handed = [*(each for each in bound if each in read or each in live), *terms.values()]
    nest = sites.of_part(
        module, loop, split.ahead, terms | ({split.test: _TEST} if split.test else {})
    )
    attempts = Attempts(nest, costs.passes_of(nest), Surroundings(nest))
    run = partial(_run, split, handed)
    batch = attempts.batch([nest.loop], run=run)
    if split.may_stop or costs.needs_blocks(batch):
        elements = _SEARCH_BLOCK if split.may_stop else BLOCK_SIZES[0]
        batch = attempts.batch(
            [nest.loop], block_code(costs.size_of_a_pass(batch)[0], elements), run
        )
    code = guarded(batch, "\n".join(batch.lines), "_original_")
    text = with_users_code(draft, batch, code, _original_=dedented(module, loop), _rest_=rest)
    draft.replace(loop, text)
    return Rewrite(
        draft,
        loop,
        # How soon a search ends is not recorded, so only a trial can tell.
        0 if split.may_stop else _saving(split, attempts, 0 if split.test else len(handed)),
        assumption=", and ".join(batch.assumptions),
        disjoint=split.disjoint | disjoint_arrays(batch),
        cause=cause_of(module, loop),
    )


def _saving(split: _Split, attempts: Attempts, items: int) -> float:
    nest, seen = attempts.nest, split.module.seen
    passes = attempts.passes[nest.loop]
    in_ops = 0
    for number in split.rows:
        row, call = seen.context.data.rows[number], seen.context.call(number)
        if call.effect is not Effect.COMPUTE or all(
            each.size <= costs.SMALL for each in call.arrays
        ):
            in_ops += min(row.timing.total_ns + row.count * _ITEM_NS, row.count * _OP_NS)
        else:  # its elements are read in another order, and from further away
            in_ops -= row.timing.total_ns // 4
    saved = in_ops * (1 - _FEW_PASSES / passes)
    saved -= passes * costs.entries_of(nest, attempts.passes) * items * _ITEM_NS
    return min(max(saved, 0) / max(unprofiled_nanoseconds(split.module, split.loop), 1), 0.9)


def _run(split: _Split, handed: Sequence[str], vectoriser: Vectoriser) -> None:
    """Batch the statements that run ahead, and then loop over what they hand to the others."""
    batch = vectoriser.batch
    batch.is_speculative = split.may_stop

    def items(variable: str, axis: Axis) -> str:
        value = batch.lasting(vectoriser.value(name(users(variable))))
        if value.code == batch.nest.loop.variable:
            return written_range(axis.first, axis.stop, axis.levels[0].step)
        # A row must stay the view that it was, and a new array must be one pass's own.
        is_own = not value.shape or (value.axes and (not value.place or value.is_view))
        if value.dtype is None or value.is_list or value.is_volatile or not is_own:
            raise UnbatchableError("a value cannot be handed on")
        code = batch.keep(batch.spread(batch.exposed(value), [axis]), variable).code
        return f"{code}.tolist()" if value.is_weak else code

    def rest(axis: Axis) -> None:
        sources = [items(each, axis) for each in handed] or [f"range({batch.length(axis)})"]
        source = f"zip({', '.join(sources)})" if sources[1:] else sources[0]
        batch.emit_block(f"for {', '.join(map(users, handed)) or '_'} in {source}:", ["_rest_"])
        if batch.is_blocked and leaves(split.loop.body, ast.Break):
            batch.emit("else:\n    continue\nbreak")

    def body(axis: Axis) -> None:
        vectoriser.block(batch.nest.loop.body)
        if not split.test:
            rest(axis)
        elif (mask := truth(batch, vectoriser.value(name(users(_TEST))))).axes:
            vectoriser.select(mask, rest)
        else:
            raise UnbatchableError("its test is the same in every pass")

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
