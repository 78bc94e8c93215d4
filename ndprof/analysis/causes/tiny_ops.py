"""An op is called many times on so little data that the call costs more than the work."""

from collections.abc import Iterator, Mapping

from ndprof.analysis.fixes import loops
from ndprof.analysis.fixes.fix import Claim
from ndprof.analysis.fixes.ledger import Ledger
from ndprof.graph.flow import Flow
from ndprof.model.calls import Call, Effect
from ndprof.model.findings import PenaltyCause
from ndprof.ops.table import OpClass
from ndprof.text.wording import counted

#: With this many calls on at most this many elements, an op is tiny.
_FEWEST_CALLS = 100
_MOST_ELEMENTS = 256


def affected(flow: Flow) -> Mapping[int, int]:
    counts = flow.context.columns.counts
    rows = flow.context.rows_with(list(map(_is_tiny, flow.data.calls)))
    return {row: counts[row] for row in rows if counts[row] >= _FEWEST_CALLS}


def _is_tiny(call: Call) -> bool:
    return call.effect is Effect.COMPUTE and loops.elements(call) <= _MOST_ELEMENTS


def survey(ledger: Ledger) -> Iterator[Claim]:
    for loop in ledger.loops:
        if not loop.is_by_element:
            yield loop.claim(PenaltyCause.TINY_OPS, _advice(loop))


def _advice(loop: loops.Loop) -> str:
    if loop.site.name in ("apply_along_axis", "apply_over_axes"):
        return (
            f"`{loop.site.name}` is a Python loop that calls the function once for each slice."
            " Write the function for the whole array, with `axis=` on its reductions."
        )
    if loop.is_inside_op:
        return (
            f"Inside, `{loop.site.name}` loops over the slices in Python. Use an op that takes the"
            " whole array at once, as the plain form of a `nan` function does on data without NaNs."
        )
    hint = ""
    if loop.site.name == "einsum" and loop.site.setting("optimize"):
        hint = " Failing that, drop `optimize`, which plans the contraction again on every call."
    elif not loop.site.call.arrays and loop.site.access.op_class is not OpClass.RANDOM:
        hint = " On plain numbers and short lists, `math` and the built-ins are much faster."
    return (
        f"The loop makes {counted(loop.calls, 'call')} on so little data that calling takes longer"
        " than computing. Stack the inputs along a new first axis and make each call once. If"
        f" each pass needs the one before, compile the loop with Numba or Cython.{hint}"
    )
