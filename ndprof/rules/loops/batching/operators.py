"""Batches Python's operators, and the choices between values that `max`, `and` and `if` make."""

from dataclasses import replace

from ndprof.rules.loops.batching import bounds, partly
from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.bounds import Bounds, limits
from ndprof.rules.loops.batching.elementwise import COMPARED, TRANSCENDENTAL, apply, bounded, join
from ndprof.rules.loops.batching.errors import MIXED_TRUTHS, checked_power, with_errors
from ndprof.rules.loops.batching.outside import revise
from ndprof.rules.loops.batching.values import BOOL, FLOAT, INT, Factor, Value, cast, constant
from ndprof.rules.loops.nests.nest import UnbatchableError, is_users, variables_in
from ndprof.rules.loops.nests.polynomials import Polynomial

_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_COSTS = {"**": 2 * TRANSCENDENTAL, "//": 4, "%": 4}


def binary(batch: Batch, symbol: str, left: Value, right: Value) -> Value:
    operands = left, right
    if not (left.varies or right.varies) and "?" in (left.kind, right.kind):
        code = f"({left.code}) {symbol} ({right.code})"
        return Value(code, is_volatile=left.is_volatile or right.is_volatile)
    lists = [each for each in operands if each.is_list or each.converted or each.items is not None]
    if lists and not any(each.shape for each in operands if each not in lists):
        raise UnbatchableError(f"it uses `{symbol}` on a list")
    left, right = _beside_a_guess(batch, symbol, left, right)
    if symbol in _COMPARISONS:
        return _compared(batch, symbol, left, right)
    if symbol == "@" or symbol[0].isalpha():
        raise UnbatchableError(f"it uses `{symbol}` on a value of each pass")
    left, right = with_errors(batch, symbol, batch.current(left), batch.current(right))
    if symbol == "%" and left.as_float and right.is_weak and _is_index(right) and not right.axes:
        remainder = cast(apply(batch, "{0} % {1}", [left.as_float, right]), INT)
        return bounded(remainder, bounds.combined("%", left.bounds, right.bounds))
    cost = 1 if right.literal == 2 else _COSTS.get(symbol, 1)
    result = apply(batch, f"{{0}} {symbol} {{1}}", [left, right], cost=cost, wraps=symbol in "+-*")
    is_square = symbol == "*" and left.code == right.code
    limit = (bounds.absolute(each.bounds) if is_square else each.bounds for each in (left, right))
    result = bounded(result, bounds.combined(symbol, *limit))
    result = partly.with_bounds(result, symbol, left, right)
    result = _with_structure(batch, symbol, left, right, result)
    return checked_power(batch, left, right, result) if symbol == "**" else result


def _beside_a_guess(batch: Batch, symbol: str, left: Value, right: Value) -> tuple[Value, Value]:
    """What was taken for a Python float may be an integer, and a batch of those would wrap."""
    guessed = [each for each in (left, right) if each.guesses and each.kind == "f"]
    if not (guessed and left.is_weak and right.is_weak and (left.axes or right.axes)):
        return left, right
    is_exact = symbol in ("%", "//", "==") and all(
        each.guesses or each.kind != "f" for each in (left, right)
    )
    if is_exact:  # and so a float will not do for an integer
        revise(batch, replace(left, guesses=left.guesses | right.guesses), constant(0))
    if symbol not in ("+", "-", "*", "**"):
        return left, right
    left, right = (
        cast(batch.exact(each), FLOAT) if each.axes and each.kind == "i" else each
        for each in (left, right)
    )
    return left, right


def unary(batch: Batch, symbol: str, value: Value) -> Value:
    if symbol == "not":
        test = truth(batch, value)
        result = apply(batch, "~{0}", [test], scalar="not {0}")
        return replace(result, if_true=test.if_false, if_false=test.if_true)
    if symbol == "-" and isinstance(value.literal, int | float | complex):
        return constant(-value.literal)
    if value.kind == "b" and value.partly:
        raise UnbatchableError(MIXED_TRUTHS)
    result = apply(batch, f"{symbol}{{0}}", [value], wraps=True)
    offset = {"-": 0, "~": -1}.get(symbol)
    if offset is None or result.kind == "b":
        return bounded(result, value.bounds) if offset is None else result
    result = bounded(result, bounds.combined("-", Bounds(offset, offset), value.bounds))
    polynomial = batch.polynomial(value) if _is_index(result) else None
    return replace(result, polynomial=polynomial and -polynomial + offset)


def truth(batch: Batch, value: Value) -> Value:
    if value.varies and (value.shape or value.dtype is None):
        raise UnbatchableError("it asks whether a whole array is true")
    # What is only guessed to be a number may be None, a string or a list.
    if value.dtype is None or value.shape or (value.guesses and not value.varies):
        return Value(f"bool({value.code})", BOOL, is_weak=True, is_volatile=value.is_volatile)
    return batch.current(value) if value.kind == "b" else binary(batch, "!=", value, constant(0))


def logical(batch: Batch, word: str, left: Value, right: Value) -> Value:
    """Return `and` or `or` of operands that can both be evaluated."""
    if left.kind == right.kind == "b" and not (left.shape or right.shape):
        for decided, other in (left, right), (right, left):
            if batch.rules_out(decided.if_false if word == "and" else decided.if_true):
                return other
        template = f"{{0}} {'&' if word == 'and' else '|'} {{1}}"
        result = apply(batch, template, [left, right], scalar=f"{{0}} {word} {{1}}")
        sides = (right, left) if word == "and" else (left, right)
        result = replace(result, partly=partly.chosen(batch, left, *sides))
        if word == "and":
            return replace(result, if_true=left.if_true + right.if_true)
        return replace(result, if_false=left.if_false + right.if_false)
    left = batch.keep(left)
    return choice(batch, truth(batch, left), *((right, left) if word == "and" else (left, right)))


def choice(batch: Batch, test: Value, first: Value, second: Value) -> Value:
    """Return one value where a test holds, and another elsewhere."""
    if not (test.varies or first.varies or second.varies) and "?" in (first.kind, second.kind):
        return Value(f"({first.code}) if ({test.code}) else ({second.code})", is_volatile=True)
    if first.rank != second.rank or any(each.is_list or each.items for each in (first, second)):
        raise UnbatchableError("it chooses between values of different shapes")
    joined = join(first, second)
    if first.shape and not (test.axes or first.axes or second.axes):
        return replace(
            joined, code=f"{first.code} if {test.code} else {second.code}", is_shared=True
        )
    result = apply(
        batch,
        "np.where({0}, {1}, {2})",
        [test, *_as_one_type(joined, first, second)],
        scalar="{1} if {0} else {2}",
        typed_by="{1} + {2}" if joined.kind != "b" else "",
        cost=3,
    )
    return replace(
        result,
        dtype=joined.dtype,
        is_weak=joined.is_weak,
        is_mixed=joined.is_mixed,
        partly=partly.chosen(batch, test, first, second),
        is_shared=bool(first.shape),
        bounds=joined.bounds,
    )


def extreme(batch: Batch, which: str, first: Value, second: Value) -> Value:
    """Return the built-in `max` or `min`, which keeps its first argument beside a NaN."""
    if first.shape or second.shape or "c" in (first.kind, second.kind):
        raise UnbatchableError(f"it calls `{which}` on something other than real numbers")
    joined = join(first, second)
    limit = bounds.combined(which, first.bounds, second.bounds)
    is_number = [
        each.kind != "f" or (each.bounds.low == each.bounds.high and not variables_in(each.code))
        for each in (first, second)
    ]
    if not (first.axes or second.axes):
        result = replace(joined, code=f"{which}({first.code}, {second.code})", bounds=limit)
        if all(map(_is_index, (first, second))) and not result.is_volatile:
            atom, *both = map(batch.polynomial, (result, first, second))
            sign = 1 if which == "max" else -1
            batch.facts += ((atom - each) * sign for each in both if atom and each)
        return result
    part = partly.chosen(batch, None, first, second)
    if not any(is_number) or (part and partly.CHOICES in batch.lessons.traced):
        first, second = batch.held(first), batch.held(second)
        beats = binary(batch, ">" if which == "max" else "<", second, first)
        return replace(choice(batch, beats, second, first), bounds=limit)
    function = f"np.{which}imum" if is_number[1] else f"np.f{which}"
    result = apply(batch, function + "({0}, {1})", _as_one_type(joined, first, second))
    known = (batch.polynomial(each) for each in (first, second) if _is_index(each))
    ends = tuple((-1 if which == "max" else 1, each) for each in known if each)
    if part:
        low, high = max(part.bounds.low, limit.low), min(part.bounds.high, limit.high)
        part = part._replace(bounds=Bounds(low, high))
    result = replace(result, partly=part)
    return replace(
        result, is_weak=joined.is_weak, is_mixed=joined.is_mixed, bounds=limit, limits=ends
    )


def _as_one_type(joined: Value, *values: Value) -> list[Value]:
    values = tuple(map(_unclipped, values))
    return [each if each.is_weak and not each.axes else cast(each, joined.dtype) for each in values]


def _unclipped(value: Value) -> Value:
    """Return an operand for a comparison or a choice, which a clipped integer gets right."""
    return replace(value, bounds=value.bounds._replace(clips=False))


def _compared(batch: Batch, symbol: str, left: Value, right: Value) -> Value:
    if "c" in (left.kind, right.kind) and symbol not in ("==", "!="):
        raise UnbatchableError("it orders complex numbers")
    result = apply(
        batch, f"{{0}} {symbol} {{1}}", list(map(_unclipped, (left, right))), typed_by=COMPARED
    )
    if not (_is_index(left) and _is_index(right) and (left.polynomial or right.polynomial)):
        return result
    a, b = batch.polynomial(left), batch.polynomial(right)
    if not (a and b):
        return result
    equal: tuple[Polynomial, ...] = a - b, b - a
    unequal = tuple(each - 1 for each in equal if symbol in ("==", "!=") and batch.proves(each))
    if symbol in ("==", "!=") and not unequal:
        unequal = (batch.nonzero(a - b),)
    if result.axes and batch.is_uniform(a - b):
        result = Value((a - b).as_equation(symbol), BOOL, is_weak=result.is_weak)
    if_true, if_false = {
        "<": ((b - a - 1,), (a - b,)),
        "<=": ((b - a,), (a - b - 1,)),
        ">": ((a - b - 1,), (b - a,)),
        ">=": ((a - b,), (b - a - 1,)),
        "==": (equal, unequal),
        "!=": (unequal, equal),
    }[symbol]
    return replace(result, if_true=if_true, if_false=if_false)


def _is_index(value: Value) -> bool:
    return value.is_integer and value.kind == "i" and limits(value.dtype).high >= bounds.LONGEST


def _with_structure(batch: Batch, symbol: str, left: Value, right: Value, result: Value) -> Value:
    """Remember what indices and contractions need to know of a sum or a product."""
    if symbol in "+-*" and all(map(_is_index, (left, right, result))) and not result.is_volatile:
        a, b = batch.polynomial(left), batch.polynomial(right)
        if a and b:
            result = replace(result, polynomial={"+": a + b, "-": a - b, "*": a * b}[symbol])
        elif b and symbol != "*":
            ends = tuple((way, e + b if symbol == "+" else e - b) for way, e in left.limits)
            result = replace(result, limits=ends)
    if symbol == "//" and _is_index(result) and not result.is_volatile and is_users(result.code):
        result = replace(result, polynomial=batch.polynomial(result))  # under whatever name
    if symbol == "**" and right.literal == 2:
        symbol, right = "*", left
        if not left.place and not left.code.isidentifier():
            return result
    if symbol == "*":
        return replace(result, factors=(*_factors(left, result), *_factors(right, result)))
    if symbol in ("+", "-") and left.dtype == right.dtype == result.dtype:
        return replace(result, terms=(*(left.terms or [("+", left)]), (symbol, right)))
    return result


def _factors(value: Value, product: Value) -> tuple[Factor, ...]:
    is_product = value.dtype == product.dtype and value.factors and value.labels
    if is_product or len(value.factors) == 1:  # one alone has only been given new axes
        return value.factors
    return (Factor(value, tuple(range(-value.rank, 0))),)
