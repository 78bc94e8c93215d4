"""Gives each pass a copy of its own of an array that all passes fill anew and then use."""

import ast
from collections.abc import Sequence

from ndprof.rules.loops.nests.nest import (
    Assign,
    Loop,
    Nest,
    Statement,
    blocks_of,
    bound_by,
    bound_in,
    counters_of,
    expressions_of,
    is_users,
    names_in,
    nodes_in,
    rename,
    walk,
)
from ndprof.rules.loops.nests.surroundings import Surroundings, dimension
from ndprof.rules.loops.nests.syntax import filled, is_same, name

#: The lengths that an array must have for some statements to fill it.
_Lengths = list[ast.expr]


def privatise(nest: Nest) -> bool:
    """Change the nest, and say whether it had such an array. That ends as the last pass left it."""
    targets = (getattr(each, "target", None) for each in walk([nest.loop]))
    stored = (each.value for each in targets if isinstance(each, ast.Subscript))
    arrays = {each.id for each in stored if isinstance(each, ast.Name) and is_users(each.id)}
    found = False
    for array in sorted(arrays.difference(bound_in([nest.loop]))):
        block, forms = _block_of(nest.loop.body, array), Surroundings(nest).forms(array)
        users = [each for each in block if _mentions(each, array)]
        lengths = _filling(users, array, [])
        if lengths is None or not (forms and users[1:]):
            continue
        literals = (getattr(each, "value", None) for each in lengths)
        seen = getattr(forms[0], "shape", ())
        if any(isinstance(a, int) and a != b for a, b in zip(literals, seen, strict=False)):
            continue
        own = nest.fresh(array)
        rename(block, array, own)
        shared = name(array)
        made = ast.Call(
            name("numpy.empty"), [filled(f"_0.{e}", shared) for e in ("shape", "dtype")], []
        )
        nest.forms |= {shared: forms, made: forms}
        nest.origins[shared] = next(
            nest.origins[n] for n in nest.origins if getattr(n, "id", "") == own
        )
        nest.lengths += ((each, dimension(array, axis)) for axis, each in enumerate(lengths))
        block.append(Assign(filled("_0[:]", shared), name(own)))
        block.insert(block.index(users[0]), Assign(name(own), made))
        found = nest.has_copies = True
    return found


def _mentions(statement: Statement, array: str) -> bool:
    return any(getattr(node, "id", "") == array for node in nodes_in([statement]))


def _block_of(block: list[Statement], array: str) -> list[Statement]:
    """Return the innermost block in which an array is both filled and used."""
    first, *others = (each for each in block if _mentions(each, array))
    inner = [each for each in blocks_of(first) if any(_mentions(s, array) for s in each)]
    is_inside = not others and len(inner) == 1 and array not in names_in(*expressions_of(first))
    return _block_of(inner[0], array) if is_inside else block


def _filling(users: Sequence[Statement], array: str, loops: list[Loop]) -> _Lengths | None:
    """Return the lengths with which the first statements write all of an array and read none."""
    match users[0]:
        case Loop(start=ast.Constant(0), stop=ast.expr(), step=ast.Constant(1), running="") as loop:
            inner = [each for each in loop.body if _mentions(each, array)]
            return _filling(inner, array, [*loops, loop]) if inner else None
        case Assign(ast.Subscript(ast.Name(id=target), index) as place, value) if target == array:
            if array in names_in(index, value):
                return None
        case _:
            return None
    indices = getattr(index, "elts", [index])
    if not loops and isinstance(index, ast.Constant) and index.value is not ...:
        return _one_by_one(users, array)
    is_whole = all(ast.unparse(each) in (":", "...") for each in indices[len(loops) :])
    are_counters = len(indices) >= len(loops) and all(
        getattr(each, "id", "") in counters_of(loop) and _is_bound_once(each, loop)
        for each, loop in zip(indices, loops, strict=False)
    )
    # Until those loops end, only the element that a pass has just written is there to be read.
    nodes = list(nodes_in(loops[:1]))
    alike = [each for each in nodes if isinstance(each, ast.Subscript) and is_same(each, place)]
    is_alone = len(alike) == sum(getattr(each, "id", "") == array for each in nodes)
    is_innermost = not loops or set(alike) <= set(nodes_in(loops[-1:]))
    if is_whole and are_counters and is_alone and is_innermost:
        return [loop.stop for loop in loops if loop.stop]
    return None


def _is_bound_once(counter: ast.expr, loop: Loop) -> bool:
    return sum(bound_by(each) == ast.unparse(counter) for each in walk([loop])) == 1


def _one_by_one(users: Sequence[Statement], array: str) -> _Lengths | None:
    """Return the length of an array that is filled as `a[0] = x`, `a[1] = y` and so on."""
    count = 0
    for each in users:
        is_next = isinstance(each, Assign) and ast.unparse(each.target) == f"{array}[{count}]"
        if not is_next or array in names_in(getattr(each, "value", ast.Pass())):
            break
        count += 1
    return [ast.Constant(count)] if count else None
