"""The profile of a whole run, added up from each test's."""

from msgspec.structs import replace

from ndprof.capture.environment import describe_environment
from ndprof.capture.snapshot import Tables
from ndprof.capture.sources import Evidence, with_sources
from ndprof.model.data import ProfileData
from ndprof.model.merge import Merger
from ndprof.model.record import NOWHERE
from ndprof.model.stacks import StackNode

# Tests make many distinct calls, each of them once, so a suite costs far more rows than a program
# that runs as long. Past these numbers of rows, cheap calls are kept in less detail.
MOST_INTERNAL_ROWS = 3_000
MOST_WHOLE_STACKS = 10_000
MOST_ROWS = 100_000
CHEAP_NS = 1_000_000

_FOR_ALL = "Counts of ops are exact; --opprof-full-detail keeps everything."
_SMALL_PARTS_NOTE = (
    "In later tests of this large suite, NumPy's own calls on small arrays within an op were not "
    f"kept, and their penalties are missing. {_FOR_ALL}"
)
_CALLERS_NOTE = (
    "In later tests of this large suite, calls with under 1 ms of ops keep their place and your "
    f"innermost line, and no other caller. {_FOR_ALL}"
)
_STACKS_NOTE = f"Later tests of this large suite with under 1 ms of ops have no stacks. {_FOR_ALL}"


class WholeRun:
    """The parts that one process recorded, one after another."""

    def __init__(self, full_detail: bool) -> None:
        self._full_detail = full_detail
        self._merger = Merger()
        self._rows = self._internal_rows = 0
        self._evidence: set[Evidence] = set()
        self._notes: set[str] = set()
        self.wall_ns = 0

    @property
    def skips_small_parts(self) -> bool:
        return not self._full_detail and self._internal_rows > MOST_INTERNAL_ROWS

    def add(self, tables: Tables) -> None:
        part = tables.data
        self._evidence.update(tables.evidence)
        if self.skips_small_parts:
            self._notes.add(_SMALL_PARTS_NOTE)
        if self._rows > MOST_ROWS and not self._full_detail and _op_ns(part) < CHEAP_NS:
            self._notes.add(_STACKS_NOTE)
            stackless = {
                table: tuple(replace(record, stack=NOWHERE) for record in getattr(part, table))
                for table in ("rows", "lines", "library_calls")
            }
            part = replace(part, stacks=(), frames=(), **stackless)
        elif self._rows > MOST_WHOLE_STACKS and not self._full_detail:
            self._notes.add(_CALLERS_NOTE)
            part = replace(part, stacks=_without_cheap_callers(part))
        self._merger.add(replace(part, environments=()))
        self._rows += len(part.rows)
        self._internal_rows += sum(row.internal for row in part.rows)

    def result(self) -> ProfileData:
        total = with_sources(self._merger.result(), self._evidence)
        return replace(
            total,
            findings=None,
            wall_ns=self.wall_ns,
            process_ns=self.wall_ns,
            processes=1,
            notes=(*total.notes, *sorted(self._notes)),
            environments=(describe_environment(),),
        )


def _op_ns(part: ProfileData) -> int:
    return sum(row.timing.total_ns for row in part.rows if not row.internal)


def _without_cheap_callers(part: ProfileData) -> tuple[StackNode, ...]:
    """Shorten the cheap stacks, so that those of different tests become one."""
    below_ns = [0] * (len(part.stacks) + 1)  # in each list, the last item is for `NOWHERE`
    for row in part.rows:
        below_ns[row.stack] += row.timing.total_ns
    for line in part.lines:
        below_ns[line.stack] += line.total_ns
    for index in reversed(range(len(part.stacks))):
        below_ns[part.stacks[index].parent] += below_ns[index]
    libraries = [frame.library for frame in part.frames]
    users = [NOWHERE] * len(below_ns)
    nodes = list(part.stacks)
    for index, node in enumerate(nodes):
        library = libraries[node.frame]
        users[index] = users[node.parent] if library else index
        # An op's place is the frame that called NumPy.
        if below_ns[index] < CHEAP_NS and library not in ("numpy", "pyopencl"):
            nodes[index] = StackNode(users[index] if library else NOWHERE, node.frame)
    return tuple(nodes)
