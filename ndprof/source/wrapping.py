"""Breaks a long formula into lines."""

import re

#: The width of new lines.
COLUMNS = 88
#: A statement that is only a little longer reads better on one line.
_MOST_COLUMNS = 110
_OPERATOR = re.compile(r" (?=[-+*/] )")
_BRACKET = re.compile(r"\w\(|[][(){}]")
_STRING = re.compile(r""""[^"\n]*"|'[^'\n]*'""")
_ASSIGNMENT = re.compile(r"( *)([\w.]+(?:\[[^=]*\])? [-+*/]?=) (.*)")


def wrapped_assignment(line: str, margin: str) -> str:
    """Return a line that will stand after `margin`, in brackets if it has a long formula."""
    found = _ASSIGNMENT.fullmatch(line)
    if not found or len(margin + line) <= _MOST_COLUMNS:
        return line
    indent, target, formula = found.groups()
    inner = f"{indent}    "
    lines = wrapped(formula, margin + inner).replace(f"\n{margin}", "\n")
    return f"{indent}{target} (\n{inner}{lines}\n{indent})" if "\n" in lines else line


def wrapped(formula: str, indent: str) -> str:
    """Return a formula that starts after `indent`, with breaks before its outermost operators.

    It needs brackets around it. One with a comment, or with any but a plain string, stays as it is.
    """
    if {*formula} & {*"#\\"} or re.search(r"""["']{2}|(?<!["'\w])[rfRFtT]+["']""", formula):
        return formula
    strings = iter(_STRING.findall(formula))
    formula = _STRING.sub(lambda string: "\0" * len(string[0]), formula)
    formula = re.sub(r"(?<=[(\[]) | (?=[)\]])", "", " ".join(formula.split()))
    lines, start = [], 0
    room = max(COLUMNS - len(indent), COLUMNS // 2)
    while len(formula) - start > room:
        places = _OPERATOR.finditer(formula, start + room // 3, start + room + 2)
        outside = (each.start() for each in places if not _is_in_arguments(formula, each.start()))
        ranked = [(_looseness(formula, place), place) for place in outside]
        if not ranked:
            break
        lines.append(formula[start : (end := max(ranked)[1])])
        start = end + 1
    return re.sub("\0+", lambda _: next(strings), f"\n{indent}".join([*lines, formula[start:]]))


def _looseness(formula: str, place: int) -> tuple[int, bool]:
    before = formula[:place]
    depth = sum(map(before.count, "([{")) - sum(map(before.count, ")]}"))
    return -depth, formula[place + 1] in "+-"


def _is_in_arguments(formula: str, place: int) -> bool:
    """Whether a place is inside a call or an index, where a break would be hard to read."""
    opened: list[str] = []
    for bracket in _BRACKET.findall(formula[:place]):
        opened = opened[:-1] if bracket in ")]}" else [*opened, bracket]
    return any(each != "(" for each in opened)
