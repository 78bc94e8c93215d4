"""Writes the text of a file with a probe before each region, and each probe's plan."""

import ast
import copy
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ndprof.fixing.proposals import Proposal
from ndprof.fixing.trials.records import BREAKS, CONTINUES, GOES_ON, Plan, Version
from ndprof.fixing.trials.regions import Region, region_of
from ndprof.rules.candidate import Candidate
from ndprof.source.module import Module
from ndprof.source.scopes import Function, bound_name

Code = Sequence[ast.stmt] | Sequence[ast.expr]


class Contender(NamedTuple):
    proposal: Proposal
    code: Code


@dataclass
class Station:
    """A region, and the proposals that are tried there."""

    region: Region
    contenders: list[Contender] = field(default_factory=list)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """The expressions that any of them needs to share no memory."""
        rewrites = (each.proposal.candidate.rewrite for each in self.contenders)
        return sorted({pair for rewrite in rewrites for pair in rewrite.disjoint})

    def plan(self) -> Plan:
        region = self.region
        bound = (name for each in self.contenders for name in _bound_names(each.code))
        live = region.live(sorted(region.names.union(bound)))
        return Plan(
            versions=tuple(map(self._version, self.contenders)),
            can_repeat=not region.obstacle,
            is_guarded=region.is_guarded,
            live=tuple(live),
            shared=tuple(filter(region.is_shared, live)),
            converted=tuple(filter(region.is_for_numpy, live)),
            held=tuple(region.held),
            free=() if region.is_guarded else tuple(region.free),
            parameters=() if region.is_guarded else tuple(region.parameters),
        )

    def _version(self, contender: Contender) -> Version:
        candidate = contender.proposal.candidate
        rewrite = candidate.rewrite
        names = (n.id for node in contender.code for n in ast.walk(node) if isinstance(n, ast.Name))
        # Other variables than the old code read stand for values that were computed before.
        reuses = self.region.has_variables(set(names) - self.region.names)
        dropped = _stored_attributes(self.region.nodes) - _stored_attributes(contender.code)
        return Version(
            preamble=_preamble(candidate),
            disjoint=tuple(map(self.pairs.index, rewrite.disjoint)),
            is_general=not (rewrite.assumption or reuses),
            assumes=bool(rewrite.assumption),
            dropped=tuple(dropped) if rewrite.assumption else (),
            reorders=getattr(candidate.rule, "reorders", False),
            compiles=bool(contender.proposal.dependency),
        )


def _preamble(candidate: Candidate) -> str:
    """A helper that is to be compiled comes along as it was, without the probes in it."""
    text = "\n".join(edit.text for edit in candidate.rewrite.draft.imports)
    functions = (each for each in candidate.module.file.tree.body if isinstance(each, Function))
    helpers = (each for each in functions if f"register_jitable({each.name})" in text)
    return "\n".join([*map(ast.unparse, helpers), text])


def stations_for(proposals: Iterable[Proposal]) -> list[Station]:
    """Group proposals by region. One that has no region is left out."""
    stations: dict[Region, Station] = {}
    for proposal in proposals:
        draft = proposal.candidate.rewrite.draft
        if region := region_of(proposal.candidate):
            try:
                contender = Contender(proposal, region.rewritten(draft.edits))
            except SyntaxError:
                continue
            stations.setdefault(region, Station(region)).contenders.append(contender)
    return list(stations.values())


def instrumented(stations: Sequence[Station], folder: str) -> dict[str, bytes]:
    """Return the text of each file that has a station, by its real path."""
    by_path: defaultdict[str, dict[int, Station]] = defaultdict(dict)
    for number, station in enumerate(stations):
        by_path[station.contenders[0].proposal.path][number] = station
    return {path: _file_with(numbered, folder).encode() for path, numbered in by_path.items()}


def _file_with(stations: dict[int, Station], folder: str) -> str:
    module = next(iter(stations.values())).region.module
    tree = copy.deepcopy(module.file.tree)
    twins = dict(zip(ast.walk(module.file.tree), ast.walk(tree), strict=True))
    probes = defaultdict(list)
    for number, station in stations.items():
        probes[twins[station.region.nodes[0]]].append(_probe(_name(number), station))

    class Inserter(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST | list[ast.AST]:
            self.generic_visit(node)
            if node not in probes:
                return node
            if isinstance(node, ast.expr):
                return ast.BoolOp(ast.Or(), [*probes[node], node])
            return [*probes[node], node]

    Inserter().visit(tree)
    loader = '__import__("importlib").import_module("ndprof.fixing.trials.probe").probe'
    loading = "\n".join(f"{_name(number)} = {loader}({folder!r}, {number})" for number in stations)
    first = sum(getattr(each, "module", "") == "__future__" for each in tree.body)
    first += ast.get_docstring(tree) is not None
    tree.body[first:first] = ast.parse(loading).body
    return ast.unparse(tree)


def _name(number: int) -> str:
    return f"__ndprof_{number}__"


def _probe(name: str, station: Station) -> Any:
    region = station.region
    pairs = "".join(f", lambda: ({first}, {second})" for first, second in station.pairs)
    is_due = f"{name}.is_due(lambda: [{', '.join(region.inputs)}]{pairs})"
    versions = [region.nodes, *(each.code for each in station.contenders)]
    if region.obstacle:
        text = is_due
    elif region.is_expression:
        is_test = getattr(region.module.file.parent(region.nodes[0]), "test", None) in region.nodes
        lambdas = (f"lambda: {'not ' if is_test else ''}({ast.unparse(v[0])})" for v in versions)
        text = f"{is_due} and {name}.compare({', '.join(lambdas)})"
    else:
        names = [f"__ndprof_version_{number}__" for number in range(len(versions))]
        functions = (_function(region, *each) for each in zip(names, versions, strict=True))
        body = "\n".join([*functions, f"{name}.compare({', '.join(names)})"])
        text = f"if {is_due}:\n{textwrap.indent(body, '    ')}"
    return ast.parse(text, mode="eval").body if region.is_expression else ast.parse(text).body[0]


def _function(region: Region, name: str, code: Code) -> str:
    """Return a function that runs statements on the variables around it, and tells how they end."""
    module, first = region.module, region.nodes[0]
    function = ast.parse(
        f"def {name}():\n"
        f"    for __ndprof_once__ in (0,):\n"
        f"        return {_ending(module, region.nodes[-1])!r}\n"
        f"    else:\n"
        f"        return {CONTINUES!r}\n"
        f"    return {BREAKS!r}"
    ).body[0]
    assert isinstance(function, ast.FunctionDef)
    once = function.body[0]
    assert isinstance(once, ast.For)
    once.body[:0] = [_Undeclared().visit(copy.deepcopy(statement)) for statement in code]
    for bound in sorted(set(_bound_names(code))):
        variable = module.scopes.variable(bound, first)
        if module.scopes.bindings(variable):
            declaration = ast.Global if variable.scope is module.file.tree else ast.Nonlocal
            function.body.insert(0, declaration([bound]))
    return ast.unparse(ast.fix_missing_locations(function))


def _ending(module: Module, last: ast.AST) -> str | None:
    """To run off the end of a loop's body is to continue, and off a function's to return None."""
    parent = module.file.parent(last)
    if isinstance(parent, ast.For | ast.While | Function) and parent.body[-1] is last:
        return None if isinstance(parent, Function) else CONTINUES
    return GOES_ON


def _bound_names(code: Code) -> Iterator[str]:
    return filter(None, (bound_name(inner) for node in code for inner in ast.walk(node)))


def _stored_attributes(code: Code) -> set[str]:
    inner = (each for node in code for each in ast.walk(node) if isinstance(each, ast.Attribute))
    return {f".{each.attr}" for each in inner if isinstance(each.ctx, ast.Store)}


class _Undeclared(ast.NodeTransformer):
    """Takes out what may not follow a `nonlocal` for the same name."""

    def visit_Global(self, node: ast.AST) -> ast.AST:
        return ast.Pass()

    visit_Nonlocal = visit_Global

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        return ast.Assign([node.target], node.value) if node.value else ast.Pass()

    def visit_FunctionDef(self, node: ast.AST) -> ast.AST:
        return node
