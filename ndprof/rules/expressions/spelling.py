"""Pieces of code that many templates need."""

import ast
import string
from collections.abc import Iterable, Sequence
from typing import Any

from ndprof.rules.patterns import Match
from ndprof.source.draft import UnwritableError
from ndprof.text.wording import dtype_name

#: Up to so many terms, a sum in single precision is about as exact in turn as it is pairwise.
LONGEST_SINGLE_SUM = 4096
SINGLE_PRECISION = ("<f4", "<c8")
_SPARE_BYTES = 2**28
#: The indices of `einsum`, from `i` on.
LETTERS = string.ascii_lowercase[8:] + string.ascii_lowercase[:8]


def sums_several(name: str) -> str:
    """Return the test for a `tensordot` over a last axis. It takes 0 * NaN for 0 in a lone term."""
    return f"{name}.shape[-1] > 1"


def fits_in_memory(elements: str, bytes_each: int) -> str:
    """Return the test that so many more bytes for each element stay within a patch's 256 MB."""
    return f"{elements} < 2**{(_SPARE_BYTES // bytes_each).bit_length() - 1}"


def planned(einsum: str, ndim: int) -> str:
    """Return a call of `einsum` with a plan. That alone would give any order, and no scalar."""
    order = ', order="C"' if ndim > 1 else ""
    return f"{einsum[:-1]}, optimize=True{order}){'' if ndim else '[()]'}"


def is_native(dtype: str) -> bool:
    """Of a file's big-endian dtype, some functions keep the byte order and others do not."""
    return not dtype.startswith(">")


def dtype_code(dtype: str) -> str:
    """Return `np.float64` for `<f8`."""
    if not is_native(dtype):
        raise UnwritableError("NumPy has no name for a swapped dtype")
    return "bool" if dtype == "|b1" else f"np.{dtype_name(dtype)}"


def widens(narrow: str, wide: str) -> bool:
    """Whether NumPy calls the cast from one dtype to another safe."""
    if not {narrow[1:2], wide[1:2]} <= {*"buifc"}:
        return False
    size, room = (int(each[2:]) // (2 if each[1] == "c" else 1) for each in (narrow, wide))
    if narrow[1] in ("b", wide[1]) or narrow[1] + wide[1] == "fc":
        return size <= room
    is_upwards = "buifc".index(narrow[1]) < "buifc".index(wide[1])
    return is_upwards and (size < room or (room == 8 and wide[1] in "fc"))


def at_axis(axis: int, index: object) -> str:
    """Return the brackets that put an index on one axis, as `[:, 0]`."""
    return f"[{':, ' * axis}{index}]"


def length(name: str, axis: int) -> str:
    return f"{name}.shape[{axis}]" if axis else f"len({name})"


def axes_of(given: object, ndim: int) -> tuple[int, ...]:
    """Return the axes that a literal `axis` names, from 0. Empty if it is no such literal."""
    axes: Iterable[Any]
    axes = range(ndim) if given is None else given if isinstance(given, tuple) else [given]
    is_valid = all(type(axis) is int and -ndim <= axis < ndim for axis in axes)
    return tuple(axis % ndim for axis in axes) if is_valid else ()


def reduced_axes(match: Match) -> tuple[int, ...]:
    """Return the axes of the array `a` that `axis` names, if `keepdims` is a literal too."""
    keeps = match.literal("keepdims") if "keepdims" in match.bindings else False
    is_known = match.is_array("a") and isinstance(keeps, bool)
    return axes_of(match.literal("axis"), match.ndim("a")) if is_known else ()


def with_new_axes(expression: str, are_new: Sequence[bool]) -> str:
    """Return an array's expression with axes of length 1 put in, as `keepdims` leaves them."""
    if not any(are_new):
        return expression
    index = ", ".join("None" if is_new else ":" for is_new in are_new)
    is_bare = isinstance(ast.parse(expression, mode="eval").body, ast.Call | ast.Subscript)
    return f"{expression if is_bare else f'({expression})'}[{index}]"


def keeping_dims(match: Match, expression: str) -> str:
    """Return a reduction of `a`, with the axes that `keepdims` asks for."""
    axes = reduced_axes(match) if match.literal("keepdims") else ()
    return with_new_axes(expression, [axis in axes for axis in range(match.ndim("a"))])


def as_result(match: Match, expression: str) -> str:
    """Return a scalar's expression in the old dtype. NumPy 1 widens one that meets an int."""
    is_widened = match.result.is_number and match.result.dtype in SINGLE_PRECISION
    return f"{dtype_code(match.result.dtype)}({expression})" if is_widened else expression


def summing_subscripts(ndim: int, summed: Sequence[int], operands: int = 1) -> str:
    """Return the subscripts with which `einsum` sums over some axes, as `ij,ij->i`."""
    letters = LETTERS[:ndim]
    kept = "".join(letter for axis, letter in enumerate(letters) if axis not in summed)
    return f"{','.join([letters] * operands)}->{kept}"
