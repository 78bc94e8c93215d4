"""Work that goes through the same data many times, where once would do."""

from collections.abc import Iterator

from ndprof.graph.flow import Node
from ndprof.model.findings import PenaltyCause
from ndprof.model.rows import Relation
from ndprof.ops.axes import op_axes
from ndprof.ops.forms import kind
from ndprof.ops.spellings import FOLDS
from ndprof.penalties import layouts
from ndprof.replay.script import Script
from ndprof.rules.hints.costs import Costs
from ndprof.rules.hints.hint import LARGEST_GUESS, as_code, hint, timed
from ndprof.rules.hints.names import capitalised
from ndprof.rules.rule import Rule, example
from ndprof.rules.saving import Saving, shares_of
from ndprof.text.wording import dtype_name

#: With this many calls on one array of this size, one pass for them all is worth a look.
_FEWEST_PASSES, _FEWEST_ELEMENTS = 3, 2000
#: So many passes at most are replayed as one call.
_LARGEST_BATCH = 256
#: Sorting an array takes about as long as this many comparisons of all of it.
_PASSES_IN_A_SORT = 100
_APPEAL = 0.5


def _passes(node: Node) -> int:
    """Return how many calls go through the same large array, each with something else to do."""
    array, repeats = node.array(), node.flow.context.links_into(node.index, Relation.REPEATS)
    if array is None or array.size < _FEWEST_ELEMENTS:
        return 0
    is_repeated = 2 * sum(link.count for link in repeats) >= node.count
    passes = round(node.uses_of(0))
    return passes if passes >= _FEWEST_PASSES and not is_repeated else 0


@hint(
    "one-pass-per-value",
    PenaltyCause.SLOW_IDIOM,
    "A loop compares, searches or partitions a whole array once for each value that it wants. One "
    "call, such as `bincount`, can handle all the values.",
    example("return [np.sum(a == k) for k in range(30)]", a="indices(50_000, below=30)"),
)
def one_pass_per_value(rule: Rule, costs: Costs) -> Iterator[Saving]:
    for node in costs.ops_named("contains", "equal", "percentile", "quantile"):
        if not (passes := _passes(node)) or len(node.call.arrays) > 1:
            continue
        name = costs.names.array(node)
        if node.name == "equal":
            yield from _groups(rule, node, name, passes)
        elif node.name == "contains":
            advice = f"Each `in` compares the whole of {name}. Make a `set` of it once."
            rows = shares_of([node], 1 - _PASSES_IN_A_SORT / passes)
            yield Saving(rule, node, rows, advice, appeal=_APPEAL)
        else:
            script, top = Script(node), 100 if node.name == "percentile" else 1
            code = script.expression(node, {1: f"np.linspace(0, {top}, {passes + 2})[1:-1]"})
            advice = (
                f"Each call partitions {name} again. Give `{node.name}` all the values in a list."
            )
            yield timed(rule, node, advice, as_code(script, code, 0.5, passes), appeal=_APPEAL)


def _groups(rule: Rule, node: Node, name: str, passes: int) -> Iterator[Saving]:
    """Yield the saving for `values[labels == k].sum()` in a loop over `k`."""
    chain, reader = [node], node.reader
    if reader and reader.name == "getitem" and reader.producer(1) is node:
        chain.append(reader)
        reader = reader.reader
    is_total = reader and reader.meaning in ("count_nonzero", "mean", "sum") and not reader.result
    if not (reader and is_total and kind(node.call.arrays[0]) in "iu"):
        return
    script = Script(*chain, reader)
    labels, cure = script.arguments()[0], "`bincount` counts them all in one pass"
    code = f"np.bincount({labels}.ravel())"
    if chain[1:]:
        if chain[1].call.arrays[0].shape != node.call.arrays[0].shape:
            return
        values = script.arguments(chain[1])[0]
        cure = "`add.at`, into an array with a place for each group, adds them all up in one pass"
        totals = f"np.zeros({labels}.max() + 1, {values}.dtype)"
        code = f"np.add.at({totals}, {labels}.ravel(), {values}.ravel())"
    advice = f"Each group takes a pass over all of {name}. {cure}."
    caveat = "That holds for labels that are small and not negative."
    change = as_code(script, code, max(1 - 10 / passes, 0), passes)
    yield timed(rule, node, advice, change, caveat=caveat, appeal=0.7)


@hint(
    "one-solve-per-vector",
    PenaltyCause.SLOW_IDIOM,
    "A loop solves with the same matrix for one right-hand side at a time, and so factorises it "
    "again for each. Pass them all at once, as the columns of a matrix.",
    example("return [np.linalg.solve(a, v) for v in b]", a="invertible(100)", b="array(20, 100)"),
)
def one_solve_per_vector(rule: Rule, costs: Costs) -> Iterator[Saving]:
    for node in costs.ops_named("linalg.lstsq", "linalg.solve"):
        if [len(array.shape) for array in node.call.arrays] == [2, 1] and (passes := _passes(node)):
            script, batch = Script(node), min(passes, _LARGEST_BATCH)
            code = script.expression(
                node, {1: f"np.repeat({script.arguments()[1]}[:, None], {batch}, 1)"}
            )
            advice = (
                f"Each call factorises {costs.names.array(node)} again. Pass all the right-hand"
                " sides at once, as the columns of a matrix. If each needs the one before,"
                " factorise once with `scipy.linalg`."
            )
            caveat = "That holds if the matrix is the same in every call."
            change = as_code(script, code, 0.6, batch)
            yield timed(rule, node, advice, change, caveat=caveat, appeal=0.7)


@hint(
    "rolled-buffer",
    PenaltyCause.SLOW_IDIOM,
    "A whole buffer is rolled to make room for one entry. Overwrite the oldest entry instead, at "
    "an index that wraps around.",
    example(
        "for v in b:\n    a = np.roll(a, -1, 0)\n    a[-1] = v",
        a="array(500, 99)",
        b="array(20, 99)",
    ),
)
def rolled_buffer(rule: Rule, costs: Costs) -> Iterator[Saving]:
    for node in costs.ops_named("roll"):
        store, whole = node.producer(), node.result
        if not (store and whole and store.name == "setitem" and store.producer(0) is node):
            continue
        if 8 * max((each.size for each in store.access.operands), default=1) <= whole.size:
            advice = (
                f"All of {costs.names.array(node)} is moved to make room for one entry. Leave it in"
                " place, and write each entry over the oldest, at a position that wraps around."
            )
            caveat = "What needs the entries in order must then start from that position."
            rows = shares_of([node], LARGEST_GUESS)
            yield Saving(rule, node, rows, advice, caveat=caveat, appeal=_APPEAL)


@hint(
    "overlapping-windows",
    PenaltyCause.SLOW_IDIOM,
    "Sums over sliding windows add each value once for every window that holds it. Differences of"
    " one running sum add it once.",
    example("return np.lib.stride_tricks.sliding_window_view(a, 200).sum(1)", a="array(20_000)"),
)
def overlapping_windows(rule: Rule, costs: Costs) -> Iterator[Saving]:
    for node in costs.ops_named("mean", "sum"):
        windows = node.array()
        slides = (
            windows and len(windows.shape) == 2 and windows.strides[0] == windows.strides[1] != 0
        )
        if slides and op_axes(node.call) == (1,):
            script = Script(node)
            code = f"s = {script.arguments()[0]}[:, 0].cumsum(dtype=float)\ns - s[::-1]"
            advice = (
                f"The windows of {costs.names.array(node)} overlap, so each value is added many"
                " times. Take one running sum in float64, and subtract its values a window apart."
            )
            caveat = "A NaN, an infinity or a huge value then spoils every later sum."
            yield timed(
                rule, node, advice, as_code(script, code, 0.7), caveat=caveat, appeal=_APPEAL
            )


@hint(
    "reduce-slice-by-slice",
    PenaltyCause.SHORT_INNER_LOOP,
    "A reduction along a short axis starts its loop anew for every few elements. Combining whole "
    "slices, as in `np.maximum(a[0], a[1])`, takes a few long loops.",
    example("return a.argmax(axis=0)", a="array(3, 100_000)"),
)
def reduce_slice_by_slice(rule: Rule, costs: Costs) -> Iterator[Saving]:
    for node in costs.ops_named("argmax", "argmin", *FOLDS):
        array, axes = node.access.along or (None, ())
        length = layouts.inner_loop_length(node.access)
        if not (
            array and len(axes) == 1 and array.shape[axes[0]] == length and kind(array) in "biuf"
        ):
            continue
        script, fold = Script(node), FOLDS.get(node.meaning) or f"{node.name[3:]}imum"
        code = f"p = np.moveaxis({script.arguments()[0]}, {axes[0]}, 0)\n"
        code += f"r = functools.reduce(np.{fold}, p)"
        cure, caveat = f"Combine its {length} slices with `{fold}`", ""
        if node.meaning not in FOLDS:
            code += "\nout, later = np.zeros(r.shape, 'u1'), True"
            code += "\nfor q in p[:-1]: later &= q != r; out += later"
            cure += ", and then find the first slice that equals the result"
            caveat = "That does not find a NaN." if kind(array) == "f" else ""
        elif node.result and node.result.dtype != array.dtype:
            cure += f", in {dtype_name(node.result.dtype)}"
        advice = (
            f"{costs.names.array(node)} has only {length} elements along axis {axes[0]}, and NumPy"
            f" starts its loop anew for each such run. {cure}."
        )
        change = as_code(script, f"{code}\nr", guess=0.5)
        yield timed(rule, node, capitalised(advice), change, caveat=caveat, appeal=0.7)
