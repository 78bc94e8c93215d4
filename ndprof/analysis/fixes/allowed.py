"""The ops that replay may run: pure functions of arrays, with no I/O, callback or hidden state."""

import re

from ndprof.model.calls import Family, Op
from ndprof.ops.table import Purity, facts_of

_UFUNC = re.compile(r"numpy\.[a-z][a-z0-9_]*(\.(reduce|accumulate|reduceat|outer|at))?")
_ATTRIBUTES = tuple(f"numpy.ndarray.{name}" for name in ("T", "mT", "real", "imag"))
_INDEXING = ("numpy.ndarray.__getitem__", "numpy.ndarray.__setitem__")


def is_allowed(op: Op) -> bool:
    match op.family:
        case Family.UFUNC | Family.UFUNC_METHOD:
            return _UFUNC.fullmatch(op.target) is not None
        case Family.INDEX:
            return op.target in _INDEXING
        case Family.ATTRIBUTE:
            return op.target in _ATTRIBUTES
        case Family.METHOD:
            return (
                facts_of(op.name).purity is not Purity.OPAQUE
                and op.target == f"numpy.ndarray.{op.name}"
            )
        case Family.FUNCTION | Family.COMPOSITE:
            return facts_of(op.name).purity is not Purity.OPAQUE and op.target.startswith("numpy.")
    return False
