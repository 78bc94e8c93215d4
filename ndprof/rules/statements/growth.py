"""Arrays that a loop extends, copying all that came before on each pass."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.patterns import operation
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.statements.repetition import Repetition
from ndprof.source.aliases import origins
from ndprof.source.control_flow import may_swallow
from ndprof.source.definitions import may_be_list
from ndprof.source.draft import Draft, Filling
from ndprof.source.effects import Access, Effects, effects, is_path
from ndprof.source.module import Module
from ndprof.source.switches import is_at_hand, may_jump
from ndprof.source.values import is_dead_after, is_new_array, runs

_JOINS = frozenset({"concatenate", "hstack", "vstack"})


class Growth(NamedTuple):
    loop: Repetition
    statement: ast.Assign
    call: ast.Call
    array: ast.Name
    piece: ast.expr
    #: The template that joins a list called `pieces` as the call would have.
    join: str


def _find(site: Site) -> Iterator[Growth]:
    module, node = site
    match node:
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call() as call):
            parts = _parts(module, call)
        case _:
            return
    if parts is None or not isinstance(array := parts[0], ast.Name) or array.id != name:
        return
    inner = next(
        filter(None, (Repetition.at(module, n) for n in module.file.ancestors(node))), None
    )
    if inner is None or module.scopes.frame(inner.node) is not module.scopes.frame(node):
        return
    found = Growth(inner, node, call, array, *parts[1:])
    while found.loop.outer:
        wider = found._replace(loop=found.loop.outer)
        if not (_is_only_grown(wider) and _keeps_its_start(wider) and _has_a_start(wider)):
            break
        found = wider
    yield from [found] if _has_a_start(found) else ()


def _has_a_start(found: Growth) -> bool:
    return is_at_hand(found.loop.module, found.array, found.loop.statement)


def _parts(module: Module, call: ast.Call) -> tuple[ast.expr, ast.expr, str] | None:
    found = operation(module, call)
    if not found or not module.seen.rows(call) or not found.keywords.keys() <= {"axis"}:
        return None
    axis = found.keywords.get("axis")
    if axis is not None and not isinstance(getattr(axis, "operand", axis), ast.Constant):
        return None
    setting = f", axis={ast.unparse(axis)}" if axis else ""
    match found.name, found.positional:
        case "append", (array, piece):
            return array, piece, f"np.concatenate(pieces{setting or ', axis=None'})"
        case name, (ast.List(elts=[array, piece]) | ast.Tuple(elts=[array, piece]),):
            is_join = name in _JOINS and not isinstance(piece, ast.Starred)
            return (array, piece, f"np.{name}(pieces{setting})") if is_join else None
    return None


def _is_only_grown(found: Growth) -> bool:
    module, loop = found.loop.module, found.loop.node
    scopes, variable = module.scopes, module.scopes.variable_of(found.array)
    mentions = [*scopes.reads(variable), *scopes.bindings(variable)]
    inside = {node for node in mentions if module.file.is_within(node, loop)}
    is_caught = any(
        isinstance(outer, ast.Try | ast.TryStar)
        or (isinstance(outer, ast.With | ast.AsyncWith) and may_swallow(outer))
        for outer in module.file.ancestors(found.statement)
    )
    is_left = is_caught or any(map(may_jump, getattr(loop, "orelse", ())))
    is_seen = scopes.is_read_elsewhere(variable) or scopes.is_bound_elsewhere(variable)
    return inside == {found.array, *found.statement.targets} and not (is_left or is_seen)


def _keeps_its_start(found: Growth) -> bool:
    """The old code copied the first array at once, and the new holds it until the loop ends."""
    module, loop = found.loop.module, found.loop
    bindings = module.flow.definitions(found.array) - {*found.statement.targets}
    values = [getattr(module.file.parent(each), "value", None) for each in bindings]
    start = {Access(module, value or found.array) for value in values}
    return loop.leaves_alone(Effects(inputs=start)) == frozenset()


def _has_one_form(found: Growth) -> bool:
    """Joining all at once promotes, and joining nothing reshapes, otherwise than step by step."""
    seen = found.loop.module.seen
    grown, result = seen.type(found.array), seen.type(found.call)
    return grown is not None and grown.is_array and grown == result


def _collect(found: Growth) -> Iterator[Rewrite]:
    module, loop = found.loop.module, found.loop
    draft = Draft(module, loop.node)
    pieces = draft.fresh(f"{found.array.id}_pieces")
    fillings: dict[str, Filling] = {"array": found.array, "piece": found.piece, "pieces": pieces}
    # The old code copied each piece, so one that may change later is copied still.
    is_stable = module.seen.is_number(found.piece) or is_new_array(module, found.piece)
    is_kept = is_stable or (_is_never_written(found) and not _may_hold_more(found))
    piece = "piece" if is_kept else "np.array(piece)"
    join = f"array = {found.join}"
    # With no pass, it stays itself.
    if may_be_list(module, found.array) or not is_dead_after(module, found.array, found.statement):
        join = f"if len(pieces) > 1:\n    {join}"
    draft.insert_before(loop.statement, draft.fill("pieces = [array]", fillings))
    draft.replace(found.statement, draft.fill(f"pieces.append({piece})", fillings))
    draft.insert_after(loop.statement, draft.fill(join, fillings))
    calls = runs(module, found.call) / loop.entries
    yield Rewrite(draft, found.call, saving=max(0.97 - 4 / calls, 0), affected=[found.call])


def _may_hold_more(found: Growth) -> bool:
    """Whether a piece may be a view of an array that its pass made, and would keep that alive."""
    module, piece = found.loop.module, found.piece
    made = [each.node for each in origins(module, piece) if each.node]
    bindings = module.flow.definitions(piece) if isinstance(piece, ast.Name) else ()
    whole = {getattr(module.file.parent(each), "value", None) for each in bindings}
    return any(module.file.is_within(each, found.loop.node) for each in set(made) - whole)


def _is_never_written(found: Growth) -> bool:
    change = found.loop.change
    is_plain = is_path(found.piece) or isinstance(found.piece, ast.Subscript)
    header = effects(found.loop.module, found.loop.iterable or found.piece)
    # A generator may hand out one buffer again and again.
    is_listed = found.loop.has_passes(Draft(found.loop.module, found.loop.node)) is not None
    return is_plain and is_listed and header.is_pure and not (change.mutates or change.unknown)


_ROWS = {"rows": "array(n, m)"}

GROWING_ARRAY = SourceRule(
    name="growing-array",
    cause=PenaltyCause.GROWING_ARRAY,
    explanation="Appending to an array copies all of it, so a loop that appends takes quadratic "
    "time. Collect the pieces in a list, and join them once.",
    example=example(
        """
        stream = np.empty(0)
        for chunk in rows:
            stream = np.append(stream, chunk)
        return stream
        """,
        **_ROWS,
    ),
    pattern=_find,
    conditions=[
        where(
            "nothing else reads the array before the loop ends",
            _is_only_grown,
            example(
                "a = np.ones(1)\nfor x in rows:\n    a = np.append(a, x * a.sum())\nreturn a",
                **_ROWS,
            ),
        ),
        where(
            "the loop cannot write to the array that it starts from",
            _keeps_its_start,
            example(
                "a = rows[:1]\nfor x in rows:\n    a = np.vstack([a, x])\n    rows += 1\nreturn a",
                **_ROWS,
            ),
        ),
        where(
            "the array keeps its dtype and its number of axes",
            _has_one_form,
            example(
                "a = np.ones(rows.shape[1])\nfor x in rows:\n    a = np.vstack([a, x])\nreturn a",
                **_ROWS,
            ),
        ),
    ],
    pays=lambda found: runs(found.loop.module, found.call) >= 8 * found.loop.entries,
    replacement=_collect,
    more_examples=[
        example(
            """
            table = np.empty((0, rows.shape[1]))
            work = np.zeros(rows.shape[1])
            for row in rows:
                for sign in (1, -1):
                    work += sign * row + 1
                    table = np.vstack((table, work))
            return table
            """,
            **_ROWS,
        )
    ],
    traps=[
        example(
            """
            a = np.ones(1)
            with contextlib.suppress(ValueError):
                for x in rows:
                    a = np.append(a, x)
                    int(x[0])
            return a
            """,
            "import contextlib",
            **_ROWS,
        ),
        example(
            """
            a = np.ones(1)
            for _ in range(2):
                a = a[:1]
                for x in rows:
                    a = np.append(a, x)
                else:
                    break
            return a
            """,
            **_ROWS,
        ),
        example(
            "a = rows[0] if len(rows) else []\nfor x in rows:\n    a = np.append(a, x)\nreturn a",
            **_ROWS,
        ),
        example("for x in rows:\n    a = np.append(a, x)\na += 1", **_ROWS, a="array(3)"),
    ],
)
