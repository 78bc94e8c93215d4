from ndprof.capture.core.native cimport (
    NPY_ARRAY_OWNDATA, ArrayFields, Flag, Obj, Py_TYPE, Size, Type, mix, text_hash, u64
)
from ndprof.capture.core.rows cimport Row
from ndprof.capture.core.signature cimport Arguments

cdef enum:
    MAX_CHECKS = 12
    MAX_ARRAYS = 4
    MAX_AXES = 4

# What is checked of an argument beyond its type.
cdef enum:
    NO_MORE, ARRAY, SLICE, SEQUENCE, SETTING

# The lengths from `shortest` to `shortest + leeway`.
ctypedef struct Extent:
    Size shortest
    u64 leeway
    Size stride

ctypedef struct Check:
    Type type
    int kind
    int flags  # an array's alignment; for a slice, whether it takes its whole axis
    Size count  # of an array's axes or a sequence's items, whose checks follow; a slice's axis
    u64 word  # the hash of a dtype or of a setting
    Extent extents[MAX_AXES]
ctypedef Check* Checks

ctypedef struct PatternRecord:
    Size count, positional
    u64 keywords  # a hash of their names
    u64 relations  # which arrays are one, or have one owner
    Flag is_element  # whether it is an index of integers into its only array
    Flag skips_parts
    Size check_count
    Check checks[MAX_CHECKS]  # only `check_count` of them are allocated
ctypedef PatternRecord* Pattern

# The array operands that a match has found so far.
ctypedef struct Found:
    Size count
    u64 relations
    Obj arrays[MAX_ARRAYS]
    Obj owners[MAX_ARRAYS]

cdef void learn_pattern(Row row, Arguments arguments) noexcept
cdef Flag add_checks(Pattern pattern, Found* found, Row row, Arguments arguments, Size position) noexcept
cdef Checks new_check(Pattern pattern, Obj value, int kind) noexcept
cdef Flag describe_array(Checks check, Found* found, Obj array, Flag bucketed) noexcept
cdef Flag describe_slice(Checks check, Obj array, Size axis, Obj item, Flag bucketed) noexcept
cdef Extent extent_around(Size length, Size stride, Flag bucketed) noexcept
cdef Flag has_fixed_parts(Row row) noexcept


cdef inline Flag add_operand(Found* found, Obj array) noexcept:
    # Returns False unless the array, or the ndarray that it is a view of, owns its memory.
    cdef Obj owner = (<ArrayFields>array).base or array
    if Py_TYPE(owner) != Py_TYPE(array) or (<ArrayFields>owner).base:
        return False
    cdef Size count = found.count
    for earlier in range(count):
        found.relations *= 3
        if found.owners[earlier] == owner:
            found.relations += 1 + (found.arrays[earlier] == array)
    found.arrays[count], found.owners[count], found.count = array, owner, count + 1
    return (<ArrayFields>owner).flags & NPY_ARRAY_OWNDATA


cdef inline u64 hash_keywords(Arguments arguments) noexcept:
    cdef u64 state = 0
    for keyword in range(arguments.count - arguments.positional):
        state = mix(state, text_hash(arguments.names[keyword]))
    return state
