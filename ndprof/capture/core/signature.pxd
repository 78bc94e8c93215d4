from ndprof.capture.core.native cimport (
    ArrayFields, Flag, Obj, Objs, Py_None, Py_TYPE, PyArray_Descr, PySliceObject, PyType_IsSubtype,
    Size, is_small_int, small_int, u64
)
from ndprof.capture.core.operations cimport Operation
from ndprof.capture.core.state cimport session

cdef enum:
    MAX_ARGUMENTS = 32
    MAX_OPERANDS = 32
    MAX_ITEMS = 12  # a longer list or tuple is known by its first item
    MAX_NESTING = 4
    LARGEST_CHOICE = 64  # no array has more axes
    TWELFTHS = 12  # halves, thirds and quarters: the exponents that have a cheaper form
    SMALL = 8  # sizes up to this stay apart when shapes are bucketed

# What tells one form of arguments from another. Types and overlaps always do.
cdef enum:
    BY_SHAPE, BY_BUCKET, BY_TYPE

# A call's arguments, whichever convention passed them. Keywords come last.
ctypedef struct ArgumentList:
    Size count
    Size positional
    Objs values
    Objs names  # of the keywords
ctypedef ArgumentList* Arguments

ctypedef struct OperandList:
    u64 hash
    int grain
    Flag on_device  # whether pyopencl's arrays are operands too
    Flag has_borrower  # whether an owner has its memory from something that is no array
    Size count
    Obj long_list  # holds operands beyond `arrays`
    Obj arrays[MAX_OPERANDS]
    Obj owners[MAX_OPERANDS]
ctypedef OperandList* Operands

ctypedef struct Selection:
    Size length  # -1 where it is unknown
    Size step
    Size extent

ctypedef struct Span:
    char* start
    char* end

cdef void sign(Operation operation, Arguments arguments, Operands operands) noexcept
cdef Flag is_hashed_by_value(Operation operation, Arguments arguments, Size position) noexcept
cdef Size operand_at(Operation operation, Arguments arguments, Size position) noexcept
cdef Flag is_integer(Obj value) noexcept
cdef Flag is_simple_fraction(double number) noexcept
cdef Flag shares_memory(Obj owner, Obj other) noexcept
cdef Span span_of(ArrayFields array) noexcept
cdef Size shown_items(Obj sequence, Size depth) noexcept
cdef Selection resolve(Obj item, Size extent) noexcept
cdef Size next_axis(Obj array, Size axis, Objs items, Size count) noexcept
cdef Size axes_taken(Obj item) noexcept
cdef u64 hash_argument(u64 state, Obj value, Flag by_value, Size depth, Operands operands) noexcept
cdef u64 hash_device_index(u64 state, Obj array, Obj index, Operands operands) noexcept
cdef u64 hash_device_array(u64 state, Obj value, Operands operands) noexcept
cdef u64 hash_sized_dtype(u64 state, PyArray_Descr* descr) noexcept
cdef u64 hash_overlaps(u64 state, Operands operands) noexcept
cdef u64 hash_value(u64 state, Obj value, int grain) noexcept


cdef inline Flag is_array(Obj value) noexcept:
    return Py_TYPE(value) == session.array_type or (
        Py_TYPE(value).tp_basicsize >= session.array_type.tp_basicsize
        and PyType_IsSubtype(Py_TYPE(value), session.array_type)
    )


cdef inline Obj owner_of(Obj array) noexcept:
    # The array that holds the memory, or the last array before some other kind of owner.
    cdef Obj base = (<ArrayFields>array).base
    while base and is_array(base):
        array, base = base, (<ArrayFields>base).base
    return array


cdef inline Selection select(Obj array, Size axis, Obj item) noexcept:
    # Resolves a slice against the axis that it falls on; the commonest with no call.
    if not 0 <= axis < (<ArrayFields>array).nd:
        return Selection(length=-1, step=1, extent=0)
    cdef Size extent = (<ArrayFields>array).dimensions[axis]
    cdef Size start = bound_of((<PySliceObject*>item).start, 0, extent)
    cdef Size stop = bound_of((<PySliceObject*>item).stop, extent, extent)
    if start < 0 or stop < 0 or (<PySliceObject*>item).step != Py_None:
        return resolve(item, extent)
    return Selection(length=max(stop - start, 0), step=1, extent=extent)


cdef inline Size bound_of(Obj given, Size absent, Size extent) noexcept:
    if not is_small_int(given):
        return absent if given == Py_None else -1
    cdef Size bound = small_int(given)
    return max(bound + extent, 0) if bound < 0 else min(bound, extent)
