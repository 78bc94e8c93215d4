"""Runs rules over the code of a profile."""

import ast
import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from ndprof.graph.context import Context
from ndprof.model.findings import PenaltyCause
from ndprof.rules.candidate import Candidate
from ndprof.rules.ignoring import is_ignored_by_comment
from ndprof.rules.patterns import Pattern, outermost
from ndprof.rules.registry import source_rules
from ndprof.rules.rule import Rewrite, Rule, Site, SourceRule
from ndprof.source.draft import UnwritableError
from ndprof.source.module import Module, Project
from ndprof.source.rounding import raises_on_warnings
from ndprof.source.unrecorded import was_passed_by

#: No pattern looks through a longer chain of named temporaries.
_MOST_TEMPORARIES = 4


class Failures:
    """The rules that have raised an error. The others go on."""

    def __init__(self) -> None:
        self._errors: dict[str, str] = {}

    @contextlib.contextmanager
    def guard(self, rule: Rule) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._errors[rule.name] = type(error).__name__

    @property
    def notes(self) -> list[str]:
        return [
            f"The rule {name} failed with {error}, so its findings may be missing."
            for name, error in self._errors.items()
        ]


def candidates(
    project: Project,
    rules: Sequence[SourceRule[Any]],
    *,
    least_ns: float = 0,
    libraries: bool = False,
    dependencies: Collection[str] = (),
    guard: Callable[[Rule], AbstractContextManager[object]] = contextlib.nullcontext,
) -> Iterator[Candidate]:
    """Yield what the rules propose for the code under which `least_ns` or more was spent.

    With `libraries`, that is the code of installed packages and not the user's. `dependencies` are
    the packages that a patch may add to the program. `guard` surrounds each use of a rule.
    """
    rules = [rule for rule in rules if rule.dependency in ("", *dependencies)]
    suited: dict[object, list[SourceRule[Any]]] = {}
    for module in project.modules(least_ns, libraries=libraries):
        for node in _costly_nodes(module, least_ns):
            if (kind := outermost(module, node)) not in suited:
                suited[kind] = [rule for rule in rules if _may_fit(rule, kind)]
            for rule in suited[kind]:
                proposed: list[Candidate] = []
                with guard(rule):
                    proposed += _proposals(rule, Site(module, node))
                for candidate in proposed:
                    if not is_ignored_by_comment(candidate):
                        yield candidate


def idiom_rows(context: Context) -> set[int]:
    """Return the ops that a rule for a slow idiom matches, whatever they took."""
    rules = [rule for rule in source_rules() if rule.cause is PenaltyCause.SLOW_IDIOM]
    found = candidates(Project(context), rules)
    return {row for each in found if each.cause is PenaltyCause.SLOW_IDIOM for row in each.rows}


def _may_fit(rule: SourceRule[Any], kind: object) -> bool:
    return not isinstance(rule.pattern, Pattern) or kind in rule.pattern.by_outermost


def _proposals(rule: SourceRule[Any], site: Site) -> Iterator[Candidate]:
    # An expression can be nested more deeply than a rule can follow.
    with contextlib.suppress(RecursionError):
        for found in rule.pattern(site):
            if rule.pays(found) and all(condition.holds(found) for condition in rule.conditions):
                with contextlib.suppress(UnwritableError):
                    for rewrite in rule.replacement(found):
                        yield Candidate(rule, _with_assumptions(rewrite))


def _with_assumptions(rewrite: Rewrite) -> Rewrite:
    """Add what any rule would take for granted at this place."""
    module, facts = rewrite.draft.module, [rewrite.assumption]
    if not rewrite.draft.edits:
        return rewrite
    if raises_on_warnings(module):  # new code may warn of less than the old
        facts.append("no floating-point error arises here for the program to raise")
    if was_passed_by(module, rewrite.site):
        facts.append("the calls that made no array op here pass no list or number for an array")
    return rewrite._replace(assumption=", and ".join(filter(None, facts)))


def _costly_nodes(module: Module, least_ns: float) -> Iterator[ast.AST]:
    """Yield the active nodes, without the statements that are too cheap to matter.

    So the work is bounded however long the file is. A cheap statement that reads a costly
    temporary stays, since a pattern that starts there may cover both.
    """
    skipped: set[ast.AST | None] = set()
    near: dict[ast.stmt, int] = {}
    for node in module.seen.active:
        if module.file.parent(node) in skipped:
            skipped.add(node)
            continue
        if least_ns and isinstance(node, ast.stmt):
            is_costly = module.seen.nanoseconds(node) >= least_ns
            if not (steps := _MOST_TEMPORARIES if is_costly else near.get(node, 0)):
                skipped.add(node)
                continue
            near |= dict.fromkeys(_readers(module, node), steps - 1)
        if isinstance(node, ast.expr | ast.stmt):
            yield node


def _readers(module: Module, statement: ast.stmt) -> list[ast.stmt]:
    match statement:
        case ast.Assign(targets=[ast.Name() as name]):
            uses = module.flow.uses(name) or []
            return [module.file.statement(use) for use in uses] if len(uses) == 1 else []
    return []
