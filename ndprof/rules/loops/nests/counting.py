"""Recognises a `while` that only counts, and so is a `for` over a range."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from ndprof.rules.loops.nests.lowerer import Lowerer
from ndprof.rules.loops.nests.nest import Assign, Loop, is_users, users
from ndprof.rules.loops.nests.syntax import filled, leaves, name
from ndprof.source.effects import effects, effects_between, is_path, may_rebind
from ndprof.source.module import Module

#: For each test: the direction in which the counter must go, and what the range adds to the bound.
_TESTS = {ast.Lt: (1, 0), ast.LtE: (1, 1), ast.Gt: (-1, 0), ast.GtE: (-1, -1)}


class Counting(NamedTuple):
    counter: ast.Name
    start: ast.expr
    #: The range stops at their sum.
    bound: ast.expr
    beyond: int
    step: int
    #: The variables in the start and the bound that the run did not show to be integers.
    unknowns: list[ast.expr]


def counting(module: Module, loop: ast.While) -> Counting | None:
    """Return the range of `i = a`, `while i < b:` and a last line `i += 1`, or of the like."""
    match loop.test, loop.body:
        case ast.Compare(ast.Name() as counter, [test], [bound]), [
            _,
            *_,
            ast.AugAssign(target, ast.Add() | ast.Sub() as op, ast.Constant(int() as size)),
        ] if type(test) in _TESTS and ast.unparse(target) == counter.id:
            step = int(size) if isinstance(op, ast.Add) else -size
            direction, beyond = _TESTS[type(test)]
        case _:
            return None
    match [module.file.parent(each) for each in module.flow.definitions(counter) - {target}]:
        case [ast.Assign([ast.Name()], start) as first] if first in module.file.block(loop):
            pass
        case _:
            return None
    terms = [*_terms(module, start), *_terms(module, bound)]
    variables = [each for each in terms if each]
    has_jump = leaves(loop.body, ast.Break, ast.Continue, ast.Return) or loop.orelse
    if step * direction <= 0 or has_jump or len(variables) < len(terms):
        return None
    variable = module.scopes.variable_of(counter)
    is_own = not module.scopes.is_read_elsewhere(variable)
    is_own &= not module.flow.is_live_after(loop, counter.id)
    inside, ends = effects(module, *loop.body[:-1]), effects(module, start, bound)
    changes = inside, effects_between(module, first, loop)
    has_moved = any(each.unknown or may_rebind(module, each, ends) for each in changes)
    if has_moved or not is_own or variable in inside.binds | ends.reads:
        return None
    unknowns = [n for n in variables if {each.name for each in module.seen.types(n)} != {"int"}]
    return Counting(counter, start, bound, beyond, step, unknowns)


def add_if_counting(lowering: Lowerer, node: ast.While) -> bool:
    """Add a `while` as a loop over a range, if it is one."""
    nest = lowering.nest
    if not (found := counting(lowering.frame.module, node)):
        return False
    codes = [ast.unparse(lowering.expression(each)) for each in found.unknowns]
    codes = [each for each in codes if each not in lowering.counters]
    # Their types are asked for before the nest, where an inner loop's may not exist yet.
    names = (each for each in ast.walk(nest.statement) if isinstance(each, ast.Name))
    bound = {users(each.id) for each in names if isinstance(each.ctx, ast.Store)}
    are_given = all(is_users(each) and each not in bound for each in codes)
    if not (are_given and (node is nest.statement or "." not in "".join(codes))):
        return False
    nest.preconditions += (f"isinstance({each}, int)" for each in codes)
    variable, counter = nest.fresh(found.counter.id), lowering.expression(found.counter)
    start, stop = map(lowering.expression, (found.start, found.bound))
    stop = filled(f"_0 + {found.beyond}", stop) if found.beyond else stop
    lowering.counters.add(ast.unparse(counter))
    body = [Assign(counter, name(variable)), *lowering.block(node.body[:-1])]
    lowering.counters.discard(ast.unparse(counter))
    lowering.out.append(Loop(variable, start, stop, filled(str(found.step)), body, node))
    return True


def _terms(module: Module, node: ast.expr) -> Iterator[ast.expr | None]:
    """Yield the variables of integer arithmetic, and None for anything that is not that."""
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.FloorDiv(), right):
            yield from (*_terms(module, left), *_terms(module, right))
        case ast.Constant(int()) | ast.UnaryOp(ast.USub(), ast.Constant(int())):
            pass
        case ast.Call(callee, [array], []) if module.scopes.qualified(callee) == "builtins.len":
            yield from () if module.seen.arrays(array) else [None]  # a list can grow
        case ast.Subscript(ast.Attribute(array, "shape"), ast.Constant(int())) if is_path(array):
            pass
        case _:
            yield node if is_path(node) else None
