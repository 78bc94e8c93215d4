"""Divides a block into the runs of statements that are worth one compiled function each."""

import ast
import itertools
from collections.abc import Callable, Iterator, Sequence

from ndprof.rules.loops.compiling.elementwise import TRANSCENDENTAL
from ndprof.rules.loops.compiling.guard import UnfusableError
from ndprof.rules.loops.compiling.interface import Interface
from ndprof.rules.loops.compiling.kernel import Kernel
from ndprof.rules.loops.compiling.statements import Statements
from ndprof.rules.loops.compiling.support import helpers_of, works_on_arrays
from ndprof.rules.loops.nests.syntax import leaves
from ndprof.source.draft import Draft, UnwritableError
from ndprof.source.module import Module, remembered

Loop = ast.For | ast.While
Piece = tuple[ast.stmt, ...]
_KINDS = (ast.Assign, ast.AugAssign, ast.For, ast.If, ast.Return, ast.While)
#: Compiling takes longer the more code there is, and fewer temporaries are left to save.
_MOST_STATEMENTS = 24
#: Numba's own array code saves only the cost of a call. That always matters for ops as short as the
#: first of these, and up to the second unless this share of their time can be fused.
_TINIEST_OP_NS, _SMALL_OP_NS, _MOST_FUSED = 400, 4000, 0.6
#: From this many elements on, NumPy's vectorised functions make up for their calls.
_LEAST_ELEMENTS = 200


def pieces_at(module: Module, statement: ast.stmt) -> Iterator[Piece]:
    """Yield the pieces of which a statement is the costliest part."""
    loops = [each for each in module.file.ancestors(statement) if isinstance(each, Loop)]
    if any(_fuses(module, each) and not _is_transcendental(module, each) for each in loops):
        return
    for piece in _pieces(module, module.file.block(statement)[0]):
        if statement is max(piece, key=module.seen.nanoseconds):
            yield piece


def is_left_to_numba(module: Module, loop: ast.stmt) -> bool:
    """Whether to compile a loop although some of its work on arrays stays as it is."""
    if not isinstance(loop, Loop) or _fuses(module, loop) or leaves(loop, ast.Return):
        return False
    # Each attempt costs a compilation. An outer one may fail for its other work on arrays.
    around = [each for each in module.file.ancestors(loop) if isinstance(each, Loop)]
    for depth, outer in enumerate(around[:2]):
        others = (each for each in outer.body if not module.file.is_within(loop, each))
        is_alike = depth or not any(works_on_arrays(module, each) for each in others)
        if is_alike and helpers_of(module, [outer]) is not None:
            return False
    return pays_as_it_is(module, [loop])


def pays_as_it_is(module: Module, code: Sequence[ast.stmt]) -> bool:
    """Whether Numba's own array code may beat what pieces inside the code can gain."""
    helpers, seen = helpers_of(module, code), module.seen
    rows = [seen.context.data.rows[row] for row in seen.rows_in(*code)]
    ops, ops_ns = sum(row.count for row in rows), sum(row.timing.total_ns for row in rows)
    if helpers is None or ops_ns <= ops * _TINIEST_OP_NS:
        return helpers is not None
    inner = (node for each in (*code, *helpers) for node in ast.walk(each))
    fused = [each for each in inner if isinstance(each, ast.stmt) and _fuses(module, each)]
    fused_ns = sum(seen.context.data.rows[row].timing.total_ns for row in seen.rows_in(*fused))
    return ops_ns < ops * _SMALL_OP_NS and fused_ns < _MOST_FUSED * ops_ns


@remembered
def _pieces(module: Module, first: ast.stmt) -> list[Piece]:
    """NumPy's own `exp` and the like can be much faster, so there are pieces without them too."""
    block = module.file.block(first)
    whole = _runs(module, block, lambda each: _fuses(module, each))
    plain = _runs(module, block, lambda s: _fuses(module, s) and not _is_transcendental(module, s))
    return list(dict.fromkeys([*whole, *plain]))


def _runs(
    module: Module, block: Sequence[ast.stmt], fits: Callable[[ast.stmt], bool]
) -> Iterator[Piece]:
    run: list[ast.stmt] = []
    for statement in [*block, None]:
        is_member = statement is not None and fits(statement)
        run += [statement] if statement and is_member else []
        if not is_member or len(run) == _MOST_STATEMENTS or _is_last(module, run[-1]):
            busy = [i for i, each in enumerate(run) if _is_work(module, each)]
            yield from [tuple(run[busy[0] : busy[-1] + 1])] if busy else []
            run = []


def _is_last(module: Module, statement: ast.stmt) -> bool:
    targets = getattr(statement, "targets", ())
    return isinstance(statement, ast.Return) or any(type(t) is ast.Attribute for t in targets)


def _is_work(module: Module, statement: ast.stmt) -> bool:
    has_loop = any(isinstance(each, Loop) for each in ast.walk(statement))
    return has_loop or works_on_arrays(module, statement)


@remembered
def _fuses(module: Module, statement: ast.stmt) -> bool:
    """Whether all that a statement does on arrays can be written as loops."""
    jumps = ast.Break, ast.Continue, ast.Return
    is_leaving = leaves(statement, *jumps) and not isinstance(statement, ast.Return)
    if is_leaving or not isinstance(statement, _KINDS) or helpers_of(module, [statement]) is None:
        return False
    try:
        writer = Statements(Kernel(Interface(module, [statement]), Draft(module, statement)))
        writer.write()
    except (UnfusableError, UnwritableError):
        return False
    return not writer.has_left


@remembered
def _is_transcendental(module: Module, statement: ast.stmt) -> bool:
    seen = module.seen
    calls = itertools.chain.from_iterable(map(seen.calls, ast.walk(statement)))
    return any(
        call.op.name in TRANSCENDENTAL or (call.op.name == "absolute" and "c" in array.dtype)
        for call in calls
        for array in call.arrays
        if array.size >= _LEAST_ELEMENTS
    )
