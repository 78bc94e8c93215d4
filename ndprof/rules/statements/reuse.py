"""Work arrays that a loop makes anew on each pass."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.patterns import operation
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.statements.repetition import Repetition
from ndprof.source.aliases import holders
from ndprof.source.draft import Draft
from ndprof.source.effects import Effects, effects, may_rebind
from ndprof.source.module import Module
from ndprof.source.scopes import Variable
from ndprof.source.switches import is_at_hand, is_switched
from ndprof.source.values import runs

_FILLS = {
    "zeros": "0",
    "zeros_like": "0",
    "ones": "1",
    "ones_like": "1",
    "empty": "",
    "empty_like": "",
}
#: From this size the allocator may give a block back to the system, and fault it in again.
_LEAST_BYTES = 128 * 1024
_FEWEST_PASSES = 4


class Allocation(NamedTuple):
    loop: Repetition
    statement: ast.Assign
    name: ast.Name
    fill: str


def _allocations(site: Site) -> Iterator[Allocation]:
    module, node = site
    loop = Repetition.at(module, node) if isinstance(node, ast.For | ast.While) else None
    for statement in loop.parts if loop else ():
        match statement:
            case ast.Assign(targets=[ast.Name() as name], value=value) if loop:
                found = operation(module, value)
                arrays = module.seen.arrays(value)
                is_numeric = arrays and all(each.dtype[1] in "biufc" for each in arrays)
                if found and found.name in _FILLS and is_numeric:
                    yield Allocation(loop, statement, name, _FILLS[found.name])


def _has_one_shape(found: Allocation) -> bool:
    module, change = found.loop.module, found.loop.change
    call = found.statement.value
    value = effects(module, call)
    own = {each for each in change.binds if _bindings(found, each)}  # these are judged below
    if may_rebind(module, replace(change, binds=change.binds - own), value):
        return False
    made = operation(module, call)
    models = made.positional[:1] if made and made.name.endswith("_like") else ()
    settings = {
        each
        for each in value.inputs
        if not (each.expression in models and module.seen.arrays(each.expression))
    }
    if found.loop.leaves_alone(Effects(inputs=settings)) != frozenset() or _may_reshape(found.loop):
        return False
    # `a += b` binds `a` again, but to an array of the same shape.
    bindings = [b for variable in change.binds & value.reads for b in _bindings(found, variable)]
    updates = [module.file.parent(binding) for binding in bindings]
    is_same = all(isinstance(each, ast.AugAssign) and module.seen.rows(each) for each in updates)
    reads_values = any(_reads_values(module, node) for node in ast.walk(call) if node is not call)
    return value.is_pure and is_same and not reads_values


def _may_reshape(loop: Repetition) -> bool:
    """Whether it may change in place what an array is, and not only what it holds."""
    nodes = (node for _, node in loop.module.with_helpers(loop.node))
    is_called = any(getattr(node, "attr", "") in ("resize", "setflags") for node in nodes)
    return is_called or not loop.change.stores.isdisjoint({"dtype", "shape", "writeable"})


def _reads_values(module: Module, node: ast.AST) -> bool:
    """Whether a part of a shape depends on more than numbers and the shapes of arrays."""
    if isinstance(node, ast.Call):
        is_length = module.scopes.qualified(node.func) == "builtins.len"
        return not (is_length and module.seen.arrays(node.args[0]))
    return isinstance(node, ast.Subscript) and getattr(node.value, "attr", "") != "shape"


def _bindings(found: Allocation, variable: Variable) -> list[ast.AST]:
    module = found.loop.module
    return [
        b for b in module.scopes.bindings(variable) if module.file.is_within(b, found.loop.node)
    ]


def _lives_one_pass(found: Allocation) -> bool:
    """Whether the array has one name, which the loop reads only after it has made the array."""
    module, name = found.loop.module, found.name
    variable = module.scopes.variable_of(name)
    onward = holders(module, found.statement.value)
    if onward is None or module.flow.is_live_after(found.loop.statement, name.id):
        return False
    others = [binding for binding in _bindings(found, variable) if binding is not name]
    reads = [r for r in module.scopes.reads(variable) if module.file.is_within(r, found.loop.node)]
    return (
        all(isinstance(module.file.parent(binding), ast.AugAssign) for binding in others)
        and all(each.id == name.id for each in onward if isinstance(each, ast.Name))
        and all(read.lineno > name.lineno for read in reads)
    )


def _is_always_valid(found: Allocation) -> bool:
    """Whether the array can be made even where the loop would not, as a copy of a shape can."""
    module, loop, value = found.loop.module, found.loop, found.statement.value
    made = operation(module, value)
    assert made is not None
    is_shape = any(getattr(each, "attr", "") == "shape" for each in made.positional[:1])
    is_set = is_at_hand(module, value, loop.statement) and not is_switched(module, value, loop.node)
    return is_set and (is_shape or made.name.endswith("_like"))


def _allocate_once(found: Allocation) -> Iterator[Rewrite]:
    loop, value, name = found.loop, found.statement.value, found.name.id
    draft = Draft(loop.module, loop.node)
    guard = loop.has_passes(draft) if loop.reaches_on_first_pass(value) else None
    guard = "" if _is_always_valid(found) else guard
    refill = f"{name}.fill({found.fill})" if found.fill else ""
    if guard is None:
        draft.insert_before(loop.statement, f"{name} = None")
        first = draft.fill("if name is None:\n    name = value", {"name": name, "value": value})
        draft.replace(found.statement, f"{first}\n{refill}".strip())
    else:
        loop.prepare(draft, name, value, guard)
        draft.replace(found.statement, refill) if refill else draft.delete(found.statement)
    yield Rewrite(draft, value, saving=0.5, affected=[value])


_ROWS = {"rows": "array(n, m)"}

REUSE_BUFFER = SourceRule(
    name="reuse-buffer",
    cause=PenaltyCause.TEMPORARIES,
    explanation="A loop makes a large work array on each pass, and the system maps its pages again "
    "each time. One array that is made before the loop and refilled does the same.",
    example=example(
        """
        total = 0.0
        for row in rows:
            work = np.zeros(rows.shape)
            work[::2] += row
            total += work.sum()
        return total
        """,
        **_ROWS,
    ),
    pattern=_allocations,
    conditions=[
        where(
            "the loop does not change its shape",
            _has_one_shape,
            example(
                "m = 1\nfor _ in rows:\n    work = np.ones(m)\n    m += len(work)\nreturn m",
                **_ROWS,
            ),
        ),
        where(
            "nothing refers to the array after its pass of the loop",
            _lives_one_pass,
            example(
                """
                kept = []
                for row in rows:
                    work = np.zeros(3)
                    work += row.sum()
                    kept.append(work)
                return kept
                """,
                **_ROWS,
            ),
        ),
    ],
    pays=lambda found: (
        runs(found.loop.module, found.statement) >= _FEWEST_PASSES * found.loop.entries
        and any(
            a.nbytes >= _LEAST_BYTES for a in found.loop.module.seen.arrays(found.statement.value)
        )
    ),
    replacement=_allocate_once,
    more_examples=[
        example(
            """
            for x in rows:
                if size < 0:
                    continue
                work = np.ones(size)
                x += work.sum()
            """,
            **_ROWS,
            size="n - 4",
        ),
        example(
            """
            for x in rows:
                if prior is None:
                    break
                work = np.ones(prior.shape)
                x += work.sum()
            """,
            **_ROWS,
            prior="array(3) if n == 5 else None",
        ),
        example(
            "for x in rows[2:]:\n    work = np.ones(rows.shape[0] - 2)\n    x += work.sum()",
            **_ROWS,
        ),
    ],
    traps=[
        example(
            """
            shape, total = np.array([2, 3]), 0
            for _ in rows:
                work = np.ones(shape)
                total += len(work)
                shape += 1
            return total
            """,
            **_ROWS,
        ),
        example(
            """
            waiting = queue.Queue()
            for x in rows:
                frame = np.zeros(len(x))
                frame += x
                waiting.put(frame)
            return list(waiting.queue)
            """,
            "import queue",
            **_ROWS,
        ),
        *(
            example(
                f"""
                shape, total = [2, 3], 0
                for _ in rows:
                    work = np.ones(shape)
                    total += len(work)
                    {change}
                return total
                """,
                **_ROWS,
            )
            for change in ("shape[0] += 1", "work.shape = (6,)", "work.resize(9, refcheck=False)")
        ),
        example(
            """
            size, total = 1, 0
            def grow():
                nonlocal size
                size += 1
            for _ in rows:
                work = np.ones(size)
                total += work.sum()
                [grow][0]()
            return total
            """,
            **_ROWS,
        ),
        example(
            "if len(rows):\n    b = rows[0]\nfor x in rows:\n    c = np.ones_like(b)\n    x += c",
            **_ROWS,
        ),
    ],
)
