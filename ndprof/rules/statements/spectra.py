"""Real data that goes through complex Fourier transforms."""

import ast
from collections.abc import Iterator
from typing import Any, NamedTuple

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.patterns import literal, operation
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.source.draft import Draft
from ndprof.source.effects import (
    Effects,
    effects,
    effects_between,
    is_path,
    is_pure,
    leaves_alone,
    may_rebind,
)
from ndprof.source.module import Module
from ndprof.source.temporaries import runs_first

#: The real part of an inverse transform depends only on the conjugate-symmetric part of a filter,
#: and half of that part says all.
_FILTERED = '''
def filtered(spectrum, factor, shape, axes):
    """Return ifftn(factor * fftn(x)).real, given rfftn(x) and the shape of x."""
    shape = np.broadcast_shapes(shape, np.shape(factor))
    factor = np.broadcast_to(factor, shape)
    mirrored = np.roll(np.flip(factor, axes), 1, axes)
    half = (slice(None),) * axes[-1] + (slice(shape[axes[-1]] // 2 + 1),)
    product = np.add(factor[half], mirrored[half].conj(), dtype=complex)
    product *= spectrum
    product *= 0.5
    return np.fft.irfftn(product, [shape[axis] for axis in axes], axes)
'''
_KINDS = ("fft", "fft2", "fftn")


class Filter(NamedTuple):
    """One way from a spectrum to the real part of its inverse transform."""

    #: The spectrum, and the product or the `*=` that scales it, if any does.
    spectrum: ast.expr
    scaling: ast.expr | ast.AugAssign | None
    inverse: ast.Call
    real: ast.expr


class Transform(NamedTuple):
    module: Module
    forward: ast.Call
    axes: tuple[int, ...]
    filters: list[Filter]


def _axes(module: Module, call: ast.AST, name: str) -> tuple[int, ...] | None:
    """Return the axes of a transform that is given nothing else, if they are written out."""
    found = operation(module, call)
    if not found or found.name != f"fft.{name}" or len(found.positional) != 1:
        return None
    signal = module.seen.type(found.positional[0])
    if not (signal and signal.is_array and found.keywords.keys() <= {"axis", "axes"}):
        return None
    try:
        given = [ast.literal_eval(value) for value in found.keywords.values()]
    except ValueError:
        return None
    default = {"t": -1, "2": (-2, -1), "n": tuple(range(signal.ndim))}[name[-1]]
    axes: Any = given[0] if given and given[0] is not None else default
    return tuple(axis % signal.ndim for axis in ([axes] if isinstance(axes, int) else axes))


def _find(site: Site) -> Iterator[Transform]:
    module, node = site
    for kind in _KINDS if isinstance(node, ast.Call) and module.seen.rows(node) else ():
        axes = _axes(module, node, kind)
        if axes and isinstance(node, ast.Call) and runs_first(module, node):
            filters = _follow(module, node, node, None)
            if filters and all(_axes(module, each.inverse, f"i{kind}") == axes for each in filters):
                yield Transform(module, node, axes, filters)


def _follow(
    module: Module, value: ast.expr, spectrum: ast.expr, scaling: ast.expr | ast.AugAssign | None
) -> list[Filter]:
    """Return where a spectrum ends up. Empty if any of its uses is of another kind."""
    if scaling is None:
        spectrum = value
        while _scales(module, parent := module.file.parent(value), value):
            assert isinstance(parent, ast.expr)
            scaling = value = parent
    match module.file.parent(value):
        case ast.Call(args=[given]) as inverse if given is value:
            real = _real_part(module, inverse)
            return [Filter(spectrum, scaling, inverse, real)] if real else []
        case ast.AugAssign(op=ast.Mult() | ast.Div(), target=ast.Name() as name) as update:
            if name is not value or scaling is not None:
                return []
            spectrum, scaling = name, update
        case ast.Assign(targets=[ast.Name() as name]) if not isinstance(value, ast.Name):
            pass  # an update through a second name would reach the first
        case _:
            return []
    uses = module.flow.uses(name) or []
    is_sole = all(module.flow.definitions(use) == {name} for use in uses)
    ways = [_follow(module, use, spectrum, scaling) for use in uses] if is_sole else []
    return [each for way in ways for each in way] if all(ways) else []


def _scales(module: Module, node: ast.AST | None, operand: ast.expr) -> bool:
    match node:
        case ast.BinOp(op=ast.Mult()) | ast.UnaryOp(op=ast.USub()):
            pass
        case ast.BinOp(op=ast.Div(), left=left) if left is operand:
            pass
        case _:
            return False
    return _same_forms(module, node, operand)


def _same_forms(module: Module, first: ast.expr, second: ast.expr) -> bool:
    forms = [{(a.dtype, a.shape) for a in module.seen.arrays(node)} for node in (first, second)]
    return bool(forms[0]) and forms[0] == forms[1]


def _real_part(module: Module, inverse: ast.Call) -> ast.expr | None:
    """Return the `.real` that is all which is read of an inverse transform."""
    value: ast.expr = inverse
    match module.file.parent(inverse):
        case ast.Assign(targets=[ast.Name() as name]):
            match module.flow.uses(name):
                case [use] if module.flow.definitions(use) == {name}:
                    value = use
    parent = module.file.parent(value)
    found = operation(module, parent) if parent else None
    return parent if isinstance(parent, ast.expr) and found and found.name == "real" else None


def _factors(found: Filter) -> list[tuple[str, ast.expr | None]]:
    """Return the sign and the operand of each step that scales the spectrum, in their order."""
    steps: list[tuple[str, ast.expr | None]] = []
    node = found.scaling
    while node is not None and node is not found.spectrum:
        sign = "/" if isinstance(getattr(node, "op", None), ast.Div) else "*"
        match node:
            case ast.AugAssign(value=value):
                return [(sign, value)]
            case ast.UnaryOp(operand=node):
                steps.insert(0, ("-", None))
            case ast.BinOp(left=left, right=right):
                is_left = any(each is found.spectrum for each in ast.walk(left))
                node, other = (left, right) if is_left else (right, left)
                steps.insert(0, (sign, other))
    return steps


def _has_pure_factors(found: Transform) -> bool:
    module = found.module
    factors = [node for each in found.filters for _, node in _factors(each) if node]
    spectra = {ast.dump(each.spectrum) for each in found.filters}
    is_linear = not any(ast.dump(n) in spectra for factor in factors for n in ast.walk(factor))
    # One product that feeds several inverse transforms would be computed for each.
    scalings = [each.scaling for each in found.filters if each.scaling]
    return (
        is_linear
        and len(set(scalings)) == len(scalings)
        and all(is_pure(module, node) for node in (found.forward, *factors))
    )


def _has_steady_factors(found: Transform) -> bool:
    """Each filter is computed later than before, at its inverse transform."""
    module = found.module
    for each in found.filters:
        value = effects(module, *(node for _, node in _factors(each) if node))
        if each.scaling and module.flow.step(each.scaling) is not module.flow.step(each.inverse):
            change = effects_between(module, each.scaling, each.inverse)
            change |= Effects(binds=effects(module, module.file.statement(each.scaling)).binds)
            if leaves_alone(module, change, value) != frozenset():
                return False
    return True


def _is_real(found: Transform) -> bool:
    return {array.dtype for array in found.module.seen.arrays(found.forward.args[0])} == {"<f8"}


def _rewrite(found: Transform) -> Iterator[Rewrite]:
    module, forward = found.module, found.forward
    draft = Draft(module, forward)
    signal: ast.expr | str = forward.args[0]
    statement = module.file.statement(forward)
    if not is_path(forward.args[0]):
        signal = draft.fresh("signal")
        draft.insert_before(statement, draft.fill("a = b", {"a": signal, "b": forward.args[0]}))
    shape = draft.fill("signal.shape", {"signal": signal})
    if isinstance(signal, ast.expr) and not all(_keeps(found, each) for each in found.filters):
        name = draft.fresh("shape", "full_shape")
        draft.insert_before(statement, f"{name} = {shape}")
        shape = name

    kind = (module.scopes.qualified(forward.func) or "").rpartition(".")[2]
    settings = [f"{keyword.arg}={draft.text(keyword.value)}" for keyword in forward.keywords]
    arguments = ", ".join([draft.text(signal), *settings])
    changes: dict[ast.expr, str] = {forward: f"{draft.spell(f'numpy.fft.r{kind}')}({arguments})"}
    for each in found.filters:
        _filter(draft, found, each, shape, changes)
    for node, text in changes.items():
        if not any(module.file.is_within(node, outer) for outer in changes if outer is not node):
            draft.replace(node, text)
    calls = [forward, *(each.inverse for each in found.filters)]
    yield Rewrite(draft, forward, saving=0.45, affected=calls)


def _keeps(found: Transform, each: Filter) -> bool:
    """Whether the signal's name still means the signal at the inverse transform."""
    module = found.module
    if module.flow.step(found.forward) is module.flow.step(each.inverse):
        return True
    change = effects(module, module.file.statement(found.forward))
    change |= effects_between(module, found.forward, each.inverse)
    return not may_rebind(module, change, effects(module, found.forward.args[0]))


def _filter(
    draft: Draft, found: Transform, each: Filter, shape: str, changes: dict[ast.expr, str]
) -> None:
    """Add the new text of each node on one way, from the inside out."""

    def text(node: ast.expr) -> str:
        return changes.get(node) or draft.text(node)

    if isinstance(each.scaling, ast.AugAssign):
        draft.delete(each.scaling)
    elif each.scaling is not None:
        changes[each.scaling] = text(each.spectrum)
    arguments = text(each.inverse.args[0]), _product(draft, _factors(each)), shape, str(found.axes)
    changes[each.inverse] = f"{draft.define('filtered', _FILTERED)}({', '.join(arguments)})"
    real = operation(found.module, each.real)
    assert real is not None
    changes[each.real] = text(real.positional[0])


def _product(draft: Draft, steps: list[tuple[str, ast.expr | None]]) -> str:
    text, is_single = "", [sign for sign, _ in steps] == ["*"]
    for sign, node in sorted(steps, key=lambda step: step[1] is None):
        if node is None:
            text = draft.fill("-a", {"a": text or "1"})
            continue
        # Each factor met complex numbers, and so did not wrap around, or raise as a divisor.
        is_wide = is_single or _is_wide(draft.module, node, sign)
        factor = "b" if is_wide else "np.asarray(b, complex)"
        template = f"a {sign} {factor}" if text or sign == "/" else factor
        text = draft.fill(template, {"a": text or "1", "b": node})
    return text or "1"


def _is_wide(module: Module, factor: ast.expr, sign: str) -> bool:
    types = module.seen.types(factor)
    is_double = bool(types) and all(each.dtype in ("<f8", "<c16") for each in types)
    may_raise = sign == "/" and any(each.is_python_number for each in types)
    return literal(factor) not in (NotImplemented, 0) or (is_double and not may_raise)


_FIELD = {"v": "array(n, m)", "gain": "array(n, m, dtype='c16')"}

REAL_FFT = SourceRule(
    name="real-fft",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="Real data is transformed, filtered and transformed back, and only the real part "
    "is kept. The real transforms do that in half the work. The patch adds a small function that "
    "applies the filter, and is right whether or not the filter is symmetric.",
    example=example("return np.real(np.fft.ifftn(gain * np.fft.fftn(v)))", **_FIELD),
    pattern=_find,
    conditions=[
        where(
            "the data is float64",
            _is_real,
            example("return np.fft.ifft(np.fft.fft(v) * 2).real", v="array(n, dtype='c16')"),
        ),
        where(
            "the filter has no side effects, and is not made from the spectrum",
            _has_pure_factors,
            example("s = np.fft.fft(v)\nreturn np.fft.ifft(s * s).real", v="array(n)"),
        ),
        where(
            "the filter does not change before the inverse transform",
            _has_steady_factors,
            example("s = np.fft.fft(v) * gain\ngain += 1\nreturn np.fft.ifft(s).real", **_FIELD),
        ),
    ],
    pays=lambda found: any(a.size >= 4096 for a in found.module.seen.arrays(found.forward)),
    replacement=_rewrite,
    reorders=True,
    more_examples=[
        example(
            """
            spectrum = np.fft.fft(v, axis=0)
            spectrum *= gain
            result = np.fft.ifft(spectrum, axis=0)
            return result.real
            """,
            **_FIELD,
        ),
        example(
            """
            v = np.fft.fft2(v + 1)
            return np.fft.ifft2(1j * gain * v).real, np.real(np.fft.ifft2(-v / (2 + abs(gain[0]))))
            """,
            **_FIELD,
        ),
        example("v = -np.fft.fftn(v) * gain\nv = np.fft.ifftn(v).real\nreturn v", **_FIELD),
        example(
            "return np.fft.ifftn(2 * np.fft.fftn(v, axes=(0,)), axes=(0,)).real", v="array(n, m)"
        ),
    ],
    traps=[
        example(
            """
            spectrum, total = np.fft.fft(v), 0
            for _ in range(3):
                s = spectrum
                s *= gain
                total += np.fft.ifft(s).real
            return total
            """,
            v="array(n)",
            gain="array(n)",
        ),
        example("s = np.fft.fft(v)\nreturn np.fft.ifft(s * gain).real, abs(s)", **_FIELD),
        example("return np.fft.ifft(np.fft.fft(v, axis=0) * gain).real", **_FIELD),
        example(
            "return np.fft.ifft(np.fft.fft(v) * k * k).real, np.fft.ifft(-np.fft.fft(v) * k).real",
            v="array(n)",
            k="array(n, dtype='u1')",
        ),
        example("return np.fft.ifft(-np.fft.fft(v) * kept).real", v="array(n)", kept="mask(n)"),
        example("return len(np.fft.ifft(np.fft.fft(v) / s).real)", v="array(n)", s="float(n - 3)"),
    ],
)
