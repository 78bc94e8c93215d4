"""One table of facts about NumPy's functions and methods, by the names that ops are counted under.

A method has the facts of the function of its name, unless it is in `_METHODS_THAT_WRITE`.
"""

import enum

from msgspec.structs import replace

from ndprof.model.record import Record


class OpClass(enum.StrEnum):
    """ND4J's classes of ops, and those that NumPy needs besides."""

    SCALAR = "ScalarOp"
    TRANSFORM = "TransformOp"
    PAIRWISE = "PairWiseTransformOp"
    BROADCAST = "BroadcastOp"
    ACCUMULATION = "AccumulationOp"
    INDEX_ACCUMULATION = "IndexAccumulationOp"
    RANDOM = "RandomOp"
    BLAS = "BLAS"
    META = "MetaOp"
    GRID = "GridOp"
    CREATION = "CreationOp"
    COPY = "CopyOp"
    VIEW = "ViewOp"
    INDEXING = "IndexingOp"
    SORT = "SortOp"
    FFT = "FFT"
    LAPACK = "LAPACK"
    TRANSFER = "TransferOp"
    INSPECT = "InspectOp"
    BUILD = "BuildOp"
    WAIT = "WaitOp"


class Purity(enum.Enum):
    """What a call does besides giving its result, when it has no `out` or `overwrite_input`."""

    PURE = enum.auto()  # nothing
    WRITES = enum.auto()  # it writes into its first operand
    OPAQUE = enum.auto()  # files, callbacks, hidden state, or memory from elsewhere


class Axes(enum.Enum):
    """The axes that an op runs along when it is given none."""

    ALL = None
    LAST = (-1,)
    LAST_TWO = (-2, -1)


class Batching(enum.Enum):
    """How one call can do the work of many, given operands with further axes in front."""

    ELEMENTWISE = enum.auto()  # as it is, by broadcasting
    LOOKUP = enum.auto()  # the same, in one operand; the others are a table
    REDUCTION = enum.auto()  # with the axes named, which it drops
    ALONG = enum.auto()  # with the axes named, which it keeps
    STACKED = enum.auto()  # as it is, since it works on the last axes
    RIGHT_SIDE = enum.auto()  # with the second operands as the columns of a matrix
    PRODUCT = enum.auto()  # as a contraction
    SHAPE = enum.auto()  # with the further axes left in front
    JOIN = enum.auto()  # the same, for a sequence of operands


class Facts(Record, frozen=True):
    #: `PAIRWISE` stands for any op whose inputs decide among the elementwise classes.
    op_class: OpClass
    purity: Purity = Purity.PURE
    #: None for an op that does not run along axes.
    axes: Axes | None = None
    #: Whether the result may be an operand, or share its memory.
    may_view: bool = False
    is_ufunc: bool = False
    #: Whether it makes an array of anything, and so copies one or creates one.
    converts: bool = False
    #: The first of the op's spellings, which is the one that rules know.
    meaning: str = ""
    #: None for an op that a loop must call once a pass.
    batching: Batching | None = None


#: Other spellings follow a name, after slashes. They take the same operands, although a
#: ufunc's `reduce` and `accumulate` run along axis 0 by default.
_TABLE = {
    Facts(OpClass.PAIRWISE, is_ufunc=True): """
        absolute/abs add arccos/acos arccosh/acosh arcsin/asin arcsinh/asinh arctan/atan
        arctan2/atan2 arctanh/atanh bitwise_and bitwise_count bitwise_or bitwise_xor cbrt ceil
        copysign cos cosh deg2rad degrees divide/true_divide divmod equal exp exp2 expm1 fabs floor
        floor_divide fmax fmin fmod frexp gcd greater greater_equal heaviside hypot
        invert/bitwise_invert/bitwise_not isfinite isinf isnan isnat lcm ldexp
        left_shift/bitwise_left_shift less less_equal log log10 log1p log2 logaddexp logaddexp2
        logical_and logical_not logical_or logical_xor maximum minimum modf multiply negative
        nextafter not_equal positive power/pow float_power rad2deg radians reciprocal remainder/mod
        right_shift/bitwise_right_shift rint sign signbit sin sinh spacing sqrt square subtract tan
        tanh trunc""",
    Facts(OpClass.PAIRWISE): """
        busday_count busday_offset choose clip isclose polyadd polysub polyval select where""",
    Facts(OpClass.TRANSFORM): """
        angle datetime_as_string fix gradient i0 interp is_busday iscomplex isneginf isposinf isreal
        packbits ravel_multi_index sinc tril triu unpackbits unravel_index""",
    # The method `conj` gives a real array back as it is, and `round` an array of integers.
    Facts(OpClass.TRANSFORM, may_view=True): """
        conjugate/conj ediff1d polyder polyint real_if_close round/around/round_""",
    # These two write in place on request only.
    Facts(OpClass.TRANSFORM, Purity.WRITES, may_view=True): "byteswap nan_to_num",
    Facts(OpClass.TRANSFORM, axes=Axes.LAST): "unwrap",
    Facts(OpClass.TRANSFORM, axes=Axes.LAST, may_view=True): "diff",
    Facts(OpClass.BROADCAST): "kron outer linalg.outer",
    Facts(OpClass.ACCUMULATION, axes=Axes.ALL): """
        all/logical_and.reduce/alltrue any/logical_or.reduce/sometrue average count_nonzero
        cumprod/multiply.accumulate/cumproduct cumsum/add.accumulate cumulative_prod cumulative_sum
        max/amax/maximum.reduce mean median min/amin/minimum.reduce nancumprod nancumsum nanmax
        nanmean nanmedian nanmin nanpercentile nanprod nanquantile nanstd nansum nanvar percentile
        prod/multiply.reduce/product ptp quantile std sum/add.reduce var
        linalg.norm linalg.vector_norm""",
    Facts(OpClass.ACCUMULATION, axes=Axes.LAST): "trapezoid/trapz",
    Facts(OpClass.ACCUMULATION, axes=Axes.LAST_TWO): "linalg.matrix_norm",
    Facts(OpClass.ACCUMULATION): """
        accumulate allclose array_equal array_equiv bincount contains count minmax reduce trace
        linalg.trace""",
    # Edges that are given come back as they are.
    Facts(OpClass.ACCUMULATION, may_view=True): """
        histogram histogram2d histogram_bin_edges histogramdd""",
    Facts(OpClass.INDEX_ACCUMULATION, axes=Axes.ALL): "argmax argmin nanargmax nanargmin",
    Facts(OpClass.INDEX_ACCUMULATION): "argwhere flatnonzero nonzero",
    Facts(OpClass.BLAS): """
        dot inner matmul/linalg.matmul matvec tensordot vdot vecdot vecmat linalg.multi_dot
        linalg.tensordot linalg.vecdot""",
    Facts(OpClass.BLAS, may_view=True): "linalg.matrix_power",
    Facts(OpClass.LAPACK): """
        linalg.cholesky linalg.cond linalg.det linalg.eig linalg.eigh linalg.eigvals linalg.eigvalsh
        linalg.inv linalg.lstsq linalg.matrix_rank linalg.pinv linalg.qr linalg.slogdet linalg.solve
        linalg.svd linalg.svdvals linalg.tensorinv linalg.tensorsolve""",
    Facts(OpClass.FFT, axes=Axes.LAST): "fft.fft fft.hfft fft.ifft fft.ihfft fft.irfft fft.rfft",
    Facts(OpClass.FFT, axes=Axes.LAST_TWO): "fft.fft2 fft.ifft2 fft.irfft2 fft.rfft2",
    Facts(OpClass.FFT, axes=Axes.ALL): "fft.fftn fft.ifftn fft.irfftn fft.rfftn",
    Facts(OpClass.META): """
        convolve corrcoef correlate cov cross poly polydiv polyfit polymul roots linalg.cross""",
    Facts(OpClass.META, may_view=True): "einsum",
    Facts(OpClass.CREATION): """
        arange bartlett blackman diag_indices diag_indices_from diagflat empty empty_like eye full
        full_like geomspace hamming hanning identity indices kaiser linspace logspace ones ones_like
        tri tril_indices tril_indices_from triu_indices triu_indices_from vander zeros zeros_like
        fft.fftfreq fft.rfftfreq""",
    Facts(OpClass.CREATION, may_view=True): "diag ix_ meshgrid",
    Facts(OpClass.CREATION, Purity.WRITES): "fill",
    Facts(OpClass.CREATION, Purity.OPAQUE, may_view=True): """
        from_dlpack frombuffer fromfile fromfunction fromiter fromregex fromstring genfromtxt load
        loadtxt mask_indices ndarray""",
    # `array` and `astype` give their operand back with `copy=False` only.
    Facts(OpClass.COPY, may_view=True, converts=True): """
        array asanyarray asarray asarray_chkfinite ascontiguousarray asfarray asfortranarray
        asmatrix atleast_1d atleast_2d atleast_3d require""",
    Facts(OpClass.COPY, may_view=True): "__array__ astype filled matrix ravel reshape",
    Facts(OpClass.COPY): """
        __copy__ __deepcopy__ append block column_stack concatenate/concat copy delete dstack
        flatten hstack insert pad repeat resize roll stack tile tobytes/tostring tolist
        vstack/row_stack fft.fftshift fft.ifftshift""",
    Facts(OpClass.COPY, Purity.WRITES): "__setstate__ copyto setfield",
    Facts(OpClass.COPY, Purity.OPAQUE): """
        __reduce__ __reduce_ex__ bmat dump dumps save savetxt savez savez_compressed tofile""",
    Facts(OpClass.VIEW, may_view=True): """
        T array_split broadcast_arrays broadcast_to diagonal dsplit expand_dims flat flip fliplr
        flipud getfield hsplit imag mT matrix_transpose moveaxis newbyteorder real rollaxis rot90
        sliding_window_view split squeeze swapaxes to_device transpose/permute_dims trim_zeros
        unstack view vsplit linalg.diagonal linalg.matrix_transpose""",
    Facts(OpClass.VIEW, Purity.OPAQUE, may_view=True): "as_strided",
    Facts(OpClass.INDEXING): "compress extract item take take_along_axis",
    Facts(OpClass.INDEXING, may_view=True): "compressed getitem",
    Facts(OpClass.INDEXING, Purity.WRITES): """
        fill_diagonal itemset place put put_along_axis putmask setitem""",
    Facts(OpClass.SORT, axes=Axes.LAST): "argpartition argsort partition sort",
    Facts(OpClass.SORT): """
        digitize in1d intersect1d isin lexsort msort searchsorted setdiff1d setxor1d sort_complex
        top_k union1d unique/unique_values unique_all unique_counts unique_inverse""",
    Facts(OpClass.INSPECT): """
        broadcast_shapes can_cast common_type einsum_path iscomplexobj isfortran isrealobj
        may_share_memory min_scalar_type ndim promote_types result_type shape shares_memory size""",
    Facts(OpClass.INSPECT, Purity.WRITES): "setflags",
}
UFUNC_METHODS = {
    "accumulate": Facts(OpClass.ACCUMULATION),
    "at": Facts(OpClass.INDEXING, Purity.WRITES),
    "outer": Facts(OpClass.BROADCAST),
    "reduce": Facts(OpClass.ACCUMULATION),
    "reduceat": Facts(OpClass.ACCUMULATION),
}
_METHODS_THAT_WRITE = frozenset({"partition", "resize", "sort"})
#: By an op's first spelling. Every ufunc is elementwise besides.
_BATCHING = {
    name: batching
    for batching, names in {
        Batching.ELEMENTWISE: """
            angle clip conjugate fix i0 imag isclose isneginf isposinf real round sinc where""",
        Batching.LOOKUP: "digitize interp isin polyval searchsorted",
        Batching.REDUCTION: """
            all any argmax argmin average count_nonzero max mean median min nanargmax nanargmin
            nanmax nanmean nanmedian nanmin nanpercentile nanprod nanquantile nanstd nansum nanvar
            percentile prod ptp quantile std sum trapezoid var linalg.norm""",
        Batching.ALONG: """
            argsort cumprod cumsum diff flip nancumprod nancumsum roll sort fft.fft fft.hfft
            fft.ifft fft.ihfft fft.irfft fft.rfft""",
        Batching.STACKED: """
            cross tril triu fft.fft2 fft.ifft2 fft.irfft2 fft.rfft2 linalg.cholesky linalg.det
            linalg.eigh linalg.eigvalsh linalg.inv linalg.matrix_power linalg.pinv linalg.qr
            linalg.slogdet linalg.solve linalg.svd""",
        Batching.RIGHT_SIDE: "polyfit linalg.lstsq",
        Batching.PRODUCT: "dot einsum inner matmul outer vdot",
        Batching.SHAPE: """
            array asarray astype copy diag diagonal empty_like flatten ones_like ravel reshape trace
            transpose zeros_like""",
        Batching.JOIN: "concatenate hstack stack vstack",
    }.items()
    for name in names.split()
}

FACTS = {
    spelling: replace(
        facts,
        meaning=spellings[0],
        batching=Batching.ELEMENTWISE if facts.is_ufunc else _BATCHING.get(spellings[0]),
    )
    for facts, names in _TABLE.items()
    for spellings in (name.split("/") for name in names.split())
    for spelling in spellings
}


def facts_of(name: str, *, method: bool = False) -> Facts:
    """Return what is known of `np.NAME`, or of an array's method. For any other name, the worst.

    A ufunc's method is named as `add.outer`.
    """
    if method and name in _METHODS_THAT_WRITE:
        return replace(FACTS[name], purity=Purity.WRITES)
    if name in FACTS:
        return FACTS[name]
    ufunc, _, how = name.rpartition(".")
    if ufunc in FACTS and FACTS[ufunc].is_ufunc and how in UFUNC_METHODS:
        return replace(UFUNC_METHODS[how], meaning=name)
    return Facts(OpClass.META, Purity.OPAQUE, may_view=True, meaning=name)
