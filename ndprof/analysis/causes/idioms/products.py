"""Matrix products that compute more than is needed."""

import functools
import math
from collections.abc import Iterator

from ndprof.analysis.causes.idioms.fused import can_regroup, sums_as_it_is, unless_freed
from ndprof.analysis.fixes.fix import Fix, rewrite
from ndprof.analysis.fixes.script import Script
from ndprof.graph.flow import Node, plain
from ndprof.model.calls import Array
from ndprof.ops.axes import op_axes
from ndprof.ops.forms import kind
from ndprof.text.wording import dtype_name

PRODUCTS = frozenset({"matmul", "dot"})
#: So many passes of a loop at most are replayed as one call.
LARGEST_BATCH = 256
_FEWEST_OUTERS = 8


def _factors(node: Node | None) -> tuple[Array, Array] | None:
    """Return the factors of a plain product of matrices or vectors."""
    if node is None or node.meaning not in PRODUCTS or not node.takes_only(operands=2):
        return None
    left, right = node.array(0), node.array(1)
    is_plain = left and right and all(1 <= len(a.shape) <= 2 for a in (left, right))
    return (left, right) if left and right and is_plain else None


def _multiplies_matrices(node: Node) -> bool:
    """Whether the op is `a @ b` of matrices or of stacks of them, or `a @ b.T` for `inner`."""
    ranks = [len(array.shape) for array in node.call.arrays]
    if len(ranks) != 2 or not (node.array(0) and node.takes_only("axes", operands=2)):
        return False
    if node.meaning == "matmul":
        return min(ranks) >= 2 and node.setting("axes") is None
    return ranks == [2, 2] and (node.name != "tensordot" or node.setting("axes") == 1)


def _takes_diagonal(reader: Node, whole: Array) -> bool:
    """Whether the op reads just the main diagonal of the last two axes, and they are as long."""
    ndim = len(whole.shape)
    if whole.shape[-1] != whole.shape[-2]:
        return False
    if reader.name not in ("trace", "diag", "diagonal") or not reader.takes_only("axis1", "axis2"):
        return False
    axes = reader.setting("axis1", 0), reader.setting("axis2", 1)
    return {axis % ndim for axis in axes if type(axis) is int} == {ndim - 2, ndim - 1}


def partly_used(node: Node) -> Iterator[Fix]:
    reader, whole = node.reader, node.result
    if reader is None or whole is None or not _multiplies_matrices(node):
        return
    is_total = reader.meaning in ("sum", "mean") and reader.takes_only("axis")
    axes = op_axes(reader.call) if is_total and len(whole.shape) == 2 else None
    if not (axes or _takes_diagonal(reader, whole)):
        return
    # Bools saturate and small integers wrap in the product, while a sum or `trace` widens them.
    is_small = kind(whole) in "biu" and whole.itemsize <= 2
    if (axes and is_small) or (reader.name == "trace" and not sums_as_it_is(whole)):
        return
    script = Script(node, reader)
    a, b = script.arguments()[:2]
    b += ".T" * (node.name == "inner")
    if axes:
        why = "The whole product is computed only to be summed; summing a factor first is equal."
        total = "mean" if reader.name == "mean" else "sum"
        code = f"{a}{f'.{total}(axis=0)' * (0 in axes)} @ {b}{f'.{total}(axis=1)' * (1 in axes)}"
    else:
        why = "The whole product is computed, and only its diagonal is used."
        stack, kept = "..." * (len(whole.shape) > 2), "i" * (reader.name != "trace")
        code = f'np.einsum("{stack}ij,{stack}ji->{stack}{kept}", {a}, {b})'
    yield rewrite(script, code, why, guess=0.8, caveat=unless_freed(node, reader))


def chain_order(node: Node) -> Iterator[Fix]:
    if not _factors(node):
        return
    last = node
    while last.reader and _factors(last.reader) and len(last.positions_in(last.reader)) == 1:
        last = last.reader
    chain, leaves = _chain(last)
    if len(chain) < 2 or node is not max(chain, key=lambda step: step.steady_ns):
        return
    arrays = [step.call.arrays[position] for step, position in leaves]
    if any(len(array.shape) < 2 for array in arrays[1:-1]) or not can_regroup(arrays):
        return
    lengths = [arrays[0].shape[0] if len(arrays[0].shape) == 2 else 1]
    lengths += [array.shape[0] for array in arrays[1:]]
    lengths.append(arrays[-1].shape[1] if len(arrays[-1].shape) == 2 else 1)
    now = sum(s.call.arrays[0].size * math.prod(s.call.arrays[1].shape[1:]) for s in chain)
    least, grouping = _cheapest(tuple(lengths))
    if 1.3 * least < now:
        script = Script(*sorted(chain, key=lambda step: step.index))
        code = grouping[1:-1].format(*(script.arguments(step)[i] for step, i in leaves))
        why = (
            f"In this order the products take {now / max(least, 1):,.0f} times the multiplications."
        )
        yield rewrite(script, code, why, guess=min(1 - least / now, 0.8))


def _chain(node: Node, depth: int = 0) -> tuple[list[Node], list[tuple[Node, int]]]:
    """Return the products that feed this one, and where each factor of them all is an operand."""
    chain, leaves = [node], []
    for position in (0, 1):
        inner = node.temporary(position)
        if inner and _factors(inner) and len(inner.positions_in(node)) == 1 and depth < 6:
            more, factors = _chain(inner, depth + 1)
            chain += more
            leaves += factors
        else:
            leaves.append((node, position))
    return chain, leaves


@functools.lru_cache(maxsize=4096)
def _cheapest(lengths: tuple[int, ...]) -> tuple[int, str]:
    """Return the fewest multiplications for a chain of matrices, and the brackets that give it."""
    if len(lengths) == 2:
        return 0, "{}"
    options = []
    for cut in range(1, len(lengths) - 1):
        (left, first), (right, second) = _cheapest(lengths[: cut + 1]), _cheapest(lengths[cut:])
        options.append(
            (left + right + lengths[0] * lengths[cut] * lengths[-1], f"({first} @ {second})")
        )
    return min(options)


def special_factor(node: Node) -> Iterator[Fix]:
    """Yield the fixes for a product with a matrix that need not have been made."""
    factors = _factors(node)
    if factors is None:
        return
    for side in (0, 1):
        maker = node.temporary(side)
        if maker is None or maker.name != "diag" or not maker.takes_only():
            continue
        if (vector := maker.array()) is None or len(vector.shape) != 1:
            continue
        script = Script(maker, node)
        d, other = script.arguments()[0], script.arguments(node)[1 - side]
        by_row = side == 0 and len(factors[1].shape) == 2
        code = f"{d}[:, None] * {other}" if by_row else f"{other} * {d}"
        yield rewrite(script, code, "A product with a diagonal matrix only scales.", guess=0.8)


def needless_matrix(node: Node) -> Iterator[Fix]:
    """Yield the fixes for an inverse, outer or Kronecker product that is only multiplied with."""
    reader = node.reader
    if reader is None or not _factors(reader) or len(sides := node.positions_in(reader)) != 1:
        return
    if not can_regroup([*node.call.arrays, reader.call.arrays[1 - sides[0]]]):
        return
    script = Script(node, reader)
    a, other = script.arguments()[0], script.arguments(reader)[1 - sides[0]]
    caveat = unless_freed(node, reader)
    are_vectors = [len(each.shape) for each in node.call.arrays] == [1, 1]
    if node.name == "outer" and are_vectors and node.takes_only(operands=2):
        b = script.arguments()[1]
        code = f"np.multiply.outer({other} @ {a}, {b})"
        code = code if sides[0] else f"np.multiply.outer({a}, {b} @ {other})"
        why = "The outer product is made only to be multiplied."
        yield rewrite(script, code, why, guess=0.8, caveat=caveat)
    elif node.name == "kron":
        shapes = [len(each.shape) for each in (*node.call.arrays, *reader.call.arrays)]
        if shapes == [2, 2, 2, 1]:
            b = script.arguments()[1]
            code = f"({a} @ {other}.reshape({a}.shape[1], -1) @ {b}.T).ravel()"
            why = "The Kronecker product is made only to be multiplied."
            yield rewrite(script, code, why, guess=0.8, caveat=caveat)
    elif node.name != "outer" and node.array() and node.takes_only():
        solve = "np.linalg.solve({}, {})"
        if node.name == "linalg.pinv":
            solve = "np.linalg.lstsq({}, {}, rcond=1e-15)[0]"  # the cutoff that `pinv` has
        code = solve.format(f"{a}.T", f"{other}.T") + ".T" if sides[0] else solve.format(a, other)
        why = "Inverting a matrix takes several times the work of solving with it."
        yield rewrite(script, code, why, guess=0.5, caveat=caveat)


def summed_outers(node: Node) -> Iterator[Fix]:
    """Yield the fix for outer products that a loop adds up."""
    total = node.reader
    if not (total and total.name == "add" and total.result and node.takes_only(operands=2)):
        return
    feeds_itself = any(total.producer(side) is total for side in (0, 1))
    are_steps_read = any(reader is not total and reader.count > 1 for reader in total.readers)
    if feeds_itself and not are_steps_read and node.count >= _FEWEST_OUTERS:
        script = Script(node)
        u, v = script.arguments()[:2]
        batch = min(node.count, LARGEST_BATCH)
        code = f"np.tile({u}, ({batch}, 1)).T @ np.tile({v} / {batch}, ({batch}, 1))"
        dtype = total.result.dtype
        is_widened = any(vector.dtype != dtype for vector in node.call.arrays)
        advice = (
            "A sum of outer products is one matrix product. Stack the vectors as the rows of `p`"
            f" and `q`,{f' as {dtype_name(dtype)},' * is_widened} and write `p.T @ q`."
        )
        yield Fix(script, advice, code, guess=0.8, passes=batch)


def stacked(node: Node) -> Iterator[Fix]:
    left, right = node.array(0), node.array(1)
    if not (left and right and node.takes_only()) or max(len(left.shape), len(right.shape)) < 3:
        return
    script = Script(node)
    a, b = script.arguments()[:2]
    why = "`@` makes a BLAS call for each matrix of the stack, and these are small."
    if len(right.shape) <= 2:
        if left.shape[-2] <= 64:
            yield rewrite(script, f"np.tensordot({a}, {b}, axes=1)", why)
    elif len(left.shape) == 2:
        if right.shape[-1] <= 64:
            yield rewrite(script, f"np.tensordot({b}, {a}, axes=(-2, 1)).swapaxes(-1, -2)", why)
    elif max(left.shape[-2:]) <= 16 and 1 in (*left.shape[-2:-1], right.shape[-1]):
        yield rewrite(script, f'np.einsum("...ij,...jk->...ik", {a}, {b})', why)


def unplanned_einsum(node: Node) -> Iterator[Fix]:
    if len(node.call.arrays) > 2 and not node.setting("optimize") and can_regroup(node.call.arrays):
        script = Script(node)
        why = "Without `optimize`, `einsum` runs one loop over every index of all its operands."
        yield rewrite(script, script.expression(node, optimize="True"), why)


def summed_einsum(node: Node) -> Iterator[Fix]:
    total, subscripts = node.reader, plain(node.call.arguments[0])
    if not (total and total.meaning == "sum" and total.takes_only("axis")):
        return
    if not isinstance(subscripts, str) or "." in subscripts or node.call.destination is not None:
        return
    if not (node.result and sums_as_it_is(node.result) and can_regroup(node.call.arrays)):
        return
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    if arrow and (axes := op_axes(total.call)):
        script = Script(node, total)
        kept = "".join(letter for axis, letter in enumerate(output) if axis not in axes)
        code = script.expression(node, {0: f'"{inputs}->{kept}"'}, optimize="True")
        why = "The result is written out only to be summed, which `einsum` can do as it goes."
        yield rewrite(script, code, why, caveat=unless_freed(node, total))


def long_convolution(node: Node) -> Iterator[Fix]:
    signal, kernel = node.array(0), node.array(1)
    if not (signal and kernel and min(signal.size, kernel.size) >= 256):
        return
    mode = node.setting("mode", "full" if node.name == "convolve" else "valid")
    if kind(signal) != "f" or kind(kernel) != "f" or signal.size < kernel.size:
        return
    script = Script(node)
    a, v = script.arguments()[:2]
    flipped = v if node.name == "convolve" else f"{v}[::-1]"
    cuts = {"full": f"[: len({a}) + len({v}) - 1]", "valid": f"[len({v}) - 1 : len({a})]"}
    cut = cuts.get(mode, f"[(len({v}) - 1) // 2 :][: len({a})]")
    code = (
        f"n = 1 << (len({a}) + len({v}) - 2).bit_length()\n"
        f"np.fft.irfft(np.fft.rfft({a}, n) * np.fft.rfft({flipped}, n), n){cut}"
    )
    why = "With a long kernel, a transform is cheaper, as in `scipy.signal.fftconvolve`."
    caveat = "A NaN or an infinity then spreads to every element, and so does the rounding."
    yield rewrite(script, code, why, caveat=caveat)
