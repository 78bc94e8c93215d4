"""One wide operand that makes a float32 computation run in float64 from there on."""

from collections.abc import Iterator, Mapping, Set

from ndprof.graph.buffers import Use
from ndprof.graph.flow import Node
from ndprof.model.calls import Argument, Array, Call, Effect, Value, arrays_in
from ndprof.model.findings import PenaltyCause, Safety
from ndprof.ops.forms import kind, remade
from ndprof.penalties import dtypes
from ndprof.replay.script import Script
from ndprof.rules.hints.costs import Costs
from ndprof.rules.hints.hint import as_code, as_forms, by_site, hint, timed
from ndprof.rules.hints.names import capitalised
from ndprof.rules.rule import Rule, example
from ndprof.rules.saving import Change, Patch, Saving
from ndprof.source.draft import Draft, UnwritableError
from ndprof.source.edits import patch
from ndprof.text.wording import counted, dtype_name

#: On NumPy 2, these promote a float32 array.
_WIDE_SCALARS = ("numpy.float64", "numpy.int64")
_NARROWER = {"f8": "<f4", "c16": "<c8"}
_MOST_ROOTS, _MOST_OPS = 50, 2000
#: The share of an op's time that half the width typically saves.
_GUESS = 0.4
_PRECISION = "single precision, about 7 digits, is enough"


@hint(
    "promoted-to-float64",
    PenaltyCause.HIDDEN_CAST,
    "A float64 scalar or array meets float32 data, so that op and all that use its result run in "
    "float64. Make it float32, or a Python `float`.",
    example("return np.exp(a * w).sum(0)", a="array(500, 500, dtype='f4')", w="array(500)"),
)
def promoted_to_float64(rule: Rule, costs: Costs) -> Iterator[Saving]:
    rows = costs.context.rows_with(list(map(_promoters, costs.data.calls)))
    roots = [node for node in costs.costliest(rows, _MOST_ROOTS) if not node.row.internal]
    explained: set[Node] = set()
    for root in sorted(roots, key=lambda node: node.index):
        if root in explained:
            continue
        starts = {node for node in roots if node.row.stack == root.row.stack}
        wide = _widened_by(starts)
        explained |= wide
        if sum(node.steady_ns for node in wide) >= costs.least_ns:
            yield _saving(rule, costs, root, starts, wide)


def _promoters(call: Call) -> list[int]:
    """Return the arguments that are wider than the float32 array with which they meet."""
    if call.destination is not None or not any(map(_is_wide, arrays_in([call.result]))):
        return []
    size = max(
        (a.size for a in dtypes.cast_operands(call) if a.dtype[1:] in ("f4", "c8")), default=0
    )

    def promotes(argument: Argument) -> bool:
        if isinstance(argument, Array):
            return argument.dtype[1:] in (*_NARROWER, "i4", "i8") and argument.size <= size
        return _is_wide_scalar(argument)

    return [i for i, argument in enumerate(call.arguments) if size and promotes(argument)]


def _is_wide(array: Array) -> bool:
    return array.dtype[1:] in _NARROWER


def _is_wide_scalar(argument: Argument) -> bool:
    return isinstance(argument, Value) and argument.type_name in _WIDE_SCALARS


def _widened_by(starts: Set[Node]) -> set[Node]:
    """Return the ops that would all run in single precision if these did, around loops too."""
    stack = next(iter(starts)).row.stack
    wide, pending = set(starts), list(starts)
    while pending and len(wide) < _MOST_OPS:
        for reader in pending.pop().readers:
            call = reader.call
            is_promoted_anew = (
                any(map(_is_wide_scalar, call.arguments)) and reader.row.stack != stack
            )
            asks = call.argument("dtype") not in (None, Value("NoneType"))
            is_asked_for = asks and any(map(_is_wide, arrays_in([call.result])))
            takes_it = any(map(_is_wide, call.arrays))
            if reader not in wide and takes_it and not (is_promoted_anew or is_asked_for):
                wide.add(reader)
                pending.append(reader)
    while others := {node for node in wide - starts if not _is_fed_only_by(node, wide)}:
        wide -= others
    return wide


def _is_fed_only_by(node: Node, wide: Set[Node]) -> bool:
    tops = node.flow.context.tops
    doubles = (node.feeds(i) for i, array in enumerate(node.call.arrays) if _is_wide(array))
    return all(
        links and all(node.flow.node(tops[link.source]) in wide for link in links)
        for links in doubles
    )


def _saving(rule: Rule, costs: Costs, root: Node, starts: Set[Node], wide: Set[Node]) -> Saving:
    position = _promoters(root.call)[0]
    name, later = costs.names.argument(root, position), {node.row.stack for node in wide - starts}
    spread = f" and {counted(len(later), 'op')} after it run" if later else " runs"
    effect = f"so this op{spread} in double precision on float32 data."
    saving = timed(
        rule,
        root,
        "",
        *_changes(starts, wide),
        caveat=f"That holds if {_PRECISION}.",
        calls=sum(node.count for node in starts),
        appeal=0.7,
    )
    if array := root.array(position):
        makers = costs.buffers.of(Use(root, root.array_position(position))).makers
        advice = f"{name} is {dtype_name(array.dtype)}, {effect} Make it single precision too."
        return saving._replace(advice=capitalised(advice), origins=tuple(makers[:1]))
    advice = f"{name} is a NumPy scalar of 64 bits, {effect} Pass a Python `float`."
    saving = saving._replace(advice=capitalised(advice))
    found = _as_python_float(costs, root, position)
    return saving._replace(patch=found, caveat="") if found else saving


def _changes(starts: Set[Node], wide: Set[Node]) -> Iterator[Change]:
    changed: dict[Node, Mapping[int, Array]] = {}
    for node in (node for node in wide if node.call.effect is Effect.COMPUTE and node.is_described):
        promoters = {node.array_position(i) for i in _promoters(node.call) if node.array(i)}
        changed[node] = {
            position: remade(array, dtype="<c8" if kind(array) == "c" else "<f4")
            for position, array in enumerate(node.call.arrays)
            if _is_wide(array) or (node in starts and position in promoters)
        }
    for node, nodes in by_site(changed):
        change, script = as_forms(node, changed[node], _GUESS), Script(node)
        words = zip(script.arguments(), node.call.arguments, strict=True)
        plain = {i: f"float({word})" for i, (word, a) in enumerate(words) if _is_wide_scalar(a)}
        if plain:
            code = as_code(script, script.rewritten({node: script.expression(node, plain)})).variant
            change = change._replace(variant=code._replace(remade=change.variant.remade))
        yield change._replace(nodes=nodes)


def _as_python_float(costs: Costs, root: Node, position: int) -> Patch | None:
    if not (found := costs.names.argument_syntax(root, (position,))):
        return None
    module, scalar = found
    if not all(map(_is_wide_scalar, module.seen.forms(scalar))):
        return None
    draft = Draft(module, scalar)
    try:
        draft.replace(scalar, draft.fill("float(x)", {"x": scalar}))
    except UnwritableError:
        return None
    assumption = f"{_PRECISION}, and the results may be float32"
    return Patch(Safety.ASSUMES, patch(module.file, draft.edits, costs.data.directory), assumption)
