"""The body of a compiled function, as it is being written, and the arrays that it works on."""

import ast
import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ndprof.rules.loops.compiling.guard import Guard, UnfusableError, names_in, renamed, tidied
from ndprof.rules.loops.compiling.interface import Interface
from ndprof.rules.loops.nests.narrow import may_be_narrow
from ndprof.rules.loops.nests.polynomials import Polynomial
from ndprof.source.aliases import Overlap, origins, overlap
from ndprof.source.draft import Draft
from ndprof.source.effects import is_path

Shape = tuple[Polynomial, ...]
Index = Shape
ZERO, ONE = Polynomial.of(0), Polynomial.of(1)


@dataclass(frozen=True, kw_only=True, eq=False)
class Value:
    """An array or a number, as a way to compute any one element."""

    #: NumPy's name for it, such as `float64`.
    dtype: str
    #: Returns the code for an element. That may add lines to the innermost loop.
    at: Callable[[Index], str]
    shape: Shape = ()
    #: The greatest lengths that the run saw. They choose among right ways to write it.
    seen: tuple[int, ...] = ()
    #: The variables that it depends on, and the arrays whose elements it reads.
    names: frozenset[str] = frozenset()
    arrays: frozenset[str] = frozenset()
    #: The work for one element, in additions. It is 0 for a number, an array and a view.
    cost: int = 0
    #: A Python number takes the dtype of the array beside it.
    is_python: bool = False
    #: For `x[mask]`, which stands for the elements of all `x` where the mask is true.
    mask: "Mask | None" = None


class Mask(NamedTuple):
    value: Value
    #: The same for two that are surely equal.
    identity: object


class Access(NamedTuple):
    array: Value
    element: Index


class Kernel:
    def __init__(self, interface: Interface, outside: Draft) -> None:
        """`outside` is for the place where the function will stand."""
        self.interface, self.module, self.outside = interface, interface.module, outside
        self.lines: list[str] = []
        self.guard = Guard(interface.is_fixed)
        #: What is known of variables: the shapes of arrays, and the formulas of integers.
        self.shapes: dict[str, Shape] = {}
        self.integers: dict[str, Polynomial] = {}
        #: The arrays that have been assigned, but whose elements are computed where they are read.
        self.deferred: dict[str, Value] = {}
        #: The elements that the present nest reads and writes.
        self.accesses: list[Access] = []
        self.disjoint: set[tuple[str, str]] = set()
        #: The array of each slice that has got a name here, and the arrays that reductions made.
        self.views: dict[str, str] = {}
        self.totals: dict[Callable[[Index], str], str] = {}
        self._names = Draft(self.module, interface.statements[0])
        self._indices: list[str] = []
        self._depth = self._rank = 0
        #: The line and the depth at which the present nest begins, and what is named within it.
        self._start = 0, 0
        self._elements: dict[str, list[str]] = {}
        self._named: dict[object, str] = {}

    def emit(self, code: str) -> None:
        self.lines += (line and "    " * self._depth + line for line in code.split("\n"))

    def fresh(self, *wishes: str) -> str:
        name = self._names.fresh(*wishes)
        return self.fresh(*wishes) if name in self.interface.parameters.values() else name

    @property
    def fresh_names(self) -> frozenset[str]:
        return self._names.fresh_names

    def numpy(self, name: str) -> str:
        return self.outside.spell(f"numpy.{name}")

    @contextlib.contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.emit(header)
        self._depth += 1
        start, named = len(self.lines), dict(self._named)
        try:
            yield
            if all(line.strip()[:1] in ("", "#") for line in self.lines[start:]):
                self.emit("pass")
        finally:
            self._depth -= 1
            self._named = named

    @contextlib.contextmanager
    def loops(self, lengths: Sequence[Polynomial]) -> Iterator[Index]:
        """Open a loop for each axis that may have more than one element."""
        if not (rank := self._rank):
            self._start, self._named, self.accesses = (len(self.lines), self._depth), {}, []
        with contextlib.ExitStack() as stack:
            index = []
            for length in lengths:
                index.append(ZERO if length == ONE else Polynomial.of(self._index()))
                if length != ONE:
                    passes = f"{self.outside.spell('builtins.range')}({tidied(length)})"
                    stack.enter_context(self.block(f"for {tidied(index[-1])} in {passes}:"))
            try:
                yield tuple(index)
            finally:
                self._rank = rank

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """Undo what a block has written, if it fails."""
        parts = self.lines, self.guard.claims, self.shapes, self.integers, self.deferred
        copies = [each.copy() for each in parts]
        try:
            yield
        except UnfusableError:
            self.lines, self.guard.claims, self.shapes, self.integers, self.deferred = copies  # type: ignore[assignment]
            raise

    def array(self, name: str, dtype: str, seen: tuple[int, ...]) -> Value:
        """Return the value of a variable that holds an array."""
        own = tuple(Polynomial.of(f"{name}.shape[{axis}]") for axis in range(len(seen)))
        shape = self.shapes.get(name, own)
        if len(shape) != len(seen):
            raise UnfusableError("its rank varies")

        def at(index: Index) -> str:
            self.accesses.append(Access(value, index))
            items = [*index[:-1], self._without_sign(index[-1])]
            return f"{name}[{', '.join(map(str, items))}]"

        names, arrays = frozenset({name, *names_in(*shape)}), frozenset({name})
        value = Value(dtype=dtype, at=at, shape=shape, seen=seen, names=names, arrays=arrays)
        return value

    def allocated(self, name: str, like: Value, fill: str = "") -> Value:
        """Return a new array with a value's shape and dtype."""
        if not like.shape or like.mask:
            raise UnfusableError("its length is not known")
        shape = like.shape[0] if len(like.shape) == 1 else f"({', '.join(map(str, like.shape))})"
        maker, given = {"": ("empty", ""), "0": ("zeros", "")}.get(fill, ("full", f", {fill}"))
        given += (
            "" if like.dtype == "float64" and maker != "full" else f", {self.dtype(like.dtype)}"
        )
        self.emit(tidied(f"{name} = {self.numpy(maker)}({shape}{given})"))
        self.shapes[name] = like.shape
        return self.array(name, like.dtype, like.seen)

    def stored(self, value: Value, name: str) -> Value:
        """Compute all elements of a value now, into a new array."""
        array = self.allocated(name, value)
        with self.loops(value.shape) as index:
            self.emit(tidied(f"{array.at(index)} = {value.at(index)}"))
        return array

    def named(self, value: Value, name: str) -> Value:
        """Return a value whose element is computed once a pass, on a line of its own."""

        def at(index: Index) -> str:
            if (value, index) not in self._named:
                code, suffix = value.at(index), "".join(self._indices[: self._rank])
                earlier = self._elements.setdefault(wish := f"{name}_{suffix or 0}", [])
                if not (free := [each for each in earlier if each not in self._named.values()]):
                    earlier += (free := [self.fresh(wish)])
                self._named[value, index] = element = free[0]
                self.emit(tidied(f"{element} = {code}"))
            return self._named[value, index]

        return replace(value, at=at)

    def dtype(self, name: str) -> str:
        return self.numpy("bool_" if name == "bool" else name)

    def forget(self, names: set[str]) -> None:
        """Drop what was known of some variables, or in terms of them."""
        self.shapes = {n: s for n, s in self.shapes.items() if not names & {n, *names_in(*s)}}
        self.integers = {n: p for n, p in self.integers.items() if not names & {n, *names_in(p)}}
        self.deferred = {n: value for n, value in self.deferred.items() if n not in names}

    def may_overlap(self, first: str, second: str) -> bool:
        """Whether two arrays may share memory. Two of the caller's are noted as disjoint."""
        first, second = (self.views.get(name, name) for name in (first, second))
        nodes = [self._occurrences(name) for name in (first, second)]
        sources = ({o for node in each for o in origins(self.module, node)} for each in nodes)
        verdict = Overlap.POSSIBLE if first == second else overlap(*sources)
        if verdict is Overlap.UNLIKELY:
            wholes = sorted({self.interface.whole_of(name) for name in (first, second)})
            if len(wholes) == 2 and all(wholes):
                self.disjoint.add((wholes[0], wholes[1]))
                return False
        return verdict is not Overlap.NEVER

    def conditions(self) -> list[str]:
        """Return the tests that the caller has to make, in its own names."""
        interface = self.interface
        shapes = {name: f"{array}.shape" for name, array in interface.first_shapes.items()}
        arguments = {name: given for given, name in interface.parameters.items()}
        # Compiled code widens a narrow count, and these tests would not.
        tests = [
            f"{self.numpy('result_type')}({name}) == int"
            for name in sorted(names_in(*self.guard.claims))
            for node in self._occurrences(name)[:1]
            if may_be_narrow(self.module, node, interface.statements[0])
        ]
        tests += self.guard.conditions(interface.ranks, shapes)
        return [renamed(test, arguments) for test in tests]

    def _occurrences(self, name: str) -> list[ast.expr]:
        return [
            node
            for node in self.interface.nodes
            if isinstance(node, ast.expr) and is_path(node) and self.interface.name_of(node) == name
        ]

    def _index(self) -> str:
        if self._rank == len(self._indices):
            self._indices.append(self.fresh(*"ijklmnpqrs", "ii", "jj", "kk", "ll"))
        self._rank += 1
        return self._indices[self._rank - 1]

    def _without_sign(self, position: Polynomial) -> Polynomial:
        """A loop is vectorised only where the compiler sees that no index counts from the end."""
        counters = [each for each in self._indices if position.slope(each) == ONE]
        if len(counters) != 1 or names_in(start := position - counters[0]) & {*self._indices}:
            return position
        rising = {each.variable for each in self.guard.loops if each.lowest.constant is not None}
        if start.atoms <= rising and all(n > 0 for m, n in start.terms.items() if m):
            return position
        try:
            self.guard.require(start)
        except UnfusableError:
            return position
        if start not in self._named:
            line, depth = self._start
            self._named[start] = name = self.fresh("start")
            code = f"{name} = {self.outside.spell('builtins.max')}({tidied(start)}, 0)"
            self.lines.insert(line, f"{'    ' * depth}{code}  # so that Numba can vectorise")
        return Polynomial.of(counters[0]) + self._named[start]


def joined(values: Sequence[Value], **fields: object) -> Value:
    """Return a value that is computed from others."""
    names = frozenset(itertools.chain(*(each.names for each in values)))
    arrays = frozenset(itertools.chain(*(each.arrays for each in values)))
    return replace(values[0], names=names, arrays=arrays, is_python=False, **fields)  # type: ignore[arg-type]
