"""Batches the items of a Python list of numbers or arrays, if they turn out to be alike."""

import ast
from collections.abc import Sequence
from dataclasses import replace

from ndprof.model.calls import Array
from ndprof.rules.loops.batching import outside
from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.bounds import LONGEST, Bounds
from ndprof.rules.loops.batching.indexing import locate
from ndprof.rules.loops.batching.values import (
    FLOAT,
    INT,
    PYTHON_TYPES,
    Extent,
    Place,
    Span,
    Value,
)
from ndprof.rules.loops.nests.nest import UnbatchableError, is_users, nodes_in, plain
from ndprof.rules.loops.nests.syntax import is_same, root_of
from ndprof.source.definitions import is_list, sources
from ndprof.source.effects import is_path

#: To check a number and put it into an array costs about so many additions, and an array.
_NUMBER, _ARRAY = 70, 500


def require_list(batch: Batch, node: ast.expr) -> None:
    """Let the batch run only on a list or a tuple, unless the source shows that it is one."""
    known, code = batch.surroundings, ast.unparse(node)
    if not known.is_sequence(node):
        if not known.may_be_sequence(node):
            raise UnbatchableError(f"{batch.nest.quote(node)} was not seen to be an array")
        batch.demand(f"type({code}) in (list, tuple)", is_first=True)


def items(batch: Batch, node: ast.Subscript, index: Value) -> Value:
    """Return the item of each pass. Arrays among them are copies."""
    code, text = ast.unparse(node.value), batch.nest.quote(node)
    require_list(batch, node.value)
    item = outside.or_guess(batch, f"{code}[0]", batch.surroundings.item_forms(node))
    if item.dtype is None or not index.is_integer or batch.is_speculative:
        raise UnbatchableError(f"{text} was not seen to be a number or an array")
    if item.guesses and batch.surroundings.is_only_compared(node):  # it may well be a string
        raise UnbatchableError(f"{text} was not seen to be a number or an array")
    batch.require_passes()
    batch.objects.add(code)
    shape = tuple(Extent(f"{code}[0].shape[{n}]", e.size, True) for n, e in enumerate(item.shape))
    array = Value(code, item.dtype, (Extent(f"len({code})", 1, True), *shape))
    located = locate(batch, Place(array, (index, *[Span()] * item.rank)), text)
    batch.views = [view for view in batch.views if view[0] != code]
    if item.shape:
        if located.gathered:
            raise UnbatchableError(f"it picks arrays from the list `{plain(code)}`")
        batch.holders.add(code)
        batch.has_copies = True
        batch.demand(f"set(map(type, {code})) == {{np.ndarray}}")
        batch.demand(f"len({{(each.shape, each.dtype) for each in {code}}}) == 1")
    else:
        batch.demand(_are_alike(code, item))
        if item.is_weak and item.kind == "i":
            batch.demand(f"max(map(abs, {code})) < 2**31")
            item = replace(item, bounds=Bounds(-LONGEST, LONGEST))
    part = f"[{located.subscript}]" if located.subscript else ""
    made = f"np.array({code}){part}" if located.gathered else f"np.array({code}{part})"
    value = item.recoded(made, axes=located.axes, shape=shape, is_shared=True)
    batch.spend(made, value.axes, (), _ARRAY if shape else _NUMBER)
    return batch.count(replace(value, is_volatile=index.is_volatile))


def indices_of(target: ast.Subscript) -> list[ast.expr]:
    outer = indices_of(target.value) if isinstance(target.value, ast.Subscript) else []
    return [*outer, target.slice]


def is_in_a_list(batch: Batch, target: ast.expr) -> bool:
    """Whether a target is an item of a list, or of a list's list, by the source."""
    depth = len(indices_of(target)) if isinstance(target, ast.Subscript) else 0
    root = root_of(target)
    if depth not in (1, 2) or root not in batch.nest.origins or not is_users(ast.unparse(root)):
        return False
    is_array = any(isinstance(each, Array) for each in batch.surroundings.forms(ast.unparse(root)))
    made = [] if is_array else sources(*batch.nest.origins[root])
    rows = [getattr(each, "elt", None) if depth > 1 else each for each in made]
    return is_path(root) and bool(rows) and all(each and is_list(each) for each in rows)


def store(batch: Batch, target: ast.Subscript, indices: Sequence[Value], value: Value) -> None:
    """Give a run of items new values, in a list that the nest does nothing else with."""
    root = root_of(target)
    code, refusal = ast.unparse(root), f"it assigns to {batch.nest.quote(target)}"
    mentions = sum(
        isinstance(n, ast.expr) and is_same(n, root) for n in nodes_in([batch.nest.loop])
    )
    moving = [each for each in indices if each.axes]
    is_plain = (
        all(each.is_integer for each in indices) and value.dtype is not None and not value.shape
    )
    if mentions > 1 or not is_plain or [each.axes for each in moving] != [(a,) for a in batch.axes]:
        raise UnbatchableError(refusal)
    if not (indices[-1].axes and all(level.is_batched for level in batch.levels)):
        raise UnbatchableError(refusal)
    batch.require_passes()
    batch.lists.add(code)
    parts = []
    for index in indices:
        array = Value(code, INT, (Extent("", 1),))
        located = locate(batch, Place(array, (index,)), refusal, writes=True)
        if located.gathered or located.parts[0].count(":") > 1:
            raise UnbatchableError(refusal)
        parts.append(located.parts[0])
    value = batch.spread(batch.exposed(value), batch.axes)
    listed = f"({value.code}).tolist()" if value.is_weak else f"({value.code})"
    if moving[1:]:
        row, values = batch.nest.fresh("row"), batch.nest.fresh("values")
        header = f"for {row}, {values} in zip({code}[{parts[0]}], {listed}):"
        batch.emit_block(header, [f"{row}[{parts[1]}] = {values}"])
    else:
        batch.emit(f"{code}[{']['.join(parts)}] = {listed}")
    batch.spend(listed, batch.axes, (), _NUMBER, allocates=True)


def _are_alike(code: str, item: Value) -> str:
    """Arithmetic leaves no rows, so a number that only takes part in it may be either kind."""
    own, numpys = (
        PYTHON_TYPES[item.kind],
        f"np.{item.dtype and item.dtype.type.__name__}",
    )
    if item.guesses and item.dtype in (INT, FLOAT):
        return f"set(map(type, {code})) in ({{{own}}}, {{{numpys}}})"
    return f"set(map(type, {code})) == {{{own if item.is_weak else numpys}}}"
