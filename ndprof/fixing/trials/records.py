"""What passes between `ndprof fix` and its probes, through a private folder."""

import msgspec

from ndprof.model.fixes import Outcome

PLANS, RECORDS, COUNTS = "plans", "records", "counts"
#: What the function of a version gives where the code itself does not return.
ENDINGS = GOES_ON, BREAKS, CONTINUES = "\0goes on", "\0breaks", "\0continues"
#: Old code that takes longer than this on one entry is left to whole runs.
LONGEST_OLD_SECONDS, TOO_LONG = 8.0, "one call of it takes too long to repeat"


class Version(msgspec.Struct, frozen=True, kw_only=True):
    """One candidate's code for a region."""

    #: Imports and definitions that it adds to the module.
    preamble: str
    #: Positions among the probe's pairs of arrays, of those that must share no memory.
    disjoint: tuple[int, ...]
    #: Whether it must hold for other values too.
    is_general: bool
    #: It states an assumption, which may be that a coarser dtype will do.
    assumes: bool
    #: The attributes that it no longer sets, on the assumption that nothing reads them.
    dropped: tuple[str, ...]
    reorders: bool
    compiles: bool
    #: A file with the preamble, so that Numba can keep what it compiles for the next entry.
    filename: str = "<preamble>"


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    """What one probe is to do."""

    versions: tuple[Version, ...]
    can_repeat: bool
    #: The source does not show that it has no side effects, so they are watched for.
    is_guarded: bool
    #: The names whose values count afterwards, and those of them that count after a `return`.
    live: tuple[str, ...]
    shared: tuple[str, ...]
    #: Those of them that only NumPy reads, to which a list and an array are the same.
    converted: tuple[str, ...]
    #: The names whose objects someone else may hold, whatever becomes of the name.
    held: tuple[str, ...]
    #: The names about whose values the source tells nothing.
    free: tuple[str, ...]
    #: Those of them that are as the function's caller gave them.
    parameters: tuple[str, ...]


class Plans(msgspec.Struct, frozen=True, kw_only=True):
    plans: tuple[Plan, ...]
    #: How long one probe may spend on its trials, and all of them together.
    probe_seconds: float = 0
    total_seconds: float = 0
    #: Run no trial, but move the program's own values by a rounding error.
    nudges: bool = False


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """What one version did on one entry."""

    probe: int
    version: int
    process: int
    entry: int
    outcome: Outcome | None = None
    #: The reason for that; or, without an outcome, why nothing could be compared.
    reason: str = ""
    overlaps: bool = False
    perturbed: bool = False
    identical: bool = False
    #: None unless the results were compared, and agreed.
    error: float | None = None
    sensitive: bool = False
    #: The best of so many turns.
    turns: int = 0
    old_ns: int = 0
    new_ns: int = 0
    compile_ns: int = 0
    start_ns: int = 0
