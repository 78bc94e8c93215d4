"""Makes a profile that was recorded in IPython read as the user sees it: cells, and no shell."""

import linecache
import os
import sys
from collections import Counter
from typing import Any

from msgspec.structs import replace

from ndprof.capture.sources import Evidence
from ndprof.model.data import ProfileData
from ndprof.model.record import NOWHERE
from ndprof.model.stacks import StackNode

#: How a cell calls the magic for code with a top-level `await`.
AWAITED_MAGIC = "await get_ipython().magics_manager.registry['ProfilerMagics'].awaited"
#: The number of the cell that each of the magic's own files came from.
magic_numbers: dict[str, int] = {}

Evidences = tuple[Evidence, ...]


def as_cells(data: ProfileData, evidence: Evidences) -> tuple[ProfileData, Evidences]:
    """Start each stack at the code that the shell ran, and call a cell's file `In[3]`."""
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython and hasattr(ipython, "get_ipython") else None
    if ipython is None or shell is None:
        return data, evidence
    return _with_cell_names(_without_shell(data, ipython.__path__[0] + os.sep), evidence, shell)


def _without_shell(data: ProfileData, package: str) -> ProfileData:
    """Cut off the shell, the kernel around it and the cell that called a magic."""
    runner = os.path.join(package, "core", "interactiveshell.py")  # noqa: PTH118
    wrappers = getattr(sys.modules.get("decorator"), "__file__", None)  # of IPython 7's magics
    own_files = (package, wrappers or package)
    callers = {
        index
        for index, frame in enumerate(data.frames)
        if not frame.library and AWAITED_MAGIC in linecache.getline(frame.filename, frame.lineno)
    }
    parents, is_shell = [], [False] * len(data.stacks) + [True]  # the last is that of `NOWHERE`
    for index, node in enumerate(data.stacks):
        filename, is_caller = data.frames[node.frame].filename, node.frame in callers
        at_start = is_shell[node.parent] or filename == runner or is_caller
        is_shell[index] = is_caller or (at_start and filename.startswith(own_files))
        parents.append(NOWHERE if at_start else node.parent)

    calls = tuple(call for call in data.library_calls if not call.name.startswith("IPython."))
    used = {NOWHERE}
    for stack in (it.stack for table in (data.rows, data.lines, calls) for it in table):
        while stack not in used:
            used.add(stack)
            stack = parents[stack]
    stacks = {old: new for new, old in enumerate(sorted(used), NOWHERE)}
    frames: dict[int, int] = {}
    nodes = tuple(
        StackNode(stacks[parents[old]], frames.setdefault(data.stacks[old].frame, len(frames)))
        for old in stacks
        if old != NOWHERE
    )

    def renumbered(records: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(replace(record, stack=stacks[record.stack]) for record in records)

    return replace(
        data,
        frames=tuple(data.frames[old] for old in frames),
        stacks=nodes,
        rows=renumbered(data.rows),
        lines=renumbered(data.lines),
        library_calls=renumbered(calls),
    )


def _with_cell_names(
    data: ProfileData, evidence: Evidences, shell: Any
) -> tuple[ProfileData, Evidences]:
    files = {frame.filename for frame in data.frames}
    cells = [item for item in evidence if item.text and item.filename in files]
    names, uses = {}, Counter[str]()
    # The statement of a line magic has its cell's number too. The cell keeps the plain name.
    for source in sorted(cells, key=lambda cell: -(cell.text or "").count("\n")):
        if name := _cell_name(source.filename, shell):
            uses[name] += 1
            names[source.filename] = name if uses[name] == 1 else f"{name}.{uses[name]}"

    def renamed(items: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(replace(it, filename=names.get(it.filename, it.filename)) for it in items)

    return replace(data, frames=renamed(data.frames)), renamed(evidence)


def _cell_name(filename: str, shell: Any) -> str:
    if hasattr(shell.compile, "format_code_name"):
        label = shell.compile.format_code_name(filename)
        return label[1] if label else ""
    # IPython 7 keeps no table of its cells' files, but its history has their text.
    if filename in magic_numbers:
        return f"In[{magic_numbers[filename]}]"
    if filename not in getattr(linecache, "_ipython_cache", ()):
        return ""
    text = "".join(linecache.getlines(filename)).strip()
    history = shell.history_manager.input_hist_parsed
    numbers = [number for number, cell in enumerate(history) if cell.strip() == text]
    return f"In[{numbers[-1]}]" if numbers else ""
