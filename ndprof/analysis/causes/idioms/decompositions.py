"""Factorisations and transforms that are more general than the program needs."""

from collections.abc import Iterator

from ndprof.analysis.causes.idioms.products import LARGEST_BATCH, PRODUCTS
from ndprof.analysis.fixes.fix import Fix, rewrite
from ndprof.analysis.fixes.script import Script
from ndprof.graph.flow import Node
from ndprof.model.calls import arrays_in
from ndprof.ops.axes import op_axes
from ndprof.ops.forms import kind, span

#: For each factorisation: the call for its values alone, and where they stand in its result.
_VALUES_ONLY = {
    "linalg.svd": ("np.linalg.svd({}, compute_uv=False)", 1),
    "linalg.eigh": ("np.linalg.eigvalsh({})", 0),
    "linalg.eig": ("np.linalg.eigvals({})", 0),
}
#: A larger matrix that is not symmetric hardly ever has real eigenvalues only.
_LONGEST_REAL_BY_CHANCE = 16


def _part(position: int) -> str:
    """Return the code for one array of a result, which a fix may give on its own."""
    return f"(r[{position}] if isinstance(r, tuple) else r)"


def full_svd(node: Node) -> Iterator[Fix]:
    matrix = node.array()
    if matrix is None or len(matrix.shape) != 2 or not node.takes_only():
        return
    if max(matrix.shape) >= 2 * min(matrix.shape):
        script = Script(node)
        why = "By default `svd` completes the longer side to a square matrix."
        caveat = "That drops the singular vectors that have no singular value."
        code = script.expression(node, full_matrices="False")
        yield rewrite(script, code, why, used="r[1]", guess=0.5, caveat=caveat)


def unread_vectors(node: Node) -> Iterator[Fix]:
    """Yield the fix for a factorisation of which the program reads the values alone."""
    matrix, parts = node.array(), len(list(arrays_in([node.call.result])))
    if matrix is None or parts < 2 or node.row.unread != (parts - 1) * node.count:
        return
    links = node.flow.feeds[1].get(node.index, ())
    read = [node.flow.context.call(link.target).arrays[link.operand :][:1] for link in links]
    are_values = all(found and len(found[0].shape) < len(matrix.shape) for found in read)
    if are_values and node.takes_only("full_matrices"):
        script = Script(node)
        template, values = _VALUES_ONLY[node.name]
        why = "The vectors take most of the time, and no op reads them."
        caveat = "That holds if nothing outside NumPy needs them."
        used = f"np.sort({_part(values)})"
        code = template.format(script.arguments()[0])
        yield rewrite(script, code, why, used=used, guess=0.4, caveat=caveat)


def symmetric_eigenproblems(node: Node) -> Iterator[Fix]:
    matrix, values = node.array(), next(arrays_in([node.call.result]), None)
    if matrix is None or values is None or kind(matrix) != "f":
        return
    is_known = _is_symmetric(node.producer())
    if is_known or (kind(values) == "f" and matrix.shape[-1] > _LONGEST_REAL_BY_CHANCE):
        script = Script(node)
        better = "eigh" if node.name == "linalg.eig" else "eigvalsh"
        why = "The general routine is several times the work of that for symmetric matrices."
        caveat = "The values then come in ascending order."
        if not is_known:
            caveat = f"The matrix is taken to be symmetric, as its eigenvalues are real. {caveat}"
        used = f"np.sort({_part(0)}.real)"
        code = f"np.linalg.{better}({script.arguments()[0]})"
        yield rewrite(script, code, why, used=used, guess=0.6, caveat=caveat)


def _is_symmetric(maker: Node | None) -> bool:
    """Whether an op makes a covariance, or multiplies or adds a matrix and its transpose."""
    if maker is not None and not maker.is_only_read():
        return False
    if maker is not None and maker.name in ("divide", "multiply") and not maker.array(1):
        # NumPy may scale a temporary in place, which is then its only reader.
        maker = maker.temporary()
    if maker is None or maker.name not in (*PRODUCTS, "add"):
        return maker is not None and maker.name in ("cov", "corrcoef")
    left, right = maker.array(0), maker.array(1)
    if not (left and right and right.shares_with == 0 and left.strides == right.strides[::-1]):
        return False
    # Offsets are not recorded, and two parts of one array need not be the same part.
    return span(left) == span(right) == left.owner_nbytes


def one_solve_at_a_time(node: Node) -> Iterator[Fix]:
    """Yield the fix for one matrix that is solved with in a loop over right-hand sides."""
    ranks, source = [len(array.shape) for array in node.call.arrays], node.producer(1)
    if ranks != [2, 1] or not node.scans_one_array():
        return
    if source is not None and source.count < node.count:
        return
    script = Script(node)
    a, b = script.arguments()[:2]
    batch = min(node.count, LARGEST_BATCH)
    every = script.expression(node, {1: f"np.repeat({b}[:, None], {batch}, 1)"})
    advice = (
        f"Each call factorises `{a}` again. Pass all the right-hand sides at once, as the columns"
        " of a matrix. If each needs the one before, factorise once with `scipy.linalg`."
    )
    used = f"np.atleast_2d({_part(0)}.T)[0]"
    caveat = "That holds if the matrix is the same in every call."
    yield Fix(script, advice, every, used=used, guess=0.6, caveat=caveat, passes=batch)


def half_spectra(node: Node) -> Iterator[Fix]:
    """Yield the fix for the transform of real data of which one half is kept."""
    signal, axes, cut = node.array(), op_axes(node.call), node.reader
    if not (signal and axes and node.result) or kind(signal) == "c":
        return
    if cut is not None and cut.name == "absolute":
        cut = cut.reader
    if not (cut and cut.name == "getitem" and cut.result and node.takes_only("axis", "norm")):
        return
    whole, part, axis = node.result.shape, cut.result.shape, axes[0]
    if len(part) == len(whole) and part[axis] <= whole[axis] // 2 + 1 < whole[axis]:
        script = Script(node)
        code = script.expression(node).replace("np.fft.fft", "np.fft.rfft")
        why = "The spectrum of real data is symmetric, and only one half of it is used."
        caveat = "That holds if it is the first half."
        yield rewrite(script, code, why, used=f"r.take([0, 1], {axis})", guess=0.3, caveat=caveat)
