"""What setup.cfg cannot say: the compiled modules, and the packages under two roots."""

import os
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

CORE = Path("ndprof/capture/core")
# These have many small functions, which every op would have to call.
HOT_PATH = ("intercept", "lineage", "repeats", "routine", "signature", "stopwatch")
FORCED_INLINING = (
    [] if os.name == "nt" else [("CYTHON_INLINE", "inline __attribute__((always_inline))")]
)

# A module is compiled when a .pxd file beside it declares its C types.
extensions = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [str(source)],
        include_dirs=[str(CORE), numpy.get_include()],
        depends=[str(CORE / "native.h")],
        define_macros=FORCED_INLINING if source.stem in HOT_PATH else [],
        extra_compile_args=[] if os.name == "nt" else ["-g0", "-O2"],  # -O3's code is too long
    )
    for source in sorted(CORE.parent.rglob("*.py"))
    if source.with_suffix(".pxd").exists()
]

setup(
    packages=[*find_packages(include=["ndprof", "ndprof.*"]), "ndprof.aggregators"],
    package_dir={"ndprof": "ndprof", "ndprof.aggregators": "aggregators"},
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        compiler_directives={
            "language_level": 3,
            "infer_types": True,
            "cdivision": True,
            "auto_pickle": False,
            "binding": False,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
