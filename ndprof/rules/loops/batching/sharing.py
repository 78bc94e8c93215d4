"""How the passes of a loop share a variable, and the batched form of each way."""

import ast
import enum
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ndprof.rules.loops.batching import bounds, held, recurrences
from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.bounds import COUNT, Bounds
from ndprof.rules.loops.batching.cells import Cell
from ndprof.rules.loops.batching.elementwise import as_array, join
from ndprof.rules.loops.batching.operators import binary, logical
from ndprof.rules.loops.batching.stores import UFUNCS, combination, running_type
from ndprof.rules.loops.batching.values import (
    FLOAT,
    INT,
    Axis,
    Extent,
    Value,
    aligned,
    as_in_the_loop,
    cast,
    spelled,
)
from ndprof.rules.loops.nests.headers import has_narrow_floats
from ndprof.rules.loops.nests.nest import (
    Assign,
    If,
    Loop,
    SequentialError,
    Statement,
    UnbatchableError,
    Update,
    blocks_of,
    bound_by,
    names_in,
    plain,
    read_by,
    walk,
)
from ndprof.rules.loops.nests.syntax import SYMBOLS, is_same

#: To make an object of an element, for a list, costs about so many additions.
_BOXING = 40
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


class Way(enum.Enum):
    TOTAL = enum.auto()  # every pass adds to it, and none looks at it
    LIST = enum.auto()  # every pass appends to it
    LAST = enum.auto()  # passes assign it, and none looks at it
    RECORD = enum.auto()  # a pass assigns it if that has the best value so far
    SCAN = enum.auto()  # passes look at the total so far, or at the value of the pass before


@dataclass
class Shared:
    way: Way
    #: The one statement that changes it; for a record, the `if` around that.
    site: Statement
    cell: Cell


def way_of(variable: str, loop: Loop) -> tuple[Way, Statement]:
    inside = list(walk(loop.body))
    writes = [each for each in inside if bound_by(each) == variable]
    reads = [each for each in inside if variable in read_by(each)]
    ufuncs = {UFUNCS.get(getattr(each, "how", "")) for each in writes}
    match writes, reads:
        case [Update(how="append")], []:
            return Way.LIST, writes[0]
        case _, [] if len(ufuncs) == 1 and all(ufuncs):
            return Way.TOTAL, writes[0]
        case [Assign()], []:
            return Way.LAST, writes[0]
        case [Assign() as write], [If() as test] if write in test.body and contest(test, variable):
            return Way.RECORD, test
        case [Assign() | Update() as write], _ if write not in reads or is_recurrence(write):
            block = next(b for each in (loop, *inside) for b in blocks_of(each) if write in b)
            is_scan = isinstance(write, Assign) or (write.how in UFUNCS and write.how not in "&|^")
            if is_scan and set(reads) <= set(walk(block)):
                return Way.SCAN, write
    raise SequentialError(f"each pass reads `{plain(variable)}`, which the pass before wrote")


def is_recurrence(statement: Assign | Update) -> bool:
    """Whether it gives a variable a value that follows from its old one in a way that is known."""
    value, old = recurrences.new_value(statement), statement.target
    is_own_input = bound_by(statement) in read_by(statement)
    return bool(
        is_own_input and value and (recurrences.is_linear(value, old) or held.is_held(value, old))
    )


def contest(branch: If, variable: str) -> tuple[str, ast.expr] | None:
    """Return the operator and the candidate of `if candidate < best: best = candidate`."""
    match branch.test:
        case ast.Compare(left, [op], [right]) if SYMBOLS[type(op)] in _MIRRORED:
            symbol = SYMBOLS[type(op)]
            if isinstance(left, ast.Name) and left.id == variable:
                left, right, symbol = right, left, _MIRRORED[symbol]
        case _:
            return None
    is_plain = all(isinstance(each, Assign) and bound_by(each) for each in branch.body)
    is_best = isinstance(right, ast.Name) and right.id == variable not in names_in(left)
    is_taken = any(
        bound_by(each) == variable and is_same(each.value, left)
        for each in branch.body
        if isinstance(each, Assign)
    )
    return (symbol, left) if is_plain and is_best and is_taken and not branch.orelse else None


def axes_in_order(batch: Batch, cell: Cell) -> list[Axis]:
    """Return the axes of the passes that share a cell, if a batch has those in the loop's order."""
    is_batched = all(level.is_batched for level in batch.levels if level not in cell.levels)
    if not is_batched or not set(cell.home) <= set(batch.axes):
        raise SequentialError(
            f"the order of the passes decides what `{plain(cell.value.code)}` holds"
        )
    return cell.extra_axes


def winners(batch: Batch, cell: Cell, symbol: str, candidate: Value) -> Value:
    """Return the mask of the passes whose candidate is best, and beats the old record."""
    extra = axes_in_order(batch, cell)
    if candidate.shape or candidate.kind not in "iuf":
        raise UnbatchableError("it compares something other than real numbers")
    batch.require_passes()
    candidate = batch.keep(batch.spread(batch.exact(candidate), batch.axes))
    axes = tuple(n for n, axis in enumerate(batch.axes) if axis in extra)
    setting = f"axis={axes if axes[1:] else axes[0]}" + (", keepdims=True" if cell.home else "")
    which = "fmin" if symbol[0] == "<" else "fmax"
    best = f"np.{which}.reduce({candidate.code}{'' if len(batch.axes) == 1 else f', {setting}'})"
    beats = binary(batch, symbol, candidate, cell.value)
    return logical(batch, "and", beats.recoded(f"{candidate.code} == {best}"), beats)


def scanned(batch: Batch, start: Value, how: str, value: Value, axis: Axis) -> Value:
    """Return what an update leaves after each pass along an axis."""
    value = batch.spread(batch.exact(value), batch.ordered([axis, *value.axes]))
    arguments = [value.code, *([f"axis={value.axes.index(axis)}"] if value.labels[1:] else [])]
    function, dtype, limit = f"f{how}.accumulate", value.dtype, value.bounds
    if how not in ("max", "min"):
        function = "cumprod" if how == "*" else "cumsum"
        limit = Bounds() if how == "*" else bounds.combined("*", value.bounds, COUNT)
        dtype = running_type(batch, how, start, value)
        is_natural = dtype == value.dtype and dtype in (INT, FLOAT)
        arguments += [] if is_natural else [f"dtype={spelled(dtype)}"]
    code = f"np.{function}({', '.join(arguments)})"
    running = value.recoded(code, dtype=dtype, bounds=limit, is_shared=False, is_overwritten=False)
    return combination(batch, how, start, batch.count(running, 3))


def counted(batch: Batch, start: Value, step: Value, axes: Sequence[Axis]) -> Value:
    """Return what each pass of several loops finds in a counter that all of them add to."""
    batch.require_passes()
    lengths = list(map(batch.length, axes))
    code = f"np.arange({' * '.join(lengths)}).reshape({', '.join(lengths)})"
    passes = batch.count(Value(code, INT, axes=tuple(axes), is_weak=True, bounds=COUNT))
    return binary(
        batch, "+", start, passes if step.literal == 1 else binary(batch, "*", passes, step)
    )


def shifted(batch: Batch, start: Value, after: Value, axis: Axis, wish: str) -> Value:
    """Return what each pass finds: the start, and then what the pass before has left."""
    typed = join(start, replace(after, axes=(axis,)))
    if after.kind != "f" or typed.kind != "f":
        batch.confirm_guesses(start)
    if start.rank != after.rank:
        raise UnbatchableError(f"the shape of `{plain(wish)}` changes")
    batch.needs_passes.add(axis)
    after = batch.spread(cast(after, typed.dtype), batch.ordered([axis, *after.axes, *start.axes]))
    position, variable = after.axes.index(axis), batch.nest.fresh(wish)
    code = (
        f"np.roll({after.code}, 1{f', axis={position}' if after.axes[1:] or after.shape else ''})"
    )
    others = [each for each in after.axes if each is not axis]
    batch.emit(f"{variable} = {code}")
    batch.emit(f"{variable}[{':, ' * position}0] = {aligned(start, others, after.rank)}")
    batch.count(after.recoded(code))
    return replace(typed, code=variable, axes=after.axes, is_shared=True, is_volatile=False)


def extend(batch: Batch, target: str, axes: Sequence[Axis], value: Value) -> None:
    """Add every pass's item to a list."""
    consumer = batch.nest.consumers.get(target)
    if consumer in ("max", "min") and value.kind in "iuf" and not value.shape:
        # The built-in passes over a NaN unless that comes first, so these two stand for all.
        batch.require_passes()
        items = batch.keep(_in_one_row(batch, axes, value))
        ends = (f"{items.code}[0]", f"np.f{consumer}.reduce({items.code})")
        codes = (as_in_the_loop(items.recoded(code, axes=())).code for code in ends)
        batch.emit(f"{target} += [{', '.join(codes)}]")
        return
    nest = batch.nest
    is_converted = consumer == "array" and target in nest.initial and not nest.draws
    is_double = value.dtype == FLOAT and not has_narrow_floats(nest.module, nest.statement)
    if value.is_mixed and is_converted and is_double and not nest.is_typed_by_first:
        batch.may_be_integers, value = True, replace(value, is_mixed=False)
    batch.views.append((target, batch.step(axes, value.shape), True))
    if consumer == "array" and not batch.is_blocked:
        batch.require_passes()
        items = _in_one_row(batch, axes, as_array(batch, value))
        batch.emit(f"{target} = {f'({items.code}).copy()' if items.is_shared else items.code}")
        return
    batch.emit(
        line := f"{target}.extend({_items(batch, axes, value, is_copied=consumer == 'array')})"
    )
    batch.spend(line, axes, (), _BOXING)


def gathered(batch: Batch, axis: Axis, value: Value) -> Value:
    """Return the list that an inner loop builds, for each pass of the loops around it."""
    level = axis.levels[0]
    if value.dtype is None or axis.parents or not batch.ensure_around(level, level.spare):
        raise UnbatchableError("it builds a list whose length or type is not known")
    outer = tuple(each for each in batch.axes if each in value.axes and each is not axis)
    value = batch.spread(value, [*outer, axis])
    extent = Extent(str(axis.length), round(level.passes), True)
    return batch.keep(
        value.recoded(value.code, axes=outer, shape=(extent, *value.shape), is_list=True), "items"
    )


def _in_one_row(batch: Batch, axes: Sequence[Axis], value: Value) -> Value:
    """Return the values of all passes along one axis, in the loop's order."""
    value = batch.spread(batch.exposed(value), axes)
    if not axes[1:]:
        return value
    if not value.shape:
        return value.recoded(f"({value.code}).ravel()")
    batch.require_passes()
    value = batch.keep(value)
    lengths = [" * ".join(map(batch.length, axes)), *batch.own_lengths(value)]
    return value.recoded(f"{value.code}.reshape({', '.join(lengths)})")


def _items(batch: Batch, axes: Sequence[Axis], value: Value, *, is_copied: bool = False) -> str:
    if value.items:
        columns = ", ".join(_items(batch, axes, batch.current(item)) for item in value.items)
        return f"map(list, zip({columns}))" if value.is_list else f"zip({columns})"
    is_view = (
        value.shape
        and not value.is_list
        and (value.place or not set(axes) <= set(value.axes) or value.is_overwritten)
    )
    if value.dtype is None or (is_view and (value.is_volatile or not is_copied)):
        raise UnbatchableError("it collects something other than new arrays or numbers")
    code = f"({_in_one_row(batch, axes, value if is_copied else batch.lasting(value)).code})"
    if value.is_weak or (is_copied and not value.shape and value.dtype in (INT, FLOAT)):
        return f"{code}.tolist()"
    if value.is_list and value.rank > 1:
        raise UnbatchableError("it collects lists of lists")
    return f"map(list, {code})" if value.is_list else code
