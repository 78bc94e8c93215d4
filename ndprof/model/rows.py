"""The counted facts: rows, the links between them, sections and events."""

import enum

from msgspec.structs import force_setattr

from ndprof.aggregators.timing import Timing
from ndprof.model.device import DeviceWork
from ndprof.model.record import NOWHERE, IndexOrNowhere, Natural, Record


class Detail(enum.IntEnum):
    """How closely a row's `Call` describes the calls that it counts. Counts are always exact."""

    EXACT = 0
    #: The site kept producing new shapes. The call is one example; the others share its dtypes
    #: and its kind of layout, and are within a factor of two of its size.
    BUCKETED = 1
    #: A cap was reached, and the arguments were not kept.
    DROPPED = 2


class Row(Record, frozen=True):
    """All the calls that share a stack, an op, a form of arguments and a section."""

    #: Indices into `ProfileData.calls`, `.stacks` (or `NOWHERE`) and `.scopes`.
    call: Natural
    stack: IndexOrNowhere
    scope: Natural
    #: Includes the row's internal children, and excludes the ops of callbacks. Of the time
    #: spent waiting for a device, it includes only that of an op which does nothing else.
    timing: Timing
    #: Index of the earlier row during whose calls these were made, or `NOWHERE`.
    parent: IndexOrNowhere = NOWHERE
    #: Made by NumPy's or pyopencl's own code inside `parent`, whose figures already cover it:
    #: never an op of the program. Its stack continues the parent's. A row with a parent that is
    #: not internal was made by a callback, and is the program's own.
    internal: bool = False
    detail: Detail = Detail.EXACT
    #: The part of the total that first calls took, and how many those were (one per process).
    first_ns: Natural = 0
    first_calls: Natural = 0
    #: Array memory requested during the calls, hidden temporaries included.
    allocated_bytes: Natural = 0
    #: Bytes of its results that were alive when the total of all results was at its peak.
    held_bytes: Natural = 0
    #: The highest that total stood right after one of these calls.
    peak_bytes: Natural = 0
    #: Estimated interpreter time from the end of these calls to the next op. Long pauses,
    #: which are other work and not loop overhead, are left out.
    gap_ns: Natural = 0
    #: Results that were freed before anything had used them: an op, compiled code, or `len`.
    unread: Natural = 0
    #: For an OpenCL command. Unlike the figures above, it is not repeated in the parent.
    work: DeviceWork | None = None
    #: The part of the total for which the thread stood still: waiting for a core, the GIL or I/O.
    waited_ns: Natural = 0

    @property
    def count(self) -> int:
        return self.timing.count


class Relation(enum.IntEnum):
    """What a link says about its `source` and `target` rows."""

    FOLLOWS = 0  # target was the next computing op after source in its thread
    OVERWRITES = 1  # ... and overwrote the output of source in place
    INVERTS = 2  # ... and took the output of source as its second operand
    FEEDS = 3  # source made, or last wrote, an operand of target
    REPEATS = 4  # target redid what source had computed, from operands that look unchanged
    #: Both ends are the first op of a function that ran again with the same arguments and globals.
    RERUNS = 5


class Link(Record, frozen=True, order=True):
    """How often two rows stood in a relation."""

    relation: Relation
    source: Natural
    target: Natural
    count: Natural
    #: For `FEEDS`: the position in the target's `Call.arrays`.
    operand: Natural = 0
    #: For `FEEDS`: how often the array was freed right after the target, before any further op.
    last_uses: Natural = 0
    #: How many of those arrays no other op had read since they were written: pure temporaries.
    only_uses: Natural = 0


class Scope(Record, frozen=True, order=True):
    """The sections that were open when an op ran."""

    #: Outermost first, each name once.
    sections: tuple[str, ...] = ()
    #: Those of them that were in a warm-up call.
    warming: tuple[str, ...] = ()


_AS_FIRST = -1


class SectionTimes(Record, frozen=True):
    """Wall time during which at least one call of a section was open."""

    name: str
    calls: Natural
    total_ns: Natural
    #: The part in which some call had no other section open inside it.
    self_ns: Natural
    #: How long first calls took, and how many those were (one per process).
    first_ns: Natural
    first_calls: Natural = 1
    #: How many of the calls began inside another.
    recursive_calls: Natural = 0
    #: What the durations of the others add up to beyond `total_ns`, as those of threads do.
    overlap_ns: Natural = 0
    #: The warm-up calls, and their durations added up. Where these are not given, as in format 1,
    #: they are the first calls.
    warmup_calls: Natural = _AS_FIRST
    warmup_ns: Natural = _AS_FIRST

    def __post_init__(self) -> None:
        if _AS_FIRST in (self.warmup_calls, self.warmup_ns):
            force_setattr(self, "warmup_calls", self.first_calls)
            force_setattr(self, "warmup_ns", self.first_ns)

    @property
    def calls_after_warmup(self) -> int:
        """A recursive call is a part of the one around it."""
        return max(self.calls - self.warmup_calls - self.recursive_calls, 0)

    @property
    def later_calls(self) -> int:
        """The calls after the first, likewise."""
        return max(self.calls - self.first_calls - self.recursive_calls, 0)

    @property
    def later_ns(self) -> int:
        """Their durations, added up."""
        return max(self.total_ns + self.overlap_ns - self.first_ns, 0)


class Lane(enum.IntEnum):
    """Where an event took place."""

    THREAD = 0
    QUEUE = 1  # on a device; the event's `thread` is the number of the queue
    WAITING = 2  # the thread stood still for a device


class Event(Record, frozen=True, order=True):
    """One call of an op, or of a section, on a timeline."""

    process: int
    thread: int
    #: On `time.perf_counter_ns`.
    start_ns: int
    duration_ns: Natural
    #: Index of the op's row, or `NOWHERE` for a section.
    row: IndexOrNowhere
    section: str = ""
    lane: Lane = Lane.THREAD
