"""When an expression needs brackets."""

import ast
import copy


def needs_parentheses(text: str, place: ast.expr, parent: ast.AST | None) -> bool:
    """Whether code that is written in the place of a child would be read otherwise without them."""
    if isinstance(parent, ast.Subscript) and place is parent.slice:
        return False
    try:
        expression = ast.parse(text, mode="eval").body
    except SyntaxError:  # it is a slice, or spans lines and so needs brackets of some kind
        return "\n" in text and not isinstance(parent, ast.Call | ast.keyword | ast.List)
    if _is_bracketed(text, expression) or not isinstance(parent, ast.expr | ast.comprehension):
        return (
            isinstance(expression, ast.Tuple) and isinstance(parent, ast.keyword) and text[0] != "("
        )
    if isinstance(parent, ast.NamedExpr):
        return isinstance(expression, ast.Tuple)
    # The standard library's writer knows the grammar, so see whether it adds any.
    marker = ast.Name("_")
    plain = ast.unparse(_with_child(parent, place, marker))
    bare = ast.unparse(expression)
    written = ast.unparse(_with_child(parent, place, expression))
    return len(written) > len(plain) - 1 + len(bare) or isinstance(expression, ast.Tuple)


def _is_bracketed(text: str, expression: ast.expr) -> bool:
    if isinstance(expression, ast.Tuple) and expression.elts:
        return text.endswith(")") and expression.elts[0].col_offset > 0 and text.startswith("(")
    return expression.col_offset > 0 or expression.lineno > 1


def _with_child(parent: ast.AST, old: ast.expr, new: ast.expr) -> ast.AST:
    changed = copy.copy(parent)
    for name, value in ast.iter_fields(parent):
        if isinstance(value, list):
            setattr(changed, name, [new if item is old else item for item in value])
        elif value is old:
            setattr(changed, name, new)
    return changed
