"""What `ndprof fix` found. It is plain data, and holds no value of the program."""

import enum

import msgspec

from ndprof.model.findings import Safety


class Outcome(enum.StrEnum):
    """Why a candidate is not in the patch."""

    DIFFERS = "differs"
    FAILS = "fails"
    HANGS = "hangs"
    NEEDS_MEMORY = "needs_memory"
    DOES_NOT_PAY = "does_not_pay"
    NEEDS_ASSUMPTION = "needs_assumption"
    NOT_IDENTICAL = "not_identical"
    OUT_OF_TIME = "out_of_time"


class Checks(msgspec.Struct, frozen=True, kw_only=True):
    """How new code compared with the old on the program's own values."""

    #: How often the program came to the code, and on how many of those calls both versions ran.
    calls: int = 0
    compared: int = 0
    #: How many more comparisons were made on perturbed values.
    perturbed: int = 0
    identical: bool = False
    #: The largest rounding error in a result, over that result's largest value.
    largest_error: float = 0.0
    #: A result differs by more, but the old code's moves about as far when its input is rounded.
    sensitive: bool = False
    #: Why only whole runs could check it, if so.
    unchecked: str = ""


class Change(msgspec.Struct, frozen=True, kw_only=True):
    """One rule's rewrite of one place."""

    rule: str
    variant: str
    #: As the diff names the file. The line is that of the text which its round started from.
    path: str
    lineno: int
    round: int
    advice: str
    safety: Safety
    assumption: str
    #: A unified diff from that text.
    diff: str
    checks: Checks
    #: An estimate for one run. The whole patch is measured, and its changes share the gain.
    seconds_saved: float = 0.0
    #: What its first call spends on compiling, where it needs Numba.
    compile_seconds: float = 0.0


class Rejection(msgspec.Struct, frozen=True, kw_only=True):
    change: Change
    outcome: Outcome
    reason: str


class Timing(msgspec.Struct, frozen=True, kw_only=True):
    """The best of some plain runs."""

    #: The lesser of the two below, so that it leaves out waiting for a busy machine.
    seconds: float
    wall_seconds: float
    processor_seconds: float
    runs: int


class Agreement(enum.StrEnum):
    """How the patched program's output compares with the original's, from the best down."""

    SAME = "same"
    ROUNDING = "rounding"
    #: It is the same but for what differs between two runs of the original.
    VARIES = "varies"
    #: It is the same but for what a rounding error in the original also changes.
    SENSITIVE = "sensitive"


class Allocator(msgspec.Struct, frozen=True, kw_only=True):
    """Environment variables that make the program, as patched, faster."""

    variables: dict[str, str]
    timing: Timing


class FixResult(msgspec.Struct, frozen=True, kw_only=True):
    #: The arguments for `python`.
    program: tuple[str, ...]
    runs_tests: bool = False
    #: None where no plain run was needed.
    before: Timing | None = None
    after: Timing | None = None
    agreement: Agreement | None = None
    changes: tuple[Change, ...] = ()
    rejected: tuple[Rejection, ...] = ()
    #: All the changes as one diff for `git apply`, and the files that it names.
    diff: str = ""
    files: tuple[str, ...] = ()
    applied: bool = False
    allocator: Allocator | None = None
    runs: int = 0
    notes: tuple[str, ...] = ()
