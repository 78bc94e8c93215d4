"""What a nest must be like for its passes to run in another order."""

from ndprof.rules.loops.batching import costs
from ndprof.rules.loops.batching.attempts import Attempts
from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.nests.nest import (
    Nest,
    UnbatchableError,
    is_users,
)
from ndprof.rules.loops.nests.surroundings import Surroundings


def traced(nest: Nest) -> Batch | None:
    """Return the nest with none of its loops batched, for its accesses to arrays.

    None if the order of its passes shows in a list, a random stream, or a variable but a total.
    """
    if nest.draws:
        return None
    try:
        batch = Attempts(nest, costs.passes_of(nest), Surroundings(nest)).batch([])
    except UnbatchableError:
        return None
    is_plain = all(map(is_users, batch.header_atoms)) and not (batch.lists or batch.assumptions)
    return batch if is_plain else None


def after_checks(changed: Nest, batch: Batch) -> Nest:
    """Return a reordered nest under the conditions on which its accesses were compared."""
    changed.preconditions = [*changed.preconditions, *batch.preconditions]
    return changed
