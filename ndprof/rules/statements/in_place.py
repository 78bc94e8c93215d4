"""Elementwise ops that allocate a result where an array that is no longer needed could hold it."""

import ast
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.rule import Benchmark, Rewrite, Site, SourceRule, example
from ndprof.rules.statements.formula import Formula, is_outermost
from ndprof.source.draft import Draft
from ndprof.source.effects import effects, is_pure
from ndprof.source.module import Module
from ndprof.source.operands import OPERATORS
from ndprof.source.shapes import elementwise_operands, fits_into
from ndprof.source.temporaries import runs_first
from ndprof.source.values import is_dead_after, is_new_array, is_whole_new_array

#: A smaller array comes from the allocator's cache, and stays in the processor's.
_LEAST_BYTES = 64_000
_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}


class Chain(NamedTuple):
    """An array, and the ops that each take the result of the one before, innermost first."""

    module: Module
    base: ast.expr
    ops: list[ast.expr]

    @property
    def statement(self) -> ast.stmt:
        return self.module.file.statement(self.base)

    def steps(self) -> Iterator[tuple[ast.expr, ast.expr, list[ast.expr]]]:
        """Yield each op, the operand that it can overwrite, and its other operands."""
        for before, op in pairwise([self.base, *self.ops]):
            yield op, before, [o for o in elementwise_operands(self.module, op) if o is not before]

    def unproven(self) -> list[tuple[ast.expr, ast.expr]]:
        """Return the operands that might have a larger shape than the array to be overwritten."""
        pairs = ((other, before) for _, before, others in self.steps() for other in others)
        return [pair for pair in pairs if not fits_into(self.module, *pair)]


def _find(site: Site) -> Iterator[Chain]:
    """Yield the longest chain, and if that needs an assumption, its longest part that does not."""
    module, node = site
    if not (isinstance(node, ast.expr) and is_outermost(module, node) and runs_first(module, node)):
        return
    path = [node]
    while operand := _overwritable(module, path[0]):
        path.insert(0, operand)
    has_assumed = False
    for start, base in enumerate(path[:-1]):
        chain = Chain(module, base, path[start + 1 :])
        is_name = isinstance(base, ast.Name)
        if is_name and chain.ops[1:] and ast.unparse(base) != _own_target(chain):
            continue  # a name that went through several steps would no longer say what it holds
        if not _allocated(module, chain.ops[0]) and any(_allocated(module, op) for op in chain.ops):
            continue  # NumPy already writes this op over its operand
        is_proven = not chain.unproven()
        if is_proven or not has_assumed:
            yield chain
        if not is_name or _is_free(chain):
            has_assumed = True
            if is_proven:
                return


def _overwritable(module: Module, op: ast.expr) -> ast.expr | None:
    """Return the operand that had the form of an op's result, if the op may have it to itself."""
    seen = module.seen
    forms = {(array.dtype, array.shape) for array in seen.arrays(op)}
    operands = [
        operand
        for operand in elementwise_operands(module, op)
        if {(array.dtype, array.shape) for array in seen.arrays(operand)} == forms
    ]
    if seen.type(op) is None or any(call.op.name == "where" for call in seen.calls(op)):
        return None
    new = (operand for operand in operands if is_new_array(module, operand))
    names = [operand for operand in operands if isinstance(operand, ast.Name)]
    statement = module.file.statement(op)
    dead = (name for name in names if is_dead_after(module, name, statement))
    return next(new, None) or next(dead, None) or next(iter(names), None)


def _allocated(module: Module, op: ast.expr) -> bool:
    return any(call.destination is None for call in module.seen.calls(op))


def _is_free(chain: Chain) -> bool:
    module, base = chain.module, chain.base
    if not isinstance(base, ast.Name):
        return True
    return is_whole_new_array(module, base) and is_dead_after(module, base, chain.statement)


def _pays(chain: Chain) -> bool:
    ops = (op for op in chain.ops if _allocated(chain.module, op))
    return any(array.nbytes >= _LEAST_BYTES for op in ops for array in chain.module.seen.arrays(op))


def _step(formula: Formula, op: ast.expr, before: ast.expr, *, as_call: bool = False) -> str:
    """Return the line that applies an op to `buffer` in place."""
    operands = elementwise_operands(formula.module, op)
    texts = ["buffer" if operand is before else formula.text(operand) for operand in operands]
    sign = _SIGNS.get(type(op.op)) if isinstance(op, ast.BinOp) else None
    if sign and not as_call and (operands[0] is before or sign in "+*"):
        return f"buffer {sign}= {texts[operands[0] is before]}"
    operator = op.ops[0] if isinstance(op, ast.Compare) else getattr(op, "op", None)
    called = (isinstance(op, ast.Call) and formula.module.scopes.qualified(op.func)) or ""
    name = OPERATORS[type(operator)] if operator else called.rpartition(".")[2]
    return f"np.{name}({', '.join(texts)}, out=buffer)"


def _rewrite(chain: Chain) -> Iterator[Rewrite]:
    module, root, statement = chain.module, chain.ops[-1], chain.statement
    formula = Formula(module, chain.ops)
    base = formula.text(chain.base)
    steps = [_step(formula, op, before) for op, before, _ in chain.steps()]
    draft = Draft(module, statement)
    target = _own_target(chain)
    if isinstance(chain.base, ast.Name):
        buffer, lines = chain.base.id, steps
    else:
        buffer, lines = target or draft.fresh("term", "work"), [f"buffer = {base}", *steps]
    text = draft.fill("\n".join(lines), {**formula.operands, "buffer": buffer})
    if buffer == target:
        draft.replace(statement, text)
    elif isinstance(chain.base, ast.Name):
        call = _step(formula, root, chain.base, as_call=True)
        draft.replace(root, draft.fill(call, {**formula.operands, "buffer": buffer}))
    else:
        draft.insert_before(statement, text)
        draft.replace(root, buffer)
    facts = [
        f"`{ast.unparse(other)}` broadcasts to the shape of `{ast.unparse(before)}`"
        for other, before in chain.unproven()
    ]
    # A temporary must be made afresh each time, for NumPy to reuse it as it does in the program.
    made = base if isinstance(chain.base, ast.Name) else f"{base}.copy()"
    new = "\n".join([f"buffer = {made}", *steps, "buffer"])
    allocating = [op for op in chain.ops if _allocated(module, op)]
    yield Rewrite(
        draft,
        max(allocating or chain.ops, key=module.seen.own_nanoseconds),
        saving=0.3 * len(allocating) / len(chain.ops),
        affected=chain.ops,
        assumption=", and ".join(facts),
        benchmark=Benchmark(
            formula.text(root, lambda n: made if n == base else n), new, formula.operands
        ),
    )


def _own_target(chain: Chain) -> str | None:
    """Return the name that the statement assigns the result to, if it can hold the steps too."""
    module = chain.module
    match chain.statement:
        case ast.Assign(targets=[ast.Name() as name], value=value) if value is chain.ops[-1]:
            others = [other for _, _, operands in chain.steps() for other in operands]
            is_read = module.scopes.variable_of(name) in effects(module, *others).reads
            is_in_try = any(isinstance(outer, ast.Try) for outer in module.file.ancestors(name))
            return None if is_read or is_in_try else name.id
    return None


_RATE = {"start": "array(n, m)", "rate": "array(n, m)"}

IN_PLACE = SourceRule(
    name="in-place",
    cause=PenaltyCause.TEMPORARIES,
    explanation="Each elementwise op makes a new array, although its operand is never read again. "
    "Writing over that operand saves the memory, and the time to allocate it.",
    example=example(
        """
        total = rate.copy()
        for _ in range(3):
            total = total + rate
        return total
        """,
        rate="array(n, m)",
    ),
    pattern=_find,
    conditions=[
        where(
            "the array was made in this function, and no name or view of it is read later",
            _is_free,
            example(
                "for _ in range(3):\n    start = start + 1\nreturn start",
                start="array(n)",
            ),
            example("a = rate * 2\nrow = a[:1]\na = a + 1\nreturn a, row", rate="array(n, m)"),
        ),
        where(
            "the other operands have no side effects",
            lambda chain: is_pure(chain.module, chain.ops[-1]),
            example("return np.random.rand() - np.sin(np.random.rand(4))"),
        ),
    ],
    pays=_pays,
    replacement=_rewrite,
    comes_last=True,
    more_examples=[
        example("y = 1 - np.exp(-np.sin(a[:, None] - a) / 2)\nreturn y", a="array(n)"),
        example("return np.sin(a[1:-1]) + a[2:] + a[:-2]", a="array(n, m)"),
        example("a = start * 2\nb = 1 / a\nreturn b", start="array(n)"),
        example("start += np.tanh(start * rate + rate) * 2\nreturn start", **_RATE),
    ],
    traps=[
        example("return np.sin(a[1:2]) + a[1:] + a[:-1], np.sin(a[2:]) + a[:-1]", a="array(3)"),
        example("for _ in range(3):\n    start = start + rate\nreturn start", **_RATE),
        example("a = start[:1] * 2\na = a + rate[:1]\nreturn a + rate", **_RATE),
        example(
            "kept = []\na = -rate\nfor _ in rate:\n  a = a + 1\n  kept += [a]\nreturn kept",
            **_RATE,
        ),
        example("a = rate * 2\nb = np.sin(a) + a\nreturn b", **_RATE),
        example(
            "a = rate * 2\nfor row in a:\n    a = a + 1\n    start += row\nreturn start", **_RATE
        ),
    ],
)
