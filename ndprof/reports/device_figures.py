"""The OpenCL figures that the dashboard and the page both show."""

from typing import NamedTuple

from ndprof.graph.device_commands import QUEUED, TRANSFERS, Commands, known_ns
from ndprof.graph.kernels import Kernel, kernels
from ndprof.model.device import Command, DeviceWork
from ndprof.model.stacks import Frame
from ndprof.reports.figures import Figure
from ndprof.summaries.analysis import Analysis
from ndprof.summaries.device.sites import DeviceSite, kernel_sites, transfer_sites, wait_sites
from ndprof.text.wording import byte_size, counted, duration

UNKNOWN = Figure("unknown", -1)
_DIRECTIONS = {Command.UPLOAD: "to device", Command.DOWNLOAD: "to host", Command.MAP: "mapped"}


class DeviceRow(NamedTuple):
    figures: list[Figure]
    #: The op, or the kernel. `frame` is its expression, unless the stack was not kept.
    label: str
    frame: Frame | None


class DeviceTable(NamedTuple):
    title: str
    detail: str
    #: The last is that of the label and the expression.
    headers: tuple[str, ...]
    rows: list[DeviceRow]
    #: Whether a row is known by its label, and not by its expression.
    by_label: bool = False


def headline(analysis: Analysis) -> str:
    """Return `120 launches, 340 ms in kernels; 2 transfers, 8 MB; host waited 330 ms`, or ""."""
    if not analysis.commands.ops:
        return ""
    totals, commands = analysis.device, analysis.commands
    ran = _run(commands.work(commands.of(Command.LAUNCH)))
    in_kernels = "time unknown" if ran is UNKNOWN else f"{ran.text} in kernels"
    parts = [f"{counted(totals.launches, 'launch', 'launches')}, {in_kernels}"]
    if not totals.launches:
        parts = ["no kernel ran"]
    if totals.bytes_to_device or totals.bytes_to_host:
        parts.append(
            f"{byte_size(totals.bytes_to_device)} to device, {byte_size(totals.bytes_to_host)} back"
        )
    if totals.bytes_mapped:
        parts.append(f"{byte_size(totals.bytes_mapped)} mapped")
    if totals.builds:
        parts.append(f"{counted(totals.builds, 'build')}, {duration(totals.build_seconds * 1e9)}")
    if totals.wait_seconds:
        parts.append(f"host waited {duration(totals.wait_seconds * 1e9)}")
    return "; ".join(parts)


def remarks(analysis: Analysis) -> list[str]:
    """Say what the allocations were, and why any time is unknown."""
    commands, totals = analysis.commands, analysis.device
    sentences = []
    if totals.allocations or totals.pool_hits:
        rows = commands.of(Command.ALLOCATE, Command.UPLOAD)
        works = [commands.work([row]) for row in rows]
        size = byte_size(sum(work.nbytes for work in works if work.allocations or work.reused))
        sentences.append(
            f"Buffers: {totals.allocations:,} from the driver and {totals.pool_hits:,} from a pool,"
            f" {size} in all."
        )
    if untimed := _untimed(commands):
        sentences.append(
            f"The time of {counted(untimed, 'command')} is unknown: a queue that was made before"
            " profiling began keeps no times, unless it has PROFILING_ENABLE, and some drivers do"
            " not time every command."
        )
    queued = commands.work(commands.of(*QUEUED))
    if unfinished := queued.commands - queued.completed:
        sentences.append(
            f"The time of {counted(unfinished, 'command')} is unknown, as no end was seen while"
            " recording. ndprof never waits; call `queue.finish()` before it stops."
        )
    return sentences


def tables(analysis: Analysis) -> list[DeviceTable]:
    """Return the tables that have rows, each in its order of interest."""
    commands = analysis.commands
    several = len(analysis.device.devices) > 1

    def row(site: DeviceSite, *figures: Figure) -> DeviceRow:
        label = f"{site.op} in {site.library}" if site.library else site.op
        return DeviceRow(list(figures), label + f" on {site.device}" * several, site.frame)

    # A queue without times does not show when it stood empty.
    never_idle = UNKNOWN if _untimed(commands) else _time(0)

    def idle(ns: int) -> Figure:
        return _time(ns) if ns else never_idle

    found = [
        DeviceTable(
            "Device time by expression",
            "queued is the mean delay before a start",
            ("commands", "device", "host", "queued", "op and expression"),
            [row(site, *_computing_figures(site)) for site in kernel_sites(commands)],
        ),
        DeviceTable(
            "Transfers",
            byte_size(commands.work(commands.of(*TRANSFERS)).nbytes),
            ("count", "direction", "bytes", "time", "rate", "op and expression"),
            [row(site, *_transfer_figures(site)) for site in transfer_sites(commands)],
        ),
        DeviceTable(
            "Host waits",
            "idle is device time that the host's next work could have overlapped",
            ("calls", "waited", "idle", "op and expression"),
            [
                row(site, _count(site.calls), _time(site.work.wait_ns), idle(site.work.idle_ns))
                for site in wait_sites(commands)
            ],
        ),
        DeviceTable(
            "Kernels, build against run",
            "build includes the first launch's delay",
            ("builds", "build", "launches", "run", "repaid", "kernel and where it was built"),
            [
                DeviceRow(_kernel_figures(each), each.label, commands.users_line(each.first_row))
                for each in kernels(commands)
            ],
            by_label=True,
        ),
    ]
    return [table for table in found if table.rows]


def _untimed(commands: Commands) -> int:
    """Return how many commands were seen to end, and have no times."""
    queued = commands.timed_work(commands.of(*QUEUED))
    return queued.completed - queued.timed


def _computing_figures(site: DeviceSite) -> list[Figure]:
    work = site.work
    delay = _time(work.delay_ns // work.timed) if work.timed else UNKNOWN
    return [_count(work.commands), _run(work), _time(site.host_ns), delay]


def _transfer_figures(site: DeviceSite) -> list[Figure]:
    rate = site.bytes_per_second
    speed = UNKNOWN if rate is None else Figure(f"{byte_size(rate)}/s", rate)
    return [
        _count(site.work.commands),
        Figure(_DIRECTIONS[site.kind or Command.MAP], site.kind is Command.UPLOAD),
        Figure(byte_size(site.work.nbytes), site.work.nbytes),
        _run(site.work),
        speed if site.copies else Figure("-", 0),
    ]


def _kernel_figures(kernel: Kernel) -> list[Figure]:
    build = Figure("earlier", 0)
    if kernel.build_ns is not None:
        build = Figure(duration(kernel.build_ns, kernel.sharers > 1), kernel.build_ns)
    repaid = {True: Figure("yes", 1), False: Figure("no", 0), None: Figure("-", -1)}[kernel.repaid]
    launches = kernel.launches
    run = _run(launches) if launches.commands else Figure("-", 0)
    return [_count(kernel.builds), build, _count(launches.commands), run, repaid]


def _run(work: DeviceWork) -> Figure:
    """A sum that lacks some commands is marked as a lower bound."""
    if known_ns(work, work.run_ns) is None:
        return UNKNOWN
    return Figure(">" * (work.timed < work.commands) + duration(work.run_ns), work.run_ns)


def _time(ns: int) -> Figure:
    return Figure(duration(ns), ns)


def _count(count: int) -> Figure:
    return Figure(f"{count:,}", count)
