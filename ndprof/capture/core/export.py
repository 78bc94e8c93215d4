"""Copies epochs into model records. It runs no Python code, so no other thread gets between."""

from __future__ import annotations

import os
from functools import lru_cache
from typing import Any

import cython
import msgspec
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.native import Flag, Size, i64
from cython.cimports.ndprof.capture.core.rows import FEEDS, UNKNOWN, Epoch, Gauge, Link, Row, Shares
from cython.cimports.ndprof.capture.core.sections import Totals, times_of
from cython.cimports.ndprof.capture.core.stacks import Node
from cython.cimports.ndprof.capture.core.stopwatch import Watch, timing_of, total_of
from msgspec.structs import replace

from ndprof.model import rows as model
from ndprof.model.calls import Argument, Call, Effect, Items, Op, Value
from ndprof.model.record import NOWHERE
from ndprof.model.stacks import StackNode

# In the order of the enums in rows.pxd. A row whose calls all failed counts as computing.
EFFECTS = (Effect.COMPUTE, Effect.COMPUTE, Effect.VIEW, Effect.ELEMENT, Effect.INSPECT)
DETAILS = tuple(model.Detail)
LANES = tuple(model.Lane)
RELATIONS = (
    model.Relation.FOLLOWS,
    model.Relation.OVERWRITES,
    model.Relation.INVERTS,
    model.Relation.REPEATS,
    model.Relation.RERUNS,
    model.Relation.FEEDS,
)
REMEMBERED_CALLS = 4096  # enough for a test to find those of the tests before it; about 4 MB
unpack_arguments = msgspec.msgpack.Decoder(tuple[Argument, ...]).decode
unpack_result = msgspec.msgpack.Decoder(Argument).decode


class Exporter:
    """The tables of the recording that owns `gauge`. A stack node's frame indexes `places`."""

    def __init__(self, epochs: list[Epoch], gauge: Gauge) -> None:
        self.gauge = gauge
        self.row_numbers: dict[int, int] = {}
        self.node_numbers: dict[Node, int] = {}
        self.place_numbers: dict[Any, int] = {}
        self.call_numbers: dict[Call, int] = {}
        self.scope_numbers: dict[model.Scope, int] = {}
        self.section_names: dict[int, str] = {}
        self.rows: list[model.Row] = []
        self.stacks: list[StackNode] = []
        self.links: list[model.Link] = []
        self.sections: list[model.SectionTimes] = []
        self.events: list[model.Event] = []

        collecting: Flag = c.PyGC_Disable()
        try:
            for epoch in epochs:
                self.add_rows(epoch)
            for epoch in epochs:
                self.add_links(epoch)
                self.add_events(epoch, os.getpid())
        finally:
            if collecting:
                c.PyGC_Enable()

    @property
    def places(self) -> list[Any]:
        return list(self.place_numbers)

    @property
    def calls(self) -> tuple[Call, ...]:
        return tuple(self.call_numbers)

    @property
    def scopes(self) -> tuple[model.Scope, ...]:
        return tuple(self.scope_numbers)

    def add_rows(self, epoch: Epoch) -> None:
        position: Size = epoch.gauges.index(self.gauge)
        row: Row
        for row in epoch.rows:
            parent = self.row_numbers.get(row.site.parent_row, NOWHERE)
            if not row.watch.calls or (row.internal and parent == NOWHERE):
                continue  # it, or the op that it is inside, has yet to return
            call = unpack_call(
                row.site.operation.op,
                row.arguments,
                row.names,
                row.keywords,
                row.result,
                EFFECTS[row.effect],
                row.destination if row.destination >= 0 else None,
            )
            if row.effect == UNKNOWN:
                call = without_values(call, row.site.operation.parameters)
            share: Shares = row.shares + position
            peak_since: Flag = share.peak_number != self.gauge.level.peak_number
            gap_ns: i64 = row.watch.gap_ns // row.watch.gaps if row.watch.gaps else 0
            self.row_numbers[row.id] = len(self.rows)
            self.rows.append(
                model.Row(
                    self.call_numbers.setdefault(call, len(self.call_numbers)),
                    self.number_of(row.site.node),
                    self.scope_numbers.setdefault(row.site.scope, len(self.scope_numbers)),
                    timing_of(cython.address(row.watch)),
                    parent,
                    row.internal,
                    DETAILS[row.detail],
                    row.watch.first_ns,
                    min(row.watch.timed, 1),
                    row.allocated,
                    row.held if peak_since else share.held_at_peak,
                    share.highest,
                    gap_ns * row.watch.calls,
                    row.unread,
                    None if row.work is None else row.work.summary(),
                    row.waited_ns,
                )
            )
        totals: Totals
        for totals in epoch.sections.values():
            self.section_names[totals.id] = totals.name
            self.sections.append(times_of(totals))

    def number_of(self, node: Node) -> Size:
        unseen = []
        while node is not None and node not in self.node_numbers:
            unseen.append(node)
            node = node.parent
        number: Size = NOWHERE if node is None else self.node_numbers[node]
        for node in reversed(unseen):
            if not node.place.code.in_ndprof:  # the wrapper of a decorated section
                place = self.place_numbers.setdefault(node.place, len(self.place_numbers))
                self.stacks.append(StackNode(number, place))
                number = len(self.stacks) - 1
            self.node_numbers[node] = number
        return number

    def add_links(self, epoch: Epoch) -> None:
        link: Link = epoch.newest_link
        while link:
            source, target = self.row_numbers.get(link.source), self.row_numbers.get(link.target)
            if source is not None and target is not None:
                relation, operand = RELATIONS[min(link.kind, FEEDS)], max(link.kind - FEEDS, 0)
                self.links.append(
                    model.Link(
                        relation,
                        source,
                        target,
                        link.count,
                        operand,
                        link.last_uses,
                        link.only_uses,
                    )
                )
            link = link.older

    def add_events(self, epoch: Epoch, process: Size) -> None:
        if epoch.events_lost:
            epoch.caps_reached.add("events")
        for index in range(epoch.event_count):
            event = epoch.events[index]
            row = self.row_numbers.get(event.subject, NOWHERE)
            name = self.section_names.get(event.subject, "")
            if row != NOWHERE or event.subject in self.section_names:
                span = event.start_ns, event.duration_ns
                self.events.append(
                    model.Event(process, event.thread, *span, row, name, LANES[event.lane])
                )


def take_called_rows(epoch: Epoch) -> list[Any]:
    """Empty an epoch's list of called rows, and return their `RowTotals`."""
    called = []
    while epoch.latest_called != c.Py_None:
        row: Row = cython.cast(Row, epoch.latest_called)
        epoch.latest_called, row.called_before = row.called_before, cython.NULL
        row.site.latest_row = cython.NULL  # so that its next call looks it up, and lists it again
        if not row.internal:
            watch: Watch = cython.address(row.watch)
            what = row.id, row.site.operation.op, row.site.scope
            called.append((*what, watch.calls, watch.timed, total_of(watch), row.allocated))
    return called


@lru_cache(maxsize=REMEMBERED_CALLS)
def unpack_call(
    op: Op,
    arguments: bytes | None,
    names: tuple[str, ...],
    keywords: int,
    result: bytes | None,
    *rest: Any,
) -> Call:
    """Most rows share their call with others, and one object is quick to hash and to compare."""
    return Call(
        op,
        unpack_arguments(arguments) if arguments else (),
        names,
        keywords,
        unpack_result(result) if result else None,
        *rest,
    )


def without_values(call: Call, parameters: tuple[str, ...]) -> Call:
    """Strip a call that only ever failed: what NumPy refused may have been anything."""
    names = tuple([name if name in parameters else "" for name in call.names])
    return replace(call, arguments=tuple(map(form_of, call.arguments)), names=names)


def form_of(argument: Argument) -> Argument:
    if type(argument) is Items:
        return replace(argument, items=tuple(map(form_of, argument.items)))
    return Value(argument.type_name) if type(argument) is Value else argument
