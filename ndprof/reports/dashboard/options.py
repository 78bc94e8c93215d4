"""What the dashboard shows, and how."""

from collections.abc import Iterable

from ndprof.errors import NdprofError

#: In the order in which they are printed.
PARTS = (
    "summary",
    "lines",
    "findings",
    "remains",
    "library",
    "expressions",
    "device",
    "sections",
    "classes",
    "ops",
    "pairs",
    "chains",
    "long",
    "overhead",
    "memory",
    "tree",
    "penalties",
    "blas",
)
NARROWEST = 40


class DashboardOptionError(NdprofError, ValueError):
    """An option has a value that the dashboard cannot use."""


class DashboardOptions:
    """Checked when made, so that a mistake is reported before a long run and not after it.

    `show` names the parts, as a list or separated by commas: any of `PARTS`, `all`, or a cause
    such as `mixed_order` for its tree alone. `limit` is the most rows or branches in a part, and 0
    means all; by default it is small for the whole dashboard and larger for chosen parts. `width`
    and `color` follow the terminal by default. `fold=False` shows every library frame in trees.
    """

    __slots__ = ("color", "flag_prefix", "fold", "limit", "long_op_us", "show", "width")

    def __init__(
        self,
        *,
        show: str | Iterable[str] = (),
        limit: int | None = None,
        long_op_us: float = 100.0,
        width: int | None = None,
        color: bool | None = None,
        fold: bool = True,
        flag_prefix: str = "--",
    ) -> None:
        if limit is not None and not (isinstance(limit, int) and limit >= 0):
            raise DashboardOptionError(f"limit must be a whole number, or 0 for all: {limit!r}")
        if not (isinstance(long_op_us, int | float) and 0 <= long_op_us < float("inf")):
            raise DashboardOptionError(f"the long-op threshold must be 0 or more: {long_op_us!r}")
        if width is not None and not (isinstance(width, int) and width >= NARROWEST):
            raise DashboardOptionError(f"width must be {NARROWEST} columns or more: {width!r}")
        self.show = _part_names([show] if isinstance(show, str) else show)
        self.limit = limit
        self.long_op_us = long_op_us
        self.width = width
        self.color = color
        self.fold = fold
        #: How the options that the footer suggests begin.
        self.flag_prefix = flag_prefix


def _part_names(given: Iterable[str]) -> tuple[str, ...]:
    words = " ".join(str(getattr(name, "value", name)) for name in given)
    names = words.lower().replace("-", "_").replace(",", " ").split()
    for name in names:
        if name != "all" and name not in PARTS:
            _check_cause(name)
    return tuple(dict.fromkeys(names))


def _check_cause(name: str) -> None:
    import difflib

    from ndprof.model.findings import PenaltyCause

    causes = [cause.value for cause in PenaltyCause]
    if name not in causes:
        close = difflib.get_close_matches(name, [*PARTS, *causes], n=1)
        hint = f"; did you mean {close[0]!r}?" if close else "."
        raise DashboardOptionError(
            f"the dashboard has no part {name!r}{hint} "
            f"Choose from {', '.join(PARTS)}, all, or a cause such as mixed_order"
        )
