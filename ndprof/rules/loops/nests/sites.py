"""The nest of each kind of loop: a `for`, a comprehension, or NumPy calling a function."""

import ast
from collections.abc import Mapping, Sequence

from ndprof.rules.loops.nests.headers import loop_over
from ndprof.rules.loops.nests.lowering import Lowering
from ndprof.rules.loops.nests.nest import (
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
from ndprof.source.effects import is_path
from ndprof.source.module import Helper, Module
from ndprof.source.values import may_fail

#: These make the same of an array as of the list of its rows.
_CONVERTERS = frozenset(
    f"numpy.{each}"
    for each in "argmax argmin array asarray max mean median min stack std sum vstack".split()  # noqa: SIM905
)
_AS_OBJECTS = {"<f8": "float", "<i8": "int", "|b1": "bool"}


def of_loop(module: Module, loop: ast.For) -> Nest:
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


def consumer_of(module: Module, node: ast.expr) -> str | None:
    """Return the function whose first argument a node is."""
    call = module.file.parent(node)
    is_first = isinstance(call, ast.Call) and call.args[:1] == [node]
    return module.scopes.qualified(call.func) if is_first else None  # type: ignore[union-attr]


def of_comprehension(module: Module, node: ast.ListComp | ast.GeneratorExp, result: str) -> Nest:
    """`result` is to take the place of the comprehension, or of the `sum` around it."""
    consumer, call = consumer_of(module, node) or "", module.file.parent(node)
    is_alone = isinstance(call, ast.Call) and not call.args[1:] and not call.keywords
    is_sum = consumer == "builtins.sum" and is_alone
    nest = _for_a_result(module, call if is_sum else node, result, "0" if is_sum else "[]")  # type: ignore[arg-type]
    if consumer in _CONVERTERS and isinstance(node, ast.ListComp):
        nest.consumers[users(result)] = "array"
    elif consumer in ("builtins.max", "builtins.min") and is_alone:
        nest.consumers[users(result)] = consumer.removeprefix("builtins.")
    elif isinstance(node, ast.GeneratorExp) and not (
        is_sum or consumer in ("builtins.list", "numpy.fromiter")
    ):
        raise UnbatchableError("it is a generator")
    lowering = Lowering(nest)
    lowering.comprehension(node, users(result), "+" if is_sum else "append")
    return _finish(nest, lowering.out)


def of_vectorize(module: Module, call: ast.Call, helper: Helper, result: str) -> Nest:
    """The function gets each element as a Python number, and its first result gives the dtype."""
    seen = module.seen
    arrays = [each for each in call.args if seen.arrays(each)]
    made, types = seen.arrays(call), [seen.type(each) for each in arrays]
    if (
        not (arrays and made and all(map(is_path, arrays)))
        or call.keywords
        or len({each.dtype for each in made}) > 1
    ):
        raise UnbatchableError("its arguments are not named arrays and numbers")
    if not all(
        each and each.dtype in _AS_OBJECTS and each.ndim == len(made[0].shape) > 0 for each in types
    ):
        raise UnbatchableError("its arguments differ in rank, or have narrow types")
    nest = _for_a_result(module, call, result, "None")
    lowering, rank = Lowering(nest), len(made[0].shape)
    first, *others = (ast.unparse(lowering.expression(each)) for each in arrays)
    dtype = _AS_OBJECTS.get(made[0].dtype, "complex")
    nest.initial[users(result)] = ast.parse(f"np.empty({first}.shape, {dtype})", mode="eval").body
    nest.preconditions += [
        f"{first}.size",
        *([" == ".join(f"{a}.shape" for a in (first, *others))] if others else []),
    ]
    nest.sizes[users(result)] = [first, *others]
    counters = [nest.fresh(wish) for wish in "ijklmn"[:rank]]
    index = ast.Tuple(list(map(name, counters)))
    arguments = []
    for each in call.args:
        value, found = lowering.expression(each), seen.type(each)
        if each in arrays and found:
            value = filled(f"{_AS_OBJECTS[found.dtype]}(_0[_1])", value, index)
        elif not ((seen.is_number(each) and is_path(each)) or isinstance(each, ast.Constant)):
            raise UnbatchableError("its arguments are not named arrays and numbers")
        arguments.append(value)
    target = name(users(result))
    nest.forms[target] = made
    body = lowering.collected(
        lambda: lowering.out.append(
            Assign(filled("_0[_1]", target, index), _called(lowering, helper, arguments))
        )
    )
    for axis in reversed(range(rank)):
        stop = filled(f"_0.shape[{axis}]", lowering.expression(arrays[0]))
        body = [Loop(counters[axis], filled("0"), stop, filled("1"), body, call)]
    if nest.draws:
        raise UnbatchableError("it draws once more than it has elements")
    return _finish(nest, body)


def of_apply_along_axis(module: Module, call: ast.Call, helper: Helper, result: str) -> Nest:
    """The result is the list of what the function gives for each row, or for each column."""
    _, axis, array, *extras = call.args
    found = module.seen.type(array)
    if not (found and found.is_array and found.ndim == 2 and is_path(array)) or call.keywords:
        raise UnbatchableError("its array has no name, or is no matrix")
    if not all(is_path(each) or isinstance(each, ast.Constant) for each in extras):
        raise UnbatchableError("its further arguments have no names")
    nest = _for_a_result(module, call, result, "[]")
    nest.consumers[users(result)] = "array"
    lowering, counter = Lowering(nest), nest.fresh("i")
    is_by_rows = ast.unparse(axis) in ("1", "-1")
    stop = filled("len(_0)" if is_by_rows else "_0.shape[1]", lowering.expression(array))
    nest.preconditions.append(ast.unparse(stop).replace("builtins.", ""))
    line = filled(
        "_0[_1]" if is_by_rows else "_0[:, _1]", lowering.expression(array), name(counter)
    )
    arguments = [line, *map(lowering.expression, extras)]
    body = lowering.collected(
        lambda: lowering.out.append(
            Update(name(users(result)), "append", _called(lowering, helper, arguments))
        )
    )
    return _finish(nest, [Loop(counter, filled("0"), stop, filled("1"), body, call)])


def _called(lowering: Lowering, helper: Helper, arguments: Sequence[ast.expr]) -> ast.expr:
    parameters = [*helper.function.args.posonlyargs, *helper.function.args.args]
    given = {each.arg: value for each, value in zip(parameters, arguments, strict=False)}
    return lowering.inline(helper, given)


def _for_a_loop(module: Module, loop: ast.For) -> Nest:
    is_tried = any(
        isinstance(each, ast.Try) and each.handlers for each in module.file.ancestors(loop)
    )
    if is_tried and may_fail(module, loop):
        raise UnbatchableError("a handler may use what the passes before an error have done")
    return Nest(module, loop, loop)


def _for_a_result(module: Module, site: ast.expr, result: str, initial: str) -> Nest:
    nest = Nest(module, module.file.statement(site), site)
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


def _is_only_converted(module: Module, loop: ast.For, variable: str) -> bool:
    """Whether a list is empty before the loop, and is only ever made into an array after it."""
    file, found = module.file, module.scopes.variable(variable, loop)
    match list(module.flow.reaching(found, loop)):
        case [ast.Name() as binding] if file.statement(binding) in file.block(loop):
            statement, uses = file.statement(binding), module.flow.uses(binding)
        case _:
            return False
    values = getattr(statement, "value", None)
    is_empty = all(
        ast.unparse(each) == "[]"
        for each in (values.elts if isinstance(values, ast.Tuple) else [values])
        if each
    )
    later = [each for each in uses or () if not file.is_within(each, loop)]
    is_alone = isinstance(statement, ast.Assign) and not statement.targets[1:]
    return (
        is_alone
        and is_empty
        and bool(later)
        and all(consumer_of(module, each) in _CONVERTERS for each in later)
    )
