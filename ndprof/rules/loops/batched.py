"""The rules that replace a loop by operations on whole arrays."""

import ast
import contextlib
from collections.abc import Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.rules.loops.busy import calling_share, cause_of, has_tiny_ops, is_busy, of_kind
from ndprof.rules.loops.nests import sites
from ndprof.rules.loops.nests.counting import counting
from ndprof.rules.loops.nests.nest import Nest, UnbatchableError, plain
from ndprof.rules.loops.patches import expression_rewrite, loop_rewrite
from ndprof.rules.loops.scratch import privatise
from ndprof.rules.loops.triangles import turned
from ndprof.rules.loops.unbranching import unbranch
from ndprof.rules.loops.variants import Variant, variants
from ndprof.rules.loops.wavefronts import skewed
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.source.draft import Draft
from ndprof.source.module import Helper, Module
from ndprof.source.temporaries import runs_first


def _batch_loop(site: Site) -> Iterator[Rewrite]:
    module, loop = site
    assert isinstance(loop, ast.For | ast.While)
    if isinstance(loop, ast.While) and not counting(module, loop):
        return
    try:
        nest = sites.of_loop(module, loop)
        found = _in_any_form(nest)
    except UnbatchableError as reason:
        inner = [n for n in ast.walk(loop) if isinstance(n, ast.For | ast.While) and n is not loop]
        is_innermost = 2 * module.seen.nanoseconds(*inner) <= module.seen.nanoseconds(loop)
        if is_innermost and has_tiny_ops(site):
            calls = map(module.seen.context.call, module.seen.rows_in(loop))
            advice = f"This loop cannot be batched: {reason}."
            if not any(call.op.device for call in calls):
                advice += " `ndprof fix --numba` tries compiling it."
            share, cause = calling_share(site), cause_of(module, loop)
            yield Rewrite(Draft(module, loop), loop, share, advice=advice, cause=cause)
        return
    yield from (loop_rewrite(variant.batch.nest, variant) for variant in found)


def _in_any_form(nest: Nest) -> list[Variant]:
    """Batch a nest as it stands, or else in another order, or with its statements rearranged."""
    try:
        return variants(nest)
    except UnbatchableError:
        for reorder in (turned, skewed):
            if changed := reorder(nest):
                with contextlib.suppress(UnbatchableError):
                    return variants(changed, staying=(changed.loop,))
        for change in (privatise, unbranch):
            with contextlib.suppress(UnbatchableError):
                if change(nest):
                    return variants(nest)
        raise


def _batch_comprehension(site: Site) -> Iterator[Rewrite]:
    module, node = site
    assert isinstance(node, ast.ListComp | ast.GeneratorExp)
    wish = "total" if sites.consumer_of(module, node) == "builtins.sum" else "values"
    with contextlib.suppress(UnbatchableError):
        yield from _expression_rewrites(
            sites.of_comprehension(module, node, Draft(module, node).fresh(wish)), wish
        )


def _batch_function(site: Site) -> Iterator[Rewrite]:
    module, call = site
    assert isinstance(call, ast.Call)
    draft = Draft(module, call)
    result = draft.fresh("values")
    with contextlib.suppress(UnbatchableError):
        if found := _vectorized(module, call.func):
            nest = sites.of_vectorize(draft, call, found[0], result, gives_floats=found[1])
            yield from _expression_rewrites(nest, "values")
        elif call.args[2:] and (helper := _function(module, call.args[0])):
            nest, wrapper = sites.of_apply_along_axis(draft, call, helper, result)
            yield from _expression_rewrites(nest, "values", wrapper)


def _expression_rewrites(nest: Nest, wish: str, wrapper: str = "{}") -> Iterator[Rewrite]:
    for variant in variants(nest) if runs_first(nest.module, nest.site) else ():
        draft = Draft(nest.module, nest.statement)
        for taken in (wish, *map(plain, nest.operands.values())):
            draft.fresh(taken)
        yield expression_rewrite(nest, variant, draft, wrapper)


def _calling_a_function(site: Site) -> Iterator[Site]:
    names = {call.op.name for call in site.module.seen.calls(site.node)}
    if isinstance(site.node, ast.Call) and names in ({"vectorize"}, {"apply_along_axis"}):
        yield site


def _function(module: Module, node: ast.expr) -> Helper | None:
    found = (module, node) if isinstance(node, ast.Lambda) else module.function(node)
    is_plain = found and not isinstance(found[0].file.parent(found[1]), ast.ClassDef)
    return Helper(*found, {}) if found and is_plain else None


def _vectorized(module: Module, callee: ast.expr) -> tuple[Helper, bool] | None:
    """Return the function that `np.vectorize` was given, and whether it was asked for floats."""
    scopes = module.scopes
    match scopes.bindings(scopes.variable_of(callee)) if isinstance(callee, ast.Name) else ():
        case [ast.FunctionDef(decorator_list=[decorator]) as function]:
            is_wrapped = scopes.qualified(decorator) == "numpy.vectorize"
            return (Helper(module, function, {}), False) if is_wrapped else None
        case [binding]:
            callee = getattr(module.file.parent(binding), "value", callee)
    match callee:
        case ast.Call(wrapper, [wrapped], given) if scopes.qualified(wrapper) == "numpy.vectorize":
            helper = _function(module, wrapped)
            types = (
                getattr(each.value, "elts", [each.value]) for each in given if each.arg == "otypes"
            )
            names = [scopes.qualified(each) for items in types for each in items]
            if helper and (
                not given or (not given[1:] and names in (["builtins.float"], ["numpy.float64"]))
            ):
                return helper, bool(given)
    return None


BATCH_LOOP = SourceRule(
    name="batch-loop",
    cause=PenaltyCause.SCALAR_ACCESS,
    explanation="A Python loop hands NumPy a few numbers at a time, so the calls cost far more "
    "than the arithmetic. The same operations on whole arrays do the work of all passes at once.",
    example=example(
        """
        slope = np.zeros(len(height))
        for i in range(1, len(height) - 1):
            slope[i] = (height[i + 1] - height[i - 1]) / (2 * spacing)
        return slope
        """,
        height="array(n)",
        spacing="number()",
    ),
    pattern=of_kind(ast.For, ast.While),
    pays=is_busy,
    replacement=_batch_loop,
    reorders=True,
)
BATCH_COMPREHENSION = SourceRule(
    name="batch-comprehension",
    cause=PenaltyCause.TINY_OPS,
    explanation="A comprehension calls NumPy once for each item, and each call costs far more than "
    "its arithmetic. The same operations on whole arrays give all the items at once.",
    example=example(
        "return np.array([np.linalg.norm(point - centre) for point in points])",
        points="array(n, k)",
        centre="array(k)",
    ),
    pattern=of_kind(ast.ListComp, ast.GeneratorExp),
    pays=is_busy,
    replacement=_batch_comprehension,
    reorders=True,
)
BATCH_FUNCTION = SourceRule(
    name="batch-function",
    cause=PenaltyCause.SCALAR_ACCESS,
    explanation="`np.vectorize` and `np.apply_along_axis` are Python loops, which call a function "
    "for each element or row. The function's operations can work on the whole array instead.",
    example=example(
        "return np.apply_along_axis(lambda row: row.max() - row.min(), 1, table)",
        table="array(n, k)",
    ),
    pattern=_calling_a_function,
    pays=is_busy,
    replacement=_batch_function,
    reorders=True,
)
