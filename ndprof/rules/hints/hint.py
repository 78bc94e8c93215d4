"""What a hint consists of, and the parts from which its finder builds a `Saving`."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ndprof.graph.flow import Node
from ndprof.model.calls import Array
from ndprof.model.findings import PenaltyCause
from ndprof.replay.script import Script
from ndprof.replay.trial import Variant
from ndprof.rules.hints.costs import Costs
from ndprof.rules.rule import Example, Rule
from ndprof.rules.saving import Change, Saving

#: An estimate never claims more than this share of an op.
LARGEST_GUESS = 0.8
#: An array up to about this size stays in cache, where the order of access matters little.
CACHE_BYTES = 1_000_000

Finder = Callable[[Rule, Costs], Iterable[Saving]]


@dataclass(frozen=True, kw_only=True, eq=False)
class HintRule(Rule):
    example: Example
    finder: Finder


def hint(
    name: str, cause: PenaltyCause, explanation: str, example: Example
) -> Callable[[Finder], HintRule]:
    """Make a rule of the function that finds its savings."""
    return lambda finder: HintRule(
        name=name, cause=cause, explanation=explanation, example=example, finder=finder
    )


def timed(rule: Rule, site: Node, advice: str, *changes: Change, **details: Any) -> Saving:
    """Return a saving whose price replay will find. `details` are its further fields."""
    return Saving(rule, site, {}, advice, changes, **details)


def as_code(script: Script, code: str, guess: float = 0.0, passes: int = 1) -> Change:
    """Return the change for which `code` stands. It is only timed, and never shown."""
    return _change(script, Variant(code, passes=passes), guess)


def as_forms(node: Node, forms: Mapping[int, Array], guess: float = 0.0) -> Change:
    """Return the change in which some of an op's `Call.arrays` come in another form."""
    script = Script(node)
    named = {script.arrays()[position]: form for position, form in forms.items()}
    # A long list is described by its first item alone.
    arrays = {n: form for n, form in named.items() if isinstance(script.operands[n].form, Array)}
    return as_operands(script, arrays, guess)


def as_operands(script: Script, forms: Mapping[str, Array], guess: float = 0.0) -> Change:
    """Return the same for the operands of a script."""
    return _change(script, Variant(script.code, tuple(forms.items())), guess)


def _change(script: Script, variant: Variant, guess: float) -> Change:
    # An op whose shapes vary with the data has several rows.
    calls = max(node.count for node in script.nodes)
    nodes = [n for node in script.nodes for n in (node.siblings if node.count < calls else [node])]
    return Change(nodes, script.trial() if script.replayable else None, variant, guess)


def by_site(
    changed: Mapping[Node, Mapping[int, Array]], *, across_callers: bool = False
) -> Iterable[tuple[Node, Sequence[Node]]]:
    """Yield the costliest row of each op on each stack, with all the rows that it stands for."""
    sites: dict[Hashable, list[Node]] = {}
    for node in sorted(changed, key=lambda node: -node.steady_ns):
        place = node.flow.context.site(node.index) if across_callers else node.row.stack
        sites.setdefault((place, node.name, *changed[node]), []).append(node)
    return ((nodes[0], nodes) for nodes in sites.values())


def share_of_call(node: Node, nanoseconds: float) -> float:
    """Return the share of one call that an estimated gain amounts to."""
    return min(nanoseconds / max(node.call_ns, 1), LARGEST_GUESS)
