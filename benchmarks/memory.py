"""Resident memory, in megabytes."""

import re
import resource
import sys
from pathlib import Path


def peak_megabytes() -> float:
    if sys.platform == "linux":  # There, getrusage includes the peak of whatever started us.
        return _status_megabytes("self", "VmHWM")
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def resident_megabytes(pid: int) -> float:
    """Linux only."""
    return _status_megabytes(pid, "VmRSS")


def _status_megabytes(process: int | str, key: str) -> float:
    found = re.search(rf"{key}:\s*(\d+) kB", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0.0
