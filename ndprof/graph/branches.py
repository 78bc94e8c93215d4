"""The stacks of a profile as trees show them."""

from collections.abc import Iterable

from ndprof.model.data import ProfileData
from ndprof.model.record import NOWHERE
from ndprof.model.stacks import Frame

#: The branch with no frames.
ROOT = 0


class Branches:
    """Distinct stacks, numbered parents first, without the runner above the user's code.

    A runner is whatever library calls the user's outermost frame: pytest, `runpy`, a thread pool.
    """

    def __init__(self, data: ProfileData) -> None:
        self._frames = data.frames
        self._parents = [NOWHERE]
        self._innermost = [NOWHERE]
        firsts: dict[Frame, int] = {}
        distinct = [firsts.setdefault(frame, index) for index, frame in enumerate(data.frames)]
        is_users = [not frame.library for frame in data.frames]
        reached_user = [False]
        numbers: dict[tuple[int, int], int] = {}
        #: The branch of each stack. The last entry is that of `NOWHERE`.
        self.of_stack = [ROOT] * (len(data.stacks) + 1)
        for stack, node in enumerate(data.stacks):
            parent, frame = self.of_stack[node.parent], distinct[node.frame]
            if is_users[frame] and not reached_user[parent]:
                parent = ROOT
            branch = self.of_stack[stack] = numbers.setdefault((parent, frame), len(self._parents))
            if branch == len(self._parents):
                self._parents.append(parent)
                self._innermost.append(frame)
                reached_user.append(reached_user[parent] or is_users[frame])

    def parent(self, branch: int) -> int:
        return self._parents[branch]

    def frame(self, branch: int) -> Frame:
        return self._frames[self._innermost[branch]]

    def with_ancestors(self, branches: Iterable[int]) -> list[int]:
        """Return the branches and all that lead to them but the root, parents first."""
        found = {ROOT}
        for branch in branches:
            while branch not in found:
                found.add(branch)
                branch = self._parents[branch]
        return sorted(found)[1:]

    def nearest(self, kept: Iterable[int]) -> list[int]:
        """Return, for each branch, the longest of `kept` that it starts with, or else the root."""
        nearest = [ROOT] * len(self._parents)
        for branch in kept:
            nearest[branch] = branch
        for branch, parent in enumerate(self._parents):
            if branch and not nearest[branch]:
                nearest[branch] = nearest[parent]
        return nearest
