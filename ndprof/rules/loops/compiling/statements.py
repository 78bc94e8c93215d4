"""Writes the user's statements into a kernel: those on arrays as loops, the others as they are."""

import ast
import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ndprof.model.calls import Array, Effect
from ndprof.rules.loops.compiling.elementwise import WORTH_STORING
from ndprof.rules.loops.compiling.expressions import Expressions, overlaps
from ndprof.rules.loops.compiling.guard import Passes, UnfusableError, names_in, tidied
from ndprof.rules.loops.compiling.kernel import Kernel, Shape, Value
from ndprof.rules.loops.compiling.operations import (
    constant,
    has_several_dtypes,
    is_array,
    output_of,
    result_of,
)
from ndprof.rules.loops.compiling.stores import store
from ndprof.rules.loops.compiling.support import ALIKE, FROM_SHAPE, widens_unsigned, works_on_arrays
from ndprof.rules.loops.nests.polynomials import Polynomial
from ndprof.rules.loops.nests.syntax import leaves
from ndprof.rules.loops.patches import dedented
from ndprof.source.definitions import assigned_value
from ndprof.source.draft import UnwritableError
from ndprof.source.effects import effects
from ndprof.source.module import Module
from ndprof.source.operands import OPERATORS
from ndprof.source.values import is_new_array


class Statements:
    def __init__(self, kernel: Kernel, *, fuses: bool = True) -> None:
        self._kernel, self._module, self._interface = kernel, kernel.module, kernel.interface
        self._expressions, self._fuses = Expressions(kernel), fuses
        #: The shapes that must be the same in each pass of the innermost loop.
        self._carried: dict[str, Shape] = {}
        self._left: list[ast.AST] = []

    def write(self) -> list[ast.AST]:
        """Write the whole body, and return the code whose work on arrays is left as it is."""
        kernel, interface = self._kernel, self._interface
        for node in interface.nodes:
            if isinstance(node, ast.Call) and widens_unsigned(self._module, node):
                interface.respell(node.func, kernel.numpy("int64"))
        for name, rank in interface.ranks.items() if self._fuses else ():
            if name in interface.parameters and name in interface.assigned:
                interface.first_shapes[shape := kernel.fresh(f"{name}_shape")] = name
                kernel.shapes[name] = tuple(Polynomial.of(f"{shape}[{a}]") for a in range(rank))
        if interface.expression:
            self._return(interface.expression)
        else:
            self._block(interface.statements)
        if all(line.strip()[:1] in ("", "#") for line in kernel.lines):
            raise UnwritableError("nothing reads what it computes")
        if interface.results:
            kernel.emit(f"return {', '.join(interface.results)}")
        for name, array in interface.first_shapes.items():
            if any(f"{name}[" in line for line in kernel.lines):
                kernel.lines.insert(0, f"{name} = {array}.shape")
        return self._left

    def _block(self, block: Sequence[ast.stmt]) -> None:
        self._lines(block)
        self._store(*self._kernel.deferred)

    def _lines(self, block: Sequence[ast.stmt]) -> None:
        kernel, file = self._kernel, self._module.file
        for before, statement in zip([None, *block], block, strict=False):
            start = file.line_start((before.end_lineno or 0) + 1 if before else statement.lineno)
            for line in file.between(start, file.start(statement)).split("\n")[:-1]:
                if line.strip()[:1] in ("", "#"):
                    kernel.emit(line.strip())
            self._statement(statement)
            is_live = self._module.flow.is_live_after
            kernel.deferred = {n: v for n, v in kernel.deferred.items() if is_live(statement, n)}

    def _statement(self, statement: ast.stmt) -> None:
        kernel = self._kernel
        taken = self._interface.branches.taken
        if isinstance(statement, ast.If) and statement in taken:
            self._lines(taken[statement])
            return
        if isinstance(statement, ast.For | ast.If | ast.While):
            self._store(*kernel.deferred)
            has_setting = any(each in taken for each in ast.walk(statement))
            if has_setting or (self._fuses and works_on_arrays(self._module, statement)):
                self._compound(statement)
                return
        bound = _bound(self._module, statement)
        self._store(
            *(n for n, v in self._outlasting(statement) if n not in bound and v.names & bound)
        )
        if self._fuses and works_on_arrays(self._module, statement):
            with contextlib.suppress(UnfusableError), kernel.attempt():
                self._fuse(statement)
                return
        self._left += [statement] if works_on_arrays(self._module, statement) else []
        is_jump = isinstance(statement, ast.Break | ast.Continue)
        if is_jump or effects(self._module, statement).mutates:
            self._store(*kernel.deferred)
        self._expressions.store_deferred(*ast.walk(statement))
        if self._interface.attribute and statement is self._interface.statements[-1]:
            raise UnfusableError("Numba cannot set an attribute")
        self._keep(statement, self._interface.text(statement))
        if leaves(statement, ast.Break, ast.Continue):
            self._keep_shapes()

    def _outlasting(self, statement: ast.stmt) -> list[tuple[str, Value]]:
        is_live = self._module.flow.is_live_after
        return [(n, value) for n, value in self._kernel.deferred.items() if is_live(statement, n)]

    def _store(self, *names: str) -> None:
        for name in names:
            self._kernel.stored(self._kernel.deferred.pop(name), name)

    def _keep(self, statement: ast.stmt, text: str) -> None:
        """Write a statement as it is, and note the shapes and the integers that it assigns."""
        kernel, file = self._kernel, self._module.file
        shapes, integers = {}, {}
        nodes = ast.walk(statement) if isinstance(statement, ast.Assign) else ()
        for name in (each for each in nodes if isinstance(each, ast.Name)):
            if isinstance(name.ctx, ast.Store) and (value := assigned_value(name, file)):
                with contextlib.suppress(UnfusableError), kernel.attempt():
                    if known := kernel.shapes.get(self._interface.name_of(value)):
                        shapes[name.id] = known
                    elif is_array(self._module, value):
                        shapes[name.id] = self._shape_of(value)
                    else:
                        integers[name.id] = self._expressions.integer(value)
        comments = file.comments(
            file.end(statement), file.line_start((statement.end_lineno or 0) + 1)
        )
        kernel.emit("  ".join([dedented(self._module, statement, text), *(c for _, c in comments)]))
        kernel.forget(bound := _bound(self._module, statement))
        kernel.shapes |= {n: shape for n, shape in shapes.items() if not bound & names_in(*shape)}
        kernel.integers |= {n: each for n, each in integers.items() if not bound & names_in(each)}

    def _shape_of(self, node: ast.expr) -> Shape:
        names = {call.op.name for call in self._module.seen.calls(node)}
        if not self._fuses or works_on_arrays(self._module, node):
            raise UnfusableError("it would have to be computed")
        match node:
            case ast.Call(keywords=keywords) if any(each.arg != "dtype" for each in keywords):
                raise UnfusableError("a setting may change its shape")
            case ast.Call(ast.Attribute(array, "copy"), []):
                return self._shape_of(array)
            case ast.Call(args=[array, *_]) if names and names <= ALIKE:
                return self._shape_of(array)
            case ast.Call(args=[ast.Attribute(array, "shape"), *_]) if names & FROM_SHAPE:
                return self._shape_of(array)
            case ast.Call(args=[shape, *_]) if names & FROM_SHAPE:
                lengths = getattr(shape, "elts", [shape])
                if {each.kind for part in lengths for each in self._module.seen.types(part)} != {
                    "i"
                }:
                    raise UnfusableError("its shape is a variable")
                return tuple(map(self._expressions.integer, lengths))
        count = len(self._kernel.lines)
        value = self._expressions.value(node)
        if len(self._kernel.lines) != count or value.mask:
            raise UnfusableError("its shape is only known when it runs")
        return value.shape

    def _fuse(self, statement: ast.stmt) -> None:
        kernel, module, expressions = self._kernel, self._module, self._expressions
        match statement:
            case ast.Return(ast.expr() as value):
                self._return(value)
            case ast.Assign([target], value) if target is self._interface.attribute:
                self._return(value)
            case ast.Assign([ast.Name() as name], value) if is_array(module, value):
                self._define(name, value)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if all(
                is_array(module, each) for each in values
            ):
                self._define_together(targets, values)
            case ast.AugAssign(target, op, value) if is_array(module, target):
                self._assign(statement, [target], value, OPERATORS[type(op)])
            case ast.Assign(targets, value) if all(map(self._is_slice, targets)):
                self._assign(statement, targets, value)
            case ast.Expr(call) if out := output_of(module, call):
                self._assign(statement, [out], call)
            case ast.AugAssign(value=value) if is_array(module, value):
                raise UnfusableError("a number becomes an array")
            case ast.Assign() | ast.AugAssign():
                if effects(module, statement).mutates:
                    self._store(*dict(self._outlasting(statement)))
                expressions.store_deferred(*ast.walk(statement), unless_reduced=True)
                self._keep(statement, expressions.number_code(statement))
            case _:
                raise UnfusableError("it is no assignment")
        kernel.deferred = dict(self._outlasting(statement))

    def _is_slice(self, target: ast.expr) -> bool:
        effects = {call.effect for call in self._module.seen.calls(target)}
        return isinstance(target, ast.Subscript) and effects == {Effect.COMPUTE}

    def _return(self, node: ast.expr) -> None:
        results = []
        for each in node.elts if isinstance(node, ast.Tuple) else [node]:
            if works_on_arrays(self._module, each) and is_array(self._module, each):
                value = self._new_value(each)
                results.append(self._array_name(value, self._kernel.fresh("result")))
            else:
                results.append(self._expressions.code_of(each))
        comma = "," if isinstance(node, ast.Tuple) and len(results) == 1 else ""
        self._kernel.emit(f"return {', '.join(tidied(f'({each})') for each in results)}{comma}")

    def _new_value(self, node: ast.expr) -> Value:
        """Return the value of an expression that makes an array in C order, or a number."""
        whole = made = result_of(self._module, node)
        while isinstance(whole, ast.Subscript) and not is_new_array(self._module, whole):
            whole = whole.value
        is_new = is_new_array(self._module, whole) and all(
            map(_has_c_order, self._module.seen.arrays(made))
        )
        if is_array(self._module, node) and (has_several_dtypes(self._module, made) or not is_new):
            raise UnfusableError("it is a view, or has another order or dtype")
        return self._expressions.value(node)

    def _array_name(self, value: Value, name: str) -> str:
        """Return a variable that holds all elements. A reduction has made one already."""
        kernel = self._kernel
        if value.at in kernel.totals:
            return kernel.totals[value.at]
        kernel.stored(value, name)
        return name

    def _define_together(self, targets: Sequence[ast.expr], values: Sequence[ast.expr]) -> None:
        read = {n.id for each in values for n in ast.walk(each) if isinstance(n, ast.Name)}
        for target, value in zip(targets, values, strict=False):
            if not isinstance(target, ast.Name) or target.id in read:
                raise UnfusableError("the order of its parts matters")
            self._define(target, value)

    def _define(self, target: ast.Name, node: ast.expr) -> None:
        kernel, name, value = self._kernel, target.id, self._new_value(node)
        is_circular = name in value.names | names_in(*value.shape)
        if not is_circular and self._can_wait(target, value):
            kernel.forget({name})
            kernel.deferred[name] = replace(value, cost=max(value.cost, 1))
            return
        if not is_circular:
            kernel.forget({name})
        made = self._array_name(value, kernel.fresh(f"new_{name}") if is_circular else name)
        if made != name:
            kernel.emit(f"{name} = {made}")
            kernel.forget({name})
            kernel.shapes |= {} if name in names_in(*value.shape) else {name: value.shape}

    def _can_wait(self, target: ast.Name, value: Value) -> bool:
        """Whether to compute an array's elements where they are read costs less than to store."""
        file, uses = self._module.file, self._module.flow.uses(target)
        if uses is None or not set(uses) <= self._interface.all_nodes:
            return False
        parents = list(map(file.parent, uses))
        is_sliced = any(
            getattr(each, "value", None) in uses for each in parents if type(each) is ast.Subscript
        )
        is_once = len(set(map(file.statement, uses))) == 1 and not (is_sliced and uses[1:])
        return bool(value.mask) or (bool(value.cost) and (is_once or value.cost < WORTH_STORING))

    def _assign(
        self, statement: ast.stmt, targets: Sequence[ast.expr], node: ast.expr, op: str = ""
    ) -> None:
        kernel, expressions = self._kernel, self._expressions
        expressions.store_deferred(*(getattr(each, "value", each) for each in targets))
        count, places = len(kernel.lines), list(map(expressions.place, targets))
        if places[1:] and (len(kernel.lines) > count or any(each.mask for each in places)):
            raise UnfusableError("the first store may change where the second goes")
        for place in places:
            self._store(*(n for n, v in self._outlasting(statement) if overlaps(kernel, v, place)))
        expressions.target, expressions.output = places[0], targets[0]
        try:
            value = expressions.value(node)
        finally:
            expressions.target = expressions.output = None
        if places[1:] and value.shape:
            if not is_new_array(self._module, node):
                raise UnfusableError("the first store may change what the second stores")
            value = kernel.stored(value, kernel.fresh("new"))
        for place in places:
            store(kernel, place, value, op)

    def _compound(self, statement: ast.For | ast.If | ast.While) -> None:
        kernel, text = self._kernel, self._interface.text
        header = statement.iter if isinstance(statement, ast.For) else statement.test
        bound, shapes = _bound(self._module, statement), dict(kernel.shapes)
        if isinstance(statement, ast.If):
            code = self._header(header)
            integers, ends = dict(kernel.integers), []
            for line, block in (f"if {code}:", statement.body), ("else:", statement.orelse):
                kernel.shapes, kernel.integers = dict(shapes), dict(integers)
                with kernel.block(line) if block else contextlib.nullcontext():
                    self._block(block)
                ends.append(kernel.shapes)
            kernel.forget(bound)
            kernel.shapes = {n: shape for n, shape in ends[0].items() if ends[1].get(n) == shape}
            return
        if statement.orelse:
            raise UnfusableError("the loop has an `else`")
        is_tested_inside = isinstance(statement, ast.While) and works_on_arrays(
            self._module, header
        )
        line = f"for {text(statement.target)} in" if isinstance(statement, ast.For) else "while"
        code = "True" if is_tested_inside else self._header(header)
        passes, rows = list(self._passes(statement)), dict(self._rows(statement))
        kernel.forget(bound)
        # An array that each pass makes anew has to keep its shape.
        carried = {n: s for n, s in shapes.items() if n in bound and not bound & names_in(*s)}
        carried = {n: s for n, s in carried.items() if self._is_carried(statement, n)}
        kernel.shapes |= carried
        before, loops = (dict(kernel.shapes), dict(kernel.integers)), kernel.guard.loops
        kernel.guard.loops, outer, self._carried = [*loops, *passes], self._carried, carried
        kernel.shapes |= {n: shape for n, shape in rows.items() if not bound & names_in(*shape)}
        with kernel.block(f"{line} {code}:"):
            if is_tested_inside:
                with kernel.block(f"if {tidied(f'not ({self._header(header)})')}:"):
                    kernel.emit("break")
            self._block(statement.body)
        self._keep_shapes()
        self._carried = outer
        (kernel.shapes, kernel.integers), kernel.guard.loops = before, loops

    def _keep_shapes(self) -> None:
        """Where a pass ends, the arrays that it has made anew must have their old shapes."""
        for name, shape in self._carried.items():
            if len(now := self._kernel.shapes.get(name, ())) != len(shape):
                raise UnfusableError("an array changes its shape")
            for lengths in zip(now, shape, strict=True):
                self._kernel.guard.require_equal(*lengths)

    def _header(self, node: ast.expr) -> str:
        """Return the code of a test or of what a loop goes through, as one line."""
        if works_on_arrays(self._module, node):
            with contextlib.suppress(UnfusableError), self._kernel.attempt():
                return self._expressions.code_of(node)
            self._left.append(node)
        code = self._interface.text(node)
        return tidied(f"({code})") if "\n" in code else code

    def _rows(self, loop: ast.stmt) -> Iterator[tuple[str, Shape]]:
        """Yield the shapes of the rows that a loop takes from arrays."""
        pending = [(loop.target, loop.iter)] if isinstance(loop, ast.For) else []
        for target, items in pending:
            match target, items, self._module.scopes.qualified(getattr(items, "func", items)):
                case ast.Tuple([_, item]), ast.Call(_, [inner]), "builtins.enumerate":
                    pending.append((item, inner))
                case ast.Tuple(parts), ast.Call(_, given), "builtins.zip":
                    pending += zip(parts, given, strict=False)
                case ast.Name(row), _, _ if name := self._interface.name_of(items):
                    axes = range(1, self._interface.ranks.get(row, 0) + 1)
                    if axes:
                        yield row, tuple(self._expressions.length(name, axis) for axis in axes)

    def _is_carried(self, loop: ast.stmt, name: str) -> bool:
        """Whether a pass may read what an earlier one assigned."""
        nodes = list(ast.walk(loop))
        reads = (each for each in nodes if isinstance(each, ast.Name) and each.id == name)
        definitions = (
            self._module.flow.definitions(each) for each in reads if type(each.ctx) is ast.Load
        )
        return any(not each <= set(nodes) for each in definitions)

    def _passes(self, loop: ast.stmt) -> Iterator[Passes]:
        match loop:
            case ast.For(ast.Name(variable), ast.Call(function, given)) if (
                self._module.scopes.qualified(function) == "builtins.range"
            ):
                with contextlib.suppress(UnfusableError):
                    ends = [Polynomial.of(0), *map(self._expressions.integer, given[:2])][-2:]
                    is_rising = not given[2:] or constant(given[2]) > 0
                    low, high = (ends[0], ends[1] - 1) if is_rising else (ends[1] + 1, ends[0])
                    bound = {name for each in loop.body for name in _bound(self._module, each)}
                    if not (bound & {variable} or (bound | {variable}) & names_in(low, high)):
                        yield Passes(variable, low, high)


def _bound(module: Module, statement: ast.stmt) -> set[str]:
    """Return the variables that get another object, which an update of an array does not give."""
    return {
        node.id
        for node in ast.walk(statement)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        if not (isinstance(module.file.parent(node), ast.AugAssign) and is_array(module, node))
    }


def _has_c_order(array: Array) -> bool:
    strides = [s for s, length in zip(array.strides, array.shape, strict=True) if length > 1]
    return strides == sorted(strides, reverse=True)
