"""Ways to select, scatter and copy that miss NumPy's fast loops."""

from collections.abc import Iterator

from ndprof.analysis.causes.idioms.arithmetic import ORDERINGS
from ndprof.analysis.causes.idioms.fused import computed_everywhere
from ndprof.analysis.fixes.contents import key_parts
from ndprof.analysis.fixes.fix import Fix, if_nans, rewrite
from ndprof.analysis.fixes.script import Script
from ndprof.graph.flow import Node
from ndprof.model.calls import Array, Items, Slice, Value, arrays_in
from ndprof.ops.forms import as_array, dtype_kind, kind, scalar_dtype
from ndprof.ops.layout import is_packed
from ndprof.ops.selection import is_mask

_CLEAN_OUTSIDE = "That holds if no NaN or infinity lies outside the mask."


def _only_index(node: Node) -> tuple[int, Array] | None:
    """Return the axis and the array of an index that is one array after some whole slices."""
    array, parts = node.array(), list(key_parts(node))
    if array is None:
        return None
    if (dots := Value("ellipsis")) in parts:
        at, skipped = parts.index(dots), len(array.shape) - len(parts) + 1
        parts[at : at + 1] = [Slice(n, 1) for n in array.shape[at : at + skipped]]
    if len(parts) > len(array.shape):
        return None
    picks = [(axis, part) for axis, part in enumerate(parts) if part != Slice(array.shape[axis], 1)]
    if len(picks) == 1 and isinstance(index := picks[0][1], Array) and index.shape:
        return picks[0][0], index
    return None


def as_indexing(take: Node, axis: int) -> str:
    """Return a `take` as indexing, or "" if a tuple or bools would mean something else there."""
    index = take.call.argument("indices")
    if isinstance(index, Items):
        index = as_array(index) if index.type_name == "list" else None
    dtype = index.dtype if isinstance(index, Array) else index and scalar_dtype(index)
    if not dtype or dtype_kind(dtype) not in "iu" or not take.takes_only("axis", operands=2):
        return ""
    a, key = Script(take).arguments()[:2]
    return f"{a}[{':, ' * (axis % len(take.call.arrays[0].shape))}{key}]"


def gathers(node: Node) -> Iterator[Fix]:
    array = node.array()
    if array is None or not is_packed(array, "C") or (found := _only_index(node)) is None:
        return
    axis, index = found
    if not is_mask(index) and len(array.shape) == 1:
        return
    script = Script(node)
    a, key = script.arrays()[:2]
    if not is_mask(index):
        why = "An index array goes through a general iterator, and `take` copies whole rows."
        yield rewrite(script, f"{a}.take({key}, axis={axis})", why, appeal=0.95)
        return
    why = "A mask is tested with a branch for each element, which `compress` avoids."
    if len(index.shape) == 1:
        yield rewrite(script, f"{a}.compress({key}, axis={axis})", why, appeal=0.7)
    elif index.shape == array.shape:
        yield rewrite(script, f"{a}.compress({key}.ravel())", why, appeal=0.7)
    elif axis == 0:
        rows = f"{a}.reshape(-1, *{a}.shape[{len(index.shape)}:])"
        yield rewrite(script, f"{rows}.compress({key}.ravel(), axis=0)", why, appeal=0.7)
    total = node.reader
    if (
        total
        and total.name in ("sum", "mean")
        and total.takes_only()
        and index.shape == array.shape
    ):
        script = Script(node, total)
        a, key = script.arrays()[:2]
        code = f"({a} * {key}).sum()" + f" / np.count_nonzero({key})" * (total.name == "mean")
        why = "The selection is copied only to be summed."
        yield rewrite(script, code, why, caveat=if_nans(array, _CLEAN_OUTSIDE))


def points(node: Node) -> Iterator[Fix]:
    array, parts = node.array(), key_parts(node)
    if not array or len(array.shape) != 2 or len(parts) != 2 or not is_packed(array, "C"):
        return
    if all(isinstance(part, Array) and part.dtype[1:] == "i8" for part in parts):
        script = Script(node)
        a, (i, j) = script.arguments()[0], script.key(node)
        why = "Two index arrays go through a general iterator, and one flat index does not."
        caveat = "That holds for indices that are within bounds and not negative."
        code = f"{a}.take({i} * {a}.shape[1] + {j})"
        yield rewrite(script, code, why, caveat=caveat, appeal=0.8)


def ranges(node: Node) -> Iterator[Fix]:
    """Yield the fix for an index that is a `range` or an `arange`, which a slice could replace."""
    caveat = "That holds if neither bound is negative."
    caveat += " A slice is a view, so writing into it changes the array." * (node.name == "getitem")
    cure = "Use the slice `start:stop:step` with the same bounds."
    # Two ranges pick pairs, which no slice does.
    picks = [part for part in key_parts(node) if not isinstance(part, Slice)]
    if node.name == "getitem" and picks == [Value("range")]:
        advice = f"A `range` is converted to an index array, one Python integer at a time. {cure}"
        yield Fix(Script(node), advice, guess=0.8, caveat=caveat)
    found = _only_index(node)
    maker = found and node.array_producer(1)
    if not found or not maker or not maker.is_untouched("arange") or len(found[1].shape) != 1:
        return
    script = Script(node)
    words = script.arguments()
    sliced = f"{words[0]}[{':, ' * found[0]}: len({script.arrays()[1]})]"
    code = f"{sliced} = {words[2]}\n{words[0]}" if node.name == "setitem" else sliced
    advice = f"The index comes from `arange`, and moves elements one by one. {cure}"
    yield Fix(script, advice, code, guess=0.7, caveat=caveat)


def masked_fills(node: Node) -> Iterator[Fix]:
    array, mask = node.array(0), node.array(1)
    if array and mask and is_mask(mask) and mask.shape == array.shape and not node.array(2):
        script = Script(node)
        a, key, value = script.arguments()
        why = "Assigning through a mask costs a mispredicted branch at every change in it."
        yield rewrite(script, f"np.putmask({a}, {key}, {value})\n{a}", why, appeal=0.8)
        yield from _clamps(node, why)


def _clamps(node: Node, why: str) -> Iterator[Fix]:
    """Yield the fix for `a[a < limit] = limit`."""
    test = node.temporary(1)
    if test is None or test.name not in ORDERINGS or not test.is_elementwise:
        return
    script = Script(test, node)
    a, _, limit = script.arguments(node)
    # A float limit is cut to fit an array of integers, which `out` refuses.
    fits = kind(node.call.arrays[0]) == "f" or node.call.arguments[2] == Value("int")
    if list(script.arguments()) == [a, limit] and fits:
        clamp = "maximum" if test.name.startswith("less") else "minimum"
        yield rewrite(script, f"np.{clamp}({a}, {limit}, out={a})", why, guess=0.6)


def listed_masks(node: Node) -> Iterator[Fix]:
    """Yield the fix for `a[np.where(mask)]` in several dimensions."""
    mask, reader = node.array(), node.reader
    if not (mask and is_mask(mask) and mask.shape[1:] and reader) or node.call.arguments[1:]:
        return
    array = reader.array()
    if reader.name not in ("getitem", "setitem") or not array or array.shape != mask.shape:
        return
    indices = range(1, 1 + len(mask.shape))
    if len(key_parts(reader)) == len(indices) and {*map(reader.array_producer, indices)} == {node}:
        script = Script(node, reader)
        a, _, *values = script.arguments(reader)
        code = " = ".join([f"{a}[{script.arguments()[0]}]", *values]) + f"\n{a}" * bool(values)
        why = "The mask is turned into an index array for each axis, and it can index by itself."
        yield rewrite(script, code, why, guess=0.5)


def scatters(node: Node) -> Iterator[Fix]:
    """Yield the fixes for `ufunc.at`, which is fast on one dimension only."""
    array = node.array()
    if array is None or len(array.shape) < 2 or not is_packed(array, "C"):
        return
    parts = key_parts(node)
    script = Script(node)
    a, _, *values = script.arguments()
    key = script.key(node)
    why = f"`{node.name}` has a fast loop for one dimension only."
    is_plain = all(isinstance(part, Array) and kind(part) in "iu" for part in parts)
    if is_plain and len(parts) == len(array.shape):
        flat = key[0]
        for axis, index in enumerate(key[1:], 1):
            flat = f"{f'({flat})' if axis > 1 else flat} * {a}.shape[{axis}] + {index}"
        arguments = ", ".join([f"{a}.reshape(-1)", flat, *values])
        caveat = "That holds for indices that are not negative, in a dtype wide enough for it."
        yield rewrite(script, f"np.{node.name}({arguments})\n{a}", why, caveat=caveat)
        if node.name == "add.at" and kind(array) in "if":
            weights = f"{values[0]}, " if node.array(2) else ""
            sums = f"np.bincount({flat}, {weights}minlength={a}.size).reshape({a}.shape)"
            sums += "" if weights else f" * {values[0]}"
            yield rewrite(script, f"{a} += {sums}\n{a}", why, caveat=caveat)
        return
    spread = [f"np.broadcast_to({v}, i.shape).ravel()" if node.array(2) else v for v in values]
    code = (
        f"i = np.arange({a}.size).reshape({a}.shape)[{', '.join(key)}]\n"
        f"np.{node.name}({', '.join([f'{a}.reshape(-1)', 'i.ravel()', *spread])})\n{a}"
    )
    yield rewrite(script, code, why)
    if is_plain and len(array.shape) == 2 and (rows := node.array(2)) and rows.shape[1:]:
        step = f"np.{node.name}({a}[:, k], {key[0]}, {values[0]}[:, k])"
        yield rewrite(script, f"for k in range({a}.shape[1]): {step}\n{a}", why)


def record_copies(node: Node) -> Iterator[Fix]:
    """Yield the fix that lets an op move each record as one opaque item."""
    records = [array for array in node.call.arrays if array.fields]
    if not records or len({(each.itemsize, each.fields) for each in records}) > 1:
        return
    fields, size = records[0].fields, records[0].itemsize
    has_gaps = sum(int(dtype[2:] or 0) for dtype, _ in fields if dtype[2:].isdigit()) < size
    is_written = node.call.destination is not None
    if any(dtype == "|O" for dtype, _ in fields) or (is_written and has_gaps):
        return  # the gaps may be fields that a view leaves out
    if not (len(records) > 1 if is_written else node.result and node.result.fields == fields):
        return
    script = Script(node)
    raw, replaced = f'.view("V{size}")', {}
    for position, word in enumerate(script.arguments()):
        argument = node.call.arguments[position]
        if any(array.fields for array in arrays_in([argument])):
            is_one = isinstance(argument, Array)
            replaced[position] = word + raw if is_one else f"[p{raw} for p in {word}]"
    first = script.arguments()[0] + "[0]" * (node.array() is None)
    code = script.expression(node, replaced) + (
        f"\n{first}" if is_written else f".view({first}.dtype)"
    )
    yield rewrite(script, code, "Records are copied field by field, and raw bytes in one block.")


def stacks(node: Node) -> Iterator[Fix]:
    pieces = node.call.arguments[0]
    if isinstance(pieces, Items) and pieces.length >= 100 and node.takes_only():
        piece = next(arrays_in([pieces]), None)
        if (
            piece is not None
            and piece.size <= 256
            and (node.name == "stack" or piece.shape[1:] == ())
        ):
            script = Script(node)
            why = f"`{node.name}` reshapes every piece in Python first."
            yield rewrite(script, f"np.array({script.arguments()[0]})", why)


def nonzeros(node: Node) -> Iterator[Fix]:
    array = node.array()
    if array is None or node.call.arguments[1:] or kind(array) not in "biuf":
        return
    is_flat = len(array.shape) == 1 or node.name == "flatnonzero"
    if is_flat and is_mask(array):
        return
    script = Script(node)
    a = script.arguments()[0]
    mask = a if is_mask(array) else f"{a} != 0"
    why = f"`{node.name}` has a fast loop for a flat array of bools only."
    code = f"np.{node.name}({mask})"
    if not is_flat:
        flat = f"np.flatnonzero({mask})"
        code = f"np.unravel_index({flat}, {a}.shape)"
        code = f"np.divmod({flat}, {a}.shape[1])" if len(array.shape) == 2 else code
        code = f"np.transpose({code})" if node.name == "argwhere" else code
    yield rewrite(script, code, why)


def masked_loops(node: Node) -> Iterator[Fix]:
    """Yield the fix for `where=`, which starts the op's loop anew for each run of the mask."""
    mask, array = node.call.argument("where"), node.array()
    if not (isinstance(mask, Array) and array and mask.shape == array.shape):
        return
    script = Script(node)
    named = dict(zip(node.call.names, script.arguments(), strict=False))
    a, keep = script.arguments()[0], named["where"]
    why = "With `where`, the op starts its loop again at every change in the mask."
    if node.name == "sum" and node.takes_only("axis", "keepdims", "where"):
        code = script.expression(node, {0: f"({a} * {keep})"}, where=None)
        yield rewrite(script, code, why, caveat=if_nans(array, _CLEAN_OUTSIDE))
    elif "out" in named and node.takes_only("out", "where"):
        everywhere = script.expression(node, out=None, where=None)
        yield from computed_everywhere(script, named["out"], keep, everywhere, why)
