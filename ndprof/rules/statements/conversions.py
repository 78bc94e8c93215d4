"""Operands that NumPy converts, or walks slowly, on every pass of a loop that leaves them alone."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ndprof.model.calls import Argument, Array, Effect, Items, Value
from ndprof.model.findings import PenaltyCause
from ndprof.ops.forms import is_dense, span
from ndprof.ops.table import OpClass, facts_of
from ndprof.rules.conditions import where
from ndprof.rules.naming import name_of
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.statements.columns import indexed_by_column
from ndprof.rules.statements.repetition import Repetition
from ndprof.source.draft import Draft
from ndprof.source.effects import Disjoint, effects, is_path, leaves_alone
from ndprof.source.module import Module
from ndprof.source.operands import index_items
from ndprof.source.scopes import Variable
from ndprof.source.switches import is_switched
from ndprof.source.values import computes, is_new_array, runs

#: One conversion costs about what this many uses gain.
_FEWEST_USES = 4
_LEAST_ELEMENTS = 64
_LEAST_BYTES = 32_000
#: Unlike F order, this leaves each plane in C order, and with it what is computed from one.
_BY_PLANES = "np.moveaxis(np.moveaxis(x, -1, 0).copy(), 0, -1)"


class Operand(NamedTuple):
    """The places in a loop where ops only read one array or list."""

    loop: Repetition
    uses: list[ast.expr]
    #: The template that converts `x`, and the word for the result in a name.
    conversion: str
    word: str

    @property
    def reads(self) -> list[ast.expr]:
        return [read for use in self.uses for read in _reads(self.loop.module, use)]

    @property
    def ops(self) -> list[ast.expr]:
        ops = [_op_of(self.loop, read) for read in self.reads]
        views = [op for op in ops if not computes(self.loop.module, op)]
        return [*(op for op in ops if op not in views), *(_op_of(self.loop, op) for op in views)]


def _reads(module: Module, use: ast.expr) -> list[ast.expr]:
    """Return where a value is read: in its place, or in the file's function that it is given to."""
    call = module.file.parent(use)
    call = module.file.parent(call) if isinstance(call, ast.keyword) else call
    helper = module.helper(call) if isinstance(call, ast.Call) else None
    if not helper or helper.module is not module:
        return [use]
    names = [name for name, given in helper.arguments.items() if given is use]
    variables = [Variable(helper.function, name) for name in names]
    if any(module.scopes.bindings(each)[1:] for each in variables):
        return []
    return [read for each in variables for read in module.scopes.reads(each)]


def _op_of(loop: Repetition, use: ast.expr) -> ast.expr:
    file = loop.module.file
    outer = (each for each in file.ancestors(use) if loop.module.seen.rows(each))
    return next((each for each in outer if isinstance(each, ast.expr)), use)


def _find(site: Site) -> Iterator[Operand]:
    if (loop := Repetition.at(*site)) is None:
        return
    seen = site.module.seen
    alike: defaultdict[tuple[str, str, str], list[ast.expr]] = defaultdict(list)
    for node in loop.expressions():
        reads = _reads(site.module, node) if is_path(node) and not seen.rows(node) else []
        if all(map(seen.operands, reads)):
            ways = {_conversion(loop, read, form) for read in reads for form in seen.forms(read)}
            # In a function, only an index is sure to mean the same on the calls that left no row.
            if len(ways) == 1 and (way := ways.pop()) and (reads == [node] or way[1] == "index"):
                alike[ast.dump(node), *way].append(node)
    for (_, conversion, word), uses in alike.items():
        found = Operand(loop, uses, conversion, word)
        wider = loop.outer and found._replace(loop=loop.outer)
        goes_further = wider and _can_precede(wider) and _is_left_alone(wider)
        if _can_precede(found) and not goes_further:
            yield found


def _can_precede(found: Operand) -> bool:
    module, loop = found.loop.module, found.loop
    uses = (use for use in found.uses if not is_switched(module, use, loop.node))
    reads = (read for use in uses for read in _reads(module, use))
    is_reached = any(not is_switched(module, read, loop.node) for read in reads)
    return is_reached and loop.guard_for(Draft(module, loop.node), found.uses) is not None


def _conversion(loop: Repetition, node: ast.expr, form: Argument) -> tuple[str, str] | None:
    module = loop.module
    if isinstance(form, Array) and span(form) < form.nbytes:
        return None  # windows or a broadcast, whose copy would take far more memory
    indexing = module.file.parent(node)
    is_column = isinstance(indexing, ast.Subscript) and indexed_by_column(module, indexing) is node
    op = _op_of(loop, node)
    if is_column and not is_new_array(module, op):  # a view, whose reader must not keep it
        op = _op_of(loop, op)
    if _is_index_list(module, node, form):
        return "np.array(x, dtype=np.intp)", "index"
    calls = module.seen.calls(op)
    if not calls or any(c.effect is not Effect.COMPUTE or c.destination is not None for c in calls):
        return None
    if not (module.seen.is_number(op) or is_new_array(module, op)):
        return None
    if is_column:
        is_matrix = isinstance(form, Array) and len(form.shape) == 2
        return "np.asfortranarray(x)" if is_matrix else _BY_PLANES, "by_columns"
    if isinstance(form, Array):
        is_awkward = not (is_dense(form) and form.aligned) and 0 not in form.strides
        reads_all = not isinstance(op, ast.Subscript) and not form.subclass
        return ("x.copy()", "packed") if is_awkward and reads_all else None
    if not (isinstance(form, Items) and form.type_name == "list" and form.items):
        return None
    is_product = facts_of(calls[0].op.name).op_class is OpClass.BLAS
    return ("np.array(x)", "array") if is_product or calls[0].op.inputs else None


def _is_index_list(module: Module, node: ast.expr, form: Argument) -> bool:
    """Whether it is a list of integers that picks elements of an array, to read or to update."""
    if not (isinstance(form, Items) and form.type_name == "list" and form.items):
        return False
    if not all(type(each) is Value and each.type_name == "int" for each in form.items):
        return False
    outer = module.file.parent(node)
    match module.file.parent(outer) if isinstance(outer, ast.Tuple) else outer:
        case ast.Subscript(array, index) if node in index_items(index):
            return bool(module.seen.arrays(array))
        case ast.Call(ast.Attribute(attr="at") as function, [_, index, *_]) if index is node:
            return (module.scopes.qualified(function) or "").startswith("numpy.")
    return False


def _is_left_alone(found: Operand) -> bool:
    return _disjoint(found) is not None


def _disjoint(found: Operand) -> Disjoint | None:
    module, change = found.loop.module, found.loop.change
    if found.word == "index":  # no write to an array reaches a list of integers
        lists = {each for each in change.mutates if not each.module.seen.arrays(each.expression)}
        change = replace(change, mutates=lists)
    return leaves_alone(module, change, effects(module, found.uses[0]))


def _pays(found: Operand) -> bool:
    module = found.loop.module
    is_large = any(
        form.nbytes >= _LEAST_BYTES
        if isinstance(form, Array)
        else getattr(form, "length", 0) >= _LEAST_ELEMENTS
        for form in module.seen.forms(found.reads[0])
    )
    return (
        is_large and sum(runs(module, op) for op in found.ops) >= _FEWEST_USES * found.loop.entries
    )


def _convert_once(found: Operand) -> Iterator[Rewrite]:
    loop, first = found.loop, found.uses[0]
    module = loop.module
    draft = Draft(module, loop.node)
    name = draft.fresh(f"{name_of(first)}_{found.word}")
    guard = loop.guard_for(draft, found.uses) or ""
    loop.prepare(draft, name, draft.fill(found.conversion, {"x": first}), guard)
    for use in found.uses:
        draft.replace(use, name)
    op = max(found.ops, key=module.seen.own_nanoseconds)
    form = module.seen.forms(found.reads[0])[0]
    yield Rewrite(
        draft,
        op,
        saving=0.5,
        affected=found.ops,
        disjoint=_disjoint(found) or frozenset(),
        cause=_cause(form),
        packed=found.reads,
        entries=loop.entries,
    )


def _cause(form: Argument) -> PenaltyCause:
    if not isinstance(form, Array):
        return PenaltyCause.HIDDEN_CAST
    return PenaltyCause.STRIDED if form.aligned else PenaltyCause.MISALIGNED


_PICKED = {"runs": "array(n, m)", "keep": "indices(k, below=m).tolist()"}

CONVERT_ONCE = SourceRule(
    name="convert-once",
    cause=PenaltyCause.HIDDEN_CAST,
    explanation="A loop passes NumPy the same list, or the same array with gaps in it, again and "
    "again, or reads the columns of an array in C order. Each call converts or gathers its operand "
    "anew. That can be done once, before the loop.",
    example=example("return [run[keep].sum() for run in runs]", **_PICKED),
    pattern=_find,
    conditions=[
        where(
            "nothing in the loop can change it",
            _is_left_alone,
            example(
                """
                column = table[:, 0]
                total = 0.0
                for _ in range(3):
                    total += column.sum()
                    table *= 0.5
                return total
                """,
                table="array(n, 2)",
            ),
        )
    ],
    pays=_pays,
    replacement=_convert_once,
    traps=[
        example(
            "return [pull(run, keep, n == 5) for run in runs]",
            "def pull(x, ends, is_used):\n    return x[ends].sum() if is_used else 0",
            runs="array(n, m)",
            keep="[0, 1] if n == 5 else None",
            n="n",
        ),
        example(
            "return [pull(run, keep) for run in runs]",
            "def pull(x, ends):\n    return x[ends].sum(), ends + ends",
            **_PICKED,
        ),
        example(
            "return [pull(run, keep) for run in runs]",
            "def pull(x, ends):\n    if len(x) == 3:\n        ends.append(0)\n    return x[ends]",
            **_PICKED,
        ),
        example("return [a[:, j] for j in range(a.shape[1])]", a="array(n, m)"),
        example(
            "for j in range(2):\n    np.negative(b, out=a[:, j])", a="array(n, 2)", b="array(n)"
        ),
        example(
            "for v in vs:\n    if column is not None:\n        v += column.sum()",
            column="array(n, 2)[:, 0] if n == 5 else None",
            vs="array(k, m)",
        ),
        example(
            "if len(vs):\n    weights = [1.0] * m\nreturn [v * weights for v in vs]",
            vs="array(k, m)",
            m="m",
        ),
    ],
    more_examples=[
        example(
            "for run in runs:\n    pull(run, ends=keep)",
            "def pull(x, ends):\n    np.add.at(x, ends, x[ends])\n    x[ends] /= 2",
            **_PICKED,
        ),
        example(
            "real = a.real\nreturn [real @ v for v in vs]",
            a="array(n, m, dtype='c16')",
            vs="array(k, m)",
        ),
        example("return [a[:, j] @ a[:, 0] for j in range(a.shape[1])]", a="array(n, m)"),
        example("return [a[..., j] * 2 for j in range(3)]", a="array(n, m, 3)"),
        example("return [v * weights for v in vs]", weights="array(m).tolist()", vs="array(k, m)"),
    ],
)
