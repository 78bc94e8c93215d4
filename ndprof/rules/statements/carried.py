"""A value that one pass of a loop computes late, and the next pass computes again."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.naming import names_for
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.statements.repetition import Repetition
from ndprof.rules.statements.subexpressions import OPS, Repeats, is_only_read
from ndprof.source.draft import Draft
from ndprof.source.effects import effects, is_pure, leaves_alone
from ndprof.source.iterators import reads_no_iterator
from ndprof.source.temporaries import runs_first
from ndprof.source.values import computes


class Carried(NamedTuple):
    loop: Repetition
    #: Equal expressions that every pass reaches, in two statements of the loop's own block.
    early: ast.expr
    late: ast.expr


def _find(site: Site) -> Iterator[Carried]:
    module, node = site
    if not isinstance(node, ast.For | ast.While):
        return
    loop = Repetition(module, node)
    alike: dict[str, list[ast.expr]] = {}
    for each in loop.expressions():
        if isinstance(each, OPS) and module.seen.is_active(each):
            alike.setdefault(ast.dump(each), []).append(each)
    covered: set[ast.AST] = set()
    for early, *_, late in (nodes for nodes in alike.values() if nodes[1:]):
        if early in covered or module.file.statement(early) is module.file.statement(late):
            continue
        is_reached = loop.reaches_on_first_pass(early) and _ends_every_pass(loop, late)
        varies = is_reached and loop.leaves_alone(effects(module, early)) is None
        if varies and computes(module, early):
            found = Carried(loop, early, late)
            covered.update(ast.walk(early) if _is_unchanged(found) else ())
            yield found


def _ends_every_pass(loop: Repetition, node: ast.expr) -> bool:
    """Whether no pass goes on to the next without it."""
    statement = loop.module.file.statement(node)
    if statement not in loop.parts or not runs_first(loop.module, node):
        return False
    earlier = loop.parts[: loop.parts.index(statement)]
    return not any(isinstance(each, ast.Continue) for part in earlier for each in ast.walk(part))


def _is_unchanged(found: Carried) -> bool:
    loop, module = found.loop, found.loop.module
    early, late = (loop.parts.index(module.file.statement(e)) for e in (found.early, found.late))
    between = [*loop.parts[late:], *loop.parts[:early]]
    between += (each for each in ast.iter_child_nodes(loop.node) if isinstance(each, ast.expr))
    change = effects(module, *between)
    return leaves_alone(module, change, effects(module, found.early)) == frozenset()


def _own_variable(found: Carried) -> str | None:
    """Return the name that the late value is assigned to, if only the rest of the pass reads it."""
    module = found.loop.module
    match module.file.parent(found.late):
        case ast.Assign(targets=[ast.Name() as name]) as assignment:
            uses = module.flow.uses(name)
            is_sole = len(module.scopes.bindings(module.scopes.variable_of(name))) == 1
            rest = found.loop.parts[found.loop.parts.index(assignment) + 1 :]
            inside = (any(module.file.is_within(use, each) for each in rest) for use in uses or ())
            return name.id if is_sole and uses is not None and all(inside) else None
    return None


def _carry(found: Carried) -> Iterator[Rewrite]:
    loop, module = found.loop, found.loop.module
    draft = Draft(module, loop.statement)
    if (guard := loop.has_passes(draft)) is None:
        return
    variable = _own_variable(found)
    name = variable or draft.fresh(*names_for(module, found.late))
    loop.prepare(draft, name, found.early, guard)
    draft.replace(found.early, name)
    if not variable:
        line = draft.fill("name = value", {"name": name, "value": found.early})
        draft.insert_before(module.file.statement(found.late), line)
        draft.replace(found.late, name)
    inner = [each for each in ast.walk(found.early) if isinstance(each, ast.expr)]
    yield Rewrite(
        draft,
        max(inner, key=module.seen.own_nanoseconds),
        saving=0.9,
        affected=inner,
        advice=f"Each pass starts with `{ast.unparse(found.early)}`, which the pass before has "
        f"just computed on line {found.late.lineno}. Keep that result.",
    )


_STATE = {"x": "array(n) / 9", "steps": "m"}
_STEPS = """
total = 0.0
for step in range(steps):
    {first}
    before = np.sin({x})
    x = x + before / 2
    {middle}
    after = np.sin({x})
    total = total + (before + after).sum()
    {last}
return x, total
"""


def _steps(x: str = "x", first: str = "", middle: str = "", last: str = "") -> str:
    return _STEPS.format(x=x, first=first, middle=middle, last=last)


CARRY_TO_NEXT_PASS = SourceRule(
    name="carry-to-next-pass",
    cause=PenaltyCause.REPEATED_OP,
    explanation="Each pass of a loop starts by computing what the pass before has just computed, "
    "as the force in a Verlet step or the half step of a splitting method. A variable can carry "
    "that value over.",
    example=example(
        """
        for _ in range(steps):
            x = x + np.sin(x) / 2
            force = np.sin(x)
            v = v + force
        return x, v
        """,
        **_STATE,
        v="array(n)",
    ),
    pattern=_find,
    conditions=[
        where(
            "the expression has no side effects, and draws no random numbers",
            lambda found: (
                is_pure(found.loop.module, found.early)
                and reads_no_iterator(found.loop.module, found.early)
            ),
            example(_steps(x="x + np.random.rand()"), **_STATE),
        ),
        where(
            "nothing between the two can change what it reads",
            _is_unchanged,
            example(_steps(last="x = x / 2"), **_STATE),
            example(_steps(first="x[:1] = step"), **_STATE),
            example(_steps(x="x + step"), **_STATE),
        ),
        where(
            "no result is changed or kept",
            lambda found: is_only_read(Repeats(found.loop.module, (found.early, found.late))),
            example(_steps(last="after *= 2"), **_STATE),
        ),
    ],
    replacement=_carry,
    more_examples=[
        example(_steps(middle="if total > 9: break"), **_STATE),
        example(
            """
            t = 0
            while t < steps:
                x = np.cos(v) * x
                v = x * x
                x = np.cos(v) * x
                t += 1
            return x
            """,
            **_STATE,
            v="array(n)",
        ),
    ],
    traps=[
        example(_steps(middle="if step == 1: continue"), **_STATE),
        example("after = x\n" + _steps().replace("x, total", "after"), **_STATE),
        example(_steps().replace("range(steps)", "(x.fill(k) for k in range(steps))"), **_STATE),
        example(_steps(x="x + x.max()"), **_STATE),
    ],
)
