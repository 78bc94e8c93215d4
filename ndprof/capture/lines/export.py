"""Copies ledgers into model records. It runs no Python code, so no other thread gets between."""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.cpython.time import time  # which no mock of a clock reaches
from cython.cimports.ndprof.capture.core.export import Exporter
from cython.cimports.ndprof.capture.core.rows import Epoch
from cython.cimports.ndprof.capture.lines import system
from cython.cimports.ndprof.capture.lines.charging import drain
from cython.cimports.ndprof.capture.lines.ledger import (
    IN_HOOKS,
    IN_WAIT,
    PARTS,
    Callee,
    Form,
    Ledger,
    Tally,
)
from cython.cimports.ndprof.capture.lines.sampler import add_counters, shared
from cython.cimports.ndprof.capture.lines.system import Counters

from ndprof.capture.core.export import unpack_arguments, unpack_result
from ndprof.model.lines import LibraryCall, LineTime, Usage
from ndprof.model.spans import Span

#: How many samples vouch for a function of which no call was noticed.
LEAST_LOOKS = 3


class TimeExporter:
    """Adds to the stacks and scopes of `tables`. A call is named `module:qualified name`."""

    def __init__(self, epochs: list[Epoch], tables: Exporter) -> None:
        drain()
        self.tables = tables
        self.lines: list[LineTime] = []
        self.library_calls: list[LibraryCall] = []
        self.busy_spans: list[Span] = []
        self.import_spans: list[Span] = []
        self.origin_ns = int(time() * 1e9) - system.clock_ns()
        self.import_ns = 0
        self.caps_reached = {"sampler"} if shared.failed else set()
        used = Counters(user_ns=0, system_ns=0, page_faults=0)
        epoch: Epoch
        tally: Tally
        for epoch in epochs:
            ledger: Ledger | None = epoch.ledger
            if ledger is None:  # another thread has just reset the recording
                continue
            for tally in list(ledger.tallies.values()):
                if tally.looks:
                    figures = [tally.ns[part] for part in range(PARTS)]
                    figures += (tally.page_faults, tally.looks, tally.thread_ns)
                    window = self.spans_of([tally.first_ns, tally.last_ns])[0]
                    figures.append(window if tally.last_ns else None)
                    self.lines.append(LineTime(*self.key_of(tally), *figures))
            self.add_calls(ledger)
            self.busy_spans += self.spans_of(ledger.busy_spans)
            self.import_spans += self.spans_of(ledger.import_spans)
            self.import_ns += ledger.import_ns
            if ledger.overflowed:
                self.caps_reached.add("lines")
            add_counters(cython.address(used), ledger.used, 1)
        self.usage = Usage(used.user_ns, used.system_ns, used.page_faults, system.page_bytes())

    def add_calls(self, ledger: Ledger) -> None:
        callee: Callee
        form: Form
        callees = list(ledger.callees.values())
        always_noticed = set()
        for callee in callees:
            if callee.forms and not callee.chance_calls:
                always_noticed.add(callee.identity)
        for callee in callees:
            # A call that returns while it is being sampled seems to come from the next expression.
            doubtful = callee.identity in always_noticed or callee.looks < LEAST_LOOKS
            if doubtful and not callee.forms:
                continue
            for form in list(callee.forms.values()) or [callee.latest]:
                total_ns = sum([form.ns[part] for part in range(PARTS)])
                self.library_calls.append(
                    LibraryCall(
                        f"{callee.module}:{callee.qualname}",
                        *self.key_of(callee.tally),
                        max(form.calls, 1),
                        total_ns or form.timed_ns,
                        form.ns[IN_HOOKS],
                        form.calls > 0 and not callee.chance_calls,
                        unpack_arguments(form.arguments) if form.arguments else (),
                        form.names or (),
                        unpack_result(form.result) if form.result else None,
                        form.ns[IN_WAIT],
                    )
                )

    def spans_of(self, edges: list[Any]) -> Any:
        moments = [edge + self.origin_ns for edge in edges]
        return list(zip(moments[::2], moments[1::2], strict=True))

    def key_of(self, tally: Tally) -> tuple[int, int]:
        scopes = self.tables.scope_numbers
        return self.tables.number_of(tally.node), scopes.setdefault(tally.scope, len(scopes))
