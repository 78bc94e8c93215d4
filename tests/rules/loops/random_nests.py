"""Writes random loop nests, with and without dependences between their passes."""

import random

from ndprof.rules.rule import example

INPUTS = {
    "x": "array(2 * (n + m) + 4)",
    "y": "array(2 * (n + m) + 4)",
    "a": "array(2 * (n + m) + 4, 2 * (n + m) + 4)",
    "b": "array(2 * (n + m) + 4, 2 * (n + m) + 4)",
    "rows": "array(2 * (n + m) + 4, 3)",
    "codes": "indices(2 * (n + m) + 4, below=2 * (n + m) + 4)",
    "small": "array(2 * (n + m) + 4, dtype='u1')",
    "numbers": "array(2 * (n + m) + 4).tolist()",
    "vectors": "list(array(2 * (n + m) + 4, 3))",
    "scratch": "array(3)",
    "scale": "number()",
    "p": "n",
    "q": "m",
}


def random_nest(seed, kind="loop"):
    """`kind` is the method of the writer that gives the outermost loop."""
    return example(_Writer(random.Random(seed)).function(kind), "import math", **INPUTS)


class _Writer:
    def __init__(self, chance):
        self.chance = chance
        self.counters = []
        self.numbers = []
        self.vectors = []
        # A nest that writes to few of the arrays that it reads can be batched more often.
        self.written = chance.sample(["x", "a", "rows"], chance.choice([1, 1, 2]))
        self.is_tangled = chance.random() < 0.4

    def pick(self, *makers):
        made = self.chance.choice(makers)
        return made() if callable(made) else made

    def function(self, kind):
        lines = [
            "total, count, best, where, before = 0.0, 0, np.inf, -1, 0.5",
            "found, t, i = [], 0.0, -1",
            *getattr(self, kind)(),
            f"return total, count, best, where, before, found{self.pick('', '', ', t', ', i')}",
        ]
        return "\n".join(lines)

    def loop(self):
        name = "ijl"[len(self.counters)]
        stop = self.pick("p", "q", "p", "p - 1", "3", *self.counters)
        header = self.pick(
            f"range({stop})",
            f"range({stop})",
            f"range(1, {stop})",
            f"range({stop} - 1, -1, -1)",
            f"range({stop}, 0, -2)",
            f"range(0, {stop}, 2)",
            *(f"range({outer} + 1, p)" for outer in self.counters),
        )
        self.counters.append(name)
        body = self.block(3)
        self.counters.pop()
        return [f"for {name} in {header}:", *body]

    def table(self):
        """Two loops in which an element needs its neighbours."""

        def near():
            i, j = (self.pick("", "", " - 1", " + 1", " - 2") for _ in range(2))
            return self.pick(*[f"a[i{i}, j{j}]"] * 6, "a[j, i]", "x[i]", "y[j]", "b[i, j]")

        def statement():
            return self.pick(
                [f"a[i, j] = ({near()} + {near()} - {near()}) / 4"],
                [f"a[i, j] = max({near()}, {near()} - 1)"],
                [f"if {near()} > {near()}:", f"    a[i, j] += {near()} / 2"],
                [f"if j {self.pick('>', '!=', '<=')} i + 1:", f"    a[i, j] = {near()}"],
                ["for l in range(i, j):", "    a[i, j] = min(a[i, j], a[i, l] + a[l + 1, j])"],
                [f"x[{self.pick('i', 'j')}] += {near()}"],
                [self.pick(f"total += {near()}", f"best = min(best, {near()})", "where = j")],
            )

        rows = self.pick("2, p + 2", "2, p + 2", "p + 1, 1, -1")
        columns = self.pick("2, q + 2", "2, q + 2", "q + 1, 1, -1", "i + 1, p + 2", "2, i + 1")
        body = [line for _ in range(self.chance.randint(1, 2)) for line in statement()]
        lines = [f"for j in range({columns}):", *(f"    {line}" for line in body)]
        return [f"for i in range({rows}):", *(f"    {line}" for line in lines)]

    def triangle(self):
        """A loop whose slices grow or shrink."""
        span = self.pick(":i", ": i + 1", "i:", "i + 1 : p", "1:i", "i : 2 * i")

        def part():
            arrays = f"{self.readable('a', 'b')}", f"{self.readable('x', 'y')}"
            return self.pick(
                f"{arrays[0]}[i, {span}]", f"{arrays[0]}[{span}, i]", f"{arrays[1]}[{span}]"
            )

        def vector():
            return self.pick(
                part,
                lambda: f"({part()} {self.pick('+', '*', '/')} {part()})",
                lambda: f"({part()} * {self.number(0)})",
                lambda: f"(b[{span}, :3] @ b[i, :3])",
            )

        def statement():
            target = self.pick(f"a[i, {span}]", f"a[{span}, i]", f"x[{span}]")
            return self.pick(
                f"{target} {self.pick('=', '+=', '*=')} {vector()}",
                f"x[i] {self.pick('=', '-=')} {vector()} @ {vector()}",
                f"rows[i] += {part()} @ b[{span}, :3]",
                f"total += {vector()}.{self.pick('sum', 'sum', 'max', 'mean')}()",
            )

        self.counters.append("i")
        header = f"for i in range({self.pick('p', '1, p', 'p - 1, -1, -1')}):"
        return [header, *(f"    {statement()}" for _ in range(self.chance.randint(1, 2)))]

    def holding(self):
        """A loop whose branches set a value anew, keep it or count on."""
        target, old = self.pick(
            *[(name, name) for name in ("count", "before", "where")],
            ("x[i]", "x[i - 1]"),
            ("codes[i]", "codes[i - 1]"),
        )

        def item():
            return self.pick("y[i]", "y[i - 1]", "small[i]", "x[i]", "codes[i]", "i", "0", "1.5")

        def test():
            return f"{self.pick('y[i]', 'x[i]', 'small[i]')} {self.pick('>', '<=')} {item()}"

        def write():
            return self.pick(
                f"{target} = {item()}",
                f"{target} = {self.pick('0', '1', '-1')}",
                f"{target} = {old}",
                f"{target} = {old} + 1",
                f"{target} = {old} {self.pick('+', '-')} {item()}",
                f"{target} = {old} + 1 if {test()} else 0",
            )

        def uses(chance):
            lines = f"found.append({target})", f"total += {target}", f"a[i, 0] = {target}"
            return [self.pick(*lines)] if self.chance.random() < chance else []

        def branch(depth):
            lines = [f"if {test()}:", *side(depth)]
            return [*lines, "else:", *side(depth)] if self.chance.random() < 0.7 else lines

        def side(depth):
            core = self.pick([write()], [write()], ["pass"], *([branch(0)] if depth else []))
            return [f"    {line}" for line in (*uses(0.1), *core, *uses(0.2))]

        body = [*uses(0.2), *branch(1), *uses(0.8)]
        ending = self.pick([], ["return total, found"])  # so that the value itself is not seen
        return ["for i in range(1, p + q):", *(f"    {line}" for line in body), *ending]

    def carrying(self):
        """A loop, perhaps a `while`, whose passes hand on values or leave a pivot alone."""

        def item():
            offset = self.pick("", "", " - 1", " + 1")
            return self.pick(
                f"x[i{offset}]", f"y[i{offset}]", "small[i]", "x[q]", "scale", "i", "2"
            )

        def linear(old):
            return self.pick(
                f"0.5 * {old} + {item()}",
                f"{old} + scale * ({item()} - {old})",
                f"({item()} - {old}) / {self.pick('4', 'scale')}",
                f"max({old}, {item()})",
                f"min({item()}, {old})",
            )

        def test():
            parts = [f"{item()} {self.pick('>', '<=', '!=')} {item()}" for _ in range(3)]
            return self.pick("i != q", parts[0], " and ".join(parts), " or ".join(parts[:2]))

        def statement():
            return self.pick(
                [f"x[i] = {linear('x[i - 1]')}"],
                [f"before = {linear('before')}"],
                [f"total += {self.pick(item, 'before', lambda: linear('total'))}"],
                [self.pick("y[i] = before", "found.append(before)", f"x[i] -= {item()}")],
                [f"if {test()} and y[i] < best:", "    best, where = y[i], i"],
                ["if y[i] > before:", "    before = y[i]"],
            )

        body = []
        for _ in range(self.chance.randint(1, 3)):
            lines = statement()
            is_branch = self.chance.random() < 0.3
            body += [f"if {test()}:", *(f"    {each}" for each in lines)] if is_branch else lines
        before, header, after = self.pick(
            ([], "for i in range(1, p + q):", []), (["i = 1"], "while i <= p + q:", ["i += 1"])
        )
        return [*before, header, *(f"    {line}" for line in body + after)]

    def through_lists(self):
        """A loop that takes items from lists, fills a scratch vector, or draws in an inner loop."""
        self.counters.append("i")
        header, *start = self.pick(
            ["for i, u in enumerate(numbers):"],
            ["for i, (u, v) in enumerate(zip(numbers, vectors)):"],
            ["for i in range(p):", "u = numbers[i + 1]"],
            ["for i in range(p):", "u = y[i]", "scratch[:] = b[i, :3] * u"],
            ["for i in range(p):", "u = y[i]", "for l in range(3):", "    scratch[l] = b[i, l]"],
            [
                "for i in range(p):",
                "u = 1.0",
                "for l in range(q):",
                "    u = u / 2 + np.random.rand()",
            ],
        )
        self.numbers += ["u"] * 3
        self.vectors += ["v"] * 3 if "vectors" in header else ["scratch"] * 3
        return [header, *(f"    {line}" for line in start), *self.block(2)]

    def block(self, most):
        outer = list(self.numbers), list(self.vectors)
        lines = [line for _ in range(self.chance.randint(1, most)) for line in self.statement()]
        self.numbers, self.vectors = outer
        return [f"    {line}" for line in lines]

    def statement(self):
        inner = [self.loop, self.loop, self.inner_total] if len(self.counters) < 2 else []
        writes = [self.store] * 4 + [self.temporary] * 2
        return self.pick(*writes, self.branch, self.branch, self.shared, self.shared, *inner)

    def store(self):
        target = self.chance.choice(self.written)
        operator = self.pick("=", "=", "+=", "+=", "-=", "*=")
        if target == "rows":
            return [f"rows[{self.index()}] {operator} {self.vector(2)}"]
        return [f"{self.element(target)} {operator} {self.number(2)}"]

    def temporary(self):
        if self.chance.random() < 0.3:
            line, _ = f"v = {self.vector(2)}", self.vectors.append("v")
            changes = ["v *= 2"], [f"v[0] = {self.number(1)}"], [f"v[v > 1] = {self.number(0)}"]
            return [line, *self.pick([], [], *changes)]
        name = self.pick("t", "u")
        line, _ = f"{name} = {self.number(2)}", self.numbers.append(name)
        return [line]

    def branch(self):
        lines = [f"if {self.test()}:", *self.block(2)]
        return self.pick(
            lines,
            lambda: [*lines, "else:", *self.block(2)],
            [lines[0], "    continue"],
        )

    def inner_total(self):
        self.counters.append("l")
        update = self.pick(
            lambda: [f"s += {self.number(1)} * {self.number(1)}"],
            lambda: [f"s = 0.5 * s + {self.number(1)}"],
            lambda: [f"s = max(s, {self.number(1)})"],
            lambda: [f"if {self.test()}:", f"    s += {self.number(1)}"],
            lambda: [f"if {self.test()}:", "    break", f"s -= {self.number(1)}"],
            lambda: [f"w = {self.number(1)}", "if w > s:", "    s = w"],
        )
        self.counters.pop()
        self.numbers.append("s")
        return [f"s = {self.pick('0.0', '0', '1.5')}", "for l in range(q):"] + [
            f"    {line}" for line in update
        ]

    def shared(self):
        value = self.number(2)
        item = self.pick(value, self.integer, lambda: f"({self.index()}, {value})")
        return self.pick(
            [f"total += {value}"],
            [f"total = total + {value}", *self.pick([], lambda: self.storing("total"))],
            ["count += 1"],
            [f"count += {self.integer()}"],
            lambda: [f"x[count] = {value}", "count += 1"],
            [f"best = min(best, {value})"],
            [f"found.append({item})"],
            [f"d = {value}", f"if d {self.pick('<', '<=')} best:", "    best = d", "    where = i"],
            [f"where = {self.integer()}"],
            lambda: [*self.storing("before"), f"before = {self.element('y')}"],
        )

    def storing(self, name):
        return [f"{self.element(self.pick('x', 'a'))} = {name} + 1"]

    def test(self):
        return self.pick(
            lambda: f"{self.number(1)} {self.pick('<', '>=', '==')} {self.number(0)}",
            lambda: f"{self.index()} {self.pick('<', '!=', '>')} {self.pick('1', 'q', self.index)}",
            lambda: f"{self.index()} % 2",
            lambda: f"{self.test()} {self.pick('and', 'or')} {self.test()}",
            "scale > 1",
        )

    def index(self):
        one, other = (self.chance.choice(self.counters) for _ in range(2))
        plain = [one] * (4 if self.is_tangled else 10)
        moved = [f"{one} + 1", f"{one} - 1", f"{one} + {other}", f"p - {one}", "0", "-1", "q"]
        return self.pick(*plain, *moved, f"codes[{one}]", f"({one} + 2) % 3")

    def integer(self):
        return self.pick(
            self.index, self.index, lambda: f"int(small[{self.index()}]) * 3", "p", "2"
        )

    def element(self, array):
        indices = (self.index() for _ in range(1 + (array in "ab")))
        return f"{array}[{', '.join(indices)}]"

    def readable(self, *arrays):
        return self.pick(*(each for each in arrays if self.is_tangled or each not in self.written))

    def number(self, depth):
        leaves = [lambda: self.element(self.readable(*"xyab"))] * 4 + self.numbers
        if not depth:
            return self.pick(*leaves, "scale", "2.0")

        def part():
            return self.number(depth - 1)

        return self.pick(
            *leaves,
            *[lambda: f"({part()} {self.pick('+', '-', '*', '*', '/')} {part()})"] * 5,
            lambda: f"({part()} * {self.integer()})",
            lambda: f"{self.pick('abs', 'np.sin', 'math.sqrt', 'math.tanh', 'float')}({part()})",
            lambda: f"{self.pick('max', 'min', 'np.maximum')}({part()}, {part()})",
            lambda: f"({part()} if {self.index()} > 1 else {part()})",
            lambda: (
                f"np.{self.pick('sum', 'max', 'mean', 'linalg.norm')}({self.vector(depth - 1)})"
            ),
            lambda: f"({self.vector(depth - 1)} @ {self.vector(depth - 1)})",
            lambda: f"(small[{self.index()}] + 200)",
            lambda: f"{self.uneven()}.{self.pick('sum', 'mean', 'max', 'std', 'argmin')}()",
        )

    def uneven(self):
        """A vector whose length differs from pass to pass."""
        counter, array, vector = (
            self.chance.choice(self.counters),
            self.readable(*"xy"),
            self.vector(0),
        )
        return self.pick(
            f"{array}[max(0, {counter} - 2) : {counter} + 2]",
            f"np.exp({array}[2 * {counter} : min(2 * {counter} + q, p + 1)])",
            f"{vector}[{vector} > {self.number(0)}]",
            f"({array}[:4][y[:4] <= y[{counter}]] * 2)",
            f"{array}[codes == {counter}{self.pick('', ' - 1')}]",
        )

    def vector(self, depth):
        counter = self.chance.choice(self.counters)
        leaves = [
            *(
                [lambda: f"rows[{self.index()}]"] * 2
                if self.readable("rows", "y") == "rows"
                else []
            ),
            lambda: f"{self.readable('a', 'b')}[{self.index()}, :3]",
            lambda: f"{self.readable('a', 'b')}[1:4, {self.index()}]",
            lambda: f"{self.readable('x', 'y')}[{counter} : {counter} + 3]",
            *self.vectors,
        ]
        if not depth:
            return self.pick(*leaves)

        def part():
            return self.vector(depth - 1)

        return self.pick(
            *leaves,
            lambda: f"({part()} {self.pick('+', '*')} {part()})",
            lambda: f"({part()} * {self.number(depth - 1)})",
            lambda: f"(b[:3, :3] @ {part()})",
            lambda: f"np.{self.pick('sort', 'cumsum', 'tanh')}({part()})",
            lambda: f"np.array([{self.number(0)}, 1.0, {self.number(0)}])",
        )
