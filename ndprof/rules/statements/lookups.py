"""Loops that search one array for a value on every pass."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.naming import name_of
from ndprof.rules.patterns import Match, code, ran_plainly
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.statements.repetition import Repetition
from ndprof.source.draft import Draft, Filling
from ndprof.source.effects import Disjoint, effects, is_path, is_pure
from ndprof.source.switches import is_at_hand, is_switched
from ndprof.source.values import runs

#: An index of so many Python numbers fits into the memory that any patch may add.
_MOST_INDEXED = "2**20"
#: Making a set or a dict of an array takes about as long as searching it so often.
_SEARCHES_PER_TABLE = 100
_FIRST_PLACE = code(
    "np.where(a == x)[0][0]",
    "np.nonzero(a == x)[0][0]",
    "np.flatnonzero(a == x)[0]",
    "np.argwhere(a == x)[0][0]",
    "np.argwhere(a == x)[0, 0]",
).where(lambda match: match.is_array("a", 1) and not match.absorbed)
_ANY_PLACE = code("np.any(a == x)").where(lambda match: match.is_array("a") and not match.absorbed)


class Search(NamedTuple):
    """The number `x` is looked for in the array `a`."""

    loop: Repetition
    match: Match
    #: Templates for the `index` that is made before the loop, and for the search in it.
    table: str
    lookup: str

    @property
    def disjoint(self) -> Disjoint | None:
        return self.loop.leaves_alone(effects(self.loop.module, self.match["a"]))


def _find(site: Site) -> Iterator[Search]:
    module, node = site
    loops = (Repetition.at(module, outer) for outer in module.file.ancestors(node))
    for match, index, lookup in _searches(site):
        is_ready = is_path(match["a"]) and is_pure(module, match["x"])
        if is_ready and (loop := next(filter(None, loops), None)):
            found = Search(loop, match, index, lookup)
            while (outer := found.loop.outer) and _can_precede(found._replace(loop=outer)):
                found = found._replace(loop=outer)
            is_inside = any(each is node for each in found.loop.expressions())
            if is_inside and not is_switched(module, match["a"], found.loop.node):
                yield found


def _can_precede(found: Search) -> bool:
    module, loop = found.loop.module, found.loop
    return found.disjoint is not None and is_at_hand(module, found.match["a"], loop.statement)


def _searches(site: Site) -> Iterator[tuple[Match, str, str]]:
    module, node = site
    members = f"set(a.ravel().tolist()) if a.size <= {_MOST_INDEXED} else a"
    match node:
        case ast.Compare(left, [ast.In() | ast.NotIn() as op], [right]):
            match = Match(module, node, "", {"a": right, "x": left}, (node,))
            if ran_plainly(module, node) and match.is_array("a"):
                yield match, members, f"x {'in' if type(op) is ast.In else 'not in'} index"
    for match in _ANY_PLACE(site):
        yield match, members, "np.bool_(x in index)"
    for match in _FIRST_PLACE(site):
        places = "dict(zip(a[::-1].tolist(), np.arange(len(a))[::-1]))"
        places += f" if len(a) <= {_MOST_INDEXED} else {{}}"
        yield match, places, "index[x] if x in index else AS_WRITTEN"


def _compare_alike(found: Search) -> bool:
    """NumPy may first round both to one dtype, where Python compares the exact values."""
    array, types = found.match.type("a"), found.match.types("x")
    if not (array and types and all(each.is_number for each in types)):
        return False
    are_signed = array.kind == "i" and all(each.kind == "i" for each in types)
    return are_signed or all(each.dtype == array.dtype and each.kind in "iuf" for each in types)


def _index_once(found: Search) -> Iterator[Rewrite]:
    loop, match = found.loop, found.match
    assert isinstance(match.node, ast.expr)
    draft = Draft(match.module, loop.node)
    if (guard := loop.guard_for(draft, [match["a"]])) is None:
        return
    name = draft.fresh(f"{name_of(match['a'])}_{'set' if 'set(' in found.table else 'places'}")
    parts: dict[str, Filling] = {**match.bindings, "index": name, "AS_WRITTEN": match.node}
    loop.prepare(draft, name, draft.fill(found.table, parts), guard)
    draft.replace(match.node, draft.fill(found.lookup, parts))
    saving = 1 - _SEARCHES_PER_TABLE * loop.entries / max(runs(match.module, match.node), 1)
    yield Rewrite(
        draft, match.node, max(saving, 0), match.ops, disjoint=found.disjoint or frozenset()
    )


_INTEGERS = {"a": "array(n, dtype='i8')", "wanted": "indices(m, below=9)"}

SEARCH_IN_LOOP = SourceRule(
    name="search-in-loop",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A loop compares a whole array with one value after another. A set or a dict, made "
    "once before the loop, finds each at once.",
    example=example("return [x in a for x in wanted]", **_INTEGERS),
    pattern=_find,
    conditions=[
        where(
            "nothing in the loop can change the array",
            lambda found: found.disjoint is not None,
            example("for x in wanted:\n    if x not in a:\n        a[0] += x", **_INTEGERS),
        ),
        where(
            "the value has the array's dtype, or both are signed integers",
            _compare_alike,
            example("return [x in a for x in [0.1, 0.2]]", a="np.array([0.1], 'f4')"),
            example("return [x in a for x in np.array([2.0**53])]", a="np.array([2**53 + 1])"),
        ),
    ],
    pays=lambda found: (
        runs(found.match.module, found.match.node) >= 2 * _SEARCHES_PER_TABLE * found.loop.entries
    ),
    replacement=_index_once,
    more_examples=[
        example("return [np.where(a == x)[0][0] for x in a[::-1]]", a="array(n)"),
        example("return [(a == i).any() for i in range(-3, 300)]", a="array(n, m, dtype='i1')"),
    ],
    traps=[
        example(
            """
            hits = 0
            for _ in range(3):
                for x in wanted if a is not None else []:
                    hits += x in a
            return hits
            """,
            **_INTEGERS | {"a": "array(n, dtype='i8') if n == 5 else None"},
        )
    ],
)
