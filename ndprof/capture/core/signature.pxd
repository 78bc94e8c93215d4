from ndprof.capture.core.native cimport (
    NPY_ARRAY_ALIGNED, NPY_ARRAY_OWNDATA, Address, ArrayFields, Flag, Obj, Objs, Py_None, Py_TYPE,
    PyArray_Descr, PyList_CheckExact, PySliceObject, PyTuple_Check, PyType_IsSubtype, Size,
    bit_length, fold, is_small_int, mix, small_int, u64, unlikely, word_at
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
    Flag has_list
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
cdef u64 hash_device_array(u64 state, Obj value, Operands operands) noexcept
cdef u64 hash_sized_dtype(u64 state, PyArray_Descr* descr) noexcept
cdef u64 hash_overlaps(u64 state, Operands operands) noexcept
cdef u64 hash_value(u64 state, Obj value, int grain) noexcept


cdef inline Flag is_array(Obj value) noexcept:
    return Py_TYPE(value) == session.array_type or (
        unlikely(Py_TYPE(value).tp_basicsize >= session.array_type.tp_basicsize)
        and PyType_IsSubtype(Py_TYPE(value), session.array_type)
    )


cdef inline Flag is_scalar(Obj value) noexcept:
    # Whether it is too small to be an array, and no list or tuple.
    cdef Flag is_small = Py_TYPE(value).tp_basicsize < session.array_type.tp_basicsize
    return is_small and not (PyTuple_Check(value) or PyList_CheckExact(value))


cdef inline Obj owner_of(Obj array) noexcept:
    # The array that holds the memory, or the last array before some other kind of owner.
    cdef Obj base = (<ArrayFields>array).base
    while base and is_array(base):
        array, base = base, (<ArrayFields>base).base
    return array


cdef inline Obj plain_owner_of(Obj array) noexcept:
    # The same if the array has no base, or a plain one with memory of its own. Otherwise NULL.
    cdef Obj base = (<ArrayFields>array).base
    if not base:
        return array
    if unlikely(Py_TYPE(base) != session.array_type or (<ArrayFields>base).base != NULL):
        return NULL
    return base if (<ArrayFields>base).flags & NPY_ARRAY_OWNDATA else NULL


cdef inline u64 coarsened(Size number, int grain) noexcept:
    # What tells a number from others. A bucket holds a small one, or a power of two.
    if grain != BY_BUCKET:
        return number if grain == BY_SHAPE else 0
    if number > SMALL:
        return SMALL + bit_length(number)
    return -SMALL - bit_length(~number) if unlikely(number < -SMALL) else number


cdef inline u64 hash_type(u64 state, Obj value) noexcept:
    return fold(state, <Address>Py_TYPE(value))


cdef inline u64 dtype_word(PyArray_Descr* descr) noexcept:
    # The kind, the byte order and the type number fill one word. They fix a number's size.
    return word_at(&descr.kind)


cdef inline u64 hash_header(u64 state, Obj array, u64 dtype) noexcept:
    cdef u64 kind = <Address>Py_TYPE(array) + ((<ArrayFields>array).flags & NPY_ARRAY_ALIGNED)
    return fold(fold(state, (kind << 7) + (<ArrayFields>array).nd), dtype)


cdef inline u64 hash_layout(u64 state, ArrayFields array) noexcept:
    for axis in range(array.nd):
        state = fold(fold(state, array.dimensions[axis]), array.strides[axis])
    return state


cdef inline u64 hash_selection(u64 state, Selection chosen, int grain) noexcept:
    cdef u64 length = chosen.length
    if grain != BY_SHAPE:
        length = 2 * coarsened(chosen.length, grain)
        length += grain == BY_BUCKET and chosen.length == chosen.extent
    state = fold(state, 2 * length + (chosen.step != 1))
    return mix(state, coarsened(chosen.step, grain)) if unlikely(chosen.step != 1) else state


cdef inline Selection select(Obj array, Size axis, Obj item) noexcept:
    # Resolves a slice against the axis that it falls on; the commonest with no call.
    if unlikely(<size_t>axis >= <size_t>(<ArrayFields>array).nd):
        return Selection(length=-1, step=1, extent=0)
    cdef Size extent = (<ArrayFields>array).dimensions[axis]
    cdef Size start = bound_of((<PySliceObject*>item).start, 0, extent)
    cdef Size stop = bound_of((<PySliceObject*>item).stop, extent, extent)
    if unlikely((start | stop) < 0 or (<PySliceObject*>item).step != Py_None):
        return resolve(item, extent)
    return Selection(length=max(stop - start, 0), step=1, extent=extent)


cdef inline Size bound_of(Obj given, Size absent, Size extent) noexcept:
    if given == Py_None:
        return absent
    if unlikely(not is_small_int(given)):
        return -1
    cdef Size bound = small_int(given)
    return max(bound + extent, 0) if bound < 0 else min(bound, extent)
