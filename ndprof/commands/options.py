"""The options that several commands share, and what they mean."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence

from ndprof.commands import UsageError, files
from ndprof.reports.dashboard.options import PARTS, DashboardOptionError, DashboardOptions

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from typing import TextIO

    from ndprof.model.data import ProfileData
    from ndprof.model.findings import PenaltyCause
    from ndprof.summaries.analysis import Analysis


def add_selection_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("which ops")
    group.add_argument(
        "--section", metavar="NAME", help="only this section, and the sections inside it"
    )
    group.add_argument(
        "--skip-warmup",
        action="store_true",
        help="leave out each section's warm-up, by default its first call",
    )


def selected(data: ProfileData, args: argparse.Namespace) -> ProfileData:
    """Return the part of `data` that the selection arguments ask for."""
    if args.section is None and not args.skip_warmup:
        return data
    from ndprof.model.select import select

    return select(data, section=args.section, skip_warmup=args.skip_warmup)


def amount(text: str) -> float:
    try:
        if 0 <= float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"needs a number, 0 or more: {text!r}")


def row_limit(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"needs a whole number, or 0 for all: {text!r}")
    return min(int(text), sys.maxsize)


def add_layout_arguments(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("the report")
    group.add_argument("--json", action="store_true", help="write JSON for scripts, not text")
    group.add_argument("--html", metavar="OUT", help="write a page to open in a browser")
    group.add_argument(
        "--limit", type=row_limit, metavar="N", help="at most N rows in each part; 0 for all"
    )
    group.add_argument("--width", type=int, metavar="COLUMNS", help="default: the terminal's")
    group.add_argument(
        "--color", action=argparse.BooleanOptionalAction, help="default: on a terminal"
    )
    return group


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    """Add everything that `ReportRequest` reads."""
    add_selection_arguments(parser)
    group = add_layout_arguments(parser)
    group.add_argument(
        "--show",
        action="append",
        default=[],
        metavar="PARTS",
        help=f"only these parts, separated by commas: {', '.join(PARTS)}",
    )
    group.add_argument(
        "--cause",
        action="append",
        default=[],
        metavar="CAUSES",
        help="only the findings and trees of these causes, such as mixed_order,strided",
    )
    add_ignore_argument(group)
    group.add_argument(
        "--long-op-us",
        type=float,
        default=DashboardOptions().long_op_us,
        metavar="MICROSECONDS",
        help="list calls longer than this as long ops (default: %(default)g)",
    )
    group.add_argument("--no-fold", action="store_true", help="show every library frame in trees")


def add_ignore_argument(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--ignore",
        action="extend",
        type=_rule_names,
        default=[],
        metavar="RULES",
        help="leave out these rules, separated by commas; `ndprof rules` lists them",
    )


def _rule_names(text: str) -> list[str]:
    from ndprof.rules.registry import UnknownRuleError, rule_named

    try:
        return [rule_named(name).name for name in text.replace(",", " ").split()]
    except UnknownRuleError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def dashboard_options(args: argparse.Namespace, **more: object) -> DashboardOptions:
    """Return what the layout arguments ask for, with `more` options added."""
    try:
        return DashboardOptions(limit=args.limit, width=args.width, color=args.color, **more)  # type: ignore[arg-type]
    except DashboardOptionError as error:
        raise UsageError(str(error)) from error


class ReportRequest:
    """The report that the arguments ask for. Making it checks them, so do that before a run."""

    def __init__(self, args: argparse.Namespace) -> None:
        if args.json and args.show:
            raise UsageError("--show chooses parts of the text; --json always has every key")
        self._args = args
        self._causes = _causes(args.cause) if args.cause else []
        show = [*args.show, *(cause.value for cause in self._causes)]
        if self._causes and not args.show:
            show.append("findings")
        self._options = dashboard_options(
            args, show=show, long_op_us=args.long_op_us, fold=not args.no_fold
        )

    def narrow(self, analysis: Analysis) -> Analysis:
        """Return what the report is about. Findings are priced before the cut."""
        args = self._args
        if args.section is None and not (args.skip_warmup or args.ignore or self._causes):
            return analysis
        from msgspec.structs import replace

        from ndprof.summaries.analysis import Analysis

        data = selected(analysis.priced, args).ignoring(args.ignore)
        if self._causes:
            names = ", ".join(cause.value for cause in self._causes)
            data = replace(
                data,
                findings=tuple(f for f in data.findings or () if f.cause in self._causes),
                notes=(*data.notes, f"Findings are limited to {names}."),
            )
        return Analysis(data)

    def page(self, analysis: Analysis) -> str:
        """Return the HTML report on the whole recording `analysis`, narrowed as was asked."""
        from ndprof.reports.html import report_page

        return report_page(self.narrow(analysis), self._causes)

    def write(self, analysis: Analysis, file: TextIO) -> None:
        """Write the report on the whole recording `analysis`, narrowed as was asked."""
        analysis = self.narrow(analysis)
        if self._args.json:
            from ndprof.reports.json_report import json_report

            file.write(json_report(analysis, limit=self._args.limit or None, causes=self._causes))
            file.flush()
        else:
            from ndprof.reports.dashboard import write_dashboard

            write_dashboard(analysis, file, self._options)


def check_outputs(args: argparse.Namespace, inputs: Sequence[str]) -> None:
    """Refuse, before any work, a text or a page that cannot be written."""
    files.check_output(args.output, inputs)
    if args.html is not None:
        files.check_output(args.html, inputs)
        if wants_text(args) and os.path.realpath(args.html) == os.path.realpath(args.output):
            raise UsageError("--html needs a file of its own, apart from that of -o or --json")


def wants_text(args: argparse.Namespace) -> bool:
    """Whether to write text or JSON. A page takes their place unless they are asked for too."""
    return args.html is None or args.json or args.output != files.STANDARD_OUTPUT


def write_page(output: str, page: str) -> None:
    from ndprof.text.terminal import printable

    files.write_output(output, page.encode())
    if output != files.STANDARD_OUTPUT:
        print(printable(f"Wrote the page to {output}."), file=sys.stderr)


def _causes(given: list[str]) -> list[PenaltyCause]:
    from ndprof.model.findings import PenaltyCause

    known = {cause.value: cause for cause in PenaltyCause}
    names = ",".join(given).lower().replace("-", "_").replace(",", " ").split()
    for name in names:
        if name not in known:
            raise UsageError(f"there is no cause {name!r}; choose from {', '.join(known)}")
    return [known[name] for name in dict.fromkeys(names)]
