"""Valgrind's Callgrind format, with each op as a function whose code is the calling line."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from ndprof.reports.exports import ExportOptions
from ndprof.reports.exports._call_graph import Function, call_graph
from ndprof.reports.exports._stacks import Cost
from ndprof.reports.line_words import notes
from ndprof.summaries.analysis import Analysis
from ndprof.text.terminal import printable
from ndprof.version import __version__

#: The name under which readers look for no source.
_NO_FILE = "???"


def export(analysis: Analysis, options: ExportOptions) -> bytes:
    return "\n".join([*_lines(analysis), ""]).encode()


def _lines(analysis: Analysis) -> Iterator[str]:
    yield "# callgrind format"
    yield "version: 1"
    yield f"creator: ndprof {__version__}"
    yield from (f"desc: Note: {printable(note)}" for note in notes(analysis.data))
    yield "positions: line"
    yield "event: Nanoseconds : Time (ns)"
    yield "event: Ops : Array ops"
    yield "event: Bytes : Array bytes allocated"
    yield "events: Nanoseconds Ops Bytes"
    functions = call_graph(analysis)
    total = Cost()
    for function in functions:
        if function.filename is None:
            total.add(function.total)
    yield f"summary: {_costs(total)}"
    unique = _unique_names(functions)
    files, names = _Names(), _Names()
    for function in functions:
        if function.calls:
            yield from _function_lines(function, files, lambda each: names[unique[each]])
        elif function.stackless != Cost():
            yield f"\nfl={files[_NO_FILE]}\nfn={names[unique[function]]}"
            yield f"0 {_costs(function.stackless)}"


def _function_lines(
    function: Function, files: Mapping[str, str], name: Callable[[Function], str]
) -> Iterator[str]:
    """Yield a Python function's calls, and then the cost of its ops on the same lines."""
    file = function.filename or _NO_FILE
    yield f"\nfl={files[file]}\nfn={name(function)}"
    ops = []
    for (line, callee), cost in function.calls.items():
        costs = f"{line} {_costs(cost)}"
        if callee.filename is None:
            ops.append((callee, costs))
            callee_file, callee_line = file, line
        else:
            yield f"{line} 0"  # or callgrind_annotate would not show the line's calls
            callee_file, callee_line = callee.filename or _NO_FILE, callee.lineno
        yield f"cfi={files[callee_file]}\ncfn={name(callee)}"
        # After `calls=0`, readers take the next line for the caller's own cost.
        yield f"calls={max(cost.ops + cost.calls, 1)} {callee_line}\n{costs}"
    for op, costs in ops:
        yield f"fn={name(op)}\n{costs}"


def _costs(cost: Cost) -> str:
    return f"{cost.ns} {cost.ops} {cost.bytes}"


def _unique_names(functions: Sequence[Function]) -> dict[Function, str]:
    """gprof2dot tells functions apart by name alone, so a shared name gets its place added."""
    uses = Counter(function.name for function in functions)
    return {
        function: function.name
        if function.filename is None or (function.name and uses[function.name] == 1)
        else f"{function.name} ({function.filename}:{function.lineno})"
        for function in functions
    }


class _Names(dict[str, str]):
    """Gives `(1) name` at first and `(1)` from then on, so no name is mistaken for a number."""

    def __missing__(self, name: str) -> str:
        self[name] = f"({len(self) + 1})"
        return f"{self[name]} {name}"
