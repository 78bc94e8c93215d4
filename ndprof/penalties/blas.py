"""Products that reach BLAS only through a copy, or not at all."""

from ndprof.model.calls import Array, Family, Value
from ndprof.ops.access import Access
from ndprof.ops.layout import Walk, is_packed, order, walk
from ndprof.ops.products import Product, blas_can_read
from ndprof.ops.table import OpClass


def copies_for_blas(access: Access) -> bool:
    """Whether an operand's layout forces a copy before BLAS or LAPACK can read it."""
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


def misses_blas(access: Access) -> bool:
    """Whether a product runs in a plain loop."""
    if access.op_class is not OpClass.BLAS:
        return False
    if access.call.op.name == "einsum":
        return access.call.argument("optimize") in (None, Value("bool", False))
    product = access.product
    if product is None or not (product.left.size and product.right.size):
        return False
    if not product.blas_dtype:
        return True
    if product.name in ("dot", "inner"):  # one inner product for each element of the result
        return len(product.left.shape) > 2 or len(product.right.shape) > 2
    if product.name == "vdot":
        vectors = (each for each in (product.left, product.right) if len(each.shape) == 1)
        return any(a.size > 1 and a.strides[0] <= 0 and not product.is_cast(a) for a in vectors)
    return _gufunc_misses(product)


def _gufunc_misses(product: Product) -> bool:
    left, right = product.matrices()
    (rows, inner), columns = left.shape, right.shape[1]
    if inner == 1:
        return rows * columns > 1
    if rows > 1 and columns > 1:
        return product.has_unreadable_matrix and not product.packs
    return not (
        (product.is_converted(product.left) or _is_readable(left, vector_axis=1))
        and (product.is_converted(product.right) or _is_readable(right, vector_axis=0))
    )


def _is_readable(matrix: Array, vector_axis: int) -> bool:
    if matrix.shape[1 - vector_axis] > 1:
        return blas_can_read(matrix)
    step = matrix.strides[vector_axis]
    return step > 0 and step % matrix.itemsize == 0
