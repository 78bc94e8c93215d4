"""What the user has asked of `ndprof fix`."""

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Options:
    applies: bool = False
    assume: bool = False
    exact: bool = False
    #: The packages that a patch may add to the program.
    dependencies: Collection[str] = ()
    #: The names of rules.
    ignored: Collection[str] = ()
    budget_seconds: float | None = None
