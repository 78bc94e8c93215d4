"""One element is read, written or iterated."""

from collections.abc import Iterator

from ndprof.analysis.fixes import loops
from ndprof.analysis.fixes.fix import Claim
from ndprof.analysis.fixes.ledger import Ledger
from ndprof.model.calls import Effect
from ndprof.model.findings import PenaltyCause
from ndprof.ops.access import Access
from ndprof.text.wording import counted


def holds(access: Access) -> bool:
    return access.call.effect is Effect.ELEMENT


def survey(ledger: Ledger) -> Iterator[Claim]:
    for loop in ledger.loops:
        if loop.is_by_element:
            yield loop.claim(PenaltyCause.SCALAR_ACCESS, _advice(loop))


def _advice(loop: loops.Loop) -> str:
    if loop.is_inside_op:
        return (
            "This calls a Python function once for each element. Write that function with array"
            " ops: `np.where` for a branch, and ufuncs for the arithmetic."
        )
    handled = f"Python handles {counted(loop.calls, 'element')} one at a time."
    if loop.site.call.op.target.endswith("__iter__"):
        return (
            f"{handled} Use an op on the whole array, such as `.sum()` for the built-in `sum`, or"
            " `.max()` for `max`. If the loop must stay, go over `.tolist()`."
        )
    return (
        f"{handled} Work on whole arrays, with slices for neighbours and index arrays for"
        " look-ups. If each pass needs the one before, compile the loop with Numba or Cython."
    )
