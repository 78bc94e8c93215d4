"""Evaluates the expressions of a nest on batches."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

from ndprof.model.calls import Family
from ndprof.ops.table import Batching, OpClass, facts_of
from ndprof.rules.loops.batching import outside, segments
from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.bounds import COUNT, hull
from ndprof.rules.loops.batching.calls import Call, numpy_call, special_function, transposed
from ndprof.rules.loops.batching.contraction import matrix_product
from ndprof.rules.loops.batching.draws import draw
from ndprof.rules.loops.batching.elementwise import (
    apply,
    as_array,
    binary,
    choice,
    extreme,
    logical,
    truth,
    unary,
)
from ndprof.rules.loops.batching.indexing import Index, load, subscripted
from ndprof.rules.loops.batching.scalar_functions import scalar_call
from ndprof.rules.loops.batching.values import (
    INT,
    Place,
    Segments,
    Span,
    Value,
    constant,
    probe,
    whole,
)
from ndprof.rules.loops.nests.nest import UnbatchableError, variables_in
from ndprof.rules.loops.nests.surroundings import dimension
from ndprof.rules.loops.nests.syntax import SYMBOLS
from ndprof.source.effects import is_path

_UNARY = {ast.USub: "-", ast.UAdd: "+", ast.Invert: "~", ast.Not: "not"}


class Expressions:
    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        #: What each variable that the nest assigns holds now. A view that can change is a place.
        self.variables: dict[str, Value | Place] = {}
        #: The variables that the nest assigns, which have no value from outside to fall back on.
        self.assigned: set[str] = set()

    def value(self, node: ast.expr) -> Value:
        return self.loaded(self.reference(node), node)

    def loaded(self, source: Value | Place, node: ast.expr) -> Value:
        batch = self.batch
        value = load(batch, source, batch.nest.quote(node)) if isinstance(source, Place) else source
        outside.compare_with_run(batch, node, value)
        return batch.current(value)

    def reference(self, node: ast.expr) -> Value | Place:
        """Return an expression's value, or where that is if nothing has been read yet."""
        batch = self.batch
        match node:
            case ast.Constant(value=value):
                return constant(value)
            case ast.Name(id=name) if not variables_in(name):
                return outside.imported(name)
            case ast.Name(id=name) if name in self.variables:
                return self.variables[name]
            case ast.Name(id=name) if name in self.assigned:
                raise UnbatchableError(f"{batch.nest.quote(node)} is not assigned in every pass")
            case ast.Name():
                return outside.path(batch, node)
            case ast.Attribute():
                return self._attribute(node)
            case ast.Subscript():
                return self._subscript(node)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                operands = [self.value(left), self.value(right)]
                return self._typed(node, self._operator(SYMBOLS[type(op)], operands))
            case ast.UnaryOp(op=op, operand=operand):
                return unary(batch, _UNARY[type(op)], self.value(operand))
            case ast.BoolOp(op=op, values=values):
                word = "and" if isinstance(op, ast.And) else "or"
                return reduce(partial(logical, batch, word), map(self.value, values))
            case ast.IfExp(test=test, body=body, orelse=orelse):
                return choice(
                    batch, truth(batch, self.value(test)), self.value(body), self.value(orelse)
                )
            case ast.Tuple(elts=elements) | ast.List(elts=elements):
                return _sequence(list(map(self.value, elements)), isinstance(node, ast.List))
            case ast.Call():
                return self._call(node)
        raise UnbatchableError(f"it has {batch.nest.quote(node)}")

    def _operator(self, symbol: str, operands: list[Value]) -> Value:
        batch = self.batch
        if not any(each.segments for each in operands):
            is_product = symbol == "@"
            return (
                matrix_product(batch, *operands) if is_product else binary(batch, symbol, *operands)
            )
        if symbol != "@":
            return segments.mapped(batch, partial(self._operator, symbol), operands)
        product = self._operator("*", operands).segments
        if not (product and all(each.segments for each in operands) and product.flat.kind in "fc"):
            raise UnbatchableError("its slices have another length in each pass")
        return segments.reduction(batch, "sum", product)

    def _on_segments(self, call: Call) -> Value:
        batch, meaning = self.batch, call.facts.meaning
        match call.arguments:
            case [_, _] if meaning in ("dot", "matmul") and not call.keywords:
                return self._operator("@", call.arguments)
            case [Value(segments=Segments() as found)] if (
                call.facts.batching is Batching.REDUCTION and not call.keywords
            ):
                return segments.reduction(batch, meaning, found)
        if call.facts.batching is not Batching.ELEMENTWISE or call.keywords:
            raise call.refusal()
        return segments.mapped(
            batch, lambda flats: numpy_call(batch, replace(call, arguments=flats)), call.arguments
        )

    def _ragged(self, node: ast.Subscript, source: Value | Place, index: Index) -> Value | None:
        """Return slices whose lengths differ, or what they gather, if the subscript is that."""
        batch, text = self.batch, self.batch.nest.quote(node)
        if not isinstance(source, Place) or len(source.indices) != 1:
            return None
        if isinstance(index, Value) and index.segments:
            return segments.mapped(
                batch,
                lambda flats: self.loaded(
                    subscripted(batch, source, flats, text), ast.Constant(None)
                ),
                [index],
            )
        if not (isinstance(index, Span) and index.start and index.stop and index.start.axes):
            return None
        # Slices that the run saw to be equally long are better taken as windows.
        shapes = {getattr(form, "shape", None) for form in batch.nest.forms_of(node)}
        is_regular = index.start.polynomial and len(shapes) < 2
        return (
            None
            if is_regular or source.indices != (Span(),)
            else segments.segments(batch, source, index, text)
        )

    def _typed(self, node: ast.expr, value: Value) -> Value:
        """Give the run's type to code that is the same in every pass and has none yet."""
        if value.dtype is not None or value.varies:
            return value
        return replace(
            outside.observed(self.batch, node, value.code), is_volatile=value.is_volatile
        )

    def _attribute(self, node: ast.Attribute) -> Value | Place:
        batch, name = self.batch, node.attr
        is_about_an_array = name in ("T", "imag", "ndim", "real", "shape", "size")
        source = self.reference(node.value)
        is_object = isinstance(source, Value) and (source.dtype is None or bool(source.guesses))
        if isinstance(source, Value) and is_object and not source.varies:
            if is_path(node) and source.code == ast.unparse(node.value):
                return outside.path(batch, node)
            return self._typed(
                node, Value(f"({source.code}).{name}", is_volatile=source.is_volatile)
            )
        if name in ("ndim", "shape", "size"):
            lengths = self._lengths(source, node.value)
            if name == "size":
                return reduce(partial(binary, batch, "*"), lengths or [constant(1)])
            return _sequence(lengths, False) if name == "shape" else constant(len(lengths))
        if name == "dtype":
            return Value(
                f"np.dtype('{(source.array if isinstance(source, Place) else source).dtype}')"
            )
        if not is_about_an_array:
            raise UnbatchableError(f"it reads {batch.nest.quote(node)}")
        value = self.loaded(source, node.value)
        if name == "T":
            return transposed(value)
        result = apply(batch, f"({{0}}).{name}", [value], cost=0)
        return replace(result, is_shared=True, is_overwritten=value.is_overwritten)

    def _lengths(self, source: Value | Place, node: ast.expr) -> list[Value]:
        """Return the shape of one pass's array, without reading it if that can be helped."""
        place = source if isinstance(source, Place) else source.place
        is_plain = place and all(
            each.is_whole if isinstance(each, Span) else not each.shape for each in place.indices
        )
        if not (place and is_plain):
            value = as_array(self.batch, self.loaded(source, node))
            is_view = value.is_view and not (value.axes or value.is_volatile)
            place = whole(value if is_view else self.batch.keep(value))
        positions = [n for n, each in enumerate(place.indices) if isinstance(each, Span)]
        lengths = [dimension(place.array.code, position) for position in positions]
        self.batch.facts += lengths
        return [Value(str(n), INT, is_weak=True, bounds=COUNT, polynomial=n) for n in lengths]

    def _subscript(self, node: ast.Subscript) -> Value | Place:
        batch, text = self.batch, self.batch.nest.quote(node)
        source = self.reference(node.value)
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        indices = list(map(self._index, parts))
        if len(indices) == 1 and (ragged := self._ragged(node, source, indices[0])):
            return ragged
        if isinstance(source, Value):
            items, first = source.items or (), indices[0] if len(indices) == 1 else None
            number = first.literal if isinstance(first, Value) else None
            if isinstance(number, int) and -len(items) <= number < len(items):
                return items[number]
            if items and isinstance(first, Value) and first.varies and not source.varies:
                table = batch.keep(as_array(batch, source), "table")
                is_weak = all(each.is_weak and each.dtype == table.dtype for each in items)
                limit = hull(*(each.bounds for each in items))
                if is_weak:
                    found = self.loaded(
                        subscripted(batch, table, indices, text), ast.Constant(None)
                    )
                    return replace(found, is_weak=True, bounds=limit)
            if not source.shape or source.items is not None:
                return self._item(node, source, indices)
            is_kept = source.place or source.code.isidentifier()
            source = source if is_kept else batch.keep(source)
        rank = (
            source.rank
            if isinstance(source, Value)
            else sum(isinstance(i, Span) for i in source.indices)
        )
        spare = rank - sum(each is not None for each in indices) + 1
        spelled = [
            [Span()] * spare if isinstance(i, Value) and i.literal is ... else [i] for i in indices
        ]
        return subscripted(batch, source, [each for part in spelled for each in part], text)

    def _item(self, node: ast.Subscript, source: Value, indices: Sequence[Index]) -> Value | Place:
        """Return an item of a list, a dict or the like, which must be the same in every pass."""
        parts = [p for each in indices for p in (each if isinstance(each, Span) else [each]) if p]
        if source.varies or any(part.varies for part in parts):
            raise UnbatchableError(
                f"{self.batch.nest.quote(node.value)} was not seen to be an array"
            )
        codes = [
            ":".join(p.code if p else "" for p in each)
            if isinstance(each, Span)
            else each.code
            if each
            else "None"
            for each in indices
        ]
        self.batch.require_passes()
        code = ast.unparse(ast.parse(f"({source.code})[{', '.join(codes)}]"))
        found = outside.observed(self.batch, node, code, may_guess=True)
        found = replace(found, is_volatile=any(part.is_volatile for part in (source, *parts)))
        return outside.as_reference(self.batch, node, found)

    def _index(self, node: ast.expr) -> Index:
        if isinstance(node, ast.Slice):
            parts = (self.value(e) if e else None for e in (node.lower, node.upper, node.step))
            return Span(*(None if each is None or each.literal is None else each for each in parts))
        value = self.value(node)
        if value.guesses and value.kind == "f":
            outside.revise(self.batch, value, constant(0))
        if value.items is not None and not value.is_list:
            raise UnbatchableError(f"it indexes with the tuple {self.batch.nest.quote(node)}")
        return None if value.literal is None else value

    def _call(self, node: ast.Call) -> Value:
        batch, function = self.batch, node.func
        name = function.id if isinstance(function, ast.Name) else ""
        if name == "builtins.len" and len(node.args) == 1:
            source = self.reference(node.args[0])
            if isinstance(source, Place) or source.shape:
                return self._lengths(source, node.args[0])[0]
            if source.items is not None:
                return constant(len(source.items))
            if source.segments:
                return segments.reduction(batch, "len", source.segments)
            if source.varies:
                raise UnbatchableError(f"it has {batch.nest.quote(node)}")
            if node not in batch.nest.origins and not batch.surroundings.is_sequence(node.args[0]):
                raise UnbatchableError(
                    f"{batch.nest.quote(node.args[0])} was not seen to be an array"
                )
            return Value(f"len({source.code})", INT, is_weak=True, bounds=COUNT)
        receiver = [self.value(function.value)] if isinstance(function, ast.Attribute) else []
        callee = (
            f"({receiver[0].code}).{function.attr}"
            if isinstance(function, ast.Attribute)
            else self.value(function).code
        )
        arguments = list(map(self.value, node.args))
        keywords = {each.arg or "": self.value(each.value) for each in node.keywords}
        if "" in keywords:
            raise UnbatchableError(f"it has {batch.nest.quote(node)}")
        if node in batch.nest.draws:
            return draw(batch, node, callee, arguments, keywords, outside.observed(batch, node, ""))
        given = [*receiver, *arguments, *keywords.values()]
        short = (
            function.attr if isinstance(function, ast.Attribute) else name.removeprefix("numpy.")
        )
        call = Call(
            short,
            facts_of(short, method=bool(receiver)),
            [*receiver, *arguments],
            keywords,
            bool(receiver),
        )
        is_fixed = not any(each.varies for each in given)
        try:
            if name.startswith(("builtins.", "math.")) and not keywords:
                return self._builtin(name, arguments)
            if not is_fixed or call.facts.batching is Batching.ELEMENTWISE:
                return self._library_call(node, name, call)
        except UnbatchableError:
            if not is_fixed:
                raise
        batch.require_passes()
        written = [
            *(each.code for each in arguments),
            *(f"{k}={v.code}" for k, v in keywords.items()),
        ]
        result = outside.observed(batch, node, f"{callee}({', '.join(written)})", may_guess=True)
        if call.facts.op_class is OpClass.CREATION and result.shape and arguments:
            result = outside.with_sizes(result, short, arguments[0])
        may_view = call.facts.may_view and short != "array" and short != "astype"
        return batch.count(
            replace(
                result,
                is_shared=may_view,
                is_volatile=any(each.is_volatile for each in given),
                is_overwritten=may_view and any(each.is_overwritten for each in given),
            )
        )

    def _library_call(self, node: ast.Call, name: str, call: Call) -> Value:
        if name.startswith("scipy.special."):
            module, original = self.batch.nest.origins[node]
            ops = {each.op.family for each in module.seen.calls(original)}
            return special_function(self.batch, name, call, is_ufunc=ops == {Family.UFUNC})
        if not (name.startswith("numpy.") or call.is_method):
            raise call.refusal()
        is_ragged = any(each.segments for each in call.arguments)
        return self._on_segments(call) if is_ragged else numpy_call(self.batch, call)

    def _builtin(self, name: str, arguments: Sequence[Value]) -> Value:
        batch, function = self.batch, name.removeprefix("builtins.")
        match function, arguments:
            case "max" | "min", [Value(items=[_, _, *_] as items)]:
                return reduce(partial(extreme, batch, function), items)
            case "all" | "any" | "max" | "min" | "sum", [Value(shape=[_]) as value] if value.varies:
                if function in ("max", "min") and value.kind == "f":
                    return self._first_or_extreme(function, value)
                call = Call(function, facts_of(function), [value], {}, is_method=True)
                if function == "sum" and value.dtype != probe(f"{value.sample()}.sum()").dtype:
                    raise call.refusal()
                is_weak = function in ("all", "any") or value.is_weak
                return replace(numpy_call(batch, call), is_weak=is_weak, is_mixed=value.is_mixed)
        return scalar_call(batch, name, arguments)

    def _first_or_extreme(self, function: str, items: Value) -> Value:
        """The built-in passes over a NaN, unless that comes first."""
        batch = self.batch
        batch.require_passes()
        code = batch.keep(items).code
        found = f"np.f{function}.reduce({code}, axis=-1)"
        return items.recoded(
            f"np.{function}imum({code}[..., 0], {found})",
            shape=(),
            is_list=False,
            is_shared=False,
            is_overwritten=False,
        )


def _sequence(items: Sequence[Value], is_list: bool) -> Value:
    code = "".join(f"{item.code}, " for item in items)
    volatile = any(item.is_volatile for item in items)
    return Value(
        f"[{code}]" if is_list else f"({code})",
        items=tuple(items),
        is_list=is_list,
        is_volatile=volatile,
    )
