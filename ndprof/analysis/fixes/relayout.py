"""The fixes that all layout causes share: making operands with another layout from the start."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from ndprof.analysis.fixes.contents import LISTINGS
from ndprof.analysis.fixes.fix import Fix, guess_per_element
from ndprof.analysis.fixes.labels import operand_labels
from ndprof.analysis.fixes.script import Script
from ndprof.graph.flow import Node
from ndprof.model.calls import Array, Effect, Family
from ndprof.ops.forms import CACHE_LINE, axis_order, is_dense, remade, span
from ndprof.ops.layout import moving_axes
from ndprof.ops.products import blas_can_read
from ndprof.ops.table import FACTS, OpClass

CONVERSION = {name for name, facts in FACTS.items() if facts.converts}

#: Changing how data is made asks more than changing one line does.
REMAKE_APPEAL = 0.85
#: An array up to about this size stays in cache, where the order of access matters little.
CACHE_BYTES = 1_000_000
_PAGE = 4096
#: These leave every element at its index.
_PLAIN_COPIES = CONVERSION | {"astype", "copy"}


def arrays_of(script: Script) -> dict[str, Array]:
    """Return the array operands that can be made another way, each on its own."""
    operands = script.operands
    tied = {name for name, each in operands.items() if each.overlaps}
    tied |= {operands[name].overlaps for name in tied}
    return {
        name: operand.form
        for name, operand in operands.items()
        if isinstance(operand.form, Array) and name not in tied and operand.form.size > 1
    }


def listed(names: Sequence[str] | Mapping[str, Array]) -> str:
    """Return "`a`, `b` and `c`"."""
    *others, last = (f"`{name}`" for name in names)
    return f"{', '.join(others)} and {last}" if others else last


def packed(node: Node, why: str, guess: float) -> Iterator[Fix]:
    """Yield the fix that makes each gapped or reversed operand contiguous."""
    script = Script(node)
    gapped = {name: form for name, form in arrays_of(script).items() if not is_dense(form)}
    gapped = {name: form for name, form in gapped.items() if _can_pack(node, script.uses[name][1])}
    if node.call.op.family is Family.INDEX and node.call.destination is not None:
        gapped.pop(script.arguments()[0], None)  # a copy would not be the array that is written
    if gapped:
        advice = (
            f"{why} Keep {listed(gapped)} contiguous: store such data in arrays of its own, or"
            " order the axes of the array that it is cut from so that each slice is one block."
        )
        forms = {name: remade(form) for name, form in gapped.items()}
        yield Fix(script, advice, remade=forms, guess=guess, appeal=REMAKE_APPEAL)


def _can_pack(node: Node, position: int) -> bool:
    """No layout makes a stencil's trimmed view contiguous, nor a part of a complex number."""
    view, array = node.array_producer(position), node.call.arrays[position]
    if view is not None and view.name in LISTINGS and len(view.call.arguments) == 1:
        return False  # NumPy interleaves the indices that it lists
    if view is None or view.call.effect is not Effect.VIEW or node.access.product:
        return True
    is_trimmed = min(array.strides) > 0 and array.nbytes > 0.8 * span(array)
    if view.name in ("real", "imag") or is_trimmed:
        shared = (each.shares_with == position for each in node.call.arrays)
        if is_trimmed and (array.shares_with is not None or any(shared)):
            return False
        maker = node.maker(position)
        return node.count > 1 and (maker is None or 2 * maker.count <= node.count)
    return True


def reordered(
    node: Node, order: Sequence[int], why: str, guess: float, only: int | None = None
) -> Iterator[Fix]:
    """Yield the fix that gives the operands one order of axes, counted as they broadcast.

    With `only`, just that one of `Call.arrays` changes.
    """
    script = Script(node)
    forms = {}
    for name, form in arrays_of(script).items():
        missing = len(order) - len(form.shape)
        is_meant = only is None or name == script.arrays()[only]
        if is_meant and missing >= 0 and len(moving_axes(form)) > 1:
            new = remade(form, order=[axis - missing for axis in order if axis >= missing])
            if moving_axes(new) != moving_axes(form):
                forms[name] = new
    if not forms:
        return
    is_c_order = list(order) == sorted(order)
    advice = f"{why} {_how_to_make(node, script, forms, order)}"
    appeal = REMAKE_APPEAL * (1 if is_c_order else 0.9)
    yield Fix(script, advice, remade=forms, guess=guess, appeal=appeal)


def for_blas(node: Node, why: str, guess: float) -> Iterator[Fix]:
    """Yield the fixes that give a product factors which BLAS can read."""
    yield from packed(node, why, guess)
    for position, array in enumerate(node.call.arrays):
        # In a stack, every element can be used and yet no matrix have a contiguous axis.
        if len(array.shape) > 2 and is_dense(array) and not blas_can_read(array):
            yield from reordered(node, range(len(array.shape)), why, guess, position)


def every_order(node: Node, why: str, guess: float = 0.0) -> Iterator[Fix]:
    """Yield the fixes that make each axis in turn the contiguous one."""
    ndim = max((len(array.shape) for array in node.call.arrays), default=0)
    axes = range(ndim)
    middle = [[*(a for a in axes if a != fastest), fastest] for fastest in axes[: min(ndim - 1, 3)]]
    for order in dict.fromkeys(map(tuple, [axes, axes[::-1], *middle])):
        yield from reordered(node, order, why, guess)


def with_fastest(array: Array, axes: Sequence[int]) -> list[int]:
    """Return the array's order of axes with `axes` moved to the fast end."""
    now = axis_order(array)
    return [axis for axis in now if axis not in axes] + [axis for axis in now if axis in axes]


def with_slowest(array: Array, axes: Sequence[int]) -> list[int]:
    return with_fastest(array, [axis for axis in range(len(array.shape)) if axis not in axes])


def _how_to_make(
    node: Node, script: Script, forms: Mapping[str, Array], order: Sequence[int]
) -> str:
    letter = {tuple(sorted(order)): "C", tuple(sorted(order)[::-1]): "F"}.get(tuple(order))
    if letter is None:
        back = tuple(list(order).index(axis) for axis in range(len(order)))
        return (
            f"Store {listed(forms)} with the axes in the order {tuple(order)}, and take"
            f" `.transpose{back}` of that to index it as now."
        )
    view = node.array_producer(script.uses[next(iter(forms))][1])
    if len(forms) == 1 and view is not None and view.call.op.target == "numpy.ndarray.T":
        label = operand_labels(view).get((0,))
        array = f"`{label}`" if label else f"the array that {listed(forms)} transposes"
        return f'Make {array} with `order="{"F" if letter == "C" else "C"}"` from the start.'
    return f'Make {listed(forms)} with `order="{letter}"` from the start.'


def in_blocks(node: Node) -> Iterator[Fix]:
    """Yield the fixes that do a transposing op one cache-sized block at a time."""
    result, arrays = node.result, node.call.arrays
    if result is None or result.nbytes < CACHE_BYTES or node.call.destination is not None:
        return
    if any(array.shape != result.shape for array in arrays) or len(moving_axes(result)) < 2:
        return
    if not (node.is_elementwise or node.name in _PLAIN_COPIES):
        return
    script = Script(node)
    axis = moving_axes(result)[0]
    order = "C" if axis else "F"
    for width in (width for width in (16, 256) if 2 * width <= result.shape[axis]):
        block = f"[{':, ' * axis}i : i + {width}]"
        cut = {i: word + block for i, word in enumerate(script.arguments()) if node.array(i)}
        step = f"out{block} = {cut.get(0)}"
        if node.is_elementwise:
            step = script.expression(node, cut, out=f"out{block}")
        loop = f"for i in range(0, out.shape[{axis}], {width}): {step}"
        setup = f"out = np.empty({script.arrays()[0]}.shape, {result.dtype!r}, order={order!r})"
        advice = (
            "In one pass, each cache line is evicted before its neighbours are used. Fill an empty"
            f" {order}-ordered `out` in blocks: `{loop}`."
        )
        yield Fix(script, advice, f"{setup}\n{loop}\nout", guess=0.25)


def padded(node: Node) -> Iterator[Fix]:
    """Yield the fix that keeps an operand's rows from lying a multiple of a page apart."""
    script = Script(node)
    for name, form in arrays_of(script).items():
        *inner, outer = moving_axes(form) or [0]
        if inner and form.strides[outer] % _PAGE == 0 and form.nbytes > CACHE_BYTES:
            strides = tuple(s + CACHE_LINE * (axis == outer) for axis, s in enumerate(form.strides))
            advice = (
                f"Along axis {outer}, the elements of `{name}` lie a multiple of {_PAGE:,} bytes"
                " apart, so they compete for a few sets of the cache. Cut it from an array in which"
                f" each step along that axis has {CACHE_LINE} bytes of padding."
            )
            spaced = {name: replace(form, strides=strides)}
            yield Fix(script, advice, remade=spaced, appeal=REMAKE_APPEAL)


def for_gaps(node: Node, why: str) -> Iterator[Fix]:
    """Yield the fixes for an op that walks an operand with gaps in it."""
    gapped = [array for array in node.access.operands if not is_dense(array)]
    yield from packed(node, why, guess_per_element(node, sum(map(_lines_wasted, gapped)), 5))
    if all(map(is_dense, node.call.arrays)):  # the gaps come from how the op cuts them
        yield from every_order(node, why)


def for_axes(node: Node, why: str) -> Iterator[Fix]:
    """Yield the fixes for an op whose axes are not the contiguous ones."""
    yield from packed(node, why, 0)
    along = node.access.along
    if along is None:
        yield from every_order(node, why)
        return
    array, axes = along
    if node.call.op.family is Family.INDEX:
        moved = node.result.size if node.result and array.nbytes > CACHE_BYTES else 0
        if len(array.shape) == len(node.call.arrays[0].shape):
            guess = guess_per_element(node, moved, 4)
            yield from reordered(node, with_fastest(array, axes), why, guess)
        yield from every_order(node, why)
        return
    guess = guess_per_element(node, 1, gathering_ns(node, array))
    yield from reordered(node, with_fastest(array, axes), why, guess)


def gathering_ns(node: Node, array: Array) -> float:
    """Estimate what a call pays for running along a strided axis."""
    # A sum or a maximum goes through memory in order whatever its axis is.
    gathers = node.access.op_class is not OpClass.ACCUMULATION and array.nbytes > CACHE_BYTES
    return 5 * array.size * gathers


def _lines_wasted(array: Array) -> int:
    """Return how many more cache lines are fetched than the elements would fill."""
    step = min((abs(array.strides[axis]) for axis in moving_axes(array)), default=0)
    return array.size * max(min(step, CACHE_LINE) - array.itemsize, 0) // CACHE_LINE
