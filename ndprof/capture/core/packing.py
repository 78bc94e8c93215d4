"""Writes C values as MessagePack, far faster than making objects for msgspec to encode."""

from __future__ import annotations

import cython
from cython.cimports.libc.stdlib import free, realloc
from cython.cimports.ndprof.capture.core.native import Size
from cython.cimports.ndprof.capture.core.packing import Bytes


@cython.no_gc
@cython.cclass
class Message:
    """Growing bytes. Whoever writes at `end` moves it on."""

    start: Bytes
    end: Bytes
    limit: Bytes

    def __dealloc__(self) -> None:
        free(self.start)

    def room_for(self, count: Size) -> Bytes:
        """Return `end`, with so many bytes free after it."""
        if self.limit - self.end < count:
            size: Size = self.end - self.start
            larger = cython.cast(Bytes, realloc(self.start, 2 * (size + count)))
            if not larger:
                raise MemoryError
            self.start, self.end, self.limit = larger, larger + size, larger + 2 * (size + count)
        return self.end

    def packed(self) -> bytes:
        return self.start[: self.end - self.start]  # type: ignore[no-any-return]
