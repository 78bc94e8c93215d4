"""How much time and memory pricing may spend on replay."""

import math
from dataclasses import dataclass

from ndprof.errors import NdprofError

#: A shorter loss is never worth a finding.
LEAST_LOSS_NS = 500_000


class BudgetError(NdprofError, ValueError):
    """A replay budget that is not a positive, finite amount."""


@dataclass(frozen=True)
class ReplayBudget:
    """The most that replay may take. An op too large for it is scaled down, or estimated."""

    seconds: float = 2.0
    megabytes: float = 512

    def __post_init__(self) -> None:
        for unit, amount in (("seconds", self.seconds), ("megabytes", self.megabytes)):
            is_number = isinstance(amount, int | float) and not isinstance(amount, bool)
            if not (is_number and 0 < amount < math.inf):
                raise BudgetError(
                    f"the replay budget needs a positive, finite number of {unit}, not {amount!r}"
                )

    @property
    def nbytes(self) -> int:
        return int(self.megabytes * 1e6)
