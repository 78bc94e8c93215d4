"""An operand's ordering forces a copy before BLAS or LAPACK can read it."""

from collections.abc import Iterator

from ndprof.analysis.fixes import relayout
from ndprof.analysis.fixes.fix import Fix, guess_per_element, reformulate
from ndprof.analysis.fixes.script import Script
from ndprof.graph.flow import Node
from ndprof.model.calls import Array, Family
from ndprof.ops.access import Access
from ndprof.ops.forms import is_dense
from ndprof.ops.layout import Walk, is_packed, order, walk


def holds(access: Access) -> bool:
    if access.call.op.family is Family.FORTRAN:
        return not all(is_packed(array, "F") for array in access.operands)
    product = access.product
    if product is None or not product.blas_dtype:
        return False
    factors = [factor for factor in (product.left, product.right) if not product.is_cast(factor)]
    if product.name in ("dot", "inner"):
        at_most_matrices = len(product.left.shape) <= 2 and len(product.right.shape) <= 2
        return at_most_matrices and any(map(_dot_copies, factors))
    if product.name == "vdot":
        return any(map(_flattening_copies, factors))
    is_misaligned = not all(factor.aligned for factor in factors)
    return is_misaligned or (product.packs and product.has_unreadable_matrix)


def _dot_copies(factor: Array) -> bool:
    if not factor.aligned:
        return True
    steps = [step for n, step in zip(factor.shape, factor.strides, strict=True) if n > 1]
    if len(steps) == 2:
        return not is_packed(factor)
    return any(step <= 0 or step % factor.itemsize for step in steps)


def _flattening_copies(factor: Array) -> bool:
    return walk(factor) is Walk.NON_CONTIGUOUS or order(factor) not in ("", "C")


def fixes(node: Node) -> Iterator[Fix]:
    if not node.has(holds):
        return
    why = "BLAS cannot read this layout, so every call copies the operand first."
    gapped = sum(array.size for array in node.call.arrays if not is_dense(array))
    yield from relayout.for_blas(node, why, guess_per_element(node, gapped, 1))
    if node.call.op.family is Family.FORTRAN:
        why = "The routine takes F order only, so every call copies the operand first."
        copied = sum(array.size for array in node.call.arrays if not is_packed(array, "F"))
        yield from relayout.reordered(node, (1, 0), why, guess_per_element(node, copied, 1.5))
    elif node.name == "vdot":
        yield from relayout.every_order(node, "`vdot` copies an operand to flatten it in C order.")
    elif node.name == "dot" and holds(node.access) and node.takes_only("out", operands=2):
        script = Script(node)
        why = "`dot` copies a sliced matrix that `@` hands to BLAS as it is."
        yield reformulate(script, "{} @ {}".format(*script.arguments()), why)
