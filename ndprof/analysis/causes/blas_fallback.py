"""A product misses BLAS, and runs in a plain loop."""

from collections.abc import Iterator

from ndprof.analysis.causes.idioms.fused import can_regroup
from ndprof.analysis.fixes import relayout
from ndprof.analysis.fixes.fix import Fix, reformulate, rewrite
from ndprof.analysis.fixes.script import Script
from ndprof.graph.flow import Node
from ndprof.model.calls import Array, Value
from ndprof.ops.access import Access
from ndprof.ops.forms import kind, remade
from ndprof.ops.products import BLAS_DTYPES, Product, blas_can_read
from ndprof.ops.table import OpClass
from ndprof.text.wording import dtype_name


def holds(access: Access) -> bool:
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


def fixes(node: Node) -> Iterator[Fix]:
    if not node.has(holds):
        return
    script, product = Script(node), node.access.product
    if node.name == "einsum":
        why = "Without `optimize`, `einsum` runs a plain loop and never calls BLAS."
        if can_regroup(node.call.arrays):
            yield rewrite(script, script.expression(node, optimize="True"), why, guess=_guess(node))
        if node.result is not None and node.result.dtype[1:] not in BLAS_DTYPES:
            yield from _in_floats(node, script, optimize="True")
    elif product is None or not product.blas_dtype:
        yield from _in_floats(node, script)
    elif node.name in ("dot", "inner") and node.takes_only("out", operands=2):
        a, b = script.arguments()[:2]
        why = f"Beyond two dimensions, `{node.name}` makes one BLAS call for each result element."
        if node.name == "dot" and len(product.right.shape) <= 2:
            yield reformulate(script, f"{a} @ {b}", why, guess=_guess(node))
        axis = -2 if node.name == "dot" and len(product.right.shape) > 1 else -1
        code = f"np.tensordot({a}, {b}, axes=(-1, {axis}))"
        yield reformulate(script, code, why, guess=_guess(node), appeal=0.95)
    elif product.matrices()[0].shape[1] == 1 and node.takes_only(operands=2):
        why = "A column times a row runs in a plain loop, which broadcasting beats."
        yield rewrite(script, "{} * {}".format(*script.arguments()), why)
    else:
        why = "BLAS cannot read this layout, so the product runs in a plain loop."
        yield from relayout.for_blas(node, why, guess=0.5)
        if product.has_unreadable_matrix and node.takes_only(operands=2):
            factors = zip(script.arguments(), (product.left, product.right), strict=False)
            code = " @ ".join(name + ".copy()" * (not blas_can_read(a)) for name, a in factors)
            yield rewrite(script, code, why, guess=_guess(node))


def _guess(node: Node) -> float:
    """BLAS wins by far, unless the product is so small that the call is most of it."""
    return 0.8 if node.call_ns > 100_000 else 0


def _in_floats(node: Node, script: Script, **settings: str) -> Iterator[Fix]:
    arrays = relayout.arrays_of(script)
    forms = [*node.call.arrays, *filter(None, [node.result])]
    if not node.call.arrays or any(kind(form) not in "biuf" for form in forms):
        return
    dtype = (node.result or node.call.arrays[0]).dtype
    wide = "<f4" if dtype in ("<f2", "|b1") else "<f8"
    why = f"BLAS has no {dtype_name(dtype)} routines, so the product runs in a plain loop."
    caveat = "That gives up the extra precision." * (dtype == "<f16")
    if dtype[1] in "iu":
        limit = "stay below 2**53" if dtype[2:] == "8" else f"fit in {dtype_name(dtype)}"
        caveat = f"That is exact while the sums {limit}."
    first = int(node.name == "einsum")
    converted = {
        position: f"{script.arguments()[position]}.astype(np.{dtype_name(wide)})"
        for position in (first, first + 1)
        if node.array(position)
    }
    is_plain = len(node.call.arrays) == 2 if first else node.takes_only("axes", "out", operands=2)
    if len(converted) == 2 and is_plain and dtype != "<f16":
        floats = script.expression(node, converted, out=None, **settings)
        back = "bool" if dtype == "|b1" else f"np.{dtype_name(dtype)}"
        guess = _guess(node) if node.result and len(node.result.shape) > 1 else 0
        yield reformulate(script, f"{floats}.astype({back})", why, guess=guess, caveat=caveat)
    if dtype != "|b1" and arrays and not settings:
        advice = f"{why} Keep {relayout.listed(arrays)} as {dtype_name(wide)} from the start."
        floating = {name: remade(form, dtype=wide) for name, form in arrays.items()}
        yield Fix(script, advice, remade=floating, caveat=caveat, appeal=relayout.REMAKE_APPEAL)
