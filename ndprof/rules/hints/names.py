"""How a hint refers to the program's arrays, ops and lines: by the user's own text."""

import ast
from collections.abc import Iterable, Iterator

from ndprof.graph.flow import Node
from ndprof.model.calls import Argument, Array, Items
from ndprof.model.stacks import Frame
from ndprof.source.module import Module, Project
from ndprof.source.operands import Path
from ndprof.text.terminal import printable
from ndprof.text.wording import describe_argument

_LONGEST_QUOTE = 40


class Names:
    """Where there is no source, an operand is known by its form and an op by its name."""

    def __init__(self, project: Project) -> None:
        self._project = project

    def syntax(self, frame: Frame | None) -> tuple[Module, ast.expr | ast.stmt] | None:
        """Return the node of the user's code at which a frame stands."""
        module = self._project.module(frame.filename) if frame and not frame.library else None
        node = module.seen.node_at(frame) if module and frame else None
        return (module, node) if module and node else None

    def argument_syntax(self, node: Node, path: Path) -> tuple[Module, ast.expr] | None:
        """Return the expression that gave an op one of its arguments."""
        if found := self.syntax(node.flow.context.site(node.index)):
            module, at = found
            if expression := module.seen.expression_of(at, node.index, path):
                return module, expression
        return None

    def label(self, node: Node, array_position: int) -> str:
        """Return the text of one of an op's `Call.arrays`, or "" if it has none to quote."""
        found = self.argument_syntax(node, list(_array_paths(node.call.arguments))[array_position])
        return _quotable(*found) if found else ""

    def array(self, node: Node, array_position: int = 0) -> str:
        """Return "`a`", or "the float64[8,8] F operand of `add`"."""
        return self._named(node, self.label(node, array_position), node.call.arrays[array_position])

    def arrays(self, node: Node, array_positions: Iterable[int]) -> str:
        return listed(self.array(node, position) for position in array_positions)

    def argument(self, node: Node, *path: int) -> str:
        """Return the same for an argument, or for an item of one."""
        form = node.call.arguments[path[0]]
        for position in path[1:]:
            form = form.items[position] if isinstance(form, Items) else form
        found = self.argument_syntax(node, path)
        return self._named(node, _quotable(*found) if found else "", form)

    def _named(self, node: Node, label: str, form: Argument) -> str:
        return (
            f"`{label}`" if label else f"the {describe_argument(form)} operand of {self.op(node)}"
        )

    def op(self, node: Node) -> str:
        """Return an op's expression in backticks, or else its name."""
        found = self.syntax(node.flow.context.site(node.index))
        return f"`{(found and _quotable(*found)) or node.name}`"

    def place(self, node: Node) -> str:
        return self.line(node.flow.context.site(node.index))

    def line(self, frame: Frame | None) -> str:
        """Return `solver.py:41`."""
        return self._project.context.sources.location(frame, column=False, short=True)


def listed(words: Iterable[str]) -> str:
    """Return "a, b and c", with each once."""
    *others, last = dict.fromkeys(words)
    return f"{', '.join(others)} and {last}" if others else last


def capitalised(words: str) -> str:
    return words[:1].upper() + words[1:]


def _array_paths(arguments: Iterable[Argument], outer: Path = ()) -> Iterator[Path]:
    for position, argument in enumerate(arguments):
        if isinstance(argument, Array):
            yield (*outer, position)
        elif isinstance(argument, Items):
            yield from _array_paths(argument.items, (*outer, position))


def _quotable(module: Module, node: ast.expr | ast.stmt) -> str:
    """A string may be data, and advice stays in a profile that is saved without its source."""
    values = (getattr(part, "value", None) for part in ast.walk(node))
    text = module.file.text_of(node)
    if any(isinstance(value, str | bytes) for value in values) or "\n" in text:
        return ""
    return printable(text) if len(text) <= _LONGEST_QUOTE else ""
