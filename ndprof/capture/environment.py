"""Describes this process for the profile, without importing NumPy for it."""

import contextlib
import functools
import sys

from msgspec.structs import replace

from ndprof.model.environment import Environment
from ndprof.unmocked import read_bytes, system
from ndprof.version import __version__

#: Linux gives an Arm core no name, only the numbers of its maker and its design.
_ARM_CORES = {
    "0x41 0xd03": "Cortex-A53",
    "0x41 0xd08": "Cortex-A72",
    "0x41 0xd0b": "Cortex-A76",
    "0x41 0xd0c": "Neoverse N1",
    "0x41 0xd40": "Neoverse V1",
    "0x41 0xd49": "Neoverse N2",
    "0x41 0xd4f": "Neoverse V2",
    "0x46 0x001": "A64FX",
    "0x61 0x000": "Apple silicon",
    "0xc0 0xac3": "AmpereOne",
}


def describe_environment() -> Environment:
    """Return the versions, the BLAS and the CPU that this process runs on."""
    return with_machine(describe_software())


def describe_software() -> Environment:
    """Return what only this process knows. It reads no file."""
    build = getattr(sys.modules.get("numpy.__config__"), "CONFIG", {})
    blas = build.get("Build Dependencies", {}).get("blas", {})
    return Environment(
        ndprof=__version__,
        python=f"Python {sys.version.split()[0]}",
        numpy=getattr(sys.modules.get("numpy"), "__version__", ""),
        blas=f"{blas['name']} {blas.get('version', '')}".strip() if blas.get("found") else "",
        cpu="",
        platform="",
    )


def with_machine(software: Environment) -> Environment:
    if sys.platform == "win32":
        machine = system.environ.get("PROCESSOR_ARCHITECTURE", "")
    else:
        machine = system.uname().machine
    return replace(software, cpu=_cpu_model(), platform=f"{sys.platform} {machine}")


def cpu_in_cpuinfo(text: str) -> str:
    """Return the name of the last, and so the largest, core in Linux's /proc/cpuinfo."""
    pairs = (line.partition(":") for line in text.splitlines())
    fields = {key.strip(): value.strip() for key, _, value in pairs}
    if "CPU part" in fields:
        core = f"{fields.get('CPU implementer')} {fields['CPU part']}"
        return _ARM_CORES.get(core, f"Arm core {core}")
    return fields.get("model name") or fields.get("cpu", "")


@functools.cache
def _cpu_model() -> str:
    # `platform.processor()` would start a child process, and name only the architecture.
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            import winreg

            first = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, first) as key:
                return str(winreg.QueryValueEx(key, "ProcessorNameString")[0]).strip()
        elif sys.platform == "darwin":
            import ctypes

            name = ctypes.create_string_buffer(256)
            size, no_size = ctypes.c_size_t(len(name)), ctypes.c_size_t(0)
            sysctl = ctypes.CDLL(None).sysctlbyname
            sysctl(b"machdep.cpu.brand_string", name, ctypes.byref(size), None, no_size)
            return name.value.decode(errors="replace")
        else:
            return cpu_in_cpuinfo(read_bytes("/proc/cpuinfo").decode(errors="replace"))
    return ""
