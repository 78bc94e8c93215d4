"""Penalties, and findings: penalties with a price and a fix."""

import enum
import re

from msgspec.structs import replace

from ndprof.model.calls import Call
from ndprof.model.record import Record
from ndprof.model.stacks import Frame

#: Stands for any larger gain, as that of an op which need not run at all.
LARGEST_SPEEDUP = 1000


class PenaltyCause(enum.Enum):
    """Why an op may be slower than it need be."""

    STRIDED = "strided"
    NON_CONTIGUOUS = "non_contiguous"
    MIXED_ORDER = "mixed_order"
    AXIS_STRIDED = "axis_strided"
    AXIS_NON_CONTIGUOUS = "axis_non_contiguous"
    SCALAR_ACCESS = "scalar_access"
    BLAS_COPY = "blas_copy"
    BLAS_FALLBACK = "blas_fallback"
    SHORT_INNER_LOOP = "short_inner_loop"
    HIDDEN_CAST = "hidden_cast"
    HIDDEN_COPY = "hidden_copy"
    MISALIGNED = "misaligned"
    OBJECT_DTYPE = "object_dtype"
    TINY_OPS = "tiny_ops"
    GROWING_ARRAY = "growing_array"
    TEMPORARIES = "temporaries"
    REPEATED_OP = "repeated_op"
    UNUSED_RESULT = "unused_result"
    SLOW_IDIOM = "slow_idiom"
    PAGE_FAULTS = "page_faults"
    # On an OpenCL device, where MIXED_ORDER and SCALAR_ACCESS can hold too.
    SMALL_DEVICE_WORK = "small_device_work"
    ROUND_TRIP = "round_trip"
    READ_BACK = "read_back"
    REPEATED_UPLOAD = "repeated_upload"
    IDLE_DEVICE = "idle_device"
    REBUILT_PROGRAM = "rebuilt_program"
    REFETCHED_KERNEL = "refetched_kernel"
    UNPOOLED_ALLOCATION = "unpooled_allocation"
    UNFUSED_CHAIN = "unfused_chain"
    DEVICE_FLOAT64 = "device_float64"
    UNREPAID_BUILD = "unrepaid_build"


class Safety(enum.StrEnum):
    """How far a finding's fix can be trusted."""

    #: The patch gives what the old code gave, for any values of the types that the run saw.
    SAFE = "safe"
    #: The patch also needs a fact, which the finding states.
    ASSUMES = "assumes"
    #: There is no patch, only words.
    HINT = "hint"


class InnerLoss(Record, frozen=True):
    """One of the losses inside a library that a finding at the user's call adds up."""

    cause: PenaltyCause
    frame: Frame
    lost_seconds: float
    advice: str


class Finding(Record, frozen=True):
    """One root cause of lost time."""

    cause: PenaltyCause
    #: Where the time is paid, outermost frame first.
    stack: tuple[Frame, ...]
    lost_seconds: float
    #: How many times faster the affected ops become with the fix.
    speedup: float
    #: False for an estimate.
    measured: bool
    advice: str
    #: The costliest of the affected calls, and how many calls there were.
    call: Call | None = None
    calls: int = 0
    #: Where the operand's layout or dtype came from, nearest first, each with its op's name.
    origins: tuple[tuple[str, Frame], ...] = ()
    #: How much the fix changes the result, where it changes rounding.
    relative_error: float | None = None
    #: What the finding cannot be sure of.
    caveat: str = ""
    #: `lost_seconds` by row index, so that a cut to one section keeps its own share.
    row_losses: tuple[tuple[int, float], ...] = ()
    #: Other expressions that pay for the same root cause, the costliest first.
    also_at: tuple[Frame, ...] = ()
    #: The ops compute wrong values, which matters more than any loss of time.
    wrong_result: bool = False
    #: The name of the rule that made it. Findings saved in format 1 have none.
    rule: str = ""
    safety: Safety = Safety.HINT
    #: A unified diff for `git apply` in the folder where the run started. Empty for a hint.
    patch: str = ""
    #: The fact that the patch needs, where its safety is `ASSUMES`.
    assumption: str = ""
    #: For a hint inside an installed library: the diff that its maintainers could apply.
    library_patch: str = ""
    #: For a call of a library: the largest of the losses inside it, the largest first.
    inside: tuple[InnerLoss, ...] = ()


def without_source(finding: Finding) -> Finding:
    """Return a finding with no patch, and with no more of the user's code than names."""

    def plain(text: str) -> str:
        return re.sub("`([^`]*)`", lambda code: code[0] if keeps(code[1]) else "`...`", text)

    def keeps(code: str) -> bool:
        # A hint's own words have code too, but no string other than an order of axes.
        pattern = r"""([^"']|"[CFK]")*""" if finding.safety is Safety.HINT else r"[\w.]+"
        return re.fullmatch(pattern, code) is not None

    return replace(
        finding,
        advice=plain(finding.advice),
        assumption=plain(finding.assumption),
        patch="",
        library_patch="",
    )


def rank(finding: Finding) -> tuple[bool, float]:
    """The key that sorts findings: wrong results first, then the largest loss."""
    return not finding.wrong_result, -finding.lost_seconds
