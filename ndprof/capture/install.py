"""Decides what to hook, in modules that are loaded already and in those that come later."""

import atexit
import functools
import gc
import sys
from types import BuiltinFunctionType, FunctionType, ModuleType

from ndprof.capture import catalog, opencl
from ndprof.capture.core import forks, observers, patch
from ndprof.capture.core.hooks import HANDS_OVER, Convention, Hook, Receiver
from ndprof.capture.core.operations import Operation
from ndprof.capture.lines import sampler
from ndprof.capture.lines.compiled import hook_extension
from ndprof.model.calls import Family, Op

NUMPY_CORES = ("numpy._core._multiarray_umath", "numpy.core._multiarray_umath")


@functools.cache
def install() -> None:
    """Hook NumPy now if the program has imported it, and otherwise when it does.

    NumPy is not imported here: a program may still want to set its thread variables first.
    """
    observers.watch_code()
    observers.watch_imports(_hook_module)
    forks.pause_around_forks(sampler.stop, sampler.resume)
    atexit.register(sampler.stop)  # it reads the interpreter, which is about to be freed
    modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
    for extension in modules:
        hook_extension(extension)
    of_scipy = (*catalog.FORTRAN_MODULES, catalog.BATCHED_MODULE)
    names = (*NUMPY_CORES, *catalog.RANDOM_MODULES, *of_scipy, opencl.EXTENSION)
    loaded = [module for name in names if (module := sys.modules.get(name)) is not None]
    for module in loaded:
        _hook_module(module)
    if loaded:
        # Nothing lists the ufuncs that exist, but something refers to each. Frozen objects are
        # not among the collector's, so the modules are searched as well.
        observers.adopt_contents([*map(vars, modules), *gc.get_objects()])


def _hook_module(module: object) -> None:
    if not isinstance(module, ModuleType):
        return
    name = module.__name__
    # Each of the two names is also that of a Python shim in some releases.
    if name in NUMPY_CORES and "_ArrayFunctionDispatcher" in vars(module):
        observers.watch_numpy(module)
        _hook_constructors(module)
        _hook_array(module.ndarray)
        _hook_flat_iterator(module.flatiter, module.ndarray)
        _hook_raw_access(module)
        for number, method in enumerate(catalog.UFUNC_METHODS):
            patch.hook_function(vars(type(module.add))[method], None, Receiver.UFUNC, number)
    elif name in catalog.RANDOM_MODULES:
        for public_name in catalog.RANDOM_MODULES[name]:
            _hook_random(public_name, getattr(module, public_name))
    elif name in catalog.FORTRAN_MODULES:
        _hook_fortran(module, catalog.FORTRAN_MODULES[name])
    elif name == catalog.BATCHED_MODULE:
        _hook_batched(module)
    elif name == opencl.EXTENSION:
        from ndprof.capture.opencl.install import hook_pyopencl

        hook_pyopencl(module)
    observers.adopt_contents([vars(module)])
    hook_extension(module)


def _operation(name: str, family: Family, target: str, parameters: str = "") -> Operation:
    op = Op(catalog.PLAIN_NAMES.get(name, name), family, target)
    return Operation(op, tuple(parameters.split()))


def _hook_constructors(core: ModuleType) -> None:
    for name, parameters in catalog.CONSTRUCTORS.items():
        operation = _operation(name, Family.FUNCTION, f"numpy.{name}", parameters)
        patch.hook_function(getattr(core, name), operation, Receiver.NO_OPERAND)


def _hook_array(array: type) -> None:
    def operation(name: str, family: Family, member: str, parameters: str = "") -> Operation:
        return _operation(name, family, f"numpy.ndarray.{member}", f"self {parameters}")

    members = vars(array)
    for name, parameters in catalog.ARRAY_METHODS.items():
        # Methods that NumPy has removed linger as attributes that raise.
        if callable(members.get(name)):
            method = operation(name, Family.METHOD, name, parameters)
            patch.hook_function(members[name], method, Receiver.ARRAY)
    for name in catalog.ARRAY_ATTRIBUTES:
        if name in members:
            read = operation(name, Family.ATTRIBUTE, name)
            write = operation(f"{name}.setitem", Family.METHOD, name, "value")
            getter = Hook(read, Convention.NOTHING, Receiver.ARRAY)
            patch.hook_attribute(members[name], getter, _setter(write))

    new = _operation("ndarray", Family.FUNCTION, "numpy.ndarray", "shape dtype buffer offset")
    patch.hook_slot(array, "tp_new", Hook(new, Convention.TUPLE_AND_DICT, Receiver.NO_OPERAND))
    get = operation("getitem", Family.INDEX, "__getitem__", "index")
    put = operation("setitem", Family.INDEX, "__setitem__", "index value")
    step = operation("getitem", Family.INDEX, "__iter__", "index")
    contains = operation("contains", Family.METHOD, "__contains__", "value")
    patch.hook_slot(array, "mp_subscript", Hook(get, Convention.ONE, Receiver.ARRAY))
    patch.hook_slot(array, "mp_ass_subscript", Hook(put, Convention.TWO, Receiver.ARRAY, True))
    patch.hook_slot(array, "sq_item", Hook(step, Convention.POSITION, Receiver.ARRAY))
    patch.hook_slot(array, "sq_contains", Hook(contains, Convention.ONE, Receiver.ARRAY, True))


def _setter(operation: Operation) -> Hook:
    return Hook(operation, Convention.ONE, Receiver.ARRAY, True)


def _hook_flat_iterator(iterator: type, array: type) -> None:
    for slot, name, member, convention in (
        ("mp_subscript", "flat.getitem", "__getitem__", Convention.ONE),
        ("mp_ass_subscript", "flat.setitem", "__setitem__", Convention.TWO),
        ("tp_iternext", "flat.getitem", "__next__", Convention.NOTHING),
    ):
        operation = _operation(name, Family.METHOD, f"numpy.flatiter.{member}", "self index value")
        hook = Hook(operation, convention, Receiver.FLAT_ITERATOR, convention is Convention.TWO)
        patch.hook_slot(iterator, slot, hook)
    fill = _operation("flat.fill", Family.METHOD, "numpy.ndarray.flat", "self value")
    patch.hook_attribute(vars(array)["flat"], None, _setter(fill))


def _hook_raw_access(core: ModuleType) -> None:
    """Hook the ways to write to an array that make no op on it."""
    members = vars(core.ndarray)
    for name in catalog.ADDRESS_ATTRIBUTES:
        getter = Hook(HANDS_OVER, Convention.NOTHING, Receiver.ARRAY)
        patch.hook_attribute(members[name], getter, None)
    patch.hook_function(members["__dlpack__"], HANDS_OVER, Receiver.ARRAY)
    patch.hook_function(core.nested_iters, HANDS_OVER, Receiver.NO_OPERAND)
    initialiser = Hook(HANDS_OVER, Convention.TUPLE_AND_DICT, Receiver.NO_OPERAND, True)
    patch.hook_slot(core.nditer, "tp_init", initialiser)


def _hook_random(public_name: str, member: object) -> None:
    target = f"numpy.random.{public_name}"
    creation = _operation(f"random.{public_name}", Family.RANDOM, target)
    if not isinstance(member, type):
        patch.hook_function(member, creation, Receiver.NO_OPERAND)
        return
    initialiser = Hook(creation, Convention.TUPLE_AND_DICT, Receiver.NO_OPERAND, True)
    patch.hook_slot(member, "tp_init", initialiser)
    for name, method in vars(member).items():
        compiled = callable(method) and not isinstance(method, FunctionType)
        if compiled and not name.startswith("_"):
            operation = _operation(f"random.{name}", Family.RANDOM, f"{target}.{name}")
            patch.hook_function(method, operation, Receiver.NO_OPERAND)


def _hook_fortran(module: ModuleType, namespace: str) -> None:
    for name, routine in vars(module).items():
        if type(routine).__name__ == "fortran":
            target = f"scipy.linalg.{namespace}.{name}"
            patch.hook_routine(routine, _operation(f"{namespace}.{name}", Family.FORTRAN, target))


def _hook_batched(module: ModuleType) -> None:
    for name, parameters in catalog.BATCHED.items():
        if type(function := vars(module).get(f"_{name}")) is BuiltinFunctionType:
            target = f"{module.__name__}._{name}"
            operation = _operation(f"lapack.{name}", Family.FUNCTION, target, parameters)
            patch.hook_function(function, operation, Receiver.NO_OPERAND)
