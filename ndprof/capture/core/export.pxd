from ndprof.capture.core.native cimport Size
from ndprof.capture.core.rows cimport Epoch, Gauge, Row
from ndprof.capture.core.stacks cimport Node

cdef class Exporter:
    cdef Gauge gauge
    cdef dict row_numbers, node_numbers, place_numbers, call_numbers, scope_numbers, section_names
    cdef readonly list rows, stacks, links, sections, events

    cdef void add_rows(self, Epoch epoch) except *
    cdef void add_links(self, Epoch epoch) except *
    cdef void add_events(self, Epoch epoch, Size process) except *
    cdef Size number_of(self, Node node) except -2
