"""A call of NumPy on the values of one pass, and what its batching rules have in common."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ndprof.ops.table import Facts
from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.bounds import limits
from ndprof.rules.loops.batching.elementwise import as_array
from ndprof.rules.loops.batching.values import (
    Extent,
    Value,
    probe,
)
from ndprof.rules.loops.nests.nest import UnbatchableError

#: Where `axis` stands among the arguments, if not second.
_AXIS_THIRD = re.compile(r"diff|fft\..*|linalg\.norm|.*percentile|.*quantile|roll|trapezoid")


@dataclass
class Call:
    """A call of a function, or of a method whose object is the first argument."""

    #: A method's own, or a function's as it is written: `np.sum`, `math.sqrt`, `abs`.
    name: str
    facts: Facts
    arguments: list[Value]
    keywords: dict[str, Value]
    is_method: bool = False

    def written(self, arguments: Sequence[str], keywords: Mapping[str, str]) -> str:
        rest = [*arguments[self.is_method :], *(f"{k}={v}" for k, v in keywords.items())]
        callee = f"({arguments[0]}).{self.name}" if self.is_method else self.name
        return f"{callee}({', '.join(rest)})"

    def on(self, *operands: str, **settings: str) -> str:
        """Return the call with other code for its first arguments."""
        others = [each.code for each in self.arguments[len(operands) :]]
        keywords = {key: each.code for key, each in self.keywords.items()}
        return self.written([*operands, *others], keywords | settings)

    def probed(self) -> Value:
        """Return the type of one pass's result."""
        samples = [each.sample() for each in self.arguments]
        if self.facts.meaning.startswith("linalg.") and self.arguments[0].rank > 1:
            samples[0] += f" * np.eye(3, dtype='{self.arguments[0].dtype}')"
        return probe(self.written(samples, {k: v.sample() for k, v in self.keywords.items()}))

    def refusal(self) -> UnbatchableError:
        return UnbatchableError(f"`{self.name}` cannot take a stack of its arguments there")


def operands_of(batch: Batch, call: Call, count: int) -> list[Value]:
    """Return the first arguments as arrays. The others are settings, which must not vary."""
    if any(each.varies for each in (*call.arguments[count:], *call.keywords.values())):
        raise call.refusal()
    call.arguments[:count] = (
        batch.current(as_array(batch, each)) for each in call.arguments[:count]
    )
    return call.arguments[:count]


def result_of(typed: Value, code: str, operands: Sequence[Value], shape: Sequence[Extent]) -> Value:
    """Return a new array of a type, with the batch axes of the operand that has the most."""
    if typed.items is not None:
        raise UnbatchableError("a function that it calls gives several results")
    return Value(
        code,
        typed.dtype,
        tuple(shape),
        max((each.axes for each in operands), key=len),
        is_weak=typed.is_weak,
        bounds=limits(typed.dtype),
        is_volatile=any(each.is_volatile for each in operands),
    )


def viewing(result: Value, source: Value) -> Value:
    return replace(result, is_shared=True, is_overwritten=source.is_overwritten)


def axes_of(call: Call, rank: int) -> tuple[int, ...] | None:
    """Take `axis` out of the call, and return it counted from the right. None is all of them."""
    position = 2 if _AXIS_THIRD.fullmatch(call.facts.meaning) else 1
    if len(call.arguments) > position + 1 or not rank:
        raise call.refusal()
    given = call.arguments.pop() if call.arguments[position:] else call.keywords.pop("axis", None)
    if given is None:
        return call.facts.axes.value if call.facts.axes else None
    if given.literal is None:
        return None
    numbers = [each.literal for each in given.items or [given]]
    axes = tuple(n % rank - rank for n in numbers if isinstance(n, int) and -rank <= n < rank)
    if len(axes) < len(numbers):
        raise call.refusal()
    return axes
