from ndprof.capture.core.native cimport Address, Flag, Obj, Size, i64, u64
from ndprof.capture.core.rows cimport Link
from ndprof.capture.core.table cimport Table, slot_for

cdef enum:
    MAX_HISTORIES = 131072  # 14 MB, and 8 MB for their table

ctypedef struct ArrayHistory:
    u64 writer  # the id of the row that made or last overwrote it, or 0
    u64 written  # that op's serial number
    u64 version  # changes with every write, also through a view; equal for equal computations
    u64 last_read  # the serial number of the last op that read it
    Link last_link
    Size reads  # since it was written
    u64 birth  # counts from 1; 0 if no op was seen to make it
    Obj maker  # the row that `nbytes` is charged to, or NULL; a counted reference
    i64 nbytes
    Size uncounted  # those of them that are not yet in the maker's allocated bytes
    Flag looked_at  # whether its shape or the like was read since it was written
    Flag exposed  # whether something has its address, and so can change it unseen
    ArrayHistory* next_spare
ctypedef ArrayHistory* History

# The forgotten arrays of one size that are still alive, and a row that holds their bytes.
ctypedef struct Crowd:
    Obj holder  # a counted reference
    Size count
ctypedef Crowd* Crowds

# One struct, so that other modules reach all of it through one pointer.
ctypedef struct Register:
    Table by_address
    Table crowds_by_size
    History spare
    Size made, forgotten
    u64 versions

cdef Register followed

cdef void restock() noexcept
cdef Size count_up_to(i64 nbytes) noexcept
cdef void forget_up_to(i64 nbytes) except *
cdef void join_crowd(History history) except *
cdef void leave_crowd(Obj array) noexcept
cdef void enter_history(Obj array, History history) noexcept


cdef inline History history_of(Obj array) noexcept:
    return <History>slot_for(followed.by_address, <Address>array).value


cdef inline History begin_history(Obj array) noexcept:
    # Starts to follow an array, and may forget others. Returns NULL if memory has run out.
    if not followed.spare:
        restock()
    cdef History history = followed.spare
    if not history:
        return NULL
    followed.spare = history.next_spare
    followed.versions += 1
    history.version, history.maker, history.last_link = followed.versions, NULL, NULL
    history.writer = history.written = history.last_read = history.reads = history.birth = 0
    history.looked_at = history.exposed = False
    slot = slot_for(followed.by_address, <Address>array)
    if slot.key:
        slot.value = history
    else:
        enter_history(array, history)
    return history


cdef inline History note_change(Obj owner) noexcept:
    # Gives an array a new version, if it has a history, and returns that.
    cdef History history = history_of(owner)
    if history:
        followed.versions += 1
        history.version = followed.versions
    return history
