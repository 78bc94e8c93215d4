"""Numbers that are Python's in some passes only, as a total is until something is added to it.

Arithmetic on Python's numbers raises where NumPy's warns, so the new code may have to know which
passes those are. It keeps a mask of them only if an earlier attempt has needed one.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from ndprof.rules.loops.batching import bounds
from ndprof.rules.loops.batching.batch import Batch, RetryError
from ndprof.rules.loops.batching.values import BOOL, Partly, Value, aligned, constant

#: The source of the masks that choices make.
CHOICES = "choices"


def part_of(value: Value) -> Partly | None:
    """Return what is known of the passes in which a value is Python's, if there can be any."""
    if value.is_weak and not value.shape:
        return Partly(value.bounds, value.guesses, frozenset(), constant(True))
    return value.partly


def mask_of(batch: Batch, part: Partly) -> Value | None:
    """Return those passes, unless no attempt can tell them."""
    if part.mask is None and not part.sources <= batch.lessons.traced:
        batch.lessons.traced |= part.sources
        raise RetryError
    return part.mask


def common(batch: Batch, operands: Sequence[Value]) -> Partly | None:
    """Return the passes in which all operands are Python's, where not all passes are."""
    parts = list(filter(None, map(part_of, operands)))
    if len(parts) < len(operands) or all(each.is_weak for each in operands):
        return None
    masks = [each.mask for each in parts if each.mask and each.mask.literal is not True]
    is_known = all(each.mask for each in parts)
    mask = written(batch, " & ".join(["{}"] * len(masks)), masks) if is_known else None
    return _merged(parts, mask)._replace(bounds=bounds.ANY)


def chosen(batch: Batch, test: Value | None, first: Value, second: Value) -> Partly | None:
    """Return the same for a choice of one value where a test holds, and another elsewhere."""
    sides = list(map(part_of, (first, second)))
    if not any(sides) or (first.is_weak and second.is_weak) or first.shape:
        return None
    masks = [each.mask if each else constant(False) for each in sides]
    mask = None
    if test and masks[0] and masks[1] and CHOICES in batch.lessons.traced:
        template = "np.where({0}, {1}, {2})"
        if (masks[0].literal, masks[1].literal) == (True, False):
            template = "{0}"
        elif (masks[0].literal, masks[1].literal) == (False, True):
            template = "~{0}" if test.axes else "np.logical_not({0})"
        mask = written(batch, template, [test, masks[0], masks[1]])
    found = _merged(list(filter(None, sides)), mask)
    return found._replace(sources=found.sources | {CHOICES})


def starting_as(start: Value, value: Value) -> Value:
    """Return a value that is the start in the first few passes, of which there is no mask."""
    if value.is_weak or value.shape or not (part := part_of(start)):
        return value
    return replace(value, partly=part._replace(sources=frozenset(), mask=None))


def written(batch: Batch, template: str, masks: Sequence[Value]) -> Value:
    """Return the mask that a template makes of others."""
    masks = list(map(batch.current, masks))
    axes = batch.common_axes(masks)
    code = template.format(*(aligned(each, axes, 0) for each in masks))
    is_volatile = any(each.is_volatile for each in masks)
    return Value(
        code or "True", BOOL, axes=axes, is_volatile=is_volatile, is_overwritten=is_volatile
    )


def with_bounds(result: Value, symbol: str, left: Value, right: Value) -> Value:
    """Return an operator's result, with the limits that it has where it is Python's."""
    first, second = part_of(left), part_of(right)
    if not (result.partly and first and second):
        return result
    limit = bounds.combined(symbol, first.bounds, second.bounds)
    return replace(result, partly=result.partly._replace(bounds=limit))


def _merged(parts: Sequence[Partly], mask: Value | None) -> Partly:
    return Partly(
        bounds.hull(*(each.bounds for each in parts)),
        frozenset[str]().union(*(each.guesses for each in parts)),
        frozenset[Hashable]().union(*(each.sources for each in parts)),
        mask,
    )
