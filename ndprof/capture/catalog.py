"""Facts about NumPy's callables that cannot be read off the callables themselves."""

#: Ops that look at a shape, a dtype or an address, and touch no element.
INSPECTIONS = frozenset(
    """
    ndim shape size result_type can_cast min_scalar_type common_type
    iscomplexobj isrealobj may_share_memory shares_memory einsum_path
    """.split()  # noqa: SIM905
)

#: Functions and methods that overwrite their first operand.
MUTATING_FUNCTIONS = frozenset(
    {"copyto", "put", "putmask", "place", "put_along_axis", "fill_diagonal", "random.shuffle"}
)
MUTATING_METHODS = frozenset(
    """
    sort partition fill put resize setfield itemset setitem
    flat.setitem flat.fill real.setitem imag.setitem
    """.split()  # noqa: SIM905
)

#: These make an array to be written into, often by compiled code, so they never count as repeats.
WORK_ARRAYS = frozenset({"copy", "empty_like", "full_like", "ones_like", "zeros_like"})
#: The same arguments do not give these the same result.
UNPREDICTABLE = frozenset({"fromfile", "ndarray"})
#: How the names of ops begin that take microseconds even on a few elements.
COSTLY_NAMESPACES = ("linalg.", "fft.", "lapack.")
#: And of those that can put their result into an operand, with no `out` to say so.
MAY_OVERWRITE = ("blas.", "lapack.", "byteswap")
#: The calls that NumPy makes inside these depend on the form of the arguments alone, and make no
#: array but the result.
FIXED_STEPS = frozenset(
    "all any argmax argmin cumprod cumsum max mean min prod sum".split()  # noqa: SIM905
)

COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
#: The plain name of an op that NumPy offers under several.
PLAIN_NAMES = {
    "amax": "max",
    "amin": "min",
    "around": "round",
    "round_": "round",
    "conj": "conjugate",
    "T": "transpose",
    "mT": "matrix_transpose",
    "__copy__": "copy",
    "__deepcopy__": "copy",
    "array_repr_implementation": "repr",
    "array_str_implementation": "str",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "pow": "power",
    **COMPARISONS,
}
#: Operators that also come in reflected and in-place forms.
ARITHMETIC = frozenset({"add", "sub", "mul", "truediv", "floordiv", "pow", "matmul"})

#: NumPy's own array subclasses, whose Python methods count under the plain names.
ARRAY_CLASSES = frozenset({"MaskedArray", "matrix", "recarray", "memmap", "chararray"})
#: Classes whose instances are public names, and the names that those do not carry themselves.
SHARED_CLASSES = frozenset(
    """
    _MaskedUnaryOperation _MaskedBinaryOperation _DomainedBinaryOperation _extrema_operation
    _frommethod _convert2ma AxisConcatenator nd_grid
    """.split()  # noqa: SIM905
)
INDEX_TRICKS = {"RClass": "r_", "CClass": "c_", "MGridClass": "mgrid", "OGridClass": "ogrid"}

#: Packages of NumPy that users reach through the top-level namespace.
FLAT_NAMESPACES = frozenset({"core", "lib", "matrixlib"})

#: The parameters of NumPy's C functions, in positional order. `*` takes all that remain.
CONSTRUCTORS = {
    "array": "object dtype",
    "asarray": "a dtype order",
    "asanyarray": "a dtype order",
    "ascontiguousarray": "a dtype",
    "asfortranarray": "a dtype",
    "zeros": "shape dtype order",
    "empty": "shape dtype order",
    "arange": "",
    "frombuffer": "buffer dtype count offset",
    "fromfile": "file dtype count",
    "fromiter": "iter dtype count",
    "fromstring": "string dtype count",
    "from_dlpack": "x",
    "_load_from_filelike": "file",
}
DISPATCHED = {
    "bincount": "x weights minlength",
    "concatenate": "arrays axis out",
    "copyto": "dst src casting where",
    "dot": "a b out",
    "empty_like": "prototype dtype order subok shape",
    "inner": "a b",
    "lexsort": "keys axis",
    "packbits": "a axis",
    "putmask": "a mask values",
    "ravel_multi_index": "multi_index shape mode order",
    "unpackbits": "a axis count",
    "unravel_index": "indices shape order",
    "vdot": "a b",
    "where": "condition x y",
}
UFUNC_METHODS = {
    "reduce": "array axis dtype out keepdims initial where",
    "accumulate": "array axis dtype out",
    "reduceat": "array indices axis dtype out",
    "outer": "A B",
    "at": "a indices b",
}
ARRAY_METHODS = {
    "__copy__": "",
    "__deepcopy__": "memo",
    "all": "axis out keepdims",
    "any": "axis out keepdims",
    "argmax": "axis out",
    "argmin": "axis out",
    "argpartition": "kth axis kind order",
    "argsort": "axis kind order",
    "astype": "dtype order casting subok copy",
    "byteswap": "inplace",
    "choose": "choices",
    "clip": "min max out",
    "compress": "condition axis out",
    "conj": "out",
    "conjugate": "out",
    "copy": "order",
    "cumprod": "axis dtype out",
    "cumsum": "axis dtype out",
    "diagonal": "offset axis1 axis2",
    "dot": "b out",
    "dump": "file",
    "dumps": "",
    "fill": "value",
    "flatten": "order",
    "getfield": "dtype offset",
    "item": "",
    "itemset": "",
    "max": "axis out keepdims initial where",
    "mean": "axis dtype out keepdims",
    "min": "axis out keepdims initial where",
    "newbyteorder": "order",
    "nonzero": "",
    "partition": "kth axis kind order",
    "prod": "axis dtype out keepdims initial where",
    "ptp": "axis out keepdims",
    "put": "indices values mode",
    "ravel": "order",
    "repeat": "repeats axis",
    "reshape": "shape *",
    "resize": "new_shape *",
    "round": "decimals out",
    "searchsorted": "v side sorter",
    "setfield": "val dtype offset",
    "sort": "axis kind order",
    "squeeze": "axis",
    "std": "axis dtype out ddof keepdims",
    "sum": "axis dtype out keepdims initial where",
    "swapaxes": "axis1 axis2",
    "take": "indices axis out mode",
    "tobytes": "order",
    "tofile": "fid",
    "tolist": "",
    "trace": "offset axis1 axis2 dtype out",
    "transpose": "axes *",
    "var": "axis dtype out ddof keepdims",
    "view": "dtype type",
}
ARRAY_ATTRIBUTES = ("T", "mT", "real", "imag")
#: Reading one of these uses an array, though no op does.
FORM_ATTRIBUTES = ("shape", "size", "ndim", "nbytes", "strides", "dtype")
#: These give an array's address away.
ADDRESS_ATTRIBUTES = ("ctypes", "__array_interface__", "__array_struct__")

#: The public names of the extension modules of `numpy.random`. Seeding makes ops of its own.
RANDOM_MODULES = {
    "numpy.random._generator": ("Generator", "default_rng"),
    "numpy.random.mtrand": ("RandomState", "seed"),
    "numpy.random.bit_generator": ("BitGenerator", "SeedSequence"),
    "numpy.random._mt19937": ("MT19937",),
    "numpy.random._pcg64": ("PCG64", "PCG64DXSM"),
    "numpy.random._philox": ("Philox",),
    "numpy.random._sfc64": ("SFC64",),
}

#: From SciPy 1.17 on, more and more of `scipy.linalg` calls LAPACK from here, and not through f2py.
BATCHED_MODULE = "scipy.linalg._batched_linalg"
BATCHED = dict.fromkeys(("cholesky", "det", "eig", "inv", "lu", "qr", "svd"), "a") | {
    "lstsq": "a b",
    "solve": "a b",
}
#: SciPy's f2py modules, and the namespace that offers their routines.
FORTRAN_MODULES = {
    "scipy.linalg._fblas": "blas",
    "scipy.linalg._fblas_64": "blas",
    "scipy.linalg._flapack": "lapack",
    "scipy.linalg._flapack_64": "lapack",
}
