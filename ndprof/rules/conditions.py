"""Conditions that many rules share. Each also makes the inputs on which it fails."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from ndprof.rules.patterns import Match
from ndprof.rules.rule import Condition, Example
from ndprof.text.wording import dtype_name

Found = TypeVar("Found")

_DTYPES = {"b": ["?"], "i": ["i1", "i8"], "u": ["u1"], "f": ["f4", "f8"], "c": ["c16"]}
_KIND_WORDS = {"b": "booleans", "i": "integers", "u": "", "f": "floats", "c": "complex numbers"}


def where(words: str, holds: Callable[[Found], bool], *unless: Example) -> Condition[Found]:
    """Return a condition with its own counterexamples."""
    return Condition(words, holds, lambda _: unless)


def kinds(allowed: str, *names: str) -> Condition[Match]:
    """Each name is an array or a number whose dtype has one of these kinds, such as `fc`."""

    def holds(match: Match) -> bool:
        types = [match.types(name) for name in names]
        return all(types) and all(each.kind in allowed for found in types for each in found)

    def counterexamples(example: Example) -> Iterator[Example]:
        for dtype in (d for kind, dtypes in _DTYPES.items() if kind not in allowed for d in dtypes):
            yield cast(example, dtype, *names)

    held = " or ".join(filter(None, map(_KIND_WORDS.get, allowed)))
    return Condition(
        f"{_listed(names)} hold{'' if names[1:] else 's'} {held}", holds, counterexamples
    )


def dtypes(allowed: tuple[str, ...], *names: str) -> Condition[Match]:
    """Each name is an array of one of these dtypes, such as `f8`."""

    def holds(match: Match) -> bool:
        found = [match.arrays(name) for name in names]
        wanted = {f"{order}{dtype}" for dtype in allowed for order in "<|"}
        return all(found) and all(array.dtype in wanted for arrays in found for array in arrays)

    def counterexamples(example: Example) -> Iterator[Example]:
        others = (dtype for each in _DTYPES.values() for dtype in each if dtype not in allowed)
        return (cast(example, dtype, *names) for dtype in others)

    held = " or ".join(dtype_name(f"<{dtype}") for dtype in allowed)
    return Condition(f"the dtype of {_listed(names)} is {held}", holds, counterexamples)


def keeps_dtype(name: str, unless: Example) -> Condition[Match]:
    words = f"the result has the dtype of `{name}`"
    return where(words, lambda match: match.result.dtype == match.dtype(name) != "", unless)


def rank(ndim: int, *names: str) -> Condition[Match]:
    """Each name is an array with so many axes."""

    def holds(match: Match) -> bool:
        found = [match.arrays(name) for name in names]
        return all(found) and all(len(a.shape) == ndim for arrays in found for a in arrays)

    def counterexamples(example: Example) -> Iterator[Example]:
        for other in range(1, 4):
            cube = f"array({', '.join('n' * other)})"
            if other != ndim:
                yield example.given(**dict.fromkeys(names, cube))
                yield from (example.given(**{name: cube}) for name in names)

    verb = "have" if names[1:] else "has"
    axes = f"{ndim} {'axis' if ndim == 1 else 'axes'}"
    return Condition(f"{_listed(names)} {verb} {axes}", holds, counterexamples)


def cast(example: Example, dtype: str, *names: str) -> Example:
    """Return the example with some inputs in another dtype."""
    return example.given(
        **{name: f"as_dtype({dtype!r}, lambda: {example.inputs[name]})" for name in names}
    )


def _listed(names: tuple[str, ...]) -> str:
    return " and ".join(f"`{name}`" for name in names)
