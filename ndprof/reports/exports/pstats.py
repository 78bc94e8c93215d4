"""The file that `cProfile` writes and `pstats` reads."""

import marshal
from collections import defaultdict

from ndprof.reports.exports import ExportError, ExportOptions
from ndprof.reports.exports._call_graph import Function, call_graph
from ndprof.reports.exports._stacks import Cost
from ndprof.summaries.analysis import Analysis


def export(analysis: Analysis, options: ExportOptions) -> bytes:
    functions = call_graph(analysis)
    if not functions:
        raise ExportError(
            "this profile has no ops and no lines, and pstats cannot open an empty one"
        )
    callers: dict[Function, defaultdict[Function, Cost]] = {
        function: defaultdict(Cost) for function in functions
    }
    for function in functions:
        for (_, callee), cost in function.calls.items():
            if cost.ops or cost.ns:
                callers[callee][function].add(cost)
    keys = {function: _key(function) for function in functions}
    return marshal.dumps(
        {
            keys[function]: (
                *_figures(function, function.total),
                {keys[caller]: _figures(function, cost) for caller, cost in costs.items()},
            )
            for function, costs in callers.items()
        }
    )


def _key(function: Function) -> tuple[str, int, str]:
    if function.filename is None:
        return "~", 0, f"<{function.name}>"  # the mark of a built-in, printed as {add}
    return function.filename, function.lineno, function.name


def _figures(function: Function, cost: Cost) -> tuple[int, int, float, float]:
    """Return all calls and primitive calls, which are equal, and own and cumulative seconds."""
    calls, seconds = max(cost.ops + cost.calls, 1), cost.ns / 1e9
    return calls, calls, seconds if function.filename is None else 0.0, seconds
