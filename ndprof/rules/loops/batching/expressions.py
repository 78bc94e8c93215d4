"""Evaluates the expressions of a nest on batches."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

from ndprof.ops.table import facts_of
from ndprof.rules.loops.batching import lists, masks, outside, padding, segments
from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.bounds import COUNT, hull
from ndprof.rules.loops.batching.call import Call
from ndprof.rules.loops.batching.dispatch import evaluate, operator
from ndprof.rules.loops.batching.elementwise import apply, as_array
from ndprof.rules.loops.batching.errors import errors_in
from ndprof.rules.loops.batching.indexing import Index, load, one_wide, subscripted
from ndprof.rules.loops.batching.operators import binary, choice, logical, truth, unary
from ndprof.rules.loops.batching.shapes import transposed
from ndprof.rules.loops.batching.values import (
    INT,
    Place,
    Span,
    Value,
    constant,
    integer,
    whole,
)
from ndprof.rules.loops.nests.nest import UnbatchableError, variables_in
from ndprof.rules.loops.nests.polynomials import Polynomial, implies
from ndprof.rules.loops.nests.surroundings import dimension
from ndprof.rules.loops.nests.syntax import SYMBOLS
from ndprof.source.effects import is_path
from ndprof.source.operands import index_items

_UNARY = {ast.USub: "-", ast.UAdd: "+", ast.Invert: "~", ast.Not: "not"}


class Expressions:
    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        #: What each variable that the nest assigns holds now. A view that can change is a place.
        self.variables: dict[str, Value | Place] = {}
        #: The variables that the nest assigns, which have no value from outside to fall back on.
        self.assigned: set[str] = set()
        #: Those for which the tests of the branches around have ruled out zero.
        self.nonzero: set[str] = set()

    def value(self, node: ast.expr, *, may_pad: bool = False) -> Value:
        return self.loaded(self.reference(node), node, may_pad=may_pad)

    def loaded(self, source: Value | Place, node: ast.expr, *, may_pad: bool = False) -> Value:
        batch = self.batch
        if isinstance(source, Place):
            read = padding.loaded if may_pad and padding.is_uneven(batch, source) else load
            batch.reached += () if batch.is_speculative else margins(source)
            source = read(batch, source, batch.nest.quote(node))
        if source.padding and not may_pad:
            raise UnbatchableError(padding.UNEVEN)
        outside.compare_with_run(batch, node, source)
        return batch.current(source)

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
                operands = [self._operand(each) for each in (left, right)]
                return self._typed(node, operator(batch, SYMBOLS[type(op)], operands))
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

    def is_in_range(self, node: ast.Subscript) -> bool:
        """Whether every pass can read an element, also one in which the loop did not."""
        batch, array = self.batch, self.reference(node.value)
        indices = tuple(map(self.value, index_items(node.slice)))
        if not isinstance(array, Place) or array.indices != (Span(),) * len(indices):
            return False
        spare = margins(Place(array.array, indices))
        starts = [each.polynomial for each in indices if each.polynomial]
        facts = [*batch.facts, *batch.pass_facts, *batch.reached]
        return len(starts) == len(indices) and all(implies(facts, e) for e in starts + spare)

    def _operand(self, node: ast.expr) -> Value:
        value = self.value(node, may_pad=True)
        return replace(value, is_nonzero=True) if getattr(node, "id", "") in self.nonzero else value

    def _unpadded(self, node: ast.expr) -> Value | Place:
        source = self.reference(node)
        if isinstance(source, Value) and source.padding:
            raise UnbatchableError(padding.UNEVEN)
        return source

    def _ragged(self, node: ast.Subscript, source: Value | Place, index: Index) -> Value | None:
        """Return slices whose lengths differ, or what they gather, if the subscript is that."""
        batch, text = self.batch, self.batch.nest.quote(node)
        if not isinstance(source, Place) or source.indices != (Span(),):
            return None
        if isinstance(index, Value) and index.segments:
            return segments.mapped(
                batch,
                lambda flats: load(batch, source._replace(indices=tuple(flats)), text),
                [index],
            )
        if not (isinstance(index, Span) and index.start and index.stop and index.start.axes):
            return None
        # Slices that the run saw to be equally long are better taken as windows.
        shapes = {getattr(form, "shape", None) for form in batch.nest.forms_of(node)}
        is_regular = index.start.polynomial and len(shapes) < 2
        return None if is_regular else segments.segments(batch, source, index, text)

    def _typed(self, node: ast.expr, value: Value) -> Value:
        """Give the run's type to code that is the same in every pass and has none yet."""
        if value.dtype is not None or value.varies:
            return value
        return replace(
            outside.observed(self.batch, node, value.code), is_volatile=value.is_volatile
        )

    def _attribute(self, node: ast.Attribute) -> Value | Place:
        batch, name = self.batch, node.attr
        source = self._unpadded(node.value)
        is_object = isinstance(source, Value) and (source.dtype is None or bool(source.guesses))
        if isinstance(source, Value) and is_object and not source.varies:
            if is_path(node) and source.code == ast.unparse(node.value):
                return outside.path(batch, node)
            return self._typed(
                node, Value(f"({source.code}).{name}", is_volatile=source.is_volatile)
            )
        if isinstance(source, Value) and source.masked:
            raise UnbatchableError(masks.VARYING)
        if isinstance(source, Value) and source.items and name in source.fields:
            return source.items[source.fields.index(name)]
        if name in ("ndim", "shape", "size"):
            lengths = self._lengths(source, node.value)
            if name == "size":
                return reduce(partial(binary, batch, "*"), lengths or [constant(1)])
            return _sequence(lengths, False) if name == "shape" else constant(len(lengths))
        if name == "dtype":
            return Value(
                f"np.dtype('{(source.array if isinstance(source, Place) else source).dtype}')"
            )
        if name not in ("T", "imag", "real"):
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
            place = whole(value if is_view else self.batch.read_once(value))
        positions = [n for n, each in enumerate(place.indices) if isinstance(each, Span)]
        lengths = [dimension(place.array.code, position) for position in positions]
        self.batch.facts += lengths
        return list(map(integer, lengths))

    def _subscript(self, node: ast.Subscript) -> Value | Place:
        batch = self.batch
        source = self._unpadded(node.value)
        parts = index_items(node.slice)
        indices = list(map(self._index, parts))
        match indices:
            case [Value(items=tuple() as items, is_list=False)]:
                indices = [None if each.literal is None else each for each in items]
        if not indices:
            raise UnbatchableError(f"it has {batch.nest.quote(node)}")
        if len(indices) == 1 and (ragged := self._ragged(node, source, indices[0])):
            return ragged
        match indices:
            case [Value(kind="b", shape=[_, *_], varies=True) as mask]:
                return masks.selection(batch, self.loaded(source, node.value), mask)
        if isinstance(source, Place):
            rank = source.rank
        elif not source.shape or source.items is not None:
            return self._item(node, source, indices)
        else:
            rank = source.rank
            if not source.place:
                # A name for it may hold a copy, but in one pass a part of it is still a view.
                source = replace(batch.read_once(source), is_volatile=source.may_change)
        spelled: list[Index] = []
        left_out = [Span()] * (rank + 1 - len(indices) + indices.count(None))
        has_arrays = any(isinstance(each, Value) and (each.shape or each.items) for each in indices)
        for position, each in enumerate(indices):
            is_ellipsis = isinstance(each, Value) and each.literal is ...
            if is_ellipsis and has_arrays and not left_out and 0 < position < len(indices) - 1:
                # It still parts the indices on its sides, and so decides the order of the axes.
                raise UnbatchableError(f"{batch.nest.quote(node)} has a `...` for no axis")
            spelled += left_out if is_ellipsis else [each]
        found = subscripted(batch, source, spelled, text := batch.nest.quote(node))
        if isinstance(found, Place) and isinstance(getattr(node, "ctx", None), ast.Load):
            if columns := one_wide(batch, found, text):
                return columns
            shapes = {getattr(form, "shape", None) for form in batch.nest.forms_of(node)}
            return masks.windows(batch, found, text, were_cut=len(shapes) > 1) or found
        return found

    def _item(self, node: ast.Subscript, source: Value, indices: Sequence[Index]) -> Value | Place:
        """Return an item of a tuple, a list, a dict or the like."""
        batch, items = self.batch, source.items or ()
        match indices:
            case [Value(literal=int() as number)] if -len(items) <= number < len(items):
                return items[number]
            case [Value(varies=True) as index] if _are_alike_constants(items):
                table = whole(batch.keep(as_array(batch, source), "table"))
                found = load(batch, table._replace(indices=(index,)), batch.nest.quote(node))
                return replace(found, is_weak=True, bounds=hull(*(each.bounds for each in items)))
            case [Value(varies=True) as index] if source.code == ast.unparse(node.value):
                return lists.items(batch, node, index)
        parts = [p for each in indices for p in (each if isinstance(each, Span) else [each]) if p]
        if source.varies or any(part.varies for part in parts):
            raise UnbatchableError(f"{batch.nest.quote(node.value)} was not seen to be an array")
        batch.require_passes()
        code = ast.unparse(ast.parse(f"({source.code})[{', '.join(map(_written, indices))}]"))
        found = outside.observed(batch, node, code, may_guess=True)
        found = replace(found, is_volatile=any(part.is_volatile for part in (source, *parts)))
        return outside.as_reference(batch, node, found)

    def _index(self, node: ast.expr) -> Index:
        if isinstance(node, ast.Slice):
            parts = (self.value(e) if e else None for e in (node.lower, node.upper, node.step))
            return Span(*(None if each is None or each.literal is None else each for each in parts))
        value = self.value(node)
        if value.guesses and value.kind == "f":
            outside.revise(self.batch, value, constant(0))
        return None if value.literal is None else value

    def _call(self, node: ast.Call) -> Value:
        function = node.func
        if getattr(function, "id", "") == "builtins.len" and len(node.args) == 1:
            return self._length(node)
        if any(each.arg is None for each in node.keywords):
            raise UnbatchableError(f"it has {self.batch.nest.quote(node)}")
        is_method = isinstance(function, ast.Attribute)
        name = function.attr if isinstance(function, ast.Attribute) else self.value(function).code
        arguments = [*([function.value] if isinstance(function, ast.Attribute) else []), *node.args]
        values = [self.value(each, may_pad=True) for each in arguments]
        keywords = {each.arg or "": self.value(each.value) for each in node.keywords}
        facts = facts_of(name.removeprefix("np."), method=is_method)
        result = evaluate(self.batch, node, Call(name, facts, values, keywords, is_method))
        # It must raise before the checks of what follows it in a pass.
        is_urgent = self.batch.lessons.has_rival_errors and errors_in(result.code)
        return self.batch.keep(result) if is_urgent else result

    def _length(self, node: ast.Call) -> Value:
        batch, [argument] = self.batch, node.args
        source = self._unpadded(argument)
        if isinstance(source, Place) or source.shape:
            if not (lengths := self._lengths(source, argument)):
                raise UnbatchableError(f"the shape of {batch.nest.quote(argument)} is not known")
            return lengths[0]
        if source.items is not None:
            return constant(len(source.items))
        if source.masked:
            return masks.count(batch, source.masked)
        if source.segments:
            return segments.reduction(batch, "len", source.segments)
        if source.varies:
            raise UnbatchableError(f"{batch.nest.quote(argument)} was not seen to be an array")
        if node not in batch.nest.origins:  # a header's length is of use only beside an index
            lists.require_list(batch, argument)
        return Value(f"len({source.code})", INT, is_weak=True, bounds=COUNT)


def margins(place: Place) -> list[Polynomial]:
    """Return how far each index that has a formula is from the end of its axis."""
    return [
        dimension(place.array.code, axis) - index.polynomial - 1
        for axis, index in enumerate(place.indices)
        if isinstance(index, Value) and index.polynomial and not index.is_volatile
    ]


def _are_alike_constants(items: Sequence[Value]) -> bool:
    return {type(each.literal) for each in items} in ({int}, {float})


def _written(index: Index) -> str:
    if isinstance(index, Span):
        return ":".join(part.code if part else "" for part in index)
    return index.code if index else "None"


def _sequence(items: Sequence[Value], is_list: bool) -> Value:
    code = "".join(f"{item.code}, " for item in items)
    volatile = any(item.is_volatile for item in items)
    return Value(
        f"[{code}]" if is_list else f"({code})",
        items=tuple(items),
        is_list=is_list,
        is_volatile=volatile,
    )
