"""Prices the causes on a device. Its claims are settled together with those of the host."""

from ndprof.graph.flow import Flow
from ndprof.model.findings import Finding
from ndprof.replay.session import Session
from ndprof.rules.device import causes
from ndprof.rules.device.bench import Bench
from ndprof.rules.device.causes import mixed_layouts
from ndprof.rules.device.scene import Scene
from ndprof.rules.saving import Saving


def price_device(
    flow: Flow, session: Session, least_ns: float
) -> tuple[list[Saving], list[Finding]]:
    """Return the claims on time, and the findings about wrong results."""
    scene, bench = Scene(flow), Bench(session, least_ns)
    claims = [claim for survey in causes.SURVEYS for claim in survey(scene, bench)]
    return claims, list(mixed_layouts.findings(scene))
