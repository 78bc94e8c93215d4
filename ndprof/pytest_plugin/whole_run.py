"""The profile of a whole run, added up from each test's."""

from msgspec.structs import replace

from ndprof.capture.environment import describe_environment
from ndprof.capture.recording import Recording, RowTotals, unrecorded
from ndprof.capture.snapshot import Tables
from ndprof.capture.sources import Evidence, with_sources
from ndprof.model.data import ProfileData
from ndprof.model.merge import Merger
from ndprof.model.record import NOWHERE

# Tests make many distinct calls, each of them once, so a suite costs far more rows than a program
# that runs as long. Past these numbers of rows, cheap calls are kept in less detail.
MOST_DETAILED_ROWS = 10_000
MOST_ROWS = 100_000
CHEAP_NS = 1_000_000

_FOR_ALL = "Counts of ops are exact; --opprof-full-detail keeps everything."
_BRIEF_NOTE = (
    "In later tests of this large suite, calls on small arrays keep their place and your innermost "
    "line, and no other caller. NumPy's own calls within them were not kept, and their penalties "
    f"are missing. {_FOR_ALL}"
)
_STACKS_NOTE = f"Later tests of this large suite with under 1 ms of ops have no stacks. {_FOR_ALL}"


class WholeRun:
    """The parts that one process recorded, one after another."""

    def __init__(self, full_detail: bool) -> None:
        self._full_detail = full_detail
        self._merger = Merger()
        self._rows = 0
        self._evidence: set[Evidence] = set()
        self._notes: set[str] = set()
        self.wall_ns = 0
        #: The later tests of a large suite are all counted in this, so that they share their rows.
        self.later_tests = Recording()
        self._earlier_totals: dict[int, list[int]] = {}

    @property
    def is_large(self) -> bool:
        return not self._full_detail and self._rows > MOST_DETAILED_ROWS

    def add(self, tables: Tables) -> None:
        part = tables.data
        if self._rows > MOST_ROWS and not self._full_detail and _op_ns(part) < CHEAP_NS:
            self._notes.add(_STACKS_NOTE)
            stackless = {
                table: tuple(replace(record, stack=NOWHERE) for record in getattr(part, table))
                for table in ("rows", "lines", "library_calls")
            }
            part = replace(part, stacks=(), frames=(), **stackless)
        self._evidence.update(tables.evidence)
        self._merger.add(replace(part, environments=()))
        self._rows += len(part.rows)

    def take_growth(self) -> list[RowTotals]:
        """Return what the rows of `later_tests` have gained since the last time."""
        growth = []
        for number, op, scope, *totals in self.later_tests.take_called_rows():
            earlier = self._earlier_totals.get(number, (0, 0, 0, 0))
            calls, timed, ns, allocated = map(int.__sub__, totals, earlier)
            growth.append((number, op, scope, calls, timed, max(ns, 0), allocated))
            self._earlier_totals[number] = totals
        return growth

    def add_later_tests(self) -> None:
        self.wall_ns += self.later_tests.wall_ns
        if not self.later_tests.is_empty:
            self._notes.add(_BRIEF_NOTE)
            with unrecorded():
                self.add(self.later_tests.tables())
        self.later_tests.reset()
        self._earlier_totals.clear()

    def result(self) -> ProfileData:
        self.add_later_tests()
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
