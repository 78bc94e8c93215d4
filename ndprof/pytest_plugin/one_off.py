"""Finds the ops that only the first test to need them makes: those of imports and of caches."""

import functools
import itertools
import linecache
import re

from ndprof.model.calls import Effect
from ndprof.model.record import NOWHERE
from ndprof.model.stacks import Frame
from ndprof.summaries.analysis import Analysis

#: NumPy computes their answers once for each dtype.
_CACHED_OPS = frozenset({"finfo", "iinfo"})
_CACHE_DECORATOR = re.compile(r"\s*@(\w+\.)*(lru_)?cache\b")
_DEFINITION = re.compile(r"\s*(async\s+)?(def|class)\b")
_MOST_DECORATOR_LINES = 30


def one_off_rows(analysis: Analysis) -> set[int]:
    data = analysis.data
    marked = [_runs_once(frame) for frame in data.frames]
    once = {NOWHERE: False}
    for index, node in enumerate(data.stacks):
        once[index] = once[node.parent] or marked[node.frame]
    ops = analysis.context.ops
    return {row for row in ops if once[data.rows[row].stack] or _is_memoised(analysis, row)}


def _is_memoised(analysis: Analysis, row: int) -> bool:
    """Libraries keep answers about dtypes in plain dictionaries, as `scipy.sparse` does."""
    call, site = analysis.context.call(row), analysis.context.site(row)
    in_library = site is not None and bool(site.library)
    cached = call.op.name.partition(".")[0] in _CACHED_OPS
    return cached or (in_library and call.effect is Effect.INSPECT)


def _runs_once(frame: Frame) -> bool:
    importing = frame.filename == "<frozen importlib._bootstrap>"
    return importing or _is_cached(frame.filename, frame.first_lineno)


@functools.lru_cache(maxsize=65536)
def _is_cached(filename: str, first_lineno: int) -> bool:
    """The cache's wrapper leaves no frame, but a function's first line is its first decorator."""
    lines = linecache.getlines(filename)[first_lineno - 1 :][:_MOST_DECORATOR_LINES]
    if not lines or not lines[0].lstrip().startswith("@"):
        return False
    decorators = itertools.takewhile(lambda line: not _DEFINITION.match(line), lines)
    return any(map(_CACHE_DECORATOR.match, decorators))
