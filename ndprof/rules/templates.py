"""Replacements that are written as Python, over the names of a pattern."""

import ast
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ndprof.model.calls import Effect
from ndprof.rules.patterns import Match
from ndprof.rules.rule import Benchmark, Rewrite
from ndprof.source.draft import Draft, Filling, UnwritableError
from ndprof.source.effects import is_path, is_pure
from ndprof.source.temporaries import runs_first


def written_as(*templates: str, **details: Any) -> Callable[[Match], Iterator[Rewrite]]:
    """Return the replacement that offers each template. `details` are as for `rewritten`."""
    return lambda match: (rewritten(match, template, **details) for template in templates)


def rewritten(
    match: Match, template: str, *, saving: float, assumption: str = "", **details: Any
) -> Rewrite:
    """Return the rewrite that puts a template in the place of a match.

    For an expression, the template's last line is its value and earlier lines go above the
    statement. The template's own variables get fresh names. In `assumption`, `{x}` is the user's
    text for the pattern's `x`. `details` are further fields of the `Rewrite`.
    """
    module, node = match.module, match.node
    template = textwrap.dedent(template).strip()
    tree = ast.parse(template)
    draft = Draft(module, node)
    names = [each for each in ast.walk(tree) if isinstance(each, ast.Name)]
    fillings: dict[str, Filling] = {name: _filling(match, name) for name in match.bindings}
    for target in names:
        if isinstance(target.ctx, ast.Store) and target.id not in fillings:
            fillings[target.id] = draft.fresh(target.id)

    lines = []
    for name in _needing_a_variable(match, tree):
        fillings[name] = variable = draft.fresh(name if len(name) > 1 else "values", "operand")
        lines.append(draft.fill("new = old", {"new": variable, "old": match[name]}))
    split = tree.body[-1].lineno - 1 if isinstance(node, ast.expr) else 0
    steps, value = template.split("\n")[:split], "\n".join(template.split("\n")[split:])
    lines += [draft.fill("\n".join(steps), fillings)] if steps else []
    if lines and not runs_first(module, node):
        raise UnwritableError("no statement can stand before the expression")
    if lines:
        draft.insert_before(module.file.statement(node), "\n".join(lines))
    draft.replace(node, draft.fill(value, fillings))
    for assignment in match.absorbed:
        draft.delete(assignment)

    seen = module.seen
    site = max(match.ops, key=lambda op: seen.own_nanoseconds(op), default=node)
    texts = {name: match.text(name) for name in match.bindings}
    defaults: dict[str, Any] = {"affected": match.ops, "benchmark": _benchmark(match, template)}
    assert isinstance(site, ast.expr | ast.stmt)
    return Rewrite(
        draft, site, saving, assumption=assumption.format_map(texts), **(defaults | details)
    )


def _filling(match: Match, name: str) -> Filling:
    """A keyword that was left out has no text in the user's file."""
    node = match[name]
    return node if match.module.file.parent(node) else ast.unparse(node)


def _needing_a_variable(match: Match, template: ast.Module) -> list[str]:
    """Return the pattern's names whose code the template would run too often, or out of turn."""
    loops = [n for n in ast.walk(template) if isinstance(n, ast.For | ast.ListComp | ast.While)]
    uses = Counter(
        each.id for root in (template, *loops) for each in ast.walk(root) if type(each) is ast.Name
    )
    places = {name: (node.lineno, node.col_offset) for name, node in match.bindings.items()}
    ordered = sorted(places, key=places.__getitem__)
    impure = [
        name
        for name in ordered
        if not _is_cheap(match, match[name]) and not is_pure(match.module, match[name])
    ]
    if impure and match.absorbed:
        raise UnwritableError("a temporary would be computed after code that has effects")
    varying = [name for name in ordered if not isinstance(match[name], ast.Constant)]
    if impure and (len(varying) > 1 or uses[impure[0]] != 1):
        written = [
            n.id
            for n in sorted(
                (n for n in ast.walk(template) if type(n) is ast.Name and n.id in varying),
                key=lambda n: (n.lineno, n.col_offset),
            )
        ]
        if written != varying or loops:
            return [name for name in varying if not isinstance(match[name], ast.Name)]
    return [name for name in ordered if uses[name] > 1 and not _is_cheap(match, match[name])]


def _is_cheap(match: Match, node: ast.expr) -> bool:
    """Whether code can be written twice: it is short, and makes a view or a number at most."""
    if isinstance(getattr(node, "ctx", None), ast.Store) or is_path(node):
        return not any(
            match.module.project.is_property(getattr(n, "attr", "")) for n in ast.walk(node)
        )
    seen = match.module.seen
    if any(
        isinstance(each, ast.Call | ast.NamedExpr) or seen.library_calls(each)
        for each in ast.walk(node)
    ):
        return False
    calls = (call for each in ast.walk(node) for call in seen.calls(each))
    return all(call.effect is not Effect.COMPUTE for call in calls)


def _benchmark(match: Match, template: str) -> Benchmark:
    literals = {n: match.text(n) for n in match.bindings if match.literal(n) is not NotImplemented}
    operands: Mapping[str, ast.expr] = {
        name: node for name, node in match.bindings.items() if name not in literals
    }
    settings = "".join(f"{name} = {text}\n" for name, text in literals.items())
    return Benchmark(settings + match.pattern, settings + template, operands)
