"""The manual's examples run, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def examples_of(page):
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [block for kind, block in blocks if kind == "python"]


@pytest.mark.parametrize("page", [*filter(examples_of, PAGES)], ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, run_program):
    source = "\n".join(examples_of(page))
    if "pyopencl" in source:
        pytest.importorskip("opencl_device")
    assert "Traceback" not in run_program(source)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    text = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_tutorial_can_be_followed(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    program = tmp_path / "examples" / "topics.py"
    program.write_text(program.read_text().replace("2048, 1024", "64, 32"))
    clusters = program.with_name("clusters.py")
    clusters.write_text(clusters.read_text().replace("steps=20", "steps=2"))
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"}
    ran = []
    for kind, block in BLOCK.findall((ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")):
        if kind == "diff":
            old, new = (line[1:] for line in block.splitlines())
            program.write_text(program.read_text().replace(old, new))
        elif kind == "py":
            (tmp_path / "examples" / "test_clusters.py").write_text(block)
        for line in re.findall(r"^\$ (.*)", block, re.MULTILINE):
            subprocess.run(line.split(), cwd=tmp_path, env=environment, check=True)
            ran.append(line.split()[0])
    assert set(ran) == {"ndprof", "pytest"}


def test_the_readmes_command(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    command = [sys.executable, "-m", "ndprof", "fix", "examples/clusters.py"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=True)
    assert "-    for i in range(len(points)):" in done.stdout
