# Each `put_` function writes a value at a place that has the room, and returns the place after it.

cimport cython
from libc.string cimport memcpy, strlen

from ndprof.capture.core.native cimport Flag, Size, i64, word_at

ctypedef char* Bytes

cdef enum:
    NUMBER_BYTES = 9  # the most that a number, or the head of a text or of an array, takes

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
cdef class Message:
    cdef Bytes start, end, limit

    cdef Bytes room_for(self, Size count) except NULL
    cdef bytes packed(self)


cdef inline Bytes put_marker(Bytes at, int marker) noexcept:
    at[0] = <char>marker
    return at + 1


cdef inline Bytes put_wide(Bytes at, int marker, i64 number, Size width) noexcept:
    at = put_marker(at, marker)
    for index in range(width):
        at[index] = <char>(number >> 8 * (width - 1 - index))
    return at + width


cdef inline Bytes put_flag(Bytes at, Flag flag) noexcept:
    return put_marker(at, FALSE + (flag != 0))


cdef inline Bytes put_integer(Bytes at, i64 number) noexcept:
    return put_marker(at, <int>number) if 0 <= number < 128 else put_wide(at, INT64, number, 8)


cdef inline Bytes put_natural(Bytes at, i64 number) noexcept:
    # A negative number stands for None.
    return put_integer(at, number) if number >= 0 else put_marker(at, NIL)


cdef inline Bytes put_real(Bytes at, double number) noexcept:
    return put_wide(at, FLOAT64, word_at(&number), 8)


cdef inline Bytes put_text(Bytes at, const char* text) noexcept:
    cdef Size length = strlen(text)
    at = put_marker(at, <int>(SHORT_STR + length)) if length < 32 else put_wide(at, STR32, length, 4)
    memcpy(at, text, length)
    return at + length


cdef inline Bytes put_array(Bytes at, Size length) noexcept:
    # Its items come next.
    return put_marker(at, <int>(SHORT_ARRAY + length)) if length < 16 else put_wide(at, ARRAY32, length, 4)


cdef inline Bytes put_packed(Bytes at, bytes packed) noexcept:
    memcpy(at, <Bytes>packed, len(packed))
    return at + len(packed)
