"""Ops that make far more than the program goes on to use."""

import ast
from collections.abc import Iterator

from ndprof.graph.flow import Node
from ndprof.model.calls import Array, Effect, Family, arrays_in
from ndprof.model.findings import PenaltyCause
from ndprof.ops.axes import op_axes
from ndprof.ops.table import OpClass
from ndprof.replay.script import Script
from ndprof.rules.hints.costs import Costs
from ndprof.rules.hints.hint import CACHE_BYTES, LARGEST_GUESS, as_code, hint, timed
from ndprof.rules.hints.names import capitalised
from ndprof.rules.rule import Rule, example
from ndprof.rules.saving import Saving, shares_of
from ndprof.text.wording import byte_size, percent

#: A result is mostly surplus if it has this many times the elements that matter.
_SURPLUS = 8
#: So many views in a row are followed, as in `[::-1][:k]`.
_MOST_VIEWS = 3
#: For each factorisation: the call for its values alone, and how to ask for that.
_VALUES_ONLY = {
    "linalg.svd": ("np.linalg.svd({}, compute_uv=False)", "Give it `compute_uv=False`"),
    "linalg.eigh": ("np.linalg.eigvalsh({})", "Call `eigvalsh`"),
    "linalg.eig": ("np.linalg.eigvals({})", "Call `eigvals`"),
}
#: What `Generator.choice` takes at most without replacement: for a call, and for each item.
_SAMPLE_NS, _SAMPLE_ITEM_NS = 15_000, 50
#: A sparse array takes this many times as long for each element that it holds.
_SPARSE_COST = 10
_JOINS = frozenset({"block", "column_stack", "concatenate", "dstack", "hstack", "stack", "vstack"})
_COPIES = frozenset({"array", "ascontiguousarray", "asfortranarray", "astype", "copy"})
_APPEAL = 0.4


def _elements_read(node: Node, views: int = _MOST_VIEWS) -> float | None:
    """Return how many elements of each result are picked out. None if an op reads them all."""
    total = 0.0
    for reader in node.readers:
        picks = reader.name in ("diag", "diagonal", "getitem", "take", "trace")
        if not picks or node.positions_in(reader) != [0] or not (node.result and views):
            return None
        size: float | None = reader.result.size if reader.result else 1
        if reader.name == "trace":
            size = node.result.shape[0]
        elif size == node.result.size and reader.call.effect is Effect.VIEW:
            size = _elements_read(reader, views - 1)
        if size is None:
            return None
        total += size * reader.count / node.count
    return total or None


@hint(
    "result-mostly-dropped",
    PenaltyCause.SLOW_IDIOM,
    "A product, a sort or an elementwise op fills a large result, and the program picks only a"
    " little out of it. Select first, and compute only that.",
    example("return kernel(a)[:3]", "def kernel(a):\n    return a @ a.T", a="array(300, 300)"),
)
def result_mostly_dropped(rule: Rule, costs: Costs) -> Iterator[Saving]:
    for node in costs.ops:
        result, is_sort = node.result, node.name in ("argsort", "sort")
        is_separable = is_sort or node.is_elementwise or node.access.product
        # A result that is still there at the end may be the program's output.
        is_dropped = node.count > 1 or not node.row.held_bytes or _is_unnamed(costs, node)
        if not (result and is_separable and is_dropped) or node.call.destination is not None:
            continue
        read = _elements_read(node)
        if (
            not read
            or _SURPLUS * read > result.size
            or (is_sort and not _is_cut_short(node, result))
        ):
            continue
        cure = "Pick that part of the operands first, and compute only it."
        if is_sort:
            better = node.name.replace("sort", "partition")
            cure = f"Select those with `{better}` and sort only them; the order of ties may change."
        advice = (
            f"{costs.names.op(node)} makes {result.size:,} elements, and the program picks about"
            f" {round(read):,} of them at {costs.names.place(node.readers[0])}. {cure}"
        )
        caveat = "That holds if nothing outside NumPy needs the rest."
        share = 0.5 if is_sort else min(1 - read / result.size, 0.9)
        yield Saving(rule, node, shares_of([node], share), advice, caveat=caveat, appeal=_APPEAL)


def _is_unnamed(costs: Costs, node: Node) -> bool:
    """Whether an op's value is used where it stands, or returned."""
    found = costs.names.syntax(costs.context.site(node.index))
    return not (found and isinstance(found[0].file.parent(found[1]), ast.Assign))


def _is_cut_short(sort: Node, whole: Array) -> bool:
    """Whether a run of each sorted row is taken. Whole rows, or every tenth item, need it all."""
    cuts = [r for each in (sort, *sort.readers) for r in each.readers if r.name == "getitem"]
    parts = [cut.result for cut in cuts if cut.result]
    is_sliced = all(cut.call.effect is not Effect.COMPUTE for cut in sort.readers)
    is_spread = any(abs(part.strides[-1]) != whole.itemsize for part in parts if part.shape)
    is_shorter = not parts or any(part.shape[-1:] < whole.shape[-1:] for part in parts)
    is_last_axis = op_axes(sort.call) == (len(whole.shape) - 1,)
    return is_sliced and is_last_axis and is_shorter and not is_spread


@hint(
    "vectors-never-read",
    PenaltyCause.SLOW_IDIOM,
    "`svd`, `eig` or `eigh` compute vectors that nothing reads, and those take most of the time. "
    "Ask for the values alone, as with `eigvalsh`.",
    example("values = np.linalg.eigh(a)[0]\nreturn values.max()", a="invertible(150)"),
)
def vectors_never_read(rule: Rule, costs: Costs) -> Iterator[Saving]:
    for node in costs.ops_named(*_VALUES_ONLY):
        matrix, parts = node.array(), len(list(arrays_in([node.call.result])))
        if matrix is None or parts < 2 or node.row.unread != (parts - 1) * node.count:
            continue
        links = costs.flow.feeds[1].get(node.index, ())
        read = [costs.context.call(link.target).arrays[link.operand :][:1] for link in links]
        if all(found and len(found[0].shape) < len(matrix.shape) for found in read):
            script, (template, cure) = Script(node), _VALUES_ONLY[node.name]
            advice = f"Nothing reads the vectors of {costs.names.op(node)}. {cure}."
            change = as_code(script, template.format(script.arguments()[0]), guess=0.4)
            yield timed(rule, node, advice, change, appeal=_APPEAL)


@hint(
    "dense-meshgrid",
    PenaltyCause.SLOW_IDIOM,
    "A function of one coordinate is computed on a whole grid, which holds each value many times."
    " On a sparse grid it is computed once for each, and broadcasts.",
    example("x, y = np.meshgrid(a, a)\nreturn np.sin(x) * y", a="array(400)"),
)
def dense_meshgrid(rule: Rule, costs: Costs) -> Iterator[Saving]:
    for node in costs.ops:
        grid = node.producer() if node.is_elementwise and len(node.call.arrays) == 1 else None
        if grid and grid.name == "meshgrid" and grid.is_only_read() and not grid.setting("sparse"):
            where = costs.names.place(grid)
            advice = (
                f"{costs.names.array(node)} holds each value many times. Give `meshgrid` at {where}"
                " `sparse=True`, and the grids broadcast."
            )
            caveat = (
                "What needs the full shape, such as a sum or an index, must then broadcast first."
            )
            rows, root = shares_of([node], LARGEST_GUESS), (rule, grid.row.stack)
            yield Saving(
                rule, node, rows, capitalised(advice), caveat=caveat, root=root, appeal=_APPEAL
            )


@hint(
    "sample-by-shuffling",
    PenaltyCause.SLOW_IDIOM,
    "The legacy `choice` without replacement shuffles the whole population to draw a few. The "
    "`choice` of `np.random.default_rng()` does not.",
    example("return np.random.RandomState(0).choice(200_000, 5, replace=False)"),
)
def sample_by_shuffling(rule: Rule, costs: Costs) -> Iterator[Saving]:
    for node in costs.ops_named("random.choice"):
        is_legacy = "RandomState" in node.call.op.target and "p" not in node.call.names
        if is_legacy and node.setting("replace") is False and node.result:
            share = 1 - (_SAMPLE_NS + node.result.size * _SAMPLE_ITEM_NS) / node.call_ns
            advice = (
                "This `choice` shuffles the whole population to draw a few. The `choice` of a "
                "generator from `default_rng` does not."
            )
            yield Saving(
                rule, node, shares_of([node], share), advice, caveat="It draws other numbers."
            )


@hint(
    "mostly-zeros",
    PenaltyCause.SLOW_IDIOM,
    "Only a few elements of a large array of zeros are ever set, and later ops go through all of"
    " it. A sparse array holds and computes just those.",
    example(
        "table = np.zeros((1000, 1000))\nnp.add.at(table, (i, i), 1.0)\nreturn (table**2).sum()",
        i="indices(500, below=1000)",
    ),
)
def mostly_zeros(rule: Rule, costs: Costs) -> Iterator[Saving]:
    for maker in costs.flow.named({"zeros"}):
        if (
            not maker.result
            or len(maker.result.shape) != 2
            or maker.result.nbytes < 4 * CACHE_BYTES
        ):
            continue
        buffer = costs.buffers.of(maker)
        writers = {use.node for use in buffer.uses if use.is_write}
        filled = sum(node.count * _scattered(node) for node in writers) / maker.count
        density = filled / maker.result.size
        if (
            writers
            and _SPARSE_COST * density < 1 / 2
            and (nodes := _on_zeros(costs, maker, writers))
        ):
            share, size = percent(filled, maker.result.size), byte_size(maker.result.nbytes)
            advice = (
                f"At most {share} of the {size} of zeros from {costs.names.place(maker)} is ever"
                " set, and these ops go through all of it. Keep it in an array of `scipy.sparse`."
            )
            site = max(nodes, key=lambda node: node.steady_ns)
            rows = shares_of([*nodes, *writers], min(1 - _SPARSE_COST * density, 0.9))
            yield Saving(rule, site, rows, advice, origins=(maker,), appeal=0.7)


def _scattered(writer: Node) -> float:
    """Return how many elements a call sets, if it sets them by an index for each axis."""
    is_indexed = writer.call.op.family is Family.INDEX or writer.name.endswith(".at")
    key = writer.call.arguments[1] if is_indexed and writer.call.arguments[1:] else None
    if writer.call.effect is Effect.ELEMENT:
        return 1
    indices = [array for array in arrays_in([key]) if array.dtype != "|b1"]
    is_pointwise = len(indices) == 2 and indices[0].shape == indices[1].shape
    return indices[0].size if is_pointwise else float("inf")


def _on_zeros(costs: Costs, maker: Node, writers: set[Node]) -> list[Node]:
    """Return the ops on an array and on its scaled copies, if a sparse array has them all."""
    nodes: list[Node] = []
    sources = [maker]
    for source in sources:
        for node in dict.fromkeys(use.node for use in costs.buffers.of(source).uses):
            if node.call.effect is not Effect.COMPUTE or node in writers or node in nodes:
                continue
            scales = node.meaning in ("divide", "multiply", "sqrt", "square") and node.array(0)
            if not (scales or node.meaning in ("max", "mean", "sum") or node.access.product):
                return []
            nodes.append(node)
            sources += [node] if scales else []
    return nodes


@hint(
    "copy-of-a-copy",
    PenaltyCause.HIDDEN_COPY,
    "Arrays are joined or copied, and the result, or a part of it, is only copied again. Filling"
    " the final array from the pieces moves each element once.",
    example("return np.vstack([a, a])[5:].copy()", a="array(400, 500)"),
)
def copy_of_a_copy(rule: Rule, costs: Costs) -> Iterator[Saving]:
    for node in costs.ops_where(lambda access: access.op_class is OpClass.COPY):
        first = node.maker() if len(node.call.arrays) == 1 and node.result else None
        if not (
            first and first.name in _JOINS and first.count == node.count and node.name in _COPIES
        ):
            continue
        computing = {
            u.node for u in costs.buffers.of(first).uses if u.node.call.effect is not Effect.VIEW
        }
        if computing == {node} and first.call.arrays:
            advice = (
                f"{costs.names.op(node)} copies what `{first.name}` at"
                f" {costs.names.place(first)} has just copied. Allocate the"
                " final array, and write each piece into its place."
            )
            # One of the two passes stays, and it is taken to be the slower.
            cheaper_ns = min(first.steady_ns, node.steady_ns)
            share = cheaper_ns / max(first.steady_ns + node.steady_ns, 1)
            yield Saving(rule, node, shares_of([first, node], share), advice, appeal=_APPEAL)
