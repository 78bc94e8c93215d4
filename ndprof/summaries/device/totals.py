"""`Profile.device`: the OpenCL work of a whole profile."""

from typing import NamedTuple

from ndprof.graph.device_commands import QUEUED, TRANSFERS, Commands, known_ns
from ndprof.model.device import Command


class DeviceTotals(NamedTuple):
    """A time on the device covers the commands that were timed, and is None if none was."""

    #: The names of the devices that were given work.
    devices: tuple[str, ...]
    launches: int
    #: Launches that had finished, and launches whose time is missing from `kernel_seconds`.
    completed_launches: int
    untimed_launches: int
    kernel_seconds: float | None
    #: Uploads, downloads and mappings.
    transfers: int
    bytes_to_device: int
    bytes_to_host: int
    bytes_mapped: int
    transfer_seconds: float | None
    #: From being queued to starting, added up over all commands.
    queue_delay_seconds: float | None
    builds: int
    build_seconds: float
    #: How long the host stood still for the device.
    wait_seconds: float
    #: Buffers that came from the driver, and from a pool's stock.
    allocations: int
    pool_hits: int


def device_totals(commands: Commands) -> DeviceTotals:
    launches = commands.work(commands.of(Command.LAUNCH))
    transfers = commands.timed_work(commands.of(*TRANSFERS))
    queued = commands.work(commands.of(*QUEUED))
    everything = commands.work(commands.of(*Command))
    return DeviceTotals(
        devices=commands.devices,
        launches=launches.commands,
        completed_launches=launches.completed,
        untimed_launches=launches.commands - launches.timed,
        kernel_seconds=_seconds(known_ns(launches, launches.run_ns)),
        transfers=transfers.commands,
        bytes_to_device=commands.work(commands.of(Command.UPLOAD)).nbytes,
        bytes_to_host=commands.work(commands.of(Command.DOWNLOAD)).nbytes,
        bytes_mapped=commands.work(commands.of(Command.MAP)).nbytes,
        transfer_seconds=_seconds(known_ns(transfers, transfers.run_ns)),
        queue_delay_seconds=_seconds(known_ns(queued, queued.delay_ns)),
        builds=commands.work(commands.of(Command.BUILD)).commands,
        build_seconds=commands.host_ns(commands.of(Command.BUILD)) / 1e9,
        wait_seconds=everything.wait_ns / 1e9,
        allocations=everything.allocations,
        pool_hits=everything.reused,
    )


def _seconds(ns: int | None) -> float | None:
    return None if ns is None else ns / 1e9
