"""NumPy converts an operand on every call: to another dtype, or from a list to an array."""

import math
from collections.abc import Iterator, Sequence

from ndprof.analysis.fixes import relayout
from ndprof.analysis.fixes.fix import Claim, Fix, guess_per_element, rewrite
from ndprof.analysis.fixes.ledger import Ledger
from ndprof.analysis.fixes.promotion import WIDE_SCALARS, has_wide_scalar, is_double, widened_by
from ndprof.analysis.fixes.script import Script
from ndprof.analysis.fixes.wording import worded
from ndprof.graph.flow import Node
from ndprof.model.calls import Argument, Array, Call, Effect, Family, Items, Value, arrays_in
from ndprof.model.findings import PenaltyCause
from ndprof.ops.access import Access
from ndprof.ops.axes import op_axes
from ndprof.ops.forms import as_array, dtype_kind, kind, remade, scalar_dtype
from ndprof.ops.selection import is_mask
from ndprof.ops.spellings import meaning
from ndprof.ops.table import FACTS, OpClass
from ndprof.text.wording import dtype_name

CONVERSION = {name for name, facts in FACTS.items() if facts.converts}

#: Besides ufuncs, the ops that bring their operands to one dtype.
_PROMOTING = frozenset({"dot", "inner", "vdot", "where", "clip", "searchsorted", "einsum"})
#: How many ops downstream are replayed with a promotion, since they all run at its width.
_LONGEST_WAKE = 8
_MOST_PROMOTIONS = 20
_UNSET = (None, Value("NoneType"))


def holds(access: Access) -> bool:
    call = access.call
    if call.effect is not Effect.COMPUTE:
        return False
    return bool(
        _cast_operands(call)
        or _is_half(access)
        or _casts_value(call)
        or _casts_index(call)
        or _widens_to_sum(call)
        or (call.op.name not in CONVERSION and any(map(_is_data_list, call.arguments)))
    )


def _inputs(call: Call) -> Sequence[Argument]:
    if call.op.family is Family.UFUNC:
        return (
            call.arguments[: call.op.inputs] if call.op.target and call.op.name != "ldexp" else ()
        )
    if call.op.name not in _PROMOTING:
        return ()
    return call.arguments[1:3] if call.op.name in ("where", "einsum") else call.arguments[:2]


def _loop_dtype(call: Call) -> str:
    """Return the dtype that the op computes in, which its result need not have."""
    arrays = list(arrays_in(_inputs(call)))
    dtypes = [array.dtype for array in arrays]
    if call.op.name == "searchsorted":
        dtypes += filter(None, map(scalar_dtype, call.arguments[1:2]))
    elif isinstance(call.result, Array) and call.destination is None:
        dtypes.append(call.result.dtype)
    if not arrays or any(dtype_kind(dtype) not in "biufc" for dtype in dtypes):
        return ""
    return max(dtypes, key=lambda d: ("biufc".index(d[1].replace("u", "i")), int(d[2:])))


def _cast_operands(call: Call) -> list[Array]:
    loop = _loop_dtype(call)
    inputs = arrays_in(_inputs(call)) if loop else ()
    return [array for array in inputs if array.dtype[1:] != loop[1:] and array.size > 1]


def _is_half(access: Access) -> bool:
    call = access.call
    computes = call.op.family is Family.UFUNC or access.op_class is OpClass.ACCUMULATION
    return computes and any(array.dtype[1:] == "f2" for array in call.arrays)


def _casts_value(call: Call) -> bool:
    """Whether `ufunc.at` is given values of another dtype than its array."""
    if not call.op.name.endswith(".at") or len(call.arguments) < 3:
        return False
    target, _, value = call.arguments[:3]
    dtype = value.dtype if isinstance(value, Array) else scalar_dtype(value)
    return isinstance(target, Array) and dtype not in (None, target.dtype)


def _can_cast_first(call: Call) -> bool:
    """Whether the values of `ufunc.at` lose no more than rounding in the dtype of its array."""
    target, value = call.arrays[0], call.arguments[2]
    dtype = value.dtype if isinstance(value, Array) else scalar_dtype(value) or ""
    if kind(target) in "fc":
        return dtype_kind(dtype) in f"biuf{kind(target)}"
    if kind(target) not in "iu" or dtype_kind(dtype) not in "biu":
        return False
    # A sum wraps around in the same way, whether its terms have or not.
    wraps_alike = call.op.name in ("add.at", "subtract.at", "multiply.at")
    is_narrower = dtype_kind(dtype) in f"bu{kind(target)}" and int(dtype[2:]) < target.itemsize
    return wraps_alike or is_narrower


def _casts_index(call: Call) -> bool:
    indexes = call.op.family is Family.INDEX or call.op.name == "take"
    return indexes and any(map(_is_narrow_index, arrays_in(call.arguments[1:2])))


def _is_narrow_index(array: Array) -> bool:
    return kind(array) in "iu" and array.itemsize < 8 and array.size > 1


def _widens_to_sum(call: Call) -> bool:
    if meaning(call.op.name) not in ("sum", "mean") or call.argument("dtype") not in _UNSET:
        return False
    array = call.arguments[0] if call.arguments else None
    return isinstance(array, Array) and kind(array) in "biu" and array.itemsize <= 2


def _is_data_list(argument: Argument) -> bool:
    """Whether it is a list of numbers, or a tuple that holds one, as an index may."""
    if isinstance(argument, Items) and argument.type_name == "tuple":
        return any(map(_is_data_list, argument.items))
    if not (isinstance(argument, Items) and argument.type_name == "list" and as_array(argument)):
        return False
    while isinstance(argument, Items):
        argument = argument.items[0]
    return isinstance(argument, Value) and argument.value is None


def fixes(node: Node) -> Iterator[Fix]:
    call = node.call
    if any(map(_is_data_list, call.arguments)) and (node.count > 1 or node.name not in CONVERSION):
        yield from _from_lists(Script(node), node)
    if node.has(_is_half):
        yield from _without_halves(node)
    if not holds(node.access):
        return
    script = Script(node)
    words = script.arguments()
    if cast := _cast_operands(call):
        yield from _narrowed(node, max(cast, key=lambda array: array.size))
        yield from _computed_narrow(node)
        yield from _widened(node, script, cast)
    if _casts_value(call) and _can_cast_first(call):
        code = script.rewritten({node: script.expression(node, {2: _like(words[2], words[0])})})
        why = f"`{node.name}` leaves its fast loop when the values need a cast."
        yield rewrite(script, code, why, guess=0.7)
    if _casts_index(call) and node.count > 1:
        narrow = {
            name: remade(array, dtype="<i8")
            for name, array in relayout.arrays_of(script).items()
            if name in words[1] and _is_narrow_index(array) and _outlives(node, script, name)
        }
        if narrow:
            advice = f"An index is cast on every use. Keep {relayout.listed(narrow)} as `np.intp`."
            yield Fix(script, advice, remade=narrow, appeal=0.7)
    if _widens_to_sum(call) and node.takes_only("axis"):
        yield from _summed_narrow(node, script)


def _summed_narrow(node: Node, script: Script) -> Iterator[Fix]:
    """Yield the fix that counts, or that sums in the narrowest dtype which cannot overflow."""
    array, a, axes = node.call.arrays[0], script.arguments()[0], op_axes(node.call)
    if not axes:
        return
    why = f"`{node.name}` widens every element to 8 bytes."
    is_whole, is_mean = len(axes) == len(array.shape), node.name == "mean"
    count = f"{a}.size" if is_whole else " * ".join(f"{a}.shape[{axis}]" for axis in axes)
    scale = f" / {f'({count})' if '*' in count else count}" * is_mean
    if is_mask(array) and is_whole:
        yield rewrite(script, f"np.count_nonzero({a}){scale}", why, guess=0.7)
        return
    terms = math.prod(array.shape[axis] for axis in axes)
    needed = terms.bit_length() + (0 if is_mask(array) else 8 * array.itemsize)
    if needed <= 32:
        dtype = f"np.{'int' if kind(array) == 'i' else 'uint'}{16 if needed <= 16 else 32}"
        total = f"{a}.sum(axis={axes if axes[1:] else axes[0]}, dtype={dtype})"
        wide = "np.uint64" if kind(array) == "u" else "np.int64"
        caveat = f"That cannot overflow on {terms:,} terms, and may on more."
        yield rewrite(script, total + (scale or f".astype({wide})"), why, caveat=caveat)


def _without_halves(node: Node) -> Iterator[Fix]:
    script = Script(node)
    arrays = relayout.arrays_of(script)
    halves = {name: remade(a, dtype="<f4") for name, a in arrays.items() if a.dtype[1:] == "f2"}
    if halves:
        advice = (
            "float16 has no arithmetic of its own: each element goes to float32 and back. Keep"
            f" {relayout.listed(halves)} as float32, and use float16 for storage only."
        )
        yield Fix(script, advice, remade=halves, guess=0.6 * _is_half(node.access))


def _like(value: str, array: str) -> str:
    return f"np.asarray({value}, {array}.dtype)"


def _from_lists(script: Script, node: Node) -> Iterator[Fix]:
    lists = {
        name: array
        for name, (form, _, _) in script.operands.items()
        if isinstance(form, Items) and (array := as_array(form)) and array.size > 32
    }
    if lists:
        first = next(iter(lists))
        advice = (
            f"{relayout.listed(lists)} is a list, which is converted one element at a time on"
            f" every call. Keep it as an array, or convert it once: `np.array({first})`."
        )
        guess = guess_per_element(node, sum(array.size for array in lists.values()), 25)
        yield Fix(script, advice, remade=lists, guess=guess)


def _outlives(node: Node, script: Script, name: str) -> bool:
    """Whether an operand is used more often than it is made, so that one conversion serves many."""
    maker = node.maker(script.uses[name][1])
    return maker is None or 2 * maker.count <= node.count


def _widened(node: Node, script: Script, cast: Sequence[Array]) -> Iterator[Fix]:
    loop = _loop_dtype(node.call)
    words = script.arguments()
    table = node.array(0) if node.name == "searchsorted" else None
    # Keys with a fraction would be cut to fit a table of integers.
    if table and table in cast and (kind(table) == "f" or loop[1] != "f"):
        why = f"The keys have a wider dtype, so every call casts the whole of `{words[0]}`."
        code = script.expression(node, {1: _like(words[1], words[0])})
        caveat = "That holds for keys that the narrower dtype can represent."
        yield rewrite(script, code, why, guess=0.7, caveat=caveat)
    if node.access.product and loop[1] == "c" and node.takes_only(operands=2):
        side = int(node.array(0) in cast)
        real, imaginary = (
            script.expression(node, {side: f"{words[side]}.{part}.copy()"})
            for part in ("real", "imag")
        )
        why = "The real factor is cast to complex, which doubles the work as well."
        yield rewrite(script, f"{real} + 1j * {imaginary}", why)
    forms = {
        name: remade(array, dtype=loop)
        for name, array in relayout.arrays_of(script).items()
        if array in cast and kind(array) != "b" and _outlives(node, script, name)
    }
    if forms and (node.count > 1 or node.access.product):
        names, wide = relayout.listed(forms), dtype_name(loop)
        advice = f"Every call casts {names} to {wide}. Make it {wide} from the start."
        guess = guess_per_element(node, sum(form.size for form in forms.values()), 0.4)
        yield Fix(script, advice, remade=forms, guess=guess, appeal=0.8)


def _narrowed(node: Node, narrow: Array) -> Iterator[Fix]:
    """Yield the fix that keeps a float32 array from being promoted by its partner."""
    if narrow.dtype[1:] not in ("f4", "c8") or node.name == "searchsorted":
        return
    script = Script(*_wake(node))
    words, forms, scalars = script.arguments(), {}, {}
    for position, argument in enumerate(node.call.arguments):
        if isinstance(argument, Array) and argument.dtype[1:] in ("f8", "c16", "i8", "i4"):
            dtype = "<c8" if kind(argument) == "c" else "<f4"
            if argument.size <= narrow.size and position != node.call.destination:
                forms[words[position]] = remade(argument, dtype=dtype)
        elif isinstance(argument, Value) and argument.type_name in WIDE_SCALARS:
            scalars[position] = f"float({words[position]})"
    why = f"promotes {dtype_name(narrow.dtype)}, so this op and those after it run twice as wide."
    caveat = "Single precision keeps about 7 digits."
    if scalars:
        position, cure = next(iter(scalars.items()))
        advice = f"The NumPy scalar `{words[position]}` {why} Pass a Python number: `{cure}`."
        code = script.rewritten({node: script.expression(node, scalars)})
        yield Fix(script, advice, code, forms, guess=0.4, caveat=caveat)
    elif forms:
        advice = f"{relayout.listed(forms)} {why} Make it single precision too."
        yield Fix(script, advice, remade=forms, guess=0.4, caveat=caveat)


def survey(ledger: Ledger) -> Iterator[Claim]:
    """Estimate a scalar's promotion where it spreads much farther than a replay follows it."""
    forms = map(_is_promoted_by_scalar, ledger.flow.data.calls)
    for node in ledger.costliest(ledger.flow.context.rows_with(list(forms)), _MOST_PROMOTIONS):
        fix = next(_narrowed(node, node.call.arrays[0]), None)
        if fix is None or node.row.internal:
            continue
        wide = widened_by(node)
        if sum(n.steady_ns for n in wide) > 2 * sum(n.steady_ns for n in fix.script.nodes):
            rows = {each.index: (float(each.steady_ns), fix.guess) for each in wide}
            yield Claim(PenaltyCause.HIDDEN_CAST, node, rows, worded(fix), caveat=fix.caveat)


def _is_promoted_by_scalar(call: Call) -> bool:
    is_wide = isinstance(call.result, Array) and is_double(call.result)
    return is_wide and has_wide_scalar(call) and [a.dtype[1:] for a in call.arrays] == ["f4"]


def _computed_narrow(node: Node) -> Iterator[Fix]:
    """Yield the fix for small integers that go through float64 on their way to float32."""
    if not (node.is_elementwise and node.result and node.result.dtype[1:] == "f8"):
        return
    wake = _wake(node)
    last = wake[-1]
    is_narrowed = last.name == "astype" and last.result and last.result.dtype[1:] == "f4"
    if is_narrowed and all(array.itemsize <= 2 for array in node.call.arrays):
        script = Script(*wake)
        first = script.expression(node, dtype="np.float32")
        code = script.rewritten({node: first, last: script.expression(last, copy="False")})
        advice = (
            "The integers are promoted to float64, and the result is narrowed again. Write"
            f" `{first}`, and give `astype` `copy=False`."
        )
        yield Fix(script, advice, code, guess=0.4)


def _wake(node: Node) -> list[Node]:
    """Return the op, and those that work on its wide result until it is narrowed again."""
    wake = [node]
    while len(wake) < _LONGEST_WAKE and (last := wake[-1]).result and last.reader:
        if last.result.dtype != (node.result and node.result.dtype):
            break
        if not Script(last.reader).replayable:
            break
        wake.append(last.reader)
    return wake
