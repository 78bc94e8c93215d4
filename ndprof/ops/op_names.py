"""NumPy's functions and methods by what they do. Ufuncs and random methods need no list."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


#: Element by element over all their inputs, so the inputs decide the class, as for a ufunc.
#: The operators are here for masked arrays, which have them in Python.
ELEMENTWISE = _names("""
    add busday_count busday_offset choose clip divide equal floor_divide greater greater_equal
    isclose less less_equal multiply not_equal polyadd polysub polyval power select subtract where
""")
TRANSFORM = _names("""
    angle around byteswap conj conjugate datetime_as_string diff ediff1d fix gradient i0 interp
    is_busday iscomplex isneginf isposinf isreal nan_to_num packbits polyder polyint
    ravel_multi_index real_if_close round round_ sinc tril triu unpackbits unravel_index unwrap
""")
BROADCAST = _names("kron outer linalg.outer")
ACCUMULATION = _names("""
    accumulate all allclose alltrue amax amin any array_equal array_equiv average bincount contains
    count count_nonzero cumprod cumproduct cumsum cumulative_prod cumulative_sum histogram
    histogram2d histogram_bin_edges histogramdd max mean median min minmax nancumprod nancumsum
    nanmax nanmean nanmedian nanmin nanpercentile nanprod nanquantile nanstd nansum nanvar
    percentile prod product ptp quantile reduce sometrue std sum trace trapezoid trapz var
    linalg.matrix_norm linalg.norm linalg.trace linalg.vector_norm
""")
INDEX_ACCUMULATION = _names("argmax argmin argwhere flatnonzero nanargmax nanargmin nonzero")
BLAS = _names("""
    dot inner matmul matvec tensordot vdot vecdot vecmat linalg.matmul linalg.matrix_power
    linalg.multi_dot linalg.tensordot linalg.vecdot
""")
CREATION = _names("""
    arange bartlett blackman diag diag_indices diag_indices_from diagflat empty empty_like eye fill
    from_dlpack frombuffer fromfile fromfunction fromiter fromregex fromstring full full_like
    genfromtxt geomspace hamming hanning identity indices ix_ kaiser linspace load loadtxt logspace
    mask_indices meshgrid ndarray ones ones_like tri tril_indices tril_indices_from triu_indices
    triu_indices_from vander zeros zeros_like fft.fftfreq fft.rfftfreq
""")
#: Copies, as a CreationOp, when given no array to copy.
CONVERSION = _names("""
    array asanyarray asarray asarray_chkfinite ascontiguousarray asfarray asfortranarray asmatrix
    atleast_1d atleast_2d atleast_3d require
""")
#: Whichever of these returns a view is a ViewOp for that call.
COPY = _names("""
    __array__ __copy__ __deepcopy__ __reduce__ __reduce_ex__ __setstate__ append astype block bmat
    column_stack concat concatenate copy copyto delete dstack dump dumps filled flatten hstack
    insert matrix pad ravel repeat reshape resize roll row_stack save savetxt savez savez_compressed
    setfield stack tile tobytes tofile tolist tostring vstack fft.fftshift fft.ifftshift
""")
VIEW = _names("""
    T array_split as_strided broadcast_arrays broadcast_to diagonal dsplit expand_dims flat flip
    fliplr flipud getfield hsplit imag mT matrix_transpose moveaxis newbyteorder permute_dims real
    rollaxis rot90 sliding_window_view split squeeze swapaxes to_device transpose trim_zeros unstack
    view vsplit linalg.diagonal linalg.matrix_transpose
""")
INDEXING = _names("""
    compress compressed extract fill_diagonal getitem item itemset place put put_along_axis putmask
    setitem take take_along_axis
""")
SORT = _names("""
    argpartition argsort digitize in1d intersect1d isin lexsort msort partition searchsorted
    setdiff1d setxor1d sort sort_complex top_k union1d unique unique_all unique_counts
    unique_inverse unique_values
""")
INSPECT = _names("""
    broadcast_shapes can_cast common_type einsum_path iscomplexobj isfortran isrealobj
    may_share_memory min_scalar_type ndim promote_types result_type setflags shape shares_memory
    size
""")
#: The generalised ufuncs behind `numpy.linalg` and `numpy.fft`, by how their names start.
LAPACK_KERNELS = ("cholesky", "det", "eig", "inv", "lstsq", "qr", "slogdet", "solve", "svd")
FFT_KERNELS = ("fft", "ifft", "irfft", "rfft")
