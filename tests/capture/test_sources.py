"""Source is shown only where it is the code that ran."""

import runpy

import pytest

from ndprof import OpProfiler

PROGRAM = "import numpy as np\ndef work():\n\tgröße = np.ones(3)\n\treturn größe + 1\n"


def profile_of(path, before_running=lambda: None):
    work = runpy.run_path(str(path))["work"]
    before_running()
    OpProfiler.enable()
    work()
    OpProfiler.disable()


def lines_of(path):
    sources = OpProfiler.snapshot().data.sources
    return next((dict(source.lines) for source in sources if source.filename == str(path)), None)


@pytest.mark.parametrize(
    "content",
    [
        f"#\n{PROGRAM}".encode(),
        f"#\n{PROGRAM}".encode("utf-8-sig"),
        f"#\n{PROGRAM}".replace("\n", "\r\n").encode(),
        f"#\x0c\n{PROGRAM}".rstrip().encode(),
        f"# coding: latin-1\n{PROGRAM}".encode("latin-1"),
    ],
    ids=["plain", "bom", "crlf", "form feed", "latin-1"],
)
def test_files_as_people_save_them(content, tmp_path):
    path = tmp_path / "prøgram.py"
    path.write_bytes(content)
    profile_of(path)
    assert lines_of(path)[5] == "\treturn größe + 1"


@pytest.mark.parametrize("edited", [PROGRAM.replace("+ 1", "- 1"), "\n" + PROGRAM, "def (", None])
@pytest.mark.parametrize("before_running", [False, True])
def test_changed_or_missing_source_is_not_shown(edited, before_running, tmp_path):
    path = tmp_path / "program.py"
    path.write_text(PROGRAM, encoding="utf-8")

    def edit():
        path.write_text(edited, encoding="utf-8") if edited else path.unlink()

    if before_running:
        profile_of(path, edit)
    else:
        profile_of(path)
        edit()
    assert lines_of(path) is None


def test_an_edit_elsewhere_in_the_file_hides_nothing(tmp_path):
    path = tmp_path / "program.py"
    path.write_text(PROGRAM, encoding="utf-8")
    profile_of(path)
    path.write_text(PROGRAM + "later = 1\n", encoding="utf-8")
    assert lines_of(path)[4] == "\treturn größe + 1"
