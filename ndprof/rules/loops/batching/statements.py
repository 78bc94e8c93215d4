"""Runs the statements of a nest on batches."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from ndprof.rules.loops.batching import lists, masks, outside, padding, sharing, stores
from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.cells import Cell
from ndprof.rules.loops.batching.elementwise import as_array
from ndprof.rules.loops.batching.expressions import Expressions
from ndprof.rules.loops.batching.indexing import load
from ndprof.rules.loops.batching.sharing import Shared
from ndprof.rules.loops.batching.values import Place, Span, Value, spelled, whole
from ndprof.rules.loops.nests.nest import (
    UNSET,
    Assign,
    SequentialError,
    Statement,
    UnbatchableError,
    Update,
    bound_by,
    bound_in,
    names_in,
    nodes_in,
    plain,
    walk,
)
from ndprof.rules.loops.nests.syntax import is_same, is_value_first, root_of
from ndprof.source.effects import is_path
from ndprof.source.types import type_of


class Statements(Expressions):
    """Assignments and updates. Branches and loops are a subclass's."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self.cells: dict[str, Cell] = {}
        #: The variables that the passes of the batched loops around share.
        self.shared: dict[str, Shared] = {}
        #: The lists that inner loops have built.
        self.lists: dict[str, Value] = {}
        self._mutated = {
            variable
            for each in walk([batch.nest.loop])
            if (isinstance(each, Update) and each.result is None and each.how != "append")
            or (isinstance(each, Assign | Update) and not isinstance(each.target, ast.Name))
            for variable in names_in(root_of(each.target))
        }

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Afterwards, forget the variables that were assigned meanwhile, and their cells."""
        outer = self.variables, self.cells, self.shared
        self.variables, self.cells, self.shared = outer[0].copy(), outer[1].copy(), outer[2].copy()
        yield
        self.variables, self.cells, self.shared = outer

    def rebound_in(self, block: Sequence[Statement]) -> list[str]:
        """Return the variables that get new values, as an array that `+=` changes does not."""

        def is_array(variable: str) -> bool:
            if variable in self.variables or variable in self.assigned:
                found = self.variables.get(variable)
                return isinstance(found, Place) or bool(found and found.shape and found.place)
            return bool(outside.initial(self.batch, variable).shape)

        return [
            variable
            for variable in bound_in(block)
            if not all(
                isinstance(each, Update) and each.result is None and each.how != "append"
                for each in walk(block)
                if bound_by(each) == variable
            )
            or not is_array(variable)
        ]

    def reference(self, node: ast.expr) -> Value | Place:
        found = super().reference(node)
        cell = self.cells.get(getattr(node, "id", ""))
        return cell.read() if cell and found is cell.value else found

    def open_cell(self, variable: str, at: Statement) -> Cell:
        """Keep a variable in a cell from here on."""
        if variable not in self.cells:
            start = (
                self._owned(variable, self.variables[variable])
                if variable in self.variables
                else None
            )
            self.cells[variable] = Cell.opened(self.batch, (at, variable), variable, start)
            self.variables[variable] = self.cells[variable].value
        return self.cells[variable]

    def assign(self, statement: Assign) -> None:
        target = statement.target
        if statement.value is UNSET:
            return
        if isinstance(target, ast.Name):
            self._bind(target.id, self.reference(statement.value), statement.value)
        else:
            self._store(target, "", statement.value)

    def update(self, statement: Update) -> None:
        batch, target, how = self.batch, statement.target, statement.how
        variable = bound_by(statement) or ""
        is_reversed = is_value_first(statement)
        if how == "append":
            self._append(statement)
        elif variable in self.shared:
            value, cell = self.value(statement.value), self.shared[variable].cell
            cell.accumulate(how, value, is_reversed=is_reversed, is_augmented=not statement.result)
        elif variable and statement.result:
            self._bind(variable, self.reference(statement.result), statement.result)
        elif variable and variable in self.rebound_in([statement]):
            old = self.value(target)
            new = stores.combination(batch, how, old, self.value(statement.value))
            if old.shape and (
                variable not in self.cells or (new.dtype, new.rank) != (old.dtype, old.rank)
            ):
                raise UnbatchableError(f"it changes `{plain(variable)}`, which may be a view")
            self._bind(variable, new, ast.Constant(None))
        else:
            self._store(target, how, statement.value, is_reversed=is_reversed)

    def _store(
        self, target: ast.expr, how: str, node: ast.expr, *, is_reversed: bool = False
    ) -> None:
        batch, text = self.batch, self.batch.nest.quote(target)
        value = self.value(node, may_pad=True)
        if not how and lists.is_in_a_list(batch, target):
            assert isinstance(target, ast.Subscript)
            lists.store(batch, target, list(map(self.value, lists.indices_of(target))), value)
            return
        if not how and isinstance(target, ast.Subscript) and self._is_mask(target.slice):
            mask = self.value(target.slice)
            if mask.varies:
                masks.store(batch, self._place(target.value), mask, value, text)
                return
        place = self._place(target)
        if padding.is_uneven(batch, place):
            padding.store(batch, place, how, value, text)
        elif value.padding:
            raise UnbatchableError(padding.UNEVEN)
        elif how:
            stores.update(batch, place, how, value, text, is_reversed=is_reversed)
        else:
            stores.store(batch, place, value, text)

    def _is_mask(self, index: ast.expr) -> bool:
        kinds = {
            type_of(form).kind
            for form in self.batch.nest.forms_of(index)
            if getattr(form, "shape", ())
        }
        return kinds == {"b"} and not self.batch.nest.draws

    def _bind(self, variable: str, source: Value | Place, node: ast.expr) -> None:
        batch = self.batch
        if variable in self.shared:
            shared = self.shared[variable]
            if any(axis.parents for axis in batch.axes):
                _require_order(batch, shared.cell)
            shared.cell.assign(self.loaded(source, node))
        elif variable in self.cells:
            self.cells[variable].assign(self._owned(variable, self.loaded(source, node)))
        elif isinstance(source, Place) and self._is_live_view(source):
            self.variables[variable] = source._replace(
                indices=tuple(map(self._kept, source.indices))
            )
        else:
            value = self.loaded(source, node, may_pad=variable not in self._mutated)
            value = replace(value, group=None) if variable in self._mutated else value
            if (
                value.shape
                and variable in self._mutated
                and not value.is_shared
                and not value.is_list
            ):
                self.variables[variable] = whole(self._allocated(variable, value))
                return
            is_named = variable not in batch.nest.unnamed
            self.variables[variable] = batch.keep(
                self._owned(variable, value, is_kept=False), variable, named=is_named
            )

    def _is_live_view(self, place: Place) -> bool:
        """Whether it is a view that must show later writes."""
        is_view = any(isinstance(each, Span) for each in place.indices)
        is_copy = any(isinstance(each, Value) and each.shape for each in place.indices)
        is_written = place.array.levels or place.array.code in self.batch.lessons.written
        return bool(is_view and is_written) and not is_copy

    def _kept(self, index: Value | Span) -> Value | Span:
        if isinstance(index, Span):
            return Span(*(each and self.batch.keep(each, "index") for each in index))
        return self.batch.keep(index, "index") if index.is_volatile else index

    def _owned(self, variable: str, source: Value | Place, *, is_kept: bool = True) -> Value:
        """Return a value of which a copy is as good as the value itself."""
        if isinstance(source, Place):
            value = load(self.batch, source, f"`{plain(variable)}`")
            places = (each for each in self.variables.values() if isinstance(each, Place))
            if source.array.levels and sum(each.array is source.array for each in places) == 1:
                return value  # the loop made it, and has no other name for it
        else:
            value = source
        if value.masked and (is_kept or value.is_volatile or variable in self._mutated):
            raise UnbatchableError(f"`{plain(variable)}` has another size in each pass")
        if value.padding and is_kept:
            raise UnbatchableError(padding.UNEVEN)
        rebound = {cell.value.code for key, cell in self.cells.items() if key not in self._mutated}
        is_mutated = is_kept and variable in self._mutated and value.is_shared
        if value.shape and (is_mutated or (value.may_change and value.code not in rebound)):
            raise UnbatchableError(f"`{plain(variable)}` is a view of an array that changes")
        return value

    def _allocated(self, variable: str, value: Value) -> Value:
        """Return a new array that every pass may write to, in a part of its own."""
        batch, code = self.batch, self.batch.nest.fresh(variable)
        spread = batch.spread(value, batch.axes)
        made = f"({spread.code}){'' if set(value.axes) == set(batch.axes) else '.copy()'}"
        maker = re.fullmatch(r"(np\.(?:empty|ones|zeros))\((.*)\)", value.code)
        if maker and _is_one_call(value.code) and all(each.is_exact for each in value.shape):
            lengths = [*map(batch.length, batch.axes), *(each.code for each in value.shape)]
            made = f"{maker[1]}(({', '.join(lengths)}), {spelled(value.dtype)})"
            spread = spread.recoded(made)
        batch.emit(f"{code} = {made}")
        batch.count(spread)
        return Value(code, value.dtype, value.shape, batch.axes, levels=tuple(batch.levels))

    def _place(self, target: ast.expr) -> Place:
        found = self.reference(target)
        place = found.place if isinstance(found, Value) and found.shape else found
        if not isinstance(place, Place) or isinstance(target, ast.Attribute):
            raise UnbatchableError(f"it assigns to {self.batch.nest.quote(target)}")
        return place

    def _append(self, statement: Update) -> None:
        batch, target = self.batch, statement.target
        value, variable = self.value(statement.value), bound_by(statement) or ""
        shared, text = self.shared.get(variable), ast.unparse(target)
        if variable in self.variables and (not shared or not shared.cell.is_outside):
            if not shared or len(axes := sharing.axes_in_order(batch, shared.cell)) != 1:
                raise UnbatchableError(f"it builds the list `{plain(variable)}` in several steps")
            self.lists[variable] = sharing.gathered(
                batch, axes[0], as_array(batch, value) if value.items else value
            )
            return
        mentions = sum(
            isinstance(n, ast.expr) and is_same(n, target) for n in nodes_in([batch.nest.loop])
        )
        is_own = variable or names_in(target).isdisjoint(self.assigned)
        if (
            mentions > 1
            or not is_path(target)
            or not is_own
            or batch.nest.module.project.defines("append")
        ):
            raise SequentialError(f"it both appends to {batch.nest.quote(target)} and uses it")
        axes = sharing.axes_in_order(batch, Cell(batch, None, Value(text), (), ()))
        batch.lists.add(text)
        if batch.surroundings.may_be_unset(text):
            batch.require_passes()
        sharing.extend(batch, text, axes, value)


def _is_one_call(code: str) -> bool:
    node = ast.parse(code, mode="eval").body
    return isinstance(node, ast.Call) and is_path(node.func)


def _require_order(batch: Batch, cell: Cell) -> None:
    selections = [
        axis for axis in batch.axes if axis.parents and not set(axis.levels) <= set(cell.levels)
    ]
    if selections and (
        selections[1:]
        or any(not level.is_batched for level in batch.levels if level not in cell.levels)
    ):
        raise SequentialError(
            f"the order of the passes decides what `{plain(cell.value.code)}` holds"
        )
