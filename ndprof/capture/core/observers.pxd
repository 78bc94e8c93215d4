from ndprof.capture.core.native cimport Flag, Obj, Pointer, Size

ctypedef void (*Destructor)(Obj) noexcept
ctypedef Size (*Measurer)(Obj) noexcept  # gives a hash or a length
ctypedef int (*BufferGetter)(Obj, Pointer, int) noexcept
ctypedef Obj (*UfuncMaker)(
    Pointer, Pointer, Pointer, int, int, int, int, Pointer, Pointer, int, Pointer
) noexcept
ctypedef unsigned int (*VersionGetter)() noexcept

# Places in NumPy's two C API tables, which its ABI fixes.
cdef enum:
    ABI_VERSION_SLOT = 0
    FEATURE_VERSION_SLOT = 211
    DEFAULT_HANDLER_SLOT = 306
    PLAIN_UFUNC_MAKER_SLOT = 1  # PyUFunc_FromFuncAndData
    UFUNC_MAKER_SLOT = 31  # PyUFunc_FromFuncAndDataAndSignature
cdef enum:
    OLDEST_FEATURE_VERSION = 0x11

cdef Flag in_main_interpreter() noexcept
cdef void on_array_dealloc(Obj array) noexcept
cdef void on_code_dealloc(Obj code) noexcept
cdef int on_getbuffer(Obj array, Pointer view, int flags) noexcept
cdef Size on_length(Obj array) noexcept
cdef Obj on_form_attribute(Obj array, Pointer getter) noexcept
cdef Size on_builtin_hash(Obj function) noexcept
cdef Pointer on_malloc(Pointer context, size_t size) noexcept
cdef Pointer on_calloc(Pointer context, size_t count, size_t size) noexcept
cdef Pointer on_realloc(Pointer context, Pointer memory, size_t size) noexcept
cdef Pointer counted(Pointer memory, size_t size) noexcept
cdef int adopt_if_callable(Obj candidate, Pointer unused) noexcept
cdef Obj adopted(Obj made) noexcept
cdef Obj on_dispatcher_new(Pointer a, Pointer b, Pointer c, Pointer d) noexcept
cdef Obj on_reduce(Pointer a, Pointer b, Pointer c, Pointer d) noexcept
cdef Obj on_frompyfunc(Pointer a, Pointer b, Pointer c, Pointer d) noexcept
cdef Obj on_make_ufunc(
    Pointer loops, Pointer data, Pointer types, int ntypes, int nin, int nout, int identity,
    Pointer name, Pointer doc, int unused, Pointer signature
) noexcept
cdef Obj on_make_plain_ufunc(
    Pointer loops, Pointer data, Pointer types, int ntypes, int nin, int nout, int identity,
    Pointer name, Pointer doc, int unused
) noexcept
cdef Obj on_exec_dynamic(Pointer a, Pointer b, Pointer c, Pointer d) noexcept
