"""Asks pyopencl what a queue, a kernel or a program is. Runs once for each such object.

A driver may refuse a question, as Intel's does about a program or a context that has been released.
So facts are taken when an object is made, and each has a stand-in: no command is lost for one.
"""

import hashlib
import itertools
import os
import time
from typing import Any

from ndprof.capture.opencl import extension
from ndprof.capture.opencl.queues import Track
from ndprof.model.device import ANY_DEVICE, Device, Queue, identify

MAX_REMEMBERED = 100_000
UNNAMED_KERNEL = "unnamed"

# All by the driver's handle, which a new object may take over from a dead one.
_tracks: dict[int, Track] = {}
_contexts: dict[int, int] = {}
_digests: dict[tuple[int, int], str] = {}

_queue_numbers = itertools.count(1)
#: The devices by the names that reports give them.
_named: dict[str, Device] = {}


def _remember(table: dict[Any, Any], key: object, value: object) -> None:
    table.pop(key, None)
    table[key] = value
    if len(table) > MAX_REMEMBERED:
        del table[next(iter(table))]


def ask(subject: Any, question: int, otherwise: Any = None) -> Any:
    """Return the driver's answer to `get_info`, or `otherwise` if it refuses."""
    try:
        return subject.get_info(question)
    except extension().Error:
        return otherwise


def new_track(queue: Any) -> Track:
    cl = extension()
    info, flags = cl.command_queue_info, cl.command_queue_properties
    # A queue that will not tell is taken to promise no order.
    properties = ask(queue, info.PROPERTIES, flags.OUT_OF_ORDER_EXEC_MODE_ENABLE)
    number, context = next(_queue_numbers), ask(queue, info.CONTEXT)
    if context is not None and context.int_ptr not in _contexts:
        _remember(_contexts, context.int_ptr, number)
    device = _identified(ask(queue, info.DEVICE))
    described = Queue(
        number,
        context=0 if context is None else _contexts[context.int_ptr],
        in_order=not properties & flags.OUT_OF_ORDER_EXEC_MODE_ENABLE,
        device=device,
    )
    track = Track(described, _name_of(device), bool(properties & flags.PROFILING_ENABLE))
    _remember(_tracks, queue.int_ptr, track)
    return track


def known_track(queue: Any) -> Track | None:
    return _tracks.get(queue.int_ptr)


def track_for(queue: Any) -> Track:
    return known_track(queue) or new_track(queue)


def _identified(device: Any) -> Device | None:
    try:
        return None if device is None else identify(device)
    except extension().Error:
        return None


def _name_of(device: Device | None) -> str:
    """Return the device's name, with a number for the second device that has it, and later ones."""
    if device is None:
        return ANY_DEVICE
    plain, numbers = device.name or ANY_DEVICE, itertools.count(max(device.position, 0) + 1)
    names = (plain if number == 1 else f"{plain} #{number}" for number in numbers)
    return next(name for name in names if _named.setdefault(name, device) == device)


def program_device(program: Any) -> str:
    """Return the name of the first device of a `Program` that is about to be built."""
    # Asked for an attribute that it lacks, a `Program` looks for a kernel of that name.
    context = getattr(program, "__dict__", {}).get("_context")
    devices = ask(context, extension().context_info.DEVICES) if context else None
    return _name_of(_identified(devices[0]) if devices else None)


def build_digest(program: Any, options: Any) -> str:
    """Return what two builds share if the second could have been spared."""
    source = getattr(program, "__dict__", {}).get("_source")
    words = options.split() if isinstance(options, str) else options or ()
    if not (source and isinstance(words, list | tuple)):
        return _unique_digest()
    return _digest(source, list(words))


def note_built(program: Any, digest: str) -> None:
    _remember(_digests, _identity(program._prg), digest)


def program_digest(program: Any) -> str:
    """Return the digest under which a program was built, or one of its own if that went unseen."""
    built = vars(program).get("_prg", program)
    if built is None:
        return ""
    identity = _identity(built)
    return _digests.get(identity) or _digest(identity)


def kernel_of(kernel: Any) -> tuple[str, str]:
    """Return the name of a kernel whose making went unseen, and the digest of its program."""
    info = extension().kernel_info
    program = ask(kernel, info.PROGRAM)
    digest = _unique_digest() if program is None else program_digest(program)
    return ask(kernel, info.FUNCTION_NAME, UNNAMED_KERNEL), digest


def _identity(built: Any) -> tuple[int, int]:
    return built.int_ptr, hash(ask(built, extension().program_info.SOURCE))


def _unique_digest() -> str:
    return _digest(os.getpid(), time.perf_counter_ns())


def _digest(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=8).hexdigest()
