"""Writes C values as MessagePack, ten times as fast as making objects for msgspec to encode."""

from __future__ import annotations

import cython
from cython.cimports.libc.stdlib import free, realloc
from cython.cimports.libc.string import memcpy, strlen
from cython.cimports.ndprof.capture.core import packing as markers
from cython.cimports.ndprof.capture.core.native import Flag, Size, i64, word_at
from cython.cimports.ndprof.capture.core.packing import FIRST_CAPACITY


@cython.no_gc
@cython.freelist(2)
@cython.cclass
class Packer:
    """A growing message. The methods that add to it return 0."""

    data: cython.p_char
    size: Size
    capacity: Size

    def __dealloc__(self) -> None:
        free(self.data)

    def extend(self, count: Size) -> cython.p_char:
        """Return the place for `count` more bytes."""
        if self.size + count > self.capacity:
            capacity: Size = max(2 * (self.size + count), FIRST_CAPACITY)
            larger = cython.cast(cython.p_char, realloc(self.data, capacity))
            if not larger:
                raise MemoryError
            self.data, self.capacity = larger, capacity
        self.size += count
        return self.data + self.size - count

    def marker(self, marker: cython.int) -> cython.int:
        self.extend(1)[0] = marker
        return 0

    def wide(self, marker: cython.int, number: i64, width: Size) -> cython.int:
        self.marker(marker)
        place: cython.p_char = self.extend(width)
        for index in range(width):
            place[index] = number >> 8 * (width - 1 - index)
        return 0

    def nothing(self) -> cython.int:
        return self.marker(markers.NIL)

    def flag(self, flag: Flag) -> cython.int:
        return self.marker(markers.FALSE + (flag != 0))

    def integer(self, number: i64) -> cython.int:
        return self.marker(number) if 0 <= number < 128 else self.wide(markers.INT64, number, 8)

    def real(self, number: cython.double) -> cython.int:
        return self.wide(markers.FLOAT64, word_at(cython.address(number)), 8)

    def text(self, text: cython.p_const_char) -> cython.int:
        length: Size = strlen(text)
        if length < 32:
            self.marker(markers.SHORT_STR + length)
        else:
            self.wide(markers.STR32, length, 4)
        memcpy(self.extend(length), text, length)
        return 0

    def array(self, length: Size) -> cython.int:
        """Begin an array, whose items come next."""
        if length < 16:
            return self.marker(markers.SHORT_ARRAY + length)
        return self.wide(markers.ARRAY32, length, 4)

    def splice(self, packed: bytes) -> cython.int:
        memcpy(self.extend(len(packed)), cython.cast(cython.p_char, packed), len(packed))
        return 0

    def packed(self) -> bytes:
        return self.data[: self.size]  # type: ignore[no-any-return]
