"""Remembers all that some code can reach, to put it back after the code has run.

It is put back in place, so views, strides and shared objects stay what they were.
"""

import contextlib
import ctypes
import functools
import mmap
import random
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ndprof.capture.lines.authors import library_of

#: Beyond these, saving and comparing would take longer than whole runs do.
_MOST_OBJECTS = 300_000
_MOST_BYTES = 2**30
#: Copies from this size on are kept out of `malloc`, whose history decides what temporaries cost.
_MAPPED_BYTES = 2**16
_ATOMS = frozenset({bool, bytes, complex, float, int, str, type(None), range, slice})


class NotRepeatableError(Exception):
    """The code cannot be run twice on the same values. The message says why."""


class Snapshot:
    def __init__(self, functions: Iterable[Callable[[], Any]]) -> None:
        #: By the `id` of each array that owns memory: itself, and a copy.
        self._arrays: dict[int, tuple[Any, Any]] = {}
        self._setters: list[Callable[[], object]] = []
        self._streams: list[Callable[[], object]] = []
        self._bytes = 0
        #: The namespace and the name of each global that a function called from the code uses.
        self._globals: list[tuple[dict[str, Any], str]] = []
        self._roots = list(functions)
        #: Every object that was met, by `id`.
        self.objects: dict[int, Any] = {}
        pending = [*self._roots, vars(random)["_inst"]]
        if "numpy.random" in sys.modules:
            pending.append(vars(np.random.mtrand)["_rand"])
        while pending:
            if type(value := pending.pop()) not in _ATOMS and id(value) not in self.objects:
                self.objects[id(value)] = value
                pending += self._save(value)
                if len(self.objects) > _MOST_OBJECTS:
                    raise NotRepeatableError("it can reach too many objects to copy")

    def written(self) -> set[int]:
        """Return the arrays that no longer hold what they held."""
        return {key for key, pair in self._arrays.items() if not same_bytes(*pair)}

    def restore(self, written: Iterable[int]) -> None:
        for key in written:
            array, saved = self._arrays[key]
            array.flags.writeable = True
            np.copyto(array, saved)
        for setter in self._setters:
            setter()

    def globals(self) -> Iterator[tuple[str, Any]]:
        """Yield the present values of the globals that the code reaches through other functions."""
        return ((name, space.get(name)) for space, name in self._globals)

    def random_states(self) -> list[object]:
        return [state() for state in self._streams]

    def _save(self, value: Any) -> Iterable[Any]:
        """Remember one object, and return those that it leads to."""
        match value:
            case np.generic() | ModuleType():
                return ()
            case _ if _is_ours(type(value).__module__):
                return ()
            case np.ndarray():
                return [*self._save_array(value), *self._save_attributes(value)]
            case list() | deque() | bytearray() | set() | dict():
                self._setters.append(functools.partial(_refill, value, value.copy()))
                return value.values() if isinstance(value, dict) else value
            case tuple() | frozenset():
                return value
            case CellType():
                return self._save_cell(value)
            case FunctionType():
                return self._save_function(value)
            case MethodType():
                return value.__self__, value.__func__
            case property():
                return (value.fget,)
            case type():
                is_own = is_users(sys.modules.get(value.__module__))
                return [*vars(value).values(), *value.__bases__] if is_own else ()
        return self._save_stream(value) or [type(value), *self._save_attributes(value)]

    def _save_array(self, array: Any) -> Iterable[Any]:
        owner = owner_of(array)
        if id(owner) not in self._arrays:
            if is_mapped(owner) and owner.flags.writeable:
                raise NotRepeatableError("an array lies in a file or in shared memory")
            self._bytes += owner.nbytes
            if self._bytes > _MOST_BYTES:
                raise NotRepeatableError("its arrays are too large to copy")
            self._arrays[id(owner)] = owner, copy_of(owner)
        return array.flat if array.dtype == object else ()

    def _save_attributes(self, value: Any) -> Iterator[Any]:
        if type(attributes := getattr(value, "__dict__", None)) is dict:
            yield attributes
        for name, item in slots_of(value).items():
            self._setters.append(functools.partial(_reset_slot, value, name, item))
            yield item

    def _save_cell(self, cell: CellType) -> Iterable[Any]:
        try:
            contents = cell.cell_contents
        except ValueError:
            self._setters.append(functools.partial(delattr, cell, "cell_contents"))
            return ()
        self._setters.append(functools.partial(setattr, cell, "cell_contents", contents))
        return (contents,)

    def _save_function(self, function: FunctionType) -> Iterator[Any]:
        if library_of(function.__code__.co_filename):
            return
        yield from (function.__defaults__, function.__kwdefaults__, *(function.__closure__ or ()))
        names, spaces = set(_names_in(function.__code__)), [function.__globals__]
        for space in spaces:
            known = {name: space[name] for name in names if name in space}
            self._setters.append(functools.partial(_rebind, space, known, names - set(known)))
            yield from known.values()
            self._globals += [(space, name) for name in known if function not in self._roots]
            modules = (v for v in known.values() if isinstance(v, ModuleType) and is_users(v))
            spaces += [vars(m) for m in modules if all(vars(m) is not each for each in spaces)]

    def _save_stream(self, value: Any) -> Iterable[Any]:
        """Return something true if it is a random generator."""
        get: Any
        put: Any
        if type(value) is random.Random:
            get, put = value.getstate, value.setstate
        elif not type(value).__module__.startswith("numpy.random"):
            return ()
        elif isinstance(value, np.random.RandomState):
            get, put = functools.partial(value.get_state, legacy=False), value.set_state
        elif isinstance(value, np.random.Generator):
            get = functools.partial(getattr, value.bit_generator, "state")
            put = functools.partial(setattr, value.bit_generator, "state")
        else:
            return ()
        self._streams.append(get)
        self._setters.append(functools.partial(put, get()))
        return (None,)


def is_users(module: ModuleType | None) -> bool:
    if module is None or _is_ours(module.__name__):
        return False
    return module.__name__ == "__main__" or not library_of(
        vars(module).get("__file__") or "<frozen >"
    )


def _is_ours(module_name: object) -> bool:
    return str(module_name).startswith("ndprof.")


def slots_of(value: Any) -> dict[str, Any]:
    found = {}
    for owner in type(value).__mro__:
        for name, member in vars(owner).items() if "__slots__" in vars(owner) else ():
            if type(member).__name__ == "member_descriptor":
                with contextlib.suppress(AttributeError):
                    found[name] = member.__get__(value)
    return found


def owner_of(array: Any) -> Any:
    """Return the outermost array of which this one is a view."""
    owner = base = array
    while (base := getattr(base, "base", None)) is not None:
        owner = base if isinstance(base, np.ndarray) else owner
    return owner


def is_mapped(array: Any) -> bool:
    """Whether its memory may be a file's or another process's, which a fork does not copy."""
    base = owner_of(array).base
    return isinstance(base.obj if isinstance(base, memoryview) else base, mmap.mmap | ctypes.Array)


def copy_of(array: Any) -> Any:
    array = np.asarray(array)
    if array.nbytes < _MAPPED_BYTES or array.dtype.hasobject:
        return array.copy(order="K")
    memory = mmap.mmap(-1, array.nbytes, access=mmap.ACCESS_COPY)
    with contextlib.suppress(AttributeError, OSError):  # far fewer page faults, where it works
        memory.madvise(mmap.MADV_HUGEPAGE)
    copy = np.ndarray(array.shape, array.dtype, memory, order="F" if np.isfortran(array) else "C")
    np.copyto(copy, array)
    return copy


def same_bytes(first: Any, second: Any) -> bool:
    """Whether arrays of one shape and dtype are the same to the bit. It allocates little."""
    if first.dtype.hasobject:
        return first.dtype == object and all(map(lambda a, b: a is b, first.flat, second.flat))
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    pieces = np.nditer([first, second], flags, buffersize=_MAPPED_BYTES // 16)
    return all(a.tobytes() == b.tobytes() for a, b in pieces)


def _refill(container: Any, saved: Any) -> None:
    container.clear()
    if isinstance(container, set):
        container.update(saved)
    elif isinstance(container, dict):
        for key, item in saved.items():
            container[key] = item
    else:
        container.extend(saved)


def _reset_slot(owner: Any, name: str, value: Any) -> None:
    if getattr(owner, name, None) is not value:
        object.__setattr__(owner, name, value)


def _rebind(space: dict[str, Any], bound: dict[str, Any], unbound: set[str]) -> None:
    space.update(bound)
    for name in unbound:
        space.pop(name, None)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
