"""Ops that make far more than the program goes on to use, or make it piecemeal."""

from collections.abc import Iterator

from ndprof.analysis.causes.idioms.fused import is_square, product_summed, unless_freed
from ndprof.analysis.fixes.contents import is_integer, key_parts
from ndprof.analysis.fixes.fix import Fix, if_nans, rewrite, written_operand
from ndprof.analysis.fixes.script import Script
from ndprof.graph.flow import Node
from ndprof.model.calls import Argument, Array, Effect, Items, Slice, Value
from ndprof.ops.axes import op_axes
from ndprof.ops.forms import as_array, kind, scalar_dtype
from ndprof.ops.selection import is_mask
from ndprof.text.wording import byte_size, dtype_name

#: What `Generator.choice` takes at most without replacement: for a call, and for each item.
_SAMPLE_NS, _SAMPLE_ITEM_NS = 15_000, 50


def _index_rank(part: Argument) -> int | None:
    """Return the dimensions of an index for one axis: 0 for a slice or an integer."""
    array = as_array(part) if isinstance(part, Items) and part.type_name == "list" else part
    if isinstance(array, Array):
        return None if is_mask(array) and len(array.shape) != 1 else len(array.shape)
    if isinstance(part, Slice) or part == Value("ellipsis") or is_integer(part):
        return 0
    return 1 if part == Value("range") else None


def sliced_results(node: Node) -> Iterator[Fix]:
    """Yield the fix for a product of which only some rows, columns or elements are taken."""
    reader, whole = node.reader, node.result
    if not (reader and whole and reader.name == "getitem" and reader.producer(0) is node):
        return
    part = reader.result
    if reader.call.op.target.endswith("__iter__") or (part and 2 * part.size > whole.size):
        return
    if [len(array.shape) for array in node.call.arrays] != [2, 2] or not node.takes_only(
        operands=2
    ):
        return
    ranks = [_index_rank(each) for each in key_parts(reader)]
    are_pairs = len(ranks) == 2 and all(ranks)
    if (
        not 1 <= len(ranks) <= 2
        or None in ranks
        or (ranks[1:] not in ([], [0], [1]) and not are_pairs)
    ):
        return
    script = Script(node, reader)
    (a, b), (rows, *columns) = script.arguments()[:2], script.key(reader)
    left = a if rows == ":" else f"{a}[{rows}]"
    right = f"{b}[:, {columns[0]}]" if columns and columns != [":"] else b
    why = "The whole product is computed, and most of it is dropped."
    code = f"{left} @ {right}"
    if are_pairs:
        code = f'np.einsum("...k,...k->...", {left}, {b}.T[{columns[0]}])'
    yield rewrite(script, code, why, guess=0.5, caveat=unless_freed(node, reader))


def chained_indexing(node: Node) -> Iterator[Fix]:
    reader, rows = node.reader, node.array(1)
    if not (reader and rows and reader.name == "getitem" and reader.producer(0) is node):
        return
    parts = key_parts(reader)
    if len(rows.shape) != 1 or len(parts) != 2 or not isinstance(parts[0], Slice):
        return
    script = Script(node, reader)
    (a, i), (whole, j) = script.arguments(), script.key(reader)
    if whole == ":" and (rank := _index_rank(parts[1])) in (0, 1):
        key = f"np.ix_({i}, {j})" if rank else f"{i}, {j}"
        why = "The first index copies whole rows, and the second drops most of each."
        yield rewrite(script, f"{a}[{key}]", why, guess=0.4)


def counted_indices(node: Node) -> Iterator[Fix]:
    are_dropped = node.count > 2 and node.row.held_bytes <= 2 * node.allocated
    if node.call.arguments[1:] or node.readers or not are_dropped:
        return
    script = Script(node)
    count = f"np.count_nonzero({script.arguments()[0]})"
    advice = f"No op reads the indices. If only their number is wanted, write `{count}`."
    used = "r if np.isscalar(r) else len(r[0] if isinstance(r, tuple) else r)"
    yield Fix(script, advice, count, used=used, guess=0.8)


def first_indices(node: Node) -> Iterator[Fix]:
    """Yield the fix for `np.where(mask)[0][0]`."""
    mask, reader = node.array(), node.reader
    if not (mask and is_mask(mask) and len(mask.shape) == 1) or node.call.arguments[1:]:
        return
    if reader and reader.name == "getitem" and reader.call.effect is Effect.ELEMENT:
        script = Script(node)
        why = "Every index is listed, and one is read."
        caveat = "That holds if it is the first. Where nothing is true, `argmax` gives 0."
        code = f"{script.arguments()[0]}.argmax()"
        yield rewrite(script, code, why, used="np.ravel(r)[0]", guess=0.8, caveat=caveat)


def identities(node: Node) -> Iterator[Fix]:
    """Yield the fixes for an identity matrix that is made to pick rows from, or to be added."""
    eye, reader = node.result, node.reader
    if not (eye and reader and len(set(eye.shape)) == 1) or node.setting("k"):
        return
    if reader.name == "getitem" and (index := reader.array(1)) and kind(index) in "iu":
        script = Script(node, reader)
        n, i = script.arguments()[0], script.arguments(reader)[1]
        code = (
            f"out = np.zeros((*{i}.shape, {n}), {dtype_name(eye.dtype)!r})\n"
            f"np.put_along_axis(out, {i}[..., None], 1, -1)\nout"
        )
        yield rewrite(script, code, "A whole identity matrix is made to pick rows from.")
        return
    scaling = [reader] if reader.name == "multiply" and len(reader.call.arrays) <= 2 else []
    total = reader.reader if scaling else reader
    term = scaling[0] if scaling else node
    if not (total and total.name == "add" and total.is_elementwise and total.result):
        return
    other = int(total.producer(0) is term)
    if (matrix := total.array(other)) and matrix.shape == eye.shape:
        script = Script(node, *scaling, total)
        factor = script.arguments(reader)[reader.producer(0) is node] if scaling else "1"
        a = script.arguments(total)[other]
        why = "A whole matrix is made and added to change the diagonal."
        step = f"{{0}}.flat[:: len({{0}}) + 1] += {factor}\n{{0}}"
        if (out := written_operand(script)) is None:
            copy = f"{a}.astype(np.{dtype_name(total.result.dtype)})"
            yield rewrite(script, f"out = {copy}\n{step.format('out')}", why)
        elif out == a:
            yield rewrite(script, step.format(a), why)


def rolled_buffers(node: Node) -> Iterator[Fix]:
    """Yield the fix for a buffer that is rolled, written at one end, and rolled again."""
    store, whole = node.producer(), node.result
    if not (store and whole and store.name == "setitem" and store.producer(0) is node):
        return
    if 8 * max((each.size for each in store.access.operands), default=1) <= whole.size:
        script = Script(node)
        a = script.arguments()[0]
        advice = (
            f"All of `{a}` is moved to make room for one entry. Leave it in place, and write each"
            " entry over the oldest, at a position that wraps around."
        )
        caveat = "What needs the entries in order must then start from that position."
        yield Fix(script, advice, a, used="np.sort(r, axis=None)", guess=0.8, caveat=caveat)


def shuffled_samples(node: Node) -> Iterator[Fix]:
    """Yield the fix for the legacy `choice` without replacement, which shuffles everything."""
    is_legacy = "RandomState" in node.call.op.target and "p" not in node.call.names
    if is_legacy and node.setting("replace") is False and node.result:
        share = 1 - (_SAMPLE_NS + node.result.size * _SAMPLE_ITEM_NS) / max(node.call_ns, 1)
        advice = (
            "This `choice` shuffles the whole population to draw a few. That of"
            " `np.random.default_rng()` does not."
        )
        yield Fix(Script(node), advice, guess=share, caveat="It draws other numbers.")


def dense_grids(node: Node) -> Iterator[Fix]:
    """Yield the fix for a function of one coordinate that is evaluated on a whole grid."""
    grid = node.producer()
    if not (grid and grid.is_untouched("meshgrid")) or grid.setting("sparse"):
        return
    if node.is_elementwise and len(node.call.arrays) == 1:
        script = Script(node)
        a = script.arguments()[0]
        advice = (
            f"`{a}` comes from `meshgrid`, and holds each value many times. Pass `sparse=True`"
            " there, and the grids broadcast."
        )
        code = script.expression(node, {0: f"{a}[:1]"})
        caveat = "What needs the full shape, such as a sum or an index, must then broadcast first."
        yield Fix(script, advice, code, used="r[:1]", guess=0.8, caveat=caveat, root=grid)


def one_quantile_at_a_time(node: Node) -> Iterator[Fix]:
    if node.scans_one_array() and node.call.arguments[1:] and scalar_dtype(node.call.arguments[1]):
        script = Script(node)
        top = 100 if "percentile" in node.name else 1
        every = f"[{script.arguments()[1]}, *np.linspace(0, {top}, {node.count + 1})[1:-1]]"
        advice = (
            f"Each call partitions the whole array again. Give `{node.name}` all of them in a list."
        )
        yield Fix(script, advice, f"{script.expression(node, {1: every})}[0]", passes=node.count)


def one_search_at_a_time(node: Node) -> Iterator[Fix]:
    if node.scans_one_array():
        script = Script(node)
        a = script.arguments()[0]
        advice = (
            f"Each `in` compares the whole of `{a}`. Sort it once and use `np.searchsorted`, or"
            " make a `set` of it once."
        )
        yield Fix(script, advice, guess=max(1 - 100 / node.count, 0))


def one_group_at_a_time(node: Node) -> Iterator[Fix]:
    """Yield the fix for `values[labels == k].sum()` in a loop over `k`."""
    labels = node.array()
    if not labels or kind(labels) not in "iu" or node.array(1) or not node.scans_one_array():
        return
    chain, reader = [node], node.reader
    if reader and reader.name == "getitem" and reader.producer(1) is node:
        if (values := reader.array()) is None or values.shape != labels.shape:
            return
        chain.append(reader)
        reader = reader.reader
    if not reader or reader.result or not reader.takes_only() or node.count < 8:
        return
    script = Script(*chain, reader)
    labels_name, k = script.arguments()[:2]
    counts = f"np.bincount({labels_name}.ravel())"
    code = counts if reader.name in ("sum", "count_nonzero") else ""
    if chain[1:]:
        sums = f"np.bincount({labels_name}.ravel(), {script.arguments(chain[1])[0]}.ravel())"
        code = {"sum": sums, "mean": f"({sums} / {counts})"}.get(reader.name, "")
    if code:
        advice = f"Each group takes a pass over all the data. One pass gives them all: `{code}`."
        caveat = "That holds for labels that are small and not negative."
        yield Fix(script, advice, f"{code}[{k}]", caveat=caveat, guess=0.8, passes=node.count)


def window_sums(node: Node) -> Iterator[Fix]:
    windows = node.array()
    if not windows or len(windows.shape) != 2 or windows.strides[0] != windows.strides[1]:
        return
    if op_axes(node.call) == (1,) and node.takes_only("axis") and windows.strides[0]:
        script = Script(node)
        w = script.arguments()[0]
        scale = " / n" * (node.name == "mean")
        # In float32, a running sum soon has too few digits left for one window.
        wide = "dtype=float" * (kind(windows) == "f" and windows.itemsize < 8)
        totals = f"np.r_[0, {w}[0, :-1], {w}[:, -1]].cumsum({wide})"
        code = f"n, s = {w}.shape[1], {totals}\n(s[n:] - s[:-n]){scale}"
        advice = (
            "The windows overlap, so each value is added many times. For windows of `n` over `x`,"
            f" write `s = np.r_[0, x.cumsum({wide})]` and then `(s[n:] - s[:-n]){scale}`."
        )
        caveat = if_nans(windows, "A NaN, an infinity or a huge value then spoils every later sum.")
        yield Fix(script, advice, code, guess=0.7, caveat=caveat)


def pairwise_distances(node: Node) -> Iterator[Fix]:
    """Yield the fix for `((a[:, None] - b) ** 2).sum(-1)`, and for the same with `norm`."""
    whole, a, b = node.result, node.array(0), node.array(1)
    if not (whole and a and b and len(whole.shape) == 3 and kind(whole) == "f" and node.reader):
        return
    if a.shape[1:2] != (1,) or len(a.shape) != 3 or b.shape[-3:-2] not in ((), (1,)):
        return
    if not whole.size or not a.shape[-1:] == b.shape[-1:] == whole.shape[-1:]:
        return
    chain = [node, node.reader]
    is_squared = is_square(node.reader) or node.positions_in(node.reader) == [0, 1]
    total = node.reader.reader
    if is_squared and total and product_summed(total) and total.name == "sum":
        chain.append(total)
    elif node.reader.name != "linalg.norm" or node.reader.setting("ord") not in (None, 2):
        return
    if op_axes(chain[-1].call) != (2,) or chain[-1].setting("keepdims"):
        return
    script = Script(*chain)
    x, y = script.arguments()[:2]
    squares = "np.maximum((p * p).sum(1)[:, None] + (q * q).sum(1) - 2 * p @ q.T, 0)"
    squares = squares if chain[2:] else f"np.sqrt({squares})"
    advice = (
        f"Every difference of two points is written out, {byte_size(whole.nbytes)} in all. For"
        f" points in the rows of `p` and `q`, write `{squares}`, or use SciPy's `cdist`."
    )
    code = f"p, q = {x}[:, 0], {y}.reshape(-1, {y}.shape[-1])\n{squares}"
    caveat = "The formula loses digits on points that lie close together far from 0: centre them."
    yield Fix(script, advice, code, guess=0.7, caveat=caveat, appeal=0.8)
