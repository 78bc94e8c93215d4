"""Picks among proposals that exclude each other: the fastest, or the plainest of the fastest."""

from collections.abc import Sequence

from ndprof.fixing.proposals import Proposal

#: Two rivals gain about the same if the code that they leave differs in time by this share.
_ABOUT_THE_SAME = 0.12


def compatible(proposals: Sequence[Proposal]) -> list[Proposal]:
    """Return proposals that can be made together, the best first. A guess comes last."""
    pending = sorted(proposals, key=lambda each: (not each.is_timed, -each.seconds_saved))
    chosen = []
    while pending:
        best, *others = pending
        slack = _ABOUT_THE_SAME * min(best.seconds_left, best.seconds_saved)
        rivals = (
            each
            for each in others
            if each.seconds_saved >= best.seconds_saved - slack
            and each.is_timed == best.is_timed
            and best.excludes(each)
        )
        chosen.append(pick := min([best, *rivals], key=lambda each: each.plainness))
        pending = [each for each in pending if each is not pick and not pick.excludes(each)]
    return chosen
