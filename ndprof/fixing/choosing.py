"""Picks, among proposals that exclude each other, the fastest; or the plainest of those about as fast."""

from collections.abc import Sequence

from ndprof.fixing.proposals import Proposal

#: Two rivals gain about the same if the patched programs would differ by less than this share.
_ABOUT_THE_SAME = 0.06


def compatible(proposals: Sequence[Proposal], work_seconds: float) -> list[Proposal]:
    """Return proposals that can be made together, the best first."""
    pending = sorted(proposals, key=lambda each: -each.seconds_saved)
    chosen = []
    while pending:
        best = pending[0]
        left = max(work_seconds - best.seconds_saved, best.seconds_left)
        enough = best.seconds_saved - _ABOUT_THE_SAME * min(left, 2 * best.seconds_left or left)
        rivals = (
            each
            for each in pending[1:]
            if each.seconds_saved >= enough
            and each.is_timed == best.is_timed
            and best.excludes(each)
        )
        chosen.append(pick := min([best, *rivals], key=lambda each: each.plainness))
        pending = [each for each in pending if each is not pick and not pick.excludes(each)]
    return chosen
