"""Finds the batching rule for a call or an operator."""

import ast
import contextlib
from dataclasses import replace
from functools import partial, reduce

from ndprof.model.calls import Family
from ndprof.ops.table import Batching, OpClass, facts_of
from ndprof.rules.loops.batching import labels, masks, outside, padding, segments
from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.call import Call, result_of
from ndprof.rules.loops.batching.contraction import matrix_product
from ndprof.rules.loops.batching.draws import draw
from ndprof.rules.loops.batching.functions import numpy_call
from ndprof.rules.loops.batching.operators import binary, extreme
from ndprof.rules.loops.batching.scalar_functions import scalar_call
from ndprof.rules.loops.batching.special import scipy_call
from ndprof.rules.loops.batching.values import Masked, Segments, Value, probe
from ndprof.rules.loops.nests.nest import UnbatchableError


def operator(batch: Batch, symbol: str, operands: list[Value]) -> Value:
    if any(each.padding for each in operands):
        return padding.operator(batch, symbol, *operands)
    if any(each.masked for each in operands):
        if symbol == "@":
            raise UnbatchableError(masks.VARYING)
        is_quiet = symbol not in ("/", "//", "%", "**") or (operands[1].literal == 2)
        return masks.mapped(batch, partial(operator, batch, symbol), operands, is_quiet=is_quiet)
    if symbol == "==" and not any(each.segments for each in operands):
        return labels.with_group(batch, binary(batch, symbol, *operands), *operands)
    if not any(each.segments for each in operands):
        return (
            matrix_product(batch, *operands) if symbol == "@" else binary(batch, symbol, *operands)
        )
    if symbol != "@":
        return segments.mapped(batch, partial(operator, batch, symbol), operands)
    product = operator(batch, "*", operands).segments
    if not (product and all(each.segments for each in operands) and product.flat.kind in "fc"):
        raise UnbatchableError(segments.RAGGED)
    return segments.reduction(batch, "sum", product)


def evaluate(batch: Batch, node: ast.Call, call: Call) -> Value:
    if any(each.padding for each in call.arguments):
        return padding.called(batch, call)
    if any(each.masked for each in call.arguments):
        return _on_masked(batch, call)
    is_numpys = (call.is_method or call.name.startswith("np.")) and not call.keywords
    is_of_one = is_numpys and len(call.arguments) == 1
    if is_of_one and (counted := labels.of_mask(batch, call.facts.meaning, call.arguments[0])):
        return replace(counted, is_weak=counted.kind == "i" and call.probed().is_weak)
    if node in batch.nest.draws:
        return draw(batch, node, call, outside.observed(batch, node, ""))
    if any(each.varies for each in (*call.arguments, *call.keywords.values())):
        return _by_rule(batch, node, call)
    if call.facts.batching in (None, Batching.ELEMENTWISE):
        with contextlib.suppress(UnbatchableError):
            return _by_rule(batch, node, call)  # which knows more of the result than its type
    return _unchanged(batch, node, call)


def _by_rule(batch: Batch, node: ast.Call, call: Call) -> Value:
    if call.is_method or call.name.startswith("np."):
        is_ragged = any(each.segments for each in call.arguments)
        return _on_segments(batch, call) if is_ragged else numpy_call(batch, call)
    if call.name.startswith("scipy."):
        module, original = batch.nest.origins[node]
        families = {each.op.family for each in module.seen.calls(original)}
        seen = outside.observed(batch, node, "")
        return scipy_call(batch, call, seen, is_ufunc=families == {Family.UFUNC})
    if call.keywords:
        raise call.refusal()
    match call.name, call.arguments:
        case "max" | "min", [Value(items=[_, _, *_] as items)]:
            return reduce(partial(extreme, batch, call.name), items)
        case "all" | "any" | "max" | "min" | "sum", [Value(shape=[_], varies=True) as vector]:
            return _over_a_vector(batch, call.name, vector)
    return scalar_call(batch, call.name, call.arguments)


def _unchanged(batch: Batch, node: ast.Call, call: Call) -> Value:
    """Return a call that is the same in every pass."""
    batch.require_passes()
    given, code = [*call.arguments, *call.keywords.values()], call.on()
    result = outside.observed(batch, node, code, may_guess=True)
    is_made = call.facts.op_class is OpClass.CREATION
    if result.dtype is None and call.facts.batching and not batch.nest.forms_of(node):
        with contextlib.suppress(UnbatchableError):  # it is on a branch that the run never took
            result = replace(call.probed(), code=code, items=None)
    if is_made and result.shape and call.arguments:
        result = outside.with_sizes(result, call.facts.meaning, call.arguments[0])
    may_view = call.facts.may_view and call.facts.meaning not in ("array", "astype")
    result = replace(
        result,
        is_shared=may_view,
        is_volatile=any(each.is_volatile for each in given),
        is_overwritten=may_view and any(each.is_overwritten for each in given),
    )
    return batch.count(result)


def _on_masked(batch: Batch, call: Call) -> Value:
    is_numpys = call.is_method or call.name.startswith("np.") or call.name == "abs"
    match call.facts.batching if is_numpys else None, call.arguments:
        case Batching.REDUCTION, [Value(masked=Masked() as found), *_]:
            return masks.reduction(batch, call, found)
        case Batching.ELEMENTWISE, _ if not call.keywords:
            return masks.mapped(
                batch,
                lambda values: numpy_call(batch, replace(call, arguments=values)),
                call.arguments,
                is_quiet=call.facts.meaning in ("absolute", "maximum", "minimum", "square"),
            )
    raise call.refusal()


def _on_segments(batch: Batch, call: Call) -> Value:
    if call.keywords:
        raise call.refusal()
    match call.facts.batching, call.arguments:
        case Batching.PRODUCT, [_, _] if call.facts.meaning in ("dot", "matmul"):
            return operator(batch, "@", call.arguments)
        case Batching.REDUCTION, [Value(segments=Segments() as found)]:
            return segments.reduction(batch, call.facts.meaning, found)
        case Batching.ELEMENTWISE, _:
            return segments.mapped(
                batch,
                lambda flats: numpy_call(batch, replace(call, arguments=flats)),
                call.arguments,
            )
    raise call.refusal()


def _over_a_vector(batch: Batch, name: str, vector: Value) -> Value:
    """Return a built-in that goes through the items of each pass's vector or list."""
    if name in ("max", "min") and vector.kind == "f":  # it passes over a NaN that is not first
        batch.require_passes()
        code = batch.keep(vector).code
        code = f"np.{name}imum({code}[..., 0], np.f{name}.reduce({code}, axis=-1))"
        return replace(result_of(vector, code, [vector], ()), is_mixed=vector.is_mixed)
    call = Call(name, facts_of(name), [vector], {}, is_method=True)
    if name == "sum" and vector.dtype != probe(f"{vector.sample()}.sum()").dtype:
        raise call.refusal()
    is_weak = name in ("all", "any") or vector.is_weak
    return replace(numpy_call(batch, call), is_weak=is_weak, is_mixed=vector.is_mixed)
