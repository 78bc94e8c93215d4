cimport cython

from ndprof.capture.core.native cimport Flag, Obj, Pointer, Pointers, Size, i64, u64, unlikely
from ndprof.capture.core.operations cimport Operation
from ndprof.capture.core.stacks cimport Node
from ndprof.capture.core.stopwatch cimport Stopwatch
from ndprof.capture.core.table cimport Table

# A row remembers its latest link of each kind. An operand's kind is FEEDS plus its position.
cdef enum:
    FOLLOWS, OVERWRITES, INVERTS, REPEATS, RERUNS, FEEDS
cdef enum:
    REMEMBERED_LINKS = 8
    MAX_LINKS = 1000000
    BLOCK_BYTES = 16384

cdef enum:
    UNKNOWN, COMPUTE, VIEW, ELEMENT, INSPECT

cdef enum:
    EXACT, BUCKETED, DROPPED

cdef enum:
    ON_THREAD, ON_QUEUE, WAITING

# Who made a site's calls.
cdef enum:
    PROGRAM, INTERNAL, COMPOSITE, IGNORED

ctypedef struct LinkCounts:
    u64 source
    i64 count, last_uses, only_uses
    u64 target
    int kind
    Flag is_filed  # whether it is in the table
    LinkCounts* older
ctypedef LinkCounts* Link

ctypedef struct Level:
    i64 live, peak
    u64 peak_number  # counts the peaks, so that a row can tell whether one has passed

# A row's part in one gauge.
ctypedef struct Share:
    Level* level
    u64 peak_number
    i64 held_at_peak
    i64 highest
ctypedef Share* Shares

ctypedef struct EventRecord:
    u64 subject
    u64 thread
    Size lane
    i64 start_ns, duration_ns
ctypedef EventRecord* Events


@cython.final
cdef class Gauge:
    cdef Level level


@cython.final
cdef class Epoch:
    cdef Table site_cache
    cdef readonly Flag retired
    cdef public Flag time_every_op
    cdef public Flag is_brief
    cdef readonly Flag observed
    cdef object watcher, on_long_op
    cdef i64 long_op_ns
    cdef public Size event_limit
    cdef readonly tuple gauges
    cdef readonly dict sections
    cdef dict scopes  # by the key that a thread publishes
    cdef public object ledger  # the times of lines and library calls
    cdef readonly set caps_reached
    cdef Table sites_by_key, rows_by_key, links_by_key
    cdef Table firsts  # a set of keys: the functions, and the types of full sites, seen so far
    cdef list sites, rows
    cdef Obj latest_called  # heads the list of the rows that have been called since it was taken
    cdef Pointers block  # its first word points to the block before it
    cdef Size block_left
    cdef Link newest_link
    cdef Size link_count, node_count
    cdef Events events
    cdef Flag events_lost
    cdef Size event_count, event_capacity

    cdef void log_event(self, u64 subject, i64 start_ns, i64 duration_ns) noexcept
    cdef void log_at(self, u64 subject, i64 start_ns, i64 duration_ns, Size lane, u64 thread) noexcept
    cdef Pointer reserve(self, Size size) noexcept
    cdef Link link_between(self, u64 source, u64 target, Size kind) except? NULL
    cdef Link new_link(self, u64 source, u64 target, Size kind) except? NULL
    cdef void file_link(self, Link link) except *
    cpdef void retire(self) except *


@cython.final
cdef class Site:
    cdef u64 next_key
    cdef Obj next_site
    cdef Obj latest_row
    cdef int author, grain
    cdef int glances  # how many more may be filed for it; with none left, its calls get none
    cdef int patience  # for how many more calls its function's inputs are looked at
    cdef Flag in_library  # whether a library may make its calls, for the user's code
    cdef u64 entry_key  # a stack, and how many functions out it has that library's entry
    cdef Size entry_depth
    cdef i64 samples
    cdef Flag is_outside_loops, has_second, awaits_call  # of a function's first site
    cdef Flag reported_long
    cdef Site first  # of its second
    cdef Size composite_depth
    cdef Size row_count
    cdef u64 id, parent_row
    cdef Operation operation
    cdef Operation composite
    cdef Node node
    cdef object scope


# What every call reads comes first, so that it takes few lines of the cache.
@cython.final
cdef class Row:
    cdef u64 id
    cdef u64 glance  # of its latest call that had one
    cdef Epoch epoch
    cdef int effect
    cdef int destination, second  # positions among the array operands, or -1
    cdef int patience  # for how many more calls it is fingerprinted
    cdef Flag skips_parts  # whether an untimed call counts its internal ones without seeing them
    cdef int share_count
    cdef i64 surprised_at  # when the running call asked for unusually much, if it is not timed
    cdef Link links[REMEMBERED_LINKS]
    cdef i64 allocated, held
    cdef Share only_share  # what `shares` points to while no recordings overlap
    cdef Stopwatch watch
    cdef i64 usual_bytes  # a call that allocates more may be a slow one
    cdef Shares shares
    cdef Flag internal, on_device
    cdef Flag has_side_effects  # whether an operand other than `destination` may change
    cdef Flag may_repeat, wanted  # whether its repeats are counted; or those of a row that it feeds
    cdef Flag has_fixed_steps  # whether NumPy takes the same ones for any values
    cdef u64 signature, latest_fingerprint
    cdef Obj next_part  # an op's row heads a list of its internal rows
    cdef Size part_rows  # how many internal rows it has
    cdef i64 unread, waited_ns
    cdef Obj called_before  # in the epoch's list of those; None at its end, and NULL outside it
    cdef Site site
    cdef Size detail, keywords
    cdef tuple names
    cdef object arguments, result  # packed, or None
    cdef object work  # what its OpenCL commands did, or None

    cdef Link find_link(self, u64 source, Size kind) noexcept


cdef u64 link_key(u64 source, u64 target, Size kind) noexcept
cdef Row new_row(Epoch epoch, Site site)


# These are here, and not in rows.py, so that every module inlines them.

cdef inline void hold(Row row, i64 change) noexcept:
    # Notes that the row's live results grew or shrank by `change` bytes.
    if unlikely(row.share_count != 1):
        for index in range(row.share_count):
            move_level(row.shares + index, row.held, change)
    else:
        move_level(&row.only_share, row.held, change)
    row.held += change


cdef inline void move_level(Shares share, i64 held, i64 change) noexcept:
    level = share.level
    if unlikely(share.peak_number != level.peak_number):
        share.peak_number, share.held_at_peak = level.peak_number, held
    level.live += change
    if unlikely(level.live > share.highest and change > 0):
        share.highest = level.live
        if level.live > level.peak:
            level.peak = level.live
            level.peak_number += 1


cdef inline Link count_link(Row target, u64 source, Size kind) noexcept:
    cdef Link link = target.links[kind] if kind < REMEMBERED_LINKS else NULL
    if unlikely(not link or link.source != source):
        link = target.find_link(source, kind)
        if not link:
            return NULL
    link.count += 1
    return link
