"""Everything that one profile holds."""

from collections.abc import Iterable, Sequence

import msgspec

from ndprof.model.calls import Call
from ndprof.model.ending import Ending, worst_ending
from ndprof.model.environment import Environment
from ndprof.model.findings import Finding, without_source
from ndprof.model.lines import LibraryCall, LineTime, Usage
from ndprof.model.record import NOWHERE, Natural, Position, Record
from ndprof.model.rows import Event, Link, Row, Scope, SectionTimes
from ndprof.model.spans import Span
from ndprof.model.stacks import Frame, StackNode


class Source(Record, frozen=True):
    """The lines of a file around its frames, known to be the code that ran."""

    filename: str
    #: Ascending `(line number, text)`.
    lines: tuple[tuple[Position, str], ...]
    #: `text_digest` of the whole file, by which it is known again on disk.
    digest: str = ""


def text_digest(lines: Iterable[str]) -> str:
    """Return what tells one version of a file from another, given its lines without their ends."""
    import hashlib  # slow to import, and few runs need it

    return hashlib.sha256("\n".join(lines).encode(errors="surrogatepass")).hexdigest()[:32]


class ProfileData(msgspec.Struct, frozen=True, kw_only=True):
    """Tables that refer to each other by index. Two rows may have the same key."""

    frames: tuple[Frame, ...] = ()
    stacks: tuple[StackNode, ...] = ()
    calls: tuple[Call, ...] = ()
    scopes: tuple[Scope, ...] = ()
    rows: tuple[Row, ...] = ()
    links: tuple[Link, ...] = ()
    sections: tuple[SectionTimes, ...] = ()
    events: tuple[Event, ...] = ()
    sources: tuple[Source, ...] = ()
    #: None until they have been priced.
    findings: tuple[Finding, ...] | None = None
    #: `(op name, nanoseconds)`: what a call costs before it does any work, measured with them.
    fixed_costs: tuple[tuple[str, Natural], ...] = ()
    #: How long the longest of the merged recordings ran, and all of them added up.
    wall_ns: Natural = 0
    process_ns: Natural = 0
    processes: Natural = 0
    #: What a reader must know to trust the figures: caps reached, data lost.
    notes: tuple[str, ...] = ()
    #: Each distinct one among the merged recordings.
    environments: tuple[Environment, ...] = ()
    #: The folder in which the run started. Patches name their files from there.
    directory: str = ""
    #: The names of the rules that the user has turned off for this profile.
    ignored_rules: tuple[str, ...] = ()
    lines: tuple[LineTime, ...] = ()
    library_calls: tuple[LibraryCall, ...] = ()
    #: The time of imports, which is in no line, added up over processes.
    import_ns: Natural = 0
    usage: Usage = Usage()
    #: When each process worked, and when it imported. Those of two processes may overlap.
    busy_spans: tuple[Span, ...] = ()
    import_spans: tuple[Span, ...] = ()
    #: Where the findings of several profiles were added up: how long each was busy, added up.
    priced_span_ns: Natural = 0
    #: How the processes of `ndprof run` ended. Other recordings have none.
    endings: tuple[Ending, ...] = ()

    @property
    def ending(self) -> Ending | None:
        """How the program ended, if the profile is of a whole program."""
        return worst_ending(self.endings)

    def ignoring(self, rules: Sequence[str]) -> "ProfileData":
        """Return the profile without the findings of some rules, now and when it is priced."""
        kept = self.findings and tuple(each for each in self.findings if each.rule not in rules)
        ignored = (*self.ignored_rules, *rules)
        return msgspec.structs.replace(self, findings=kept, ignored_rules=ignored)

    def without_sources(self) -> "ProfileData":
        """Return the profile without its source lines, or what its findings quote of them."""
        findings = self.findings and tuple(map(without_source, self.findings))
        return msgspec.structs.replace(self, sources=(), findings=findings)

    def stack(self, node: int) -> tuple[Frame, ...]:
        """Return the frames of the stack with this index, outermost first."""
        frames = []
        while node != NOWHERE:
            frames.append(self.frames[self.stacks[node].frame])
            node = self.stacks[node].parent
        return tuple(reversed(frames))
