"""Finds the ops in a test's body that are not the test's: of imports, caches and other plugins."""

import functools
import itertools
import re

from ndprof.model.calls import Effect
from ndprof.model.data import ProfileData
from ndprof.model.record import NOWHERE
from ndprof.model.stacks import Frame
from ndprof.summaries.analysis import Analysis
from ndprof.unmocked import read_bytes

#: NumPy computes their answers once for each dtype.
_CACHED_OPS = frozenset({"finfo", "iinfo"})
_CACHE_DECORATOR = re.compile(r"\s*@(\w+\.)*(lru_)?cache\b")
_DEFINITION = re.compile(r"\s*(async\s+)?(def|class)\b")
_MOST_DECORATOR_LINES = 30


def left_out_rows(analysis: Analysis, test_file: str) -> set[int]:
    data = analysis.data
    marked = [_runs_once(frame) for frame in data.frames]
    once = {NOWHERE: False}
    for index, node in enumerate(data.stacks):
        once[index] = once[node.parent] or marked[node.frame]
    of_hooks = _stacks_of_hooks(data, test_file)
    return {
        row
        for row in analysis.context.ops
        if once[stack := data.rows[row].stack] or stack in of_hooks or _is_memoised(analysis, row)
    }


def library_rows(analysis: Analysis) -> set[int]:
    """Return the ops that installed packages make, any of which may be filling a cache."""
    sites = ((row, analysis.context.site(row)) for row in analysis.context.ops)
    return {row for row, site in sites if site and site.library}


def _stacks_of_hooks(data: ProfileData, test_file: str) -> set[int]:
    """Return the stacks inside another plugin's hook, and outside the test that it may be running.

    A stack starts below pytest's runner, so pluggy is its first frame only around the whole test.
    """
    around: set[int] = set()
    beside: set[int] = set()
    for index, node in enumerate(data.stacks):
        frame = data.frames[node.frame]
        if frame.filename == test_file:
            continue
        if node.parent in around or (node.parent == NOWHERE and frame.library == "pluggy"):
            around.add(index)
        elif frame.library != "_pytest" and (
            frame.function == "pytest_pyfunc_call" or (node.parent in beside and frame.library)
        ):
            beside.add(index)
    return around | beside


def _is_memoised(analysis: Analysis, row: int) -> bool:
    """Libraries keep answers about dtypes in plain dictionaries, as `scipy.sparse` does."""
    call, site = analysis.context.call(row), analysis.context.site(row)
    in_library = site is not None and bool(site.library)
    cached = call.op.name.partition(".")[0] in _CACHED_OPS
    return cached or (in_library and call.effect is Effect.INSPECT)


def _runs_once(frame: Frame) -> bool:
    importing = frame.filename == "<frozen importlib._bootstrap>"
    return importing or _is_cached(frame.filename, frame.first_lineno)


@functools.lru_cache(maxsize=256)
def _lines_of(filename: str) -> list[str]:
    try:
        return [line.decode("latin-1") for line in read_bytes(filename).splitlines()]
    except (OSError, ValueError):
        return []


@functools.lru_cache(maxsize=65536)
def _is_cached(filename: str, first_lineno: int) -> bool:
    """The cache's wrapper leaves no frame, but a function's first line is its first decorator."""
    lines = _lines_of(filename)[first_lineno - 1 : first_lineno + _MOST_DECORATOR_LINES]
    if not lines or not lines[0].lstrip().startswith("@"):
        return False
    decorators = itertools.takewhile(lambda line: not _DEFINITION.match(line), lines)
    return any(map(_CACHE_DECORATOR.match, decorators))
