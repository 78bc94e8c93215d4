"""Follows in which passes a cell still holds one of Python's numbers."""

from collections.abc import Hashable, Sequence

from ndprof.rules.loops.batching import bounds
from ndprof.rules.loops.batching.batch import Batch, RetryError
from ndprof.rules.loops.batching.indexing import locate
from ndprof.rules.loops.batching.partly import mask_of, part_of
from ndprof.rules.loops.batching.stores import one_pass, put
from ndprof.rules.loops.batching.values import BOOL, Axis, Partly, Value, constant, whole
from ndprof.rules.loops.nests.nest import plain
from ndprof.rules.loops.nests.polynomials import implies

_ANYTHING = Partly(bounds.ANY, frozenset(), frozenset(), None)


class Shadow:
    """For a cell of NumPy's numbers. One that all passes share still has the loop's own type."""

    def __init__(self, batch: Batch, key: Hashable, cell: Value) -> None:
        self._batch, self._key = batch, key
        self._place = len(batch.levels), len(batch.selections), batch.branches
        lessons = batch.lessons
        self._mask: Value | None = None
        #: Whether the mask is still true everywhere.
        self._is_new = True
        #: None while it is NumPy's in all passes.
        self._part = _ANYTHING if key in lessons.refilled else None
        is_traced = key in lessons.traced - lessons.untraceable
        if is_traced and not cell.axes:
            self._mask = Value(f"(not isinstance({cell.code}, np.generic))", BOOL, is_volatile=True)
        elif is_traced:
            code = batch.nest.fresh(f"{plain(cell.code)}_is_python")
            self._mask = Value(code, BOOL, axes=batch.axes, is_volatile=True, is_overwritten=True)
            batch.emit(f"{code} = np.ones(({', '.join(map(batch.length, batch.axes))}), bool)")

    def read(self) -> Partly | None:
        mask = self._mask and self._batch.current(self._mask)
        return self._part and self._part._replace(sources=frozenset({self._key}), mask=mask)

    def assign(self, value: Value, extra: Sequence[Axis] = ()) -> None:
        part = part_of(value)
        if part:
            self._widen(part)
        elif self._is_in_every_pass and self._key not in self._batch.lessons.refilled:
            self._part = None
        if self._mask and not (value.is_weak and self._is_new):
            self._store(mask_of(self._batch, part) if part else constant(False), extra)
        self._is_new = False

    def accumulate(self, how: str, value: Value, extra: Sequence[Axis]) -> None:
        """`value` is what each pass combines it with."""
        part, is_choice = part_of(value), how in ("max", "min")
        self._is_new = False
        if not (part or is_choice):
            self.assign(value, extra)
            return
        if part and (self._part or is_choice):
            self._widen(part if is_choice else part._replace(bounds=bounds.ANY))
        if self._mask and (is_choice or not value.is_weak):
            self._store(None, extra)

    @property
    def _is_in_every_pass(self) -> bool:
        batch, (depth, *others) = self._batch, self._place
        has_passes = all(implies(batch.facts, each.spare) for each in batch.levels[depth:])
        return has_passes and others == [len(batch.selections), batch.branches]

    def _widen(self, part: Partly) -> None:
        batch, old = self._batch, self._part or part
        # In a loop that stays, the code so far will find this value too.
        is_repeated = any(not each.is_batched for each in batch.levels[self._place[0] :])
        if is_repeated and self._key not in batch.lessons.refilled:
            batch.lessons.refilled.add(self._key)
            raise RetryError
        limit = bounds.hull(old.bounds, part.bounds)
        self._part = old._replace(bounds=limit, guesses=old.guesses | part.guesses)

    def _store(self, mask: Value | None, extra: Sequence[Axis]) -> None:
        batch = self._batch
        batch.needs_passes.update(extra)
        if not (self._mask and self._mask.axes):
            return
        if not mask:
            batch.lessons.untraceable.add(self._key)
            raise RetryError
        place = locate(batch, whole(self._mask), "", writes=True)
        put(batch, place, one_pass(batch.current(mask), extra))
