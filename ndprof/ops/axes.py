"""Which axes an op runs along."""

from ndprof.model.calls import Argument, Array, Call, Family, Items, Value

#: The default of each op that runs along axes; None stands for all of them.
_DEFAULT_AXES: dict[str, tuple[int, ...] | None] = {
    name: default
    for default, names in {
        None: """all amax amin any argmax argmin average count_nonzero cumprod cumsum
            cumulative_prod cumulative_sum max mean median min nanargmax nanargmin nancumprod
            nancumsum nanmax nanmean nanmedian nanmin nanpercentile nanprod nanquantile nanstd
            nansum nanvar percentile prod ptp quantile std sum var linalg.norm linalg.vector_norm
            fft.fftn fft.ifftn fft.irfftn fft.rfftn""",
        (-1,): """argpartition argsort diff partition sort trapezoid trapz unwrap
            fft.fft fft.hfft fft.ifft fft.ihfft fft.irfft fft.rfft""",
        (-2, -1): "linalg.matrix_norm fft.fft2 fft.ifft2 fft.irfft2 fft.rfft2",
    }.items()
    for name in names.split()
}
_UFUNC_METHODS_ALONG_AXES = (".reduce", ".accumulate", ".reduceat")


def op_axes(call: Call) -> tuple[int, ...] | None:
    """Return the ascending axes of its first argument that the op runs along.

    None if it is not that kind of op, or if the axes are invalid or were not recorded.
    """
    name = call.op.name.removeprefix("ma.")
    if call.op.family is Family.UFUNC_METHOD and name.endswith(_UFUNC_METHODS_ALONG_AXES):
        axes: tuple[int, ...] | None = (0,)
    elif name in _DEFAULT_AXES:
        axes = _DEFAULT_AXES[name]
    else:
        return None
    if not call.arguments or not isinstance(array := call.arguments[0], Array):
        return None
    given = call.argument("axis") or call.argument("axes")
    if given == Value("NoneType"):
        axes = None
    elif given is not None and (axes := _integers(given)) is None:
        return None
    ndim = len(array.shape)
    if axes is None:
        lengths = call.argument("s")  # an n-d FFT covers as many trailing axes as it has lengths
        axes = tuple(range(-lengths.length if isinstance(lengths, Items) else -ndim, 0))
    if not all(-ndim <= axis < ndim for axis in axes):
        return None
    return tuple(sorted({axis % ndim for axis in axes}))


def _integers(argument: Argument) -> tuple[int, ...] | None:
    items = argument.items if isinstance(argument, Items) else (argument,)
    values = [item.value for item in items if isinstance(item, Value)]
    integers = tuple(value for value in values if isinstance(value, int))
    expected = argument.length if isinstance(argument, Items) else 1
    return integers if len(integers) == expected else None
