"""Shrinks a trial until it fits a budget, keeping what makes its layout slow.

Every length above a cap is halved until it is within it. Equal lengths stay equal, so shapes
still broadcast and multiply; short axes stay short, and powers of two stay powers of two.
"""

import math
import re
from collections.abc import Iterator

from msgspec.structs import replace

from ndprof.model.calls import Argument, Array, Items, Slice, Value
from ndprof.ops.forms import kind, span
from ndprof.ops.layout import moving_axes
from ndprof.replay.contents import Pattern
from ndprof.replay.trial import Operand, Trial

_SMALLEST_CAP = 8
#: A Python number in a list or an object array, with the pointer to it.
_BOXED_BYTES = 40
#: The most memory that is spent on making one operand cache-cold.
_LARGEST_POOL = 128_000_000


def shrinking(trial: Trial) -> Iterator[Trial]:
    """Yield the trial, and then ever smaller ones."""
    yield trial
    cap = max(max(map(_longest, _forms(trial)), default=0), 1)
    size = weight(trial)
    while (cap := cap // 2) >= _SMALLEST_CAP:
        smaller = shrunk(trial, cap)
        if weight(smaller) < size:
            size = weight(smaller)
            yield smaller


def shrunk(trial: Trial, cap: int) -> Trial:
    operands = {name: _shrunk_operand(operand, cap) for name, operand in trial.operands.items()}
    variants = [
        each._replace(remade=tuple((name, _shrunk_array(form, cap)) for name, form in each.remade))
        for each in trial.variants
    ]
    results = [_shrunk_array(result, cap) for result in trial.results]
    smaller = trial._replace(operands=operands, variants=variants, results=results)
    # Work shrinks at least as fast as the data does, so this errs on the slow side.
    share = weight(smaller) / weight(trial)
    return smaller._replace(call_ns=trial.call_ns * share, allocated=int(trial.allocated * share))


def weight(trial: Trial) -> int:
    """Return the bytes in the operands and the results."""
    return max(sum(map(_nbytes, _forms(trial))), 1)


def pool_bytes(form: Argument, calls: int) -> int:
    """Return the memory for an operand. Calls on views of a large array each get a fresh part."""
    if isinstance(form, Items):
        return form.length * max((pool_bytes(item, 1) for item in form.items), default=0)
    if not isinstance(form, Array):
        return _BOXED_BYTES
    if kind(form) == "O":
        return span(form) * _BOXED_BYTES // form.itemsize
    return max(span(form), min(form.owner_nbytes, span(form) * calls, _LARGEST_POOL))


def can_share(operand: Operand, remade: Array) -> bool:
    """Whether a remade operand can be laid over the memory of the recorded one."""
    form = operand.form
    return (
        isinstance(form, Array)
        and (form.dtype, form.aligned) == (remade.dtype, True)
        and kind(form) != "O"
        and not operand.overlaps
        and span(remade) <= span(form)
        and not any(step % form.itemsize for step in form.strides)
        and operand.contents.patterns[0] not in (Pattern.ASCENDING, Pattern.INVERTIBLE)
    )


def setup_bytes(trial: Trial) -> int:
    """Return the memory that the operands of all the variants take together."""
    remade = {pair for variant in trial.variants for pair in variant.remade}
    own = [form for name, form in remade if not can_share(trial.operands[name], form)]
    recorded = [operand.form for operand in trial.operands.values()]
    return sum(pool_bytes(form, trial.calls) for form in (*recorded, *own))


def peak_bytes(trial: Trial) -> int:
    """Return a bound on the memory that the trial takes."""
    forms = [operand.form for operand in trial.operands.values()]
    arrays = [form for form in (*forms, *trial.results) if isinstance(form, Array)]
    sizes = (r.nbytes + (pool_bytes(r, 1) if kind(r) == "O" else 0) for r in trial.results)
    result, operands = max(sizes, default=0), sum(map(_nbytes, forms))
    # LAPACK's workspaces and the buffers of sorts are not among the recorded allocations.
    scratch = max(trial.allocated, operands + result)
    if any(variant.code != trial.code for variant in trial.variants):
        scratch = max(scratch, operands + result * max(_steps(v.code) for v in trial.variants))
    if any(variant.code.count("astype") > trial.code.count("astype") for variant in trial.variants):
        scratch = max(scratch, result + sum(form.size * max(form.itemsize, 8) for form in arrays))
    return setup_bytes(trial) + scratch + result


def _steps(code: str) -> int:
    """Return how many arrays of the result's size the code may hold at once."""
    on_a_line = (len(re.findall(r"np\.\w+\(| [-+*/@] ", line)) for line in code.split("\n"))
    return min(max(on_a_line) + len(re.findall(r"^[a-z]\w* = ", code, re.MULTILINE)), 4)


def _forms(trial: Trial) -> list[Argument]:
    return [*(operand.form for operand in trial.operands.values()), *trial.results]


def _nbytes(form: Argument) -> int:
    if isinstance(form, Items):
        return form.length * max(map(_nbytes, form.items), default=0)
    return form.nbytes if isinstance(form, Array) else 8


def _longest(form: Argument) -> int:
    if isinstance(form, Items):
        return max([form.length, *map(_longest, form.items)])
    return max(form.shape, default=0) if isinstance(form, Array) else 0


def _length(length: int, cap: int) -> int:
    while length > cap:
        length //= 2
    return length


def _shrunk_operand(operand: Operand, cap: int) -> Operand:
    form, contents, overlaps = operand
    bound = _length(contents.bound, cap)
    if isinstance(form, Value) and type(form.value) is int and bound:  # a position on an axis
        form = Value("int", form.value * bound // contents.bound)
    else:
        form = _shrunk(form, cap)
    return Operand(form, contents._replace(bound=bound), overlaps)


def _shrunk(form: Argument, cap: int) -> Argument:
    match form:
        case Array():
            return _shrunk_array(form, cap)
        case Items(type_name, length, items):
            return Items(type_name, _length(length, cap), tuple(_shrunk(i, cap) for i in items))
        case Slice(int(length), step):
            return Slice(_length(length, cap), step)
        case Value("int", int(length)):
            return Value("int", _length(length, cap))
    return form


def _shrunk_array(array: Array, cap: int) -> Array:
    shape = tuple(_length(length, cap) for length in array.shape)
    strides = list(array.strides)
    old_extent = new_extent = max(array.itemsize, 1)
    for axis in moving_axes(array):
        old = abs(array.strides[axis])
        if old % old_extent == 0:  # what it steps over is an axis too, which the view leaves out
            new = new_extent * _length(old // old_extent, cap)
        elif old < old_extent or new_extent == old_extent:
            new = old if new_extent == old_extent else min(old, new_extent)
        else:
            new = array.itemsize * math.ceil(old * new_extent / old_extent / array.itemsize)
        strides[axis] = new if array.strides[axis] > 0 else -new
        old_extent, new_extent = old * array.shape[axis], new * shape[axis]
    smaller = replace(array, shape=shape, strides=tuple(strides))
    return replace(smaller, owner_nbytes=array.owner_nbytes * span(smaller) // max(span(array), 1))
