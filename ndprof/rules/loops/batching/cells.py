"""Variables whose values cross the edge of a branch or of a loop, and so need a fixed type."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from ndprof.rules.loops.batching import endings
from ndprof.rules.loops.batching.batch import FITS_IN_64_BITS, Batch, RetryError
from ndprof.rules.loops.batching.bounds import Bounds, limits
from ndprof.rules.loops.batching.elementwise import as_array, join
from ndprof.rules.loops.batching.endings import Ending
from ndprof.rules.loops.batching.indexing import Located, locate
from ndprof.rules.loops.batching.shadows import Shadow
from ndprof.rules.loops.batching.stores import combination, combine, one_pass, put, reduced
from ndprof.rules.loops.batching.values import (
    ONE,
    Axis,
    DType,
    Level,
    Place,
    Value,
    aligned,
    cast,
    spelled,
    whole,
)
from ndprof.rules.loops.nests.nest import UnbatchableError, plain
from ndprof.source.aliases import Overlap, origins, overlap
from ndprof.source.values import effects_in

#: A Python integer in a cell is taken to be this large. One that grows by no more than the
#: margin in a pass cannot leave 64 bits in any loop that ends.
_COUNTER = 2**40
_MARGIN = 2**32


@dataclass(eq=False)
class Cell:
    batch: Batch
    key: Hashable
    #: Its variable and its type, which is None until that has been learnt.
    value: Value
    #: The axes and the loops around the place where it was made.
    home: tuple[Axis, ...]
    levels: tuple[Level, ...]
    #: It is the user's own variable, in which anything can stand.
    is_outside: bool = False
    _dtypes: set[DType | None] = field(default_factory=set)
    _in_places: set[bool] = field(default_factory=set)
    _stores: int = 0
    _shadow: Shadow | None = None

    @staticmethod
    def opened(batch: Batch, key: Hashable, variable: str, start: Value | None) -> "Cell":
        """Write the cell's first value, with the type and the axes that it will come to need."""
        lessons, code = batch.lessons, batch.nest.fresh(variable)
        start = start and batch.exact(batch.current(start))
        typed = lessons.cells.get(key) or start or Value("")
        varies = key in lessons.varying or bool(start and start.axes)
        is_counter = typed.is_weak and typed.kind == "i"
        value = Value(
            code,
            typed.dtype,
            typed.shape,
            batch.axes if varies else (),
            is_weak=typed.is_weak,
            is_mixed=typed.is_mixed,
            guesses=typed.guesses,
            bounds=Bounds(-_COUNTER, _COUNTER) if is_counter else limits(typed.dtype),
            is_shared=True,
            is_volatile=True,
            is_overwritten=key in lessons.in_place,
        )
        cell = Cell(batch, key, value, batch.axes, tuple(batch.levels))
        if value.dtype is not None and not (value.is_weak or value.shape):
            cell._shadow = Shadow(batch, key, value)
        if start:
            cell._allow(start)
            if cell._shadow:
                cell._shadow.assign(start)
            batch.emit(f"{code} = {cell._whole(start)}")
        elif varies and value.dtype is not None and key in lessons.in_place:
            batch.emit(f"{code} = np.empty({cell._shape(value)}, {spelled(value.dtype)})")
        return cell

    @property
    def extra_axes(self) -> list[Axis]:
        """The axes of the passes at hand along which the cell has one value only."""
        return [axis for axis in self.batch.axes if not set(axis.levels) & set(self.levels)]

    @property
    def start(self) -> Value:
        """What it holds before the passes that share it."""
        return replace(self.value, partly=self._shadow.read()) if self._shadow else self.value

    def read(self) -> Value:
        """Return its numbers for the passes at hand, which are gathered once between two stores."""
        batch = self.batch
        value = batch.current(self.value)
        value = replace(value, partly=self._shadow.read()) if self._shadow else value
        if value.code == self.value.code or value.shape:
            return value
        key = f"{self._stores} {id(batch.lines)}"
        return replace(value, code=batch.once(value.code, self.value.code, key=key))

    def assign(self, value: Value, ending: Ending | None = None) -> None:
        """Store a value. Of the passes that share an element, the last one wins."""
        self._stores += 1
        batch, extra = self.batch, self.extra_axes
        batch.needs_passes.update(extra)
        if (
            self.is_outside
            and value.items
            and all(i.kind != "?" and not i.shape for i in value.items)
        ):
            items = (one_pass(batch.exposed(batch.current(each)), extra) for each in value.items)
            listed = "".join(f"{each.code}, " for each in items)
            batch.emit(f"{self.value.code} = {f'[{listed}]' if value.is_list else f'({listed})'}")
            return
        if self.is_outside:
            if value.shape and value.place and batch.selections and _is_written(batch, value.place):
                name = plain(self.value.code)
                raise UnbatchableError(f"`{name}` is a view of an array that changes")
            last = one_pass(batch.exposed(batch.lasting(value)), extra)
            value = endings.left(batch, self.value, last, ending or Ending([value]))
            if value.dtype is None and value.varies:
                raise UnbatchableError(f"`{plain(self.value.code)}` is no number or array")
            is_list = value.is_list and value.items is None
            batch.emit(f"{self.value.code} = {f'list({value.code})' if is_list else value.code}")
            return
        given, value = value, one_pass(batch.exact(value), extra)
        self._allow(value)
        if self._shadow:  # first, since its mask may read the old value
            self._shadow.assign(given, extra)
        if self._is_selected:
            put(batch, self._in_place(), value)
        else:
            batch.emit(f"{self.value.code} = {self._whole(value)}")

    def accumulate(self, how: str, value: Value, *, is_reversed: bool, is_augmented: bool) -> None:
        """Combine the values of many passes with what the cell holds."""
        batch, old, extra = self.batch, self.value, self.extra_axes
        self._stores += 1
        if old.dtype is None:
            raise UnbatchableError(f"`{plain(old.code)}` was not seen to be a number or an array")
        if self._shadow:
            self._shadow.accumulate(how, value, extra)
        if self.is_outside and not value.is_weak:
            endings.mind_zero(batch, old, endings.of_update(how, value))
        value = reduced(
            batch, how, old, batch.current(as_array(batch, value)), extra, is_reversed=is_reversed
        )
        new = combination(batch, how, batch.current(old), value)
        is_retyped = (new.dtype, new.rank, new.is_weak) != (old.dtype, old.rank, old.is_weak)
        # With no pass, the variable must still be the very array that it was.
        if is_retyped or old.guesses or (old.shape and not is_augmented):
            batch.needs_passes.update(extra if self.is_outside else ())
        if self.is_outside:
            batch.confirm_guesses(value)
            self._dtypes.add(value.dtype)
            self._in_places.add(is_augmented)
            if new.shape and len(self._in_places) > 1:
                name = plain(old.code)
                raise UnbatchableError(f"it both changes `{name}` in place and replaces it")
            is_selection = how in ("max", "min")  # it keeps the type of the value that wins
            is_settled = old.kind in "fc" and new.dtype == old.dtype
            if (value.is_mixed and (is_selection or not is_settled)) or (
                is_selection and len(self._dtypes) > 1
            ):
                batch.assume(f"`{plain(old.code)}` may end as an equal number of another type")
            is_short = is_augmented or not (is_selection or new.shape)
            batch.emit(
                f"{old.code} {how}= {value.code}" if is_short else f"{old.code} = {new.code}"
            )
            return
        # A total that starts as `0` has its later type once anything has been added to it.
        if old.is_weak and old.dtype != new.dtype and how in "+-*" and not batch.selections:
            batch.lessons.totals.add(self.key)
        if self.key in batch.lessons.totals:
            batch.doubts += (level.spare for level in batch.levels if level not in self.levels)
        self._allow(replace(new, bounds=old.bounds) if how in "+-" else new)
        if self._is_selected:
            repeats = any(
                not set(axis.levels) <= set(self.levels) for axis in batch.axes if axis not in extra
            )
            combine(batch, self._in_place(), batch.current(old), how, value, repeats=repeats)
        else:
            is_whole = (
                set(value.axes) == set(old.axes)
                and value.rank >= old.rank
                and value.dtype == old.dtype
            )
            is_short = not is_whole and not old.axes and how not in ("max", "min") and not old.shape
            batch.emit(
                f"{old.code} {how}= {value.code}"
                if is_short
                else f"{old.code} = {self._whole(new)}"
            )
            batch.totals |= {old.code} if is_whole and how == "+" else set()

    @property
    def _is_selected(self) -> bool:
        return not set(self.home) <= set(self.batch.axes)

    def _in_place(self) -> Located:
        lessons = self.batch.lessons
        if self.key not in lessons.in_place & lessons.varying:
            lessons.in_place.add(self.key)
            lessons.varying.add(self.key)
            raise RetryError
        self.batch.confirm_guesses(self.value)
        return locate(self.batch, whole(self.value), "", writes=True)

    def _allow(self, value: Value) -> None:
        """Try again with a wider cell if this one cannot hold a value."""
        batch, old, lessons = self.batch, self.value, self.batch.lessons
        if value.dtype is None or value.is_list:
            raise UnbatchableError(f"`{plain(old.code)}` was not seen to be a number or an array")
        if any(a.size != b.size for a, b in zip(old.shape[::-1], value.shape[::-1], strict=False)):
            raise UnbatchableError(f"the shape of `{plain(old.code)}` changes")
        typed = value if old.dtype is None else join(replace(old, bounds=value.bounds), value)
        if self.key in lessons.totals:
            typed = replace(typed, is_mixed=old.is_mixed or value.is_mixed)
        described = [(str(v.dtype), v.rank, v.is_weak, v.is_mixed, v.guesses) for v in (old, typed)]
        if described[0] != described[1] or (value.axes and not old.axes):
            lessons.cells[self.key] = typed
            lessons.varying |= {self.key} if value.axes else set()
            raise RetryError
        is_counter = old.is_weak and old.kind == "i" and old.axes
        if is_counter and value.bounds.magnitude > _COUNTER + _MARGIN:
            batch.assume(FITS_IN_64_BITS)

    def _whole(self, value: Value) -> str:
        """Return code for a new array, or a number, that gives the whole cell a value."""
        batch, old = self.batch, self.value
        is_owner = self.key in batch.lessons.in_place
        if not old.axes:
            return f"({value.code}).copy()" if value.is_overwritten and value.shape else value.code
        if set(value.axes) == set(old.axes) and (value.rank == old.rank or not is_owner):
            value = cast(value, old.dtype)
            is_copied = value.is_overwritten or (is_owner and value.is_shared)
            return aligned(value, old.axes, old.rank) + (".copy()" if is_copied else "")
        like = value
        if (
            value.rank < old.rank
        ):  # a number broadcasts, unless arrays are to be stored in its place
            like = old if is_owner else replace(old, shape=(ONE,) * old.rank)
        like = batch.keep(like) if like is value and value.shape else like
        shape, dtype = self._shape(like, is_known=like.code != old.code), spelled(old.dtype)
        if value.literal == 0 and str(value.literal)[0] != "-":
            return f"np.zeros({shape}{'' if dtype == 'float' else f', {dtype}'})"
        value = like if value.rank == old.rank and value.shape else value
        is_natural = value.dtype == old.dtype and not (value.is_weak and value.kind == "i")
        arguments = [shape, aligned(value, old.axes, old.rank), *([] if is_natural else [dtype])]
        return f"np.full({', '.join(arguments)})"

    def _shape(self, like: Value, *, is_known: bool = False) -> str:
        if not is_known and not all(extent.is_exact for extent in like.shape):
            raise UnbatchableError(f"the shape of `{plain(self.value.code)}` is not known")
        own = self.batch.own_lengths(like) if is_known else [extent.code for extent in like.shape]
        return f"({', '.join([*map(self.batch.length, self.value.axes), *own])})"


def _is_written(batch: Batch, place: Place) -> bool:
    """Whether the function may write to an array of the user's, which a copy would not show."""
    module, node = batch.nest.module, batch.arrays.get(place.array.code)
    found = node and batch.nest.origins.get(node)
    sources = origins(*found) if found else set()
    written = effects_in(module, module.scopes.frame(batch.nest.statement)).mutates
    return any(overlap(each.origins, sources) is Overlap.POSSIBLE for each in written)
