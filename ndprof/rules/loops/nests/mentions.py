"""What the run and the source tell of each name that a nest reads from outside."""

import ast
from collections.abc import Sequence
from functools import cached_property

from ndprof.model.calls import Argument
from ndprof.rules.loops.nests.nest import (
    Loop,
    Nest,
    bound_by,
    bound_in,
    expressions_of,
    is_users,
    nodes_in,
    plain,
    variables_in,
    walk,
)
from ndprof.rules.patterns import literal
from ndprof.source.aliases import ANYWHERE, METADATA, Origin, origins
from ndprof.source.definitions import (
    COUNTING,
    assigned_value,
    definitions_before,
    forms_before,
    inferred_forms,
    is_list,
    loops_around,
    may_be_none,
    sources,
)
from ndprof.source.effects import is_path
from ndprof.source.module import Module
from ndprof.source.presence import is_surely_set, may_be_unset
from ndprof.source.scopes import Comprehension
from ndprof.source.switches import is_switched
from ndprof.source.types import Type, type_of

_NO_SEQUENCES = (ast.Constant, ast.Dict, ast.DictComp, ast.GeneratorExp, ast.Set, ast.SetComp)


class Mentions:
    def __init__(self, nest: Nest) -> None:
        self._nest = nest
        self._module = nest.module
        self._at = nest.statement
        #: For arrays that had several types, the one that counts for now.
        self.chosen: dict[str, Type] = {}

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

    def has_start(self, variable: str) -> bool:
        """Whether a variable that the nest assigns has a value before that."""
        own = self._module.scopes.variable(plain(variable), self._at)
        is_bound = is_users(variable) and self._module.flow.is_always_bound(own, self._at)
        return is_bound or variable in self._nest.initial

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
        is_opaque = not self.ran(ast.unparse(node)) or any(
            each and (module.seen.library_calls(each) or module.seen.iterations(each))
            for module, original in originals
            for each in (module.file.parent(original), *_headers(module, original))
        )
        return any(map(is_list, given)) or not (
            is_opaque or any(isinstance(each, _NO_SEQUENCES) for each in given)
        )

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
        """Whether a name is an operand of an operator somewhere."""
        parents = (module.file.parent(node) for module, node in self._originals(code))
        operators = ast.AugAssign | ast.BinOp | ast.UnaryOp
        return any(isinstance(each, operators) for each in parents)

    def is_passed_on(self, code: str) -> bool:
        """Whether a name is somewhere a value as it is: of a choice, a variable or a new item."""
        for module, node in self._originals(code):
            match module.file.parent(node):
                case ast.IfExp(test) if test is not node:
                    return True
                case ast.Assign([ast.Name()], value) | ast.Call(
                    ast.Attribute(attr="append"), [value]
                ) if value is node:
                    return True
        return False

    def literal(self, code: str) -> object:
        """Return the number that is all that the source ever gives a name, if there is one."""
        scopes = self._module.scopes
        match scopes.bindings(scopes.variable(plain(code), self._at)):
            case [ast.Name() as binding] if value := assigned_value(binding, self._module.file):
                return getattr(value, "value", None) if isinstance(value, ast.Constant) else None
        return None

    def starts_small(self, code: str) -> bool:
        """Whether the block of the nest gives a variable a small literal just for it."""
        file = self._module.file
        is_own = code.isidentifier() and is_users(code)
        match definitions_before(self._module, plain(code), self._at) if is_own else []:
            case [binding] if file.statement(binding) in file.block(self._at):
                start = literal(assigned_value(binding, file) or ast.Constant(None))
                return isinstance(start, int) and abs(start) < 2**31
        return False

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
                or all(is_switched(*each, self._nest.site, self._nest.module) for each in originals)
            )
        ]

    @cached_property
    def unproven(self) -> dict[str, int]:
        """What may be None or unset where a loop makes no pass, with the first such depth."""
        loop = self._nest.loop
        inner = [each for each in walk(loop.body) if isinstance(each, Loop)]
        nested = {statement for each in inner for statement in walk(each.body)}
        roots = (root for each in set(walk([loop])) - nested for root in expressions_of(each))
        outer = {node for root in roots for node in ast.walk(root)}
        found = {}
        for code, nodes in self._mentions.items():
            is_own = code.partition(".")[0] in bound_in([loop]) or not is_users(code)
            originals = [] if is_own or not variables_in(code) else self._originals(code)
            if originals and self.may_be_unset(code):
                found[code] = 0
                continue
            if not originals or self.is_holder(code) or code.rpartition(".")[2] in METADATA:
                continue
            if self.is_surely_set(code):
                continue
            if loops_around(self._module, self._at) or any(may_be_none(*e) for e in originals):
                found[code] = 0
            elif outer.isdisjoint(nodes):
                found[code] = 1
        return found

    def is_surely_set(self, code: str) -> bool:
        """Whether a name or a path cannot be None when the nest starts."""
        return is_surely_set(self._module, plain(code), self._at)

    def may_be_unset(self, code: str) -> bool:
        """Whether a variable or an attribute may not be there at all when the nest starts."""
        module, at = self._module, self._at
        own = (node for home, node in self._originals(code) if home is module)
        return any(may_be_unset(module, node, at) for node in own)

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
    def items_read(self) -> set[str]:
        """The items such as `size[0]` that have been read before the nest, and so are there."""
        items = (each for each in nodes_in([self._nest.loop]) if is_item(each))
        wanted = {plain(code): code for code in map(ast.unparse, items) if is_users(code)}
        module, file = self._module, self._module.file
        return {
            wanted[ast.unparse(each)]
            for each in (ast.walk(module.scopes.frame(self._at)) if wanted else ())
            if is_item(each)
            and ast.unparse(each) in wanted
            and module.scopes.frame(each) is module.scopes.frame(self._at)
            and not file.is_within(each, self._at)
            and module.flow.always_precedes(each, self._at)
        }

    @cached_property
    def _mentions(self) -> dict[str, list[ast.expr]]:
        mentions: dict[str, list[ast.expr]] = {}
        for node in nodes_in([self._nest.loop]):
            if isinstance(node, ast.expr) and is_path(node):
                mentions.setdefault(ast.unparse(node), []).append(node)
        return mentions

    def _callee(self, node: ast.expr) -> str | None:
        return self._module.scopes.qualified(node.func) if isinstance(node, ast.Call) else None


def is_item(node: ast.AST) -> bool:
    match node:
        case ast.Subscript(value, ast.Constant(int())):
            return is_path(value)
    return False


def _headers(module: Module, node: ast.expr) -> list[ast.AST]:
    """Return the loop in whose header a node stands, if it does."""
    statement = module.file.statement(node)
    around = [each for each in module.file.ancestors(node) if isinstance(each, Comprehension)]
    return [*around[:1], *([statement] if isinstance(statement, ast.For) else [])]
