"""Ops that one op can replace, without the array in between."""

import itertools
import string
from collections.abc import Hashable, Iterator, Sequence

from ndprof.analysis.fixes.fix import Fix, reformulate, rewrite
from ndprof.analysis.fixes.labels import operand_labels
from ndprof.analysis.fixes.script import Script
from ndprof.graph.flow import Node
from ndprof.model.calls import Array, Effect
from ndprof.ops.axes import op_axes
from ndprof.ops.forms import kind
from ndprof.ops.selection import is_mask
from ndprof.text.wording import byte_size, dtype_name

_MOST_STEPS = 16
_SUMMED_AS_THEY_ARE = ("f4", "f8", "c8", "c16", "i8", "u8")


def subscripts(ndim: int, summed: Sequence[int], shapes: Sequence[Sequence[int]] = ((),)) -> str:
    """Return einsum's subscripts for a sum over some axes of operands that broadcast together."""
    letters = string.ascii_lowercase[8:][:ndim]
    inputs = ",".join(letters[ndim - len(shape) :] if shape else letters for shape in shapes)
    return f"{inputs}->{''.join(c for axis, c in enumerate(letters) if axis not in summed)}"


def sums_as_it_is(array: Array) -> bool:
    """Whether `sum` keeps the dtype, as `einsum` and products always do."""
    return array.dtype[1:] in _SUMMED_AS_THEY_ARE


def can_regroup(factors: Sequence[Array]) -> bool:
    """Whether no two factors would meet in a dtype that overflows sooner than that of them all."""
    narrow = [each for each in factors if kind(each) in "biu" or each.dtype[1:] == "f2"]
    return len(narrow) < 2 or len({each.dtype for each in factors}) == 1


def keeping_dims(code: str, axes: Sequence[int]) -> str:
    return f"np.expand_dims({code}, {tuple(axes) if axes[1:] else axes[0]})"


def accumulated_by_slices(node: Node, slices: str) -> str:
    """Return code that accumulates along the first axis of `slices` into `out`, if the op does."""
    fold, _, method = {"cumsum": "add.accumulate", "cumprod": "multiply.accumulate"}.get(
        node.name, node.name
    ).partition(".")
    if method != "accumulate" or not node.result or node.result.dtype != node.call.arrays[0].dtype:
        return ""
    step = f"np.{fold}(out[k - 1], out[k], out=out[k])"
    return f"out = {slices}.copy()\nfor k in range(1, len(out)): {step}"


def elementwise_tree(last: Node) -> list[Node]:
    """Return an op, with the elementwise ops whose results exist only to feed it."""
    tree = [last]
    for node in tree:
        for position in range(node.call.op.inputs):
            step = node.temporary(position)
            if step and step not in tree and step.is_elementwise and len(tree) < _MOST_STEPS:
                tree.append(step)
    return sorted(tree, key=lambda node: node.index)


def unless_freed(node: Node, reader: Node) -> str:
    """Return the caveat for a fix that never makes the result of `node`."""
    if node.is_freed_after(reader):
        return ""
    return f"That holds if nothing outside NumPy needs the result of `{node.name}`."


def is_square(node: Node) -> bool:
    is_second_power = node.meaning == "power" and node.setting("x2") == 2
    return node.is_elementwise and (node.name == "square" or is_second_power)


def product_summed(total: Node) -> Node | None:
    """Return the product or the square that exists only to be summed by `total`."""
    if total.meaning not in ("sum", "mean") or not total.takes_only("axis", "keepdims"):
        return None
    product = total.temporary()
    if product is None or not product.is_elementwise or product.result is None:
        return None
    factors = [product.array(0), product.array(0 if is_square(product) else 1)]
    dtypes = {factor and factor.shape and factor.dtype for factor in factors}
    is_plain = dtypes == {product.result.dtype} and sums_as_it_is(product.result)
    if total.name == "mean" and kind(product.result) in "iu":
        return None  # it adds in floats, where a sum of integers could overflow
    return product if is_plain and (is_square(product) or product.name == "multiply") else None


def sums_of_products(node: Node) -> Iterator[Fix]:
    """Yield the fix once, for the costlier of the two ops."""
    total = node.reader if node.is_elementwise else node
    product = total and product_summed(total)
    if not total or not product or node is not max(product, total, key=lambda n: n.steady_ns):
        return
    axes, whole = op_axes(total.call), total.call.arrays[0]
    if not axes:
        return
    script = Script(product, total)
    second = int(product.name == "multiply")
    a, b = script.arguments()[0], script.arguments()[second]
    shapes = [product.call.arrays[0].shape, product.call.arrays[second].shape]
    codes = [f'np.einsum("{subscripts(len(whole.shape), axes, shapes)}", {a}, {b})']
    if len(axes) == len(whole.shape) and shapes[0] == shapes[1] and kind(whole) != "c":
        codes.append(f"np.vdot({a}, {b})")
    elif axes == (len(whole.shape) - 1,) and shapes == [whole.shape, whole.shape[-1:]]:
        codes.append(f"{a} @ {b}")
    elif shapes[0] != shapes[1]:  # a product of matrices, which `einsum` can hand to BLAS
        codes.append(f"{codes[0][:-1]}, optimize=True)")
    count = " * ".join(f"np.broadcast({a}, {b}).shape[{axis}]" for axis in axes)
    if shapes[0] == whole.shape:
        count = f"{a}.size" if total.result is None else count.replace(f"np.broadcast({a}, {b})", a)
    why = f"The products fill {byte_size(whole.nbytes)} that is read once, to be summed."
    for code in codes:
        code += f" / ({count})" * (total.name == "mean")
        code = keeping_dims(code, axes) if total.setting("keepdims") else code
        yield rewrite(script, code, why, guess=0.4, caveat=unless_freed(product, total))


def casts_for_one_op(node: Node) -> Iterator[Fix]:
    """Yield the fixes for a converted copy that one op reads, which could convert as it goes."""
    source, wide, reader = node.array(), node.result, node.reader
    if node.name != "astype" or not (source and wide and reader and node.is_freed_after(reader)):
        return
    if source.dtype == wide.dtype or {kind(source), kind(wide)} - set("biuf"):
        return
    if source.itemsize > wide.itemsize or (kind(source) == "f" and kind(wide) != "f"):
        return  # it rounds
    script = Script(node, reader)
    a, dtype = script.arguments()[0], f"np.{dtype_name(wide.dtype)}"
    why = f"`astype` fills {byte_size(wide.nbytes)} that is read once."
    direct = dict.fromkeys(node.positions_in(reader), a)
    if reader.name in ("sum", "mean", "prod", "cumsum") and reader.takes_only("axis", "keepdims"):
        if is_mask(source) and reader.name == "sum" and reader.takes_only():
            yield rewrite(script, f"np.count_nonzero({a})", why, guess=0.8)
        if kind(wide) == "f" or wide.itemsize == 8:
            dtype = "np.float64" if reader.name == "mean" and kind(wide) != "f" else dtype
            yield rewrite(script, script.expression(reader, direct, dtype=dtype), why)
    elif reader.is_elementwise and reader.result and reader.result.dtype == wide.dtype:
        spares_others = reader.call.destination is None or reader.overwrites(node)
        if spares_others:
            yield rewrite(script, script.expression(reader, direct, out=None, dtype=dtype), why)


def norms(node: Node) -> Iterator[Fix]:
    array = node.array()
    if node.meaning != "linalg.norm" or array is None or kind(array) != "f" or node.result is None:
        return
    axes = op_axes(node.call)
    is_euclidean = node.setting("ord") in (None, 2) and axes is not None and len(axes) == 1
    if axes and is_euclidean:
        script = Script(node)
        a, ndim = script.arguments()[0], len(array.shape)
        code = f'np.sqrt(np.einsum("{subscripts(ndim, axes, [(), ()])}", {a}, {a}))'
        code = keeping_dims(code, axes) if node.setting("keepdims") else code
        why = "Along an axis, `norm` squares into a temporary and then sums that row by row."
        yield rewrite(script, code, why, guess=0.5)


def weighted_averages(node: Node) -> Iterator[Fix]:
    array, weights = node.array(), node.call.argument("weights")
    if node.name != "average" or not (array and isinstance(weights, Array)):
        return
    axes = op_axes(node.call)
    if not axes or kind(array) != "f" or not node.takes_only("axis", "weights"):
        return
    script = Script(node)
    a, w = script.arrays()[:2]
    why = f"`average` fills {byte_size(array.nbytes)} with products that are read once."
    if len(axes) == len(weights.shape) == 1:
        yield rewrite(script, f"np.tensordot({a}, {w}, ({axes[0]}, 0)) / {w}.sum()", why, guess=0.5)
    elif len(axes) == len(array.shape):
        yield rewrite(script, f"np.vdot({a}, {w}) / {w}.sum()", why, guess=0.5)


def _is_masked(node: Node, name: str) -> bool:
    array, key = node.array(0), node.array(1)
    is_indexing = node.name == name and node.call.effect is Effect.COMPUTE
    return is_indexing and bool(array and key and is_mask(key) and key.shape == array.shape)


def _mask_of(node: Node) -> Hashable:
    """Return what tells masks apart: the expression that gives one, or else the op that made it."""
    maker = node.producer(1)
    if label := operand_labels(node).get((1,)):
        return label, maker
    site = maker and node.flow.context.site(maker.index)
    return (site and node.flow.sources.expression(site)) or maker or node


def masked_updates(node: Node) -> Iterator[Fix]:
    """Yield the fix for `out[mask] = f(a[mask], b[mask])`."""
    value = node.temporary(2) if _is_masked(node, "setitem") else None
    if value is None:
        return
    tree = elementwise_tree(value) if value.is_elementwise else []
    leaves = [s.temporary(i) for s in tree for i in range(s.call.op.inputs) if s.array(i)]
    gathers = {leaf for leaf in leaves or [value] if leaf not in tree}
    picked = [gather for gather in gathers if gather and _is_masked(gather, "getitem")]
    if not picked or len(picked) < len(gathers):
        return
    if len({_mask_of(step) for step in (*picked, node)}) > 1:
        return
    script = Script(*sorted([*picked, *tree, node], key=lambda step: step.index))
    whole = {script.result(gather): script.arguments(gather)[0] for gather in picked}
    formula = script.formula(value, whole) if tree else whole[script.result(value)]
    out, mask = script.arguments(node)[:2]
    why = "The mask gathers each operand into a temporary, and scatters the result back."
    yield from computed_everywhere(script, out, mask, formula, why)


def computed_everywhere(
    script: Script, out: str, mask: str, formula: str, why: str
) -> Iterator[Fix]:
    """Yield the fixes that evaluate a formula on whole arrays, and select afterwards."""
    caveat = "The elements outside the mask are then computed too, and may raise warnings."
    for code in (
        f"{out}[...] = np.where({mask}, {formula}, {out})",
        f"np.putmask({out}, {mask}, {formula})",
    ):
        yield rewrite(script, f"{code}\n{out}", why, caveat=caveat)


def repeats_for_broadcasting(node: Node) -> Iterator[Fix]:
    """Yield the fix for an operand that was tiled to the shape it would have broadcast to."""
    for position in range(node.call.op.inputs if node.is_elementwise else 0):
        tiling = node.temporary(position)
        if tiling and tiling.name in ("tile", "repeat") and _only_stretches(tiling):
            if not _keeps_shape(node, position, tiling.call.arrays[0]):
                continue
            script = Script(tiling, node)
            small = script.arguments()[0]
            code = script.formula(node, {script.result(tiling): small})
            why = f"`{tiling.name}` writes out the copies that broadcasting only pretends to have."
            yield reformulate(script, code, why, guess=0.3)


def _keeps_shape(node: Node, position: int, small: Array) -> bool:
    """Whether the op's inputs still span its result, with `small` as one of them."""
    others = (node.array(i) for i in range(node.call.op.inputs) if i != position)
    shapes = [each.shape[::-1] for each in (small, *others) if each]
    spanned = tuple(map(max, itertools.zip_longest(*shapes, fillvalue=1)))
    return node.result is not None and spanned == node.result.shape[::-1]


def _only_stretches(tiling: Node) -> bool:
    small, large = tiling.array(), tiling.result
    if small is None or large is None:
        return False
    pairs = zip(small.shape[::-1], large.shape[::-1], strict=False)
    return len(small.shape) <= len(large.shape) and all(n in (1, full) for n, full in pairs)


def rolled_stencils(node: Node) -> Iterator[Fix]:
    """Yield the fix for an expression over rolled copies of an array, from the first of them."""
    array, last = node.array(), node
    while last.reader and last.reader.is_elementwise:
        last = last.reader
    if node.name != "roll" or array is None or last is node:
        return
    tree = elementwise_tree(last)
    leaves = (step.temporary(i) for step in tree for i in range(step.call.op.inputs))
    rolls = sorted({n for n in leaves if n and n.name == "roll"}, key=lambda roll: roll.index)
    moves = [(roll.setting("shift"), roll.setting("axis", 0)) for roll in rolls]
    if len(rolls) < 2 or node is not rolls[0] or any(type(n) is not int for m in moves for n in m):
        return
    script = Script(*sorted([*rolls, *tree], key=lambda step: step.index))
    width = max(abs(shift) for shift, _ in moves)
    views = {}
    for roll, (shift, axis) in zip(rolls, moves, strict=True):
        shifts = [shift * (a == axis % len(array.shape)) for a in range(len(array.shape))]
        key = ", ".join(f"{width - n or ''}:{-(width + n) or ''}" for n in shifts)
        views[script.result(roll)] = f"p[{key}]"
    padded = f'np.pad({script.arguments(node)[0]}, {width}, mode="wrap")'
    why = "Each `roll` copies the whole array. Slices of one padded copy are free."
    yield reformulate(script, f"p = {padded}\n{script.formula(last, views)}", why)
