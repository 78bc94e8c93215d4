"""A finding's patch applies to the file as it was saved, and reads as its author would write."""

import os
import re
import subprocess
import sys

import pytest

import ndprof

PROGRAM = """\
import numpy as xp

def größe(covariance, samples):
    scores = []
    for sample in samples:
        précision = xp.linalg.inv(covariance)  # é
        scores.append(sample @ précision @ sample)
    return scores

print(größe(xp.eye(150) + 1, xp.ones((60, 150)))[-1])
"""
PATCHED = PROGRAM.replace("        précision = xp.linalg.inv(covariance)  # é\n", "").replace(
    "    for", "    précision = xp.linalg.inv(covariance) if len(samples) else None  # é\n    for"
)
FORMS = {
    "plain": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "latin-1": lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "form feed": lambda text: text.replace("\ndef", "\f\ndef").encode(),
}


def findings_of(folder, script, *options):
    command = [sys.executable, "-m", "ndprof", "run", "-q", "-o", "p.ndprof", *options, script]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return ndprof.load(folder / "p.ndprof").findings()


def hoisted(folder, script="program.py", *options):
    return [
        each for each in findings_of(folder, script, *options) if each.rule == "hoist-invariant"
    ]


@pytest.mark.parametrize("form", FORMS)
def test_git_applies_it_and_nothing_else_changes(form, tmp_path):
    script = tmp_path / "my código" / "a b.py"
    script.parent.mkdir()
    script.write_bytes(FORMS[form](PROGRAM))
    (finding,) = hoisted(tmp_path, os.path.join("my código", "a b.py"))  # noqa: PTH118
    patch = finding.patch.encode(errors="surrogateescape")
    subprocess.run(["git", "apply"], input=patch, cwd=tmp_path, check=True)
    assert finding.safety == "safe"
    assert script.read_bytes() == FORMS[form](PATCHED)


@pytest.mark.parametrize(
    ("comment", "expected"),
    [
        ("# ndprof: ignore", 0),
        ("# ndprof: ignore[in-place, hoist-invariant]", 0),
        ("# ndprof: ignore[in-place]", 1),
    ],
)
def test_a_comment_turns_a_rule_off(comment, expected, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM.replace("# é", comment), encoding="utf-8")
    assert len(hoisted(tmp_path)) == expected


def test_the_project_turns_a_rule_off(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.ndprof]\nignore = ["hoist-invariant"]\n')
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "program.py").write_text(PROGRAM, encoding="utf-8")
    assert hoisted(tmp_path / "src") == []


def test_an_option_turns_a_rule_off(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM, encoding="utf-8")
    assert hoisted(tmp_path, "program.py", "--ignore", "hoist-invariant") == []


def test_without_sources_no_code_is_quoted(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM, encoding="utf-8")
    (finding,) = hoisted(tmp_path, "program.py", "--no-sources")
    assert (finding.patch, re.findall("`(.*?)`", finding.advice)) == ("", ["..."])


def test_a_file_that_changed_during_the_run_gets_no_patch(tmp_path):
    editing = "open(__file__, 'a').write('covariance = 1')\n"
    (tmp_path / "program.py").write_text(PROGRAM + editing, encoding="utf-8")
    assert {finding.patch for finding in findings_of(tmp_path, "program.py")} == {""}


def added_lines(folder, program, rule):
    (folder / "program.py").write_text(f"import numpy as np\n{program}")
    (patch,) = (each.patch for each in findings_of(folder, "program.py") if each.rule == rule)
    return re.findall(r"^\+(?!\+)\s*(.*)", patch, re.MULTILINE)


def test_comments_stay_with_their_statements_in_a_batched_loop(tmp_path):
    program = """
x = np.linspace(0, 1, 20_000)
gain, phase = np.empty_like(x), np.empty_like(x)
for i in range(len(x)):
    # Loudness.
    gain[i] = np.exp(-x[i])
    # Delay.
    phase[i] = np.sin(x[i])
print(gain, phase)
"""
    lines = added_lines(tmp_path, program, "batch-loop")
    starts = [re.match(r"#.*|\w*", line)[0] for line in lines]
    assert starts == ["# Loudness.", "gain", "# Delay.", "phase"]


def test_a_constant_is_hoisted_once_and_without_a_guard(tmp_path):
    program = """
def settle(x, steps):
    for _ in steps:
        x = np.linalg.inv(np.eye(90) + 1) @ x + x @ np.linalg.inv(np.eye(90) + 1)
    return x

print(settle(np.ones(90), iter(range(200))))
"""
    added = "\n".join(added_lines(tmp_path, program, "hoist-invariant"))
    assert added.count("linalg.inv") == 1
    assert "None" not in added


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_comment_turns_off_its_own_line_only(tmp_path, line_end):
    text = f"{PROGRAM}pass  # ndprof: ignore\n".replace("\n", line_end)
    (tmp_path / "program.py").write_bytes(text.encode())
    assert hoisted(tmp_path)
