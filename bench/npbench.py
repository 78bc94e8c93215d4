"""Loads the NumPy kernels of a checkout of https://github.com/spcl/npbench."""

import copy
import json
import runpy
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple


class Kernel(NamedTuple):
    name: str
    path: Path
    function: Callable[..., Any]
    inputs: list[Any]

    def arguments(self) -> list[Any]:
        """Return a copy of the inputs, which many kernels overwrite."""
        return copy.deepcopy(self.inputs)


def kernels(checkout: Path, names: Sequence[str] = (), preset: str = "S") -> Iterator[Kernel]:
    """Yield the named kernels, or all of them, with inputs of the suite's `preset` size."""
    described = {path.stem: path for path in sorted(checkout.glob("bench_info/*.json"))}
    if not described:
        raise SystemExit(f"{checkout} is no checkout of spcl/npbench")
    for name in names or described:
        info = json.loads(described[name].read_text(encoding="utf-8"))["benchmark"]
        folder = checkout / "npbench" / "benchmarks" / info["relative_path"]
        values = dict(info["parameters"][preset])
        if init := info.get("init"):
            make = runpy.run_path(str(folder / f"{info['module_name']}.py"))[init["func_name"]]
            made, outputs = make(*(values[key] for key in init["input_args"])), init["output_args"]
            values.update(zip(outputs, made if len(outputs) > 1 else [made], strict=True))
        path = folder / f"{info['module_name']}_numpy.py"
        function = runpy.run_path(str(path))[info["func_name"]]
        yield Kernel(name, path, function, [values[key] for key in info["input_args"]])
