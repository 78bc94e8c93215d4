"""Fourier transforms that are undone at once, or that only multiply two real signals."""

import itertools

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import dtypes, where
from ndprof.rules.patterns import Match, code
from ndprof.rules.rule import Rewrite, SourceRule, example
from ndprof.rules.templates import guarded, rewritten, written_as
from ndprof.source.types import type_of

_KINDS = ("fft", "fft2", "fftn")
_PAIR = {"a": "array(n)", "b": "array(n)"}
_PRODUCTS = ("{} * {}", "{} * np.conj({})")


def _convolutions() -> dict[str, str]:
    """Return the real form of each product of two spectra that is transformed back."""
    lengths = {"": "max(a.shape[-1], b.shape[-1])", "2": "np.broadcast(a, b).shape[-2:]"}
    forms = {}
    for (rank, length), product in itertools.product(lengths.items(), _PRODUCTS):
        for setting in ("", f", {'s' if rank else 'n'}=size"):
            old, new = (
                product.format(*(f"np.fft.{real}fft{rank}({name}{setting})" for name in "ab"))
                for real in ("", "r")
            )
            size = "size" if setting else length
            forms[f"np.real(np.fft.ifft{rank}({old}))"] = f"np.fft.irfft{rank}({new}, {size})"
    return forms


_CONVOLUTIONS = _convolutions()


def _by_real_transforms(match: Match) -> list[Rewrite]:
    """A length of None or -1 means that of the operand, which the inverse cannot know."""
    size, test = match.bindings.get("size"), ""
    if size and not match.text("size").endswith(".shape"):
        forms = match.module.seen.forms(size)
        lengths = [item for form in forms for item in getattr(form, "items", [form])]
        if not lengths or not all(type_of(each).kind in "iu" for each in lengths):
            return []
        test = "-1 not in size" if "fft2" in match.pattern else ""
    return [rewritten(match, guarded(_CONVOLUTIONS[match.pattern], test), saving=0.5)]


REAL_CONVOLUTION = SourceRule(
    name="real-convolution",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="Two real arrays are convolved or correlated through complex transforms. The real "
    "transforms do the same in half the work.",
    example=example("return np.fft.ifft(np.fft.fft(a, 9) * np.fft.fft(b, 9)).real", **_PAIR),
    pattern=code(*_CONVOLUTIONS),
    conditions=[dtypes(("f8",), "a", "b")],
    pays=lambda match: any(array.size >= 1024 for array in match.arrays("a")),
    replacement=_by_real_transforms,
    reorders=True,
    more_examples=[
        example(
            """
            first = np.fft.fft2(a)
            return np.real(np.fft.ifft2(np.fft.fft2(b).conj() * first))
            """,
            a="array(n, m)",
            b="array(n, m)",
        ),
        example(
            "return np.fft.ifft2(np.fft.fft2(a, size) * np.fft.fft2(a, size)).real",
            a="array(n, m)",
            size="(4, 7 if n == 5 else -1)",
        ),
        example("return np.fft.ifft(np.fft.fft(a, k) * np.fft.fft(b, k)).real", **_PAIR, k="k"),
    ],
    traps=[
        example(
            "return np.fft.ifft(np.fft.fft(a, size) * np.fft.fft(b, size)).real",
            **_PAIR,
            size="None",
        ),
    ],
)

FFT_ROUND_TRIP = SourceRule(
    name="fft-round-trip",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A transform is undone right away, which only gives the operand back.",
    example=example("spectrum = np.fft.fft2(x)\nreturn np.fft.ifft2(spectrum)", x="array(n, m)"),
    pattern=code(
        *(f"np.fft.i{kind}(np.fft.{kind}(x))" for kind in _KINDS),
        *(f"np.fft.{kind}(np.fft.i{kind}(x))" for kind in _KINDS),
    ),
    conditions=[
        where(
            "`x` is a float64 or complex128 array",
            lambda match: {array.dtype for array in match.arrays("x")} in ({"<f8"}, {"<c16"}),
            example("return np.fft.ifft(np.fft.fft(x))", x="array(n).tolist()"),
        )
    ],
    replacement=written_as(
        "x.astype(complex)", saving=0.9, assumption="`{x}` holds no NaN and no infinity"
    ),
)
