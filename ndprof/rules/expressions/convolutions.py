"""Convolutions and filters that take a more general routine than their input needs."""

from collections.abc import Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.rules.expressions.libraries import reducer_of
from ndprof.rules.expressions.sizes import LARGE, size
from ndprof.rules.expressions.spelling import fits_in_memory
from ndprof.rules.patterns import Match, code
from ndprof.rules.rule import Rewrite, SourceRule, example
from ndprof.rules.templates import guarded, rewritten, variants

_SIGNAL = "from scipy import signal"
#: A transform would spread one NaN or infinity to every element.
_FINITE = "np.isfinite(a).all() and np.isfinite(b).all()"
#: The padded input and its transforms take several times the array's own memory.
_HAS_ROOM = fits_in_memory("a.size", 32)
#: From so many taps on, a transform beats NumPy's loop, and SciPy's slower one for two axes.
_LONG_KERNEL, _LARGE_KERNEL = 256, 25


def _are_doubles(match: Match, ndim: int) -> bool:
    return all(match.is_array(name, ndim) and match.dtype(name) == "<f8" for name in "ab")


def _mode(match: Match) -> object:
    default = "valid" if match.names[0] == "correlate" else "full"
    return default if match.literal("mode") is None else match.literal("mode")


def _is_convolution(match: Match) -> bool:
    return "convolve" in match.names[0]


_UNLESS_SWAMPED = """\
    # A transform rounds relative to the largest values, and leaves no whole number exact.
    is_clear = np.abs(result).min() > 1e-10 * np.abs(a).max() * np.linalg.norm(b)
    has_fractions = (b != np.rint(b)).any() or (a != np.rint(a)).any()
    return result if is_clear and has_fractions else {direct}
"""
_BY_FFT = """
def _convolve_{mode}(a, b):
    length = len(a) + len(b) - 1
    step = 1 << max(length.bit_length() - 4, 0)
    padded = -(-length // step) * step  # a length with small factors only
    result = np.fft.irfft(np.fft.rfft(a, padded) * np.fft.rfft(b, padded), padded){cut}
""" + _UNLESS_SWAMPED.format(direct='np.convolve(a, b, "{mode}")')
_CUTS = {
    "full": "[:length]",
    "valid": "[len(b) - 1 : len(a)]",
    "same": "[(len(b) - 1) // 2 :][: len(a)]",
}
#: Small results beside a huge one, and whole numbers.
_SWAMPED = (
    "return np.log({}(np.hstack([a, a[..., :1] * 1e30]), b))",
    "return {}(np.rint(a * 99), np.rint(b * 99)).astype(int)",
)


def _by_transform(match: Match) -> Iterator[Rewrite]:
    mode = str(_mode(match))
    call = f"_convolve_{mode}(a, {'b' if _is_convolution(match) else 'b[::-1]'})"
    helper = _BY_FFT.format(mode=mode, cut=_CUTS[mode])
    template = guarded(call, "len(a) >= len(b) > 0", _HAS_ROOM, _FINITE)
    yield rewritten(match, template, helper=helper, saving=0.6)


LONG_CONVOLUTION = SourceRule(
    name="long-convolution",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="`convolve` and `correlate` multiply every sample with every weight of the kernel."
    " With a long kernel, a Fourier transform is cheaper. The patch falls back to the old call "
    "where the transform's rounding would be noticed, as on whole numbers.",
    example=example("return np.convolve(a, b, mode='same')", a="array(n)", b="array(m)"),
    pattern=code(
        "np.convolve(a, b, mode=mode)", "np.correlate(a, b, mode=mode)", mode="None"
    ).where(lambda match: _are_doubles(match, 1) and _mode(match) in _CUTS),
    pays=lambda match: size(match, "a") >= size(match, "b") >= _LONG_KERNEL,
    replacement=_by_transform,
    traps=[example(each.format("np.convolve"), a="array(n)", b="array(3)") for each in _SWAMPED],
    more_examples=[
        example("return np.correlate(a, b), np.correlate(a, b, 'same')", a="array(n)", b="array(m)")
    ],
)

_IN_TWO_DIMENSIONS = code(
    *(f"scipy.signal.{name}2d(a, b, mode=mode)" for name in ("convolve", "correlate")), mode="None"
).where(
    lambda match: (
        _are_doubles(match, 2)
        # `correlate2d` centres a kernel of even length in a way of its own.
        and _mode(match) in (_CUTS if _is_convolution(match) else ("full", "valid"))
    )
)


def _line_axis(match: Match) -> int:
    """Return the axis along which the kernel lies, if it has only one."""
    return int(match.shape("b")[0] == 1)


def _line_by_line(match: Match) -> Iterator[Rewrite]:
    axis, name = _line_axis(match), "convolve" if _is_convolution(match) else "correlate"
    lines, turn = ("a", "") if axis else ("a.T", ".T.copy()")
    each = f'np.array([np.{name}(line, b.ravel(), "{_mode(match)}") for line in {lines}]){turn}'
    test = f"a.size and a.shape[{axis}] >= b.shape[{axis}] == b.size > 0"
    # At the ends, SciPy multiplies the kernel with zeros.
    finite = "" if _mode(match) == "valid" else "np.isfinite(b).all()"
    yield rewritten(match, guarded(each, test, finite), saving=0.9)


CONVOLUTION_OF_LINES = SourceRule(
    name="convolution-of-lines",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A kernel with one row or column goes through SciPy's general loop for two "
    "dimensions. NumPy's one-dimensional routine is many times quicker.",
    example=example(
        "return signal.correlate2d(a[None], b[None], mode='valid')",
        _SIGNAL,
        a="array(n)",
        b="array(m)",
    ),
    pattern=_IN_TWO_DIMENSIONS,
    pays=lambda match: 1 in match.shape("b") and match.shape("a")[_line_axis(match)] >= 256,
    replacement=_line_by_line,
    reorders=True,
    more_examples=[
        example("return signal.convolve2d(a, b, 'same')", _SIGNAL, a="array(n, k)", b="array(m, 1)")
    ],
)


_IMAGE_BY_FFT = """
def _convolve2d(a, b, mode):
    result = scipy.signal.fftconvolve(a, b, mode)
""" + _UNLESS_SWAMPED.format(direct="scipy.signal.convolve2d(a, b, mode)")


def _by_fftconvolve(match: Match) -> Iterator[Rewrite]:
    kernel = "b" if _is_convolution(match) else "np.flip(b)"
    call = f'_convolve2d(a, {kernel}, "{_mode(match)}")'
    fits = "b.size and len(a) >= len(b) and a.shape[1] >= b.shape[1]"
    yield rewritten(
        match, guarded(call, fits, _HAS_ROOM, _FINITE), helper=_IMAGE_BY_FFT, saving=0.7
    )


LARGE_KERNEL = SourceRule(
    name="large-kernel",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="`convolve2d` and `correlate2d` multiply every pixel with every weight of the "
    "kernel. Unless the kernel is tiny, `fftconvolve` is cheaper. The patch falls back to the old "
    "call where the transform's rounding would be noticed, as on whole numbers.",
    example=example(
        "return signal.convolve2d(a, b, 'same')", _SIGNAL, a="array(n, m)", b="array(k, 2)"
    ),
    pattern=_IN_TWO_DIMENSIONS,
    pays=lambda match: size(match, "b") >= _LARGE_KERNEL and size(match, "a") >= LARGE,
    replacement=_by_fftconvolve,
    traps=[
        example(each.format("signal.convolve2d"), _SIGNAL, a="array(n, m)", b="array(2, 2)")
        for each in _SWAMPED
    ],
    more_examples=[example("return signal.correlate2d(a, a[:2])", _SIGNAL, a="array(n, m)")],
)

SHORT_CONVOLUTION = SourceRule(
    name="short-convolution",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="With a short kernel, a Fourier transform costs more than it saves. "
    "`np.convolve` multiplies directly.",
    example=example("return signal.fftconvolve(a, b)", _SIGNAL, a="array(n)", b="array(m)"),
    pattern=code("scipy.signal.fftconvolve(a, b, mode=mode)", mode="'full'").where(
        lambda match: _are_doubles(match, 1)
    ),
    pays=lambda match: size(match, "b") <= min(size(match, "a"), _LONG_KERNEL // 2),
    replacement=lambda match: variants(
        match, [guarded("np.convolve(a, b, mode)", "len(a) >= len(b) > 0", _FINITE)], saving=0.5
    ),
)

#: What `np.pad` calls each way in which `ndimage` extends an array.
_PADDINGS = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap"} | {
    "constant": "constant"
}


_FILTER_BY_FFT = """
def _filter_{mode}(a, b):
    padded = np.pad(a, [(n // 2, n // 2) for n in b.shape], "{padding}")
    weights = np.where(np.abs(b) > np.finfo(float).eps, b, 0)  # ndimage skips the others
    result = scipy.signal.fftconvolve(padded, weights, "valid")
""" + _UNLESS_SWAMPED.format(direct='scipy.ndimage.convolve(a, b, mode="{mode}")')


def _padded_by_fftconvolve(match: Match) -> Iterator[Rewrite]:
    kernel = "b" if _is_convolution(match) else "np.flip(b)"
    mode = str(match.literal("mode"))
    helper = _FILTER_BY_FFT.format(mode=mode, padding=_PADDINGS[mode])
    fits = "all(n % 2 and n <= room for n, room in zip(b.shape, a.shape))"
    template = guarded(f"_filter_{mode}(a, {kernel})", fits, _HAS_ROOM, _FINITE)
    yield rewritten(match, template, helper=helper, saving=0.6)


LARGE_FILTER_KERNEL = SourceRule(
    name="large-filter-kernel",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="`ndimage.convolve` multiplies every element with every weight of the kernel. With"
    " a large kernel, `fftconvolve` of a padded copy is cheaper. The patch falls back to the old "
    "call where the transform's rounding would be noticed, as on whole numbers.",
    example=example(
        "return ndimage.convolve(a, b)",
        "from scipy import ndimage",
        a="array(n, m)",
        b="array(3, k)",
    ),
    pattern=code(
        *(f"scipy.ndimage.{name}(a, b, mode=mode)" for name in ("convolve", "correlate")),
        mode="'reflect'",
    ).where(
        lambda match: _are_doubles(match, match.ndim("a")) and match.literal("mode") in _PADDINGS
    ),
    pays=lambda match: size(match, "b") >= 2 * _LARGE_KERNEL and size(match, "a") >= 8 * LARGE,
    replacement=_padded_by_fftconvolve,
    traps=[
        example(
            each.format("convolve"),
            "from scipy.ndimage import convolve",
            a="array(n)",
            b="array(3)",
        )
        for each in _SWAMPED
    ],
    more_examples=[
        example(
            "return correlate(a, b, mode='mirror'), correlate(a, b, mode='constant')",
            "from scipy.ndimage import correlate",
            a="array(n)",
            b="array(k)",
        )
    ],
)

_FILTERS = {"max": "maximum", "min": "minimum", "median": "median"}
_BOX_MEAN = """
def _box_mean(a, size, **options):
    # `uniform_filter` keeps a running total, in which one huge value swamps all that follow it.
    for axis, width in enumerate(np.broadcast_to(size, a.ndim)):
        a = scipy.ndimage.correlate1d(a, np.ones(width), axis, **options) / int(width)
    return a
"""


def _by_own_filter(match: Match) -> Iterator[Rewrite]:
    name = reducer_of(match, "f")
    given = [key for key in ("size", "footprint", "mode", "cval") if match.is_given(key)]
    if name not in _FILTERS and (name != "mean" or "footprint" in given):
        return
    # Of an even number of values, the filter takes the upper middle one and not the mean of two.
    is_odd = isinstance(width := match.literal("size"), int) and width % 2
    if name == "median" and (not is_odd or "footprint" in given):
        return
    options = "".join(f", {key}={key}" for key in given)
    helper = _BOX_MEAN if name == "mean" else ""
    function = "_box_mean" if helper else f"scipy.ndimage.{_FILTERS[name]}_filter"
    test = "np.isfinite(a).all()" + (" and np.isfinite(cval)" if "cval" in given else "")
    template = guarded(f"{function}(a{options})", test)
    yield rewritten(match, template, helper=helper, saving=0.95, benchmark=None)


FILTER_WITH_CALLBACK = SourceRule(
    name="filter-with-callback",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="`generic_filter` calls a Python function for every pixel. SciPy has a compiled "
    "filter for the mean, the median, the minimum and the maximum.",
    example=example(
        "return ndimage.generic_filter(a, np.max, size=3)",
        "from scipy import ndimage",
        a="array(n, m)",
    ),
    pattern=code(
        "scipy.ndimage.generic_filter(a, f, size=size, footprint=footprint, mode=mode, cval=cval)",
        **dict.fromkeys(("size", "footprint", "mode", "cval"), "None"),
    ).where(lambda match: match.is_array("a") and match.dtype("a") in ("<f4", "<f8")),
    replacement=_by_own_filter,
    traps=[
        example(
            "return generic_filter(np.append(1e30, a), np.mean, 3)[3:]",
            "from scipy.ndimage import generic_filter",
            a="array(n)",
        )
    ],
    more_examples=[
        example(
            "return generic_filter(a, lambda v: v.mean(), 2, mode='wrap')",
            "from scipy.ndimage import generic_filter",
            a="array(n)",
        )
    ],
)
