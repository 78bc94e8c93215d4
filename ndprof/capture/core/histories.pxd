from ndprof.capture.core.native cimport Address, Flag, Obj, Size, i64, u64, unlikely
from ndprof.capture.core.rows cimport Link
from ndprof.capture.core.table cimport Table

cdef enum:
    MAX_HISTORIES = 131072  # 14 MB, and 4 MB for their chains
    CHAINS_PER_HISTORY = 4  # so that nearly every search ends at its first step

ctypedef struct ArrayHistory:
    Obj array  # only its address
    ArrayHistory* next  # in its chain, or among the spare ones
    u64 writer  # the id of the row that made or last overwrote it, or 0
    u64 written  # that op's serial number
    u64 last_read  # the serial number of the last op that read it
    Link last_link  # from that read
    Size reads  # since it was written
    Obj maker  # the row that `nbytes` is charged to, or NULL; a counted reference
    u64 birth  # counts from 1; 0 if no op was seen to make it
    Flag looked_at  # whether its shape or the like was read since it was written
    Flag exposed  # whether something has its address, and so can change it unseen
    u64 version  # changes with every write, also through a view; equal for equal computations
    i64 nbytes
    Size uncounted  # those of them that are not yet in the maker's allocated bytes
ctypedef ArrayHistory* History
ctypedef History* Chain

# The forgotten arrays of one size that are still alive, and a row that holds their bytes.
ctypedef struct Crowd:
    Obj holder  # a counted reference
    Size count
ctypedef Crowd* Crowds

# One struct, so that other modules reach all of it through one pointer.
ctypedef struct Register:
    Chain chains
    u64 mask  # their number, less one
    History spare
    u64 versions, births
    Size made, forgotten
    Table crowds_by_size

cdef Register followed

cdef void restock() noexcept
cdef Flag rechain(Size count) noexcept
cdef Size count_up_to(i64 nbytes) noexcept
cdef void forget_up_to(i64 nbytes) except *
cdef void join_crowd(History history) except *
cdef void leave_crowd(Obj array) noexcept


cdef inline Chain chain_of(Obj array) noexcept:
    # No array is smaller than 64 bytes, so those that lie side by side are in different chains.
    return followed.chains + ((<Address>array >> 6) & followed.mask)


cdef inline History history_of(Obj array) noexcept:
    cdef History history = chain_of(array)[0]
    if history and unlikely(history.array != array):
        while history and history.array != array:
            history = history.next
    return history


cdef inline History begin_history(Obj array) noexcept:
    # Starts to follow an array, and may forget others. Returns NULL if memory has run out.
    if unlikely(not followed.spare):
        restock()
        if not followed.spare:
            return NULL
    return take_history(array)


cdef inline History take_history(Obj array) noexcept:
    # The same where there is a spare one.
    cdef History history = followed.spare
    cdef Chain chain = chain_of(array)
    followed.spare = history.next
    followed.versions += 1
    history.array, history.next, history.version = array, chain[0], followed.versions
    history.writer = history.written = history.last_read = history.reads = history.birth = 0
    history.maker, history.looked_at, history.exposed = NULL, False, False
    chain[0] = history
    return history


cdef inline void end_history(Chain link) noexcept:
    # Takes the history that `link` points to out of its chain. It can be read until the next begins.
    cdef History history = link[0]
    link[0], history.next, followed.spare = history.next, followed.spare, history


cdef inline History note_change(Obj owner) noexcept:
    # Gives an array a new version, if it has a history, and returns that.
    cdef History history = history_of(owner)
    if history:
        followed.versions += 1
        history.version = followed.versions
    return history
