"""A Python file as its author saved it, and its syntax tree."""

import ast
import io
import re
import tokenize
import warnings
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate

#: Only these end a line of Python. `str.splitlines` would also split at a form feed.
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_LINE_END = re.compile(r"\r\n|\r")

Located = ast.expr | ast.stmt


class SourceFile:
    """Offsets count the characters of `text`, which keeps the file's own line ends."""

    def __init__(self, filename: str, text: str, encoding: str = "utf-8") -> None:
        """Raises `SyntaxError` or `ValueError` for text that is not Python."""
        self.filename = filename
        self.text = text
        self.encoding = encoding
        self.lines: list[str] = _LINE.findall(text)
        self._line_starts = [0, *accumulate(map(len, self.lines))]
        with warnings.catch_warnings(action="ignore"):  # the program has had them already
            self.tree = ast.parse(_LINE_END.sub("\n", text))

    @classmethod
    def from_bytes(cls, filename: str, content: bytes) -> "SourceFile":
        encoding, _ = tokenize.detect_encoding(io.BytesIO(content).readline)
        return cls(filename, content.decode(encoding), encoding)

    @cached_property
    def newline(self) -> str:
        """The line end that most lines have."""
        ends = Counter(line[len(line.rstrip("\r\n")) :] for line in self.lines)
        return max(("\n", "\r\n", "\r"), key=ends.__getitem__)

    @cached_property
    def quote(self) -> str:
        """The quotation mark that most strings have, docstrings aside."""
        marks = Counter(token.string[-1] for token in self._tokens(tokenize.STRING))
        marks['"'] -= self.text.count('"""') // 2
        return "'" if marks["'"] > marks['"'] else '"'

    @cached_property
    def indent_step(self) -> str:
        """What one level of indentation is."""
        return next((token.string for token in self._tokens(tokenize.INDENT)), "    ")

    def comments(self, start: int = 0, end: int | None = None) -> list[tuple[int, str]]:
        """Return the line number and the text of each comment between two offsets."""
        first = bisect_left(self._comments, (start,))
        last = bisect_left(self._comments, (len(self.text) if end is None else end,))
        return [(lineno, text) for _, lineno, text in self._comments[first:last]]

    def start(self, node: Located) -> int:
        return self._offset(node.lineno, node.col_offset)

    def end(self, node: Located) -> int:
        return self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)

    def top_of(self, statement: ast.stmt) -> int:
        """Return where a statement starts, with the comment lines right above it."""
        lineno = statement.lineno
        while lineno > 1 and self.lines[lineno - 2].lstrip().startswith("#"):
            lineno -= 1
        return self.line_start(lineno)

    def line_start(self, lineno: int) -> int:
        return self._line_starts[lineno - 1]

    def lineno_at(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    def text_of(self, node: Located) -> str:
        """Return a node as it is written, with `\\n` for each line end."""
        return self.between(self.start(node), self.end(node))

    def between(self, start: int, end: int) -> str:
        return _LINE_END.sub("\n", self.text[start:end])

    def indent_of(self, statement: ast.stmt) -> str:
        line = self.lines[statement.lineno - 1]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def has_own_lines(self, statement: ast.stmt) -> bool:
        """Whether no other code shares its first or last line, as after a `;` or a `:`."""
        before = self.text[self.line_start(statement.lineno) : self.start(statement)]
        after = self.text[self.end(statement) : self._line_starts[statement.end_lineno or 0]]
        return not before.strip() and after.strip()[:1] in ("", "#")

    def parent(self, node: ast.AST) -> ast.AST | None:
        return self._parents.get(node)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the nodes around this one, from the inside out."""
        while node in self._parents:
            node = self._parents[node]
            yield node

    def is_within(self, node: ast.AST, outer: ast.AST) -> bool:
        return node is outer or outer in self.ancestors(node)

    def statement(self, node: ast.AST) -> ast.stmt:
        """Return the innermost statement that is, or holds, the node."""
        while not isinstance(node, ast.stmt):
            node = self._parents[node]
        return node

    def block(self, statement: ast.stmt) -> list[ast.stmt]:
        """Return the statements that stand in one block with this one."""
        fields = (value for _, value in ast.iter_fields(self._parents[statement]))
        return next(value for value in fields if isinstance(value, list) and statement in value)

    def _offset(self, lineno: int, utf8_column: int) -> int:
        line = self.lines[lineno - 1]
        column = utf8_column if line.isascii() else len(line.encode()[:utf8_column].decode())
        return self.line_start(lineno) + column

    @cached_property
    def children(self) -> dict[ast.AST, list[ast.AST]]:
        """Every node with those right inside it, in the order of `ast.walk`."""
        children: dict[ast.AST, list[ast.AST]] = {}
        nodes: list[ast.AST] = [self.tree]
        for node in nodes:
            children[node] = inner = list(ast.iter_child_nodes(node))
            nodes.extend(inner)
        return children

    @cached_property
    def _parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node, inner in self.children.items() for child in inner}

    @cached_property
    def _comments(self) -> list[tuple[int, int, str]]:
        return [
            (self.line_start(token.start[0]) + token.start[1], token.start[0], token.string)
            for token in self._tokens(tokenize.COMMENT)
        ]

    def _tokens(self, kind: int) -> Iterator[tokenize.TokenInfo]:
        return (token for token in self._all_tokens if token.type == kind)

    @cached_property
    def _all_tokens(self) -> list[tokenize.TokenInfo]:
        return list(tokenize.generate_tokens(io.StringIO(self.text, newline=None).readline))
