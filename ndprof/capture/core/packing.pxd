cimport cython

from ndprof.capture.core.native cimport Flag, Size, i64

cdef enum:
    FIRST_CAPACITY = 1024

# The markers of MessagePack.
cdef enum:
    NIL = 0xC0
    FALSE = 0xC2
    FLOAT64 = 0xCB
    INT64 = 0xD3
    STR32 = 0xDB
    ARRAY32 = 0xDD
    SHORT_ARRAY = 0x90
    SHORT_STR = 0xA0


@cython.final
cdef class Packer:
    cdef char* data
    cdef Size size, capacity

    cdef char* extend(self, Size count) except NULL
    cdef int marker(self, int marker) except -1
    cdef int wide(self, int marker, i64 number, Size width) except -1
    cdef int nothing(self) except -1
    cdef int flag(self, Flag flag) except -1
    cdef int integer(self, i64 number) except -1
    cdef int real(self, double number) except -1
    cdef int text(self, const char* text) except -1
    cdef int array(self, Size length) except -1
    cdef int splice(self, bytes packed) except -1
    cdef bytes packed(self)
