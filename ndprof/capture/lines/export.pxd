from ndprof.capture.core.export cimport Exporter
from ndprof.capture.lines.ledger cimport Ledger, Tally

cdef class TimeExporter:
    cdef Exporter tables
    cdef readonly list lines, library_calls, busy_spans, import_spans
    cdef object origin_ns
    cdef readonly object import_ns, usage
    cdef readonly set caps_reached

    cdef void add_calls(self, Ledger ledger) except *
    cdef object spans_of(self, list edges)
    cdef tuple key_of(self, Tally tally)
