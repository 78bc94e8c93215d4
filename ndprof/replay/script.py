"""Recorded ops, written out as Python source over named operands.

Operands are `_0`, `_1`... and results `_t0`, `_t1`... The last line is the value to compare.
"""

import itertools
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence

from ndprof.graph.flow import Node
from ndprof.model.calls import Argument, Array, Effect, Family, Items, Slice, Value, arrays_in
from ndprof.ops.forms import as_array, axis_order, scalar_dtype, span
from ndprof.ops.selection import axes_used, is_mask
from ndprof.replay.allowed import is_allowed
from ndprof.replay.contents import contents_of, key_parts
from ndprof.replay.trial import Operand, Trial
from ndprof.text.wording import dtype_name

_VARIABLE = re.compile(r"(?<![\w.])_t?\d+\b")
_CLASSES = re.compile(r"bool|int|float|complex|object|numpy\.(bool_?|[a-z]+\d+|intp)")
_CONSTANTS = {"NoneType": "None", "ellipsis": "..."}
#: Settings that are lengths, and so must shrink when the operands do.
_LENGTHS = frozenset({"shape", "newshape", "minlength", "kth", "reps", "repeats", "N", "M", "n"})
_PLAIN_SUBCLASSES = ("", "numpy.memmap", "memmap")


class Script:
    """Some ops, in the order in which they ran, each taking the results of those before it."""

    def __init__(self, *nodes: Node) -> None:
        self.nodes = nodes
        self.operands: dict[str, Operand] = {}
        #: A subclass, such as a masked array, gives ops another meaning.
        self.replayable = all(
            is_allowed(node.call.op)
            and all(node.call.names[len(node.call.names) - node.call.keywords :])
            and all(array.subclass in _PLAIN_SUBCLASSES for array in node.call.arrays)
            for node in nodes
        )
        self._arguments: dict[Node, list[str]] = {}
        self._arrays: dict[Node, list[str]] = {}
        self._sources: dict[tuple[Node, tuple[int, ...]], str] = {}
        self._results: dict[Node, str] = {}
        self._known: dict[Hashable, str] = {}
        for node in nodes:
            self._add(node)

    @property
    def code(self) -> str:
        return self.rewritten({})

    def trial(self) -> Trial:
        """Return the script as something to replay, as yet with no variants."""
        nodes = self.nodes
        made = [n for n in nodes if n.call.effect is Effect.COMPUTE and n.call.destination is None]
        return Trial(
            self.code,
            self.operands,
            (),
            call_ns=sum(node.call_ns for node in nodes),
            allocated=self._held_bytes(),
            results=[node.result for node in made if node.result],
            calls=nodes[0].count,
        )

    def _held_bytes(self) -> int:
        """Return the most that the ops allocate at once, if each result is freed after use."""
        nodes = self.nodes
        last_use = {name: i for i, node in enumerate(nodes) for name in self._arrays[node]}
        return max(
            node.allocated
            + sum(
                earlier.result.nbytes
                for earlier in nodes[:step]
                if earlier.result and last_use.get(self._results[earlier], 0) >= step
            )
            for step, node in enumerate(nodes)
        )

    def arguments(self, node: Node | None = None) -> Sequence[str]:
        """Return the source of each argument of an op, by default of the first."""
        return self._arguments[node or self.nodes[0]]

    def arrays(self, node: Node | None = None) -> Sequence[str]:
        """Return the variable of each of an op's `Call.arrays`."""
        return self._arrays[node or self.nodes[0]]

    def operand(self, path: tuple[int, ...]) -> str:
        """Return the source of an argument of the first op, or of an item in one."""
        return self._sources[self.nodes[0], path]

    def result(self, node: Node) -> str:
        return self._results[node]

    def expression(
        self, node: Node, replaced: Mapping[int, str] | None = None, **settings: str | None
    ) -> str:
        """Return an op's call with some arguments replaced, and keywords set (None drops one)."""
        call = node.call
        words = [(replaced or {}).get(i, word) for i, word in enumerate(self._arguments[node])]
        if call.op.family is Family.INDEX:
            key = words[1][1:-1] if words[1].startswith("(") and "," in words[1] else words[1]
            return " = ".join([f"{words[0]}[{key}]", *words[2:]])
        if call.op.family is Family.ATTRIBUTE:
            return f"{words[0]}.{call.op.target.rpartition('.')[2]}"
        first_keyword = len(words) - call.keywords
        passed = []
        for position, (word, name) in enumerate(itertools.zip_longest(words, call.names)):
            if name in settings:
                first_keyword = min(first_keyword, position)
            else:
                passed.append(f"{name}={word}" if position >= first_keyword else word)
        passed += [f"{name}={word}" for name, word in settings.items() if word is not None]
        if call.op.family is Family.METHOD:
            return f"{passed[0]}.{node.name}({', '.join(passed[1:])})"
        is_ufunc = call.op.family in (Family.UFUNC, Family.UFUNC_METHOD)
        path = call.op.target.removeprefix("numpy.") if is_ufunc else ""
        return f"np.{path or node.name}({', '.join(passed)})"

    def rewritten(self, expressions: Mapping[Node, str]) -> str:
        """Return the whole script with other expressions for some ops. "" leaves an op out."""
        lines = []
        for node in self.nodes:
            expression = expressions[node] if node in expressions else self.expression(node)
            result = self._results[node]
            if expression:
                lines.append(f"{result} = {expression}" if _returns(node) else expression)
        return "\n".join(_freeing_temporaries([*lines, self._results[self.nodes[-1]]]))

    def _add(self, node: Node) -> None:
        self._arrays[node] = []
        arguments = node.call.arguments
        self._arguments[node] = [self._source(node, a, (i,)) for i, a in enumerate(arguments)]
        written = node.call.destination
        if _returns(node) or written is None:
            self._results[node] = f"_t{len(self._results)}"
        else:
            self._results[node] = self._arrays[node][written]

    def _source(self, node: Node, argument: Argument, path: tuple[int, ...]) -> str:
        self._sources[node, path] = self._written(node, argument, path)
        return self._sources[node, path]

    def _written(self, node: Node, argument: Argument, path: tuple[int, ...]) -> str:
        match argument:
            case Array():
                self._arrays[node].append(name := self._array(node, argument, path))
                return name
            case Slice(length, step):
                if step == 1 and _is_whole(node, path):
                    return ":"
                self.replayable &= length is not None
            case Items(type_name, length, items):
                is_data = type_name == "list" and as_array(argument) and not _is_setting(argument)
                if length == len(items) and not is_data:
                    words = [self._source(node, item, (*path, i)) for i, item in enumerate(items)]
                    if type_name == "list":
                        return f"[{', '.join(words)}]"
                    return f"({', '.join(words)}{',' if length == 1 else ''})"
                name = self._operand(node, argument, path)
                self._arrays[node] += [name for _ in arrays_in([argument])]
                return name
            case Value():
                names = node.call.names
                is_length = node.name == "reshape" or (names and names[path[0]] in _LENGTHS)
                if not (is_length and type(argument.value) is int) and (word := _literal(argument)):
                    return word
                self.replayable &= scalar_dtype(argument) is not None
        return self._operand(node, argument, path)

    def _array(self, node: Node, array: Array, path: tuple[int, ...]) -> str:
        names = self._arrays[node]
        if array.same_as is not None and array.same_as < len(names):
            return names[array.same_as]
        key: Hashable = (node, path)
        if len(self.nodes) > 1:
            producer = node.array_producer(len(names))
            if producer in self._results and producer is not None:
                return self._taken(producer, node, path)
            if is_mask(array) and node.call.op.family is Family.INDEX and path[0] == 1:
                key = array.shape  # what one mask selects must fit what the next one does
            elif producer and producer.count == 1:
                key = (producer, array.dtype, array.shape, array.strides)
        if key not in self._known:
            overlaps = names[array.shares_with or 0] if _overlaps(node, array) else ""
            self._known[key] = self._operand(node, array, path, overlaps)
        return self._known[key]

    def _taken(self, producer: Node, node: Node, path: tuple[int, ...]) -> str:
        """An op that returns several arrays is followed only into an index that takes them all."""
        is_index = node.call.op.family is Family.INDEX and len(path) == 2
        is_part = is_index and isinstance(producer.call.result, Items)
        return self._results[producer] + (f"[{path[-1]}]" if is_part else "")

    def _operand(
        self, node: Node, form: Argument, path: tuple[int, ...], overlaps: str = ""
    ) -> str:
        name = f"_{len(self.operands)}"
        shared = overlaps if overlaps in self.operands else ""
        self.operands[name] = Operand(form, contents_of(node, path), shared)
        return name


def _returns(node: Node) -> bool:
    """Whether the op gives its result, and does not just write into an operand."""
    is_none = node.call.result in (None, Value("NoneType"))
    return not (is_none and node.call.destination is not None)


def _is_whole(node: Node, path: tuple[int, ...]) -> bool:
    """Whether a slice in an index is as long as its axis."""
    array = node.array()
    if array is None or node.call.op.family is not Family.INDEX or path[0] != 1:
        return False
    parts, place = key_parts(node), path[1] if path[1:] else 0
    axis = sum(map(axes_used, parts[:place]))
    if Value("ellipsis") in parts[:place]:
        axis = -sum(map(axes_used, parts[place:]))
    return [parts[place]] == [Slice(length, 1) for length in array.shape[axis:][:1]]


def _literal(value: Value) -> str:
    if value.type_name == "dtype" and (name := dtype_name(str(value.value))).isalnum():
        return repr(name)
    if value.type_name == "type":
        known = isinstance(value.value, str) and _CLASSES.fullmatch(value.value)
        return str(value.value).replace("numpy.", "np.") if known else ""
    if value.value is None:
        return _CONSTANTS.get(value.type_name, "")
    if value.type_name.startswith("numpy.") and scalar_dtype(value):
        return f"np.{value.type_name[6:]}({value.value!r})"
    return (
        repr(value.value).replace("inf", "np.inf")
        if type(value.value) is float
        else repr(value.value)
    )


def _is_setting(argument: Argument) -> bool:
    if isinstance(argument, Items):
        return all(map(_is_setting, argument.items))
    return isinstance(argument, Value) and argument.value is not None


def _overlaps(node: Node, array: Array) -> bool:
    """Offsets are not recorded, so overlap shows only as a transpose, or by the copy it forces."""
    if array.shares_with is None:
        return False
    other = node.call.arrays[array.shares_with]
    is_whole = span(other) == span(array) > array.owner_nbytes / 2
    is_transpose = is_whole and axis_order(other) != axis_order(array)
    is_copied = node.call.destination is not None and node.allocated >= array.nbytes
    fits = other.dtype == array.dtype and span(array) <= span(other)
    return fits and (is_transpose or is_copied)


def _freeing_temporaries(lines: Sequence[str]) -> Iterator[str]:
    """Free each intermediate result after its last use, as an expression does."""
    last_uses = {name: i for i, line in enumerate(lines) for name in _VARIABLE.findall(line)}
    for number, line in enumerate(lines[:-1]):
        yield line
        for name, last in last_uses.items():
            if last == number and name.startswith("_t"):
                yield f"del {name}"
    yield lines[-1]
