"""Writes one OpenCL kernel for a chain of pyopencl's elementwise ops.

Each op is a statement that computes as pyopencl's own kernel does. So NaN goes through `maximum`,
and a zero has the sign that it had, which decides between the infinities of a later division.
"""

import enum
from typing import NamedTuple

C_TYPES = {"<f4": "float", "<f8": "double"}
#: By NumPy's name, the op in OpenCL C.
FORMULAS = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "power": "pow({0}, {1})",
    "maximum": "isnan({0}) || isnan({1}) ? NAN : fmax({0}, {1})",
    "minimum": "isnan({0}) || isnan({1}) ? NAN : fmin({0}, {1})",
    "negative": "0 - {0}",
    "absolute": "fabs({0})",
    **{
        name.replace("a", "arc", name[0] == "a"): name + "({0})"
        for name in """
            acos asin atan cbrt ceil cos cosh exp exp2 expm1 fabs floor log log10 log1p log2 rint
            sin sinh sqrt tan tanh trunc
        """.split()  # noqa: SIM905
    },
}
#: pyopencl does these with its kernel for `a * x + b`. By the op and the position of the scalar.
_WITH_SCALAR = {
    ("multiply", 0): "{0} * {1} + 0",
    ("multiply", 1): "{0} * {1} + 0",
    ("divide", 1): "{0} * (1 / {1}) + 0",
}
_SUMS = ("add", "subtract", "negative")


class Kind(enum.StrEnum):
    """What an operand is. The value starts its name in the kernel."""

    ARRAY = "x"
    SCALAR = "c"
    DEVICE_SCALAR = "s"
    TEMPORARY = "t"  # the result of the statement with its number


class Operand(NamedTuple):
    kind: Kind
    number: int

    @property
    def name(self) -> str:
        return f"{self.kind}{self.number}"

    @property
    def value(self) -> str:
        return self.name + {Kind.ARRAY: "[i]", Kind.DEVICE_SCALAR: "[0]"}.get(self.kind, "")


class Statement(NamedTuple):
    op: str
    operands: tuple[Operand, ...]

    @property
    def ends_in_sum(self) -> bool:
        return self.op in _SUMS or self.formula.endswith("+ 0")

    @property
    def formula(self) -> str:
        kinds = [operand.kind for operand in self.operands]
        scalar_at = kinds.index(Kind.SCALAR) if Kind.SCALAR in kinds else -1
        template = _WITH_SCALAR.get((self.op, scalar_at), FORMULAS[self.op])
        return template.format(*(operand.value for operand in self.operands))


class FusedKernel(NamedTuple):
    """Its parameters are the result, and then its `inputs`."""

    dtype: str
    statements: tuple[Statement, ...]

    @property
    def inputs(self) -> list[Operand]:
        operands = (operand for statement in self.statements for operand in statement.operands)
        return [each for each in dict.fromkeys(operands) if each.kind is not Kind.TEMPORARY]

    @property
    def parameters(self) -> str:
        c_type = C_TYPES[self.dtype]
        declared = (f"{'' if o.kind is Kind.SCALAR else '*'}{o.name}" for o in self.inputs)
        return ", ".join(f"{c_type} {name}" for name in ("*out", *declared))

    @property
    def body(self) -> str:
        # NVIDIA's compiler merges a product into a later sum, where it cannot overflow, and it
        # ends a division or a function with a product too. No pragma stops that.
        summed = {term for each in self.statements if each.op in _SUMS for term in each.operands}
        targets = []
        for number, statement in enumerate(self.statements[:-1]):
            result = Operand(Kind.TEMPORARY, number)
            kept_apart = "volatile " if result in summed and not statement.ends_in_sum else ""
            targets.append(f"{kept_apart}{C_TYPES[self.dtype]} {result.name}")
        pairs = zip([*targets, "out[i]"], self.statements, strict=True)
        return "; ".join(f"{target} = {statement.formula}" for target, statement in pairs)

    @property
    def code(self) -> str:
        """How the user makes it."""
        return f'ElementwiseKernel(context, "{self.parameters}", "{self.body}")'
