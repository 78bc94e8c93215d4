"""How far a promotion to float64 spreads through a program."""

from collections.abc import Set

from ndprof.graph.flow import Node
from ndprof.model.calls import Array, Call, Value

#: On NumPy 2, these promote a float32 array.
WIDE_SCALARS = ("numpy.float64", "numpy.int64")
_MOST_OPS = 500


def is_double(array: Array) -> bool:
    return array.dtype[1:] == "f8"


def has_wide_scalar(call: Call) -> bool:
    return any(type(each) is Value and each.type_name in WIDE_SCALARS for each in call.arguments)


def widened_by(root: Node) -> set[Node]:
    """Return the ops that would all run in float32 if `root` did, around loops too."""
    wide, pending = {root}, [root]
    while pending and len(wide) < _MOST_OPS:
        for reader in pending.pop().readers:
            if reader not in wide and _follows_its_operands(reader, root):
                wide.add(reader)
                pending.append(reader)
    while others := {node for node in wide - {root} if not _is_fed_only_by(node, wide)}:
        wide -= others
    return wide


def _follows_its_operands(node: Node, root: Node) -> bool:
    call = node.call
    is_promoted_anew = has_wide_scalar(call) and node.row.stack != root.row.stack
    is_asked_for = call.argument("dtype") not in (None, Value("NoneType"))
    return any(map(is_double, call.arrays)) and not (is_promoted_anew or is_asked_for)


def _is_fed_only_by(node: Node, wide: Set[Node]) -> bool:
    tops = node.flow.context.tops
    doubles = (node.feeds(i) for i, array in enumerate(node.call.arrays) if is_double(array))
    return all(
        links and all(node.flow.node(tops[link.source]) in wide for link in links)
        for links in doubles
    )
