"""Which arguments steer an op, so that a profile keeps their values. Any other may be data.

A value is kept only if its op and its parameter are named here, it is of the parameter's kind, and
NumPy accepted it.
"""

# The kinds of setting, as bits. The core tests them, and an enum would run Python code there.
#: A flag, a whole number up to 64, a simple fraction, or one of `WORDS`.
CHOICE = 1
#: Any whole number. It shows in the shape of an operand or of the result anyway.
SIZE = 2 | CHOICE
#: A list or a tuple of such values, too.
SEVERAL = 4
#: A dtype, a class, or the name of a dtype. Never the names of fields.
DTYPE = 8
SUBSCRIPTS = 16


def _each(names: str, kind: int) -> dict[str, int]:
    return dict.fromkeys(names.split(), kind)


#: Parameters that mean the same in each of NumPy's functions, methods and ufuncs that has them.
OF_NUMPY = {
    **_each(
        """
        axis1 axis2 axisa axisb axisc keepdims ndmin order casting subok copy kind stable
        descending side mode method norm ord UPLO optimize ddof decimals indexing sparse rowvar
        return_index return_inverse return_counts equal_nan sorted assume_unique invert
        full_matrices compute_uv hermitian endpoint density
        """,
        CHOICE,
    ),
    **_each("axis axes", CHOICE | SEVERAL),
    **_each("shape newshape new_shape", SIZE | SEVERAL),
    "dtype": DTYPE,
}
#: Here the other parameters, even `shape` and `n`, belong to the distribution.
OF_RANDOM = {
    **_each("axis replace endpoint method", CHOICE),
    "size": SIZE | SEVERAL,
    "dtype": DTYPE,
}
OF_OPENCL = OF_NUMPY | _each(
    "size global_size local_size global_work_size local_work_size", SIZE | SEVERAL
)

#: Further settings, by the name of the op.
OF_OP = {
    op: settings
    for ops, settings in {
        "power float_power": {"x2": CHOICE},  # the exponent decides which loop runs
        "einsum": {"subscripts": SUBSCRIPTS},
        "moveaxis": _each("source destination", CHOICE | SEVERAL),
        "roll": {"shift": CHOICE | SEVERAL},
        "diagonal trace linalg.diagonal linalg.trace": {"offset": CHOICE},
        "diag diagflat tril triu rot90": {"k": CHOICE},
        "eye tri vander": _each("N M", SIZE) | {"k": CHOICE},
        "identity diag_indices tril_indices triu_indices": {"n": SIZE, "k": CHOICE},
        "diff linalg.matrix_power": {"n": CHOICE},
        "fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft": {"n": SIZE},
        "fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2": {"s": SIZE | SEVERAL},
        "fft.fftn fft.ifftn fft.rfftn fft.irfftn": {"s": SIZE | SEVERAL},
        "linspace logspace geomspace": {"num": SIZE},
        "frombuffer fromfile fromiter fromstring unpackbits": {"count": SIZE},
        "histogram histogram2d histogramdd histogram_bin_edges": {"bins": SIZE},
        "bincount": {"minlength": SIZE},
        "partition argpartition": {"kth": SIZE},
        "repeat": {"repeats": SIZE},
        "tile": {"reps": SIZE | SEVERAL},
        "pad": {"pad_width": SIZE | SEVERAL},
        "sliding_window_view": {"window_shape": SIZE | SEVERAL},
        "split array_split hsplit vsplit dsplit": {"indices_or_sections": SIZE},
    }.items()
    for op in ops.split()
}

#: Every name that is a setting of some op.
NAMES = frozenset().union(OF_OPENCL, OF_RANDOM, *OF_OP.values())

#: What these functions take as `**kwargs`. Other such names are the program's, as `savez`'s are.
FURTHER_KEYWORDS = {
    "einsum": ("dtype", "order", "casting"),
    "clip": ("dtype", "order", "casting", "subok", "where"),
    "pad": ("constant_values", "end_values", "reflect_type", "stat_length"),
}

WORDS = frozenset(
    """
    C F A K L U c f a k no equiv safe same_kind same_value unsafe
    quicksort mergesort heapsort stable introselect sort table left right
    raise wrap clip full same valid reduced complete r raw
    constant edge linear_ramp maximum mean median minimum reflect symmetric empty
    linear lower higher midpoint nearest inverted_cdf averaged_inverted_cdf closest_observation
    interpolated_inverted_cdf hazen weibull median_unbiased normal_unbiased
    backward ortho forward fro nuc greedy optimal xy ij svd eigh cholesky zig inv marginals count
    auto fd doane scott stone rice sturges sqrt
    """.split()  # noqa: SIM905
)
#: Without a byte order or a size, so `float` stands for `float32` and `f` for `<f4`.
DTYPE_NAMES = frozenset(
    """
    ? b B h H i I l L q Q p P n N e f d g F D G c u S U V O T m M
    bool int uint float complex str bytes object void datetime timedelta
    byte ubyte short ushort intc uintc long ulong longlong ulonglong intp uintp
    half single double longdouble csingle cdouble clongdouble
    """.split()  # noqa: SIM905
)
