"""The hint for elementwise ops that one kernel could do."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ndprof.graph.device_commands import typed_arrays
from ndprof.graph.device_graph import elements
from ndprof.graph.flow import Node
from ndprof.model.calls import Array, Effect
from ndprof.model.findings import PenaltyCause
from ndprof.penalties.device import launches
from ndprof.replay.device.fused import C_TYPES, FORMULAS, FusedKernel, Kind, Operand, Statement
from ndprof.replay.device.steps import Step, step_of
from ndprof.rules.device.costs import DeviceCosts, device_hint
from ndprof.rules.rule import Rule
from ndprof.rules.saving import Saving

if TYPE_CHECKING:
    from ndprof.replay.device.timer import DeviceTimer

_LEAST_GAIN = 0.15
#: Unmeasured, one kernel is taken to cost as the costliest op, and this share of each other one.
_FUSED_SHARE = 0.25
_UNCHECKED = " Only a measurement runs it against these ops, and there has been none."


@device_hint(
    "unfused-chain",
    PenaltyCause.UNFUSED_CHAIN,
    "Elementwise ops hand temporaries to each other, each with a launch and a pass over memory."
    " One `ElementwiseKernel` would do, and the hint writes it out where it can.",
    "for _ in range(100):\n    y = clmath.sin(x * 2 + x) - x",
)
def unfused_chain(rule: Rule, costs: DeviceCosts) -> Iterator[Saving]:
    for chain in sorted(launches.chains(costs.graph), key=costs.of_all, reverse=True):
        spent = {node.index: costs.of(node) for node in chain}
        spent_ns, longest_ns = sum(spent.values()), max(spent.values())
        if spent_ns < costs.least_ns:
            return
        kernel, ratio = fuse(chain), None
        if kernel is not None:
            race = functools.partial(_race, chain, kernel)
            agrees, ratio = costs.measure(chain[-1], race, builds=True) or (True, None)
            kernel = kernel if agrees else None
        guess = (longest_ns + _FUSED_SHARE * (spent_ns - longest_ns)) / spent_ns
        share = 1 - (ratio or guess)
        if share >= _LEAST_GAIN:
            yield Saving(
                rule,
                chain[-1],
                {row: (ns, share) for row, ns in spent.items()},
                f"{len(chain)} ops each launch a kernel and go through memory. One kernel would"
                f" do: make `{kernel.code if kernel else 'ElementwiseKernel'}` once, and call it"
                " here.",
                measured=ratio is not None,
                caveat="The new kernel needs a build of its own. Its inputs must not change between"
                " these ops, nor overlap a different part of its output."
                + (_UNCHECKED if kernel and ratio is None else ""),
            )


def fuse(chain: Sequence[Node]) -> FusedKernel | None:
    """Return the one kernel, if it has a formula for every op and all is in one float type."""
    dtypes = {array.dtype for node in chain for array in typed_arrays(node.call)}
    if len(dtypes) > 1 or not dtypes <= C_TYPES.keys():
        return None
    if not all(node.name in FORMULAS and step_of(node) for node in chain):
        return None
    inputs: dict[object, Operand] = {}
    statements: list[Statement] = []
    for node in chain:
        operands: list[Operand] = []
        for position, argument in enumerate(node.call.arguments[: node.call.op.inputs]):
            if isinstance(argument, Array) and argument.same_as is not None:
                operands.append(operands[0])
            elif (producer := launches.temporary(node, position)) in chain[: len(statements)]:
                operands.append(Operand(Kind.TEMPORARY, chain.index(producer)))
            else:
                kind = _kind(argument)
                number = sum(each.kind is kind for each in inputs.values())
                key = _sole_maker(node, position) or (node, position)
                operands.append(inputs.setdefault(key, Operand(kind, number)))
        statements.append(Statement(node.name, tuple(operands)))
    return FusedKernel(dtypes.pop(), tuple(statements))


def _kind(argument: object) -> Kind:
    if not (isinstance(argument, Array) and argument.on_device):
        return Kind.SCALAR
    return Kind.ARRAY if argument.shape else Kind.DEVICE_SCALAR


def _sole_maker(node: Node, position: int) -> Node | None:
    """Return the op that made this very array, once. Others may differ from place to place."""
    maker, array = node.producer(position), node.array(position)
    if not (maker and array and maker.result and maker.count == 1):
        return None
    is_whole = (maker.result.shape, maker.result.strides) == (array.shape, array.strides)
    is_new = maker.call.effect is Effect.COMPUTE and maker.call.destination is None
    return maker if is_whole and is_new else None


def _race(
    chain: Sequence[Node], kernel: FusedKernel, timer: DeviceTimer
) -> tuple[bool, float | None]:
    """Return whether the kernel gives what the ops give, and its time as a share of theirs."""
    if not timer.agrees(kernel):
        return False, None
    steps: list[Step] = list(filter(None, map(step_of, chain)))
    size = elements(chain[-1])
    return True, timer.fused_ns(kernel, size) / timer.device_ns(steps, size)
