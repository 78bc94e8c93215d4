"""Hints for the time that the OpenCL compiler takes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from ndprof.graph.call_costs import first_call_extra_ns
from ndprof.graph.flow import Flow
from ndprof.graph.kernels import Kernel
from ndprof.model.findings import PenaltyCause
from ndprof.penalties.device import builds
from ndprof.penalties.device.builds import HOST_SLOWDOWN, build_ns, run_ns
from ndprof.rules.device.costs import DeviceCosts, device_hint
from ndprof.rules.rule import Rule
from ndprof.rules.saving import Saving, Stage
from ndprof.text.wording import counted, duration

_KERNELS_NAMED = 4
_ON_HOST = f"It takes the host to be {HOST_SLOWDOWN} times slower than the kernel. "
_CACHED = "Drivers cache their builds, so the next run may lose less."
_ONE_THREAD = "A kernel object holds its arguments, so each thread needs one of its own."


@device_hint(
    "rebuilt-program",
    PenaltyCause.REBUILT_PROGRAM,
    "The same OpenCL source is built again with the same options. Build it once, and keep its"
    " kernels.",
    "for _ in range(100):\n    program = cl.Program(context, source).build()",
)
def rebuilt_program(rule: Rule, costs: DeviceCosts) -> Iterator[Saving]:
    context = costs.graph.flow.context
    fetches: defaultdict[str, dict[int, int]] = defaultdict(dict)
    for row, calls in builds.refetches(costs.graph, of_rebuilt=True).items():
        fetches[context.call(row).op.program][row] = calls
    for row, calls in builds.rebuilds(costs.graph).items():
        kept = "the kernels" if context.tops[row] == row else "the object that holds the kernel"
        advice = (
            "The same source was built again with the same options. Build it once, outside the"
            f" loop, and keep {kept}. Each new context builds anew, so keep that too."
        )
        # A new program needs new kernels, so those fetches go when the builds do.
        spared = {row: calls, **fetches.pop(context.call(row).op.program, {})}
        yield _sparing(rule, costs.graph.flow, row, spared, advice)


@device_hint(
    "refetched-kernel",
    PenaltyCause.REFETCHED_KERNEL,
    "Each `program.name` makes a new kernel object. Take it once, before the loop.",
    "for _ in range(100):\n    program.step(queue, x.shape, None, x.data)",
)
def refetched_kernel(rule: Rule, costs: DeviceCosts) -> Iterator[Saving]:
    flow = costs.graph.flow
    for row, calls in builds.refetches(costs.graph, of_rebuilt=False).items():
        name = flow.context.call(row).op.kernel
        advice = (
            f"Each `program.{name}` makes a new kernel object, here {counted(calls, 'time')} too"
            f" often. Write `kernel = program.{name}` once, before the loop."
        )
        yield _sparing(rule, flow, row, {row: calls}, advice)


def _sparing(rule: Rule, flow: Flow, at: int, spared: Mapping[int, int], advice: str) -> Saving:
    """Return the saving from leaving out some calls of some rows."""
    rows = {}
    for index, calls in spared.items():
        row = flow.data.rows[index]
        total_ns = row.timing.total_ns
        # The first build is the slow one, and stays.
        steady_ns = total_ns - (first_call_extra_ns(row) if calls < row.count else 0)
        rows[index] = float(total_ns), steady_ns * calls / row.count / max(total_ns, 1)
    return Saving(
        rule,
        flow.node(flow.context.tops[at]),
        rows,
        advice,
        measured=True,
        caveat=_ONE_THREAD,
        stage=Stage.HOIST,
        calls=spared[at],
    )


@device_hint(
    "unrepaid-build",
    PenaltyCause.UNREPAID_BUILD,
    "A kernel takes far longer to build than it ever runs. Do brief work in NumPy, keep to few"
    " dtypes, or build a kernel only when it is first needed.",
    "return cla.sum(x.astype(np.int32)).get()",
)
def unrepaid_build(rule: Rule, costs: DeviceCosts) -> Iterator[Saving]:
    flow, commands = costs.graph.flow, costs.graph.commands
    groups = sorted(builds.unrepaid(costs.graph), key=build_ns, reverse=True)
    advice = _unrepaid_advice([kernel for group in groups for kernel in group])
    for group in groups:
        share = 1 - HOST_SLOWDOWN * run_ns(group) / build_ns(group)
        rows = {row: float(commands.host_ns([row])) for k in group for row in k.setup_rows}
        for row in (row for kernel in group for row in kernel.launch_rows):
            rows[row] = commands.work([row]).startup_ns
        yield Saving(
            rule,
            flow.node(flow.context.tops[group[0].first_row]),
            {row: (spent_ns, share) for row, spent_ns in rows.items()},
            advice,
            caveat=_ON_HOST + _CACHED if any(map(run_ns, groups)) else _CACHED,
            root=rule,
            stage=Stage.DROP,
            divisible=True,
            calls=1,
        )


def _unrepaid_advice(unrepaid: list[Kernel]) -> str:
    named = [
        f"`{kernel.label}`, built in {duration(kernel.build_ns or 0, kernel.sharers > 1)} and "
        + (f"run for {duration(kernel.launches.run_ns)}" if kernel.launch_rows else "never run")
        for kernel in sorted(unrepaid, key=lambda kernel: -(kernel.build_ns or 0))[:_KERNELS_NAMED]
    ]
    if len(unrepaid) > _KERNELS_NAMED:
        named.append(f"and {len(unrepaid) - _KERNELS_NAMED:,} more")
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
