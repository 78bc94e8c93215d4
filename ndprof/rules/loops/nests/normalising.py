"""Brings a nest into the forms that batching knows, without changing what it does."""

import ast

from ndprof.rules.loops.nests.nest import (
    Assign,
    If,
    Loop,
    Nest,
    Statement,
    UnbatchableError,
    Update,
    always_assigns,
    blocks_of,
    bound_by,
    bound_in,
    is_users,
    live_before,
    nodes_in,
    plain,
    read_by,
    rename,
    walk,
)
from ndprof.rules.loops.nests.syntax import as_update, filled, is_same, name
from ndprof.source.effects import is_path
from ndprof.source.implicit import implicit_functions


def normalise(nest: Nest) -> None:
    _name_attributes(nest)
    for block in [b for each in walk([nest.loop]) for b in blocks_of(each)][::-1]:
        _join_appends(nest, block)
        block[:] = (_as_extreme(nest, each) for each in block)
    _separate_exports(nest)


def _name_attributes(nest: Nest) -> None:
    """Treat an attribute that the loop assigns, such as `self.total`, as a variable."""
    targets = (
        each.target
        for each in walk([nest.loop])
        if isinstance(each, Assign | Update) and getattr(each, "how", "") != "append"
    )
    paths = {
        ast.unparse(each) for each in targets if isinstance(each, ast.Attribute) and is_path(each)
    }
    attributes = [each for each in nodes_in([nest.loop]) if isinstance(each, ast.Attribute)]
    for path in paths:
        namesakes = {ast.unparse(each) for each in attributes if path.endswith(f".{each.attr}")}
        root = path.partition(".")[0]
        is_fixed = is_users(root) and root not in bound_in([nest.loop])
        is_fixed &= not _is_seen_otherwise(nest, path, attributes)
        if namesakes != {path} or not is_fixed or path.endswith((".imag", ".real", ".shape")):
            raise UnbatchableError(f"it assigns to `{plain(path)}`")

    class Namer(ast.NodeTransformer):
        def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
            if ast.unparse(node) not in paths:
                return self.generic_visit(node)
            variable = name(ast.unparse(node))
            nest.origins |= {variable: nest.origins[node]} if node in nest.origins else {}
            return variable

    for statement in walk([nest.loop]) if paths else ():
        for key, part in vars(statement).items():
            if isinstance(part, ast.expr) and key != "source":
                setattr(statement, key, Namer().visit(part))
    nest.outputs |= paths


def _is_seen_otherwise(nest: Nest, path: str, attributes: list[ast.Attribute]) -> bool:
    """Whether code may read an attribute without naming it: as a global, or with its object."""
    originals = (nest.origins.get(each) for each in attributes if ast.unparse(each) == path)
    for module, node in filter(None, originals):
        if module.scopes.qualified(node) or implicit_functions(module, node):
            return True
    nodes = list(nodes_in([nest.loop]))
    called = {each.func for each in nodes if isinstance(each, ast.Call)}
    bases = {each.value for each in attributes if each not in called}
    wholes = (each for each in nodes if isinstance(each, ast.Attribute | ast.Name))
    return any(path.startswith(f"{ast.unparse(each)}.") for each in wholes if each not in bases)


def _join_appends(nest: Nest, block: list[Statement]) -> None:
    """Where both branches end by appending to a list, append once after them."""
    for branch in [each for each in block if isinstance(each, If)]:
        match branch.body[-1:], branch.orelse[-1:]:
            case [Update(how="append") as first], [Update(how="append") as second] if is_same(
                first.target, second.target
            ):
                item = nest.fresh("item")
                branch.body[-1] = Assign(name(item), first.value)
                branch.orelse[-1] = Assign(name(item), second.value)
                block.insert(block.index(branch) + 1, Update(first.target, "append", name(item)))


def _as_extreme(nest: Nest, branch: Statement) -> Statement:
    """Write `if x > peak: peak = x` as `peak = max(peak, x)`, where the passes look at `peak`."""
    match branch:
        case If(
            ast.Compare(left, [ast.Gt() | ast.Lt() as op], [right]),
            [Assign(ast.Name() as best, value)],
            [],
        ):
            is_read = any(best.id in read_by(s) for s in walk([nest.loop]) if s is not branch)
            sides = [(left, right, isinstance(op, ast.Gt)), (right, left, isinstance(op, ast.Lt))]
            for candidate, record, is_larger in sides if is_read else ():
                if is_same(candidate, value) and is_same(record, best):
                    extreme = filled(f"{'max' if is_larger else 'min'}(_0, _1)", record, candidate)
                    return as_update(best, extreme) or branch
    return branch


def _separate_exports(nest: Nest) -> None:
    """Give a temporary that outlives its loop a new variable, and assign the old one from it."""
    for loop in [each for each in walk([nest.loop]) if isinstance(each, Loop)]:
        live: dict[Statement, set[str]] = {}
        live_before([nest.loop], nest.outputs, live)
        _start_counter(nest, loop, live[loop])
        exported = live[loop] - live_before(loop.body, set())
        for variable in filter(exported.__contains__, bound_in(loop.body)):
            inside = list(walk(loop.body))
            uses = sum(bound_by(each) == variable or variable in read_by(each) for each in inside)
            block = _innermost_block(loop.body, variable)
            if uses > 1 and always_assigns(block, variable) and not loop.running:
                temporary = nest.fresh(variable)
                rename(loop.body, variable, temporary)
                block.append(Assign(name(variable), name(temporary)))


def _innermost_block(block: list[Statement], variable: str) -> list[Statement]:
    holders = [each for each in block if variable in bound_in([each])]
    inner = [b for each in holders for b in blocks_of(each) if variable in bound_in(b)]
    return _innermost_block(inner[0], variable) if len(holders) == len(inner) == 1 else block


def _start_counter(nest: Nest, loop: Loop, live: set[str]) -> None:
    """The counter of a loop that breaks is often read after it, and is set if there was a pass."""
    match loop.body:
        case [If(body=[Assign(ast.Name(id=counter), ast.Name(id=value)), *_])] if loop.running:
            if value == loop.variable and counter in live:
                for block in (b for each in walk([nest.loop]) for b in blocks_of(each)):
                    if loop in block:
                        block.insert(block.index(loop), Assign(name(counter), loop.start))
                        loop.must_run = True
                        return
