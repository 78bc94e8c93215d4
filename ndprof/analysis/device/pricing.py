"""Prices the causes on a device. Its claims are settled together with those of the host."""

from ndprof.analysis.device import causes
from ndprof.analysis.device.bench import Bench
from ndprof.analysis.device.causes import mixed_layouts
from ndprof.analysis.device.scene import Scene
from ndprof.analysis.fixes.fix import Claim
from ndprof.graph.flow import Flow
from ndprof.model.findings import Finding
from ndprof.pricing.replay.session import Session


def price_device(
    flow: Flow, session: Session, least_ns: float
) -> tuple[list[Claim], list[Finding]]:
    """Return the claims on time, and the findings about wrong results."""
    scene, bench = Scene(flow), Bench(session, least_ns)
    claims = [claim for survey in causes.SURVEYS for claim in survey(scene, bench)]
    return claims, list(mixed_layouts.findings(scene))
