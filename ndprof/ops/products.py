"""Matrix products: their factors, their orders, and which of them BLAS could do."""

import re
from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

from ndprof.model.calls import Array, Call, Family, Items, Value
from ndprof.model.environment import Environment
from ndprof.ops.forms import as_array, scalar_dtype
from ndprof.ops.layout import order

BLAS_DTYPES = frozenset({"f4", "f8", "c8", "c16"})
#: From this NumPy on, `matmul` copies a matrix that BLAS cannot read. Before, it does without BLAS.
_MATMUL_PACKS_SINCE = (2, 3)
#: The ops that choose between BLAS and a loop of their own. Other products call these.
_PRODUCTS = frozenset({"matmul", "matvec", "vecmat", "vecdot", "dot", "inner", "vdot"})


class Product(NamedTuple):
    """One of NumPy's own products of two arrays."""

    name: str
    left: Array
    right: Array
    result: Array | None
    #: The dtype that it is computed in.
    dtype: str
    #: Whether this NumPy's `matmul` copies a matrix that BLAS cannot read.
    packs: bool

    @property
    def blas_dtype(self) -> bool:
        return self.dtype[1:] in BLAS_DTYPES

    @property
    def has_unreadable_matrix(self) -> bool:
        """Whether `matmul` has two whole matrices, and BLAS cannot read one or write the result."""
        left, right = self.matrices()
        if self.name != "matmul" or self.result is None or min(*left.shape, *right.shape) < 2:
            return False
        arrays = (self.left, self.right, self.result)
        return not all(self.is_converted(array) or blas_can_read(array) for array in arrays)

    def matrices(self) -> tuple[Array, Array]:
        """Return the factors as single matrices: a vector as a row or a column, a stack as one."""
        left_axes = 1 if self.name in ("vecmat", "vecdot") else 2
        right_axes = 1 if self.name in ("matvec", "vecdot") else 2
        left, right = _trailing(self.left, left_axes), _trailing(self.right, right_axes)
        if len(left.shape) == 1:
            left = Array(left.dtype, left.itemsize, (1, *left.shape), (0, *left.strides))
        if len(right.shape) == 1:
            right = Array(right.dtype, right.itemsize, (*right.shape, 1), (*right.strides, 0))
        return left, right

    def is_cast(self, factor: Array) -> bool:
        """Whether NumPy converts this factor to the result's dtype, which also packs it."""
        return factor.dtype != self.dtype

    def is_converted(self, factor: Array) -> bool:
        """Whether the product's loop gets a packed copy of this factor, whatever its strides."""
        return self.is_cast(factor) or not factor.aligned


def matmul_packs(environments: Iterable[Environment]) -> bool:
    """Judge by the NumPy that was recorded; of several, by the oldest."""
    versions = (re.match(r"(\d{1,4})\.(\d{1,4})", each.numpy) for each in environments)
    return all(tuple(map(int, v.groups())) >= _MATMUL_PACKS_SINCE for v in versions if v)


def product_of(call: Call, packs: bool = True) -> Product | None:
    if call.op.name not in _PRODUCTS or len(call.arguments) < 2:
        return None
    left, right = (as_array(a) if isinstance(a, Items) else a for a in call.arguments[:2])
    if not (isinstance(left, Array) and isinstance(right, Array) and left.shape and right.shape):
        return None
    if isinstance(call.result, Array):
        return Product(call.op.name, left, right, call.result, call.result.dtype, packs)
    if isinstance(call.result, Value):
        return Product(call.op.name, left, right, None, scalar_dtype(call.result) or "", packs)
    return None  # every call raised


def blas_can_read(matrix: Array) -> bool:
    """Whether the last two axes are packed rows or columns, a constant distance apart."""
    (rows, columns), (down, across) = matrix.shape[-2:], matrix.strides[-2:]
    size = matrix.itemsize
    return (across == size and down % size == 0 and down >= columns * size) or (
        down == size and across % size == 0 and across >= rows * size
    )


def einsum_multiplies_matrices(call: Call) -> bool:
    """Whether an `einsum` holds a matrix-matrix or a matrix-vector product."""
    subscripts = call.arguments[0] if call.op.name == "einsum" and call.arguments else None
    if not (isinstance(subscripts, Value) and isinstance(subscripts.value, str)):
        return False
    inputs, arrow, output = subscripts.value.replace(".", "").replace(" ", "").partition("->")
    kept = set(output) if arrow else {index for index in inputs if inputs.count(index) == 1}
    return any(
        (one & other) - kept and (one ^ other) & kept
        for one, other in combinations(map(set, inputs.split(",")), 2)
    )


def gemm_order(call: Call) -> str:
    """Return the orders of A, B and the result, as `F x C x C`; "" unless all are matrices."""
    if call.op.family is Family.FORTRAN and call.op.name.endswith("gemm"):
        factors = call.arrays[:2]
    elif call.op.name in ("matmul", "dot", "inner") and (product := product_of(call)):
        factors = (product.left, product.right)
    else:
        return ""
    if len(factors) < 2 or not isinstance(call.result, Array):
        return ""
    matrices = (*factors, call.result)
    if any(len(matrix.shape) < 2 for matrix in matrices):
        return ""
    return " x ".join(order(_trailing(matrix, 2)) or "C" for matrix in matrices)


def _trailing(array: Array, axes: int) -> Array:
    return Array(array.dtype, array.itemsize, array.shape[-axes:], array.strides[-axes:])
