"""A loop is batched through the helper that Python really calls, wherever that is defined."""

import subprocess
import sys

import pytest

import ndprof

LOOP = """\
import numpy as np
{imports}

points = np.random.default_rng(0).random((20_000, 3))
lengths = np.empty(len(points))
for i in range(len(points)):
    lengths[i] = {callee}(points[i])
print(round(lengths.sum(), 6))
"""
LENGTH = "import numpy as np\n\ndef length(p):\n    return np.sqrt(np.sum(p * p))\n"
OTHER = "import numpy as np\n\ndef length(p):\n    return np.sum(np.abs(p))\n"
STATIC = """\
class Geometry:
    @staticmethod
    def length(p):
        return np.sqrt(np.sum(p * p))
"""
FOLLOWED = {
    "passed on by a package": (
        "from shapes import length",
        "length",
        {"shapes/__init__.py": "from .norms import length\n"},
    ),
    "a star in the package": (
        "import shapes",
        "shapes.length",
        {"shapes/__init__.py": "from .norms import *\n"},
    ),
    "a star in the script": ("from shapes.norms import *", "length", {}),
    "the last of two stars": (
        "from other import *\nfrom shapes.norms import *\nimport other\nother.length(np.ones(3))",
        "length",
        {},
    ),
    "a static method": (STATIC, "Geometry.length", {}),
}
MISLEADING = {
    "a star after the import": (
        "from shapes import length",
        "length",
        {"shapes/__init__.py": "from .norms import length\nfrom other import *\n"},
    ),
    "a star that leaves it out": (
        "from other import *\nfrom shapes.norms import *",
        "length",
        {"shapes/norms.py": f"__all__ = []\n{LENGTH}\nlength(np.ones(3))\n"},
    ),
    "replaced in the package": (
        "from shapes import length",
        "length",
        {"shapes/__init__.py": "import other\nfrom .norms import length\nlength = other.length\n"},
    ),
}


def python(folder, *words):
    command = [sys.executable, *words]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout


def is_batched_rightly(folder, imports, callee, files):
    """Whether the loop gets a patch. A patch that changes the output fails the test."""
    (folder / "shapes").mkdir()
    files = {"shapes/__init__.py": "", "shapes/norms.py": LENGTH, "other.py": OTHER} | files
    for name, text in {**files, "job.py": LOOP.format(imports=imports, callee=callee)}.items():
        (folder / name).write_text(text)
    output = python(folder, "-m", "ndprof", "run", "-q", "-o", "p.ndprof", "job.py")
    findings = ndprof.load(folder / "p.ndprof").findings()
    patches = [each.patch for each in findings if each.rule == "batch-loop" and each.patch]
    for patch in patches:
        subprocess.run(["git", "apply"], input=patch.encode(), cwd=folder, check=True)
    assert python(folder, "job.py") == output
    return bool(patches)


@pytest.mark.parametrize("case", FOLLOWED)
def test_it_is_followed(case, tmp_path):
    assert is_batched_rightly(tmp_path, *FOLLOWED[case])


@pytest.mark.parametrize("case", MISLEADING)
def test_another_function_of_that_name_is_not_taken_for_it(case, tmp_path):
    is_batched_rightly(tmp_path, *MISLEADING[case])
