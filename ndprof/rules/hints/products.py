"""Products that miss BLAS for their dtype, or for how they are called."""

from collections.abc import Iterator

from ndprof.graph.flow import Node
from ndprof.model.findings import PenaltyCause
from ndprof.ops.forms import kind
from ndprof.ops.products import BLAS_DTYPES
from ndprof.penalties import blas, copies
from ndprof.replay.script import Script
from ndprof.rules.hints.conversions import kept_as
from ndprof.rules.hints.costs import Costs
from ndprof.rules.hints.hint import LARGEST_GUESS, as_code, hint, timed
from ndprof.rules.rule import Rule, example
from ndprof.rules.saving import Saving
from ndprof.text.wording import dtype_name

#: BLAS wins by far on a call this long. On a shorter one, calling may be most of it.
_LONG_CALL_NS = 100_000
_APPEAL = 0.6


def _guess(node: Node) -> float:
    return LARGEST_GUESS if node.call_ns > _LONG_CALL_NS else 0


@hint(
    "product-without-blas-dtype",
    PenaltyCause.BLAS_FALLBACK,
    "BLAS has routines for float32, float64 and their complex forms only. A product in any other"
    " dtype runs in a plain loop.",
    example("return a @ a", a="indices(200, 200, below=2)"),
)
def product_without_blas_dtype(rule: Rule, costs: Costs) -> Iterator[Saving]:
    for node in costs.ops:
        arrays, dtype = node.call.arrays, node.result.dtype if node.result else ""
        is_plain = arrays and all(kind(array) in "biuf" for array in arrays)
        if is_plain and dtype and dtype[1:] not in BLAS_DTYPES and node.has(blas.misses_blas):
            advice = (
                f"BLAS has no {dtype_name(dtype)} routines, so the product runs in a plain loop."
                " Hold {} as float64 for it."
            )
            caveat = "That is exact for integers while the sums stay below 2**53."
            caveat = "The result is then float64." if dtype[1] == "f" else caveat
            for saving in kept_as(rule, costs, node, bool, "<f8", 0, advice, caveat):
                yield saving._replace(changes=[saving.changes[0]._replace(guess=_guess(node))])


@hint(
    "product-in-plain-loop",
    PenaltyCause.BLAS_FALLBACK,
    "`dot` and `inner` on more than two axes make one BLAS call for each element of the result, "
    "and `einsum` without `optimize` makes none. `tensordot`, or `einsum` with `optimize=True`, "
    "needs one call for the whole result.",
    example("return np.dot(a, b)", a="array(20, 50, 100)", b="array(100, 100)"),
)
def product_in_plain_loop(rule: Rule, costs: Costs) -> Iterator[Saving]:
    for node in costs.ops_where(blas.misses_blas):
        script, product = Script(node), node.access.product
        if not all(array.dtype[1:] in BLAS_DTYPES for array in node.call.arrays):
            continue
        if node.name == "einsum":
            advice = "This `einsum` runs a plain loop. With `optimize=True` it calls BLAS."
            code = script.expression(node, optimize="True")
        elif product and node.name in ("dot", "inner"):
            axis = -2 if node.name == "dot" and len(product.right.shape) > 1 else -1
            advice = (
                f"Beyond two axes, `{node.name}` makes one BLAS call for each result element."
                f" `tensordot` over axis -1 of {costs.names.argument(node, 0)} and axis {axis} of"
                f" {costs.names.argument(node, 1)} makes one in all."
            )
            code = "np.tensordot({}, {}, (-1, {}))".format(*script.arguments()[:2], axis)
        else:
            continue
        yield timed(rule, node, advice, as_code(script, code, _guess(node)), appeal=_APPEAL)


@hint(
    "tensordot-axis-order",
    PenaltyCause.HIDDEN_COPY,
    "`tensordot` copies an operand whose summed axes are listed in another order than they are"
    " stored in. Listing the same pairs of axes in ascending order gives the same result.",
    example("return np.tensordot(a, a, ([1, 0], [1, 0]))", a="array(300, 300, 2)"),
)
def tensordot_axis_order(rule: Rule, costs: Costs) -> Iterator[Saving]:
    for node in costs.ops_named("tensordot"):
        axes = node.setting("axes")
        are_pairs = isinstance(axes, tuple) and all(type(side) is tuple and side for side in axes)
        if not (are_pairs and node.has(copies.has_hidden_copy)):
            continue
        script, pairs = Script(node), list(zip(*axes, strict=False))
        for ordered in {tuple(sorted(pairs)), tuple(sorted(pairs, key=lambda pair: pair[1]))}:
            if (listing := tuple(zip(*ordered, strict=True))) != axes:
                advice = (
                    "The axes are listed out of memory order, so `tensordot` copies to reshape."
                    f" List the same pairs as {listing}."
                )
                change = as_code(script, script.expression(node, axes=repr(listing)))
                yield timed(rule, node, advice, change, appeal=_APPEAL)
