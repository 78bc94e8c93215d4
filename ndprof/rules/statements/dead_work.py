"""Results that are computed and then not read, or read only on a branch."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.rule import Condition, Rewrite, Site, SourceRule, example
from ndprof.source.draft import Draft
from ndprof.source.effects import effects, effects_between, is_pure, leaves_alone
from ndprof.source.failures import may_fail
from ndprof.source.iterators import reads_no_iterator
from ndprof.source.module import Module, remembered
from ndprof.source.values import computes, runs


class Store(NamedTuple):
    module: Module
    statement: ast.Assign
    target: ast.expr

    @property
    def uses(self) -> list[ast.Name] | None:
        return self.module.flow.uses(self.target) if isinstance(self.target, ast.Name) else None

    @property
    def assumption(self) -> str:
        text = ast.unparse(self.statement.value)
        is_check = may_fail(self.module, self.statement.value)
        return f"`{text}` is not there to raise an error on bad values" if is_check else ""


def _stores(site: Site) -> Iterator[Store]:
    module, node = site
    if isinstance(node, ast.Assign) and len(node.targets) == 1 and computes(module, node.value):
        yield Store(module, node, node.targets[0])


def _is_unread(store: Store) -> bool:
    if not isinstance(store.target, ast.Attribute):
        return store.uses == []
    # A library reads the attributes of its own objects, as NumPy does `z.imag`.
    name, project = store.target.attr, store.module.project
    is_own = ast.unparse(store.target.value) == "self"
    return is_own and not project.defines(name) and not project.mentions(name)


def _is_by_product(store: Store) -> bool:
    """A script's results, and work that is being timed, are what the program is for."""
    module = store.module
    frame = module.scopes.frame(store.statement)
    if not isinstance(frame, ast.FunctionDef) or _reads_a_clock(module, frame):
        return False
    is_last = store.statement is frame.body[-1]
    is_named = not ast.unparse(store.target).startswith("_")
    return is_named and (runs(module, store.statement) > 1 or not is_last) and not _is_all(store)


def _is_all(store: Store) -> bool:
    seen = store.module.seen
    return len(seen.rows_in(store.statement)) == len(seen.context.ops)


@remembered
def _reads_a_clock(module: Module, function: ast.FunctionDef) -> bool:
    calls = (node for node in ast.walk(function) if isinstance(node, ast.Call))
    return any((module.scopes.qualified(call.func) or "").startswith("time") for call in calls)


def _drop(store: Store) -> Iterator[Rewrite]:
    draft = Draft(store.module, store.statement)
    draft.delete(store.statement)
    target = ast.unparse(store.target)
    facts = [f"no other code reads `{target}`"] if isinstance(store.target, ast.Attribute) else []
    yield Rewrite(
        draft,
        store.statement.value,
        saving=1.0,
        advice=f"Nothing reads `{target}` after this assignment, so the statement can go.",
        assumption=", and ".join(filter(None, [*facts, store.assumption])),
    )


_HAS_NO_EFFECTS: Condition[Store] = where(
    "the expression has no side effects, and draws no random numbers",
    lambda store: (
        is_pure(store.module, store.statement.value)
        and reads_no_iterator(store.module, store.statement.value)
    ),
    example("noise = np.random.rand(3) * 2\nreturn a.sum()", a="array(n)"),
    example(
        "noise = np.random.rand(3) * 2\nif len(a) > 4:\n    return noise\nreturn a", a="array(n)"
    ),
)

DEAD_STORE = SourceRule(
    name="dead-store",
    cause=PenaltyCause.UNUSED_RESULT,
    explanation="A value is assigned, and no code reads it before it is assigned again or its "
    "function ends. The statement can go.",
    example=example("residual = a @ a - a\nreturn a.sum()", a="array(n, n)"),
    pattern=_stores,
    conditions=[
        _HAS_NO_EFFECTS,
        where(
            "no branch reads the variable or the attribute",
            _is_unread,
            example("b = a * 2\nif len(a) < 2:\n    return b\nreturn a.sum()", a="array(n)"),
        ),
    ],
    pays=_is_by_product,
    replacement=_drop,
    more_examples=[example("b = a * 2\nb = a + 1\nreturn b", a="array(n)")],
    traps=[
        example("b = a**a\nreturn a.sum()", a="array(n, dtype='i8')"),
        example(
            "b = np.array([x for x in it]) * 2\nreturn list(it), a.sum()",
            a="array(n)",
            it="iter([1.0])",
        ),
        example("z = a.astype(complex)\nz.imag = a * 2\nreturn z", a="array(n)"),
        example("b = a * 2\nreturn locals()['b']", a="array(n)"),
        example("b = a * 2\nreturn (lambda: b)()", a="array(n)"),
        example("b = np.linalg.inv(a)\nreturn a.sum()", a="invertible(n)"),
        example("b = np.asarray_chkfinite(a) * 2\nreturn a.sum()", a="array(n)"),
        example("b = a.astype(float)\nreturn a[:1]", a="np.array(['1', '2' if n > 1 else '?'])"),
        example(
            "least = a.sum() / 9\nreturn pd.DataFrame({'a': a}).query('a > @least').to_numpy()",
            "import pandas as pd",
            a="array(n)",
        ),
    ],
)


def _branch(store: Store) -> list[ast.stmt] | None:
    """Return the block of a later `if` that holds every read of the value."""
    file, uses = store.module.file, store.uses
    if not uses or any(store.module.flow.definitions(use) != {store.target} for use in uses):
        return None
    block = file.block(store.statement)
    for later in block[block.index(store.statement) + 1 :]:
        for branch in (later.body, later.orelse) if isinstance(later, ast.If) else ():
            if all(any(file.is_within(use, each) for each in branch) for use in uses):
                return branch
    return None


def _branches(site: Site) -> Iterator[Store]:
    return (store for store in _stores(site) if _branch(store))


def _share_skipped(store: Store) -> float:
    module, branch = store.module, _branch(store) or []
    taken = min(filter(None, (runs(module, statement) for statement in branch)), default=0)
    return 1 - taken / max(runs(module, store.statement), taken, 1)


def _keeps_its_inputs(store: Store) -> bool:
    module, branch = store.module, _branch(store) or []
    change = effects_between(module, store.statement, branch[0])
    return leaves_alone(module, change, effects(module, store.statement.value)) == frozenset()


def _sink(store: Store) -> Iterator[Rewrite]:
    draft = Draft(store.module, store.statement)
    line = draft.fill("name = value", {"name": store.target, "value": store.statement.value})
    draft.move(store.statement, (_branch(store) or [])[0], line)
    advice = f"Only one branch reads `{ast.unparse(store.target)}`. Compute it there."
    yield Rewrite(
        draft,
        store.statement.value,
        _share_skipped(store),
        advice=advice,
        assumption=store.assumption,
    )


COMPUTE_WHEN_NEEDED = SourceRule(
    name="compute-when-needed",
    cause=PenaltyCause.UNUSED_RESULT,
    explanation="A value is always computed, but only a branch that is seldom taken reads it. "
    "The assignment can move into that branch.",
    example=example(
        """
        residual = a @ a - a
        report = {"total": a.sum()}
        if len(a) < 3:
            report["residual"] = np.abs(residual).sum()
        return report
        """,
        a="array(n, n)",
    ),
    pattern=_branches,
    conditions=[
        _HAS_NO_EFFECTS,
        where(
            "nothing before the branch can write to what it reads",
            _keeps_its_inputs,
            example("b = a * 2\na += 1\nif len(a) < 3:\n    return b\nreturn a", a="array(n)"),
        ),
    ],
    pays=lambda store: _share_skipped(store) >= 0.5,
    replacement=_sink,
)
