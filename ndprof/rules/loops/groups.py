"""The rule that finds each pass's group in a sorted copy of the keys, and not by a mask."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from ndprof.model.findings import PenaltyCause
from ndprof.rules.loops.busy import of_kind
from ndprof.rules.loops.nests.syntax import SYMBOLS, is_same
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.statements.repetition import Repetition
from ndprof.source.definitions import loops_around
from ndprof.source.draft import Draft
from ndprof.source.effects import effects, is_path, is_pure, leaves_alone
from ndprof.source.module import Module
from ndprof.source.switches import is_switched
from ndprof.source.temporaries import runs_first

_FINDER = """
    def {name}(keys):
        "Sort the keys once, and return a function that finds those with {test}."
        if keys.size > 2**23:  # the sorted copies would take too much memory
            return lambda {limits}: np.flatnonzero({mask})
        order = np.argsort(keys, axis=None)
        ordered = keys.ravel()[order].astype(np.result_type(keys, np.int64))

        def find({limits}):
            start = ordered.searchsorted({low}, "{left}")
            stop = ordered.searchsorted({high}, "{right}")
            return np.sort(order[start:stop]) if {low} <= {high} else order[:0]

        return find
"""
_WORDS = {("<=", "<"): "from", ("<", "<="): "up_to", ("<=", "<="): "within", ("<", "<"): "between"}
#: These compare with one another as they do in 64 bits.
_KEY_DTYPES = ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "f8")
#: What a use of the mask becomes, given the positions.
_COUNTS = {
    "any": "np.bool_(len(found))",
    "sum": "np.intp(len(found))",
    "flatnonzero": "found.copy()",
}
#: Sorting a key takes about as long as so many comparisons, and finding a group as so many more.
_SORTING, _FINDING = 40, 4000


class _Selection(NamedTuple):
    mask: ast.expr
    keys: ast.expr
    #: One value that the keys are to equal, or two limits with the comparisons for them.
    limits: list[ast.expr]
    symbols: tuple[str, ...]


def _sides(module: Module, node: ast.expr) -> tuple[ast.expr, str, ast.expr] | None:
    """Return a comparison of an array with a real number, with the array on the left."""
    match node:
        case ast.Compare(left, [op], [right]):
            symbol = SYMBOLS[type(op)]
        case _:
            return None
    if not any(each.shape for each in module.seen.arrays(left)):
        left, right, symbol = right, left, symbol.translate(str.maketrans("<>", "><"))
    keys, numbers = module.seen.type(left), module.seen.types(right)
    is_key = keys and keys.is_array and keys.ndim and keys.dtype[1:] in _KEY_DTYPES
    is_real = numbers and all(not each.ndim and each.dtype[1:] in _KEY_DTYPES for each in numbers)
    return (left, symbol, right) if is_key and is_real and is_pure(module, right) else None


def _selection(module: Module, node: ast.AST) -> _Selection | None:
    match node:
        case ast.Compare() if (found := _sides(module, node)) and found[1] == "==":
            return _Selection(node, found[0], [found[2]], ("<=", "<="))
        case ast.BinOp(first, ast.BitAnd(), second):
            pass
        case ast.Call(function, [first, second], []):
            if module.scopes.qualified(function) != "numpy.logical_and":
                return None
        case _:
            return None
    both = [found for each in (first, second) if (found := _sides(module, each))]
    match sorted(both, key=lambda found: found[1], reverse=True):
        case [(keys, ">" | ">=" as above, low), (same, "<" | "<=" as below, high)]:
            symbols = above.replace(">", "<"), below
            return _Selection(node, keys, [low, high], symbols) if is_same(keys, same) else None
    return None


def _use(module: Module, mask: ast.expr, rank: int) -> tuple[ast.expr, str] | None:
    """Return the code that uses a mask, and a template that does the same with positions."""
    file, index = module.file, "found" if rank == 1 else "np.unravel_index(found, keys.shape)"
    parent = file.parent(mask)
    outer = file.parent(parent) if parent else None
    match parent, outer:
        case ast.Subscript(array, given), _ if given is mask and module.seen.arrays(array):
            return mask, index
        case ast.Tuple(), ast.Subscript(array, ast.Tuple(parts)) if rank == 1:
            others = [each for each in parts if each is not mask]
            is_basic = all(isinstance(each, ast.Constant | ast.Slice) for each in others)
            return (mask, index) if is_basic and module.seen.arrays(array) else None
        case ast.Attribute(attr="any" | "sum" as name), ast.Call(_, [], []) as call:
            return call, _COUNTS[name]
        case ast.Call(function, [_], []) as call, _:
            package, _, last = (module.scopes.qualified(function) or "").partition(".")
            return (call, _COUNTS[last]) if package == "numpy" and last in _COUNTS else None
    return None


def _uses(module: Module, found: _Selection) -> list[tuple[ast.expr, ast.expr, str]] | None:
    """Return each mention of the mask, with what uses it and the template for that."""
    match module.file.parent(found.mask):
        case ast.Assign([ast.Name() as target]):
            reads = module.flow.uses(target)
            is_sole = reads and all(len(module.flow.definitions(each)) == 1 for each in reads)
            mentions: list[ast.expr] = list(reads or ()) if is_sole else []
        case _:
            mentions = [found.mask]
    rank = len(module.seen.arrays(found.keys)[0].shape)
    uses = [(each, *use) for each in mentions if (use := _use(module, each, rank))]
    return uses if uses and len(uses) == len(mentions) else None


def _sort_once(site: Site) -> Iterator[Rewrite]:
    module, loop = site
    assert isinstance(loop, ast.For | ast.ListComp | ast.DictComp)
    statement, draft = module.file.statement(loop), Draft(module, loop)
    if isinstance(loop, ast.expr) and (hasattr(statement, "body") or not runs_first(module, loop)):
        return
    repetition = Repetition(module, loop)
    names = (each for each in ast.walk(loop) if isinstance(each, ast.Name))
    bound = {each.id for each in names if isinstance(each.ctx, ast.Store)}
    finders: dict[tuple[str, str], str] = {}
    affected: list[ast.AST] = []
    disjoint: set[tuple[str, str]] = set()
    saving = 0.0
    for found in filter(None, (_selection(module, each) for each in ast.walk(loop))):
        keys, path = found.keys, ast.unparse(found.keys)
        if not is_path(keys) or path.partition(".")[0] in bound or is_switched(module, keys, loop):
            continue
        if (guard := repetition.guard_for(draft, [keys])) is None:
            continue
        apart = leaves_alone(module, effects(module, loop), effects(module, keys))
        if apart is None or not (uses := _uses(module, found)):
            continue
        helper = _finder(draft, found)
        if (helper, path) not in finders:
            finders[helper, path] = draft.fresh("find")
            made = draft.fill("helper(keys)", {"helper": helper, "keys": keys})
            repetition.prepare(draft, finders[helper, path], made, guard)
        positions = f"{finders[helper, path]}({', '.join(map(draft.text, found.limits))})"
        if uses[0][0] is not found.mask:
            draft.replace(found.mask, positions)
        for mention, user, template in uses:
            given = positions if mention is found.mask else draft.text(mention)
            if (text := draft.fill(template, {"found": given, "keys": keys})) != draft.text(user):
                draft.replace(user, text)
            affected.append(module.file.parent(user) or user if user is mention else user)
        affected += ast.walk(found.mask)
        disjoint |= apart
        saving = max(saving, _saving(module, statement, found))
    if finders:
        yield Rewrite(draft, loop, saving, affected, disjoint=frozenset(disjoint))


def _finder(draft: Draft, found: _Selection) -> str:
    above, below = found.symbols
    low, high = ("low", "high") if found.limits[1:] else ("value", "value")
    name = f"_finder_{_WORDS[above, below]}" if found.limits[1:] else "_finder"
    template = _FINDER.format(
        name=name,
        test=f"low {above} key {below} high" if found.limits[1:] else "a value",
        limits=", ".join(dict.fromkeys([low, high])),
        mask=f"(low {above} keys) & (keys {below} high)" if found.limits[1:] else "keys == value",
        low=low,
        high=high,
        left="left" if above == "<=" else "right",
        right="right" if below == "<=" else "left",
    )
    return draft.define(name, template)


def _saving(module: Module, statement: ast.stmt, found: _Selection) -> float:
    """How often the loop was started is not recorded, but each start makes a pass at most."""
    size = max(each.size for each in module.seen.arrays(found.keys))
    passes = max(module.seen.count(found.mask), 1)
    starts = passes**0.5 if loops_around(module, statement) else 1
    return max(0.9 - _SORTING * starts / passes - _FINDING / max(size, 1), 0)


def _has_many_masks(site: Site) -> bool:
    module, loop = site
    masks = (each for each in ast.walk(loop) if isinstance(each, ast.Compare))
    return any(module.seen.count(each) > _SORTING / 2 for each in masks)


SORT_FOR_GROUPS = SourceRule(
    name="sort-for-groups",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="Each pass compares all the keys to pick out its group, as `x[labels == k]` does. "
    "Once the keys are sorted, a search finds the same elements in the same order.",
    example=example(
        "return [np.median(x[labels == k]) for k in range(4)]",
        x="array(n)",
        labels="array(n, dtype='i8')",
    ),
    pattern=of_kind(ast.For, ast.ListComp, ast.DictComp),
    pays=_has_many_masks,
    replacement=_sort_once,
)
