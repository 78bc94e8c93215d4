"""Compares old and new code inside the running program, on the values that it has there.

`instrumenting` puts a `probe` before each of the `regions`. On some entries the probe forks, and
in that copy of the process a `trial` runs the versions in turn, going back to a `snapshot` between
them. The program itself goes on with its own code. `evidence` adds up the `records`.
"""
