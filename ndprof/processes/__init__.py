"""Profiles a program in a real interpreter, together with every Python process that it starts.

`launch` starts the `reporter`, and becomes an interpreter with `boot/sitecustomize.py` on its path.
That starts an `agent` in each process. Agents leave `parts` in a private folder, and the first
process, the `leader`, sends its last one to the reporter, which adds them up and reports.

A child that never imports NumPy loads only `agent` and the modules that it names at its top. They
keep to what Python has loaded already, so they cost little and shadow no module of the program.
"""

import os

BOOT_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "boot")  # noqa: PTH100, PTH118, PTH120

#: The environment variables through which processes learn of the run. The first holds the options
#: of `capture_options`, and the second names the folder for parts.
CAPTURE_VARIABLE = "NDPROF_RUN_CAPTURE"
FOLDER_VARIABLE = "NDPROF_RUN_FOLDER"
#: The `Job`. Only the first process sees this one.
JOB_VARIABLE = "NDPROF_RUN_JOB"
#: Names the file with the text that `overlay` runs in the place of some of the program's.
OVERLAY_VARIABLE = "NDPROF_OVERLAY"
