"""Hooks pyopencl's extension module now, and its other modules as they are imported."""

import functools
import sys
from collections.abc import Callable, Mapping
from types import FunctionType, ModuleType
from typing import Any

from ndprof.capture.core import device_arrays
from ndprof.capture.opencl import catalog, hooks, mappings, notes, profiling
from ndprof.capture.opencl.entries import Entry
from ndprof.model.calls import Family, Op
from ndprof.model.device import ANY_DEVICE


@functools.cache
def hook_pyopencl(extension: ModuleType) -> None:
    if type(extension.wait_for_events).__name__ != "nb_func":
        notes.add("This pyopencl is older than 2024.2, so its work is not recorded.")
        return
    natives = vars(extension)
    buffer = extension.MemoryObjectHolder
    shared = natives.get("SVMPointer", buffer)
    device_arrays.know_memory(buffer, shared)
    for kind in (buffer, shared, extension.CommandQueue, extension.Kernel, extension.MemoryMap):
        hooks.watch_deaths(kind)

    _hook_natives(natives, catalog.NATIVES)
    _interpose(natives, "CommandQueue.__init__", profiling.after_queue, profiling.with_profiling)
    _interpose(natives, "CommandQueue.get_info", profiling.after_queue_info)
    _interpose(natives, "Event.get_profiling_info", profiling.after_event_times)
    _interpose(natives, "MemoryMap.release", mappings.after_release, always=True)
    if shared is not buffer:
        _interpose(natives, "_enqueue_svm_unmap", mappings.after_shared_unmap)
    # The package itself is still being imported. It is complete before anything has a context.
    for path in ("Context.__init__", "Context.from_int_ptr"):
        _interpose(natives, path, _after_context)
    hooks.watch_modules(_hook_module)
    _hook_loaded()


def _hook_loaded() -> None:
    for name in catalog.FUNCTIONS:
        if (module := sys.modules.get(name)) is not None:
            _hook_module(vars(module))


def _after_context(arguments: object, keywords: object, result: object) -> object:
    _hook_natives(vars(sys.modules["pyopencl"]), catalog.BUILDERS)
    return result


def _hook_module(namespace: Mapping[str, Any]) -> None:
    module = namespace["__name__"]
    if module == "pyopencl":
        _hook_natives(namespace, catalog.BUILDERS)
    elif module == "pyopencl.array" and "Array" in namespace:
        device_arrays.know_array(namespace["Array"])
    for path, described in catalog.FUNCTIONS.get(module, {}).items():
        function = _find(namespace, path)
        if type(function) is FunctionType:
            name, family, inputs, destination, form = described
            op = Op(name, family, f"{module}.{path}", inputs, device=ANY_DEVICE)
            parameters = list(function.__code__.co_varnames[: function.__code__.co_argcount])
            if parameters[:1] == ["self"] and (form == "constructor" or "Array." not in path):
                parameters[0] = "-self"
            hooks.hook(function, Entry(op, parameters, destination, form))


def _hook_natives(namespace: Mapping[str, Any], natives: Mapping[str, catalog.Native]) -> None:
    for path, (name, command, parameters, destination, form) in natives.items():
        if (function := _find(namespace, path)) is not None:
            target = f"{namespace['__name__']}.{path}"
            op = Op(name, Family.OPENCL, target, device=ANY_DEVICE, command=command)
            hooks.hook(function, Entry(op, parameters.split(), destination, form))


def _interpose(
    namespace: Mapping[str, Any],
    path: str,
    after: Callable[..., object],
    before: Callable[..., object] | None = None,
    always: bool = False,
) -> None:
    entry = Entry(None)
    entry.before, entry.after, entry.always = before, after, always
    hooks.hook(_find(namespace, path), entry)


def _find(namespace: Mapping[str, Any], path: str) -> Any:
    owner, _, name = path.rpartition(".")
    if owner:
        namespace = vars(namespace[owner]) if owner in namespace else {}
    member = namespace.get(name)
    return member.fget if isinstance(member, property) else member
