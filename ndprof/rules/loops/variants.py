"""The ways to batch a nest, each with its code and its worth, the most promising first."""

import textwrap
from collections.abc import Iterator
from itertools import chain, combinations, islice
from typing import NamedTuple

from ndprof.rules.loops.batching import costs
from ndprof.rules.loops.batching.attempts import Attempts, disjoint_arrays
from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.guards import joined
from ndprof.rules.loops.nests.nest import Loop, Nest, UnbatchableError, plain, walk
from ndprof.rules.loops.nests.surroundings import Surroundings
from ndprof.source.effects import Disjoint

#: The elements that a temporary has in one block: few enough for the cache, and enough for BLAS.
BLOCK_SIZES = (2**15, 2**19)
#: How many sets of loops are tried, and how many of those that work are offered.
_MOST_TRIED, _MOST_OFFERED = 12, 2
#: A product of matrices is slow on a block with fewer passes than these.
_FEW_PASSES = 64
#: A further variant that is thought to take twice as long as the loop is not worth a trial.
_LEAST_SAVING = -1


class Variant(NamedTuple):
    batch: Batch
    saving: float
    title: str
    disjoint: Disjoint


def variants(nest: Nest, *, staying: tuple[Loop, ...] = ()) -> list[Variant]:
    """Raises `UnbatchableError` if there is none. The outermost loop is batched unless it stays."""
    attempts = Attempts(nest, costs.passes_of(nest), Surroundings(nest))
    found, reasons = [], []
    for kept in islice(_loops_to_keep(nest), _MOST_TRIED):
        try:
            found.append(list(_in_blocks(attempts, (*staying, *kept))))
        except UnbatchableError as reason:
            reasons.append(reason)
    if not found:
        raise reasons[-1]
    found.sort(key=lambda sizes: -sizes[0].saving)
    best, *others = (each for sizes in found[:_MOST_OFFERED] for each in sizes)
    return [best, *(each for each in others if each.saving > _LEAST_SAVING)]


def block_code(size: str, elements: int) -> str:
    """Return code for the passes in a block, from that for the elements in a pass."""
    if size.isdigit():
        return str(max(1, elements // max(1, int(size))))
    return f"max(1, {elements} // max(1, {size}))"


def _loops_to_keep(nest: Nest) -> Iterator[tuple[Loop, ...]]:
    """Yield the sets of inner loops that could stay loops."""
    inner = [each for each in walk(nest.loop.body) if isinstance(each, Loop)]
    always = tuple(each for each in inner if each.running)
    free = [each for each in reversed(inner) if not each.running]
    sizes = dict.fromkeys([0, 1, len(free), *range(2, len(free))])
    return (always + each for each in chain.from_iterable(combinations(free, n) for n in sizes))


def _in_blocks(attempts: Attempts, kept: tuple[Loop, ...]) -> Iterator[Variant]:
    nest, passes = attempts.nest, attempts.passes
    loops = [each for each in walk([nest.loop]) if isinstance(each, Loop) and each not in kept]
    if not loops:
        raise UnbatchableError("none of its loops can be batched")
    whole = attempts.batch(loops)
    disjoint = disjoint_arrays(whole)
    names = ", ".join(f"`{plain(each.variable)}`" for each in kept if each.stop)
    title = f"inside the loop over {names}" if names else ""
    if not costs.needs_blocks(whole):
        yield Variant(whole, costs.saving(whole, passes, 1), title, disjoint)
        return
    code, size = costs.size_of_a_pass(whole)
    count = 0 if nest.loop in kept else costs.literal_passes(nest.loop)
    if code.isdigit() and 0 < count * size <= BLOCK_SIZES[-1]:
        yield Variant(whole, costs.saving(whole, passes, 1), title, disjoint)
        return
    found = []
    for elements in BLOCK_SIZES:
        block = block_code(code, elements)
        if block == "1" and not loops[1:]:
            continue  # that would be the loop again
        longest = max(level.passes for level in whole.outermost)
        blocks = max(1, longest / max(1, elements // size))
        batch = attempts.batch(loops, block)
        described = ", ".join(filter(None, [title, f"in blocks of {elements:,} elements"]))
        found.append(Variant(batch, costs.saving(batch, passes, blocks), described, disjoint))
        if blocks == 1:
            break
    if not found:
        raise UnbatchableError("each pass already works on large arrays")
    # The estimate knows nothing of the cache, so a larger block must promise clearly more.
    is_starved = costs.multiplies_matrices(whole) and BLOCK_SIZES[0] < _FEW_PASSES * size
    is_clear = found[-1].saving > found[0].saving + 0.05 or is_starved
    yield from found[::-1] if is_clear else found


def guarded(batch: Batch, code: str, otherwise: str) -> str:
    """Return the batch's code under its preconditions, with other code for where they fail."""
    conditions = joined([*batch.nest.preconditions, *batch.preconditions])
    if not conditions:
        return code
    code, otherwise = (textwrap.indent(each, "    ") for each in (code, otherwise))
    return f"if {conditions}:\n{code}\nelse:\n{otherwise}"
