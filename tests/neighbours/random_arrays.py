"""Makes random functions of array statements, with overlap, temporaries, masks and loops."""

import random

from ndprof.rules.rule import example

_ROWS = [":-2", "1:-1", "2:"]
_OPERATORS = ["{} + {}", "{} - {}", "{} * {}", "np.maximum({}, {})", "np.where({0} > 1, {0}, {1})"]
_DTYPES = ["f8", "f8", "f8", "f4", "i8", "i1"]


def random_function(seed):
    return _Writer(random.Random(seed)).function()


class _Writer:
    def __init__(self, chance):
        self._chance = chance
        #: By rank, the temporaries, which are two shorter than the arrays along each axis.
        self._names = {0: ["2"], 1: [], 2: []}

    def function(self):
        dtype = self._chance.choice(_DTYPES)
        lines = [self._statement() for _ in range(self._chance.randint(1, 2))]
        if self._chance.random() < 0.6:
            before = {rank: list(names) for rank, names in self._names.items()}
            lines.append("for t in range(1, len(x) - 1):")
            lines += [f"    {self._statement('t')}" for _ in range(self._chance.randint(1, 3))]
            self._names = before
        lines += [self._statement() for _ in range(self._chance.randint(0, 2))]
        lines.append(f"return {self._value(self._chance.randint(1, 2), '1', 2)} * 2")
        shapes = {"a": "n, n", "b": "n, n", "x": "n", "y": "n"}
        inputs = {name: f"array({shape}, dtype={dtype!r})" for name, shape in shapes.items()}
        return example("\n".join(lines), **inputs)

    def _statement(self, row="1"):
        pick, rank = self._chance.choice, self._chance.randint(1, 2)
        value = self._value(rank, row, self._chance.randint(0, 2))
        match pick(["store", "store", "update", "name", "name", "mask", "number", "swap"]):
            case "store":
                return f"{self._slice(rank, row)} = {value}"
            case "update":
                return f"{pick([self._slice(rank, row), *self._names[rank]])} {pick('+-')}= {value}"
            case "mask":
                target, mask = self._slice(rank, row), f"{self._slice(rank, row)} > 1"
                return f"{target}[{mask}] = {self._slice(rank, row)}[{mask}] - 1"
            case "number":
                return f"{pick('xy')}[{row}] = ({value}).{pick(['max', 'min'])}()"
            case "swap":
                return pick(["a, b = b, a", "x, y = y, x", "x = y - x", "y = x.copy()"])
        name = pick("uv") + str(rank)
        self._names[rank].append(name)
        return f"{name} = {value}"

    def _slice(self, rank, row):
        pick = self._chance.choice
        if rank == 2:
            return f"{pick('ab')}[{pick(_ROWS)}, {pick(_ROWS)}]"
        line = pick([row, f"{row} - 1", "-1"])
        part = pick(_ROWS)
        return pick(
            [f"{pick('xy')}[{part}]", f"a[{line}, {part}]", f"{pick('ab')}[{part}, {line}]"]
        )

    def _value(self, rank, row, depth):
        pick = self._chance.choice
        if not depth:
            return pick([self._slice(rank, row), *self._names[rank][-2:]])
        inner, other = (self._value(each, row, depth - 1) for each in (rank, 3 - rank))
        second = pick(
            [self._value(rank, row, depth - 1), "2", f"x[{row}]", other if rank > 1 else "1"]
        )
        forms = [each.format(inner, second) for each in _OPERATORS]
        forms += [f"np.flip({inner})", f"np.roll({inner}, {pick([1, -1])}, axis={rank - 1})"]
        if rank == 1:
            forms += [f"{other} @ {inner}", f"{inner} @ {other}", f"{other}.max(axis={pick('01')})"]
        else:
            forms += [f"{inner}.T", f"{other}[:, None] + {inner}"]
        return f"({pick(forms)})"
