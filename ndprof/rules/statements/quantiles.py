"""Several quantiles of one array, each from a call of its own."""

import ast
from collections import defaultdict
from collections.abc import Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.expressions.sizes import large
from ndprof.rules.naming import name_of
from ndprof.rules.patterns import Match, code
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.statements.subexpressions import Repeats, follows, is_unchanged, turn
from ndprof.source.draft import Draft
from ndprof.source.effects import is_pure
from ndprof.source.module import Module, remembered
from ndprof.source.temporaries import runs_first

_QUANTILE = code(
    "np.percentile(a, q, axis=axis)",
    "np.quantile(a, q, axis=axis)",
    axis="None",
).where(
    lambda match: (
        # `quantile` at the integer 0 or 1 gives an element as it is.
        type(match.literal("q")) in (float, int if match.names[0] == "percentile" else float)
        and match.is_array("a")
        and match.dtype("a") in ("<f8", "<i8")  # in a list, the levels would widen any other
        and is_pure(match.module, _call(match))
    )
)


def _find(site: Site) -> Iterator[list[Match]]:
    """Yield the calls of which a node is the first."""
    module, node = site
    if any(_QUANTILE(site)):
        yield from filter(None, [_groups_in(module, module.scopes.scope(node)).get(node)])


@remembered
def _groups_in(module: Module, scope: ast.AST) -> dict[ast.AST, list[Match]]:
    alike: defaultdict[tuple[object, ...], list[Match]] = defaultdict(list)
    calls = (each for each in ast.walk(scope) if isinstance(each, ast.Call))
    for call in sorted(calls, key=lambda each: turn(module, each)):
        for match in _QUANTILE(Site(module, call)) if module.scopes.scope(call) is scope else ():
            names = (name for name in ast.walk(call) if isinstance(name, ast.Name))
            texts = match.pattern, match.text("a"), match.text("axis")
            alike[*texts, *map(module.flow.definitions, names)].append(match)
    groups: dict[ast.AST, list[Match]] = {}
    for first, *rest in alike.values():
        later = [each for each in rest if follows(module, _call(first), _call(each))]
        if later and runs_first(module, first.node):
            groups[first.node] = [first, *later]
    return groups


def _call(match: Match) -> ast.expr:
    assert isinstance(match.node, ast.expr)
    return match.node


def _targets(found: list[Match]) -> list[str]:
    """Return the name that each call is assigned to, if those statements follow each other."""
    file = found[0].module.file
    statements = [file.statement(each.node) for each in found]
    block = file.block(statements[0])
    names = [
        statement.targets[0].id
        for each, statement in zip(found, statements, strict=True)
        if isinstance(statement, ast.Assign) and statement.value is each.node
        if len(statement.targets) == 1 and isinstance(statement.targets[0], ast.Name)
    ]
    are_neighbours = block[block.index(statements[0]) :][: len(found)] == statements
    return names if are_neighbours and len(names) == len(found) else []


def _at_once(found: list[Match]) -> Iterator[Rewrite]:
    first, file = found[0], found[0].module.file
    draft = Draft(first.module, file.statement(first.node))
    function, levels = first.names[0], [each.text("q") for each in found]
    axis = ", axis=along" if first.is_given("axis") else ""
    template = f"np.{function}(a, [{', '.join(levels)}]{axis})"
    call = draft.fill(template, {"a": first["a"], "along": first["axis"]})
    if names := _targets(found):
        statements = [file.statement(each.node) for each in found]
        draft.replace_statements(statements, f"{', '.join(names)} = {call}")
    else:
        percents = (float(level) * (100 if function == "quantile" else 1) for level in levels)
        names = [draft.fresh(f"{name_of(first['a'])}_p{percent:.0f}") for percent in percents]
        draft.insert_before(file.statement(first.node), f"{', '.join(names)} = {call}")
        for name, each in zip(names, found, strict=True):
            draft.replace(each.node, name)
    saving = 0.6 * (1 - 1 / len(found))
    yield Rewrite(draft, first.node, saving, [each.node for each in found])


_RANGE = "return np.percentile(a, 75) - np.percentile(a, 25)"

QUANTILES_AT_ONCE = SourceRule(
    name="quantiles-at-once",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="Each call of `percentile` or `quantile` copies and partitions the array again. "
    "One call can take all the levels.",
    example=example(_RANGE, a="array(n, m)"),
    pattern=_find,
    conditions=[
        where(
            "nothing in between can write to the array",
            lambda found: is_unchanged(Repeats(found[0].module, tuple(map(_call, found)))),
            example(
                "low = np.quantile(a, 0.1)\na[:] = 2\nreturn np.quantile(a, 0.9)", a="array(n)"
            ),
        )
    ],
    pays=lambda found: large("a")(found[0]) or found[0].module.seen.count(found[0].node) > 1,
    replacement=_at_once,
    more_examples=[
        example(
            "low = np.quantile(a, 0.1, 0)\nhigh = np.quantile(a, 0.9, 0)\nreturn high - low",
            a="array(n, m)",
        )
    ],
    traps=[
        example("return np.quantile(a, 0), np.quantile(a, 0.5)", a="array(n, dtype='i8')"),
    ],
)
