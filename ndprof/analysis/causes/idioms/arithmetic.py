"""Elementwise ops that take a general, slow routine for a simple case."""

from collections.abc import Iterator

from ndprof.analysis.causes.idioms.fused import is_square
from ndprof.analysis.fixes import relayout
from ndprof.analysis.fixes.fix import Fix, if_nans, reformulate, rewrite
from ndprof.analysis.fixes.script import Script
from ndprof.graph.flow import Node
from ndprof.ops.forms import kind
from ndprof.text.wording import dtype_name

#: The fractions of an exponent that have a cheaper function than `pow`.
_ROOTS = {0.5: "np.sqrt({0})", 0.25: "np.sqrt(np.sqrt({0}))", 1 / 3: "np.cbrt({0})"}
_LARGEST_EXPONENT = 32
ORDERINGS = frozenset({"greater", "greater_equal", "less", "less_equal"})


def _multiplied_out(exponent: float) -> str:
    """Return `{0} ** exponent` without `pow`, or "" if it has no such form."""
    if not 0 < abs(exponent) <= _LARGEST_EXPONENT:
        return ""
    if exponent < 0:
        code = _multiplied_out(-exponent)
        return code and (f"1 / ({code})" if " * " in code else f"1 / {code}")
    whole, fraction = divmod(exponent, 1)
    if fraction and fraction not in _ROOTS:
        return ""
    if fraction or whole <= 3:
        factors = ["{0}"] * int(whole) if whole <= 3 else [_multiplied_out(whole)]
        return " * ".join([_ROOTS[fraction], *factors] if fraction else factors)
    half = "np.square({0})" if whole // 2 == 2 else _multiplied_out(whole // 2)
    return f"np.square({half})" + " * {0}" * int(whole % 2)


def powers(node: Node) -> Iterator[Fix]:
    if not node.is_elementwise or node.result is None or kind(node.result) not in "iufc":
        return
    exponent = node.setting("x2")
    if node.array(0) and isinstance(exponent, int | float) and exponent != 1:
        formula = _multiplied_out(exponent)
        if not formula or ("cbrt" in formula and kind(node.result) == "c"):
            return
        script = Script(node)
        x = script.arguments()[0]
        code = formula.format(x)
        if node.call.arrays[0].dtype != node.result.dtype:  # narrow integers would overflow
            code = f"x = {x}.astype(np.{dtype_name(node.result.dtype)})\n{formula.format('x')}"
        why = f"`** {exponent:g}` calls the general `pow` for each element."
        caveat = "A negative number then has a real root, not NaN." * ("cbrt" in formula)
        guess = 0.5 * (exponent not in (2, -1, 0.5))
        yield reformulate(script, code, why, guess=guess, caveat=caveat)
    elif not node.array(0) and (exponents := node.array(1)) and kind(node.result) == "f":
        if kind(exponents) != "f":
            return  # the base may well be negative, and the powers are meant to be exact
        script = Script(node)
        base, x = script.arguments()[:2]
        why = "With a constant base, `exp` is cheaper than the general `pow`."
        code, caveat = f"np.exp({x} * float(np.log({base})))", "That holds for a positive base."
        yield reformulate(script, code, why, caveat=caveat, appeal=0.9)


def squared_magnitudes(node: Node) -> Iterator[Fix]:
    array, reader = node.array(), node.reader
    if array is None or kind(array) not in "fc" or reader is None or not is_square(reader):
        return
    script = Script(node, reader)
    z = script.arguments()[0]
    why, code = "A square needs no `abs`.", f"{z} * {z}"
    if kind(array) == "c":
        why = "`abs` takes a careful square root of each element, and the square undoes it."
        code = f"{z}.real ** 2 + {z}.imag ** 2"
    yield rewrite(script, code, why)
    total = reader.reader
    if total and total.name in ("sum", "mean") and total.takes_only():
        code = f"np.vdot({z}, {z}).real" + f" / {z}.size" * (total.name == "mean")
        why = "The magnitudes and their squares are written out only to be summed."
        yield rewrite(Script(node, reader, total), code, why, guess=0.6)


def hypotenuses(node: Node) -> Iterator[Fix]:
    # The squares of integers and of float16 overflow on everyday values.
    if node.is_elementwise and all(kind(a) == "f" and a.itemsize > 2 for a in node.call.arrays):
        script = Script(node)
        code = "np.sqrt({0} * {0} + {1} * {1})".format(*script.arguments())
        why = "`hypot` guards each element against overflow."
        yield reformulate(script, code, why, caveat="That holds while the squares do not overflow.")


def divisions(node: Node) -> Iterator[Fix]:
    if not node.is_elementwise or node.result is None or node.array(0) is None:
        return
    is_float = kind(node.result) == "f"
    if not is_float and (
        node.name != "remainder" or node.array(1) or kind(node.result) not in "iu"
    ):
        return
    script = Script(node)
    a, k = script.arguments()[:2]
    if not is_float:
        why = "`//` by a constant has a SIMD loop, and `%` has none."
        yield reformulate(script, f"{a} - {a} // {k} * {k}", why)
        return
    code = f"np.floor({a} / {k})"
    code = f"{a} - {code} * {k}" if node.name == "remainder" else code
    why = f"On floats, `{node.name}` finds an exact remainder for each element."
    caveat = "A quotient within rounding of a whole number may then fall on its other side."
    yield reformulate(script, code, why, caveat=caveat)


def selections(node: Node) -> Iterator[Fix]:
    """Yield the fix for a `where` that picks the larger or the smaller of what it compares."""
    test = node.temporary() if len(node.call.arguments) == 3 else None
    if test is None or test.name not in ORDERINGS or not test.is_elementwise:
        return
    if node.result is None or kind(node.result) not in "biufmM":
        return
    script = Script(test, node)
    compared, chosen = script.arguments()[:2], script.arguments(node)[1:]
    if sorted(compared) == sorted(chosen):
        is_larger = test.name.startswith("greater") == (compared[0] == chosen[0])
        code = f"np.{'maximum' if is_larger else 'minimum'}({compared[0]}, {compared[1]})"
        why = "`where` needs a mask, and a branch for each element."
        caveat = if_nans(node.result, "A NaN then always comes through.")
        yield rewrite(script, code, why, guess=0.4, caveat=caveat)


def polynomials(node: Node) -> Iterator[Fix]:
    x = node.array(1)
    if x is None or node.result is None or node.result.dtype != x.dtype:
        return
    if kind(x) == "f" and x.nbytes > relayout.CACHE_BYTES:
        script = Script(node)
        p, a = script.arguments()[:2]
        code = f"y = np.zeros_like({a})\nfor c in {p}: y *= {a}; y += c\ny"
        yield rewrite(script, code, "`polyval` makes a new array for each coefficient.")


def replaced_nans(node: Node) -> Iterator[Fix]:
    array = node.array()
    if array is not None and kind(array) == "f" and node.takes_only("nan"):
        script = Script(node)
        a = script.arguments()[0]
        value = dict(zip(node.call.names, script.arguments(), strict=True)).get("nan", 0)
        why = "`nan_to_num` makes several more passes to find infinities."
        code = f"np.where(np.isnan({a}), {value}, {a})"
        yield rewrite(script, code, why, guess=0.5, caveat="An infinity then stays as it is.")
