"""The innermost loop covers only a few elements, as on N x 3 data, so starting it dominates."""

import itertools
import math
from collections.abc import Iterator, Sequence

from ndprof.analysis.causes.idioms import fused
from ndprof.analysis.fixes import relayout
from ndprof.analysis.fixes.fix import Fix, guess_per_element, if_nans, rewrite
from ndprof.analysis.fixes.script import Script
from ndprof.graph.flow import Node
from ndprof.model.calls import Array, Family
from ndprof.ops.access import Access
from ndprof.ops.forms import aliases, kind
from ndprof.ops.layout import moving_axes
from ndprof.ops.spellings import FOLDS
from ndprof.ops.table import OpClass
from ndprof.text.wording import dtype_name

_LONGEST = 16
_FEWEST_LOOPS = 64
#: Sorting by exchanges takes a pass for each pair of slices.
_LONGEST_NETWORK = 6
_ONE_AXIS_AT_A_TIME = (OpClass.INDEX_ACCUMULATION, OpClass.SORT)


def holds(access: Access) -> bool:
    return bool(_short_axes(access))


def _short_axes(access: Access) -> Sequence[int]:
    """Return the axes of the innermost loop, if it is short and starts many times."""
    if access.along and access.call.op.family is not Family.INDEX:
        array, along = access.along
        if array.size < 2 * _FEWEST_LOOPS:
            return ()
        if access.op_class in _ONE_AXIS_AT_A_TIME or access.call.op.name == "median":
            inner: Sequence[int] = along
        else:  # the result does not move along the op's axes
            inner = _merged_axes(array, [array], along)
    elif access.in_step:
        array = max(access.in_step, key=lambda each: (len(each.shape), each.size))
        if len(array.shape) < 2 or array.size < 2 * _FEWEST_LOOPS:
            return ()
        inner = _merged_axes(array, access.in_step, ())
    else:
        return ()
    length = math.prod(array.shape[axis] for axis in inner)
    return inner if 1 < length <= min(_LONGEST, array.size / _FEWEST_LOOPS) else ()


def _merged_axes(lead: Array, arrays: Sequence[Array], along: Sequence[int]) -> list[int]:
    """Return the fastest axes of `lead` that NumPy can run as one loop over all the arrays."""

    def step(array: Array, axis: int) -> int:
        own = axis - len(lead.shape) + len(array.shape)
        return array.strides[own] if own >= 0 and array.shape[own] > 1 else 0

    axes = moving_axes(lead)
    for count, (inner, outer) in enumerate(itertools.pairwise(axes), 1):
        joins = all(step(each, outer) == step(each, inner) * lead.shape[inner] for each in arrays)
        if not joins or (inner in along) != (outer in along):
            return axes[:count]
    return axes


def fixes(node: Node) -> Iterator[Fix]:
    if not node.has(holds):
        return
    why = "NumPy starts its inner loop once for every few elements."
    short = _short_axes(node.access)
    if not short:
        yield from relayout.every_order(node, why)
        yield from _stacked_first(node, why)
        return
    along = node.access.along
    array = along[0] if along else max(node.access.in_step, key=lambda a: (len(a.shape), a.size))
    length = math.prod(array.shape[axis] for axis in short)
    why = f"NumPy starts its inner loop once for every {length} elements."
    guess = guess_per_element(node, array.size // length, 12 if along else 4)
    yield from relayout.reordered(node, relayout.with_slowest(array, short), why, guess)
    yield from relayout.packed(node, why, 0)
    if along is None:
        if list(short) == [len(array.shape) - 1] and not _may_overwrite_input(node):
            yield from _by_columns(node, why)
            yield from _copied_by_columns(node, why)
        return
    yield from fused.sums_of_products(node)
    yield from fused.norms(node)
    if node.takes_only("axis", "keepdims", "dtype") and kind(array) in "biufc":
        script = Script(node)
        for code, caveat in _reductions(node, script.arguments()[0], array, along[1], short):
            if node.setting("keepdims"):
                *steps, value = code.split("\n")
                code = "\n".join([*steps, fused.keeping_dims(value, along[1])])
            yield rewrite(script, code, why, guess=guess, caveat=caveat)


def _may_overwrite_input(node: Node) -> bool:
    """Whether one column of the output may be another column of an input."""
    return node.call.destination is not None and bool(aliases(node.call))


def _reductions(
    node: Node, a: str, array: Array, axes: Sequence[int], short: Sequence[int]
) -> Iterator[tuple[str, str]]:
    """Yield other code for a reduction, each with its caveat."""
    name, ndim = node.meaning, len(array.shape)
    if name == "mean" and node.result is not None and node.result.dtype[1:] == "f2":
        return  # `mean` adds in float32, and a sum in float16 soon overflows
    keeps_dtype = node.result is not None and node.result.dtype == array.dtype
    count = " * ".join(f"{a}.shape[{axis}]" for axis in axes)
    scale = f" / {count if len(axes) == 1 else f'({count})'}" if name == "mean" else ""
    # `einsum` refuses a `dtype` that could lose something.
    if name in ("sum", "mean") and node.result and (keeps_dtype or _widens(array, node.result)):
        dtype = "" if keeps_dtype else f", dtype=np.{dtype_name(node.result.dtype)}"
        yield f'np.einsum("{fused.subscripts(ndim, axes)}", {a}{dtype}){scale}', ""
    if len(short) > 1:
        return
    axis = short[0]
    planes = f"np.moveaxis({a}, {axis}, 0)" if ndim > 2 else f"{a}.T"
    planes = planes if axis else a
    if axis not in axes:
        is_one_each = node.result is not None and node.result.size == array.shape[axis]
        if is_one_each and node.setting("dtype") is None and "." not in name:
            yield f"np.array([np.{name}(column) for column in {planes}])", ""
        return
    if len(axes) == 1 and node.result is not None:
        yield from _over_planes(node, planes, array.shape[axis], axis, scale)


def _widens(array: Array, total: Array) -> bool:
    is_larger = total.itemsize > array.itemsize and kind(array) in f"bu{kind(total)}"
    return is_larger or (total.dtype[1:] == "f8" and kind(array) in "iu")


def _over_planes(
    node: Node, planes: str, length: int, axis: int, scale: str
) -> Iterator[tuple[str, str]]:
    """Yield code that takes the slices across a short axis as whole arrays, with its caveat."""
    name, array = node.meaning, node.call.arrays[0]
    dtype = node.result.dtype if node.result else array.dtype
    if name in FOLDS:
        fold = f"np.{FOLDS[name]}"
        if dtype != array.dtype and name not in ("any", "all"):
            fold = f"functools.partial({fold}, dtype=np.{dtype_name(dtype)})"
        yield f"functools.reduce({fold}, {planes}){scale}", ""
    elif name in ("sort", "median") and length <= _LONGEST_NETWORK:
        swap = "p[i], p[j] = np.minimum(p[i], p[j]), np.maximum(p[i], p[j])"
        ordered = (
            f"p = list({planes})\nfor i, j in itertools.combinations(range({length}), 2): {swap}"
        )
        if name == "sort":
            caveat = if_nans(array, "A NaN then fills every place.")
            yield f"{ordered}\nnp.stack(p, {axis})", caveat
        else:
            yield f"{ordered}\nnp.mean(p[{(length - 1) // 2}:{length // 2 + 1}], axis=0)", ""
    elif code := fused.accumulated_by_slices(node, planes):
        yield f"{code}\nnp.moveaxis(out, 0, {axis})", ""
    elif name == "ptp":
        folded = "functools.reduce(np.{}, planes)".format
        yield f"planes = {planes}\n{folded('maximum')} - {folded('minimum')}", ""
    elif name in ("argmax", "argmin"):
        better, best = (">", "maximum") if name == "argmax" else ("<", "minimum")
        code = f"p, q = {planes}\n(q {better} p).astype(np.intp)"
        if length > 2:
            code = (
                f"best = functools.reduce(np.{best}, {planes})\n"
                "out, later = np.zeros(best.shape, np.uint8), True\n"
                f"for p in {planes}[:-1]: later &= p != best; out += later\nout.astype(np.intp)"
            )
        yield code, if_nans(array, "That does not find NaNs.")


def _stacked_first(node: Node, why: str) -> Iterator[Fix]:
    """Yield the fix for arrays that are interleaved along a new last axis."""
    pieces, result = node.call.arrays, node.result
    if node.name not in ("stack", "dstack", "column_stack") or not (pieces and result):
        return
    if result.shape[:-1] == pieces[0].shape and node.takes_only("axis"):
        script = Script(node)
        code = f"np.moveaxis(np.stack({script.arguments()[0]}), 0, -1)"
        caveat = "The result then has its last axis outermost in memory, which later ops will feel."
        yield rewrite(script, code, why, caveat=caveat, appeal=0.8)


def _by_columns(node: Node, why: str) -> Iterator[Fix]:
    """Yield the fix that loops over a short last axis in Python."""
    result = node.result
    if not (node.is_elementwise and result):
        return
    script = Script(node)
    words = script.arguments()
    columns = {
        position: f"{word}[..., {'k' if operand.shape[-1] > 1 else 0}]"
        for position, word in enumerate(words)
        if (operand := node.array(position)) is not None and operand.shape
    }
    setup, out = "", words[-1]
    if node.call.destination is None:
        shape = f"np.broadcast({', '.join(words[: node.call.op.inputs])}).shape"
        setup, out = f"out = np.empty({shape}, {dtype_name(result.dtype)!r})\n", "out"
    step = script.expression(node, columns, out=f"{out}[..., k]")
    code = f"{setup}for k in range({out}.shape[-1]): {step}\n{out}"
    yield rewrite(script, code, why, appeal=0.9)


def _copied_by_columns(node: Node, why: str) -> Iterator[Fix]:
    script = Script(node)
    a, *rest = script.arguments()
    if node.name == "setitem" and len(node.access.in_step) == 2:
        target = script.expression(node).rpartition(" = ")[0]
        setup = f"out = {target}\nv = np.broadcast_to({rest[1]}, out.shape)"
        source, value = "v", a
    elif node.name in ("copy", "ascontiguousarray", "astype") and node.result:
        setup = f"out = np.empty({a}.shape, {dtype_name(node.result.dtype)!r})"
        source, value = a, "out"
    else:
        return
    loop = f"for k in range(out.shape[-1]): out[..., k] = {source}[..., k]"
    yield rewrite(script, f"{setup}\n{loop}\n{value}", why, appeal=0.9)
