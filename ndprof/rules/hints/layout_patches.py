"""Writes another order of axes into the calls that make a group of arrays."""

import ast
import contextlib

from ndprof.graph.flow import Node
from ndprof.model.calls import Array
from ndprof.model.findings import Safety
from ndprof.ops.forms import axis_order
from ndprof.rules.hints.costs import Costs
from ndprof.rules.hints.relayout import Plan, keeps_order
from ndprof.rules.saving import Patch
from ndprof.source.draft import Draft, UnwritableError
from ndprof.source.edits import overlap, patch
from ndprof.source.effects import is_path

#: These take a shape first, and an `order`.
_CREATORS = frozenset({"empty", "full", "ones", "zeros"})
_TAKE_ORDER = _CREATORS | {f"{name}_like" for name in _CREATORS} | {"array", "astype", "copy"}
_CONVERTERS = {"C": "ascontiguousarray", "F": "asfortranarray"}


def order_patch(costs: Costs, roots: Plan, names: str) -> tuple[Patch, list[Node]] | None:
    """Return the patch, and the makers whose results it converts. None if it cannot be written."""
    drafts: dict[ast.AST, tuple[Draft, tuple[int, ...]]] = {}
    converted: list[Node] = []
    with contextlib.suppress(UnwritableError):
        for buffer, form in roots.items():
            makers = [maker for maker in buffer.makers if not keeps_order(maker)]
            if not makers:
                return None
            for maker in makers:
                draft, node, is_free = _drafted(costs, maker, form)
                # A helper may make other arrays too, which the plan leaves as they are.
                is_shared = any(
                    costs.buffers.of(costs.flow.node(row)) not in roots
                    for row in draft.module.seen.rows(node)
                )
                _, order = drafts.setdefault(node, (draft, axis_order(form)))
                if is_shared or order != axis_order(form):
                    return None
                converted += [] if is_free else [maker]
        assumption = f"no code relies on the memory order of {names} (compiled code may)"
        return Patch(
            Safety.ASSUMES, _diff(costs, [d for d, _ in drafts.values()]), assumption
        ), converted
    return None


def _drafted(costs: Costs, maker: Node, form: Array) -> tuple[Draft, ast.expr, bool]:
    """Return the edit of one maker, its node, and whether it needs no conversion."""
    module, node = costs.names.syntax(costs.context.site(maker.index)) or (None, None)
    is_whole = maker.result is not None and maker.result.shape == form.shape
    if not (module and isinstance(node, ast.expr) and is_whole) or form.subclass:
        raise UnwritableError("the array is not the value of one of the user's expressions")
    if maker.index not in module.seen.rows(node) or (maker.result and maker.result.subclass):
        raise UnwritableError("the array is made inside the call")
    draft, order = Draft(module, node), axis_order(form)
    letter = {tuple(sorted(order)): "C", tuple(sorted(order, reverse=True)): "F"}.get(order)
    back = ", ".join(str(order.index(axis)) for axis in range(len(order)))
    if isinstance(node, ast.Call) and letter and (text := _with_order(draft, maker, node, letter)):
        draft.replace(node, text)
    elif isinstance(node, ast.Call) and (text := _with_shape(draft, maker, node, order)):
        draft.replace(node, f"{text}.transpose({back})")
    else:
        permuted = f"np.ascontiguousarray(x.transpose{order}).transpose({back})"
        template = f"np.{_CONVERTERS[letter]}(x)" if letter else permuted
        draft.replace(node, draft.fill(template, {"x": node}))
        return draft, node, False
    return draft, node, True


def _with_order(draft: Draft, maker: Node, call: ast.Call, letter: str) -> str:
    """Return a call with its `order` set, or "" if it has no such parameter."""
    file = draft.module.file
    if maker.name in _CONVERTERS.values() and len(call.args) == 1 and not call.keywords:
        return draft.fill(f"np.{_CONVERTERS[letter]}(x)", {"x": call.args[0]})
    given = [keyword.value for keyword in call.keywords if keyword.arg == "order"]
    is_unpacked = any(keyword.arg is None for keyword in call.keywords)
    is_computed = given and not isinstance(given[0], ast.Constant)
    if maker.name not in _TAKE_ORDER:
        return ""
    if is_unpacked or is_computed or _has_positional_order(maker, call):
        raise UnwritableError("the program has its own way to choose the order")
    value = f"{file.quote}{letter}{file.quote}"
    if given:
        return _spliced(draft, call, file.start(given[0]), file.end(given[0]), value)
    text = file.text_of(call)[:-1].rstrip().removesuffix(",")
    separator = ", " if call.args or call.keywords else ""
    return "" if "#" in text else f"{text}{separator}order={value})"


def _with_shape(draft: Draft, maker: Node, call: ast.Call, order: tuple[int, ...]) -> str:
    """Return a creation with the lengths in its shape permuted, or "" if they cannot be."""
    shape = call.args[0] if call.args else None
    is_uniform = maker.name in _CREATORS and not maker.call.arrays and maker.name != "full"
    if not (is_uniform and isinstance(shape, ast.Tuple)) or _has_order(maker, call):
        return ""
    lengths = shape.elts
    if len(lengths) != len(order) or not all(
        is_path(n) or type(n) is ast.Constant for n in lengths
    ):
        return ""
    file = draft.module.file
    permuted = ", ".join(file.text_of(lengths[axis]) for axis in order)
    return _spliced(draft, call, file.start(shape), file.end(shape), f"({permuted})")


def _has_order(maker: Node, call: ast.Call) -> bool:
    return _has_positional_order(maker, call) or any(
        k.arg in ("order", None) for k in call.keywords
    )


def _has_positional_order(maker: Node, call: ast.Call) -> bool:
    names = [name for name in maker.call.names if name != "self"]
    is_starred = any(isinstance(argument, ast.Starred) for argument in call.args)
    return "order" in names and (is_starred or names.index("order") < len(call.args))


def _spliced(draft: Draft, call: ast.Call, start: int, end: int, text: str) -> str:
    file = draft.module.file
    return file.between(file.start(call), start) + text + file.between(end, file.end(call))


def _diff(costs: Costs, drafts: list[Draft]) -> str:
    diffs = []
    for module in dict.fromkeys(draft.module for draft in drafts):
        edits = [e for d in drafts if d.module is module for e in (*d.imports, *d.edits)]
        if overlap(edits, ()):
            raise UnwritableError("one maker is inside another")
        diffs.append(patch(module.file, edits, costs.data.directory))
    return "".join(diffs)
