"""`OpProfiler` and `print_dashboard`: profiling from inside a program."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self, TextIO

from ndprof.capture.recording import CaptureOptions, Recording, unrecorded
from ndprof.errors import NdprofError
from ndprof.model.data import ProfileData

if TYPE_CHECKING:
    from ndprof.profile import Profile

DEFAULT_EVENT_LIMIT = 1_000_000
PANIC_MODES = ("nan", "inf", "any")

_process_recording = Recording()


class OptionError(NdprofError, ValueError):
    """An option of the profiler has a value that it cannot use."""


def capture_options(
    *,
    time_every_op: bool = False,
    events: bool | int = False,
    panic: str | None = None,
    panic_exempt: str | Iterable[str] = (),
    long_op_ms: float | None = None,
) -> CaptureOptions:
    """Check and convert the options of `OpProfiler.enable` and `OpProfiler`."""
    if events < 0:
        raise OptionError(f"events must be True, False or a number of calls, not {events}")
    options = CaptureOptions(time_every_op, DEFAULT_EVENT_LIMIT if events is True else int(events))
    if panic is not None:
        from ndprof.guards.panic import Panic

        if panic not in PANIC_MODES:
            raise OptionError(f"panic must be 'nan', 'inf' or 'any', not {panic!r}")
        options = options._replace(watcher=Panic(panic, _module_names(panic_exempt)))
    if long_op_ms is not None:
        from ndprof.guards.long_ops import LongOpWarner

        if not (isinstance(long_op_ms, int | float) and 0 <= long_op_ms < float("inf")):
            raise OptionError(f"the long-op limit must be 0 or more milliseconds: {long_op_ms!r}")
        limit_ns = min(round(long_op_ms * 1e6), sys.maxsize)
        options = options._replace(on_long_op=LongOpWarner(long_op_ms), long_op_ns=limit_ns)
    return options


def _module_names(given: str | Iterable[str]) -> tuple[str, ...]:
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(item, str) for item in items):
        raise OptionError(f"panic_exempt takes the names of modules, not {given!r}")
    names = tuple(" ".join(items).replace(",", " ").split())
    for name in names:
        if name.endswith(".py") or not all(map(str.isidentifier, name.split("."))):
            raise OptionError(f"{name!r} is not a module's name, such as scipy.stats")
    return names


class OpProfiler:
    """Profiles the whole process through its static methods, or one block as a context manager.

    Both take the same options:

    time_every_op: time every call, also of short, frequent ops, which are otherwise sampled.
    events: keep a timeline for the Chrome trace, of a million calls or of as many as given.
    panic: "nan", "inf" or "any": raise `PanicError` at the first op that gives such a value.
    panic_exempt: the names of modules or packages whose ops never panic.
    long_op_ms: warn on stderr, once for each expression, of ops that take longer than this.
    """

    def __init__(self, **options: Any) -> None:
        self._options = capture_options(**options)
        self._recording = Recording()
        self._data: ProfileData | None = None
        self._profile: Profile | None = None

    def __enter__(self) -> Self:
        if self._recording.running:
            raise RuntimeError("this OpProfiler is recording already; nest a new one instead")
        self._data = self._profile = None
        self._recording.start(self._options)
        return self

    def __exit__(self, *exception: object) -> None:
        self._recording.stop()
        self._data = self._recording.snapshot()
        self._recording.reset()

    @property
    def profile(self) -> "Profile":
        """What the block recorded; inside the block, what it has recorded so far."""
        if self._data is None:
            if not self._recording.running:
                raise RuntimeError("this OpProfiler has measured nothing; use it in a `with` block")
            return live_profile(self._recording.snapshot())
        if self._profile is None:
            self._profile = live_profile(self._data)
        return self._profile

    @staticmethod
    def enable(**options: Any) -> None:
        """Record the array ops of every thread. Calling it again only changes the options."""
        _process_recording.start(capture_options(**options))

    @staticmethod
    def disable() -> None:
        """Stop recording, and keep what was recorded."""
        _process_recording.stop()

    @staticmethod
    def is_enabled() -> bool:
        return _process_recording.running

    @staticmethod
    def reset() -> None:
        """Forget what was recorded. An enabled profiler stays enabled."""
        _process_recording.reset()

    @staticmethod
    def snapshot() -> "Profile":
        """Return what has been recorded so far."""
        return live_profile(_process_recording.snapshot())


def live_profile(data: ProfileData) -> "Profile":
    """Return the profile of ops that ran on this machine, whose findings replay may price."""
    with unrecorded():
        from ndprof.pricing.budget import ReplayBudget
        from ndprof.profile import Profile

        return Profile(data, ReplayBudget(), unrecorded)


def print_dashboard(
    profile: "Profile | OpProfiler | None" = None, *, file: TextIO | None = None, **options: Any
) -> None:
    """Print a profile, by default the process-wide one, with any of the `DashboardOptions`."""
    with unrecorded():
        from ndprof.reports.dashboard import DashboardOptions, write_dashboard

        chosen = DashboardOptions(**options)
        if isinstance(profile, OpProfiler):
            profile = profile.profile
        write_dashboard(profile or OpProfiler.snapshot(), file or sys.stdout, chosen)
