"""Work that a loop does again on each pass, although nothing that it reads has changed."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.naming import names_for
from ndprof.rules.rule import Condition, Rewrite, Site, SourceRule, example
from ndprof.rules.statements.repetition import Repetition, guarded_assignment
from ndprof.source.draft import Draft
from ndprof.source.effects import Disjoint, Effects, effects, is_path
from ndprof.source.iterators import reads_no_iterator
from ndprof.source.scopes import Comprehension, Variable
from ndprof.source.switches import is_at_hand, is_switched
from ndprof.source.temporaries import runs_first
from ndprof.source.values import can_be_shared, computes, is_quiet, runs

#: Beside the costliest of a loop's invariants, one that takes less than this share stays.
_LEAST_SHARE = 0.005


@dataclass(frozen=True)
class Invariant:
    """An expression in a loop that reads no variable which the loop binds, but `moved` ones."""

    loop: Repetition
    node: ast.expr
    #: The assignments before it that leave the loop too.
    moved: tuple["Invariant", ...] = ()
    #: The others that are hoisted with it, in their order, itself among them.
    group: tuple["Invariant", ...] = ()

    @cached_property
    def value(self) -> Effects:
        found = effects(self.loop.module, self.node)
        return replace(found, reads=found.reads - {each.variable for each in self.moved})

    @cached_property
    def disjoint(self) -> Disjoint | None:
        return self.loop.leaves_alone(self.value)

    @cached_property
    def variable(self) -> Variable | None:
        """The variable that it is assigned to, if that assignment can leave the loop whole."""
        module, loop = self.loop.module, self.loop.node
        match module.file.parent(self.node):
            case ast.Assign(targets=[ast.Name() as name]) as assignment if isinstance(
                loop, ast.stmt
            ):
                variable = module.scopes.variable_of(name)
                uses = module.flow.uses(name)
                reads = [r for r in module.scopes.reads(variable) if module.file.is_within(r, loop)]
                binders = module.scopes.bindings(variable)
                is_alone = [b for b in binders if module.file.is_within(b, loop)] == [name]
                is_first = all(module.flow.definitions(read) == {name} for read in reads)
                if (
                    is_alone
                    and is_first
                    and uses == reads
                    and module.file.has_own_lines(assignment)
                ):
                    return None if module.flow.is_live_after(loop, name.id) else variable
        return None

    @cached_property
    def is_guarded(self) -> bool:
        """Whether it must not run unless the loop would have run it."""
        module, node = self.loop.module, self.node
        may_fail = not is_quiet(module, node) or is_switched(module, node, self.loop.node)
        may_fail = may_fail or not is_at_hand(module, node, self.loop.statement)
        return may_fail or any(each.is_guarded for each in self.moved)


_ROWS = {"a": "array(n, n)", "rows": "array(m, n)"}
_CONDITIONS: list[Condition[Invariant]] = [
    where(
        "the expression has no side effects, and draws no random numbers",
        lambda found: found.value.is_pure and reads_no_iterator(found.loop.module, found.node),
        example("return [x + np.random.rand(3).sum() for x in rows]", rows="array(m, n)"),
    ),
    where(
        "nothing in the loop can write to what it reads",
        lambda found: found.disjoint is not None,
        example("for x in rows:\n    x += a.sum(axis=0)\n    a[0] = x\nreturn rows", **_ROWS),
    ),
    where(
        "its result is neither changed nor kept",
        lambda found: can_be_shared(found.loop.module, found.node),
        example(
            """
            total = 0.0
            for x in rows:
                work = a * 2
                work += x
                total = total + work.sum()
            return total
            """,
            **_ROWS,
        ),
    ),
]


def _find(site: Site) -> Iterator[Invariant]:
    """Yield the invariants that need no assumption as one group, and each other one alone."""
    if (loop := Repetition.at(*site)) is None:
        return
    module = site.module
    group: list[Invariant] = []
    for node in loop.expressions():
        is_covered = any(module.file.is_within(node, each.node) for each in group)
        if is_covered or not _is_worth_moving(loop, node):
            continue
        reads = effects(module, node).reads
        found = Invariant(loop, node, tuple(each for each in group if each.variable in reads))
        if not found.value.reads.isdisjoint(loop.change.binds):
            continue
        if _moves_freely(found):
            group.append(found)
        elif not found.moved:
            yield replace(found, group=(found,))
    if group := _fitting_in_memory(_without_trifles(group, loop), loop):
        costliest = max(group, key=lambda each: module.seen.nanoseconds(each.node))
        yield replace(costliest, group=tuple(group))
        if group[1:] and not costliest.moved:  # another patch may take the place of one of the rest
            yield replace(costliest, group=(costliest,))


def _is_worth_moving(loop: Repetition, node: ast.expr) -> bool:
    is_op = isinstance(node, ast.BinOp | ast.Call | ast.Compare | ast.Subscript | ast.UnaryOp)
    return is_op and loop.module.seen.is_active(node) and computes(loop.module, node)


def _is_plain(found: Invariant) -> bool:
    return all(condition.holds(found) for condition in _CONDITIONS) and not found.disjoint


def _without_trifles(group: list[Invariant], loop: Repetition) -> list[Invariant]:
    """Leave out what costs next to nothing, and what can move out of the next loop as well."""
    times = {each.node: loop.module.seen.nanoseconds(each.node) for each in group}
    least = _LEAST_SHARE * max(times.values(), default=0)
    kept: list[Invariant] = []
    for each in reversed(group):
        goes_further = (
            loop.outer and not each.moved and _moves_freely(Invariant(loop.outer, each.node))
        )
        is_needed = any(each in later.moved for later in kept)
        if is_needed or (times[each.node] >= least and not goes_further):
            kept.insert(0, each)
    return kept


def _fitting_in_memory(group: list[Invariant], loop: Repetition) -> list[Invariant]:
    """Return the first ones, up to the memory that the loop's arrays and temporaries take now."""

    def nbytes(node: ast.expr) -> int:
        return max((each.nbytes for each in loop.module.seen.arrays(node)), default=0)

    named = {ast.unparse(node): nbytes(node) for node in loop.expressions() if is_path(node)}
    # A variable already holds its value from one pass to the next.
    sizes = [0 if each.variable else nbytes(each.node) for each in group]
    room = sum(named.values()) + 2 * max(sizes, default=0)
    return [each for each, total in zip(group, accumulate(sizes), strict=True) if total <= room]


def _moves_freely(found: Invariant) -> bool:
    return _is_plain(found) and (
        not found.is_guarded or found.loop.reaches_on_first_pass(found.node)
    )


def _hoist(found: Invariant) -> Iterator[Rewrite]:
    loop, module = found.loop, found.loop.module
    draft = Draft(module, loop.statement)
    names: dict[str, str] = {}
    for each in found.group:
        if not each.variable and (name := names.get(ast.dump(each.node))):
            draft.replace(each.node, name)
            continue
        guard = loop.has_passes(draft) if each.is_guarded else ""
        if guard is not None and (not each.is_guarded or loop.reaches_on_first_pass(each.node)):
            names[ast.dump(each.node)] = _move(draft, each, guard)
        elif not _compute_on_first_use(draft, each):
            return
    nodes = [each.node for each in found.group]
    draft = _without_the_loop(found) or draft
    passes = runs(module, found.node)
    yield Rewrite(
        draft,
        _costliest_op(found),
        saving=1 - min(loop.entries, passes) / max(passes, 1),
        affected=[inner for node in nodes for inner in ast.walk(node)],
        advice=_advice(found.group, passes),
        disjoint=found.disjoint or frozenset(),
    )


def _without_the_loop(found: Invariant) -> Draft | None:
    """Return the statements alone, where all of a loop that only counts would move out of it."""
    module, loop = found.loop.module, found.loop.statement
    moved = [module.file.statement(each.node) for each in found.group if each.variable]
    match loop:
        case ast.For(
            ast.Name(counter), ast.Call(function, [ast.Constant(int() as count)]), body, []
        ):
            is_range = module.scopes.qualified(function) == "builtins.range" and count > 0
            if (
                is_range
                and set(body) == set(moved)
                and not module.flow.is_live_after(loop, counter)
            ):
                draft = Draft(module, loop)
                draft.replace(loop, "\n".join(map(ast.unparse, body)))
                return draft
    return None


def _move(draft: Draft, found: Invariant, guard: str) -> str:
    """Compute it before the loop, and return the name that holds it."""
    module = draft.module
    name = found.variable.name if found.variable else draft.fresh(*names_for(module, found.node))
    line = guarded_assignment(draft, name, found.node, guard)
    if found.variable:
        draft.move(module.file.statement(found.node), found.loop.statement, line)
    else:
        draft.insert_before(found.loop.statement, line)
        draft.replace(found.node, name)
    return name


def _compute_on_first_use(draft: Draft, found: Invariant) -> bool:
    module, node = draft.module, found.node
    statement = module.file.statement(node)
    if isinstance(found.loop.node, Comprehension) or not runs_first(module, node):
        return False
    name = found.variable.name if found.variable else draft.fresh(*names_for(module, node))
    draft.insert_before(found.loop.statement, f"{name} = None")
    lines = draft.fill("if name is None:\n    name = value", {"name": name, "value": node})
    if found.variable:
        draft.replace(statement, lines)
    else:
        draft.insert_before(statement, lines)
        draft.replace(node, name)
    return True


def _costliest_op(found: Invariant) -> ast.expr:
    inner = (each for each in ast.walk(found.node) if isinstance(each, ast.expr))
    return max(inner, key=found.loop.module.seen.own_nanoseconds)


def _advice(group: Sequence[Invariant], passes: int) -> str:
    first, *others = group
    more = (
        f", and so {'is one' if len(others) == 1 else f'are {len(others)}'} more" if others else ""
    )
    return (
        f"`{ast.unparse(first.node)}` is computed {passes:,} times from values that the loop does "
        f"not change{more}. Compute it once."
    )


HOIST_INVARIANT = SourceRule(
    name="hoist-invariant",
    cause=PenaltyCause.REPEATED_OP,
    explanation="A loop computes the same value on every pass. Computing it once, before the loop,"
    " gives the same. This covers calls of your own functions and of SciPy too, if they have no "
    "side effects. Code that could fail runs only if the loop would have run it.",
    example=example(
        """
        scores = []
        for sample in samples:
            precision = np.linalg.inv(covariance)
            scores.append(sample @ precision @ sample)
        return scores
        """,
        covariance="invertible(n)",
        samples="array(m, n)",
    ),
    pattern=_find,
    conditions=_CONDITIONS,
    pays=lambda found: runs(found.loop.module, found.node) >= 2 * found.loop.entries,
    replacement=_hoist,
    more_examples=[
        example(
            "return [x @ np.linalg.inv(a) for x in rows]", a="invertible(n)", rows="array(m, n)"
        ),
        example(
            """
            x = np.zeros(len(a))
            for _ in range(len(rows)):
                gram = a.T @ a
                scale = 1 / np.sum(gram**2)
                x = x - scale * (gram @ x - a.T @ a[0])
            return x
            """,
            **_ROWS,
        ),
        example(
            """
            total = 0.0
            for x in rows:
                if x.sum() > 0:
                    total += x @ np.linalg.solve(a, weights(a))
            return total
            """,
            "def weights(a):\n    return np.abs(a).sum(axis=0)",
            a="invertible(n)",
            rows="array(m, n)",
        ),
        example("for x in rows:\n    x += a.sum(axis=0)\nreturn rows", **_ROWS),
        example("for x in rows:\n    x += 2 * dx * a[0]", **_ROWS, dx="number()"),
    ],
    traps=[
        example(
            """
            waiting = queue.SimpleQueue()
            for x in rows:
                waiting.put(x)
            return [np.sum(waiting.get() ** 2) for _ in rows]
            """,
            "import queue",
            rows="array(m, n)",
        ),
        example(
            "return [logm(np.eye(3) * 9 + np.tri(3, k=1)).sum() + np.random.rand() for _ in rows]",
            "from scipy.linalg import logm",
            rows="array(m, n)",
        ),
        example(
            "for x in rows:\n    for i, y in enumerate(a.sum(0)):\n        x[i] += y",
            **_ROWS,
        ),
        example(
            "stream = Stream(a)\nreturn [stream[0] for _ in rows]",
            """
            class Stream:
                def __init__(self, state):
                    self.state = state

                def __getitem__(self, index):
                    self.state += 1
                    return self.state.sum()
            """,
            **_ROWS,
        ),
        example("for x in rows:\n    x += sum([row @ row for row in a])", **_ROWS),
        example(
            "for x in rows:\n    if a is not None:\n        x += (a * a).sum()",
            a="array(n) if n == 5 else None",
            rows="array(m, n)",
        ),
        example(
            "new = a\nfor _ in range(2):\n    old = new\n    new = a * 2\nnew += 1\nreturn old",
            **_ROWS,
        ),
        example(
            """
            weights, biases = [a * 2], [a[:1] * 2]
            first = weights[0]
            for x in rows:
                x += first.sum()
                for each in weights + biases:
                    each -= 1
            """,
            **_ROWS,
        ),
        example(
            "states = steps(a)\nreturn [a.sum() for _ in states]",
            "def steps(a):\n    for _ in range(3):\n        a += 1\n        yield",
            **_ROWS,
        ),
        example(
            """
            scores = []
            for x in rows:
                scores.append((a * a).sum())
                inflate(a, np.isnan(x).any())
            return scores
            """,
            "def inflate(matrix, needed):\n    if needed:\n        matrix *= 2",
            **_ROWS,
        ),
        example(
            "kept = [a * 2 for _ in rows]\nfor each in kept[:1]:\n    each += 1\nreturn kept",
            **_ROWS,
        ),
        example(
            "b = a\nfor x in rows:\n    c = b + a * 2\n    b = c\n    a = a + x\nreturn b", **_ROWS
        ),
        example("b = a\nfor x in rows:\n    x += b[0]\n    b = a * 2\nreturn b", **_ROWS),
        example(
            "view = a[0]\nfor x in rows:\n    x += a.sum()\n    view *= 2\nreturn rows", **_ROWS
        ),
        example(
            "for x in rows:\n    for p, q in itertools.product(a * 2, a):\n        x += p * q",
            "import itertools",
            **_ROWS,
        ),
        example(
            "return [total(stream) for _ in rows]",
            "def total(items):\n    return np.sum(list(zip(range(2), items)))",
            stream="iter(array(n * m).tolist())",
            rows="array(m, n)",
        ),
        *(
            example(
                f"b = a * 2\n{holding}\nfor x in rows:\n    x += np.sum(held[0])\n    b += 1",
                "def nothing():\n    return []",
                **_ROWS,
            )
            for holding in (
                "held = {key: b for key in range(2)}",
                "held = dict()\nheld[0] = b",
                "held = list()\nheld.append(b)",
                "held = nothing()\nheld.append(b)",
            )
        ),
        *(
            example(
                f"b = a * 2\nheld = {empty}\nheld.append(b)\n"
                "for x in rows:\n    x += np.sum(held)\n    b += 1",
                "def nothing():\n    return []",
                **_ROWS,
            )
            for empty in ("list()", "nothing()")
        ),
        example("for x in rows:\n    b = a.tolist()\n    b *= 2\n    x += len(b)", **_ROWS),
        example("for x in rows:\n    b = sorted(-a[0])\n    b *= 2\n    x += len(b)", **_ROWS),
        example("if len(rows):\n    b = a[0]\nfor x in rows:\n    x += b * 2", **_ROWS),
        example("b = a[0] if len(rows) else None\nfor x in rows:\n    x += b * 2", **_ROWS),
        example(
            "for x in rows:\n    x += (a @ b).sum() + (a[:1, :1] * b + c).sum()",
            **_ROWS,
            b="array(n if m else 9)",
            c="array(n if m else 8)",
        ),
        example("for i in range(*ends):\n    rows[i] += np.sqrt(a[0])", **_ROWS, ends="(0, m)"),
        example("for _, x in enumerate(iterable=rows):\n    np.sqrt(a * a).sum()", **_ROWS),
        example(
            "class Table:\n    parts = [x + a[0] * 2 for x in rows]\nreturn Table.parts", **_ROWS
        ),
    ],
)
