"""An op, or a few in a row, have an equal that is often cheaper."""

from collections.abc import Callable, Iterator, Mapping

from ndprof.analysis.causes.idioms import (
    arithmetic,
    decompositions,
    indexing,
    products,
    sorting,
    surplus,
)
from ndprof.analysis.fixes.fix import Fix
from ndprof.graph.flow import Flow, Node
from ndprof.ops.spellings import spellings

#: Each idiom, with the ops that it starts from: those that take its time.
_IDIOMS: dict[Callable[[Node], Iterator[Fix]], str] = {
    products.partly_used: "matmul dot inner tensordot",
    products.chain_order: "matmul dot",
    products.special_factor: "matmul dot",
    products.needless_matrix: "linalg.inv linalg.pinv outer kron",
    products.summed_outers: "outer",
    products.stacked: "matmul",
    products.unplanned_einsum: "einsum",
    products.summed_einsum: "einsum",
    products.long_convolution: "convolve correlate",
    decompositions.full_svd: "linalg.svd",
    decompositions.unread_vectors: "linalg.svd linalg.eig linalg.eigh",
    decompositions.symmetric_eigenproblems: "linalg.eig linalg.eigvals",
    decompositions.one_solve_at_a_time: "linalg.solve linalg.lstsq",
    decompositions.half_spectra: "fft.fft",
    arithmetic.powers: "power",
    arithmetic.squared_magnitudes: "absolute",
    arithmetic.hypotenuses: "hypot",
    arithmetic.divisions: "remainder floor_divide",
    arithmetic.selections: "where",
    arithmetic.polynomials: "polyval",
    arithmetic.replaced_nans: "nan_to_num",
    indexing.gathers: "getitem",
    indexing.points: "getitem",
    indexing.ranges: "getitem setitem",
    indexing.masked_fills: "setitem",
    indexing.listed_masks: "nonzero where",
    indexing.masked_loops: "add subtract multiply divide maximum minimum sqrt exp log sum",
    indexing.scatters: "add.at subtract.at multiply.at maximum.at minimum.at",
    indexing.record_copies: "array concatenate copy copyto getitem hstack setitem vstack",
    indexing.stacks: "stack vstack",
    indexing.nonzeros: "nonzero flatnonzero argwhere where",
    sorting.partial_sorts: "sort argsort",
    sorting.sort_kinds: "sort argsort",
    sorting.record_sorts: "sort argsort",
    sorting.uniques: "unique",
    sorting.set_operations: "intersect1d isin setdiff1d setxor1d union1d",
    sorting.scattered_searches: "searchsorted",
    sorting.even_histograms: "histogram",
    sorting.even_bins: "digitize searchsorted",
    sorting.even_grids: "histogram2d",
    surplus.sliced_results: "matmul dot",
    surplus.chained_indexing: "getitem",
    surplus.counted_indices: "nonzero flatnonzero argwhere where",
    surplus.first_indices: "nonzero flatnonzero where",
    surplus.identities: "eye identity",
    surplus.rolled_buffers: "roll",
    surplus.shuffled_samples: "random.choice",
    surplus.dense_grids: "sin cos tan exp log sqrt tanh power square",
    surplus.one_quantile_at_a_time: "percentile quantile",
    surplus.one_search_at_a_time: "contains",
    surplus.one_group_at_a_time: "equal",
    surplus.window_sums: "sum mean",
    surplus.pairwise_distances: "subtract",
}
_BY_OP: dict[str, list[Callable[[Node], Iterator[Fix]]]] = {}
for _idiom, _names in _IDIOMS.items():
    for _spelling in {spelling for name in _names.split() for spelling in spellings(name)}:
        _BY_OP.setdefault(_spelling, []).append(_idiom)


def affected(flow: Flow) -> Mapping[int, int]:
    return {node.index: node.count for node in flow.named(frozenset(_BY_OP)) if any(fixes(node))}


def fixes(node: Node) -> Iterator[Fix]:
    if node.call.arguments and node.call.result is not None:
        for idiom in _BY_OP.get(node.name, ()):
            yield from idiom(node)
