"""Runs the statements in which each pass goes on from the value of the pass before."""

import ast
from collections.abc import Sequence
from dataclasses import replace

from ndprof.rules.loops.batching import endings, held, partly, recurrences, sharing, stores
from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.elementwise import as_array
from ndprof.rules.loops.batching.endings import Ending
from ndprof.rules.loops.batching.expressions import margins
from ndprof.rules.loops.batching.indexing import load, locate
from ndprof.rules.loops.batching.sharing import Way
from ndprof.rules.loops.batching.statements import Statements
from ndprof.rules.loops.batching.values import Axis, Place, Span, Value, integer
from ndprof.rules.loops.nests.nest import (
    Assign,
    SequentialError,
    Statement,
    UnbatchableError,
    Update,
    bound_by,
    bound_in,
    names_in,
    plain,
    read_by,
    walk,
)
from ndprof.rules.loops.nests.syntax import has_part, is_same, is_value_first, root_of


class Scans(Statements):
    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        #: What the scans under way will leave in their variables.
        self._scans: dict[str, Value] = {}
        self._endings: dict[str, Ending] = {}

    def begin_scans(self, block: Sequence[Statement], position: int) -> None:
        """Work out the variables that the passes hand on, before the statement that needs them."""
        reads = {variable for each in walk([block[position]]) for variable in read_by(each)}
        for variable, shared in self.shared.items():
            site = shared.site
            is_due = site is block[position] or (variable in reads and site in block[position:])
            if shared.way is Way.SCAN and is_due and variable not in self._scans:
                assert isinstance(site, Assign | Update)
                self._begin_scan(variable, site, block[position : block.index(site)])

    def _begin_scan(
        self, variable: str, site: Assign | Update, between: Sequence[Statement]
    ) -> None:
        """`between` are the statements from here to the site, whose value is needed before them."""
        batch, cell = self.batch, self.shared[variable].cell
        refusal = SequentialError(
            f"each pass reads `{plain(variable)}`, which the pass before wrote"
        )
        axis, *others = sharing.axes_in_order(batch, cell)
        if names_in(site.value).intersection(bound_in(between)):
            raise refusal
        if sharing.is_recurrence(site) and (node := recurrences.new_value(site)):
            reads = names_in(node) - {variable}
            is_changed = reads & self._mutated or reads & self.shared.keys() or batch.nest.draws
            if others or (between and is_changed):
                raise refusal
            if held.is_held(node, site.target):
                solution = held.solved(batch, node, site.target, cell.value, self.value)
                value = partly.starting_as(cell.start, solution.values)
                self._endings[variable] = endings.of_held(solution)
            else:
                value = recurrences.solved(batch, node, site.target, cell.value, self.value)
            self._end_of_scan(variable, self._kept_as(variable, value), axis, between)
            return
        value = self.value(site.value)
        if between and (value.is_volatile or batch.nest.draws):
            raise refusal
        if others:
            is_counted = isinstance(site, Update) and site.how == "+" and cell.value.is_integer
            if not (is_counted and value.is_integer and value.is_weak and not value.axes):
                raise refusal
            before = sharing.counted(batch, cell.value, value, [axis, *others])
            self.variables[variable] = before = batch.keep(before, variable)
            self._scans[variable] = stores.combination(batch, "+", before, value)
            return
        if isinstance(site, Update):
            if cell.value.shape or (site.how in ("max", "min") and is_value_first(site)):
                raise refusal
            is_retyped = site.how in ("max", "min") and value.dtype != cell.value.dtype
            if is_retyped and variable in batch.nest.outputs:
                batch.assume(f"`{plain(variable)}` may end as an equal number of another type")
            self._endings[variable] = endings.of_update(site.how, value)
            value = sharing.scanned(batch, cell.start, site.how, as_array(batch, value), axis)
        else:
            value = self._kept_as(variable, value)
        self._end_of_scan(variable, value, axis, between)

    def _kept_as(self, variable: str, value: Value) -> Value:
        if value.is_mixed and variable in self.batch.nest.outputs:
            raise UnbatchableError(f"`{plain(variable)}` has another type in some passes")
        return value

    def _end_of_scan(
        self, variable: str, value: Value, axis: Axis, between: Sequence[Statement]
    ) -> None:
        batch, start = self.batch, self.shared[variable].cell.start
        self._scans[variable] = after = batch.keep(self._owned(variable, value), variable)
        if between:
            before = sharing.shifted(batch, start, after, axis, variable)
            self.variables[variable] = partly.starting_as(start, before)

    def end_scan(self, statement: Statement) -> bool:
        """If this is the statement that a scan stands for, give its variable the new values."""
        variable = bound_by(statement) or ""
        if variable not in self._scans:
            return False
        self.variables[variable] = after = self._scans.pop(variable)
        cell = self.shared[variable].cell
        cell.assign(replace(after, is_mixed=False), self._endings.pop(variable, None))
        return True

    def array_scan(self, statement: Assign | Update) -> bool:
        """Batch `a[i] = a[i - 1] + x`, if the statement is that."""
        batch, target = self.batch, statement.target
        axis = batch.axes[-1] if batch.axes else None
        if (
            not (isinstance(target, ast.Subscript) and axis)
            or axis.levels != (batch.levels[-1],)
            or axis.parents
        ):
            return False
        if self._array_recurrence(statement):
            return True
        match statement:
            case Update(how=how, value=earlier) if how in ("+", "*", "max", "min"):
                other: ast.expr = target
                is_right = not is_value_first(statement)
            case Assign(
                value=ast.Call(ast.Name("builtins.max" | "builtins.min" as how), [left, right], [])
            ):
                how = how.removeprefix("builtins.")
                is_right = is_same(root_of(right), root_of(target))
                earlier, other = (right, left) if is_right else (left, right)
            case Assign(value=ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() as op, right)):
                how = {ast.Add: "+", ast.Sub: "-"}.get(type(op), "*")
                is_right = how != "-" and is_same(root_of(right), root_of(target))
                earlier, other = (right, left) if is_right else (left, right)
            case _:
                return False
        if not (isinstance(earlier, ast.Subscript) and is_same(root_of(earlier), root_of(target))):
            return False
        if any(isinstance(node, ast.Call) for each in (earlier, target) for node in ast.walk(each)):
            return False
        place, source = self._place(target), self.reference(earlier)
        text = batch.nest.quote(earlier)
        if not isinstance(source, Place) or not _is_one_pass_behind(batch, source, place):
            return False
        stores.note_write(batch, place, text)
        value = as_array(batch, self.value(other))
        before = load(batch, source, text)
        read = batch.accesses[-1]
        if how in ("max", "min") and is_right:  # a NaN that comes first starts the scan anew
            for each in [before] if other is target else [before, value]:
                batch.require_finite(each, is_target=each is before and not batch.levels[1:])
        batch.needs_passes.add(axis)
        start = _in_first_pass(batch, source, before)
        is_typed = stores.combination(batch, how, start, value).dtype == start.dtype
        if not (is_typed and before.is_view and set(before.axes) == set(batch.axes)):
            raise SequentialError(f"each pass reads {text}, which the pass before wrote")
        totals = sharing.scanned(batch, start, how, value, axis)
        stores.store(batch, place, totals, batch.nest.quote(target))
        read.excused = batch.accesses[-1]
        return True

    def _array_recurrence(self, statement: Assign | Update) -> bool:
        """Batch `a[i] = factor * a[i - 1] + x`, or a choice of `a[i - 1]`, but no running total."""
        batch, target, node = self.batch, statement.target, recurrences.new_value(statement)
        array = getattr(target, "value", target)
        parts = (n for n in (ast.walk(node) if node else ()) if isinstance(n, ast.Subscript))
        reads = [n for n in parts if is_same(n.value, array) and not is_same(n, target)]
        if not (node and reads):
            return False
        is_held = held.is_held(node, reads[0])
        if not (is_held or recurrences.scales(node, reads[0])):
            return False
        if any(isinstance(n, ast.Call) for each in (reads[0], target) for n in ast.walk(each)):
            return False
        place, source = self._place(target), self.reference(reads[0])
        if not isinstance(source, Place) or not _is_one_pass_behind(batch, source, place):
            return False
        stores.note_write(batch, place, text := batch.nest.quote(reads[0]))
        before = load(batch, source, text)
        read = batch.accesses[-1]
        if not before.is_view or before.axes != batch.axes:
            return False
        start = _in_first_pass(batch, source, before)
        if is_held and has_part(node, target):
            self._allow_idle_stores(place)
        if is_held:
            values = held.solved(batch, node, reads[0], start, self.value).values
        else:
            values = recurrences.solved(batch, node, reads[0], start, self.value)
        if values.dtype != start.dtype:
            raise SequentialError(f"each pass reads {text}, which the pass before wrote")
        stores.store(batch, place, values, batch.nest.quote(target))
        read.excused = batch.accesses[-1]
        return True

    def _allow_idle_stores(self, place: Place) -> None:
        """See to it that a pass which left its element alone can store that anew."""
        batch, array = self.batch, place.array.code
        if not all(batch.ensure(each) for each in margins(place)):
            raise UnbatchableError(f"`{plain(array)}` may be shorter than the loop")
        if stores.is_given(batch, array):
            batch.demand(f"{array}.flags.writeable")


def _in_first_pass(batch: Batch, place: Place, loaded: Value) -> Value:
    """Return what the first pass of the innermost batched loop reads from a place."""
    axis = batch.axes[-1]
    if loaded.axes != (axis,) or loaded.shape or place.array.axes:
        return stores.one_pass(loaded, [axis], "0")
    first = {axis.levels[0].variable: axis.first}
    indices = [
        integer(each.polynomial.at(first)) if isinstance(each, Value) and each.polynomial else each
        for each in place.indices
    ]
    return loaded.recoded(locate(batch, place._replace(indices=tuple(indices)), "").target, axes=())


def _is_one_pass_behind(batch: Batch, source: Place, target: Place) -> bool:
    level = batch.levels[-1]
    back = {level.variable: -level.step + level.variable}

    def is_behind(earlier: Value | Span, later: Value | Span) -> bool:
        if isinstance(earlier, Span) or isinstance(later, Span):
            return all(isinstance(each, Span) and each.is_whole for each in (earlier, later))
        first, second = batch.polynomial(earlier), batch.polynomial(later)
        return second is not None and first == second.at(back) and batch.proves(second.at(back))

    is_same_array = source.array.code == target.array.code
    return is_same_array and all(map(is_behind, source.indices, target.indices))
