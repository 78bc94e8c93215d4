"""Reads nested products, sums, traces and transposes as one contraction."""

import ast
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ndprof.rules.expressions.spelling import axes_of
from ndprof.rules.patterns import Operation, literal, operation, ran_plainly
from ndprof.source.module import Module
from ndprof.source.operands import index_items
from ndprof.source.temporaries import sole_assignment

#: An index of the contraction. None stands for an axis of length 1, as `[:, None]` adds.
Label = int | None
#: A factor, by its position, and one of its axes.
Place = tuple[int, int]

ELEMENTWISE = frozenset({"multiply", "power", "square"})
PRODUCTS = ELEMENTWISE | {
    *("dot", "einsum", "inner", "matmul", "multiply.outer", "outer", "tensordot")
}
#: The parameters of each op after its operands, with their defaults.
_SETTINGS: dict[str, dict[str, object]] = {
    "sum": {"axis": None, "keepdims": False},
    "mean": {"axis": None, "keepdims": False},
    "trace": {"offset": 0, "axis1": 0, "axis2": 1},
    "diagonal": {"offset": 0, "axis1": 0, "axis2": 1},
    "diag": {"k": 0},
    "swapaxes": {"axis1": None, "axis2": None},
    "transpose": {"axes": None},
    "tensordot": {"axes": 2},
    "einsum": {"optimize": False},
}


class UnreadableError(Exception):
    """The expression is no contraction that one `einsum` could do."""


class Factor(NamedTuple):
    node: ast.expr
    labels: tuple[int, ...]


class Reader:
    """Follows an expression through the ops that keep its dtype. What is left are its factors."""

    def __init__(self, module: Module, root: ast.expr, depth: int) -> None:
        """`depth` is how many products deep to go."""
        self.module = module
        self.ops: list[ast.expr] = []
        self.absorbed: list[ast.Assign] = []
        #: Groups of axes that the old code takes at any lengths, and `einsum` at equal ones only.
        self.alike: list[list[Place]] = []
        #: The axes by whose lengths a mean divides.
        self.divisors: list[Place] = []
        #: The axes that `sum` or `mean` ran along, by label.
        self.summed: list[list[Place]] = []
        found = module.seen.type(root)
        self.dtype = found.dtype if found else ""
        self._root = root
        self._depth = depth
        self._factors: list[Factor] = []
        self._labels = itertools.count()
        self._merged: dict[int, int] = {}

    @property
    def factors(self) -> list[Factor]:
        return [Factor(node, tuple(map(self.label, labels))) for node, labels in self._factors]

    def label(self, label: int) -> int:
        """Return the one label for all that have been found to be the same index."""
        return self.label(self._merged[label]) if label in self._merged else label

    def read(self, node: ast.expr, depth: int) -> list[Label]:
        """Return the labels of a value's axes. `depth` is what is left of the reader's."""
        value, assignment = node, None
        if isinstance(node, ast.Name):
            assignment = sole_assignment(self.module, node, self._root)
            value = assignment.value if assignment else node
        opened = self._open(value, depth)
        if opened is None:
            return self._factor(node)
        self.ops.insert(0, value)
        self.absorbed += [assignment] if assignment else []
        return opened

    def _factor(self, node: ast.expr) -> list[Label]:
        if not self._rank(node):
            raise UnreadableError
        labels = tuple(itertools.islice(self._labels, self._rank(node)))
        self._factors.append(Factor(node, labels))
        return list(labels)

    def _rank(self, node: ast.expr) -> int:
        found = self.module.seen.type(node)
        return found.ndim if found and found.is_array and found.kind in "biufc" else 0

    def _open(self, node: ast.expr, depth: int) -> list[Label] | None:
        """Return None, having changed nothing, for an op that is not followed."""
        result = self.module.seen.type(node)
        if not (result and result.dtype == self.dtype and ran_plainly(self.module, node)):
            return None
        if isinstance(node, ast.Subscript):
            return self._expanded(node, depth)
        found = operation(self.module, node)
        if found is None or (found.name in PRODUCTS and not depth):
            return None
        operands, settings = _parts(found)
        if settings is None or not operands or not all(map(self._rank, operands)):
            return None
        if found.name in PRODUCTS:
            return self._product(found, operands, settings, depth - 1)
        return self._along_axes(found.name, operands[0], settings, depth)

    def _expanded(self, node: ast.Subscript, depth: int) -> list[Label] | None:
        """Follow an index that only adds axes."""
        parts = index_items(node.slice)
        texts = [
            "None" if self.module.scopes.qualified(part) == "numpy.newaxis" else ast.unparse(part)
            for part in parts
        ]
        if not set(texts) <= {":", "...", "None"} or not self._rank(node.value):
            return None
        texts += [] if "..." in texts else ["..."]
        dots = texts.index("...")
        texts[dots : dots + 1] = [":"] * (self._rank(node.value) - texts.count(":"))
        labels = iter(self.read(node.value, depth))
        return [next(labels) if text == ":" else None for text in texts]

    def _product(
        self,
        found: Operation,
        operands: Sequence[ast.expr],
        settings: dict[str, object],
        depth: int,
    ) -> list[Label] | None:
        name, ranks = found.name, list(map(self._rank, operands))
        if name in ("power", "square"):
            if name == "power" and literal(found.positional[1]) != 2:
                return None
            labels = self._factor(operands[0])
            self._factors.append(self._factors[-1])
            return labels
        if name == "einsum":
            subscripts = _einsum_subscripts(literal(found.positional[0]), ranks)
        else:
            subscripts = _subscripts(name, ranks[0], ranks[1], settings.get("axes"))
        if subscripts is None:
            return None
        inputs, output = subscripts
        meanings: dict[object, Label] = {}
        for operand, letters in zip(operands, inputs, strict=True):
            for letter, label in zip(letters, self.read(operand, depth), strict=True):
                meanings[letter] = self._merge(meanings.get(letter), label)
        return [meanings[letter] for letter in output]

    def _along_axes(
        self, name: str, operand: ast.expr, settings: dict[str, object], depth: int
    ) -> list[Label] | None:
        rank = self._rank(operand)
        pair = axes_of((settings.get("axis1", 0), settings.get("axis2", 1)), rank)
        # A factor that is a sum is best summed first, as it is written.
        is_total = name in ("sum", "mean") and depth == self._depth
        if is_total and (axes := axes_of(settings["axis"], rank)):
            labels = self.read(operand, depth)
            groups = [self._places([labels[axis]]) for axis in axes if labels[axis] is not None]
            self.summed += groups
            if name == "mean":
                self.alike += groups
                self.divisors += [group[0] for group in groups]
            kept = (axis for axis in range(rank) if axis not in axes or settings["keepdims"])
            return [None if axis in axes else labels[axis] for axis in kept]
        if name in ("trace", "diagonal", "diag") and pair:
            if settings.get("offset") or settings.get("k"):
                return None
            labels = self.read(operand, depth)
            first, second = (labels[axis] for axis in pair)
            if first is None or second is None:
                raise UnreadableError
            self.alike.append(self._places([first, second]))
            rest = [label for axis, label in enumerate(labels) if axis not in pair]
            diagonal = self._merge(first, second)
            return rest if name == "trace" else [*rest, diagonal]
        order: Sequence[int] = ()
        if name == "swapaxes" and pair:
            order = [{pair[0]: pair[1], pair[1]: pair[0]}.get(axis, axis) for axis in range(rank)]
        elif name == "transpose":
            given = settings["axes"]
            order = range(rank)[::-1] if given is None else axes_of(given, rank)
        if len(order) != rank:
            return None
        labels = self.read(operand, depth)
        return [labels[axis] for axis in order]

    def _merge(self, first: Label, second: Label) -> Label:
        if first is None or second is None:
            return second if first is None else first
        if self.label(first) != self.label(second):
            self._merged[self.label(second)] = self.label(first)
        return first

    def _places(self, labels: Iterable[Label]) -> list[Place]:
        wanted = {self.label(label) for label in labels if label is not None}
        return [
            (position, axis)
            for position, factor in enumerate(self.factors)
            for axis, label in enumerate(factor.labels)
            if label in wanted
        ]


def _parts(found: Operation) -> tuple[Sequence[ast.expr], dict[str, object] | None]:
    """Return an op's operands and its settings, or None for those if they are not all literals."""
    name, positional = found.name, found.positional
    count = 2 if name in PRODUCTS - {"square"} else 1
    operands = {"einsum": positional[1:], "power": positional[:1]}.get(name, positional[:count])
    extra = [] if name == "einsum" else list(map(literal, positional[count:]))
    extra = [tuple(extra)] if name == "transpose" and extra[1:] else extra
    defaults = _SETTINGS.get(name, {})
    names = ["axis", "dtype"] if name in ("sum", "mean") else defaults
    given = dict(zip(names, extra, strict=False))
    given |= {key: literal(value) for key, value in found.keywords.items()}
    is_known = len(positional) >= count and len(extra) <= len(names) and {*given} <= {*defaults}
    is_literal = not any(value is NotImplemented for value in given.values())
    return operands, defaults | given if is_known and is_literal else None


Subscripts = tuple[Sequence[Sequence[object]], Sequence[object]]


def _subscripts(name: str, left: int, right: int, axes: object) -> Subscripts | None:
    """Return the subscripts of a product of two arrays of some ranks. Stacks count from the end."""
    if name == "multiply":
        return [range(-left, 0), range(-right, 0)], range(-max(left, right), 0)
    if name == "matmul":
        rows, columns = ["row"][: left - 1], ["column"][: right - 1]
        first, second = [*range(2 - left, 0), *rows, "k"], [*range(2 - right, 0), "k", *columns]
        return [first, second], [*range(2 - max(left, right), 0), *rows, *columns]
    if name == "outer" and left + right > 2:
        return None
    axes = {"dot": (-1, max(right - 2, 0)), "inner": (-1, -1), "tensordot": axes}.get(name, 0)
    if isinstance(axes, int):
        axes = (tuple(range(left - axes, left)), tuple(range(axes)))
    if not isinstance(axes, tuple | list):
        return None
    own, other = (
        axes_of(tuple(side) if isinstance(side, list) else side, rank)
        for side, rank in zip(axes, (left, right), strict=True)
    )
    partners = dict(zip(other, own, strict=True))
    after = [partners.get(axis, left + axis) for axis in range(right)]
    return [range(left), after], [label for label in (*range(left), *after) if label not in own]


def _einsum_subscripts(text: object, ranks: Sequence[int]) -> Subscripts | None:
    if not isinstance(text, str):
        return None
    before, arrow, output = text.replace(" ", "").replace("...", "*").partition("->")
    if not arrow:
        once = sorted(letter for letter in before if letter.isalpha() and before.count(letter) == 1)
        output = "*" + "".join(once)

    def spelled(letters: str, dots: int) -> list[object]:
        return [each for c in letters for each in (range(-dots, 0) if c == "*" else [c])]

    terms = before.split(",")
    dots = [rank - len(term.replace("*", "")) for term, rank in zip(terms, ranks, strict=True)]
    return list(map(spelled, terms, dots)), spelled(output, max(dots))
