"""How many bytes each op passes to each other op."""

import functools
from collections import defaultdict
from operator import itemgetter
from typing import NamedTuple

from ndprof.model.calls import Array, Call, Effect, Family, arrays_in
from ndprof.model.rows import Detail, Relation
from ndprof.ops.selection import select
from ndprof.summaries.analysis import Analysis
from ndprof.summaries.groups import OpSite


class Flow(NamedTuple):
    producer: OpSite
    consumer: OpSite
    #: The size of the operand, added up over the calls. An index or a view counts what it selects.
    nbytes: int
    #: Some sizes are those of an example call, or were not kept.
    estimated: bool


def dataflow(analysis: Analysis, limit: int | None) -> tuple[list[Flow], int]:
    """Return the `limit` heaviest flows between the program's own ops, and how many there are."""
    data, tops = analysis.data, analysis.context.tops
    sites = analysis.by_op_site
    site_of = {row: site for site in sites for row in site.rows}

    operand_sizes = functools.cache(lambda call: _operand_sizes(data.calls[call]))
    sizes: defaultdict[tuple[OpSite, OpSite], int] = defaultdict(int)
    estimated = set()
    exact = Detail.EXACT
    for link in analysis.context.links[Relation.FEEDS]:
        if not (target := data.rows[link.target]).internal:
            ends = site_of[tops[link.source]], site_of[link.target]
            sizes[ends] += link.count * operand_sizes(target.call).get(link.operand, 0)
            if target.detail is not exact:
                estimated.add(ends)
    ranked = sorted(sizes.items(), key=itemgetter(1), reverse=True)
    return [Flow(*ends, nbytes, ends in estimated) for ends, nbytes in ranked[:limit]], len(ranked)


def _operand_sizes(call: Call) -> dict[int, int]:
    """Return the bytes that a call uses of each operand. One that is passed twice counts once."""
    arrays = call.arrays
    if call.effect is Effect.INSPECT or call.op.name.endswith("_like") or not arrays:
        return {}
    sizes = {place: array.nbytes for place, array in enumerate(arrays) if array.same_as is None}
    if call.effect is Effect.ELEMENT:
        sizes[0] = arrays[0].itemsize
    elif call.effect is Effect.VIEW or call.op.family is Family.INDEX:
        sizes[0] = sum(part.nbytes for part in _selected(call, arrays[0]))
    return sizes


def _selected(call: Call, array: Array) -> list[Array]:
    if results := list(arrays_in([call.result])):
        return results
    is_assignment = call.op.family is Family.INDEX and len(call.arguments) > 2
    selection = select(array, call.arguments[1]) if is_assignment else None
    return [selection.view if selection else array]
