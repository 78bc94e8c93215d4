"""What tells whether a rewrite is worth pricing. None of it bears on the result."""

import ast
import math
from collections.abc import Callable

from ndprof.ops.layout import is_packed
from ndprof.rules.patterns import Match

#: From so many elements on, the work outweighs the microsecond that a further call costs.
LARGE = 2000
#: Up to so many, the call outweighs the work.
SMALL = 500
#: So many calls make a microsecond worth a change.
OFTEN = 100


def size(match: Match, name: str) -> int:
    return math.prod(match.shape(name))


def result_size(match: Match, op: ast.AST | None = None) -> int:
    """Return the most elements that the match gave, or one of its ops."""
    results = (call.result for call in match.module.seen.calls(op or match.node))
    return max((getattr(result, "size", 1) for result in results), default=1)


def is_c_ordered(match: Match, name: str) -> bool:
    return all(is_packed(array, "C") for array in match.arrays(name))


def large(name: str, least: int = LARGE) -> Callable[[Match], bool]:
    return lambda match: size(match, name) >= least


def often(match: Match) -> bool:
    return max(map(match.module.seen.count, match.ops)) >= OFTEN


def small_and_often(match: Match) -> bool:
    is_small = all(size(match, name) <= SMALL for name in match.bindings)
    return is_small and often(match)
