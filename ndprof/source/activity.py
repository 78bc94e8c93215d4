"""Which ops and library calls each node of a syntax tree made, how often and for how long."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from ndprof.graph.context import Context
from ndprof.model.calls import Call, Family
from ndprof.model.lines import LibraryCall
from ndprof.model.stacks import Frame
from ndprof.source.file import SourceFile
from ndprof.source.places import FilePlaces, Span
from ndprof.source.scopes import Function, Scopes

BRANCHES = (ast.If, ast.IfExp, ast.BoolOp, ast.Try, ast.TryStar, ast.Match, ast.comprehension)
JUMPS = (ast.Break, ast.Continue, ast.Return, ast.Raise)


class Activity:
    """Rows are given by their index in `data.rows`, and are the program's own ops."""

    def __init__(self, file: SourceFile, scopes: Scopes, places: FilePlaces) -> None:
        self._file = file
        self._scopes = scopes
        self._places = places
        self.context: Context = places.context

    def node_at(self, frame: Frame) -> ast.expr | ast.stmt | None:
        """Return the node at which a frame of this file stands."""
        return self._nodes.get((frame.lineno, frame.colno, frame.end_lineno, frame.end_colno))

    def rows(self, node: ast.AST) -> Sequence[int]:
        """Return the ops that this very node made, without the steps of an iteration."""
        return [row for row in self._rows.get(node, ()) if not self.is_step(row)]

    def calls(self, node: ast.AST) -> list[Call]:
        return list(map(self.context.call, self.rows(node)))

    def iterations(self, node: ast.AST) -> list[int]:
        """Return the steps through arrays that a `for`, a comprehension or a call has made."""
        # Newer Pythons place a step at the iterable, and older ones at the whole loop.
        headers = [node] if isinstance(node, ast.For) else getattr(node, "generators", [])
        places = [node, *(header.iter for header in headers)]
        return [row for place in places for row in self._rows.get(place, ()) if self.is_step(row)]

    def is_step(self, row: int) -> bool:
        """Whether a row is the steps of an iteration."""
        return self.context.call(row).op.target.endswith(".__iter__")

    def library_calls(self, node: ast.AST) -> Sequence[LibraryCall]:
        return self._library_calls.get(node, ())

    def rows_in(self, *nodes: ast.AST) -> list[int]:
        """Return the ops made while the nodes ran, those of the functions that they call too."""
        return self._places.rows_under(self._spans_in(nodes))

    def rows_from(self, node: ast.AST) -> list[int]:
        """Return the ops of this very node and of what it calls, without those of its operands."""
        return self._places.rows_under(self._spans.get(node, []))

    def stacks_from(self, node: ast.AST) -> set[int]:
        """Return the stacks of the same."""
        return self._places.stacks_under(self._spans.get(node, []))

    def stacks_in(self, *nodes: ast.AST) -> set[int]:
        """Return the stacks on which anything was recorded while the nodes ran."""
        return self._places.stacks_under(self._spans_in(nodes))

    def own_nanoseconds(self, node: ast.AST) -> int:
        """Return about how long those took."""
        return self._places.nanoseconds_under(self._spans.get(node, []))

    def nanoseconds(self, *nodes: ast.AST) -> int:
        """Return about how long the nodes ran, with all that they called."""
        return self._places.nanoseconds_under(self._spans_in(nodes))

    def count(self, node: ast.AST) -> int:
        """Return how often an op or a library call ran. `a[i] += x` reads and writes `a[i]`."""
        ops = sum(self.context.data.rows[row].count for row in self.rows(node))
        return ops or sum(call.calls for call in self.library_calls(node))

    @cached_property
    def active(self) -> Sequence[ast.AST]:
        """The nodes in which anything was recorded, each before those inside it."""
        return [node for node in self._file.children if node in self._active]

    def is_active(self, node: ast.AST) -> bool:
        return node in self._active

    def ran(self, node: ast.AST) -> bool:
        """Whether a node surely ran. If it did and has no rows, it was given no array."""
        while node not in self._active:
            parent = self._file.parent(node)
            if isinstance(node, ast.stmt):
                block = self._file.block(node)
                position = block.index(node)
                if any(later in self._active for later in block[position:]):
                    return True
                for earlier in reversed(block[:position]):
                    if any(isinstance(inner, JUMPS) for inner in ast.walk(earlier)):
                        break
                    if earlier in self._active and not isinstance(earlier, Function | ast.ClassDef):
                        return True
                return False
            if parent is None or self._may_skip(parent, node):
                return False
            node = parent
        return True

    def _may_skip(self, parent: ast.AST, child: ast.AST) -> bool:
        """A choice always evaluates what it chooses by, and a comprehension its first iterable."""
        match parent:
            case ast.If(first) | ast.IfExp(first) | ast.Match(first) | ast.BoolOp(_, [first, *_]):
                return child is not first
            case ast.comprehension(iter=items):
                outermost, *_ = getattr(self._file.parent(parent), "generators", [None])
                return child is not items or parent is not outermost
        return isinstance(parent, (*BRANCHES, ast.Lambda))

    def _is_made_by(self, node: ast.AST, call: Call) -> bool:
        """Compiled code that a node calls makes ops at the node's own place."""
        if not isinstance(node, ast.Call) or call.op.target.endswith(".__iter__"):
            return True
        name = self._scopes.qualified(node.func)
        if name is not None:
            is_special = name.startswith("scipy.") and name.endswith(f".{call.op.name}")
            return name.startswith("numpy.") or name == "builtins.abs" or is_special
        if isinstance(node.func, ast.Attribute) and call.op.target.endswith(f".{node.func.attr}"):
            return True
        return call.op.family in (Family.COMPOSITE, Family.FORTRAN)

    def _spans_in(self, nodes: Sequence[ast.AST]) -> list[Span]:
        inside = (inner for node in nodes for inner in self._walk_active(node))
        return [span for node in inside for span in self._spans.get(node, ())]

    def _walk_active(self, node: ast.AST) -> Iterator[ast.AST]:
        pending = [node]
        while pending:
            if (node := pending.pop()) in self._active:
                yield node
                pending += self._file.children[node]

    @cached_property
    def _active(self) -> set[ast.AST]:
        active: set[ast.AST | None] = {None}
        for node in self._spans:
            each: ast.AST | None = node
            while each not in active:
                active.add(each)
                each = each and self._file.parent(each)
        return set(filter(None, active))

    @cached_property
    def _spans(self) -> dict[ast.AST, list[Span]]:
        """The recorded places of each node."""
        spans: defaultdict[ast.AST, list[Span]] = defaultdict(list)
        for span in self._places.spans:
            if span in self._nodes:
                spans[self._nodes[span]].append(span)
        return spans

    @cached_property
    def _nodes(self) -> dict[Span, ast.expr | ast.stmt]:
        """The innermost of the nodes with one span has it."""
        located = (n for n in self._file.children if isinstance(n, ast.expr | ast.stmt))
        return {span: node for node in located for span in _places_of(node)}

    @cached_property
    def _rows(self) -> dict[ast.AST, list[int]]:
        return {
            node: [
                row
                for span in spans
                for row in self._places.rows_at(span)
                if self._is_made_by(node, self.context.call(row))
            ]
            for node, spans in self._spans.items()
        }

    @cached_property
    def _library_calls(self) -> dict[ast.AST, list[LibraryCall]]:
        return {
            node: [call for span in spans for call in self._places.library_calls_at(span)]
            for node, spans in self._spans.items()
        }


def _places_of(node: ast.expr | ast.stmt) -> Iterator[Span]:
    """Yield the spans that the interpreter may give the instructions of a node."""
    end = node.end_lineno or 0, node.end_col_offset or 0
    yield node.lineno, node.col_offset, *end
    # An attribute or a method on a later line than its object is placed at its own name.
    name = node.func if isinstance(node, ast.Call) else node
    if isinstance(name, ast.Attribute) and name.end_lineno and name.end_lineno != node.lineno:
        yield name.end_lineno, (name.end_col_offset or 0) - len(name.attr), *end
