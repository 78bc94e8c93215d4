"""How many bytes a command moves, and which way."""

import math
from collections.abc import Mapping
from typing import Any

from ndprof.capture.opencl import extension
from ndprof.model.device import Command


def moved(
    arguments: tuple[Any, ...], keywords: dict[str, Any], names: Mapping[str, int], result: Any
) -> int:
    """Return the size of a copy, a fill, a mapping or a migration that the driver has accepted."""
    given = dict(zip(names, arguments, strict=False), **keywords)
    if "region" in given:  # in bytes for a buffer, and in pixels for an image
        images = [value for value in given.values() if isinstance(value, extension().Image)]
        return int(math.prod(given["region"]) * (images[0].element_size if images else 1))
    if "mem_objects" in given:
        return _migrated(given["mem_objects"], given.get("flags") or 0)
    if "hostbuf" in given:
        return memoryview(given["hostbuf"]).nbytes
    if isinstance(result, tuple):
        return int(result[0].nbytes)
    count = given.get("byte_count", given.get("size"))
    if count is not None and count >= 0:
        return int(count)
    return min(held(given[name]) for name in ("src", "dst", "svm") if name in given)


def _migrated(memories: Any, flags: int) -> int:
    """An iterator has been used up by now."""
    keeps_content = not flags & extension().mem_migration_flags.CONTENT_UNDEFINED
    return sum(map(held, memories)) if keeps_content and isinstance(memories, list | tuple) else 0


def held(memory: Any) -> int:
    """Return the size of a buffer or of shared memory; 0 where that is not known."""
    return int((memory is not None and memory.size) or 0)


def is_shared(memory: Any) -> bool:
    """Whether it is shared virtual memory, which the host can read without any command."""
    return isinstance(memory, getattr(extension(), "SVMPointer", ()))


def shared_copy_direction(source: Any, destination: Any) -> Command:
    """pyopencl passes ordinary host memory off as shared memory, to copy from or to it."""
    if _is_on_host(source) == _is_on_host(destination):
        return Command.COPY
    return Command.UPLOAD if _is_on_host(source) else Command.DOWNLOAD


def _is_on_host(pointer: Any) -> bool:
    cl = extension()
    if not isinstance(pointer, cl.SVM):
        return False
    owner = pointer.mem
    while getattr(owner, "base", None) is not None:
        owner = owner.base
    return not isinstance(owner, cl.SVMPointer)
