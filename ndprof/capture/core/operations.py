"""What the core knows of each callable that it counts: its name, and what its arguments are."""

from __future__ import annotations

import sys
from typing import Any

import cython
from cython.cimports.ndprof.capture.core.native import Size, mix, u64

from ndprof.capture import catalog, settings
from ndprof.model.calls import Family, Op
from ndprof.model.device import Command

# Looking a member up on an enum class runs Python code.
UFUNC, UFUNC_METHOD, FUNCTION = Family.UFUNC, Family.UFUNC_METHOD, Family.FUNCTION
INDEX, RANDOM, FORTRAN = Family.INDEX, Family.RANDOM, Family.FORTRAN
METHOD, COMPOSITE = Family.METHOD, Family.COMPOSITE
NO_DATA = (Command.BUILD, Command.FETCH, Command.WAIT)

_operations: dict[Op, Operation] = {}
#: By module and qualified name.
_composites: dict[tuple[str, str], Operation] = {}
_implementations: set[object] = set()


@cython.no_gc
@cython.cclass
class Operation:
    """`parameters` names the positional arguments; a final `*` repeats the name before it."""

    def __init__(self, op: Op, parameters: tuple[str, ...]) -> None:
        self.op, self.name = op, op.name
        self.key = mix(1, hash((op, parameters)))
        self.variadic = parameters[-1:] == ("*",)
        self.parameters: tuple[str, ...] = parameters[:-1] if self.variadic else parameters
        self.namings: dict[int, tuple[str, ...]] = {}
        self.named_by_instance = False
        self.methods: list[Operation] = []

        self.settings = settings_of(op)
        #: The keywords whose names are kept. None where the callable refuses all but its own.
        self.keywords: frozenset[str] | None = None if op.target or self.settings else frozenset()
        #: A bit for each position whose value tells rows apart, whether it is kept or not.
        self.hashed_values = 0
        position: Size
        for position in range(len(self.parameters)):
            if self.parameters[position] in self.settings:
                self.hashed_values |= cython.cast(u64, 1) << min(position, 63)
        if self.variadic and self.parameters[-1] in self.settings:
            self.hashed_values |= ~cython.cast(u64, 0) << len(self.parameters)
        if op.family is RANDOM or op.family is FORTRAN or op.name == "arange":  # which are unnamed
            self.hashed_values = ~cython.cast(u64, 0)

        on_array = op.family is METHOD or op.family is INDEX or op.family is COMPOSITE
        mutates = op.name in catalog.MUTATING_FUNCTIONS or op.name.endswith(".at")
        if mutates or (on_array and op.name in catalog.MUTATING_METHODS):
            self.destination = 0
        else:
            self.destination = self.parameters.index("out") if "out" in self.parameters else -1
        self.on_device = bool(op.device)
        self.composite = op.family is COMPOSITE
        self.inspects = op.name in catalog.INSPECTIONS or op.command in NO_DATA
        is_impure = self.on_device or self.composite or op.family is RANDOM
        self.is_pure = not (is_impure or op.name in catalog.UNPREDICTABLE)
        self.makes_work_array = op.name in catalog.WORK_ARRAYS
        self.is_costly = op.name.startswith(catalog.COSTLY_NAMESPACES)
        #: Whether an operand that it returns has been written to.
        self.returns_outputs = op.name.startswith(catalog.MAY_OVERWRITE)
        self.has_fixed_steps = op.name in catalog.FIXED_STEPS
        self.resizes = op.name == "resize"
        self.indexes = op.family is INDEX
        self.second_operand = 2 if self.indexes else 1
        # Iteration ends with a failed index, which the program never asked for.
        self.quiet_failure = self.indexes or op.name == "flat.getitem"

    def parameter(self, position: Size) -> str:
        last = self.parameters[-1] if self.variadic else ""
        return self.parameters[position] if position < len(self.parameters) else last

    def leading_parameters(self, count: Size) -> tuple[str, ...]:
        """Return the names of so many positional arguments, in a tuple that rows share."""
        if count not in self.namings:
            self.namings[count] = tuple([self.parameter(position) for position in range(count)])
        return self.namings[count]

    def keyword(self, name: str) -> str:
        """Return a keyword's name, or "" if the program made it up, as it does for `savez`."""
        return name if self.keywords is None or name in self.keywords else ""


def settings_of(op: Op) -> dict[str, int]:
    if op.device:
        return settings.OF_OPENCL
    if op.family is RANDOM:
        return settings.OF_RANDOM
    if not (op.target.startswith("numpy.") or op.family is UFUNC or op.family is UFUNC_METHOD):
        return {}
    own = settings.OF_OP.get(op.name)
    return settings.OF_NUMPY | own if own else settings.OF_NUMPY


def for_ufunc(ufunc: Any) -> Operation:
    """Return the operation for calling a ufunc; its `methods` follow `catalog.UFUNC_METHODS`."""
    name = ufunc.__name__
    core = sys.modules.get("numpy._core._multiarray_umath") or sys.modules.get(
        "numpy.core._multiarray_umath"
    )
    public = core is not None and core.__dict__.get(name) is ufunc and not name.startswith("_")
    target = f"numpy.{name}" if public else ""
    op = Op(name, UFUNC, target, ufunc.nin, ufunc.signature or "")
    if op not in _operations:
        count: cython.int = ufunc.nin  # formatting a Python number would run signal handlers
        inputs = tuple([f"x{number + 1}" for number in range(count)])
        operation = Operation(op, (*inputs, "out", "*"))
        operation.returns_outputs = ufunc.nout > 1
        for method, parameters in catalog.UFUNC_METHODS.items():
            method_op = Op(f"{name}.{method}", UFUNC_METHOD, target and f"{target}.{method}")
            operation.methods.append(Operation(method_op, tuple(parameters.split())))
        _operations[op] = operation
    return _operations[op]


def for_dispatcher(dispatcher: Any) -> Operation:
    """Return the operation for a function that takes part in `__array_function__`."""
    implementation = dispatcher._implementation
    _implementations.add(implementation)
    name = implementation.__name__
    module = dispatcher.__dict__.get("__module__") or "numpy"
    op = Op(public_name(module, name), FUNCTION, f"{module}.{name}")
    if not hasattr(implementation, "__code__"):
        return Operation(op, tuple(catalog.DISPATCHED.get(name, "").split()))
    parameters = ("subscripts",) if name == "einsum" else positional_parameters(implementation)
    operation = Operation(op, parameters)
    code = implementation.__code__
    named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    operation.keywords = frozenset(named + settings.FURTHER_KEYWORDS.get(name, ()))
    return operation


def for_composite(function: Any, first: Any) -> Operation | None:
    """Return the operation for a plain Python function of NumPy, given its first argument."""
    if function in _implementations:
        # Its dispatcher has counted it, before an override or another greenlet came between.
        return None
    module, qualified = function.__module__ or "numpy", function.__qualname__
    if (module, qualified) in _composites:
        return _composites[module, qualified]
    owner, _, name = qualified.rpartition(".")
    # One class serves many public objects: `np.ma.add` and `np.ma.sqrt`, `np.r_` and `np.c_`.
    by_instance = owner in catalog.SHARED_CLASSES and name in ("__call__", "__getitem__")
    if by_instance:
        name = catalog.INDEX_TRICKS.get(type(first).__name__) or getattr(first, "__name__", owner)
        name = public_name(module, name)
    elif name in ("__call__", "__new__", "__init__"):
        name = public_name(module, owner.lstrip("_"))
    else:
        name = name.strip("_")
        if name[:1] in "ri" and name[1:] in catalog.ARITHMETIC:
            name = name[1:]
        if owner in catalog.ARRAY_CLASSES:
            name = catalog.PLAIN_NAMES.get(name, name)
        else:
            name = public_name(module, f"{owner.lstrip('_')}.{name}" if owner else name)

    op = Op(name, COMPOSITE, f"{module}.{qualified}")
    if op not in _operations:
        operation = _operations[op] = Operation(op, positional_parameters(function))
        operation.named_by_instance = by_instance
    if not by_instance:
        _composites[module, qualified] = _operations[op]
    return _operations[op]


def public_name(module: str, name: str) -> str:
    """Return `linalg.norm` for `norm` of `numpy.linalg._linalg`, and `max` for `amax`."""
    namespace = module.partition(".")[2].partition(".")[0]
    if not namespace or namespace.startswith("_") or namespace in catalog.FLAT_NAMESPACES:
        return catalog.PLAIN_NAMES.get(name, name)
    return f"{namespace}.{name}"


def positional_parameters(function: Any) -> tuple[str, ...]:
    code = function.__code__
    names: tuple[str, ...] = code.co_varnames[: code.co_argcount]
    return names
