"""Replacements that are written as Python, over the names of a pattern.

`AS_WRITTEN` stands for the code that was matched, on which a guard can fall back.
"""

import ast
import copy
import itertools
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ndprof.model.calls import Effect
from ndprof.ops.forms import span
from ndprof.rules.naming import names_for
from ndprof.rules.patterns import MODULES, Match
from ndprof.rules.rule import Benchmark, Rewrite
from ndprof.source.draft import Draft, Filling, UnwritableError
from ndprof.source.effects import effects, is_path, is_pure, leaves_alone
from ndprof.source.implicit import implicit_functions
from ndprof.source.module import Module
from ndprof.source.scopes import Comprehension
from ndprof.source.temporaries import runs_first

_ALIASES = {module: alias for alias, module in MODULES.items()}


def written_as(*templates: str, **details: Any) -> Callable[[Match], Iterator[Rewrite]]:
    """Return the replacement that offers each template. `details` are as for `rewritten`."""
    return lambda match: variants(match, templates, **details)


def written_by(table: Mapping[str, str], **details: Any) -> Callable[[Match], Iterator[Rewrite]]:
    """Return the replacement that has a template for each text of its pattern."""
    return lambda match: variants(match, [table[match.pattern]], **details)


def calling(match: Match, helper: str, arguments: str, **details: Any) -> Rewrite:
    """Return the rewrite that defines a function, and calls it in the place of a match."""
    name = name_of(helper)
    return rewritten(match, f"{name}({arguments})", helper=helper, variant=name[1:], **details)


def name_of(helper: str) -> str:
    return helper.partition("(")[0].split()[-1]


def variants(match: Match, templates: Sequence[str], **details: Any) -> Iterator[Rewrite]:
    """Yield the rewrite for each of the templates that can be written at the match."""
    for number, template in enumerate(templates, 1):
        try:
            yield rewritten(
                match, template, variant=f"form {number}" if templates[1:] else "", **details
            )
        except UnwritableError:
            continue


def guarded(template: str, *tests: str) -> str:
    """Return an expression that holds where the tests do, and is the old code elsewhere."""
    test = " and ".join(filter(None, tests))
    return f"{template} if {test} else AS_WRITTEN" if test else template


def rewritten(match: Match, template: str, *, helper: str = "", **details: Any) -> Rewrite:
    """Return the rewrite that puts a template in the place of a match.

    For an expression, the template's last line is its value and earlier lines go above the
    statement. The template's own variables get fresh names. `helper` is a function that it
    calls, which goes below the imports; patches share it, so one name must always have one body.
    `details` are as for `hinted`.
    """
    template = _minding_windows(match, template)
    rewrite = hinted(match, template, helper=helper, **details)
    draft, module = rewrite.draft, match.module
    template = _expanded(match, template)
    tree = ast.parse(template)
    node = match.node
    if isinstance(node, ast.expr) and not isinstance(tree.body[-1], ast.Expr):
        node = module.file.statement(node)
        if not isinstance(node, ast.Expr) or node.value is not match.node:
            raise UnwritableError("a statement cannot stand for a value")
    if isinstance(node, ast.AugAssign) and _is_intercepted(module, node.target):
        raise UnwritableError("the update runs a setter")
    fillings: dict[str, Filling] = {name: _filling(match, name) for name in match.bindings}
    if helper:
        draft.define(name_of(helper), helper)
    for target in _names_in(tree):
        if isinstance(target.ctx, ast.Store) and target.id not in fillings:
            fillings[target.id] = draft.fresh(target.id)

    lines = []
    needed = _needing_a_variable(match, tree)
    can_precede = runs_first(module, node) and module.file.has_own_lines(
        module.file.statement(node)
    )
    for name in needed:
        if any(isinstance(part, ast.Slice) for part in getattr(match[name], "elts", [match[name]])):
            raise UnwritableError("a slice cannot be given a name")
        variable = draft.fresh(*names_for(module, match[name]))
        if can_precede:
            lines.append(draft.fill("new = old", {"new": variable, "old": match[name]}))
        else:
            template = _assigning_inline(match, template, name)
            fillings[f"{name}_value"] = match[name]
        fillings[name] = variable
    split = ast.parse(template).body[-1].lineno - 1 if isinstance(node, ast.expr) else 0
    steps, value = template.split("\n")[:split], "\n".join(template.split("\n")[split:])
    lines += [draft.fill("\n".join(steps), fillings)] if steps else []
    if lines and not can_precede:
        raise UnwritableError("no statement can stand before the expression")
    if lines:
        draft.insert_before(module.file.statement(node), "\n".join(lines))
    draft.replace(node, draft.fill(value, fillings))
    for assignment in match.absorbed:
        draft.delete(assignment)
    return rewrite


def _minding_windows(match: Match, template: str) -> str:
    """A sliding window can be far larger than its memory, and many functions copy an operand."""
    names = (name for name in match.bindings if match.is_array(name))
    windows = [name for name in names if any(span(a) < a.nbytes for a in match.arrays(name))]
    body = ast.parse(textwrap.dedent(template).strip()).body
    if not (windows and isinstance(match.node, ast.expr) and [*map(type, body)] == [ast.Expr]):
        return template
    fast, is_guarded, test = template.removesuffix(" else AS_WRITTEN").rpartition(" if ")
    sizes = [f"{name}.nbytes < 2**26" for name in windows]
    if is_guarded and template.endswith(" else AS_WRITTEN"):
        return guarded(fast, *sizes, f"({test})")
    return guarded(f"({template.strip()})", *sizes)


def _is_intercepted(module: Module, target: ast.expr) -> bool:
    is_property = module.project.is_property(getattr(target, "attr", ""))
    return is_property or bool(implicit_functions(module, target))


def hinted(
    match: Match, template: str, *, saving: float, helper: str = "", **details: Any
) -> Rewrite:
    """Return a rewrite that changes nothing, and is priced as if the template were written.

    `details` are further fields of the `Rewrite`. In `advice` and `assumption`, `{x}` is the
    user's text for the pattern's `x`.
    """
    module = match.module
    site = max(match.ops, key=module.seen.own_nanoseconds, default=match.node)
    assert isinstance(site, ast.expr | ast.stmt)
    texts = {name: match.text(name) for name in match.bindings}
    fields: dict[str, Any] = {"affected": match.ops, **details}
    fields |= {key: fields[key].format_map(texts) for key in {"advice", "assumption"} & {*fields}}
    if template and "benchmark" not in fields:
        new = "\n".join([textwrap.dedent(helper), _expanded(match, template)]).strip()
        fields["benchmark"] = _benchmark(match, new)
    return Rewrite(Draft(module, match.node), site, saving, **fields)


def as_written(match: Match) -> str:
    """Return the matched code as a template, in the user's own spelling of each op."""
    bound = {node: name for name, node in match.bindings.items()}
    repeated = {ast.dump(node): name for node, name in bound.items() if not _constant(match, name)}
    flow = match.module.flow

    def translated(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(translated, node))
        if not isinstance(node, ast.AST):
            return node
        if isinstance(node, ast.Name):
            for assignment in match.absorbed:
                if node not in bound and flow.definitions(node) == {assignment.targets[0]}:
                    return translated(assignment.value)
        if isinstance(node, ast.expr) and (name := bound.get(node) or repeated.get(ast.dump(node))):
            constant = _constant(match, name)
            return ast.parse(constant, mode="eval").body if constant else ast.Name(name)
        if isinstance(node, ast.expr) and (spelling := _spelling(match, node)):
            return ast.Name(spelling)
        twin = copy.copy(node)
        for field, value in ast.iter_fields(node):
            setattr(twin, field, translated(value))
        return twin

    return ast.unparse(translated(match.node))


def _without_settled_tests(match: Match, template: str) -> str:
    """Drop each test of a guard that literals make true, as `k > 0` where `k` is 3."""
    fast, is_guarded, test = template.removesuffix(" else AS_WRITTEN").rpartition(" if ")
    if not (is_guarded and template.endswith(" else AS_WRITTEN")):
        return template
    numbers = {n: v for n in match.bindings if isinstance(v := match.literal(n), int | float)}

    def is_settled(node: ast.expr) -> bool:
        is_known = all(each.id in numbers for each in _names_in(node))
        return is_known and bool(eval(ast.unparse(node), numbers.copy()))

    def shortened(node: ast.expr) -> ast.expr:
        """Drop the first link of `0 <= 1 <= n`."""
        if isinstance(node, ast.Compare) and node.ops[1:]:
            middle, *rest = node.comparators
            if is_settled(ast.Compare(node.left, node.ops[:1], [middle])):
                return ast.Compare(middle, node.ops[1:], rest)
        return node

    tree = ast.parse(test, mode="eval").body
    parts = tree.values if isinstance(tree, ast.BoolOp) and type(tree.op) is ast.And else [tree]
    return guarded(fast, *(ast.unparse(shortened(part)) for part in parts if not is_settled(part)))


def _expanded(match: Match, template: str) -> str:
    template = _without_settled_tests(match, textwrap.dedent(template).strip())
    return (
        template.replace("AS_WRITTEN", as_written(match)) if "AS_WRITTEN" in template else template
    )


def _spelling(match: Match, node: ast.expr) -> str:
    """Return what a template calls a built-in, or something of a module that templates know."""
    module, _, rest = (match.module.scopes.qualified(node) or "").partition(".")
    if module == "builtins":
        return rest
    return f"{_ALIASES[module]}.{rest}" if rest and module in _ALIASES else ""


def _constant(match: Match, name: str) -> str:
    """Return a template's text for a name that is a literal, or such as `np.float32`."""
    is_literal = match.literal(name) is not NotImplemented
    return match.text(name) if is_literal else _spelling(match, match[name])


def _filling(match: Match, name: str) -> Filling:
    node = match[name]
    return node if match.is_given(name) else ast.unparse(node)


def _names_in(tree: ast.AST) -> list[ast.Name]:
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    return sorted(names, key=lambda node: (node.lineno, node.col_offset))


def _assigning_inline(match: Match, template: str, name: str) -> str:
    """Return the template with `(name := name_value)` where it first evaluates that name."""
    file = match.module.file
    around = [match.node, *file.ancestors(match.node)]
    is_forbidden = isinstance(match.module.scopes.frame(match.node), ast.ClassDef) or any(
        isinstance(outer, ast.comprehension) and inner is outer.iter
        for inner, outer in itertools.pairwise(around)
    )
    first = ast.parse(template).body[-1]
    always: ast.AST = getattr(first, "value", first)
    always = always.test if isinstance(always, ast.IfExp) else always
    always = always.values[0] if isinstance(always, ast.BoolOp) else always
    use = next((each for each in _names_in(always) if each.id == name), None)
    is_plain = "\n" not in template and " for " not in template and isinstance(first, ast.Expr)
    if use is None or is_forbidden or not is_plain or not is_pure(match.module, match[name]):
        raise UnwritableError("the value cannot be given a name here")
    before, after = template[: use.col_offset], template[use.end_col_offset :]
    if before.endswith("(") and after.startswith(")"):
        return f"{before}{name} := {name}_value{after}"
    return f"{before}({name} := {name}_value){after}"


def _needing_a_variable(match: Match, template: ast.Module) -> list[str]:
    """Return the pattern's names whose code the template would run too often, or out of turn."""
    loops = [n for n in ast.walk(template) if isinstance(n, ast.For | ast.ListComp | ast.While)]
    uses = Counter(each.id for root in (template, *loops) for each in _names_in(root))
    varying = sorted(
        (name for name in match.bindings if not _constant(match, name)),
        key=lambda name: (match[name].lineno, match[name].col_offset),
    )
    costly = [name for name in varying if not _is_cheap(match, match[name])]
    if any(not is_pure(match.module, match[name]) for name in costly):
        if match.absorbed:
            raise UnwritableError("a temporary would be computed after code that has effects")
        if any(_changes_an_earlier_op(match, match[name]) for name in costly):
            raise UnwritableError("an op would run after code that changes its operands")
        if loops or [each.id for each in _names_in(template) if each.id in varying] != varying:
            return [name for name in varying if not isinstance(match[name], ast.Name)]
    return [name for name in costly if uses[name] > 1]


def _changes_an_earlier_op(match: Match, operand: ast.expr) -> bool:
    module, file = match.module, match.module.file
    ops = (op for op in match.ops if isinstance(op, ast.expr))
    earlier = effects(module, *(op for op in ops if file.end(op) <= file.start(operand)))
    return leaves_alone(module, effects(module, operand), earlier) != frozenset()


def _is_cheap(match: Match, node: ast.expr) -> bool:
    """Whether code can be written twice: it is short, and makes a view or a number at most."""
    if isinstance(getattr(node, "ctx", None), ast.Store) or is_path(node):
        return not any(
            match.module.project.is_property(getattr(n, "attr", "")) for n in ast.walk(node)
        )
    seen, scopes = match.module.seen, match.module.scopes
    for each in ast.walk(node):
        is_call = isinstance(each, ast.Call) and scopes.qualified(each.func) != "builtins.len"
        if is_call or isinstance(each, ast.NamedExpr | Comprehension) or seen.library_calls(each):
            return False
    calls = (call for each in ast.walk(node) for call in seen.calls(each))
    return all(call.effect is not Effect.COMPUTE for call in calls)


def _benchmark(match: Match, new: str) -> Benchmark:
    old = as_written(match)
    if any(type(ast.parse(code).body[-1]) is not ast.Expr for code in (old, new)):
        old, new = f"{old}\npass", f"{new}\npass"  # neither has a value to compare
    used = {each.id for each in _names_in(ast.parse(f"{old}\n{new}"))} & match.bindings.keys()
    constants = {name: _constant(match, name) for name in sorted(used)}
    settings = "".join(f"{name} = {text}\n" for name, text in constants.items() if text)
    operands = {name: match[name] for name, text in constants.items() if not text}
    return Benchmark(settings + old, settings + new, operands)
