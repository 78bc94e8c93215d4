"""What a patch may rely on about a value: its class, its dtype and its rank."""

from typing import NamedTuple

from ndprof.model.calls import Argument, Array, Items, Slice
from ndprof.ops.forms import dtype_kind, scalar_dtype

_ARRAY = "numpy.ndarray"
_PYTHON_NUMBERS = frozenset({"bool", "int", "float", "complex"})
_NUMPY_BOOLS = frozenset({"numpy.bool", "numpy.bool_"})


class Type(NamedTuple):
    #: As in `Value.type_name`: `numpy.ndarray`, `float`, `numpy.float32`, `list`, a subclass.
    name: str
    #: As `numpy.dtype.str`, for an array or a number.
    dtype: str = ""
    ndim: int = 0

    @property
    def is_array(self) -> bool:
        """Whether it is a plain `ndarray`, and no subclass."""
        return self.name == _ARRAY

    @property
    def is_python_number(self) -> bool:
        return self.name in _PYTHON_NUMBERS

    @property
    def is_number(self) -> bool:
        """Whether it is a Python number or a NumPy scalar."""
        return bool(self.dtype) and (self.is_python_number or self.name in _SCALAR_NAMES)

    @property
    def kind(self) -> str:
        """The dtype's kind, such as `f`; `?` for anything but an array or a number."""
        return dtype_kind(self.dtype)


_SCALAR_NAMES = _NUMPY_BOOLS | {
    f"numpy.{name}{bits}"
    for name in ("int", "uint", "float", "complex")
    for bits in (8, 16, 32, 64, 128)
}


def type_of(form: Argument) -> Type:
    if isinstance(form, Array):
        name = "pyopencl.array.Array" if form.on_device else form.subclass or _ARRAY
        return Type(name, form.dtype, len(form.shape))
    if isinstance(form, Items):
        return Type(form.type_name)
    if isinstance(form, Slice):
        return Type("slice")
    return Type(
        form.type_name, "|b1" if form.type_name in _NUMPY_BOOLS else scalar_dtype(form) or ""
    )
