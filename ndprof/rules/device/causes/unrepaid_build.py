"""Kernels take far longer to build than they ever run."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from ndprof.graph.kernels import Kernel, kernels
from ndprof.model.findings import PenaltyCause
from ndprof.rules.device.bench import Bench, rule_for
from ndprof.rules.device.scene import HOST_SLOWDOWN, Scene
from ndprof.rules.saving import Saving, Stage
from ndprof.text.wording import counted, duration

_NAMED = 4
_ON_HOST = f"It takes the host to be {HOST_SLOWDOWN} times slower than the kernel. "
_CACHED = "Drivers cache their builds, so the next run may lose less."


def affected(scene: Scene) -> Mapping[int, int]:
    tops = scene.flow.context.tops
    return Counter(tops[group[0].first_row] for group in _unrepaid(scene))


def claims(scene: Scene, bench: Bench) -> Iterator[Saving]:
    groups = sorted(_unrepaid(scene), key=_build_ns, reverse=True)
    advice = _advice([kernel for group in groups for kernel in group])
    caveat = _ON_HOST * any(map(_run_ns, groups)) + _CACHED
    for group in groups:
        share = 1 - HOST_SLOWDOWN * _run_ns(group) / _build_ns(group)
        rows = {row: float(scene.commands.host_ns([row])) for k in group for row in k.setup_rows}
        for row in (row for kernel in group for row in kernel.launch_rows):
            rows[row] = scene.commands.work([row]).startup_ns
        yield Saving(
            rule_for(PenaltyCause.UNREPAID_BUILD),
            scene.flow.node(scene.flow.context.tops[group[0].first_row]),
            {row: (spent_ns, share) for row, spent_ns in rows.items()},
            advice,
            caveat=caveat,
            root=PenaltyCause.UNREPAID_BUILD,
            stage=Stage.DROP,
            divisible=True,
            calls=1,
        )


def _advice(unrepaid: list[Kernel]) -> str:
    named = [
        f"`{kernel.label}`, built in {duration(kernel.build_ns or 0, kernel.sharers > 1)} and "
        + (f"run for {duration(kernel.launches.run_ns)}" if kernel.launch_rows else "never run")
        for kernel in sorted(unrepaid, key=lambda kernel: -(kernel.build_ns or 0))[:_NAMED]
    ]
    named += [f"and {len(unrepaid) - _NAMED:,} more"] * (len(unrepaid) > _NAMED)
    advice = f"{counted(len(unrepaid), 'kernel')} never repaid the compiler: {'; '.join(named)}."
    launched = [kernel for kernel in unrepaid if kernel.launch_rows]
    if len(launched) < len(unrepaid):
        advice += " Build a kernel only when it is first needed."
    if launched:
        advice += " Do brief work in NumPy, or give the process more of it."
    names = [kernel.name for kernel in launched if kernel.dtypes]
    if len(set(names)) < len(names):
        advice += " pyopencl builds a kernel for each mix of dtypes, so keep to one."
    return advice


def _unrepaid(scene: Scene) -> list[list[Kernel]]:
    """Return such kernels, in the groups that one call builds, as the stages of a reduction are.

    A program that is built again has another cause.
    """
    data = scene.flow.data
    groups: defaultdict[int, list[Kernel]] = defaultdict(list)
    for kernel in kernels(scene.commands):
        if kernel.builds:
            op = scene.flow.context.tops[kernel.first_row]
            is_own = op == kernel.first_row
            groups[data.rows[op].stack if is_own else len(data.stacks) + op].append(kernel)
    return [
        group
        for group in groups.values()
        if all(kernel.repaid is False for kernel in group)
        and all(kernel.builds <= max(data.processes, 1) for kernel in group)
        and _build_ns(group) > 2 * HOST_SLOWDOWN * _run_ns(group)
    ]


def _build_ns(group: list[Kernel]) -> int:
    return sum(kernel.build_ns or 0 for kernel in group)


def _run_ns(group: list[Kernel]) -> int:
    return sum(kernel.launches.run_ns for kernel in group)
