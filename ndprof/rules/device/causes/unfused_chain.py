"""Elementwise ops hand temporaries to each other, each with a launch and a pass over memory."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from ndprof.graph.device_commands import typed_arrays
from ndprof.graph.flow import Node
from ndprof.model.calls import Array, Family
from ndprof.model.device import Command
from ndprof.model.findings import PenaltyCause
from ndprof.replay.device.steps import FORMULAS, Step, elements, step_of
from ndprof.rules.device.bench import Bench, rule_for
from ndprof.rules.device.scene import LOOP_CALLS, Scene, all_calls
from ndprof.rules.saving import Saving

if TYPE_CHECKING:
    from ndprof.replay.device.lab import Lab

_MOST_OPS = 32
_C_TYPES = {"<f4": "float", "<f8": "double"}
_LEAST_GAIN = 0.15


def affected(scene: Scene) -> Mapping[int, int]:
    return all_calls(_chains(scene))


def claims(scene: Scene, bench: Bench) -> Iterator[Saving]:
    for chain in sorted(_chains(scene), key=lambda chain: -sum(map(scene.cost_ns, chain))):
        costs = {node.index: scene.cost_ns(node) for node in chain}
        spent_ns = sum(costs.values())
        if spent_ns < bench.least_ns:
            return
        last, code = chain[-1], _kernel(chain)
        race = code and functools.partial(_race, chain, *code)
        ratio = race and bench.measure(last.call.op.device, race, builds=True)
        # One kernel is taken to cost as the costliest op, and a quarter of each other one.
        guess = (0.75 * max(costs.values()) + 0.25 * spent_ns) / spent_ns
        share = 1 - (ratio or guess)
        kernel = f'ElementwiseKernel(context, "{code[0]}", "{code[1]}")' if code else ""
        if share >= _LEAST_GAIN:
            yield Saving(
                rule_for(PenaltyCause.UNFUSED_CHAIN),
                last,
                {row: (ns, share) for row, ns in costs.items()},
                f"{len(chain)} ops each launch a kernel and go through memory. One kernel would"
                f" do: make `{kernel or 'ElementwiseKernel'}` once, and call it here.",
                measured=bool(ratio),
                caveat="The new kernel needs a build of its own.",
            )


def _chains(scene: Scene) -> list[list[Node]]:
    """Return each chain with producers before their readers."""
    nodes = [
        node
        for node in scene.giving(Command.LAUNCH)
        if node.call.op.family is Family.UFUNC and node.count >= LOOP_CALLS and node.result
    ]
    members, chains, taken = set(nodes), [], set()
    for last in reversed(nodes):
        if last in taken:
            continue
        chain = [last]
        for node in chain:
            for position in range(node.call.op.inputs):
                producer = _temporary(node, position)
                if producer in members and producer not in chain and len(chain) < _MOST_OPS:
                    chain.append(producer)
        taken.update(chain)
        if len(chain) > 1:
            chains.append(chain[::-1])
    return chains


def _temporary(node: Node, position: int) -> Node | None:
    """Return the op whose result only this one reads, and then frees or overwrites."""
    producer, array = node.temporary(position), node.array(position)
    if producer is None or array is None or not array.shape:
        return None
    is_overwritten = position == 0 and node.call.destination is not None
    return producer if is_overwritten or producer.is_freed_after(node) else None


def _kernel(chain: Sequence[Node]) -> tuple[str, str] | None:
    """Return the parameters and the body of the one kernel, if all of it is in one float type."""
    dtypes = {array.dtype for node in chain for array in typed_arrays(node.call)}
    if len(dtypes) > 1 or not (kind := _C_TYPES.get(dtypes.pop())):
        return None
    if not all(node.name in FORMULAS and step_of(node) for node in chain):
        return None
    names: dict[object, str] = {}
    parameters = [f"{kind} *out"]

    def formula(node: Node) -> str:
        operands: list[str] = []
        for position, argument in enumerate(node.call.arguments[: node.call.op.inputs]):
            producer = node.producer(position)
            if isinstance(argument, Array) and argument.same_as is not None:
                operands.append(operands[0])
                continue
            if producer is not None and producer in chain and _temporary(node, position):
                operands.append(formula(producer))
                continue
            is_array = isinstance(argument, Array) and argument.shape != ()
            # What one op made, once, is one array. Any other may differ from place to place.
            key = producer if is_array and producer and producer.count == 1 else (node, position)
            if key not in names:
                number = sum(("*" in parameter) == is_array for parameter in parameters[1:])
                names[key] = f"x{number}[i]" if is_array else f"c{number}"
                parameters.append(f"{kind} *x{number}" if is_array else f"{kind} c{number}")
            operands.append(names[key])
        template = FORMULAS[node.name]
        return template.format(*(operands if template[0] == "(" else map(_bare, operands)))

    body = _bare(formula(chain[-1]))
    return ", ".join(parameters), f"out[i] = {body}"


def _bare(formula: str) -> str:
    return formula[1:-1] if formula[0] == "(" else formula


def _race(chain: Sequence[Node], parameters: str, body: str, lab: Lab) -> float:
    steps: list[Step] = list(filter(None, map(step_of, chain)))
    size = elements(chain[-1])
    return lab.fused_ns(parameters, body, steps[0].dtype, size) / lab.device_ns(steps, size)
