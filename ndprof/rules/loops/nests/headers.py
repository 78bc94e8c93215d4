"""Turns the header of any loop into a range, and into statements that take each pass's items."""

import ast
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ndprof.model.calls import Argument
from ndprof.rules.loops.nests.lowerer import Lowerer
from ndprof.rules.loops.nests.nest import (
    Loop,
    Nest,
    UnbatchableError,
    bound_in,
    is_users,
    names_in,
    users,
)
from ndprof.rules.loops.nests.syntax import filled, leaves, name
from ndprof.source.definitions import sources
from ndprof.source.effects import is_path
from ndprof.source.module import Module
from ndprof.source.scopes import Comprehension
from ndprof.source.types import Type, type_of

#: Stands for the start of a range that goes on from the value of the loop around it.
_AFTER_THE_OUTER = ast.Constant(None)
#: Each of these makes one op whenever it meets an array.
_OPERATORS = (ast.AugAssign, ast.BinOp, ast.Compare, ast.Subscript, ast.UnaryOp)


class _Items(NamedTuple):
    lengths: list[ast.expr]
    #: The item of the pass whose number a variable holds.
    item: ast.expr
    #: The arrays that are walked through, as the user wrote them and lowered.
    arrays: list[tuple[ast.expr, ast.expr]]


def loop_over(
    lowering: Lowerer,
    target: ast.expr,
    iterable: ast.expr,
    body: Callable[[], object],
    source: ast.AST,
    *,
    may_stop: bool = False,
) -> Loop:
    """Return the loop, whose statements `body` adds."""
    module, nest = lowering.frame.module, lowering.nest
    ranges = _ranges(lowering, iterable)
    if elements := _elements(lowering, iterable):
        array, variables = elements
        sizes = (filled(f"_0.shape[{axis}]", array) for axis in range(len(variables)))
        ranges, index = [_bounds([size]) for size in sizes], ast.Tuple(list(map(name, variables)))
        item = filled("_0[_1]", array, index)
        pairs = _paired(
            target, ast.Tuple([index, item]) if isinstance(iterable, ast.Call) else item
        )
    elif ranges is None:
        first = target.elts[0] if isinstance(target, ast.Tuple) else target
        is_counted = _callee(module, iterable) == "builtins.enumerate"
        variables = [nest.fresh(getattr(first, "id", "i") if is_counted else "i")]
        items = _items(lowering, iterable, variables[0])
        _note_arrays(nest, module, items.arrays, source)
        lengths = ", ".join(f"_{position}" for position in range(len(items.lengths)))
        stop = filled(f"min({lengths})" if items.lengths[1:] else lengths, *items.lengths)
        ranges, pairs = [_bounds([stop])], _paired(target, items.item)
    else:
        is_single = _callee(module, iterable) in ("builtins.range", "builtins.reversed")
        targets = [target] if is_single else getattr(target, "elts", [])
        is_whole = isinstance(target, ast.Name) and not is_single  # it takes a tuple
        if not (is_whole or len(targets) == len(ranges)) or (may_stop and ranges[1:]):
            raise UnbatchableError(f"it goes through `{ast.unparse(iterable)}`")
        variables = [nest.fresh(getattr(each, "id", "i")) for each in targets or ranges]
        pairs = _paired(
            ast.Tuple([target]) if is_single else target, ast.Tuple(list(map(name, variables)))
        )

    def fill() -> None:
        for each, item in pairs:
            lowering.assign(each, item)
        body()

    block = lowering.collected(fill)
    if names_in(*(item for _, item in pairs)).intersection(bound_in(block)):
        raise UnbatchableError(f"it assigns a name that is part of `{ast.unparse(iterable)}`")
    for variable, (start, stop, step) in zip(variables[::-1], ranges[::-1], strict=True):
        if start is _AFTER_THE_OUTER:
            start = filled("_0 + 1", name(variables[variables.index(variable) - 1]))
        block = [loop := Loop(variable, start, stop, step, block, source)]
    return loop


def _callee(module: Module, node: ast.expr) -> str | None:
    match node:
        case ast.Call(function, _, []):
            return module.scopes.qualified(function)
    return None


def _elements(lowering: Lowerer, node: ast.expr) -> tuple[ast.expr, list[str]] | None:
    """Return the array of `a.flat` or `np.ndenumerate(a)`, and a variable for each of its axes."""
    module = lowering.frame.module
    match node:
        case ast.Attribute(array, "flat"):
            pass
        case ast.Call(args=[array]) if _callee(module, node) == "numpy.ndenumerate":
            pass
        case _:
            return None
    found = module.seen.type(array)
    if not (found and found.is_array and found.ndim and is_path(array)):
        raise UnbatchableError(f"it goes through `{ast.unparse(node)}`")
    return lowering.expression(array), [lowering.nest.fresh("i") for _ in range(found.ndim)]


def _bounds(arguments: Sequence[ast.expr]) -> tuple[ast.expr, ast.expr, ast.expr]:
    start, stop, step, *_ = (*([] if arguments[1:] else [filled("0")]), *arguments, filled("1"))
    return start, stop, step


def _ranges(lowering: Lowerer, node: ast.expr) -> list[tuple[ast.expr, ast.expr, ast.expr]] | None:
    """Return the start, the stop and the step of each range that an iterable counts through."""
    module = lowering.frame.module
    arguments: list[ast.expr] = getattr(node, "args", [])
    match node:
        case ast.Call(function, _, [ast.keyword("repeat", ast.Constant(int() as times))]):
            node, arguments = ast.Call(function, arguments, []), arguments * times
    match _callee(module, node), arguments:
        case "builtins.range", [_, *_]:
            return [_bounds(list(map(lowering.expression, arguments)))]
        case "builtins.reversed", [ast.Call(args=[_] | [_, _]) as inner]:
            if _callee(module, inner) == "builtins.range":
                start, stop, _ = _bounds(list(map(lowering.expression, inner.args)))
                return [(filled("_0 - 1", stop), filled("_0 - 1", start), filled("-1"))]
        case "itertools.product", _:
            if {_callee(module, each) for each in arguments} == {"builtins.range"}:
                return [bounds for each in arguments for bounds in _ranges(lowering, each) or ()]
        case "itertools.combinations", [
            ast.Call(args=[_] | [_, _]) as inner,
            ast.Constant(2 | 3 as count),
        ]:
            if _callee(module, inner) == "builtins.range":
                first = _bounds(list(map(lowering.expression, inner.args)))
                return [first, *[(_AFTER_THE_OUTER, *first[1:])] * (1 if count == 2 else 2)]
        case "numpy.ndindex", [ast.Attribute(_, "shape") as shape] | [
            ast.Starred(ast.Attribute(_, "shape") as shape)
        ]:
            found = module.seen.type(shape.value)
            axes = range(found.ndim if found else 0)
            return [_bounds([filled(f"_0[{n}]", lowering.expression(shape))]) for n in axes] or None
        case "numpy.ndindex", [ast.Tuple(elts=sizes)] | [*sizes]:
            return [_bounds([lowering.expression(size)]) for size in sizes] or None
    return None


def _items(lowering: Lowerer, node: ast.expr, variable: str) -> _Items:
    arguments: list[ast.expr] = getattr(node, "args", [])
    match _callee(lowering.frame.module, node), arguments:
        case "builtins.enumerate", [inner, *start]:
            items = _items(lowering, inner, variable)
            number: ast.expr = name(variable)
            if start:
                number = filled("_0 + _1", number, lowering.expression(start[0]))
            return items._replace(item=ast.Tuple([number, items.item]))
        case "builtins.zip", [_, *_]:
            parts = [_items(lowering, each, variable) for each in arguments]
            return _Items(
                [length for part in parts for length in part.lengths],
                ast.Tuple([part.item for part in parts]),
                [array for part in parts for array in part.arrays],
            )
        case "builtins.reversed", [inner]:
            array = lowering.expression(inner)
            item = filled("_0[len(_0) - 1 - _1]", array, name(variable))
            return _Items([filled("len(_0)", array)], item, [(inner, array)])
    array = lowering.expression(node)
    return _Items(
        [filled("len(_0)", array)], filled("_0[_1]", array, name(variable)), [(node, array)]
    )


def _paired(target: ast.expr, item: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
    match target, item:
        case ast.Tuple(targets), ast.Tuple(items) if len(targets) == len(items):
            return [each for pair in zip(targets, items, strict=True) for each in _paired(*pair)]
    return [(target, item)]


def _note_arrays(
    nest: Nest, module: Module, arrays: Sequence[tuple[ast.expr, ast.expr]], source: ast.AST
) -> None:
    walked, is_sure = walked_forms(module, source, [original for original, _ in arrays])
    found = {lowered: walked[original] for original, lowered in arrays if original in walked}
    names = (each for each in ast.walk(nest.statement) if isinstance(each, ast.Name))
    bound = {users(each.id) for each in names if isinstance(each.ctx, ast.Store)}
    is_outermost = nest.site in (source, module.file.parent(source))
    are_given = all(is_users(each) and each not in bound for each in names_in(*found))
    if is_sure or ((is_outermost or are_given) and all(map(is_path, found))):
        nest.forms.update(found.items())
        checks = (f"type({ast.unparse(each)}) is np.ndarray" for each in found)
        nest.preconditions += () if is_sure else checks


def walked_forms(
    module: Module, loop: ast.AST, iterables: Sequence[ast.expr]
) -> tuple[dict[ast.expr, list[Argument]], bool]:
    """Return what a loop's steps tell of its iterables, and whether none can have been a list.

    The rows of a `zip` do not say which of its arguments they belong to, but they come in order.
    """
    seen = module.seen
    rows = seen.iterations(loop) or seen.iterations(module.file.parent(loop) or loop)
    by_type: dict[Type, list[Argument]] = {}
    for form in (form for row in rows for form in seen.context.call(row).arguments[:1]):
        by_type.setdefault(type_of(form), []).append(form)
    groups, passes = list(by_type.values()), passes_seen(module, loop)
    steps = sum(seen.context.data.rows[row].count for row in rows)
    is_one_each = len(groups) == len(iterables) and not getattr(loop, "generators", [])[1:]
    if not is_one_each and (len(groups) != 1 or steps < len(iterables) * passes):
        return {}, True
    if len(groups) == 1 and getattr(loop, "generators", [])[1:]:
        passes = 0
    forms = {each: groups[n % len(groups)] for n, each in enumerate(iterables)}
    found = {e: f for e, f in forms.items() if not (seen.forms(e) or _may_be_iterator(module, e))}
    return found, is_one_each or bool(passes)


def _may_be_iterator(module: Module, node: ast.expr) -> bool:
    """The steps of an iterator over an array look like those of the array."""
    made = (each for each in sources(module, node) if not module.seen.forms(each))
    callees = {_callee(module, each) or getattr(each, "attr", "") for each in made}
    return any(each == "flat" or each.startswith(("builtins.", "itertools.")) for each in callees)


def passes_seen(module: Module, loop: ast.AST) -> int:
    """Return how many passes a loop made in all, by the ops that run in each; 0 if it has none."""
    return next(iter(_counts_in_every_pass(module, loop).values()), 0)


def saw_other_types(module: Module, code: ast.AST) -> bool:
    """Whether some calls had lists or numbers where others had arrays. Those leave no rows."""
    seen, kinds = module.seen, ast.For | ast.If | ast.FunctionDef | Comprehension
    names = (each for each in ast.walk(code) if isinstance(each, ast.Name))
    bound = {each.id for each in names if isinstance(each.ctx, ast.Store)}

    def is_telling(node: ast.AST) -> bool:
        """What the code assigns may well start as a number and become an array."""
        paths = (e for e in ast.iter_child_nodes(node) if isinstance(e, ast.expr) and is_path(e))
        return isinstance(node, ast.Subscript) or any(ast.unparse(e) not in bound for e in paths)

    for block in (each for each in ast.walk(code) if isinstance(each, kinds)):
        counts = _counts_in_every_pass(module, block)
        counts = {node: count for node, count in counts.items() if isinstance(node, _OPERATORS)}
        rows = seen.iterations(block) if isinstance(block, ast.For) else []
        steps = sum(seen.context.data.rows[row].count for row in rows)
        telling = (count for node, count in counts.items() if is_telling(node))
        if any(0 < count < max(counts.values(), default=0) for count in (*telling, steps)):
            return True
    return False


def has_narrow_floats(module: Module, code: ast.AST) -> bool:
    """A NumPy double would widen them, where a Python float does not."""
    calls = map(module.seen.context.call, module.seen.rows_in(code))
    forms = (form for call in calls for form in (*call.arguments, call.result) if form)
    return any(type_of(form).dtype[1:] in ("f2", "f4", "c8", "c16") for form in forms)


def _counts_in_every_pass(module: Module, loop: ast.AST) -> dict[ast.AST, int]:
    is_filtered = any(each.ifs for each in getattr(loop, "generators", ()))
    pending: list[ast.AST] = [] if is_filtered else list(filter(None, [getattr(loop, "elt", None)]))
    for each in getattr(loop, "body", ()):
        is_simple = not hasattr(each, "body")
        pending += [each] if is_simple else [each.test] if isinstance(each, ast.If) else []
        if leaves(each, ast.Break, ast.Continue, ast.Return):
            break
    found: dict[ast.AST, int] = {}
    for node in pending:
        counts: Counter[str] = Counter()  # `a[i] += x` both reads and writes
        for row in module.seen.rows(node):
            counts[module.seen.context.call(row).op.name] += module.seen.context.data.rows[
                row
            ].count
        found |= {node: max(counts.values())} if counts else {}
        may_skip = isinstance(node, ast.BoolOp | ast.IfExp | ast.Lambda | Comprehension)
        if not (may_skip or getattr(node, "ops", [])[1:]):
            pending += ast.iter_child_nodes(node)
    return found
