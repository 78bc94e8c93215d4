"""What OpenCL commands did."""

import enum
from collections.abc import Iterable
from typing import Any

from msgspec import msgpack
from msgspec.structs import astuple

from ndprof.model.record import NOWHERE, IndexOrNowhere, Natural, Record

#: Stands for the name of the device in an op that names none.
ANY_DEVICE = "OpenCL"
#: The name of the op that moves buffers to a device, or to the host, ahead of their use.
MIGRATION = "enqueue_migrate"
#: A row keeps this many of its queues. Two are enough to show that it had several.
MAX_QUEUES = 8


class Command(enum.StrEnum):
    """The kinds of call that reach the OpenCL driver."""

    LAUNCH = "launch"
    UPLOAD = "upload"
    DOWNLOAD = "download"
    MAP = "map"  # for reading; a mapping for writing alone is an upload
    COPY = "copy"  # within the device
    FILL = "fill"
    ALLOCATE = "allocate"
    BUILD = "build"
    FETCH = "fetch"  # makes a kernel object from a built program
    WAIT = "wait"


class Device(Record, frozen=True):
    """What tells a device from an identical one beside it, and finds it again in a new process."""

    name: str
    platform: str
    #: Its place among the platform's devices of that name, and their number. A part has no place.
    position: IndexOrNowhere
    listed: Natural
    #: Its PCI bus, for NVIDIA's driver, whose list of devices a process can change for itself.
    bus: Natural = 0


class Queue(Record, frozen=True):
    """One command queue. Queues and contexts are numbered from 1 within a process."""

    number: Natural
    #: 0 if the driver would not tell, and likewise None for the device.
    context: Natural
    #: Whether each command starts only when the one before it has ended.
    in_order: bool
    device: Device | None


class DeviceWork(Record, frozen=True):
    """The sums over the commands of one row. Device times cover only the `timed` ones."""

    #: Those that the driver accepted, and how many of them were seen to complete.
    commands: Natural = 0
    completed: Natural = 0
    timed: Natural = 0
    #: Bytes moved, filled or allocated.
    nbytes: Natural = 0
    #: On the device's clock: from start to end, and from being queued to the start.
    run_ns: Natural = 0
    delay_ns: Natural = 0
    #: How long the row's first launch took to start on a free device. Some drivers compile then.
    startup_ns: Natural = 0
    #: How long the host stood still for earlier commands.
    wait_ns: Natural = 0
    #: How long the queue stood empty after those waits, each counted up to the wait's own length.
    idle_ns: Natural = 0
    #: Buffers that came from the driver, and from a pool's stock.
    allocations: Natural = 0
    reused: Natural = 0
    #: How many of those from the driver were given back to it.
    freed: Natural = 0
    #: Commands that leave host memory in the device's hands when they return: transfers that do
    #: not block, and allocations of memory that the two share.
    lent: Natural = 0
    #: The queues that took the commands. This field is the last, and the only one not summed.
    queues: tuple[Queue, ...] = ()


def total_work(parts: Iterable[DeviceWork | None]) -> DeviceWork | None:
    """Return the sum, or None if there is nothing to add."""
    columns = list(zip(*[astuple(part) for part in parts if part is not None], strict=True))
    if not columns:
        return None
    # Any order will do that does not depend on the order of the parts.
    queues = sorted({queue for each in columns.pop() for queue in each}, key=msgpack.encode)
    fields: list[Any] = [*map(sum, columns), tuple(queues[:MAX_QUEUES])]
    return DeviceWork(*fields)


def identify(device: Any) -> Device:
    """Return the record of one of pyopencl's devices. It opens none."""
    platform = device.platform
    listed = [each for each in platform.get_devices() if each.name == device.name]
    return Device(
        device.name.strip(),
        platform.name,
        listed.index(device) if device in listed else NOWHERE,
        len(listed),
        device.pci_bus_id_nv if "cl_nv_device_attribute_query" in device.extensions else 0,
    )
