from ndprof.capture.core.native cimport Flag, Obj, Size, u64
from ndprof.capture.core.rows cimport Row
from ndprof.capture.core.signature cimport Arguments

cdef enum:
    SLOTS = 1024
    WAYS = 4
    PROBES = 8
    MIN_ELEMENTS = 256  # on fewer, only a costly op is worth the look
    MIN_PARTS = 4  # an op for which NumPy makes so many calls of its own is costly
    PATIENCE = 8  # how many calls of a cheap row are fingerprinted to no avail

ctypedef struct Computation:
    u64 fingerprint
    u64 row
ctypedef Computation* Computations

cdef Computation recent[SLOTS]

cdef void judge_repeats(Row row, Size elements, Size operands) noexcept
cdef u64 fingerprint_of(Row row, Arguments arguments) noexcept
cdef void note_computation(Row row, u64 fingerprint, Obj output, Obj destination, u64 births_before) noexcept
cdef void note_upload_of(Obj array, Row row) noexcept
cdef u64 recall(Computations table, u64 fingerprint, u64 row) noexcept
cdef u64 hash_input(u64 state, Obj value, Size depth, Flag wanted) noexcept
cdef u64 hash_scalar(u64 state, Obj value) noexcept
