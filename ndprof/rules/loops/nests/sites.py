"""The nest of each kind of loop: a `for`, a comprehension, or NumPy calling a function."""

import ast
from collections.abc import Iterator, Mapping, Sequence

from ndprof.model.record import NOWHERE
from ndprof.ops.table import FACTS, Batching
from ndprof.rules.loops.nests.headers import loop_over, saw_other_types
from ndprof.rules.loops.nests.lowering import Lowering
from ndprof.rules.loops.nests.nest import (
    CAUGHT,
    Assign,
    Loop,
    Nest,
    Statement,
    UnbatchableError,
    Update,
    bound_by,
    bound_in,
    is_users,
    plain,
    users,
    walk,
)
from ndprof.rules.loops.nests.normalising import normalise
from ndprof.rules.loops.nests.syntax import filled, leaves, name
from ndprof.source.aliases import is_private
from ndprof.source.definitions import assigned_value
from ndprof.source.draft import Draft
from ndprof.source.effects import effects, is_path, is_pure
from ndprof.source.failures import is_resized, may_fail
from ndprof.source.module import Helper, Module

#: These make the same of an array as of the list of its rows.
_CONVERTERS = {f"numpy.{name}" for name in ("array", "asarray", "stack", "vstack")} | {
    f"numpy.{name}" for name, facts in FACTS.items() if facts.batching is Batching.REDUCTION
}
#: A handler for one of these takes all the errors that a value can cause, or none.
_UNCHOOSY = (
    "BaseException",
    "Exception",
    "ImportError",
    "KeyboardInterrupt",
    "OSError",
    "SystemExit",
)
_AS_OBJECTS = {"<f8": "float", "<i8": "int", "|b1": "bool"}


def of_loop(module: Module, loop: ast.For | ast.While) -> Nest:
    if leaves(loop, ast.Return) or leaves(loop.body, ast.Break):
        raise UnbatchableError("it may stop early")
    nest = _for_a_loop(module, loop)
    lowering = Lowering(nest)
    _finish(nest, lowering.block([loop]))
    for each in walk([nest.loop]):
        variable = bound_by(each) if isinstance(each, Update) and each.how == "append" else None
        if variable and is_users(variable) and _is_only_converted(module, loop, plain(variable)):
            nest.consumers[variable] = "array"
    return nest


def of_part(
    module: Module, loop: ast.For, statements: Sequence[ast.stmt], values: Mapping[ast.expr, str]
) -> Nest:
    """Return the nest of some of a loop's statements, which also gives names to some values."""
    nest = _for_a_loop(module, loop)
    nest.rest_may_fail = any(may_fail(module, e) for e in loop.body if e not in statements)
    lowering = Lowering(nest)

    def body() -> None:
        lowering.out += lowering.block(statements)
        for value, variable in values.items():
            lowered = lowering.expression(value)
            lowering.out.append(Assign(name(users(variable)), lowered))

    nest.loop = loop_over(lowering, loop.target, loop.iter, body, loop)
    if lowering.out or any(isinstance(each, Loop) for each in nest.loop.body):
        raise UnbatchableError("it has more than one level")
    return nest


def consumer_of(module: Module, node: ast.expr) -> str:
    """Return the function whose first argument a node is."""
    match module.file.parent(node):
        case ast.Call(function, [first, *_]) if first is node:
            return module.scopes.qualified(function) or ""
    return ""


def of_comprehension(module: Module, node: ast.ListComp | ast.GeneratorExp, result: str) -> Nest:
    """`result` is to take the place of the comprehension, or of the `sum` around it."""
    consumer = consumer_of(module, node)
    match module.file.parent(node), consumer:
        case ast.Call(_, [_], []) as call, "builtins.sum":
            nest = _for_a_result(module, call, result, "0")
        case ast.Call(_, [_], []), "builtins.max" | "builtins.min":
            nest = _for_a_result(module, node, result, "[]", consumer.removeprefix("builtins."))
        case _ if isinstance(node, ast.ListComp):
            nest = _for_a_result(
                module, node, result, "[]", "array" if consumer in _CONVERTERS else ""
            )
        case _, "builtins.list" | "numpy.fromiter":
            nest = _for_a_result(module, node, result, "[]")
        case _:
            raise UnbatchableError("it is a generator")
    lowering = Lowering(nest)
    lowering.comprehension(node, users(result), "append" if nest.site is node else "+")
    return _finish(nest, lowering.out)


def of_vectorize(
    draft: Draft, call: ast.Call, helper: Helper, result: str, *, gives_floats: bool
) -> Nest:
    """The function gets each element as a Python number, and its first result gives the dtype."""
    module = draft.module
    seen, made = module.seen, module.seen.type(call)
    arrays = {each: found for each in call.args if (found := seen.type(each)) and found.is_array}
    are_numbers = all(seen.is_number(each) for each in call.args if each not in arrays)
    if not (made and arrays and are_numbers) or call.keywords:
        raise UnbatchableError("its arguments are not arrays and numbers")
    if not all(
        each.dtype in _AS_OBJECTS and each.ndim == made.ndim > 0 for each in arrays.values()
    ):
        raise UnbatchableError("its arguments differ in rank, or have narrow types")

    nest = _for_a_result(module, call, result, "None")
    nest.operands, nest.has_own_dtype = _named(draft, call.args), gives_floats
    lowering, target = Lowering(nest), name(users(result))
    nest.sizes[target.id] = codes = [ast.unparse(lowering.expression(each)) for each in arrays]
    nest.forms[target] = seen.forms(call)
    empty = f"np.empty({codes[0]}.shape, {_AS_OBJECTS.get(made.dtype, 'complex')})"
    nest.initial[target.id] = ast.parse(empty, mode="eval").body
    nest.preconditions.append(f"{codes[0]}.size")
    nest.preconditions += [" == ".join(f"{each}.shape" for each in codes)] if codes[1:] else []

    counters = [nest.fresh("i") for _ in range(made.ndim)]
    index = ast.Tuple(list(map(name, counters)))
    arguments = [
        filled(
            f"{_AS_OBJECTS[arrays[each].dtype]}(_0[_1])" if each in arrays else "_0",
            lowering.expression(each),
            index,
        )
        for each in call.args
    ]
    value = _called(lowering, helper, arguments)
    body: list[Statement] = [*lowering.out, Assign(filled("_0[_1]", target, index), value)]
    for axis in reversed(range(made.ndim)):
        stop = filled(f"_0.shape[{axis}]", lowering.expression(next(iter(arrays))))
        body = [Loop(counters[axis], filled("0"), stop, filled("1"), body, call)]
    if nest.draws:
        raise UnbatchableError("it draws once more than it has elements")
    return _finish(nest, body)


def of_apply_along_axis(
    draft: Draft, call: ast.Call, helper: Helper, result: str
) -> tuple[Nest, str]:
    """The result is the list of what the function gives, and the template makes the array of it."""
    module, (_, given, array, *extras) = draft.module, call.args
    found, made = module.seen.type(array), module.seen.type(call)
    if not (found and found.is_array and found.ndim > 1) or call.keywords:
        raise UnbatchableError("it is given no array of several axes")
    numbers = {str(number): number % found.ndim for number in range(-found.ndim, found.ndim)}
    axis = numbers.get(ast.unparse(given))
    if axis is None or not (made and made.is_array and made.ndim <= found.ndim):
        raise UnbatchableError("its axis is not known, or its function gives matrices")
    nest = _for_a_result(module, call, result, "[]", "array")
    nest.operands, nest.is_typed_by_first = _named(draft, [array, *extras]), True
    lowering = Lowering(nest)
    counters = {n: nest.fresh("ijklm"[n % 5]) for n in range(found.ndim) if n != axis}
    parts: list[ast.expr] = [name(each) for each in counters.values()]
    parts.insert(axis, ast.Slice())
    line = filled("_0[_1]", lowering.expression(array), ast.Tuple(parts))
    value = _called(lowering, helper, [line, *map(lowering.expression, extras)])
    body: list[Statement] = [*lowering.out, Update(name(users(result)), "append", value)]
    stops = {n: filled(f"_0.shape[{n}]", lowering.expression(array)) for n in counters}
    for n in reversed(counters):
        body = [Loop(counters[n], filled("0"), stops[n], filled("1"), body, call)]
    nest.preconditions += (lengths := list(map(ast.unparse, stops.values())))
    is_vector, wrapper = made.ndim == found.ndim, "np.asarray({})"
    if lengths[1:]:
        wrapper = f"np.reshape({{}}, ({', '.join([*lengths, *(['-1'] if is_vector else [])])}))"
    if is_vector and axis != found.ndim - 1:
        wrapper = f"np.moveaxis({wrapper}, -1, {axis})" if lengths[1:] else f"{wrapper}.T"
    return _finish(nest, body), wrapper


def _named(draft: Draft, arguments: Sequence[ast.expr]) -> dict[ast.expr, str]:
    """Return a variable for each argument that is computed. None may change another."""
    computed = [each for each in arguments if not (is_path(each) or isinstance(each, ast.Constant))]
    if any(isinstance(e, ast.Starred) or not is_pure(draft.module, e) for e in computed):
        raise UnbatchableError("an argument does more than compute")
    return {each: users(draft.fresh("given", "argument")) for each in computed}


def _called(lowering: Lowering, helper: Helper, arguments: Sequence[ast.expr]) -> ast.expr:
    parameters = [*helper.function.args.posonlyargs, *helper.function.args.args]
    given = {each.arg: value for each, value in zip(parameters, arguments, strict=False)}
    return lowering.inline(helper, given)


def _for_a_loop(module: Module, loop: ast.stmt) -> Nest:
    handlers = _handlers(module, loop)
    expects_bad_index = any(
        getattr(node, "id", "") in ("IndexError", "LookupError")
        for each in handlers
        for node in ast.walk(each.type or ast.Pass())
    )
    if expects_bad_index or (handlers and may_fail(module, loop)):
        raise UnbatchableError(CAUGHT)
    nest = _for_a_site(module, loop)
    is_survived = any(map(_goes_on, _handlers_of_callers(module, loop)))
    nest.is_caught = is_survived and _leaves_traces(module, loop)
    return nest


def _handlers(module: Module, node: ast.AST) -> list[ast.ExceptHandler]:
    return [h for each in module.file.ancestors(node) for h in getattr(each, "handlers", ())]


def _leaves_traces(module: Module, loop: ast.stmt) -> bool:
    """Whether what a loop has done outlasts its function, if that raises."""
    change = effects(module, loop)
    changed = (origin for each in change.mutates for origin in each.origins)
    return bool(change.stores or change.draws) or not all(map(is_private, changed))


def _handlers_of_callers(module: Module, site: ast.AST) -> Iterator[ast.ExceptHandler]:
    """Yield those of each `try` of the user's through which the run came to a loop."""
    data, above = module.seen.context.data, set()
    for stack in module.seen.stacks_in(site):
        while (stack := data.stacks[stack].parent) != NOWHERE and stack not in above:
            above.add(stack)
    for frame in {data.frames[data.stacks[stack].frame] for stack in above}:
        caller = None if frame.library else module.project.module(frame.filename)
        node = caller and caller.seen.node_at(frame)
        yield from _handlers(caller, node) if caller and node else ()


def _goes_on(handler: ast.ExceptHandler) -> bool:
    """Whether the program goes on after an error that it takes."""
    is_interrupt = getattr(handler.type, "id", "") in ("KeyboardInterrupt", "SystemExit")
    return not (is_interrupt or isinstance(handler.body[-1], ast.Raise))


def _is_choosy(handler: ast.ExceptHandler) -> bool:
    return handler.type is not None and getattr(handler.type, "id", "") not in _UNCHOOSY


def _for_a_site(module: Module, site: ast.expr | ast.stmt) -> Nest:
    helpers = (module.helper(each) for each in ast.walk(site) if isinstance(each, ast.Call))
    parts = [(module, site), *((each.module, each.function) for each in helpers if each)]
    if any(saw_other_types(*each) for each in parts):
        raise UnbatchableError("some calls gave it arrays, and others lists or numbers")
    if is_resized(module, site):
        raise UnbatchableError("one of its arrays is resized, which a view of it would prevent")
    handlers = [*_handlers(module, site), *_handlers_of_callers(module, site)]
    is_choosy = any(map(_is_choosy, handlers))
    return Nest(module, module.file.statement(site), site, tells_errors_apart=is_choosy)


def _for_a_result(
    module: Module, site: ast.expr, result: str, initial: str, consumer: str = ""
) -> Nest:
    nest = _for_a_site(module, site)
    nest.consumers[users(result)] = consumer
    nest.initial[users(result)] = filled(initial)
    nest.outputs.add(users(result))
    return nest


def _finish(nest: Nest, block: list[Statement]) -> Nest:
    if len(block) != 1 or not isinstance(block[0], Loop):
        raise UnbatchableError("its header calls a helper")
    nest.loop = block[0]
    flow, variables = nest.module.flow, bound_in(block)
    nest.outputs.update(
        each
        for each in variables
        if is_users(each)
        and each not in nest.initial
        and flow.is_live_after(nest.statement, plain(each))
    )
    normalise(nest)
    return nest


def _is_only_converted(module: Module, loop: ast.stmt, variable: str) -> bool:
    """Whether a list is empty before the loop, and is only ever made into an array after it."""
    file = module.file
    match list(module.flow.reaching(module.scopes.variable(variable, loop), loop)):
        case [ast.Name() as binding] if (statement := file.statement(binding)) in file.block(loop):
            value, is_alone = (
                assigned_value(binding, file),
                not getattr(statement, "targets", [])[1:],
            )
            later = [
                each for each in module.flow.uses(binding) or () if not file.is_within(each, loop)
            ]
            consumers = {consumer_of(module, each) for each in later}
            is_empty = value is not None and ast.unparse(value) == "[]"
            # Each `asarray` of a list is a new array, and each of an array is that array.
            is_shared = bool(later[1:]) and "numpy.asarray" in consumers
            is_converted = bool(consumers) and consumers <= _CONVERTERS
            return is_empty and is_alone and is_converted and not is_shared
    return False
