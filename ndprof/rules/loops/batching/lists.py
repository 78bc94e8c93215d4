"""Batches the items of a Python list of numbers or arrays, if they turn out to be alike."""

import ast
from dataclasses import replace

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
from ndprof.rules.loops.nests.nest import UnbatchableError, plain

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


def _are_alike(code: str, item: Value) -> str:
    """Arithmetic leaves no rows, so a number that only takes part in it may be either kind."""
    own, numpys = (
        PYTHON_TYPES[item.kind.replace("u", "i")],
        f"np.{item.dtype and item.dtype.type.__name__}",
    )
    if item.guesses and item.dtype in (INT, FLOAT):
        return f"set(map(type, {code})) in ({{{own}}}, {{{numpys}}})"
    return f"set(map(type, {code})) == {{{own if item.is_weak else numpys}}}"
