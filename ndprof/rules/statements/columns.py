"""Arrays in C order that a loop takes one column, or one plane of the last axis, at a time."""

import ast
from collections.abc import Iterator
from itertools import chain, permutations
from typing import NamedTuple

from ndprof.model.findings import PenaltyCause
from ndprof.ops.layout import is_packed
from ndprof.rules.patterns import operation
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.source.aliases import origins
from ndprof.source.draft import Draft
from ndprof.source.memory_order import is_order_hidden
from ndprof.source.module import Module
from ndprof.source.scopes import Variable
from ndprof.source.shapes import elementwise_operands
from ndprof.source.values import is_new_array

#: These take a shape and an `order`. With `_like`, they take their operand's order.
_CREATORS = ("empty", "full", "ones", "zeros")
#: A smaller array stays in the cache, where the order matters little.
_LEAST_BYTES = 256 * 1024


class Columns(NamedTuple):
    module: Module
    loop: ast.For | ast.While
    #: The indexing that skips through memory.
    accesses: list[ast.Subscript]
    #: Each variable to store otherwise, and the expressions in which its order is decided.
    makers: dict[Variable, list[ast.expr]]
    #: Those that stay in C order, since the loop takes their rows as well.
    spared: frozenset[Variable]


def _columns(site: Site) -> Iterator[Columns]:
    module, loop = site
    if not isinstance(loop, ast.For | ast.While):
        return
    frame = module.scopes.frame(loop)
    around = (each for each in module.file.ancestors(loop) if module.scopes.frame(each) is frame)
    if any(isinstance(each, ast.For | ast.While) for each in around):
        return
    indexings = [each for each in ast.walk(loop) if isinstance(each, ast.Subscript)]
    everything = _by_columns(module, loop, indexings, frozenset())
    yield from [everything] if everything.accesses else ()
    by_rows = {_indexed_by_row(module, each) for each in indexings}
    mixed = [variable for variable in everything.makers if variable in by_rows]
    rest = _by_columns(module, loop, indexings, frozenset(mixed))
    yield from [rest] if mixed and rest.accesses else ()


def _by_columns(
    module: Module,
    loop: ast.For | ast.While,
    indexings: list[ast.Subscript],
    spared: frozenset[Variable],
) -> Columns:
    found = Columns(module, loop, [], {}, spared)
    for node in indexings:
        if name := indexed_by_column(module, node):
            makers = dict(found.makers)
            if _add_makers(module, name, module.scopes.frame(loop), makers) and spared.isdisjoint(
                makers
            ):
                found.makers.update(makers)
                found.accesses.append(node)
    return found


def _indexed_by_row(module: Module, node: ast.Subscript) -> Variable | None:
    """Return the array of `a[i]` or `a[mask, i:]`, which F order would scatter."""
    match node:
        case ast.Subscript(_, ast.Tuple([ast.Slice(), *_]) | ast.Slice()):
            return None
        case ast.Subscript(ast.Name() as name, index):
            is_row = not isinstance(index, ast.Tuple) or isinstance(index.elts[-1], ast.Slice)
            return module.scopes.variable_of(name) if is_row else None
    return None


def indexed_by_column(module: Module, node: ast.Subscript) -> ast.Name | None:
    """Return the array of `a[:, i]` or `a[mask, i]`, if it is in C order."""
    match node:
        case ast.Subscript(ast.Name() as name, ast.Tuple([first, *middle, last])):
            seen, arrays = module.seen, module.seen.arrays(name)
            is_ellipsis = getattr(first, "value", None) is ...
            is_full = all(is_ellipsis or len(each.shape) == len(middle) + 2 for each in arrays)
            is_spread = is_ellipsis or isinstance(first, ast.Slice) or seen.arrays(first)
            is_c = all(is_packed(each, "C") for each in arrays)
            has_gaps = not all(is_packed(each, "F") for each in arrays)
            if has_gaps and is_full and is_spread and is_c and seen.is_number(last):
                return name
    return None


def _add_makers(
    module: Module, name: ast.Name, frame: ast.AST, makers: dict[Variable, list[ast.expr]]
) -> bool:
    """Add where an array gets its order. Return False if it is not always made new in the frame."""
    variable = module.scopes.variable_of(name)
    if variable in makers:
        return True
    if variable.scope is not frame or module.scopes.is_bound_elsewhere(variable):
        return False
    makers[variable] = []
    for binding in module.scopes.bindings(variable):
        match module.file.parent(binding):
            case ast.AugAssign():
                pass
            case ast.Assign(targets=[_], value=value) if not module.seen.ran(value):
                # A branch that the run did not take keeps its order.
                if not all(origin.is_new for origin in origins(module, value)):
                    return False
            case ast.Assign(targets=[_], value=value) if _is_new_matrix(module, value):
                inherited = dict(makers)
                sources = list(_sources(module, value))
                if sources and all(
                    isinstance(each, ast.Name) and _add_makers(module, each, frame, inherited)
                    for each in sources
                ):
                    makers.update(inherited)
                else:
                    makers[variable] = [*makers[variable], value]
            case _:
                return False
    return True


def _is_new_matrix(module: Module, value: ast.expr) -> bool:
    return is_new_array(module, value) and all(len(a.shape) > 1 for a in module.seen.arrays(value))


def _sources(module: Module, value: ast.expr) -> Iterator[ast.expr]:
    """Yield the arrays of its own shape whose order a value takes."""
    found, shapes = operation(module, value), {each.shape for each in module.seen.arrays(value)}
    is_like = found and found.name.removesuffix("_like") in _CREATORS and "_like" in found.name
    operands = value.args[:1] if is_like and isinstance(value, ast.Call) else None
    for operand in operands or elementwise_operands(module, value) or ():
        if {each.shape for each in module.seen.arrays(operand)} == shapes:
            yield from list(_sources(module, operand)) or [operand]


def _store_by_columns(found: Columns) -> Iterator[Rewrite]:
    module, draft = found.module, Draft(found.module, found.loop)
    for value in (each for values in found.makers.values() for each in values):
        draft.replace(value, _in_order(draft, value, "F"))
    for value in _followers(found):
        draft.replace(value, _in_order(draft, value, "C"))
    restored = _restored(found)
    is_hidden = restored is not None
    for value in restored or ():
        draft.replace(value, draft.fill("np.ascontiguousarray(x)", {"x": value}))
    names = ", ".join(sorted(f"`{variable.name}`" for variable in found.makers))
    yield Rewrite(
        draft,
        found.loop,
        saving=0.6,
        in_f_order=[each for values in found.makers.values() for each in values],
        affected=[inner for each in found.accesses for inner in _with_user(module, each)],
        advice=f"The loop takes {names} one column at a time, and so skips through memory. "
        "In F order, each column is one block.",
        variant=f"only {names}" if found.spared else "",
        assumption="" if is_hidden else f"no code relies on the memory order of {names}",
    )


def _restored(found: Columns) -> list[ast.expr] | None:
    """Return the values that need C order back to hide the new one, or None if that fails."""
    module, loop = found.module, found.loop
    reads = [read for variable in found.makers for read in module.scopes.reads(variable)]
    returned = [read for read in reads if _is_returned(module, read)]
    ordered = [*chain.from_iterable(found.makers.values()), *_followers(found)]
    later = (
        read
        for read in reads
        if read.lineno > (loop.end_lineno or 0)
        and not any(module.file.is_within(read, each) for each in ordered)
    )
    formulas = list(dict.fromkeys(filter(None, (_formula_of(module, read) for read in later))))
    if not is_order_hidden(module, found.makers, [*returned, *formulas]):
        return None
    for formula in list(formulas):
        others = [each for each in formulas if each is not formula]
        if is_order_hidden(module, found.makers, [*returned, *others]):
            formulas = others
    is_nested = any(module.file.is_within(a, b) for a, b in permutations(formulas, 2))
    return None if is_nested else [*returned, *formulas]


def _formula_of(module: Module, read: ast.Name) -> ast.expr | None:
    """Return the outermost elementwise op that an array goes into, whose result is a new array."""
    node: ast.expr = read
    while node in elementwise_operands(module, parent := module.file.parent(node) or node):
        assert isinstance(parent, ast.expr)
        node = parent
    return None if node is read else node


def _followers(found: Columns) -> Iterator[ast.expr]:
    """Yield the values of spared variables that would take the new order from their operands."""
    module = found.module
    for binding in (each for variable in found.spared for each in module.scopes.bindings(variable)):
        if isinstance(statement := module.file.parent(binding), ast.Assign):
            names = (
                each for each in _sources(module, statement.value) if isinstance(each, ast.Name)
            )
            if any(module.scopes.variable_of(name) in found.makers for name in names):
                yield statement.value


def _in_order(draft: Draft, value: ast.expr, order: str) -> str:
    found = operation(draft.module, value)
    is_made = (
        found and found.name.removesuffix("_like") in _CREATORS and "order" not in found.keywords
    )
    if is_made and isinstance(value, ast.Call) and len(value.args) < 3:
        return draft.with_keyword(value, f"order='{order}'")
    function = "asfortranarray" if order == "F" else "ascontiguousarray"
    return draft.fill(f"np.{function}(x)", {"x": value})


def _is_returned(module: Module, read: ast.Name) -> bool:
    """Whether the array leaves its function here, and only once, as two copies would not do."""
    parent = module.file.parent(read)
    is_once = (
        sum(getattr(each, "id", "") == read.id for each in getattr(parent, "elts", [read])) == 1
    )
    outer = module.file.parent(parent) if isinstance(parent, ast.Tuple) else parent
    is_own = module.scopes.frame(read) is module.scopes.variable_of(read).scope
    return isinstance(outer, ast.Return) and is_once and is_own


def _with_user(module: Module, access: ast.Subscript) -> list[ast.AST]:
    """A view costs nothing, and the op that reads it pays."""
    parent = module.file.parent(access)
    return [access, parent] if isinstance(parent, ast.expr | ast.AugAssign) else [access]


STORE_BY_COLUMNS = SourceRule(
    name="store-by-columns",
    cause=PenaltyCause.STRIDED,
    explanation="A loop works on one column of an array at a time, and in C order the elements of "
    "a column lie far apart. In F order they are one block, and the indexing stays as it is.",
    example=example(
        """
        paths = np.zeros((len(start), steps))
        for t in range(1, steps):
            paths[:, t] = np.cos(paths[:, t - 1]) + start
        return paths.mean(axis=0)
        """,
        start="array(n)",
        steps="m",
    ),
    pattern=_columns,
    pays=lambda found: any(
        array.nbytes >= _LEAST_BYTES
        for access in found.accesses
        for array in found.module.seen.arrays(access.value)
    ),
    replacement=_store_by_columns,
    more_examples=[
        example(
            """
            if len(a) > 3:
                values = np.maximum(a - 1, 0)
            else:
                values = np.maximum(1 - a, 0)
            for t in range(a.shape[1] - 1):
                values[:, t] = values[:, t + 1] / 2
            return values[:, :1].sum()
            """,
            a="array(n, m)",
        ),
        example(
            """
            sums = np.cumsum(a, axis=1)
            gains = np.maximum(1 - sums, 0)
            kept = np.zeros_like(gains)
            for t in range(a.shape[1]):
                kept[gains[:, t] > 0, t] = t
            return kept
            """,
            a="array(n, m)",
        ),
        example(
            """
            gains = np.maximum(a, 0)
            kept = np.zeros_like(gains)
            for t in range(a.shape[1]):
                kept[:, t] = gains[:, t]
                kept[gains[:, t] > 1, t + 1 :] = -1
            return kept.sum(axis=0)
            """,
            a="array(n, m)",
        ),
        example(
            """
            logs = np.random.normal(size=a.shape)
            for t in range(1, a.shape[1]):
                logs[:, t] += logs[:, t - 1]
            return {"prices": 100 * np.exp(logs), "spread": (logs**2).mean()}
            """,
            a="array(n, m)",
        ),
    ],
    traps=[
        example(
            """
            if len(a) > 3:
                values = a * 2
            else:
                values = a.T
            for t in range(values.shape[1]):
                values[:, t] += t
            return values
            """,
            a="array(n, m)",
        ),
        example(
            """
            alias = a.view()
            for t in range(a.shape[1]):
                alias[:, t] = t
            """,
            a="array(n, m)",
        ),
    ],
)
