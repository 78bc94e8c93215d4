"""Text that runs in the place of a file behaves as it would on disk."""

import os
import re

from ndprof.processes.overlay import overlay_variables

MAIN = b'''"""The docstring."""
import inspect, multiprocessing, subprocess, sys
import helper

def child():
    print("child", helper.NAME, __file__)

if __name__ == "__main__":
    print(__doc__, __file__, __spec__, __package__, sys.path, sys.argv, helper.__file__, flush=True)
    print(inspect.getsource(child), flush=True)
    if not sys.argv[1:]:
        subprocess.run([sys.executable, __file__, "again"])
        process = multiprocessing.get_context("spawn").Process(target=child)
        process.start(), process.join()
        helper.fail()
'''
HELPER = b"NAME = 'new'\ndef fail():\n    raise ValueError(NAME)\n"


def test_it_is_as_if_the_files_held_the_text(box):
    contents = {"src/main.py": MAIN, "src/helper.py": HELPER}
    paths = {os.path.realpath(box.write(name, "old = 1")): text for name, text in contents.items()}
    plain_env = dict(box.env)
    box.env |= overlay_variables(paths, str(box.temporary / "store"))
    status, out, error = box.python("src/main.py")
    assert not (box.folder / "src" / "__pycache__").exists()

    box.env = plain_env
    for name, text in contents.items():
        box.write(name, text)
    expected = box.python("src/main.py")
    assert (status, out) == expected[:2]
    assert "child new" in out
    frames = re.findall(r"File .*src.*", error)
    assert len(frames) == 2
    assert frames == re.findall(r"File .*", expected[2])
