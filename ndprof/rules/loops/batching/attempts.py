"""Batches a chosen set of a nest's loops, trying again until nothing more is learnt."""

import ast
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import combinations, product

from ndprof.rules.loops.batching.batch import Batch, Lessons, RetryError
from ndprof.rules.loops.batching.control import Vectoriser
from ndprof.rules.loops.batching.dependence import conflict
from ndprof.rules.loops.batching.errors import errors_in
from ndprof.rules.loops.batching.outside import NotAsSeenError
from ndprof.rules.loops.nests.nest import (
    CAUGHT,
    Loop,
    Nest,
    SequentialError,
    UnbatchableError,
    plain,
)
from ndprof.rules.loops.nests.surroundings import Surroundings
from ndprof.source.aliases import ANYWHERE, Origin, Overlap, origins, overlap
from ndprof.source.effects import Disjoint

#: Each attempt learns one fact, and no nest has this many to learn.
_MOST_ATTEMPTS = 60
#: The code must be the same for each combination of the types that its arrays had.
_MOST_COMBINATIONS = 8


@dataclass
class Attempts:
    nest: Nest
    #: About how many passes each loop makes.
    passes: Mapping[Loop, float]
    surroundings: Surroundings
    written: set[str] = field(default_factory=set)

    def batch(
        self,
        loops: Collection[Loop],
        block: str = "",
        run: Callable[[Vectoriser], None] | None = None,
    ) -> Batch:
        """Raises `UnbatchableError`. `run` takes the place of going through the whole nest."""
        known = self.surroundings
        known.chosen = {}
        several = known.array_types()
        if math.prod(map(len, several.values())) > _MOST_COMBINATIONS:
            raise UnbatchableError("its arrays had many types")
        found = []
        for types in product(*several.values()):
            known.chosen = dict(zip(several, types, strict=True))
            try:
                found.append(self._settled(loops, block, run))
            except NotAsSeenError:  # these types never came together
                if not several:
                    raise
        if (
            len(
                {
                    (plain("\n".join(each.lines)), *each.preconditions, *each.assumptions)
                    for each in found
                }
            )
            != 1
        ):
            raise UnbatchableError("its arrays had several types, which need different code")
        return found[0]

    def _settled(
        self, loops: Collection[Loop], block: str, run: Callable[[Vectoriser], None] | None
    ) -> Batch:
        lessons = Lessons(self.written)
        for _ in range(_MOST_ATTEMPTS):
            batch = Batch(self.nest, self.surroundings, lessons)
            vectoriser = Vectoriser(batch, loops, self.passes, block)
            try:
                run(vectoriser) if run else vectoriser.loop(self.nest.loop)
            except RetryError:
                continue
            if reason := conflict(batch.accesses, batch.facts):
                raise SequentialError(reason)
            errors = errors_in("\n".join(batch.lines))
            if _learns_from_the_whole(batch, errors):
                continue
            _mind_handlers(self.nest, errors)
            _guard_aliases(batch)
            _guard_narrow_counts(batch, block)
            _guard_switched_names(batch, block)
            return batch
        raise UnbatchableError("the types of its variables do not settle")


def disjoint_arrays(batch: Batch) -> Disjoint:
    """Return the arrays that the dependence test has taken to be different, and may not be."""
    pairs = (pair for pair, verdict in _overlaps(batch) if verdict is Overlap.UNLIKELY)
    return frozenset((plain(first), plain(second)) for first, second in pairs)


def _learns_from_the_whole(batch: Batch, errors: set[str]) -> bool:
    """Note what only the finished code shows, and say whether there was anything."""
    lessons = batch.lessons
    # `a[:n - 2]` needs a test for a pass, which one style is not worth unless it is there anyway.
    mixed = batch.stops_from_the_end & batch.stops_by_name & batch.needs_passes
    lessons.stops_by_name |= {plain(axis.levels[0].variable) for axis in mixed}
    has_new_rivals = len(errors) > 1 and not lessons.has_rival_errors
    lessons.has_rival_errors |= has_new_rivals
    return bool(mixed) or has_new_rivals


def _mind_handlers(nest: Nest, errors: set[str]) -> None:
    """A batch raises for its first line that fails in any pass, not for the first pass."""
    if errors and nest.is_caught:
        raise UnbatchableError(CAUGHT)
    if errors and nest.tells_errors_apart and (len(errors) > 1 or nest.rest_may_fail):
        raise UnbatchableError("it can raise errors of several types, which a handler tells apart")


def _guard_aliases(batch: Batch) -> None:
    """Where the source itself can make two arrays one, the run need not have shown that."""
    for (first, second), verdict in _overlaps(batch):
        if verdict is Overlap.POSSIBLE:
            batch.demand(f"not np.shares_memory({first}, {second})")
    known = batch.surroundings
    for holder, array in product(sorted(batch.objects), sorted(batch.lessons.written)):
        verdict = overlap(known.origins(holder), _origins(batch, array))
        if verdict is Overlap.POSSIBLE or (verdict and holder in batch.holders):
            raise SequentialError(f"`{plain(holder)}` may hold `{plain(array)}`, which it changes")
    for grown in sorted(batch.lists - batch.nest.initial.keys()):
        for other in sorted((batch.lists | batch.objects) - {grown, *batch.nest.initial}):
            is_asked = f"{other} is not {grown}" in batch.preconditions
            if not is_asked and overlap(known.origins(grown), known.origins(other)):
                batch.demand(f"{grown} is not {other}")


def _guard_narrow_counts(batch: Batch, block: str) -> None:
    """`range` turns a count into a Python integer, and a slice such as `[9 : n + 9]` does not."""
    code = "\n".join([*batch.lines, *batch.preconditions, block])
    for count in batch.surroundings.narrow_counts(code):
        batch.demand(f"np.result_type({count}) == int", is_first=True)


def _guard_switched_names(batch: Batch, block: str) -> None:
    """What is evaluated before the nest must not fail on a name that it would have left alone."""
    known, early = batch.surroundings, " ".join([block, *batch.preconditions])
    tests = []
    for code in sorted(known.switched):
        if not re.search(rf"\b{re.escape(code)}\b", early):
            continue
        holder, _, attribute = code.rpartition(".")
        if known.may_be_unset(code):
            if not holder:
                raise UnbatchableError(f"`{plain(code)}` may have no value before it")
            tests.append(f"hasattr({holder}, '{attribute}')")
        if code in batch.arrays:
            tests.append(f"type({code}) is np.ndarray")
        elif (not holder or f"{code}." in early) and not known.is_surely_set(code):
            tests.append(f"{code} is not None")
    batch.preconditions[:0] = tests


def _overlaps(batch: Batch) -> Iterator[tuple[tuple[str, str], Overlap]]:
    sources = {code: _origins(batch, code) for code in batch.arrays}
    for first, second in combinations(sorted(batch.arrays), 2):
        if batch.lessons.written.isdisjoint((first, second)):
            continue
        verdict = overlap(sources[first], sources[second])
        if verdict is Overlap.NEVER:
            continue
        # Buffers that swap have the same origins, and yet are apart at any one time.
        is_view = verdict is Overlap.POSSIBLE and _is_made_from_the_other(batch, first, second)
        if is_view or not batch.is_known_at_start(first, second, may_fail=True):
            raise SequentialError(f"`{plain(first)}` and `{plain(second)}` may share memory")
        yield (first, second), verdict


def _origins(batch: Batch, code: str) -> set[Origin]:
    if code in batch.nest.initial:
        return set()
    found = batch.nest.origins.get(batch.arrays[code])
    if found and plain(code) == ast.unparse(found[1]):
        return origins(*found)
    # An item of a list may be any array that was put there, also one of the function's own.
    paths = (each for each in ast.walk(batch.arrays[code]) if each in batch.nest.origins)
    return {ANYWHERE}.union(*(origins(*batch.nest.origins[each]) for each in paths))


def _is_made_from_the_other(batch: Batch, first: str, second: str) -> bool:
    pairs = (first, second), (second, first)
    return any(plain(other) in batch.surroundings.made_from(code) for code, other in pairs)
