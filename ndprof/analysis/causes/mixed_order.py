"""Operands, the output included, disagree on the fastest axis."""

import itertools
from collections.abc import Iterator

from msgspec.structs import replace

from ndprof.analysis.fixes import relayout
from ndprof.analysis.fixes.fix import Fix, guess_per_element
from ndprof.analysis.fixes.script import Script
from ndprof.graph.flow import Node
from ndprof.model.calls import Array, Call, Value
from ndprof.ops.access import Access
from ndprof.ops.forms import axis_order
from ndprof.ops.layout import disagree_on_order
from ndprof.ops.table import FACTS

CONVERSION = {name for name, facts in FACTS.items() if facts.converts}


def holds(access: Access) -> bool:
    in_step = access.in_step or _lined_up(access.call)
    return len(in_step) > 1 and disagree_on_order(in_step)


def _terms(call: Call) -> list[str]:
    """Return the subscripts of the operands of an `einsum`, if they all have the same axes."""
    first = call.arguments[0] if call.op.name == "einsum" and call.arguments else None
    if not (isinstance(first, Value) and isinstance(first.value, str)):
        return []
    terms = first.value.replace(" ", "").partition("->")[0].split(",")
    fits = [len(term) for term in terms] == [len(array.shape) for array in call.arrays]
    is_alike = all(sorted(term) == sorted(set(terms[0])) for term in terms)
    return terms if fits and is_alike else []


def _lined_up(call: Call) -> list[Array]:
    """Return the operands of such an `einsum`, with their axes in the order of the first."""
    terms = _terms(call)
    return [
        replace(
            array,
            shape=tuple(array.shape[term.index(letter)] for letter in terms[0]),
            strides=tuple(array.strides[term.index(letter)] for letter in terms[0]),
        )
        for term, array in zip(terms, call.arrays, strict=False)
    ]


def fixes(node: Node) -> Iterator[Fix]:
    why = "The operands lie in different orders, so one of them is walked across its rows."
    if node.access.in_step and holds(node.access):
        widest = max(node.access.in_step, key=lambda array: (len(array.shape), array.size))
        guess = guess_per_element(node, widest.size * (widest.nbytes > relayout.CACHE_BYTES), 4)
        whole = [array for array in node.access.in_step if len(array.shape) == len(widest.shape)]
        # A program that asks for a conversion most likely cannot get the data in that order.
        appeal = 0.4 if node.name in CONVERSION else 1
        for order in dict.fromkeys(map(axis_order, whole)):
            for fix in relayout.reordered(node, order, why, guess):
                yield fix._replace(appeal=fix.appeal * appeal)
        if len(relayout.arrays_of(Script(node))) < 2:
            yield from relayout.in_blocks(node)
            yield from relayout.padded(node)
    elif holds(node.access):
        terms = _terms(node.call)
        names = Script(node).arrays()
        for own, other in itertools.permutations(range(len(terms)), 2):
            if names[own] == names[other]:
                continue
            letters = (terms[other][axis] for axis in axis_order(node.call.arrays[other]))
            yield from relayout.reordered(node, list(map(terms[own].index, letters)), why, 0, own)
    elif node.has(holds):
        yield from relayout.every_order(node, why)
