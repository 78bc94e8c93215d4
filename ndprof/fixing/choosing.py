"""Picks among proposals that exclude each other: the fastest, or the plainest of the fastest."""

from collections.abc import Sequence

from ndprof.fixing.proposals import Proposal

#: Two rivals gain about the same if the code that they leave differs in time by this share.
_ABOUT_THE_SAME = 0.12
#: A change that comes last waits for a later round if those in its way save this share as much.
_WORTH_WAITING = 0.5


def compatible(proposals: Sequence[Proposal]) -> list[Proposal]:
    """Return proposals that can be made together, the best first. A guess comes last."""
    pending = sorted(proposals, key=lambda each: (not each.is_timed, -_saved(each)))
    chosen = []
    while pending:
        best, *others = pending
        saved, left = best.on_one_scale
        slack = _ABOUT_THE_SAME * min(left, saved)
        rivals = [each for each in others if each.is_timed == best.is_timed and best.excludes(each)]
        to_beat = _WORTH_WAITING * saved if _comes_last(best) else saved + slack
        if best.is_timed and sum(map(_saved, _parts(best, rivals))) > to_beat:
            pending = others
            continue
        equals = (each for each in rivals if _saved(each) >= saved - slack)
        chosen.append(pick := min([best, *equals], key=lambda each: each.plainness))
        pending = [each for each in pending if each is not pick and not pick.excludes(each)]
    return chosen


def _parts(whole: Proposal, rivals: Sequence[Proposal]) -> list[Proposal]:
    """Return rivals that can be made together, and that no later round could add to the whole."""
    found: list[Proposal] = []
    for each in rivals:
        is_lost = not _comes_last(each) if _comes_last(whole) else whole.replaces(each)
        if is_lost and not any(map(each.excludes, found)):
            found.append(each)
    return found


def _comes_last(proposal: Proposal) -> bool:
    return proposal.candidate.rule.comes_last


def _saved(proposal: Proposal) -> float:
    return proposal.on_one_scale[0]
