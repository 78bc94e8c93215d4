"""The rule that runs a sequential loop on Python's numbers, through memory views of its arrays."""

import ast
import contextlib
import textwrap
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from ndprof.model.calls import Argument, Effect
from ndprof.model.findings import PenaltyCause
from ndprof.rules.loops.busy import is_busy, of_kind, unprofiled_nanoseconds
from ndprof.rules.loops.nests.headers import has_narrow_floats, saw_other_types, walked_forms
from ndprof.rules.loops.nests.nest import UnbatchableError
from ndprof.rules.loops.patches import dedented
from ndprof.rules.loops.sequential.precision import doubtful_numbers
from ndprof.rules.loops.sequential.unboxing import DOUBLE, Code, Unboxed, Unboxer, either
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.source.aliases import is_private, origins
from ndprof.source.control_flow import may_swallow
from ndprof.source.definitions import (
    forms_before,
    is_bound_before,
    may_be_list,
)
from ndprof.source.draft import Draft
from ndprof.source.effects import effects, is_path, may_rebind
from ndprof.source.failures import is_resized, may_give_none
from ndprof.source.module import Module
from ndprof.source.operands import index_items
from ndprof.source.scopes import Function
from ndprof.source.switches import can_be_read
from ndprof.source.types import type_of

#: About what an element costs, with the arithmetic on it, and what a memory view costs to make.
_ELEMENT_NS, _VIEW_NS = 100, 1000
#: The share of that which a view saves: one of a vector, and one that takes several indices.
_FLAT_SHARE, _INDEXED_SHARE = 0.6, 0.4
#: The interpreter still has to go through the loop.
_MOST_SAVING = 0.85
#: The most of a loop's time that may go to ops on whole arrays, which stay as they are.
_MOST_STAYING = 0.85
#: Each round settles one more assignment in a chain of them.
_MOST_ROUNDS = 12
#: An array from a file may name its byte order or be unaligned, and `memoryview` reads neither.
#: What a setting can switch off may be no array.
_VIEW = """
def python_numbers(array, writes=False):
    "Return a view of an array that gives Python's numbers, if there can be one."
    if type(array) is np.ndarray and len((view := memoryview(array)).format) == 1:
        return array if writes and view.readonly else view
    return array
"""
_NO_OVERFLOW = "no sum or product of the loop's integers overflows"


class _Rewriter:
    def __init__(self, module: Module, loop: ast.For | ast.While, *, may_assume: bool) -> None:
        self.module, self.loop = module, loop
        self.draft = Draft(module, loop)
        self._may_assume = may_assume
        self._effects = effects(module, loop)
        #: The name of the view of each array or row, and the elements that are read through one.
        self.views: dict[str, str] = {}
        self.elements: set[ast.Subscript] = set()
        #: The arrays among those that it writes to, and that may be read-only.
        self._written: set[str] = set()
        self.steps = 0
        self._is_first_round = True
        #: What each assignment in the loop gives its name, and the names that are converted first.
        self._bindings: dict[ast.AST, Unboxed | None] = {}
        self._converted = self._doubles_at_the_start()
        self.unboxer = Unboxer(self.draft, loop, self._element, self._name, may_assume=may_assume)

    @property
    def has_rows(self) -> bool:
        return any("[" in array for array in self.views)

    @property
    def has_effect(self) -> bool:
        """To store through a view gains nothing by itself."""
        parent = self.module.file.parent
        reads = any(each not in getattr(parent(each), "targets", ()) for each in self.elements)
        return reads or bool(self.steps or self.unboxer.replaced)

    def text(self) -> str:
        for _ in range(_MOST_ROUNDS):
            before, self.steps = dict(self._bindings), 0
            self.unboxer.known.clear()
            changes = dict(self._statement(self.loop))
            if self._bindings == before and not self._is_first_round:
                break
            self._is_first_round = False
        else:
            raise UnbatchableError("the types of its variables do not settle")
        fill, loop = self.draft.fill, self.loop
        changes = {node: text for node, text in changes.items() if text != self.draft.text(node)}
        lines = [f"{name} = {self._viewing(array)}" for array, name in self.views.items()]
        lines += (fill("x = float(x)", {"x": name}) for name in self._converted)
        before_loop, after_loop = self._restoring()
        body = dedented(self.module, loop, self.draft.text_with(loop, changes))
        text = "\n".join([*lines, *before_loop, body, *after_loop])
        if self.has_rows:
            text = f"if {self._has_pass}:\n{textwrap.indent(text, '    ')}"
        doubtful = doubtful_numbers(self.module, loop)
        if tests := [fill("isinstance(x, (int, float))", {"x": each}) for each in doubtful]:
            new, old = (
                textwrap.indent(each, "    ") for each in (text, dedented(self.module, loop))
            )
            return f"if {' and '.join(tests)}:\n{new}\nelse:\n{old}"
        return text

    def _viewing(self, array: ast.expr | str) -> str:
        template = "view(x, writes=True)" if array in self._written else "view(x)"
        return self.draft.fill(template, {"view": self._helper, "x": array})

    @cached_property
    def _helper(self) -> str:
        return self.draft.define("python_numbers", _VIEW)

    def _statement(self, node: ast.stmt) -> Iterator[tuple[ast.expr, str]]:
        """Yield the new text of each expression of a statement."""
        unboxer = self.unboxer
        match node:
            case ast.If() | ast.While():
                yield node.test, unboxer.test(node.test)
            case ast.For():
                yield from self._header(node)
            case ast.Assign(targets=[target], value=value):
                yield from self._assignment(target, value)
            case ast.AugAssign(target=ast.Name() | ast.Subscript() as target, value=value):
                yield from self._update(node, target, value)
            case _ if hasattr(node, "body") or isinstance(node, ast.Match | ast.Delete):
                raise UnbatchableError("it has a statement that cannot be followed")
            case _:
                parts = (each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr))
                for each in parts:
                    yield each, unboxer.target(each) if _is_target(each) else unboxer.boxed(each)
        for inner in (*getattr(node, "body", ()), *getattr(node, "orelse", ())):
            yield from self._statement(inner)

    def _assignment(self, target: ast.expr, value: ast.expr) -> Iterator[tuple[ast.expr, str]]:
        unboxer = self.unboxer
        match target, value:
            case ast.Tuple(targets), ast.Tuple(values) if len(targets) == len(values):
                for pair in zip(targets, values, strict=True):
                    yield from self._assignment(*pair)
            case ast.Name(), _ if self._is_own(target):
                text, self._bindings[target], _ = unboxer.code(value)
                yield value, text
            case ast.Subscript(), _ if may_give_none(self.module, self.loop):
                yield from self._as_before(target, value)
            case ast.Subscript(), _ if self._takes(target, (code := unboxer.code(value)).unboxed):
                yield target, unboxer.code(target).text
                yield value, code.text
            case _:
                yield from self._as_before(target, value)

    def _as_before(self, target: ast.expr, value: ast.expr) -> list[tuple[ast.expr, str]]:
        return [(target, self.unboxer.target(target)), (value, self.unboxer.boxed(value))]

    def _update(
        self, node: ast.AugAssign, target: ast.Name | ast.Subscript, value: ast.expr
    ) -> Iterator[tuple[ast.expr, str]]:
        unboxer = self.unboxer
        old, new, result = unboxer.operands(node, node.op, target, value)
        is_kept = not isinstance(node.op, ast.Pow) and old == unboxer.code(target).text
        if isinstance(target, ast.Subscript):
            is_kept = is_kept and self._takes(target, result)
            yield from [(target, old), (value, new)] if is_kept else self._as_before(target, value)
        elif is_kept and self._is_own(target):
            self._bindings[target] = result
            yield value, new
        elif self._name(target):
            raise UnbatchableError("it updates a number in a way that Python's does not allow")
        else:
            yield value, unboxer.boxed(value)

    def _header(self, loop: ast.For) -> Iterator[tuple[ast.expr, str]]:
        pairs = list(self._walked(loop.target, loop.iter))
        walked, is_sure = walked_forms(self.module, loop, [each for _, each in pairs])
        for target, iterable in pairs:
            forms = self.module.seen.forms(iterable) or (
                walked.get(iterable, ()) if is_sure else ()
            )
            name = _scalar_type(forms, 1)
            if (
                name
                and isinstance(target, ast.Name)
                and self._is_own(target)
                and is_path(iterable)
                and not may_be_list(self.module, iterable)
            ):
                self._bindings[target] = Unboxed(name)
                self.steps += sum(
                    self.module.seen.context.data.rows[r].count
                    for r in self.module.seen.iterations(loop)
                ) // len(pairs)
                yield iterable, self._viewing(iterable)
            else:
                yield iterable, self.unboxer.boxed(iterable)

    def _walked(self, target: ast.expr, iterable: ast.expr) -> Iterator[tuple[ast.expr, ast.expr]]:
        """Yield what a loop goes through, each with the target that takes its items."""
        callee = self.module.scopes.qualified(getattr(iterable, "func", iterable))
        match callee, target, iterable:
            case "builtins.enumerate", ast.Tuple([_, inner]), ast.Call(args=[items], keywords=[]):
                yield from self._walked(inner, items)
            case "builtins.zip", ast.Tuple(targets), ast.Call(_, parts, []) if len(parts) == len(
                targets
            ):
                for pair in zip(targets, parts, strict=True):
                    yield from self._walked(*pair)
            case _:
                yield target, iterable

    def _takes(self, target: ast.Subscript, value: Unboxed | None) -> bool:
        """Whether an element can be given a Python number, as it was given the scalar."""
        held = _scalar_type(self.module.seen.forms(target.value), len(index_items(target.slice)))
        stored = [call.arguments[2:] for call in self.module.seen.calls(target)]
        is_real = all(
            type_of(form).is_number and type_of(form).kind in "biuf"
            for each in stored
            for form in each
        )
        if held == DOUBLE:
            return is_real and bool(stored or value)
        is_integer = value is not None and value.is_always and "int" in value.type_name
        return is_integer and held in (value and value.type_name, "int64")

    def _element(self, node: ast.Subscript) -> Code | None:
        module, indices = self.module, index_items(node.slice)
        name = _scalar_type(module.seen.forms(node.value), len(indices))
        calls = module.seen.calls(node)
        is_element = calls and all(call.effect is Effect.ELEMENT for call in calls)
        if not (name and is_element and is_path(node.value) and self._is_fixed(node.value)):
            return None
        is_wrapping = "int" in name and not self._may_assume and self._is_added(node)
        if is_wrapping or may_be_list(module, node.value):
            return None
        array = self.draft.text(node.value)
        *outer, last = indices
        if outer and self._has_pass and self._always_runs(node) and all(map(self._is_fixed, outer)):
            array, indices = f"{array}[{', '.join(map(self.draft.text, outer))}]", [last]
        elif not (array := self._read_early(node.value)):
            return None
        if array not in self.views:
            stem = ast.unparse(node.value).rpartition(".")[2]
            self.views[array] = self.draft.fresh(f"{stem}_{'row' if '[' in array else 'view'}")
        self.elements.add(node)
        if _is_target(node) and not all(map(is_private, origins(module, node.value))):
            self._written.add(array)
        return Code(
            f"{self.views[array]}[{', '.join(map(self.unboxer.index, indices))}]", Unboxed(name)
        )

    def _read_early(self, path: ast.expr) -> str:
        """Return code for an array that cannot fail before the loop, if there is any."""
        if can_be_read(self.module, path, self.loop):
            return self.draft.text(path)
        if isinstance(path, ast.Attribute) and can_be_read(self.module, path.value, self.loop):
            return self.draft.fill(f"getattr(x, '{path.attr}', None)", {"x": path.value})
        return ""

    def _is_added(self, node: ast.expr) -> bool:
        """NumPy's integers wrap and Python's do not, so those are better left as they are."""
        op = getattr(self.module.file.parent(node), "op", None)
        return isinstance(op, ast.Add | ast.Sub | ast.Mult)

    def _name(self, node: ast.Name) -> Unboxed | None:
        """In the first round, an assignment that is still to come counts for nothing."""
        start = Unboxed(DOUBLE) if node.id in self._converted else None
        found = []
        for binding in self.module.flow.definitions(node):
            if not self.module.file.is_within(binding, self.loop):
                found.append(start)
            elif binding in self._bindings or not self._is_first_round:
                found.append(self._bindings.get(binding))
        return either(found)

    def _is_own(self, name: ast.Name) -> bool:
        scopes = self.module.scopes
        variable = scopes.variable_of(name)
        return variable.scope is scopes.frame(self.loop) and not (
            scopes.is_read_elsewhere(variable) or scopes.is_bound_elsewhere(variable)
        )

    def _is_fixed(self, node: ast.expr) -> bool:
        """Whether arithmetic on names has the same value before the loop as throughout it."""
        kinds = ast.Name, ast.Attribute, ast.Constant, ast.BinOp, ast.Add, ast.Sub, ast.expr_context
        value, change = effects(self.module, node), self._effects
        is_plain = all(isinstance(each, kinds) for each in ast.walk(node))
        return is_plain and value.is_pure and not may_rebind(self.module, change, value)

    def _always_runs(self, node: ast.expr) -> bool:
        file = self.module.file
        statement = file.statement(node)
        if statement not in self.loop.body or hasattr(statement, "body"):
            return False
        earlier = self.loop.body[: self.loop.body.index(statement) + 1]
        skipping = ast.BoolOp, ast.Break, ast.Continue, ast.IfExp, ast.Raise, ast.Return
        return not any(isinstance(inner, skipping) for each in earlier for inner in ast.walk(each))

    @cached_property
    def _has_pass(self) -> str:
        """Code for whether the loop makes a pass. Without one, a row may not exist."""
        match self.loop:
            case ast.For(iter=ast.Call(function, arguments, []) as header, orelse=[]):
                is_range = self.module.scopes.qualified(function) == "builtins.range"
                is_pure = effects(self.module, *arguments).is_pure
                return self.draft.text(header) if is_range and is_pure else ""
        return ""

    def _doubles_at_the_start(self) -> list[str]:
        """Return the names that hold NumPy's doubles before the loop, and would slow it down."""
        module, loop = self.module, self.loop
        operands = (
            node
            for node in ast.walk(loop)
            if isinstance(node, ast.Name)
            and isinstance(module.file.parent(node), ast.AugAssign | ast.BinOp)
        )
        return [
            name
            for name in dict.fromkeys(node.id for node in operands if self._is_own(node))
            if {type_of(form).name for form in forms_before(module, name, loop)}
            == {"numpy.float64"}
            and is_bound_before(module, name, loop)
        ]

    def _outlives_an_error(self, name: str) -> bool:
        """Whether a name may be read after an error has skipped the lines below the loop."""
        file, scopes, loop = self.module.file, self.module.scopes, self.loop
        is_caught = any(
            isinstance(each, ast.Try | ast.TryStar)
            or (isinstance(each, ast.With) and may_swallow(each))
            for each in file.ancestors(loop)
        )
        reads = scopes.reads(scopes.variable(name, loop))
        return is_caught and not all(file.is_within(each, loop) for each in reads)

    def _restoring(self) -> tuple[list[str], list[str]]:
        """Return the lines around the loop that give its results their old types."""
        module, loop, fill = self.module, self.loop, self.draft.fill
        before, after = [], []
        targets = [
            each for each in ast.walk(loop) if isinstance(each, ast.Name) and _is_target(each)
        ]
        for name in dict.fromkeys([*self._converted, *(each.id for each in targets)]):
            found = [self._bindings.get(each) for each in targets if each.id == name]
            found += [Unboxed(DOUBLE)] if name in self._converted else []
            if self._outlives_an_error(name) and either(found):
                raise UnbatchableError(f"an error would leave `{name}` a Python number")
            is_needed = module.flow.is_live_after(loop, name)
            if not (is_needed and (unboxed := either(found))):
                continue
            if self.unboxer.may_be_complex or not (
                unboxed.is_always and is_bound_before(module, name, loop)
            ):
                raise UnbatchableError(f"the type that `{name}` has afterwards is not known")
            line = fill(f"x = np.{unboxed.type_name}(x)", {"x": name})
            if name not in self._converted:
                if unboxed.type_name != DOUBLE:  # equal integers may be one object
                    raise UnbatchableError(f"the type that `{name}` has afterwards is not known")
                first = self.draft.fresh(f"first_{name}")
                before.append(f"{first} = {name}")
                line = f"if {name} is not {first}:\n    {line}"
            after.append(line)
        return before, after


def _is_target(node: ast.expr) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store)


def _scalar_type(forms: Sequence[Argument], rank: int) -> str | None:
    """Return the type of an array's elements, if a memory view gives them with the same values."""
    match list(set(map(type_of, forms))):
        case [found] if found.is_array and found.ndim == rank and found.kind in "iuf":
            dtype = np.dtype(found.dtype)
            is_plain = dtype.isnative and all(getattr(each, "aligned", False) for each in forms)
            return dtype.name if is_plain and (found.kind != "f" or dtype.name == DOUBLE) else None
    return None


def _unbox(site: Site) -> Iterator[Rewrite]:
    module, loop = site
    assert isinstance(loop, ast.For | ast.While)
    is_left = any(isinstance(each, Function | ast.Yield) for each in ast.walk(loop))
    is_left = is_left or is_resized(module, loop)
    if is_left or has_narrow_floats(module, loop) or saw_other_types(module, loop):
        return
    for may_assume in False, True:
        with contextlib.suppress(UnbatchableError):
            rewriter = _Rewriter(module, loop, may_assume=may_assume)
            text = rewriter.text()
            if rewriter.unboxer.assumes == may_assume and rewriter.has_effect:
                rewriter.draft.replace(loop, text)
                assumption = _NO_OVERFLOW if may_assume else ""
                yield Rewrite(rewriter.draft, loop, _saving(rewriter), assumption=assumption)


def _is_mostly_on_arrays(site: Site) -> bool:
    """Whether whole arrays take so much of a loop that a trial's noise would pass for a gain."""
    seen = site.module.seen
    calls = {row: seen.context.call(row) for row in seen.rows_in(site.node)}
    on_arrays = (row for row, call in calls.items() if call.effect is not Effect.ELEMENT)
    large = (row for row in on_arrays if any(array.size > 1 for array in calls[row].arrays))
    stays_ns = sum(seen.context.data.rows[row].timing.total_ns for row in large)
    return stays_ns > _MOST_STAYING * seen.nanoseconds(site.node)


def _saving(rewriter: _Rewriter) -> float:
    """Return the share of the loop's time that it saves, by the ops that go and those that stay."""
    module, loop, seen = rewriter.module, rewriter.loop, rewriter.module.seen
    counts = {each: seen.count(each) for each in rewriter.elements}
    lengths = [max(form.shape) for each in counts for form in seen.arrays(each.value)]
    entries = max(counts.values(), default=0) / max([1, *lengths])
    is_indexed = not rewriter.has_rows and any(index_items(each.slice)[1:] for each in counts)
    share = _INDEXED_SHARE if is_indexed else _FLAT_SHARE
    saved = (sum(counts.values()) + rewriter.steps) * _ELEMENT_NS * share
    saved += _MOST_SAVING * sum(map(seen.own_nanoseconds, rewriter.unboxer.replaced))
    saved -= entries * len(rewriter.views) * _VIEW_NS

    total = 1
    for number in seen.rows_in(loop):
        row, is_element = (
            seen.context.data.rows[number],
            seen.context.call(number).effect is Effect.ELEMENT,
        )
        total += row.count * _ELEMENT_NS + (0 if is_element else row.timing.total_ns)
    calls = (each for each in ast.walk(loop) if isinstance(each, ast.Call))
    if effects(module, loop).unknown or any(map(module.helper, calls)):
        total = max(total, unprofiled_nanoseconds(module, loop))
    return min(max(saved / total, 0), _MOST_SAVING)


PYTHON_NUMBERS = SourceRule(
    name="python-numbers",
    cause=PenaltyCause.SCALAR_ACCESS,
    explanation="A loop computes with NumPy's scalars, which are several times slower than "
    "Python's own numbers. A `memoryview` of an array reads and writes the same memory, but gives "
    "Python numbers. `ndprof fix --numba` tries compiling the loop instead.",
    example=example(
        """
        level = np.zeros(len(signal))
        for t in range(1, len(signal)):
            level[t] = 0.9 * level[t - 1] + 0.1 * np.abs(signal[t])
        return level
        """,
        signal="array(n)",
    ),
    pattern=of_kind(ast.For, ast.While),
    pays=lambda site: is_busy(site) and not _is_mostly_on_arrays(site),
    replacement=_unbox,
    more_examples=[
        example(
            """
            for i in range(len(x)):
                root, step, count = 3.0, 1, 0
                while count < 9 and np.abs(step) > 1e-8:
                    step = (x[i] - root + 0.3 * np.sin(root)) / (1.0 - 0.3 * np.cos(root))
                    root += step
                    count += 1
                x[i] = root
            """,
            x="array(n)",
        )
    ],
)
