"""The state of one attempt to batch a nest: the code so far, and all that it depends on."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ndprof.rules.loops.batching.bounds import LONGEST, absolute, limits
from ndprof.rules.loops.batching.conditions import Conditions
from ndprof.rules.loops.batching.dependence import Access
from ndprof.rules.loops.batching.values import (
    ANY_REAL,
    INT,
    Axis,
    Extent,
    Level,
    Value,
    aligned,
    arranged,
)
from ndprof.rules.loops.nests.nest import (
    Nest,
    UnbatchableError,
    is_users,
    plain,
)
from ndprof.rules.loops.nests.polynomials import Polynomial
from ndprof.rules.loops.nests.surroundings import Surroundings

FITS_IN_64_BITS = "the loop's Python integers fit in 64 bits"
_ITEM = re.compile(r"([\w.]+)\[[^][:]+\]")


class RetryError(Exception):
    """The attempt has learnt something that the code so far should have allowed for."""


@dataclass
class Lessons:
    """What earlier attempts have learnt."""

    #: The arrays that the nest writes to.
    written: set[str] = field(default_factory=set)
    #: The types of variables that had no rows.
    guesses: dict[str, Value] = field(default_factory=dict)
    revised: set[str] = field(default_factory=set)
    #: The types of the variables that hold values across branches and passes.
    cells: dict[Hashable, Value] = field(default_factory=dict)
    in_place: set[Hashable] = field(default_factory=set)
    varying: set[Hashable] = field(default_factory=set)
    totals: set[Hashable] = field(default_factory=set)
    #: The cells that need a mask of the passes with Python's numbers, those that can have none,
    #: and those to which a loop that stays gives such a number.
    traced: set[Hashable] = field(default_factory=set)
    untraceable: set[Hashable] = field(default_factory=set)
    refilled: set[Hashable] = field(default_factory=set)
    #: Whether it raises errors of several kinds, so that their order shows.
    has_rival_errors: bool = False
    #: The loops all of whose slices are written as `a[1:n - 1]`, since some have to be.
    stops_by_name: set[str] = field(default_factory=set)


class Step(NamedTuple):
    """One operation of the new code, for its time and its memory."""

    levels: frozenset[Level]
    shape: tuple[Extent, ...]
    #: The loops that stay around it.
    repeats: float
    #: The time for each element, in units of one addition.
    cost: float
    allocates: bool


class Batch(Conditions):
    def __init__(self, nest: Nest, surroundings: Surroundings, lessons: Lessons) -> None:
        self.nest = nest
        super().__init__(surroundings)
        self.lessons = lessons
        self.lines: list[str] = []
        self.is_blocked = False
        #: The batched loops that stand in no other, and so can go in blocks.
        self.outermost: set[Level] = set()
        #: The loop may stop early, so that the batch does passes which must not fail.
        self.is_speculative = False
        #: The axes of the passes of the statement at hand.
        self.axes: tuple[Axis, ...] = ()
        self.selections: list[Axis] = []
        #: How many branches around it are the same for all passes.
        self.branches = 0
        #: The axes along which the code so far would go wrong if they were empty.
        self.needs_passes: set[Axis] = set()
        #: The axes with a slice that is written as `a[1:-1]`, and those with one as `a[1:n - 1]`.
        self.stops_from_the_end: set[Axis] = set()
        self.stops_by_name: set[Axis] = set()
        #: A type is right if these are zero or more. That matters only once a type can be seen.
        self.doubts: list[Polynomial] = []
        self.accesses: list[Access] = []
        #: What is zero or more in the passes at hand, or a read in them would have raised.
        self.reached: list[Polynomial] = []
        #: The arrays from outside, and the user's expression for each.
        self.arrays: dict[str, ast.expr] = {}
        #: The lists from outside that it appends to, and what else it looks into that may be one.
        self.lists: set[str] = set()
        self.objects: set[str] = set()
        #: Those of the latter that were seen to hold arrays.
        self.holders: set[str] = set()
        #: As for the nest, and also where it copies the arrays of a list.
        self.has_copies = nest.has_copies
        #: Its doubles were integers in some passes, and NumPy would take a list of those alone.
        self.may_be_integers = False
        #: The lines before each loop that stays.
        self.before: dict[Level, list[str]] = {}
        #: With the code of each, which may yet be dropped.
        self.steps: set[tuple[str, Step]] = set()
        #: Memory that exists anyway, by the code of its array, and whether all of that is in use.
        self.views: list[tuple[str, Step, bool]] = []
        #: The variables that may be written in the place where they are used.
        self.unnamed: set[str] = set()
        #: Those that hold a new array.
        self.named: set[str] = set()
        #: The variables to whose every element something is added, so that no zeros are needed.
        self.totals: set[str] = set()
        #: The starts, stops and sizes of ragged slices, by the code of their two ends.
        self.segments: dict[tuple[str, str], tuple[Value, Value, Value]] = {}
        #: Which elements are no padding, by the `Padding.shape` of their axis.
        self.masks: dict[tuple[Polynomial, Polynomial, Polynomial], Value] = {}
        #: The variable that holds the result of some code.
        self.computed: dict[str, str] = {}
        #: The numbers that several calls in a pass share out among themselves.
        self.drawn: Value | None = None

    def emit(self, line: str) -> None:
        self.lines.append(line)

    @contextmanager
    def region(self) -> Iterator[list[str]]:
        """Collect the lines of a block, and afterwards forget what held only inside it."""
        outer = self.lines, self.levels, self.axes, self.selections, self.pass_facts
        known = self.segments, self.masks, self.computed, self.reached
        self.segments, self.masks = dict(self.segments), dict(self.masks)
        self.computed, self.reached = dict(self.computed), list(self.reached)
        self.lines, self.levels = [], list(self.levels)
        self.selections, self.pass_facts = list(self.selections), list(self.pass_facts)
        yield self.lines
        self.lines, self.levels, self.axes, self.selections, self.pass_facts = outer
        self.segments, self.masks, self.computed, self.reached = known

    def emit_block(self, header: str, lines: Sequence[str]) -> None:
        """Add lines under a header, or as they are if there is none."""
        body = "\n".join(lines) or "pass"
        self.emit(f"{header}\n{textwrap.indent(body, '    ')}" if header else body)

    def keep(self, value: Value, wish: str = "values", *, named: bool = False) -> Value:
        """Return the value as it is now, under a name that will always give it."""
        if (part := value.partly) and part.mask and part.mask.is_volatile:
            mask = self.keep(part.mask, f"{plain(wish)}_is_python")
            value = replace(value, partly=part._replace(mask=mask))
        code = value.code.strip("()")
        is_constant = value.literal is not NotImplemented or code in ("np.inf", "math.inf")
        if not value.is_volatile and (code.isidentifier() or is_constant):
            return value
        if value.group:  # it may never be needed as a mask
            return value
        if value.segments:
            flat = self.keep(value.segments.flat, wish, named=named)
            return replace(value, code=flat.code, segments=value.segments._replace(flat=flat))
        if value.masked:
            kept = self.keep(value.masked.values, wish, named=named)
            masked = value.masked._replace(values=kept)
            return replace(value, code=kept.code, masked=masked, is_volatile=False)
        if value.items is not None:
            items = tuple(self.keep(item, wish) for item in value.items)
            return replace(value, code=f"({''.join(f'{i.code},' for i in items)})", items=items)
        variable = self.nest.fresh(wish)
        is_copied = value.is_overwritten and bool(value.axes or value.shape)
        self.emit(f"{variable} = ({value.code}){'.copy()' if is_copied else ''}")
        self.unnamed |= set() if named or value.is_volatile else {variable}
        self.named |= {variable} if value.axes and (is_copied or not value.is_shared) else set()
        return replace(
            value,
            code=variable,
            is_shared=True,
            is_volatile=False,
            is_overwritten=False,
            place=None if value.is_volatile else value.place,
            factors=(),
            terms=(),
        )

    def once(self, code: str, wish: str, *, key: str = "") -> str:
        """Return a variable for code that gives the same again, for as long as `key` stays."""
        if key + code not in self.computed:
            self.computed[key + code] = variable = self.nest.fresh(wish)
            self.unnamed.add(variable)
            self.emit(f"{variable} = {code}")
        return self.computed[key + code]

    def read_once(self, value: Value) -> Value:
        """Do as `keep` for a value that is only read, so that equal ones can share a name."""
        is_simple = not (value.group or value.segments or value.masked or value.items is not None)
        if value.is_volatile or not is_simple or value.code.strip("()").isidentifier():
            return self.keep(value)
        if value.code not in self.computed:
            self.computed[value.code] = self.keep(value).code
        return self.keep(
            replace(value, code=self.computed[value.code], is_shared=True, factors=(), terms=())
        )

    def held(self, value: Value) -> Value:
        """Return the value under a name for the rest of its expression, which needs no copy."""
        if not value.is_overwritten:
            return self.keep(value)
        kept = self.keep(replace(value, is_overwritten=False))
        return replace(kept, is_volatile=True, is_overwritten=True)

    def current(self, value: Value) -> Value:
        """Return a value for the passes that have taken the branches to here."""
        base, positions = "", list[str]()
        as_float, part = value.as_float and self.current(value.as_float), value.partly
        for axis in self.selections:
            taken = [parent for parent in axis.parents if parent in value.axes]
            if not taken:
                continue
            if value.segments:
                raise UnbatchableError("it has slices of differing lengths, and branches")
            if masked := value.masked:
                masked = masked._replace(
                    values=self.current(masked.values), mask=self.current(masked.mask)
                )
                axes = self.ordered([*masked.values.axes, *masked.mask.axes])
                return replace(value, code=masked.values.code, axes=axes, masked=masked)
            rest = [each for each in value.axes if each not in taken]
            if positions and taken == [value.axes[0]]:  # `a[p[q]]` gathers less than `a[p][q]`
                positions = [self.once(f"{e}[{axis.parents[taken[0]]}]", e) for e in positions]
            else:
                base = "" if value.ramp else aligned(value, [*taken, *rest], value.rank)
                positions = [axis.parents[parent] for parent in taken]
            value = value.recoded(
                f"{base}[{', '.join(positions)}]" if base else positions[0],
                axes=(axis, *rest),
                polynomial=value.polynomial,
                limits=value.limits,
                group=value.group,
                place=value.place,
                is_overwritten=False,
            )
        if part:
            value = replace(value, partly=part._replace(mask=part.mask and self.current(part.mask)))
        return replace(value, as_float=as_float) if as_float else value

    def ordered(self, axes: Iterable[Axis]) -> tuple[Axis, ...]:
        wanted = set(axes)
        return tuple(axis for axis in self.axes if axis in wanted)

    def common_axes(self, values: Sequence[Value]) -> tuple[Axis, ...]:
        """Keep the order of an operand that has all the axes, which saves a transpose."""
        union = self.ordered(axis for value in values for axis in value.axes)
        return next((v.axes for v in values if len(v.axes) == len(union)), union)

    def length(self, axis: Axis) -> str:
        if not axis.parents and not self.proves(axis.length, always=True):
            self.needs_passes.add(axis)
        return str(axis.length)

    def spread(self, value: Value, axes: Sequence[Axis]) -> Value:
        """Return the value with just these axes, as a view that repeats it where it lacks one."""
        axes = tuple(axes)
        if set(axes) == set(value.axes):
            code = arranged(value.code, value.labels, [*axes, *range(-value.rank, 0)])
            return value if axes == value.axes else value.recoded(code, axes=axes)
        value = self.keep(value) if value.shape else value
        lengths = [*map(self.length, axes), *self.own_lengths(value)]
        code = f"np.broadcast_to({aligned(value, axes, value.rank)}, ({', '.join(lengths)},))"
        return value.recoded(code, axes=axes, is_shared=True)

    def own_lengths(self, value: Value) -> list[str]:
        return [
            extent.code
            if extent.code.isdigit() and extent.is_exact
            else f"({value.code}).shape[{n}]"
            for n, extent in enumerate(value.shape, len(value.axes))
        ]

    def count(self, value: Value, cost: float = 1, *, allocates: bool = True) -> Value:
        """Note an operation that gives a value's elements."""
        self.spend(value.code, value.axes, value.shape, cost, allocates=allocates)
        return value

    def spend(
        self,
        code: str,
        axes: Iterable[Axis],
        shape: tuple[Extent, ...],
        cost: float,
        *,
        allocates: bool = False,
    ) -> None:
        """Note that some code goes through so many elements."""
        self.steps.add((code, self.step(axes, shape, cost, allocates)))

    def step(
        self,
        axes: Iterable[Axis],
        shape: tuple[Extent, ...],
        cost: float = 0,
        allocates: bool = False,
    ) -> Step:
        repeats = 1.0
        for level in self.levels:
            repeats *= 1 if level.is_batched else level.passes
        levels = frozenset(level for axis in axes for level in axis.levels)
        return Step(levels, shape, repeats, cost, allocates)

    def require_passes(self) -> None:
        """Note that the code at hand could fail where the loop would not have run it at all."""
        self.needs_passes.update(self.axes)

    def check(self, condition: Value, error: str, guesses: Iterable[str] = ()) -> None:
        """Raise what the loop would have raised in the first pass for which a condition holds.

        It did not raise if one of `guesses` is a NumPy scalar after all.
        """
        self.needs_passes.update(set(self.axes) - set(condition.axes))
        tests = [f"({condition.code}){'.any()' if condition.axes else ''}"]
        names = sorted({each.removesuffix(ANY_REAL) for each in guesses})
        tests += (f"not isinstance({each}, np.generic)" for each in names)
        line = f"if {' and '.join(tests)}:\n    raise {error}"
        if line not in self.lines[-8:]:
            self.emit(line)

    def require_finite(self, value: Value, *, is_target: bool = False) -> None:
        """Let the batch run only if a value, or all of its array, has no infinity and no NaN.

        The target of a scan holds none later either, whatever earlier blocks have written.
        """
        if value.kind not in "fc" or value.literal is not NotImplemented:
            return
        array = value.place.array.code if value.place else value.code
        is_in_one_go = is_target or not self.is_blocked
        is_once = all(level.is_batched for level in self.levels) and is_in_one_go
        is_changed = any(each.writes and each.array == array for each in self.accesses)
        if value.is_volatile and not (value.place and is_once and not is_changed):
            raise UnbatchableError(f"a NaN in `{plain(array)}` would reach other passes")
        self.demand(f"np.isfinite({array}){'.all()' if value.place or value.labels else ''}")

    def confirm_guesses(self, value: Value) -> None:
        for guessed in sorted(value.guesses):
            variable = guessed.removesuffix(ANY_REAL)
            guess = self.lessons.guesses[plain(variable)]
            kind = guess.sample().partition("(")[0]
            if not is_users(variable) and (item := _ITEM.fullmatch(variable)):
                self.demand(f"type({item[1]}) in (list, tuple)", is_first=True)
                self.demand(f"set(map(type, {item[1]})) == {{{kind}}}")
            elif variable != guessed and kind in ("int", "float"):
                self.demand(f"isinstance({variable}, (int, float))")
            else:
                self.demand(f"type({variable}) is {kind}")

    def confirm_operands(self, operands: Sequence[Value], *, beside_pythons: bool = False) -> None:
        """Ask that what was taken for a Python number is one, if it may be another."""
        has_pythons = beside_pythons or any(each.is_weak and each.axes for each in operands)
        guesses = (name for each in operands if each.is_weak for name in each.guesses)
        for name in sorted({each.removesuffix(ANY_REAL) for each in guesses}):
            if is_users(name) and self.surroundings.may_be_unusual(
                name, beside_pythons=has_pythons
            ):
                self.demand(f"isinstance({name}, (int, float))")

    def exact(self, value: Value) -> Value:
        """Note that a batch of Python's integers is used for more than sums and products."""
        if value.is_weak and value.kind == "i" and value.axes:
            if absolute(value.bounds).low > limits(INT).high:
                raise UnbatchableError("its Python integers do not fit in 64 bits")
            if value.bounds.clips or not value.bounds.within(limits(INT)):
                self.assume(FITS_IN_64_BITS)
            else:
                is_large = value.bounds.magnitude > 16 * LONGEST
                for premise in sorted(value.bounds.premises):
                    if is_large or is_users(premise):
                        self.demand(premise)
        return value

    def exposed(self, value: Value) -> Value:
        """Note that the program will see a value's own type."""
        if value.is_mixed:
            raise UnbatchableError("a value that it keeps has another type in some passes")
        self.confirm_guesses(value)
        if not all(map(self.ensure, self.doubts)):
            raise UnbatchableError("a total that it keeps has another type where nothing is added")
        return self.exact(value)

    def lasting(self, value: Value) -> Value:
        """Note that the program will keep an array, which a copy cannot stand for."""
        if self.has_copies and value.shape and value.is_shared and value.code not in self.named:
            raise UnbatchableError("it keeps an array that has another name too")
        return value

    def polynomial(self, value: Value) -> Polynomial | None:
        """Return an integer in terms of loop variables and of atoms that are not batched."""
        if value.polynomial or value.axes or not value.is_integer:
            return value.polynomial
        value = self.keep(value, "index") if value.is_volatile else value
        is_wide = value.is_weak or (value.kind == "i" and limits(value.dtype).high >= LONGEST)
        code = ast.unparse(ast.parse(value.code if is_wide else f"int({value.code})"))
        self.facts += [Polynomial.of(code)] if value.bounds.low >= 0 else []
        return Polynomial.of(code)
