"""What holds when a nest starts: the types of the names that it reads, and facts about sizes."""

import ast
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import product

from ndprof.model.calls import Argument, Array
from ndprof.rules.loops.nests.definitions import (
    COUNTING,
    assigned_value,
    definitions_before,
    forms_before,
    inferred_forms,
    is_list,
    is_surely_set,
    loops_around,
    may_be_none,
    sources,
)
from ndprof.rules.loops.nests.nest import (
    Loop,
    Nest,
    bound_by,
    bound_in,
    counters_of,
    expressions_of,
    is_users,
    names_in,
    nodes_in,
    plain,
    users,
    variables_in,
    walk,
)
from ndprof.rules.loops.nests.polynomials import Polynomial
from ndprof.source.aliases import ANYWHERE, METADATA, Origin, origins
from ndprof.source.effects import effects, effects_between, is_path
from ndprof.source.module import Module
from ndprof.source.scopes import Comprehension
from ndprof.source.switches import is_switched
from ndprof.source.types import Type, type_of

_MAKERS = frozenset(f"numpy.{name}" for name in ("empty", "full", "ones", "zeros"))
_COPIERS = frozenset({"numpy.copy", *(f"{name}_like" for name in _MAKERS)})
_NO_SEQUENCES = (ast.Constant, ast.Dict, ast.DictComp, ast.GeneratorExp, ast.Set, ast.SetComp)
#: How many definitions back a size is followed.
_MOST_DEPTH = 4


def dimension(array: str, axis: int) -> Polynomial:
    """Return the one spelling of an array's length along an axis."""
    return Polynomial.of(f"{array}.shape[{axis}]" if axis else f"len({array})")


class Surroundings:
    def __init__(self, nest: Nest) -> None:
        self._nest = nest
        self._module = nest.module
        self._at = nest.statement
        self._facts: list[Polynomial] = []
        #: For arrays that had several types, the one that counts for now.
        self.chosen: dict[str, Type] = {}
        self._followed: set[str] = set()
        self._is_unchanged = cache(self._is_unchanged_since)

    def forms(self, code: str) -> Sequence[Argument]:
        """Return what a name or a path that the nest does not assign was seen to hold."""
        nodes = self._mentions.get(code, ())
        found = [form for node in nodes for form in self._nest.forms_of(node)]
        if not found and is_users(code) and code.isidentifier():
            return forms_before(self._module, plain(code), self._at)
        return [form for form in found if type_of(form) == self.chosen.get(code, type_of(form))]

    def initial_forms(self, variable: str) -> Sequence[Argument]:
        """Return what a variable that the nest updates may hold before that."""
        if variable in self._nest.initial:
            return inferred_forms(self._module, self._nest.initial[variable])
        return forms_before(self._module, plain(variable), self._at)

    def is_sequence(self, node: ast.expr) -> bool:
        """Whether a name that a loop goes through holds a list or a tuple, which an index can."""
        module, original = self._nest.origins.get(node, (self._module, None))
        names = (
            {type_of(form).name for form in inferred_forms(module, original)} if original else set()
        )
        return bool(names) and names <= {"list", "tuple"}

    def may_be_sequence(self, node: ast.expr) -> bool:
        """Whether a name has left no rows of its own, and nothing shows it to be something else."""
        originals = self._originals(ast.unparse(node)) if is_path(node) else []
        given = [source for each in originals for source in sources(*each)]
        if not originals or self.forms(ast.unparse(node)) or not is_users(ast.unparse(node)):
            return False
        module = originals[0][0]
        around = (
            each
            for _, original in originals
            for each in (module.file.parent(original), *self._headers(original))
        )
        is_opaque = any(
            each and (module.seen.library_calls(each) or module.seen.iterations(each))
            for each in around
        )
        return any(map(is_list, given)) or not (
            is_opaque or any(isinstance(each, _NO_SEQUENCES) for each in given)
        )

    def _headers(self, node: ast.expr) -> list[ast.AST]:
        """Return the loop in whose header a node stands, if it does."""
        statement = self._module.file.statement(node)
        around = [
            each for each in self._module.file.ancestors(node) if isinstance(each, Comprehension)
        ]
        return [*around[:1], *([statement] if isinstance(statement, ast.For) else [])]

    def item_forms(self, node: ast.Subscript) -> Sequence[Argument]:
        """Return what an item of a list was seen to be, there or under the name that it gets."""
        return [form for each in self._as_an_item(node) for form in self._nest.forms_of(each)]

    def is_only_compared(self, node: ast.Subscript) -> bool:
        found = filter(None, map(self._nest.origins.get, self._as_an_item(node)))
        reads = [(m, each) for m, each in found if isinstance(getattr(each, "ctx", None), ast.Load)]
        parents = (module.file.parent(each) for module, each in reads)
        return all(
            isinstance(each, ast.Compare) and isinstance(each.ops[0], ast.Eq | ast.NotEq)
            for each in parents
        )

    def _as_an_item(self, node: ast.Subscript) -> list[ast.expr]:
        statements = list(walk([self._nest.loop]))
        names = [bound_by(each) for each in statements if getattr(each, "value", None) is node]
        is_sole = names and names[0] and sum(bound_by(each) == names[0] for each in statements) == 1
        mentions = self._mentions.get(names[0] or "", ()) if is_sole else ()
        return [node, *mentions]

    def array_types(self) -> dict[str, list[Type]]:
        """Return the types of the arrays that had more than one."""
        found = {code: set(map(type_of, self.forms(code))) for code in self._mentions}
        return {
            code: sorted(types)
            for code, types in found.items()
            if len(types) > 1 and all(each.is_array for each in types)
        }

    def ran(self, code: str) -> bool:
        """Whether the run surely used a name, which would have left rows had it been an array."""
        return any(module.seen.ran(node) for module, node in self._originals(code))

    def is_operand(self, code: str) -> bool:
        """Whether a name is used as it is somewhere, and not for an item, attribute or length."""
        parents = ((module.file.parent(node), node) for module, node in self._originals(code))
        return any(
            (not isinstance(parent, ast.Attribute | ast.Subscript) or parent.value is not node)
            and not (isinstance(parent, ast.Call) and self._callee(parent) in COUNTING)
            and not isinstance(parent, ast.For | ast.comprehension)
            for parent, node in parents
        )

    def is_arithmetic(self, code: str) -> bool:
        """Whether a name counts, or is an operand of an operator somewhere."""
        parents = (module.file.parent(node) for module, node in self._originals(code))
        operators = ast.AugAssign | ast.BinOp | ast.UnaryOp
        return code in self.integers or any(isinstance(each, operators) for each in parents)

    def literal(self, code: str) -> object:
        """Return the number that is all that the source ever gives a name, if there is one."""
        scopes = self._module.scopes
        match scopes.bindings(scopes.variable(plain(code), self._at)):
            case [ast.Name() as binding] if value := assigned_value(binding, self._module.file):
                return getattr(value, "value", None) if isinstance(value, ast.Constant) else None
        return None

    def is_holder(self, code: str) -> bool:
        """Whether a name is only used for attributes, which are looked at on their own."""
        parents = [(module, module.file.parent(node)) for module, node in self._originals(code)]
        return all(
            isinstance(each, ast.Attribute)
            and getattr(module.file.parent(each), "func", None) is not each
            for module, each in parents
        )

    @cached_property
    def switched(self) -> list[str]:
        """The user's names and paths that it reads only if a setting or a length says so."""
        return [
            code
            for code in self._mentions
            if variables_in(code)
            and is_users(code)
            and (originals := self._originals(code))
            and (
                code in self.unproven
                or all(is_switched(module, node, self._nest.site) for module, node in originals)
            )
        ]

    @cached_property
    def unproven(self) -> dict[str, int]:
        """What may be None where a loop makes no pass, with the depth of the first such loop."""
        loop = self._nest.loop
        inner = [each for each in walk(loop.body) if isinstance(each, Loop)]
        nested = {statement for each in inner for statement in walk(each.body)}
        roots = (root for each in set(walk([loop])) - nested for root in expressions_of(each))
        outer = {node for root in roots for node in ast.walk(root)}
        found = {}
        for code, nodes in self._mentions.items():
            is_own = code.partition(".")[0] in bound_in([loop]) or not is_users(code)
            originals = [] if is_own or not variables_in(code) else self._originals(code)
            if not originals or self.is_holder(code) or code.rpartition(".")[2] in METADATA:
                continue
            if is_surely_set(self._module, plain(code), self._at):
                continue
            if loops_around(self._module, self._at) or any(may_be_none(*e) for e in originals):
                found[code] = 0
            elif outer.isdisjoint(nodes):
                found[code] = 1
        return found

    def _originals(self, code: str) -> list[tuple[Module, ast.expr]]:
        origins = self._nest.origins
        return [origins[node] for node in self._mentions.get(code, ()) if node in origins]

    def origins(self, code: str) -> set[Origin]:
        """Return the objects that a name or a path may be."""
        return set().union(*(origins(*each) for each in self._originals(code))) or {ANYWHERE}

    def made_from(self, code: str) -> set[str]:
        """Return the names and paths in the one definition of a name."""
        bindings = (
            definitions_before(self._module, plain(code), self._at) if code.isidentifier() else []
        )
        values = [assigned_value(each, self._module.file) for each in bindings if not bindings[1:]]
        nodes = (node for value in values if value for node in ast.walk(value))
        return {ast.unparse(node) for node in nodes if isinstance(node, ast.expr) and is_path(node)}

    @cached_property
    def integers(self) -> set[str]:
        """The names and paths that count or index, which makes them integers."""
        nest = self._nest
        loops = [each for each in walk([nest.loop]) if isinstance(each, Loop)]
        roots = [bound for each in loops for bound in (each.start, each.stop, each.step) if bound]
        roots += (node.slice for node in nodes_in([nest.loop]) if isinstance(node, ast.Subscript))
        return {ast.unparse(term) for root in roots for term in _terms(root)}

    @cached_property
    def items_read(self) -> set[str]:
        """The items such as `size[0]` that have been read before the nest, and so are there."""
        items = (each for each in nodes_in([self._nest.loop]) if _is_item(each))
        wanted = {plain(code): code for code in map(ast.unparse, items) if is_users(code)}
        module, file = self._module, self._module.file
        return {
            wanted[ast.unparse(each)]
            for each in (ast.walk(module.scopes.frame(self._at)) if wanted else ())
            if _is_item(each)
            and ast.unparse(each) in wanted
            and module.scopes.frame(each) is module.scopes.frame(self._at)
            and not file.is_within(each, self._at)
            and module.flow.always_precedes(each, self._at)
        }

    @cached_property
    def sizes(self) -> set[str]:
        """Those of them that cannot be huge, since they would be beyond an array or never end."""
        nest = self._nest
        roots = [node.slice for node in nodes_in([nest.loop]) if isinstance(node, ast.Subscript)]
        roots = [each for root in roots for each in getattr(root, "elts", [root])]
        indices = [set(map(ast.unparse, _terms(root, whole=True))) for root in roots]
        found = set[str]().union(*indices)
        for loop in (each for each in walk([nest.loop]) if isinstance(each, Loop)):
            counters, start = counters_of(loop), names_in(loop.start)
            is_index = any(each & counters and not each & start for each in indices)
            is_short = is_index or isinstance(loop.start, ast.Constant) or _is_down_to_0(loop)
            ends = filter(None, [loop.start, loop.stop] if is_short and not loop.running else [])
            found |= {ast.unparse(term) for end in ends for term in _terms(end)}
            found |= {loop.variable} if is_short else set()
        return found

    @cached_property
    def facts(self) -> list[Polynomial]:
        """What is zero or more, by the definitions and the loops around the nest."""
        for made, arrays in self._nest.sizes.items():
            for array, axis in product(arrays, range(type_of(self.forms(made)[0]).ndim)):
                self._equate(dimension(made, axis), dimension(array, axis))
        for nodes in self._mentions.values():
            module, original = self._nest.origins.get(nodes[0], (None, None))
            if module is self._module and original and module.file.is_within(original, self._at):
                self._follow(original, _MOST_DEPTH)
        return self._facts

    @cached_property
    def _mentions(self) -> dict[str, list[ast.expr]]:
        mentions: dict[str, list[ast.expr]] = {}
        for node in nodes_in([self._nest.loop]):
            if isinstance(node, ast.expr) and is_path(node):
                mentions.setdefault(ast.unparse(node), []).append(node)
        return mentions

    def _follow(self, node: ast.expr, depth: int) -> None:
        """Add what the one definition of a name says of its value or of its shape."""
        if not isinstance(node, ast.Name) or node.id in self._followed or not depth:
            return
        self._followed.add(node.id)
        file, variable = self._module.file, users(node.id)
        bindings = self._module.flow.reaching(self._module.scopes.variable_of(node), self._at)
        if len(bindings) != 1 or file.is_within(binding := next(iter(bindings)), self._at):
            return
        parent = file.parent(binding)
        if isinstance(parent, ast.For) and file.is_within(self._at, parent):
            self._follow_range(Polynomial.of(variable), parent, depth)
        elif value := assigned_value(binding, file):
            since = file.statement(binding)
            if _is_size(self._callee(value), value):
                self._facts.append(Polynomial.of(variable))
            self._equate(Polynomial.of(variable), self._integer(value, since, depth))
            for axis, size in enumerate(self._shape(value, since, depth)):
                self._equate(dimension(variable, axis), size)

    def _follow_range(self, variable: Polynomial, loop: ast.For, depth: int) -> None:
        arguments = getattr(loop.iter, "args", [])
        if self._callee(loop.iter) != "builtins.range":
            return
        bounds = [self._integer(each, loop.iter, depth) for each in arguments]
        bounds = bounds if bounds[1:] else [Polynomial.of(0), *bounds]
        start, stop, step = [*bounds, Polynomial.of(1)][:3]
        if step and step.constant:
            sign = 1 if step.constant > 0 else -1
            self._facts += [(variable - start) * sign] if start else []
            self._facts += [(stop - variable) * sign - 1] if stop else []

    def _shape(self, node: ast.expr, since: ast.AST, depth: int) -> list[Polynomial | None]:
        match self._callee(node), node:
            case maker, ast.Call(args=[ast.Tuple(elts=sizes), *_]) if maker in _MAKERS:
                is_plain = not any(isinstance(size, ast.Starred) for size in sizes)
                return [self._integer(size, since, depth) for size in sizes] if is_plain else []
            case maker, ast.Call(args=[ast.Attribute(like, "shape"), *_]) if maker in _MAKERS:
                pass
            case maker, ast.Call(args=[size, *_]) if maker in _MAKERS:
                return [self._integer(size, since, depth)]
            case maker, ast.Call(args=[like], keywords=[]) if maker in _COPIERS:
                pass
            case None, ast.Call(func=ast.Attribute(like, "copy")):
                pass
            case _:
                return []
        rank = max((len(form.shape) for form in self._module.seen.arrays(node)), default=0)
        return [self._length(like, axis, since, depth) for axis in range(rank)]

    def _integer(self, node: ast.expr, since: ast.AST, depth: int) -> Polynomial | None:
        """Return an expression of an earlier step, if it still has that value at the nest."""
        match node:
            case ast.Constant(value=int() as value):
                return Polynomial.of(int(value))
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() as value)):
                return Polynomial.of(-value)
            case ast.Name() if self._is_unchanged(node, since):
                self._follow(node, depth - 1)
                return Polynomial.of(users(node.id))
            case ast.Call(args=[array]) if self._callee(node) == "builtins.len":
                return self._length(array, 0, since, depth)
            case ast.Subscript(ast.Attribute(array, "shape"), ast.Constant(value=int() as axis)):
                return self._length(array, axis, since, depth)
            case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult() as op):
                left, right = (self._integer(s, since, depth) for s in (node.left, node.right))
                if left and right:
                    return {ast.Add: left + right, ast.Sub: left - right}.get(
                        type(op), left * right
                    )
            case ast.BinOp(left=left, op=ast.FloorDiv(), right=ast.Constant(value=int() as by)):
                if by > 0 and (whole := self._integer(left, since, depth)):
                    part = Polynomial.of(f"{whole} // {by}")
                    self._facts += [whole - part * by, part * by + (by - 1) - whole]
                    return part
        return None

    def _length(self, array: ast.expr, axis: int, since: ast.AST, depth: int) -> Polynomial | None:
        if not (is_path(array) and self._is_unchanged(array, since)):
            return None
        root, dot, attributes = ast.unparse(array).partition(".")
        code = users(root) + dot + attributes
        forms = self.forms(code) or self._module.seen.forms(array)
        if not all(isinstance(form, Array) for form in forms):  # a list can grow
            return None
        self._follow(array, depth - 1)
        self._facts.append(dimension(code, axis))
        return dimension(code, axis)

    def _is_unchanged_since(self, path: ast.expr, since: ast.AST) -> bool:
        module = self._module
        if module.scopes.frame(since) is not module.scopes.frame(self._at):
            return False
        value, change = effects(module, path), effects_between(module, since, self._at)
        own = effects(module, since).binds if isinstance(since, ast.stmt) else set()
        is_open = value.loads or any(map(module.scopes.is_bound_elsewhere, value.reads))
        is_rebound = value.reads & (change.binds | own) or value.loads & change.stores
        return not (is_rebound or (is_open and change.unknown))

    def _equate(self, first: Polynomial, second: Polynomial | None) -> None:
        self._facts += [first - second, second - first] if second else []

    def _callee(self, node: ast.expr) -> str | None:
        return self._module.scopes.qualified(node.func) if isinstance(node, ast.Call) else None


def _is_size(callee: str | None, node: ast.expr) -> bool:
    match node:
        case ast.Subscript(value=ast.Attribute(attr="shape")):
            return True
    return callee == "builtins.len"


def _is_item(node: ast.AST) -> bool:
    match node:
        case ast.Subscript(value, ast.Constant(int())):
            return is_path(value)
    return False


def _is_down_to_0(loop: Loop) -> bool:
    return all(each and not names_in(each) for each in (loop.stop, loop.step))


def _terms(node: ast.expr, *, whole: bool = False) -> Iterator[ast.expr]:
    """Yield the names and paths in integer arithmetic, or those that add their `whole` size."""
    match node:
        case ast.BinOp(op=ast.Mod(), right=right) if whole:
            parts = [right]
        case ast.BinOp(op=ast.FloorDiv()) | ast.Call() if whole:
            return
        case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult() | ast.FloorDiv() | ast.Mod()):
            parts = [node.left, node.right]
        case ast.UnaryOp() | ast.Tuple() | ast.Slice():
            parts = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
        case ast.Call(func=ast.Name(id="builtins.min" | "builtins.max"), args=[_, _, *_] as parts):
            pass
        case _:
            yield from [node] if is_path(node) or _is_item(node) else []
            return
    for part in parts:
        yield from _terms(part, whole=whole)
