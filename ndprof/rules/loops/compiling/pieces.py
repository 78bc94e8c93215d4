"""Divides a block into the runs of statements that are worth one compiled function each."""

import ast
from collections.abc import Callable, Iterator, Sequence

from ndprof.ops.table import OpClass, facts_of
from ndprof.rules.loops.compiling.elementwise import TRANSCENDENTAL
from ndprof.rules.loops.compiling.guard import UnfusableError
from ndprof.rules.loops.compiling.interface import Interface, Piece
from ndprof.rules.loops.compiling.kernel import Kernel
from ndprof.rules.loops.compiling.operations import formula_of, takes_arrays
from ndprof.rules.loops.compiling.statements import Statements
from ndprof.rules.loops.compiling.support import helpers_of, works_on_arrays
from ndprof.rules.loops.nests.syntax import leaves
from ndprof.source.draft import Draft, UnwritableError
from ndprof.source.module import Module, remembered
from ndprof.source.scopes import Comprehension

Loop = ast.For | ast.While
_KINDS = (ast.Assign, ast.AugAssign, ast.Expr, ast.expr, ast.For, ast.If, ast.Return, ast.While)
#: Compiling takes longer the more code there is, and fewer temporaries are left to save.
_MOST_STATEMENTS = 24
#: For ops as short as this, calls take most of the time, however much of them can be fused.
_TINY_OP_NS = 400
#: Numba's own array code is tried if this share of the time is in ops that it may do faster.
_LEAST_LEFT = 0.35
_SAME_IN_NUMBA = frozenset({OpClass.BLAS, OpClass.FFT, OpClass.LAPACK, OpClass.SORT})
#: But the call of one of those is worth saving if it is shorter than this.
_SMALL_OP_NS = 4000
#: From this many elements on, NumPy's vectorised functions make up for their calls.
_LEAST_ELEMENTS = 200


def pieces_at(module: Module, statement: ast.stmt) -> Iterator[Piece]:
    """Yield the pieces of which a statement is the costliest part."""
    if isinstance(statement, ast.FunctionDef):
        yield from _whole_function(module, statement)
        return
    loops = [each for each in module.file.ancestors(statement) if isinstance(each, Loop)]
    if any(_fuses(module, each) and not _is_transcendental(module, each) for each in loops):
        return
    for piece in _pieces(module, module.file.block(statement)[0]):
        if statement is max(piece, key=module.seen.nanoseconds):
            yield piece
    if not _fuses(module, statement) or _is_transcendental(module, statement):
        yield from _expressions(module, statement)
    if isinstance(statement, Loop) and _is_the_loop(module, statement, loops):
        yield (statement,)


def _whole_function(module: Module, function: ast.FunctionDef) -> Iterator[Piece]:
    """Each attempt costs a compilation, so leave a function to its loops if they can be taken."""
    body = function.body[1:] if ast.get_docstring(function) else function.body
    loops = [each for each in body if isinstance(each, Loop) and not leaves(each, ast.Return)]
    is_mostly_loops = 2 * module.seen.nanoseconds(*loops) > module.seen.nanoseconds(*body)
    is_fused = all(_fuses(module, each) for each in body) and bool(
        _pieces(module, function.body[0])
    )
    if body and not (is_mostly_loops or is_fused) and _pays_as_it_is(module, body):
        yield tuple(body)


def _is_the_loop(module: Module, loop: Loop, around: Sequence[Loop]) -> bool:
    """Whether to compile a loop although some of its work on arrays stays as it is."""
    if _fuses(module, loop) or leaves(loop, ast.Return):
        return False
    # An outer loop covers it, unless that may fail for its other work on arrays.
    for depth, outer in enumerate(around[:2]):
        others = (each for each in outer.body if not module.file.is_within(loop, each))
        is_alike = depth or not any(works_on_arrays(module, each) for each in others)
        if is_alike and helpers_of(module, [outer]) is not None:
            return False
    return _pays_as_it_is(module, [loop])


def _pays_as_it_is(module: Module, code: Sequence[ast.stmt]) -> bool:
    """Whether Numba's own array code may beat what the pieces inside some code can gain."""
    helpers, seen = helpers_of(module, code), module.seen
    rows = {row: seen.context.data.rows[row] for row in seen.rows_in(*code)}
    whole_ns = sum(each.timing.total_ns for each in rows.values())
    if helpers is None or whole_ns <= _TINY_OP_NS * sum(each.count for each in rows.values()):
        return helpers is not None
    inner = (node for each in (*code, *helpers) for node in ast.walk(each))
    fused = set(seen.rows_in(*(n for n in inner if isinstance(n, ast.stmt) and _fuses(module, n))))
    left_ns = sum(
        each.timing.total_ns
        for row, each in rows.items()
        if row not in fused
        if facts_of(seen.context.call(row).op.name).op_class not in _SAME_IN_NUMBA
        or each.timing.total_ns < _SMALL_OP_NS * each.count
    )
    return left_ns >= _LEAST_LEFT * whole_ns


def _expressions(module: Module, statement: ast.stmt) -> Iterator[ast.expr]:
    """Yield the largest parts of a statement that can be fused, and that save a temporary."""
    pending = [each for each in ast.iter_child_nodes(statement) if isinstance(each, ast.expr)]
    for node in pending:
        ops = [e for e in ast.walk(node) if takes_arrays(module, e) or formula_of(module, e)]
        if len(ops) < 2 or isinstance(node, Comprehension | ast.Lambda | ast.JoinedStr):
            continue
        is_value = ops[0] is node and not isinstance(getattr(node, "ctx", None), ast.Store)
        if is_value and not _is_transcendental(module, node) and _fuses(module, node):
            yield node
        else:
            parts = (
                getattr(each, "value", each) if type(each) is ast.keyword else each
                for each in ast.iter_child_nodes(node)
            )
            pending += (each for each in parts if isinstance(each, ast.expr))


@remembered
def _pieces(module: Module, first: ast.stmt) -> list[tuple[ast.stmt, ...]]:
    """NumPy's own `exp` and the like can be much faster, so there are pieces without them too."""
    block = module.file.block(first)
    whole = _runs(module, block, lambda each: _fuses(module, each))
    plain = _runs(module, block, lambda s: _fuses(module, s) and not _is_transcendental(module, s))
    # The branches of an `if` have their own.
    return [run for run in dict.fromkeys([*whole, *plain]) if run[1:] or type(run[0]) is not ast.If]


def _runs(
    module: Module, block: Sequence[ast.stmt], fits: Callable[[ast.stmt], bool]
) -> Iterator[tuple[ast.stmt, ...]]:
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
def _fuses(module: Module, code: ast.stmt | ast.expr) -> bool:
    """Whether all that some code does on arrays can be written as loops."""
    jumps = ast.Break, ast.Continue, ast.Return
    is_leaving = leaves(code, *jumps) and not isinstance(code, ast.Return)
    if is_leaving or not isinstance(code, _KINDS) or helpers_of(module, [code]) is None:
        return False
    try:
        interface = Interface(module, code if isinstance(code, ast.expr) else (code,))
        return not Statements(Kernel(interface, Draft(module, code))).write()
    except (UnfusableError, UnwritableError):
        return False


@remembered
def _is_transcendental(module: Module, code: ast.AST) -> bool:
    calls = map(module.seen.context.call, module.seen.rows_in(code))
    return any(
        call.op.name in TRANSCENDENTAL or (call.op.name == "absolute" and "c" in array.dtype)
        for call in calls
        for array in call.arrays
        if array.size >= _LEAST_ELEMENTS
    )
