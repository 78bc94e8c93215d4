"""A program is built again from the same source, or a kernel is taken from it again."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from ndprof.graph.call_costs import first_call_extra_ns
from ndprof.model.device import Command
from ndprof.model.findings import PenaltyCause
from ndprof.rules.device.bench import Bench, rule_for
from ndprof.rules.device.scene import Scene
from ndprof.rules.saving import Saving, Stage
from ndprof.text.wording import counted


def rebuilt(scene: Scene) -> Mapping[int, int]:
    return _by_op(scene, _needless(scene, Command.BUILD))


def refetched(scene: Scene) -> Mapping[int, int]:
    return _by_op(scene, _fetches(scene, of_rebuilt=False))


def claims(scene: Scene, bench: Bench) -> Iterator[Saving]:
    context = scene.flow.context
    fetches: defaultdict[str, dict[int, int]] = defaultdict(dict)
    for row, calls in _fetches(scene, of_rebuilt=True).items():
        fetches[context.call(row).op.program][row] = calls
    for row, calls in _needless(scene, Command.BUILD).items():
        kept = "the kernels" if context.tops[row] == row else "the object that holds the kernel"
        advice = (
            "The same source was built again with the same options. Build it once, outside the"
            f" loop, and keep {kept}. Each new context builds anew, so keep that too."
        )
        # A new program needs new kernels, so those fetches go when the builds do.
        spared = {row: calls, **fetches.pop(context.call(row).op.program, {})}
        yield _claim(scene, PenaltyCause.REBUILT_PROGRAM, row, spared, advice)
    for row, calls in _fetches(scene, of_rebuilt=False).items():
        name = context.call(row).op.kernel
        advice = (
            f"Each `program.{name}` makes a new kernel object, here {counted(calls, 'time')} too"
            f" often. Write `kernel = program.{name}` once, before the loop."
        )
        yield _claim(scene, PenaltyCause.REFETCHED_KERNEL, row, {row: calls}, advice)


def _claim(
    scene: Scene, cause: PenaltyCause, at: int, spared: Mapping[int, int], advice: str
) -> Saving:
    rows = {}
    for index, calls in spared.items():
        row = scene.flow.data.rows[index]
        total_ns = row.timing.total_ns
        # The first build is the slow one, and stays.
        steady_ns = total_ns - (first_call_extra_ns(row) if calls < row.count else 0)
        rows[index] = float(total_ns), steady_ns * calls / row.count / max(total_ns, 1)
    site = scene.flow.node(scene.flow.context.tops[at])
    return Saving(
        rule_for(cause), site, rows, advice, measured=True, stage=Stage.HOIST, calls=spared[at]
    )


def _needless(scene: Scene, kind: Command) -> dict[int, int]:
    """Return, by row, the commands beyond the first that each process needs."""
    commands, needless = scene.commands, {}
    alike: defaultdict[tuple[str, str, str], list[int]] = defaultdict(list)
    for row in commands.of(kind):
        op = commands.context.call(row).op
        alike[op.device if kind is Command.BUILD else "", op.program, op.kernel].append(row)
    for rows in alike.values():
        needed = max(scene.flow.data.processes, 1)
        for row in sorted(rows):
            made = commands.work([row]).commands
            if made > needed:
                needless[row] = made - needed
            needed = max(needed - made, 0)
    return needless


def _fetches(scene: Scene, of_rebuilt: bool) -> dict[int, int]:
    call = scene.flow.context.call
    programs = {call(row).op.program for row in _needless(scene, Command.BUILD)}
    fetches = _needless(scene, Command.FETCH).items()
    return {row: n for row, n in fetches if (call(row).op.program in programs) == of_rebuilt}


def _by_op(scene: Scene, calls: Mapping[int, int]) -> Mapping[int, int]:
    by_op: Counter[int] = Counter()
    for row, count in calls.items():
        by_op[scene.flow.context.tops[row]] += count
    return by_op
