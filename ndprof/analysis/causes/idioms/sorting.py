"""Sorts that order more than is needed, and look-ups that miss a cheaper method."""

from collections.abc import Iterator, Sequence

from ndprof.analysis.fixes.fix import Fix, if_nans, rewrite
from ndprof.analysis.fixes.script import Script
from ndprof.graph.flow import Node
from ndprof.model.calls import Array, Effect, arrays_in
from ndprof.ops.axes import op_axes
from ndprof.ops.forms import kind
from ndprof.text.wording import dtype_name

#: The slice keeps the mask as long as `s` where that is empty.
_FIRSTS = "np.r_[True, s[1:] != s[:-1]][: len(s)]"
_EXTRAS = ("return_index", "return_inverse", "return_counts")
_TIES = "Equal items may then come in another order."
_NEAR_EDGES = "A value within rounding of an edge may then fall on its other side."


def _used_length(node: Node, axis: int) -> int | None:
    """Return how many items along an axis the program takes from the op's result."""
    for _ in range(3):  # through reversals, as in `[::-1][:k]`
        if len(node.readers) != 1 or node.result is None:
            return None
        whole, reader = node.result, node.readers[0]
        if reader.name != "getitem" or reader.producer(0) is not node or reader.count != node.count:
            return None
        if reader.call.op.target.endswith("__iter__") or reader.call.effect is Effect.COMPUTE:
            return None
        if reader.result is None:
            return 1 if len(whole.shape) == 1 else None
        if len(reader.result.shape) != len(whole.shape):
            is_column = reader.result.strides == whole.strides[:-1] != whole.strides[1:]
            return 1 if is_column and reader.result.shape == whole.shape[:-1] else None
        if reader.result.shape[axis] < whole.shape[axis]:
            is_block = abs(reader.result.strides[axis]) == abs(whole.strides[axis])
            return reader.result.shape[axis] if is_block else None
        node = reader
    return None


def partial_sorts(node: Node) -> Iterator[Fix]:
    array = node.array()
    if array is None or not array.shape or op_axes(node.call) != (len(array.shape) - 1,):
        return
    length = _used_length(node, -1)
    if not length or 8 * length > array.shape[-1] or not node.takes_only("axis", "kind"):
        return
    script = Script(node)
    a = script.arguments()[0]
    k = f"min({length}, {a}.shape[-1] // 2)"
    code = f"k = {k}\nnp.sort(np.partition({a}, k)[..., :k])"
    if node.name == "argsort":
        code = (
            f"k = {k}\ntop = np.argpartition({a}, k)[..., :k]\n"
            f"np.take_along_axis(top, np.take_along_axis({a}, top, -1).argsort(), -1)"
        )
    better = node.name.replace("sort", "partition")
    advice = (
        f"Everything is sorted, and then {length:,} of {array.shape[-1]:,} items are used. Select"
        f" those with `np.{better}({a}, k)`, with a negative `k` for the largest, and sort"
        " only them."
    )
    caveats = [_TIES * (node.name == "argsort")]
    if length == 1:
        smallest = node.name.replace("sort", "min")
        advice += f" For the first or the last, use `{smallest}` or `{smallest[:-3]}max`."
        caveats.append(if_nans(array, f"`{smallest}` finds a NaN, which a sort puts last."))
    used = f"r[..., : min({length}, 4)]"
    yield Fix(script, advice, code, guess=0.5, used=used, caveat=" ".join(caveats).strip())


def sort_kinds(node: Node) -> Iterator[Fix]:
    array = node.array()
    if array is None or node.result is None or kind(array) not in "iuf":
        return
    is_stable = node.setting("kind") in ("stable", "mergesort") or node.setting("stable")
    is_narrow = kind(array) != "f" and array.itemsize <= 2
    if bool(is_stable) == is_narrow:
        return
    script = Script(node)
    code = script.expression(node, kind='"stable"' if is_narrow else None, stable=None)
    used = "r" if node.name == "sort" else "np.sort(r, axis=None)"
    if is_narrow:
        why = "For integers of up to 16 bits, the stable sort is a radix sort."
        yield rewrite(script, code, why, used=used)
    elif node.name == "sort":
        why = "Equal numbers cannot be told apart, and the default sort uses SIMD."
        yield rewrite(script, code, why)
    else:
        why = "The stable sort has no SIMD form, and the default has."
        yield rewrite(script, code, why, used=used, caveat=_TIES, appeal=0.7)


def record_sorts(node: Node) -> Iterator[Fix]:
    records = node.array()
    if records and records.fields and len(records.shape) == 1 and node.takes_only("order", "kind"):
        script = Script(node)
        a = script.arguments()[0]
        order = f"np.lexsort([{a}[name] for name in {a}.dtype.names[::-1]])"
        advice = (
            "Records are compared with a slow general routine. Get their order from the fields:"
            " `argsort` of one, or `np.lexsort` of several, the most significant last."
        )
        yield Fix(script, advice, f"{a}[{order}]" if node.name == "sort" else order, guess=0.6)


def uniques(node: Node) -> Iterator[Fix]:
    array = node.array()
    if array is None or kind(array) not in "iuf" or not array.size:
        return
    if not node.takes_only("axis", "sorted", *_EXTRAS):
        return
    extras = [name for name in _EXTRAS if node.setting(name)]
    if node.setting("axis") is None:
        yield from _unique_integers(node, array, extras) if kind(array) != "f" else ()
    elif type(node.setting("axis")) is int and len(array.shape) == 2:
        yield from _unique_rows(node, array, extras)


def _as_given(array: Array) -> str:
    """Return the code that takes indices back to the dtype of the values that they stand for."""
    return f".astype(np.{dtype_name(array.dtype)})" * (array.dtype[1:] != "i8")


def _unique_rows(node: Node, array: Array, extras: Sequence[str]) -> Iterator[Fix]:
    script, turned = Script(node), ".T" * (node.setting("axis") % 2)
    a = script.arguments()[0] + turned
    why = "With `axis`, `unique` sorts the rows as records, with a slow general comparison."
    # A key's first occurrence and its count are those of its row.
    asked = "".join(f", {name}=True" for name in extras or ["return_counts"])
    rest = ", *rest" * bool(extras)
    # Each column that is not constant takes at least one bit of the key.
    if kind(array) != "f" and array.shape[0 if turned else 1] < 64:
        code = (
            f"low = {a}.min(0).astype(int)\nsizes = {a}.max(0).astype(int) - low + 1\n"
            f"keys, *rest = np.unique(np.ravel_multi_index(({a} - low).T, sizes){asked})\n"
            f"(np.transpose(np.unravel_index(keys, sizes)) + low){_as_given(array)}{turned}{rest}"
        )
        caveat = "That needs the product of the columns' ranges to fit in 63 bits."
        yield rewrite(script, code, why, guess=0.6, caveat=caveat)
    found = {
        "return_index": "order[new]",
        "return_inverse": "(new.cumsum() - 1)[order.argsort()]",
        "return_counts": "np.diff(np.r_[np.flatnonzero(new), len(s)])",
    }
    results = ", ".join([f"s[new]{turned}", *(found[name] for name in extras)])
    code = (
        f"order = np.lexsort({a}.T[::-1])\ns = {a}[order]\n"
        f"new = np.r_[True, (s[1:] != s[:-1]).any(1)][: len(s)]\n{results}"
    )
    yield rewrite(script, code, why)


def _unique_integers(node: Node, array: Array, extras: Sequence[str]) -> Iterator[Fix]:
    script = Script(node)
    a = script.arguments()[0]
    used = "r" if extras else "np.sort(r)"  # some spellings promise no order
    if not extras:
        why = "On integers, the hash table of `unique` can lose to a sort."
        yield rewrite(script, f"s = np.sort({a}, axis=None)\ns[{_FIRSTS}]", why, used=used)
    distinct = next(arrays_in([node.call.result]), array)
    if 16 * distinct.size < array.size and "return_index" not in extras:
        found = {"return_inverse": f"((n > 0).cumsum() - 1)[{a}]", "return_counts": "n[n > 0]"}
        results = ", ".join(
            [f"np.flatnonzero(n){_as_given(array)}", *(found[name] for name in extras)]
        )
        code = f"n = np.bincount({a}.ravel())\n{results}"
        why = "With so few distinct values, counting beats sorting or hashing."
        caveat = "That holds for small integers that are not negative."
        yield rewrite(script, code, why, caveat=caveat, appeal=0.9, used=used)


def set_operations(node: Node) -> Iterator[Fix]:
    """Yield the fixes for the ops that call `unique` on integers."""
    arrays = [node.array(0), node.array(1)]
    if not all(a and kind(a) in "iu" and len(a.shape) == 1 and a.size for a in arrays):
        return
    if node.takes_only(operands=2) and any(part.name == "unique" for part in node.parts):
        script = Script(node)
        a, b = script.arguments()[:2]
        distinct = f"p, q = (s[{_FIRSTS}] for s in map(np.sort, ({a}, {b})))"
        code = {
            "union1d": f"s = np.sort(np.r_[{a}, {b}])\ns[{_FIRSTS}]",
            "isin": f"s = np.sort({b})\ns.take(s.searchsorted({a}), mode='clip') == {a}",
        }.get(node.name, f"{distinct}\nnp.{node.name}(p, q, assume_unique=True)")
        why = f"`{node.name}` calls `unique`, which can lose to a plain sort."
        yield rewrite(script, code, why)


def scattered_searches(node: Node) -> Iterator[Fix]:
    table, keys = node.array(0), node.array(1)
    if table and keys and len(keys.shape) == 1 and min(table.size, keys.size) >= 50_000:
        script = Script(node)
        v = script.arguments()[1]
        search = script.expression(node, {1: f"{v}[order]"})
        code = f"order = {v}.argsort()\nout = np.empty_like(order)\nout[order] = {search}\nout"
        yield rewrite(
            script, code, "Keys in random order miss the cache at every step of a search."
        )


def even_histograms(node: Node) -> Iterator[Fix]:
    maker = node.producer(1)
    is_even = maker is None or maker.is_untouched("linspace", "arange")
    has_edges = node.array(1) and node.call.names[1:2] == ("bins",)
    if has_edges and is_even and node.takes_only("weights", "density", operands=2):
        script = Script(node)
        edges = script.arguments()[1]
        code = script.expression(node, {1: f"len({edges}) - 1"}, range=f"({edges}[0], {edges}[-1])")
        why = "Given edges, `histogram` sorts the data; given a count, it computes each bin."
        caveat = "That holds for evenly spaced edges. " * (not maker) + _NEAR_EDGES
        yield rewrite(script, code, why, caveat=caveat)


def even_bins(node: Node) -> Iterator[Fix]:
    """Yield the fix for a search among edges that `linspace` or `arange` made."""
    position = int(node.name == "digitize")
    maker, keys = node.producer(position), node.array(1 - position)
    if maker is None or not maker.is_untouched("linspace", "arange") or keys is None:
        return
    if maker.result is None or maker.result.size < 2:
        return
    if kind(keys) == "f" and keys.size >= 1000 and node.takes_only("side", operands=2):
        script = Script(node)
        edges, x = script.arguments()[position], script.arguments()[1 - position]
        steps = f"({x} - {edges}[0]) / ({edges}[1] - {edges}[0])"
        is_right = node.name == "digitize" or node.setting("side") == "right"
        bins = f"{steps} + 1" if is_right else f"np.ceil({steps})"
        why = "The edges are evenly spaced, so a division finds the bin without a search."
        # `fmin` puts a NaN past the last edge, as the search does.
        code = f"np.fmin(np.maximum({bins}, 0), len({edges})).astype(np.intp)"
        yield rewrite(script, code, why, guess=0.6, caveat=_NEAR_EDGES)


def even_grids(node: Node) -> Iterator[Fix]:
    """Yield the fix for `histogram2d` with a number of bins."""
    bins = node.setting("bins", 10)
    counts = (bins, bins) if type(bins) is int else bins
    if not (isinstance(counts, tuple) and [type(n) for n in counts] == [int, int]):
        return
    # The range of narrow signed integers need not fit their dtype.
    are_wide = all(a and (kind(a) == "u" or a.itemsize > 2) for a in map(node.array, (0, 1)))
    if are_wide and node.takes_only("bins", operands=2):
        script = Script(node)
        i, j = (
            f"np.minimum(({x} - {x}.min()) / np.ptp({x}) * {n}, {n - 1}).astype(np.intp)"
            for x, n in zip(script.arguments(), counts, strict=False)
        )
        rows, columns = counts
        total = f"np.bincount(i * {columns} + j, minlength={rows * columns}).reshape{counts}"
        why = "`histogram2d` searches the edges for each value, even if they are evenly spaced."
        used = "r[0] if isinstance(r, tuple) else r"
        yield rewrite(script, f"i = {i}\nj = {j}\n{total}", why, used=used, caveat=_NEAR_EDGES)
