"""Loops of every kind that must be batched, and loops that tempt a wrong patch."""

from pathlib import Path

from ndprof.rules.rule import example

_INPUTS = {
    "x": "array(n)",
    "y": "array(n)",
    "w": "array(k)",
    "a": "array(n, k)",
    "b": "array(k, m)",
    "c": "array(n, m)",
    "square": "array(n, n)",
    "stack": "array(n, 3, 3)",
    "systems": "invertible(n, 3)",
    "points": "array(n, 3)",
    "codes": "indices(n, below=n)",
    "counts": "array(n, dtype='i8')",
    "pixels": "array(n, m, dtype='u1')",
    "single": "array(n, dtype='f4')",
    "pointers": "np.sort(np.abs(indices(m + 1, below=n)))",
    "optional": "array(n + 2) if n == 5 else None",
    "numbers": "array(n).tolist()",
    "vectors": "list(array(n, k))",
    "uneven": "[array(k if n == 5 else i + 1) for i in range(n)]",
    "cube": "array(n, m, k)",
    "scale": "number()",
    "size": "k",
    "huge": "7 if n == 5 else 2**63 - 2",
    "rng": "np.random.default_rng(1)",
}
_PREAMBLE = """
import itertools
import math
import random
import types

import scipy.fft
import scipy.special
import scipy.stats

def squared_distance(p, q):
    difference = p - q
    return difference @ difference

def ramp(value, knee=1.0):
    if value < 0:
        return 0.0
    if value < knee:
        return value * value / 2
    return value - knee / 2

def scaled_length(p):
    import math

    total = 0
    for i in range(len(p)):
        total += pow(p[i] / 2, 2)
    return math.sqrt(total)

def magnitude(value):
    if value < 0:
        return -value
    elif value >= 0:
        return value

def halve(row):
    row /= 2
"""


def _examples(name):
    """Each paragraph is a title and a function's body, whose parameters are the inputs it names."""
    text = (Path(__file__).parent / "examples" / f"{name}.txt").read_text(encoding="utf-8")
    found = {}
    for paragraph in text.strip().split("\n\n"):
        title, _, code = paragraph.partition("\n")
        words = set("".join(each if each.isalnum() else " " for each in code).split())
        inputs = {name: made for name, made in _INPUTS.items() if name in words}
        found[title.removeprefix("# ")] = example(code, _PREAMBLE, **inputs)
    return found


LOOPS = _examples("loops")
COMPREHENSIONS = _examples("comprehensions")
FUNCTIONS = _examples("functions")
SEQUENTIAL = _examples("sequential")
SELECTIVE = _examples("selective")
TRAPS = _examples("traps")
GROUPS = _examples("groups")
