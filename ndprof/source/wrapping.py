"""Breaks a long formula into lines."""

import re

#: The width of new lines.
COLUMNS = 88
_OPERATOR = re.compile(r" (?=[-+*/] )")


def wrapped(formula: str, indent: str) -> str:
    """Return a formula that starts after `indent`, with breaks before its outermost operators.

    It needs brackets around it. One that holds a string or a comment stays as it is.
    """
    if {*formula} & {*"'\"#\\"}:
        return formula
    formula = re.sub(r"(?<=[(\[]) | (?=[)\]])", "", " ".join(formula.split()))
    lines, start = [], 0
    room = max(COLUMNS - len(indent), COLUMNS // 2)
    while len(formula) - start > room:
        places = _OPERATOR.finditer(formula, start + room // 3, start + room + 2)
        ranked = [(_looseness(formula, place.start()), place.start()) for place in places]
        if not ranked:
            break
        lines.append(formula[start : (end := max(ranked)[1])])
        start = end + 1
    return f"\n{indent}".join([*lines, formula[start:]])


def _looseness(formula: str, place: int) -> tuple[int, bool]:
    before = formula[:place]
    depth = sum(map(before.count, "([{")) - sum(map(before.count, ")]}"))
    return -depth, formula[place + 1] in "+-"
