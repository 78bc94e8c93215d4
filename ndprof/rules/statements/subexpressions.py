"""The same computation, written more than once in a block."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.naming import names_for
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.source.draft import Draft
from ndprof.source.effects import Effects, effects, effects_between, is_pure, leaves_alone
from ndprof.source.iterators import reads_no_iterator
from ndprof.source.module import Module, remembered
from ndprof.source.temporaries import runs_first
from ndprof.source.values import can_be_shared, computes, is_returned

OPS = (ast.BinOp, ast.Call, ast.Compare, ast.Subscript, ast.UnaryOp)
#: One variable stands for no more than this, which keeps the search of a long function linear.
_MOST_REPEATS = 16


@dataclass(frozen=True)
class Repeats:
    """Equal expressions whose names mean the same, in their order. The first always runs first."""

    module: Module
    nodes: tuple[ast.expr, ...]


def _find(site: Site) -> Iterator[Repeats]:
    """Yield the repeats of which a node is the second."""
    module, node = site
    scope = module.scopes.scope(node)
    if isinstance(node, OPS) and isinstance(scope, ast.FunctionDef | ast.Module):
        yield from filter(None, [_repeats_in(module, scope).get(node)])


@remembered
def _repeats_in(module: Module, scope: ast.AST) -> dict[ast.AST, Repeats]:
    alike: defaultdict[tuple[object, ...], list[ast.expr]] = defaultdict(list)
    for each in ast.walk(scope):
        if isinstance(each, OPS) and _is_computed_in(module, each, scope):
            names = (name for name in ast.walk(each) if isinstance(name, ast.Name))
            alike[ast.dump(each), *map(module.flow.definitions, names)].append(each)
    found: dict[ast.AST, Repeats] = {}
    covered: set[ast.AST] = set()
    for nodes in alike.values():
        nodes = sorted(set(nodes) - covered, key=lambda each: turn(module, each))
        while len(nodes) > 1 and computes(module, nodes[0]):
            first, *rest = nodes
            later = [each for each in rest[:_MOST_REPEATS] if follows(module, first, each)]
            if later and runs_first(module, first):
                covered.update(inner for each in later for inner in ast.walk(each))
                found[later[0]] = Repeats(module, (first, *later))
                rest = [each for each in rest if each not in later]
            nodes = rest
    return found


def _is_computed_in(module: Module, node: ast.expr, scope: ast.AST) -> bool:
    if not module.seen.is_active(node) or module.scopes.scope(node) is not scope:
        return False
    is_in_string = any(isinstance(outer, ast.JoinedStr) for outer in module.file.ancestors(node))
    return isinstance(getattr(node, "ctx", ast.Load()), ast.Load) and not is_in_string


def turn(module: Module, node: ast.expr) -> tuple[int, bool, int, int]:
    """Sort by when nodes run: the value of an assignment comes before its target."""
    statement = module.file.statement(node)
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    is_target = any(module.file.is_within(node, target) for target in targets)
    return statement.lineno, is_target, node.lineno, node.col_offset


def follows(module: Module, first: ast.expr, second: ast.expr) -> bool:
    """Whether the second is in the statement of the first, or in a later one of its block."""
    statement = module.file.statement(first)
    block = module.file.block(statement)
    if module.file.statement(second) is statement:
        return runs_first(module, second)
    return any(module.file.is_within(second, later) for later in block[block.index(statement) :])


def _change(found: Repeats, later: ast.expr) -> Effects:
    """Return what may happen from the first of the expressions to a later one."""
    module, first = found.module, found.nodes[0]
    steps = module.flow.step(first), module.flow.step(later)
    if steps[0] is steps[1]:
        return Effects()
    inside = [] if runs_first(module, later) else [steps[1]]
    return effects(module, steps[0], *inside) | effects_between(module, first, later)


def is_unchanged(found: Repeats) -> bool:
    value = effects(found.module, found.nodes[0])
    changes = (_change(found, later) for later in found.nodes[1:])
    return all(leaves_alone(found.module, change, value) == frozenset() for change in changes)


def is_only_read(found: Repeats) -> bool:
    module = found.module
    arrays = [node for node in found.nodes if not module.seen.is_number(node)]
    is_shareable = all(can_be_shared(module, node) for node in arrays)
    return is_shareable and sum(is_returned(module, node) for node in arrays) < 2


def _share(found: Repeats) -> Iterator[Rewrite]:
    module, (first, *later) = found.module, found.nodes
    statement = module.file.statement(first)
    draft = Draft(module, statement)
    name = _variable_of(found)
    if name is None:
        name = draft.fresh(*names_for(module, first))
        draft.insert_before(statement, draft.fill("name = value", {"name": name, "value": first}))
        draft.replace(first, name)
    for node in later:
        draft.replace(node, name)
    advice = (
        f"`{ast.unparse(first)}` is computed {len(found.nodes)} times from the same values. "
        "Compute it once."
    )
    affected = [inner for node in later for inner in ast.walk(node)]
    yield Rewrite(draft, later[0], saving=0.95, affected=affected, advice=advice)


def _variable_of(found: Repeats) -> str | None:
    """Return the name that the first is assigned to, if it still holds that at all the others."""
    module = found.module
    match module.file.parent(found.nodes[0]):
        case ast.Assign(targets=[ast.Name() as name]):
            variable = module.scopes.variable_of(name)
            reaching = (module.flow.reaching(variable, later) for later in found.nodes[1:])
            return name.id if all(bindings == {name} for bindings in reaching) else None
    return None


_PAIR = {"a": "array(n, m)", "b": "array(n, m)"}

COMMON_SUBEXPRESSION = SourceRule(
    name="common-subexpression",
    cause=PenaltyCause.REPEATED_OP,
    explanation="The same expression, or the same call of a function without side effects, is "
    "computed more than once from the same values. A variable can hold the first result.",
    example=example("return 3 * (a * b + 1) + (a * b + 1) ** 2", **_PAIR),
    pattern=_find,
    conditions=[
        where(
            "the expression has no side effects, and draws no random numbers",
            lambda found: (
                is_pure(found.module, found.nodes[0])
                and reads_no_iterator(found.module, found.nodes[0])
            ),
            example("x = 2 * np.random.rand(3)\nreturn x - 2 * np.random.rand(3)"),
        ),
        where(
            "nothing in between can write to what it reads",
            is_unchanged,
            example("first = a.sum()\na[:] = b\nreturn first, a.sum()", **_PAIR),
        ),
        where(
            "no result is changed or kept",
            is_only_read,
            example("c = a * b\nc += 1\nreturn c - a * b", **_PAIR),
        ),
    ],
    replacement=_share,
    more_examples=[
        example("a[a > 1] = np.sqrt(a[a > 1])\nreturn a", a="array(n, m)"),
        example("c = np.exp(a)\nif len(b) > 2:\n    return np.exp(a) * b\nreturn c.sum()", **_PAIR),
    ],
    traps=[
        example(
            "first = len(list(pairs(a)))\nreturn first, len([*pairs(a)])",
            "def pairs(a):\n    return zip(a * 2, a)",
            **_PAIR,
        ),
        example("return a * b, a * b", **_PAIR),
        example("c = a * b\na = a + 1\nreturn c + a * b", **_PAIR),
        example("c = a + b\nfor row in a:\n    row += (a + b)[0]\nreturn c", **_PAIR),
        example("a += a * b\nreturn a + a * b", **_PAIR),
        example(
            "first = np.sum(list(stream))\nreturn first, np.sum(list(stream))",
            stream="iter(array(n).tolist())",
        ),
        example(
            "first = list(itertools.product(a * 2))\nreturn first, [*itertools.product(a * 2)]",
            "import itertools",
            a="array(n)",
        ),
    ],
)
