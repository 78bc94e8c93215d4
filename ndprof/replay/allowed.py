"""The ops that replay may run: pure functions of arrays, with no I/O, callback or hidden state."""

import ast
import re

from ndprof.model.calls import Family, Op
from ndprof.ops.table import Purity, facts_of

_UFUNC = re.compile(r"numpy\.[a-z][a-z0-9_]*(\.(reduce|accumulate|reduceat|outer|at))?")
_ATTRIBUTES = tuple(f"numpy.ndarray.{name}" for name in ("T", "mT", "real", "imag"))
_INDEXING = ("numpy.ndarray.__getitem__", "numpy.ndarray.__setitem__")
_BUILTINS = frozenset(
    {"abs", "all", "any", "bool", "complex", "divmod", "enumerate", "float", "int", "isinstance"}
    | {"len", "list", "max", "min", "range", "reversed", "slice", "sorted", "sum", "tuple", "zip"}
    | {"set", "type"}
)
_SCALAR_TYPE = re.compile(r"(bool_|u?int(p|\d+)|float\d+|complex\d+|dtype|[fi]info|errstate)")
#: The packages of SciPy that only compute, and so can be run on synthetic operands.
_SCIPY = re.compile(r"\bscipy\.(?:fft|linalg|ndimage|signal|spatial|special|stats)\b")


def is_pure_code(code: str) -> bool:
    """Whether every call in a benchmark is known to do nothing but compute."""
    try:
        nodes = list(ast.walk(ast.parse(code)))
    except SyntaxError:
        return False
    if any(isinstance(node, ast.Import | ast.ImportFrom | ast.While) for node in nodes):
        return False
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    callees = (node.func for node in nodes if isinstance(node, ast.Call))
    return all(getattr(callee, "id", "") in own or _is_pure_callee(callee) for callee in callees)


def scipy_packages(code: str) -> list[str]:
    """Return what must have been imported for a benchmark to run."""
    return _SCIPY.findall(code)


def _is_pure_callee(callee: ast.expr) -> bool:
    if not isinstance(callee, ast.Attribute):
        return isinstance(callee, ast.Name) and callee.id in _BUILTINS
    dotted = ast.unparse(callee)
    if not re.fullmatch(r"(np|scipy|copy|functools|math)(\.\w+)+", dotted):
        is_plain = callee.attr in ("bit_length", "query")  # of an int, and of a KDTree
        return is_plain or facts_of(callee.attr, method=True).purity is not Purity.OPAQUE
    module, _, name = dotted.partition(".")
    if module != "np":
        return module in ("copy", "functools", "math") or _SCIPY.match(dotted) is not None
    name = name.removeprefix("lib.stride_tricks.")
    return facts_of(name).purity is not Purity.OPAQUE or _SCALAR_TYPE.fullmatch(name) is not None


def is_allowed(op: Op) -> bool:
    is_known = facts_of(op.name).purity is not Purity.OPAQUE
    match op.family:
        case Family.UFUNC | Family.UFUNC_METHOD:
            return _UFUNC.fullmatch(op.target) is not None
        case Family.INDEX:
            return op.target in _INDEXING
        case Family.ATTRIBUTE:
            return op.target in _ATTRIBUTES
        case Family.METHOD:
            return is_known and op.target == f"numpy.ndarray.{op.name}"
        case Family.FUNCTION | Family.COMPOSITE:
            return is_known and op.target.startswith("numpy.")
    return False
