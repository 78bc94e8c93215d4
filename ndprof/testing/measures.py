"""What a budget can limit. A new key is one entry in `MEASURES`."""

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ndprof.errors import NdprofError
from ndprof.graph.device_commands import TRANSFERS
from ndprof.model.device import Command
from ndprof.model.findings import PenaltyCause
from ndprof.ops.table import OpClass
from ndprof.summaries.analysis import Analysis

#: An amount for each row of an op of the program. Rows with none may be left out.
Amounts = Mapping[int, int]


class BudgetError(NdprofError, ValueError):
    """A budget has a key or a limit that makes no sense."""


class Measure(NamedTuple):
    amounts: Callable[[Analysis], Amounts]
    #: Whether the amounts are bytes, and not calls.
    in_bytes: bool = False
    #: Whether baselines hold it. It must then come out the same in every run of a test.
    in_baseline: bool = False


def calls_where(wanted: Callable[[Analysis, int], bool]) -> Callable[[Analysis], Amounts]:
    """Return the `amounts` of a measure that counts all the calls of some rows."""

    def amounts(analysis: Analysis) -> Amounts:
        rows = analysis.data.rows
        return {row: rows[row].count for row in analysis.context.ops if wanted(analysis, row)}

    return amounts


def _allocated(analysis: Analysis) -> Amounts:
    return {row: analysis.data.rows[row].allocated_bytes for row in analysis.context.ops}


def commands_of(*kinds: Command, in_bytes: bool = False, in_baseline: bool = False) -> Measure:
    """Return the measure of some kinds of OpenCL command: their number, or their bytes."""

    def amounts(analysis: Analysis) -> Amounts:
        commands = analysis.commands
        works = {op: commands.work(commands.within(op, *kinds)) for op in commands.ops}
        return {op: work.nbytes if in_bytes else work.commands for op, work in works.items()}

    return Measure(amounts, in_bytes, in_baseline)


def _events(cause: PenaltyCause, analysis: Analysis) -> Amounts:
    return analysis.penalties.events(cause)


def _has_class(op_class: OpClass, analysis: Analysis, row: int) -> bool:
    return analysis.class_name(row) == op_class


#: These depend on addresses, on when arrays are freed, or on what earlier tests have built.
_UNSTEADY = {
    PenaltyCause.REPEATED_OP,
    PenaltyCause.UNUSED_RESULT,
    PenaltyCause.TEMPORARIES,
    PenaltyCause.REBUILT_PROGRAM,
    PenaltyCause.REFETCHED_KERNEL,
    PenaltyCause.UNREPAID_BUILD,
    PenaltyCause.REPEATED_UPLOAD,
    PenaltyCause.UNPOOLED_ALLOCATION,
    PenaltyCause.UNFUSED_CHAIN,
}

MEASURES: dict[str, Measure] = {
    "ops": Measure(calls_where(lambda analysis, row: True), in_baseline=True),
    "allocated": Measure(_allocated, in_bytes=True, in_baseline=True),
    "launches": commands_of(Command.LAUNCH, in_baseline=True),
    "transfers": commands_of(*TRANSFERS, in_baseline=True),
    "transferred": commands_of(*TRANSFERS, in_bytes=True, in_baseline=True),
    "builds": commands_of(Command.BUILD),
    **{
        cause.value: Measure(functools.partial(_events, cause), in_baseline=cause not in _UNSTEADY)
        for cause in PenaltyCause
    },
    **{
        op_class.value: Measure(calls_where(functools.partial(_has_class, op_class)))
        for op_class in OpClass
    },
}
