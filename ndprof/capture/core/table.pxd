from ndprof.capture.core.native cimport Pointer, Size, fold, u64, unlikely

ctypedef struct Slot:
    u64 key
    Pointer value
ctypedef Slot* Slots

ctypedef struct Table:
    Slots slots
    u64 mask
    Size used
ctypedef Table* TableRef

cdef void put(TableRef table, u64 key, Pointer value) except *
cdef void clear(TableRef table) except *
cdef void wipe(TableRef table) noexcept
cdef void release(TableRef table) noexcept
cdef void rebuild(TableRef table, Size room) except *


cdef inline Slots slot_for(Table table, u64 key) noexcept:
    # Here, and not in table.py, so that every module inlines it.
    cdef u64 index = (fold(0, key) >> 32) & table.mask
    while unlikely(table.slots[index].key != key) and table.slots[index].key != 0:
        index = (index + 1) & table.mask
    return &table.slots[index]
