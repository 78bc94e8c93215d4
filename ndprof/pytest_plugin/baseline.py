"""A test's counts by site, and how they compare with its baseline."""

import functools
from pathlib import Path, PurePath

from ndprof.model.device import MIGRATION
from ndprof.model.stacks import Frame
from ndprof.pytest_plugin.baseline_file import Entry
from ndprof.testing.measures import MEASURES, Amounts
from ndprof.testing.tally import Tally, spell
from ndprof.text.sources import UNKNOWN_SITE
from ndprof.text.terminal import clip, printable

KEYS = tuple(key for key, measure in MEASURES.items() if measure.in_baseline)
_WORK = ("ops", "allocated")
#: Every release counts these alike. Any other key grows as rules are added.
_SETTLED = frozenset(
    """
    ops allocated launches transfers transferred strided non_contiguous mixed_order axis_strided
    axis_non_contiguous scalar_access blas_copy blas_fallback short_inner_loop hidden_cast
    misaligned object_dtype tiny_ops growing_array small_device_work round_trip read_back
    idle_device device_float64
    """.split()  # noqa: SIM905
)
_SITES_SHOWN = 5


class Standing:
    """The counts of one test's body."""

    def __init__(self, tally: Tally, root: Path) -> None:
        self._tally, self._root = tally, root
        self._amounts = {key: _held_amounts(tally, key) for key in KEYS}
        self._frames: dict[str, Frame | None] = {}
        data = tally.analysis.data
        # By stack, the innermost frame of the user's own code. The last item is for `NOWHERE`.
        own: list[Frame | None] = [None] * (len(data.stacks) + 1)
        for index, node in enumerate(data.stacks):
            frame = data.frames[node.frame]
            own[index] = own[node.parent] if frame.library else frame
        name = functools.cache(self._name_site)
        site_of_row = {
            row: name(own[data.rows[row].stack] or tally.analysis.context.site(row))
            for row in self._amounts["ops"]
        }
        self.entry = Entry(total={}, sites={})
        for key, amounts in self._amounts.items():
            for row, amount in amounts.items():
                site = self.entry["sites"].setdefault(site_of_row[row], {})
                for counts in (self.entry["total"], site):
                    counts[key] = counts.get(key, 0) + amount

    def _name_site(self, frame: Frame | None) -> str:
        """Name an expression with no line number, so that edits above it change nothing."""
        site = UNKNOWN_SITE
        if frame:
            path = PurePath(frame.filename)
            inside = path.is_relative_to(self._root) and not frame.library
            file = path.relative_to(self._root).as_posix() if inside else path.name
            expression = clip(self._tally.analysis.sources.expression(frame), 100)
            site = f"{file} in {frame.function}: {expression}".removesuffix(": ")
        self._frames.setdefault(site, frame)
        return site

    def regressions(self, before: Entry, tolerance: float) -> str:
        """Describe each total that rose by more than `tolerance` percent; "" if none did."""
        reports = []
        for key, now in self.entry["total"].items():
            measure, was = MEASURES[key], before.get("total", {}).get(key, 0)
            if (now - self._newly_recognised(key, before) - was) * 100 > was * tolerance:
                rise = f" (+{(now - was) / was:.1%}, tolerance {tolerance:g}%)" if was else ""
                headline = f"{key} rose from {spell(measure, was)} to {spell(measure, now)}{rise}"
                reports.append("\n  ".join([headline, *self._worse_sites(key, before)]))
        return "\n\n".join(reports)

    def _newly_recognised(self, key: str, before: Entry) -> int:
        """Return the rise that comes from a later release's rules, and not from changed code.

        That is any rise at a site which makes no more ops and allocates no more than it did.
        """
        if key in _SETTLED:
            return 0
        earlier = before.get("sites", {})
        return sum(
            max(counts.get(key, 0) - earlier[site].get(key, 0), 0)
            for site, counts in self.entry["sites"].items()
            if site in earlier
            and all(counts.get(work, 0) <= earlier[site].get(work, 0) for work in _WORK)
        )

    def _worse_sites(self, key: str, before: Entry) -> list[str]:
        measure, sources = MEASURES[key], self._tally.analysis.sources
        earlier = before.get("sites", {})
        changes = {
            site: (earlier.get(site, {}).get(key, 0), counts.get(key, 0))
            for site, counts in self.entry["sites"].items()
        }
        worse = [site for site, (was, now) in changes.items() if now > was]
        worse.sort(key=lambda site: changes[site][0] - changes[site][1])
        lines = []
        for site in worse[:_SITES_SHOWN]:
            was, now = (spell(measure, amount) for amount in changes[site])
            change = f"from {was} to {now}" if site in earlier else f"{now}, at a new site"
            frame = self._frames[site]
            parts = (sources.location(frame), sources.expression(frame), change)
            lines.append(": ".join(filter(None, parts)))
        if len(worse) > _SITES_SHOWN:
            lines.append(f"(and at {len(worse) - _SITES_SHOWN:,} more)")
        return [printable(line) for line in lines]


def _held_amounts(tally: Tally, key: str) -> Amounts:
    """Migrations of device memory are left out, as the baselines of 0.1.0 do not have them."""
    amounts, name = tally.amounts(MEASURES[key]), tally.analysis.op_name
    if not tally.analysis.context.on_device:
        return amounts
    return {row: amount for row, amount in amounts.items() if name(row) != MIGRATION}


def improved(before: Entry, now: Entry) -> bool:
    was, totals = before.get("total", {}), now.get("total", {})
    return any(totals.get(key, 0) < was.get(key, 0) for key in _SETTLED)
