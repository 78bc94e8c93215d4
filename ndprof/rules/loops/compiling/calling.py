"""The code that calls a compiled function, in the place of the statements that it came from."""

import ast
import textwrap
from collections.abc import Collection, Sequence

from ndprof.rules.loops.compiling.interface import Interface
from ndprof.rules.loops.compiling.layout import COLUMNS, wrapped
from ndprof.rules.loops.patches import dedented
from ndprof.source.definitions import inferred_forms
from ndprof.source.draft import Draft
from ndprof.source.types import Type, type_of


def title_of(interface: Interface) -> str:
    """Name the function after the one that it comes from, and after what it computes."""
    last = interface.statements[-1]
    frame = interface.module.scopes.frame(last)
    loops = [each for each in getattr(frame, "body", ()) if isinstance(each, ast.For | ast.While)]
    targets = [n for n in ast.walk(last) if isinstance(getattr(n, "ctx", None), ast.Store)]
    made = max(targets, key=lambda node: getattr(node, "lineno", 0), default=last)
    made = made.value if isinstance(made, ast.Subscript) else made
    what = getattr(made, "id", None) or getattr(made, "attr", "result")
    if interface.expression:
        what = "".join(
            call.op.name for call in interface.module.seen.calls(interface.expression)[:1]
        )
        what = what.rpartition(".")[2] or "result"
    elif len(loops) == 1 and loops[0] in interface.statements:
        what = "loop"
    return f"{getattr(frame, 'name', 'main').strip('_')}_{what}"


def call_of(draft: Draft, interface: Interface, title: str) -> str:
    last = interface.statements[-1]

    def types(value: ast.expr) -> set[Type]:
        return set(map(type_of, inferred_forms(draft.module, value)))

    call = f"{title}({', '.join(interface.parameters)})"
    if interface.expression:
        return _as_before(draft, call, types(interface.expression))
    if interface.returns not in ([], [last]):
        values = (each.value or ast.Constant(None) for each in interface.returns)
        found = list(map(types, values))
        return f"return {_as_before(draft, call, set().union(*found) if all(found) else ())}"
    if interface.ends_itself and isinstance(last, ast.Assign | ast.Return) and last.value:
        start = f"{draft.text(interface.attribute)} =" if interface.attribute else "return"
        if not isinstance(last.value, ast.Tuple):
            return f"{start} {_as_before(draft, call, types(last.value))}"
        parts = last.value.elts
        if not any(_as_before(draft, "", types(each)) for each in parts):
            return f"{start} {call}"
        name = draft.fresh("results")
        items = (_as_before(draft, f"{name}[{i}]", types(each)) for i, each in enumerate(parts))
        return f"{name} = {call}\n{start} {', '.join(items)}{'' if parts[1:] else ','}"
    start = "return " if interface.returns else f"{', '.join(interface.results)} = "
    lines = [start + call if interface.returns or interface.results else call]
    for name in (each for each in interface.results if each not in interface.ranks):
        if (code := _as_before(draft, name, interface.types_of(name))) != name:
            lines.append(f"{name} = {code}")
    return "\n".join(lines)


def _as_before(draft: Draft, code: str, types: Collection[Type]) -> str:
    """Numba gives Python's numbers, which are made NumPy's again where the old ones were."""
    names = {each.name for each in types}
    if "numpy.float64" in names:
        names -= {"float", "int"}
    is_numpys = all(each.is_number for each in types) and all("." in name for name in names)
    return f"{draft.spell(names.pop())}({code})" if is_numpys and len(names) == 1 else code


def guarded(interface: Interface, tests: Sequence[str], call: str) -> str:
    """The old statements stay for the sizes at which NumPy would cut, stretch or raise."""
    module, file = interface.module, interface.module.file
    first, last = interface.statements[0], interface.statements[-1]
    indent = len(file.indent_of(first))
    if interface.expression and tests:
        return f"{call} if {' and '.join(tests)} else {file.text_of(interface.expression)}"
    if not tests:
        return call if interface.expression else wrapped(call, indent)
    old = dedented(module, first, file.between(file.start(first), file.end(last)))
    test = f"if {' and '.join(tests)}:"
    if len(test) + indent > COLUMNS:
        lines = "\n    and ".join(tests)
        test = f"if (\n    {lines}\n):"
    old = old if interface.returns else f"else:\n{textwrap.indent(old, '    ')}"
    return f"{test}\n{wrapped(textwrap.indent(call, '    '), indent)}\n{old}"
