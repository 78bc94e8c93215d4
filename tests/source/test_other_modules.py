"""What another module of the program holds or defines can stop a patch, even if it ran no op."""

import ast

import pytest
from running import NDPROF

import ndprof
from ndprof.graph.context import Context
from ndprof.rules.registry import rule_named
from ndprof.rules.search import candidates
from ndprof.source.module import Project

FILES = {
    "config.py": """
        import numpy as np

        dt, level, u = 1.0, 0, np.ones(99)

        def halve():
            global dt
            dt /= 2

        def decay(x):
            return np.exp(x * dt).sum()
    """,
    "plans/__init__.py": "\ufefffrom .kühlung import (\n    Plan,\n    cooled,\n)",
    "plans/kühlung.py": """
        class Plan:
            step = 0

            @property
            def heat(self):
                return 0.5**self.step

        def cooled(base):
            class Cooled(base):
                def after_pass(self):
                    self.dt /= 2

            return Cooled
    """,
}
MAIN = """
    import numpy as np
    import config, plans

    class Run:
        dt = 1.0

        def after_pass(self):
            pass

        def __len__(self):
            return self.k

        def go(self, x, plan):
            self.k, total = 1, 0.0
            for k in range(5):
                total += {value}
                {change}
            return total

    plans.cooled(Run)().go(np.ones(99), plans.Plan())
"""


@pytest.mark.parametrize(
    ("value", "change", "is_invariant"),
    [
        ("np.exp(x * config.dt).sum()", "config.level = k", True),
        ("np.exp(x * config.dt).sum()", "config.dt /= 2", False),
        ("np.exp(np.ones(9) * config.dt).sum()", "config.halve()", False),
        ("config.decay(x)", "config.dt = k", False),
        ("np.exp(config.u).sum()", "config.u[:] = k", False),
        ("np.exp(x * plan.heat).sum()", "plan.step = k", False),
        ("np.exp(x * self.dt).sum()", "self.after_pass()", False),
        ("np.exp(x * len(self)).sum()", "self.k = k", False),
    ],
)
def test_a_loop_that_changes_a_setting_keeps_its_work(box, value, change, is_invariant):
    for name, text in FILES.items():
        box.write(name, text)
    box.write("main.py", MAIN.format(value=value, change=change))
    assert box.finish(box.start(*NDPROF, "run", "-o", "p.ndprof", "main.py"))[0] == 0
    project = Project(Context(ndprof.load(box.folder / "p.ndprof").data))
    found = candidates(project, list(map(rule_named, ["hoist-invariant", "batch-loop"])))
    rewrites = (each.rewrite for each in found if each.edits)
    places = (node for each in rewrites for node in each.affected or [each.site])
    assert any(isinstance(n, ast.For) or ast.unparse(n) == value for n in places) == is_invariant
