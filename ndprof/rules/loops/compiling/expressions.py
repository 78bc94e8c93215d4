"""Turns an expression on arrays into a way to compute its elements."""

import ast
import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ndprof.model.calls import Effect
from ndprof.ops.axes import op_axes
from ndprof.rules.loops.compiling import views
from ndprof.rules.loops.compiling.elementwise import WORTH_STORING, applied, is_elementwise
from ndprof.rules.loops.compiling.guard import UnfusableError, tidied
from ndprof.rules.loops.compiling.kernel import Kernel, Mask, Value, joined
from ndprof.rules.loops.compiling.operations import (
    called,
    constant,
    formula_of,
    has_several_dtypes,
    is_array,
    is_dots,
    is_new_axis,
    output_of,
    slice_behind,
    takes_arrays,
    types_of,
)
from ndprof.rules.loops.compiling.reductions import REDUCTIONS, along, product, with_axes
from ndprof.rules.loops.compiling.support import works_on_arrays
from ndprof.rules.loops.nests.polynomials import Polynomial
from ndprof.source import scopes
from ndprof.source.effects import is_pure
from ndprof.source.module import Helper
from ndprof.source.operands import index_items
from ndprof.source.scopes import Comprehension
from ndprof.source.unrecorded import ran_unrecorded

#: Numba has no `float16`, and mixes `uint64` with other integers into floats.
_DTYPES = frozenset(
    {"bool", "float32", "float64", "complex64", "complex128", "uint8", "uint16", "uint32"}
    | {f"int{bits}" for bits in (8, 16, 32, 64)}
)
_MOST_UNROLLED = 3
_ARITHMETIC = {ast.Add: Polynomial.__add__, ast.Sub: Polynomial.__sub__}


class Expressions:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._module, self._seen = kernel, kernel.module, kernel.module.seen
        self._interface = kernel.interface
        #: The array that the present statement writes to.
        self.target: Value | None = None
        #: Its expression, where that is the `out` of a ufunc.
        self.output: ast.expr | None = None

    def value(self, node: ast.expr) -> Value:
        """Numbers and reductions in it are computed now, and its elements when they are read."""
        if not is_array(self._module, node):
            return self._number(node)
        if helper := formula_of(self._module, node):
            with self._inside(helper) as result:
                return self.value(result)
        if ran_unrecorded(self._module, node) or self._seen.library_calls(node):
            raise UnfusableError("it is not always NumPy's")
        found = self._array(node)
        if len(found.shape) != len(seen := self._seen_shape(node)) and not found.mask:
            raise UnfusableError("it has other axes than expected")
        return found if found.mask else replace(found, seen=seen)

    def place(self, node: ast.expr) -> Value:
        """Return the part of an array that a target stands for."""
        if isinstance(node, ast.Subscript) and is_array(self._module, node.value):
            found = self._subscript(node)
        else:
            found = self._variable(node)
        if found.cost or not found.shape:
            raise UnfusableError("it is no slice")
        return found

    def number_code(self, node: ast.expr | ast.stmt) -> str:
        """Return code on numbers, with its reductions of arrays computed beforehand."""
        changes, module = {}, self._module
        pending: list[ast.AST] = [node]
        for each in pending:
            if isinstance(each, ast.expr) and takes_arrays(module, each):
                if is_array(module, each) or isinstance(getattr(each, "ctx", None), ast.Store):
                    raise UnfusableError("it is no number")
                changes[each] = tidied(self._operation(each).at(()))
            elif isinstance(each, ast.expr) and (helper := formula_of(module, each)):
                if is_array(module, each):
                    raise UnfusableError("it is no number")
                with self._inside(helper) as result:
                    changes[each] = self.code_of(result)
            elif self._is_out_of_reach(each):
                raise UnfusableError("a reduction in it cannot be computed beforehand")
            else:
                pending += ast.iter_child_nodes(each)
        return self._interface.text(node, changes)

    def _is_out_of_reach(self, node: ast.AST) -> bool:
        """Whether it works on arrays only at times or in a helper, or changes them meanwhile."""
        module = self._module
        match node:
            case ast.BoolOp(values=[_, *parts]) | ast.Compare(comparators=[_, *parts]):
                pass
            case ast.IfExp(_, body, orelse):
                parts = [body, orelse]
            case ast.Call() if helper := module.helper(node):
                return works_on_arrays(helper.module, helper.function) or not is_pure(module, node)
            case _:
                return isinstance(node, Comprehension) and works_on_arrays(module, node)
        return any(works_on_arrays(module, each) for each in parts)

    def integer(self, node: ast.expr) -> Polynomial:
        """Return the formula of an integer. It holds until one of its names is assigned."""
        name_of, kernel = self._interface.name_of, self._kernel
        match node:
            case ast.Constant(int() as number):
                return Polynomial.of(int(number))
            case ast.UnaryOp(ast.USub(), operand):
                return -self.integer(operand)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.integer(operand)
            case ast.BinOp(left, ast.Add() | ast.Sub() as op, right):
                return _ARITHMETIC[type(op)](self.integer(left), self.integer(right))
            case ast.BinOp(left, ast.Mult(), right):
                return self.integer(left) * self.integer(right)
            case ast.BinOp(left, ast.FloorDiv(), ast.Constant(int() as divisor)) if divisor > 0:
                return Polynomial.of(f"{self.integer(left)} // {divisor}")
            case ast.Subscript(ast.Attribute(array, "shape"), axis) if name_of(array):
                return self.length(name_of(array), constant(axis))
            case ast.Call(function, [array]) if name_of(array):
                if self._module.scopes.qualified(function) == "builtins.len":
                    return self.length(name_of(array), 0)
            case _ if name := name_of(node):
                return kernel.integers.get(name, Polynomial.of(name))
        raise UnfusableError("it has no formula")

    def length(self, name: str, axis: int) -> Polynomial:
        kernel = self._kernel
        shape = kernel.deferred[name].shape if name in kernel.deferred else kernel.shapes.get(name)
        if name in kernel.deferred and kernel.deferred[name].mask:
            raise UnfusableError("the length of a selection is not known")
        return shape[axis] if shape else Polynomial.of(f"{name}.shape[{axis}]")

    def dtype(self, node: ast.expr) -> str:
        """Return the dtype that the run saw, or the wider of two for floats and plain numbers."""
        types = types_of(self._module, node)
        if not types or not all(each.is_array or each.is_number for each in types):
            raise UnfusableError("its type is not known")
        is_number = all(each.is_number and each.dtype[2:] == "8" for each in types)
        if len({(each.name, each.kind, each.ndim) for each in types}) > 1 and not is_number:
            raise UnfusableError("its type varies")
        if len(types) > 1 and not is_number and {each.kind for each in types} != {"f"}:
            raise UnfusableError("its type varies")
        dtypes = [np.dtype(each.dtype) for each in types]
        if not all(each.isnative and each.name in _DTYPES for each in dtypes):
            raise UnfusableError("Numba computes otherwise in this dtype")
        return np.result_type(*dtypes).name

    def _seen_shape(self, node: ast.expr) -> tuple[int, ...]:
        self.dtype(node)
        return tuple(map(max, zip(*(each.shape for each in self._seen.arrays(node)), strict=True)))

    def _number(self, node: ast.expr) -> Value:
        # A NumPy scalar that is compared with an array is recorded as one without axes.
        types = types_of(self._module, node)
        is_number = self._seen.is_number(node) or {each.ndim for each in types} == {0}
        if not (is_number and is_pure(self._module, node)):
            raise UnfusableError("it is no plain number")
        code, names = self._held(node)
        is_python = all(each.is_python_number for each in types)
        return Value(dtype=self.dtype(node), at=lambda _: code, names=names, is_python=is_python)

    def _held(self, node: ast.expr) -> tuple[str, frozenset[str]]:
        """Return code for a number, and its names. What a store could change is read at once."""
        code = f"({self.code_of(node)})"
        parts = list(ast.walk(ast.parse(code)))
        if any(isinstance(each, ast.Call | ast.Subscript) for each in parts):
            name = self._kernel.fresh("number" if self._seen.is_number(node) else "position")
            self._kernel.emit(f"{name} = {tidied(code)}")
            return name, frozenset({name})
        return code, frozenset(each.id for each in parts if isinstance(each, ast.Name))

    def store_deferred(self, *nodes: ast.AST, unless_reduced: bool = False) -> None:
        """Make real arrays of the deferred ones among some names."""
        kernel, module, file = self._kernel, self._module, self._module.file
        for node in nodes:
            name = self._interface.name_of(node) if isinstance(node, ast.Name) else ""
            is_read = isinstance(node, ast.Name) and scopes.is_read(node, file.parent(node))
            if not (is_read and name in kernel.deferred):
                continue
            around = (each for each in file.ancestors(node) if each in nodes and unless_reduced)
            if not any(takes_arrays(module, a) or formula_of(module, a) for a in around):
                kernel.stored(kernel.deferred.pop(name), name)

    @contextlib.contextmanager
    def _inside(self, helper: Helper) -> Iterator[ast.expr]:
        """Write the steps of a formula, whose variables become the kernel's. Yield its result."""
        assert isinstance(helper.function, ast.FunctionDef)
        names = {name: self._variable_for(name, given) for name, given in helper.arguments.items()}
        for statement in helper.function.body:
            self._interface.adopt(statement, names)
            match statement:
                case ast.Assign([ast.Name(name)], value):
                    names[name] = self._variable_for(name, value)
                case ast.Return(ast.expr() as value):
                    yield value
        given = set(map(self._interface.name_of, helper.arguments.values()))
        for name in set(names.values()) - given:
            self._kernel.deferred.pop(name, None)

    def code_of(self, number: ast.expr) -> str:
        """Return code for a number, as one line."""
        self.store_deferred(*ast.walk(number), unless_reduced=True)
        return tidied(f"({self.number_code(number)})")

    def _variable_for(self, wish: str, node: ast.expr) -> str:
        kernel, module = self._kernel, self._module
        if name := self._interface.name_of(node):
            return name
        name = kernel.fresh(wish)
        if not is_array(module, node):
            kernel.emit(f"{name} = {self.code_of(node)}")
        elif isinstance(node, ast.Subscript) and not works_on_arrays(module, node):
            shape = self.value(node).shape
            self._as_written(node, name)
            kernel.shapes[name] = shape
        elif (value := self.value(node)).cost >= WORTH_STORING and not value.mask:
            kernel.stored(value, name)
        else:
            kernel.deferred[name] = value
        return name

    def _variable(self, node: ast.expr, *, follows: bool = True) -> Value:
        kernel = self._kernel
        if not (name := self._interface.name_of(node)):
            raise UnfusableError("it is no variable")
        # Numba knows less of a slice than of its array: neither its steps nor what it overlaps.
        view = slice_behind(self._module, node) if node in self._interface.nodes else None
        if view and self._interface.is_fixed(self._interface.name_of(view.value)) and follows:
            with contextlib.suppress(UnfusableError), kernel.attempt():
                return self._subscript(view)
        if name in kernel.deferred:
            return kernel.named(kernel.deferred[name], name)
        array = kernel.array(name, self.dtype(node), self._seen_shape(node))
        if not self._interface.is_fixed(name):
            return array
        # The compiler unrolls a loop over three coordinates only if it knows that they are three.
        shape = list(array.shape)
        for axis, length in enumerate(array.seen):
            if 1 < length <= _MOST_UNROLLED and {
                a.shape[axis] for a in self._seen.arrays(node)
            } == {length}:
                kernel.guard.require_equal(shape[axis], Polynomial.of(length))
                shape[axis] = Polynomial.of(length)
        return replace(array, shape=tuple(shape))

    def _array(self, node: ast.expr) -> Value:
        kernel = self._kernel
        if self._interface.name_of(node):
            return self._variable(node)
        if not isinstance(node, ast.Subscript):
            return self._operation(node)
        try:
            with kernel.attempt():
                part = self._subscript(node)
        except UnfusableError:
            if {call.effect for call in self._seen.calls(node)} != {Effect.VIEW}:
                raise
            return self._as_written(node)
        # A row that the statement overwrites must be read first.
        target = self.target
        if target and len(part.shape) < len(target.shape) and overlaps(kernel, part, target):
            return kernel.stored(replace(part, seen=self._seen_shape(node)), kernel.fresh("old"))
        return part

    def _as_written(self, view: ast.Subscript, name: str = "") -> Value:
        """Leave a slice to Numba, and use whatever shape it turns out to have."""
        self.store_deferred(*ast.walk(view))
        kernel, whole = self._kernel, self._variable(view.value, follows=False)
        if any(takes_arrays(self._module, each) for each in ast.walk(view)):
            raise UnfusableError("its bounds are computed from arrays")
        name = name or kernel.fresh(f"{self._interface.name_of(view.value)}_part")
        kernel.emit(f"{name} = {tidied(self._interface.text(view))}")
        [array] = whole.arrays
        kernel.views[name] = kernel.views.get(array, array)
        return kernel.array(name, whole.dtype, self._seen_shape(view))

    def _subscript(self, node: ast.Subscript) -> Value:
        kernel, module = self._kernel, self._module
        parts = list(index_items(node.slice))
        is_mask = is_array(module, node.slice) and self.dtype(node.slice) == "bool"
        is_ranged = all(isinstance(each, ast.Slice) or is_new_axis(each) for each in parts)
        if not (is_mask or is_ranged):
            self.store_deferred(node.value)  # only a real array counts positions from its end
            if not self._interface.name_of(node.value):
                raise UnfusableError("it indexes twice")
        is_positional = not is_mask and not is_ranged
        whole = (
            self._variable(node.value, follows=False) if is_positional else self.value(node.value)
        )
        if is_mask:
            return self._masked(whole, node.slice)
        free = len(whole.shape) - sum(not (is_new_axis(each) or is_dots(each)) for each in parts)
        items: list[views.Item] = []
        for part in parts if any(map(is_dots, parts)) else [*parts, ast.Constant(...)]:
            items += [views.EVERYTHING] * free if is_dots(part) else [self._item(part)]
        return views.indexed(kernel, whole, items)

    def _item(self, part: ast.expr) -> views.Item:
        if is_new_axis(part):
            return None
        if isinstance(part, ast.Slice):
            start, stop = (each and self.integer(each) for each in (part.lower, part.upper))
            return slice(start, stop, constant(part.step) if part.step else 1)
        if is_array(self._module, part):
            return self.value(part)
        if not {each.kind for each in self._seen.types(part)} <= {"i", "u"}:
            raise UnfusableError("its index is no integer")
        try:
            return self.integer(part)
        except UnfusableError:
            return Polynomial.of(self._held(part)[0])

    def _masked(self, whole: Value, node: ast.expr) -> Value:
        mask = self.value(node)
        if whole.mask or mask.mask or len(mask.shape) != len(whole.shape):
            raise UnfusableError("it selects rows")
        for lengths in zip(whole.shape, mask.shape, strict=True):
            self._kernel.guard.require_equal(*lengths)
        names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
        identity = ast.dump(node), *map(self._module.flow.definitions, names)
        return joined([whole, mask], mask=Mask(mask, identity))

    def _operation(self, node: ast.expr) -> Value:
        kernel, dtype = self._kernel, self.dtype(node)
        name, given, settings = called(self._module, node)
        if (out := output_of(self._module, node)) and out is self.output:
            given, settings = [each for each in given if each is not out], {}
            dtype = self._computed_dtype(node, given)
        elif out:
            raise UnfusableError("it writes in the middle of a statement")
        if name in REDUCTIONS:
            return self._reduction(node, name, given, settings)
        if name == "diff" and len(given) == 1 and settings.keys() <= {"axis"}:
            whole, axis = self.value(given[0]), constant(settings["axis"]) if settings else -1
            return views.differences(kernel, whole, axis % len(whole.shape))
        if name == "roll" and settings.keys() <= {"axis"}:
            return self._rolled(given[0], given[1], [*given[2:], *settings.values()])
        if name in ("flip", "T", "transpose"):
            return self._moved(name, self.value(given[0]), [*given[1:], *settings.values()])
        operands = [self.value(each) for each in (given[:1] if name == "astype" else given)]
        ranks = [len(each.shape) for each in operands]
        ufunc = "multiply" if name == "outer" and ranks == [1, 1] else name.removesuffix(".outer")
        if dtype == "bool" and any(has_several_dtypes(self._module, each) for each in given):
            raise UnfusableError("a number is rounded to each dtype before it is compared")
        if settings or not any(ranks):
            raise UnfusableError("it has settings")
        if name in ("dot", "matmul") and len(ranks) == 2 and all(ranks):
            return product(kernel, operands[0], operands[1], dtype)
        if not is_elementwise(ufunc):
            raise UnfusableError("it is not elementwise")
        if ufunc != name:
            operands[0] = views.padded(kernel, operands[0], ranks[1])
        return applied(kernel, ufunc, operands, dtype)

    def _computed_dtype(self, call: ast.expr, given: Sequence[ast.expr]) -> str:
        """A ufunc computes in the dtype of its operands, which need not be that of `out`."""
        dtypes = {self.dtype(each) for each in (call, *given) if is_array(self._module, each)}
        if len(dtypes) > 1 or not any(is_array(self._module, each) for each in given):
            raise UnfusableError("it casts its result")
        return dtypes.pop()

    def _reduction(
        self, node: ast.expr, name: str, given: Sequence[ast.expr], settings: dict[str, ast.expr]
    ) -> Value:
        kernel, dtype, terms = self._kernel, self.dtype(node), self.value(given[0])
        found = {op_axes(call) for call in self._seen.calls(node)}
        options = [*given[1:], *settings.values()]
        literals = [part for each in options for part in getattr(each, "elts", [each])]
        is_plain = settings.keys() <= {"axis", "ddof", "keepdims"} and len(given) <= 1 + (
            name != "linalg.norm"
        )
        axes = found.pop() if len(found) == 1 and is_plain else None
        if not axes or not all(isinstance(constant(each), int) for each in literals):
            raise UnfusableError("its axes are not known")
        keeps = "keepdims" in settings and constant(settings["keepdims"])
        if terms.mask and keeps:
            raise UnfusableError("a selection has other axes")
        axes = tuple(range(len(terms.shape))) if terms.mask else axes
        ddof = constant(settings["ddof"]) if "ddof" in settings else 0
        result = along(kernel, name, terms, axes, dtype, ddof)
        return with_axes(kernel, result, axes) if keeps else result

    def _rolled(self, array: ast.expr, shift: ast.expr, axes: Sequence[ast.expr]) -> Value:
        whole = self.value(array)
        if (
            not (axes or len(whole.shape) == 1)
            or self.dtype(shift)[:3] != "int"
            or is_array(self._module, shift)
        ):
            raise UnfusableError("it rolls along several axes")
        axis = constant(axes[0]) % len(whole.shape) if axes else 0
        return views.rolled(self._kernel, whole, self.integer(shift), axis)

    def _moved(self, name: str, whole: Value, settings: Sequence[ast.expr]) -> Value:
        rank, numbers = len(whole.shape), [constant(each) for each in settings]
        match name, numbers:
            case "T" | "transpose", []:
                return views.transposed(whole, range(rank)[::-1])
            case "flip", _:
                return views.flipped(
                    self._kernel, whole, [n % rank for n in numbers] or range(rank)
                )
        raise UnfusableError("it moves elements in a rare way")


def overlaps(kernel: Kernel, first: Value, second: Value) -> bool:
    return any(kernel.may_overlap(a, b) for a in first.arrays for b in second.arrays)
