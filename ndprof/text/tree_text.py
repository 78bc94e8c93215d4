"""Draws a call-site tree as text."""

from collections.abc import Iterator
from typing import NamedTuple

from ndprof.aggregators.stack_tree import Node
from ndprof.model.stacks import Frame
from ndprof.text.sources import Sources
from ndprof.text.terminal import clip, columns, printable, wrap
from ndprof.text.wording import counted, duration

#: A frame, or at a leaf the description of a call.
TreeKey = Frame | str

#: Of a run of the user's frames that never branches, this many are kept at each end.
_RUN_ENDS = 2
#: With a limit, an expression lists one form of call for this many branches allowed.
_BRANCHES_PER_FORM = 4
#: The name of a function is dropped to leave this many columns for the expression.
_EXPRESSION_COLUMNS = 36


class _Line(NamedTuple):
    #: None for a line that has the figures of the line above.
    node: Node[TreeKey] | None
    guides: str
    subject: TreeKey
    #: How many frames between the line's parent and the line are not shown.
    folded: int = 0


def draw_tree(
    root: Node[TreeKey], sources: Sources, width: int, limit: int | None, fold: bool, left_out: int
) -> list[str]:
    """Return the lines, largest first. `left_out` branches are in the figures but have no leaf."""
    forms = None if limit is None else max(limit // _BRANCHES_PER_FORM, 1)
    lines = list(_lines(root, forms, fold))
    if left_out:
        branches = counted(left_out, "smaller branch", "smaller branches")
        lines.append(_Line(_without_leaves(root), "", f"(not drawn: {branches})"))
    figures = [
        (duration(node.time_ns, node.sampled), f"{node.count:,}x") if node else ("", "")
        for node, *_ in lines
    ]
    time_width = max((len(time) for time, _ in figures), default=0)
    count_width = max((len(count) for _, count in figures), default=0)
    room = width - time_width - count_width - 4
    drawn = []
    for (time, count), line in zip(figures, lines, strict=True):
        guides = line.guides
        if len(guides) > room // 3:
            guides = guides[: max(room // 3 - 2, 0)] + guides[-2:]
        first, *rest = _label(line, sources, room - len(guides))
        drawn.append(clip(f"{time:>{time_width}}  {count:>{count_width}}  {guides}{first}", width))
        below = " " * (width - room) + guides.replace("|-", "| ").replace("`-", "  ")
        drawn += [clip(f"{below}  {text}", width) for text in rest]
    return drawn


def _lines(root: Node[TreeKey], forms: int | None, fold: bool) -> Iterator[_Line]:
    # Each entry is a finished line, or a node to expand and the guides above its children.
    pending: list[_Line | tuple[Node[TreeKey], str]] = [(root, "")]
    while pending:
        entry = pending.pop()
        if isinstance(entry, _Line):
            yield entry
            continue
        parent, indent = entry
        children = _children(parent, forms)
        entries: list[_Line | tuple[Node[TreeKey], str]] = []
        for position, (key, node) in enumerate(children, 1):
            last = position == len(children)
            guides, below = indent + ("`-" if last else "|-"), indent + ("  " if last else "| ")
            if parent is root:
                guides = below = ""
            if isinstance(key, Frame):
                run = _unbranched_run(key, node)
                for frame, at, folded in _fold(run) if fold else [(*step, 0) for step in run]:
                    entries.append(_Line(at, guides, frame, folded))
                    guides, below = below + "`-", below + "  "
                entries.append((run[-1][1], below[:-2]))
            elif node.count == parent.count and parent is not root:
                entries.append(_Line(None, below, key))
            else:
                entries.append(_Line(node, guides, key))
        pending += reversed(entries)


def _children(parent: Node[TreeKey], forms: int | None) -> list[tuple[TreeKey, Node[TreeKey]]]:
    """Return the children, with the leaves beyond the first `forms` merged into one."""
    children = parent.largest_first()
    leaves = [(key, node) for key, node in children if isinstance(key, str)]
    if forms is None or len(leaves) <= forms + 1:
        return children
    rest = dict(leaves[forms:])
    merged: Node[TreeKey] = Node()
    for node in rest.values():
        _take_own(merged, node)
    kept = [(key, node) for key, node in children if key not in rest]
    return [*kept, (f"(in {len(rest):,} other forms of call)", merged)]


def _without_leaves(root: Node[TreeKey]) -> Node[TreeKey]:
    """Return the total of the events that end at a frame, and not at a described call."""
    total: Node[TreeKey] = Node()
    pending = [root]
    while pending:
        node = pending.pop()
        _take_own(total, node)
        pending += [child for key, child in node.children.items() if isinstance(key, Frame)]
    return total


def _take_own(total: Node[TreeKey], node: Node[TreeKey]) -> None:
    total.count += node.own_count
    total.time_ns += node.own_ns
    total.sampled |= node.sampled and node.own_count > 0


def _unbranched_run(frame: Frame, node: Node[TreeKey]) -> list[tuple[Frame, Node[TreeKey]]]:
    run = [(frame, node)]
    while len(node.children) == 1:
        ((key, node),) = node.children.items()
        if not isinstance(key, Frame):
            break
        run.append((key, node))
    return run


def _fold(run: list[tuple[Frame, Node[TreeKey]]]) -> Iterator[tuple[Frame, Node[TreeKey], int]]:
    """Yield the user's frames and the last one, each with the number skipped before it."""
    kept = [i for i, (frame, _) in enumerate(run) if not frame.library or i == len(run) - 1]
    if len(kept) > 2 * _RUN_ENDS + 1:
        del kept[_RUN_ENDS:-_RUN_ENDS]
    for previous, position in zip([-1, *kept], kept, strict=False):
        yield *run[position], position - previous - 1


def _label(line: _Line, sources: Sources, room: int) -> list[str]:
    if isinstance(line.subject, str):
        text = printable(line.subject)
        return [text] if columns(text) <= room else wrap(text, room - 2)
    expression = sources.expression(line.subject)
    folded = f"[+{line.folded:,}] " if line.folded else ""
    place = folded + sources.place(line.subject, short=True)
    # Unless frames are folded, the expression on the line above already names the function.
    wanted = _EXPRESSION_COLUMNS // (3 if line.folded else 1)
    if columns(place) + 2 + min(columns(expression), wanted) > room:
        place = folded + sources.location(line.subject, short=True)
    return [f"{place}  {expression}".rstrip()]
