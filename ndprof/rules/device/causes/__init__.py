"""One module for each cause of lost time on a device.

Each has `affected`, which gives the affected calls by row, and `claims`, which prices them.
"""

from collections.abc import Callable, Iterable, Mapping

from ndprof.model.findings import PenaltyCause
from ndprof.rules.device.bench import Bench
from ndprof.rules.device.causes import (
    element_access,
    idle_device,
    read_back,
    rebuild,
    repeated_upload,
    round_trip,
    slow_float64,
    small_work,
    unfused_chain,
    unpooled,
    unrepaid_build,
)
from ndprof.rules.device.scene import Scene
from ndprof.rules.saving import Saving

RULES: dict[PenaltyCause, Callable[[Scene], Mapping[int, int]]] = {
    PenaltyCause.SCALAR_ACCESS: element_access.affected,
    PenaltyCause.SMALL_DEVICE_WORK: small_work.affected,
    PenaltyCause.ROUND_TRIP: round_trip.affected,
    PenaltyCause.READ_BACK: read_back.affected,
    PenaltyCause.REPEATED_UPLOAD: repeated_upload.affected,
    PenaltyCause.IDLE_DEVICE: idle_device.affected,
    PenaltyCause.REBUILT_PROGRAM: rebuild.rebuilt,
    PenaltyCause.REFETCHED_KERNEL: rebuild.refetched,
    PenaltyCause.UNPOOLED_ALLOCATION: unpooled.affected,
    PenaltyCause.UNFUSED_CHAIN: unfused_chain.affected,
    PenaltyCause.DEVICE_FLOAT64: slow_float64.affected,
    PenaltyCause.UNREPAID_BUILD: unrepaid_build.affected,
}
#: Those that measure come in the order of the builds that they need, the fewest first.
SURVEYS: list[Callable[[Scene, Bench], Iterable[Saving]]] = [
    element_access.claims,
    round_trip.claims,
    read_back.claims,
    repeated_upload.claims,
    idle_device.claims,
    rebuild.claims,
    unrepaid_build.claims,
    unpooled.claims,
    small_work.claims,
    unfused_chain.claims,
    slow_float64.claims,
]
