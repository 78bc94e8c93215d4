"""The fixes that compete on one script, and the claim of the one that wins."""

import math
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from ndprof.analysis.fixes.fix import Claim, Fix
from ndprof.analysis.fixes.origins import origin_of
from ndprof.analysis.fixes.script import Script
from ndprof.analysis.fixes.wording import worded
from ndprof.graph.flow import Node
from ndprof.model.calls import Argument, Array, Effect, Items
from ndprof.model.findings import PenaltyCause
from ndprof.ops.forms import axis_order, is_dense
from ndprof.pricing.replay.trial import Outcome, Trial, Variant, Verdict

#: A smaller saving is within the noise of a short replay.
_LEAST_SAVING = 0.11
#: How far times are trusted to carry over from synthetic operands to the program's.
_TRANSFER = 2.5
_FRESH_APPEAL = 0.7
#: For these, an operand that is made another way is no longer copied.
_COPYING = frozenset(
    PenaltyCause[name] for name in ("BLAS_COPY", "HIDDEN_CAST", "HIDDEN_COPY", "MISALIGNED")
)
_FAULTS = "The calls took far longer than their replay, by about what page faults would cost."


class Entry(NamedTuple):
    cause: PenaltyCause
    site: Node
    fix: Fix


class Contest:
    """The first of two causes that offer the same fix is the one that it is named after."""

    def __init__(self, script: Script) -> None:
        self.script = script
        self.code = script.code
        self.entries: dict[Variant, Entry] = {}
        calls = max(node.count for node in script.nodes)
        #: The rows that the script stands for. An op whose shapes vary with the data has several.
        self.nodes = [
            n for node in script.nodes for n in (node.siblings if node.count < calls else [node])
        ]
        self.spent_ns = sum(node.steady_ns for node in self.nodes)

    def enter(self, entry: Entry) -> None:
        fix = entry.fix
        if fix.code and self.script.has_subclass:
            return  # other code would drop a mask, or take a matrix's `*` for a product
        variant = Variant(fix.code or self.code, tuple(fix.remade.items()), fix.used, fix.passes)
        self.entries.setdefault(variant, entry)

    def likeness(self) -> Hashable:
        """Return a key that contests share when one replay can stand for them all."""
        operands = tuple(_rough(operand.form) for operand in self.script.operands.values())
        variants = tuple(
            (code, tuple((name, _rough(form)) for name, form in remade))
            for code, remade, *_ in self.entries
        )
        pace = round(math.log(max(self.trial().call_ns, 1), 4))
        return self.code, operands, variants, pace, self.script.replayable

    def trial(self) -> Trial:
        nodes = self.script.nodes
        made = [node for node in nodes if node.call.effect is Effect.COMPUTE]
        return Trial(
            self.code,
            self.script.operands,
            list(self.entries),
            call_ns=sum(node.call_ns for node in nodes),
            allocated=self.script.held_bytes,
            results=[n.result for n in made if n.result and n.call.destination is None],
            calls=nodes[0].count,
        )

    def estimated_claims(self) -> Iterator[Claim]:
        # Fixes take operands by position, and only replay would notice `np.dot(b=x, a=y)`.
        calls = [node.call for node in self.script.nodes]
        is_ordered = all(
            call.keywords < len(call.arguments) or not call.arrays[1:] for call in calls
        )
        for entry in self.entries.values():
            if entry.fix.guess >= _LEAST_SAVING and (is_ordered or not entry.fix.code):
                yield self._claim(entry, entry.fix.guess)

    def measured_claims(self, trial: Trial, verdict: Verdict) -> Iterator[Claim]:
        """Yield claims from the replay of this contest, or of one like it."""
        for variant, entry in zip(trial.variants, self.entries.values(), strict=True):
            outcome = verdict.outcomes.get(variant)
            if outcome and verdict.fault_ns and _avoids_faults(entry, trial):
                yield self._without_faults(entry, trial, verdict, outcome)
            elif outcome and (saving := _saving(trial, verdict, outcome)) >= _LEAST_SAVING:
                claim = self._claim(entry, saving)
                if entry.cause is PenaltyCause.OBJECT_DTYPE:
                    claim = _with_release(claim, verdict.release_share)
                yield claim._replace(
                    advice=claim.advice + self._on_converting(entry.fix, verdict, outcome),
                    measured=True,
                    relative_error=outcome.error or None,
                    caveat=f"{claim.caveat} {_on_scale(verdict.scale)}".strip(),
                )

    def _without_faults(
        self, entry: Entry, trial: Trial, verdict: Verdict, outcome: Outcome
    ) -> Claim:
        gain_ns = verdict.fault_ns + verdict.baseline_ns - outcome.ns
        claim = self._claim(entry, max(gain_ns, 0) / trial.call_ns)
        return claim._replace(caveat=f"{claim.caveat} {_FAULTS}".strip())

    def _on_converting(self, fix: Fix, verdict: Verdict, outcome: Outcome) -> str:
        """Say whether converting the operands pays, where they cannot be made another way."""
        script, conversion_ns = self.script, outcome.conversion_ns
        if conversion_ns is None or any(script.operands[name].overlaps for name in fix.remade):
            return ""
        gain = verdict.baseline_ns - outcome.ns
        if conversion_ns < 0.2 * outcome.ns:
            return " Converting on this line does nearly as well."
        if (speedup := verdict.baseline_ns / (outcome.ns + conversion_ns)) >= 1.2:
            return f" Converting on this line would pay too, but only {speedup:.1f}x."
        places = [script.uses[name] for name in fix.remade if name in script.uses]
        uses = min((node.uses_of(i) for node, i in places), default=script.nodes[0].count)
        needed = math.floor(conversion_ns / gain) + 1
        once = f"; converting once pays from {max(needed, 2):,} uses on" if needed < uses else ""
        return f" Converting on this line would not pay{once}."

    def _claim(self, entry: Entry, saving: float) -> Claim:
        cause, site, fix = entry
        script = self.script
        rows = {node.index: (float(node.steady_ns), saving) for node in self.nodes}
        advice, caveat = worded(fix), fix.caveat
        claim = Claim(cause, site, rows, advice, caveat=caveat, appeal=fix.appeal)
        if fix.root:
            return claim._replace(origins=(fix.root,), root=fix.root.row.stack)
        arrays = [name for name in fix.remade if name in script.uses]
        if not arrays:  # a list is known only by its form
            forms = tuple(fix.remade.values())
            return claim._replace(root=(cause, forms)) if forms else claim
        name = max(arrays, key=lambda name: fix.remade[name].size)
        node, position = script.uses[name]
        old, new = node.call.arrays[position], fix.remade[name]
        trait = "layout" if old.dtype == new.dtype else "dtype"
        origin = origin_of(node, position, of_dtype=trait == "dtype")
        if origin.ancestor and f"`{origin.ancestor}`" not in advice:
            advice += f" It has its {trait} from `{origin.ancestor}`, so change that."
        # An op that computes the operand anew for every use seldom has a choice of how.
        is_fresh = origin.is_computed and node.uses_of(position) <= 1
        return claim._replace(
            advice=advice,
            origins=origin.ops,
            root=(origin.root, new.dtype, axis_order(new)),
            reordering=(origin.root, old, new) if axis_order(old) != axis_order(new) else None,
            appeal=fix.appeal * (_FRESH_APPEAL if is_fresh else 1),
        )


def _avoids_faults(entry: Entry, trial: Trial) -> bool:
    """Whether the fix allocates next to nothing: it has no result, or it ends a hidden copy."""
    is_mostly_hidden = trial.allocated > 10 * sum(result.nbytes for result in trial.results)
    ends_copy = entry.cause in _COPYING and bool(entry.fix.remade) and is_mostly_hidden
    return ends_copy or not entry.fix.allocates


def _with_release(claim: Claim, release: float) -> Claim:
    """Add the time for freeing the objects that the ops made, all of which the fix saves."""
    rows = {
        row: (spent * (1 + release), (share + release) / (1 + release))
        for row, (spent, share) in claim.rows.items()
    }
    return claim._replace(rows=rows)


def _rough(form: Argument) -> Hashable:
    if isinstance(form, Items):
        return form.type_name, form.length.bit_length(), tuple(map(_rough, form.items))
    if not isinstance(form, Array):
        return form.type_name if hasattr(form, "type_name") else None
    lengths = tuple(length if length < 8 else -(length.bit_length() // 2) for length in form.shape)
    return form.dtype, lengths, axis_order(form), is_dense(form), form.aligned


def _saving(trial: Trial, verdict: Verdict, outcome: Outcome) -> float:
    saving = 1 - outcome.ns / verdict.baseline_ns
    if verdict.scale < 1:
        return saving
    # Where the program's op was much slower or faster than its replay, something else was at
    # work, such as the values, and the ratio alone would promise too much.
    recorded = max(trial.call_ns, 1)
    gained = _TRANSFER * (verdict.baseline_ns - outcome.ns) / recorded
    return min(saving, gained, 1 - outcome.ns / _TRANSFER / recorded)


def _on_scale(scale: float) -> str:
    return f"Measured on operands {1 / scale:,.0f} times smaller." if scale < 0.7 else ""
