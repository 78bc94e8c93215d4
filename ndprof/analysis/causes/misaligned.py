"""An operand is not aligned for its dtype, or is not in this machine's byte order."""

import sys
from collections.abc import Iterator

from ndprof.analysis.fixes import relayout
from ndprof.analysis.fixes.fix import Fix, guess_per_element
from ndprof.analysis.fixes.script import Script
from ndprof.graph.flow import Node
from ndprof.model.calls import Array, Effect
from ndprof.ops.access import Access
from ndprof.ops.forms import remade

_SWAPPED = ">" if sys.byteorder == "little" else "<"


def _is_awkward(array: Array) -> bool:
    return not array.aligned or array.dtype.startswith(_SWAPPED)


def holds(access: Access) -> bool:
    return access.call.effect is Effect.COMPUTE and any(map(_is_awkward, access.call.arrays))


def fixes(node: Node) -> Iterator[Fix]:
    is_the_cure = node.name in ("array", "astype", "byteswap", "copy") and node.count == 1
    if is_the_cure or not holds(node.access):
        return
    script = Script(node)
    awkward = {name: a for name, a in relayout.arrays_of(script).items() if _is_awkward(a)}
    if not awkward:
        return
    name, array = next(iter(awkward.items()))
    fault, cure = "misaligned", f"{name}.copy()"
    if array.dtype.startswith(_SWAPPED):
        fault, cure = "byte-swapped", f'{name}.astype({name}.dtype.newbyteorder("="))'
    advice = (
        f"`{name}` is {fault}, so every call goes through a copy of it. Convert it once, where it"
        f" is loaded: `{cure}`."
    )
    yield Fix(
        script,
        advice,
        remade={name: remade(array) for name, array in awkward.items()},
        guess=guess_per_element(node, sum(array.size for array in awkward.values()), 0.7),
    )
