"""The op works on Python objects, one at a time."""

from collections.abc import Iterator

from ndprof.analysis.fixes import relayout
from ndprof.analysis.fixes.fix import Fix, guess_per_element
from ndprof.analysis.fixes.script import Script
from ndprof.graph.flow import Node
from ndprof.model.calls import Effect, Family
from ndprof.ops.access import Access
from ndprof.ops.forms import kind, remade
from ndprof.ops.table import OpClass

#: These only move pointers about, or are how an object array is left behind.
_MOVING = (OpClass.COPY, OpClass.CREATION, OpClass.INDEXING)


def holds(access: Access) -> bool:
    call = access.call
    return call.effect is Effect.COMPUTE and any(kind(array) == "O" for array in call.arrays)


def fixes(node: Node) -> Iterator[Fix]:
    if not holds(node.access) or node.access.op_class in _MOVING:
        return
    if node.call.op.family is Family.UFUNC and not node.call.op.target:
        return  # a Python function, which would take objects whatever the array held
    script = Script(node)
    boxed = {name: a for name, a in relayout.arrays_of(script).items() if kind(a) == "O"}
    if boxed:
        advice = (
            "Every element is a Python object with a method call of its own. If they are numbers,"
            f" make {relayout.listed(boxed)} with a numeric dtype (`dtype=float`); if they are"
            " labels, use integer codes."
        )
        yield Fix(
            script,
            advice,
            remade={name: remade(array, dtype="<f8") for name, array in boxed.items()},
            guess=guess_per_element(node, max(array.size for array in boxed.values()), 15),
            caveat="The objects are taken to be floats.",
        )
