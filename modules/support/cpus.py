"""How many processors this process may keep busy, which a container's quota may limit."""

import math
import os
from contextlib import suppress
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
)


def count_cpus() -> int:
    cores = os.process_cpu_count() or 1
    for names in ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]:  # Version 2, or 1.
        with suppress(OSError, ValueError):  # There is no such file, or the quota is "max".
            quota, period = (int(n) for name in names for n in (CGROUP / name).read_text().split())
            if quota > 0:
                return min(cores, math.ceil(quota / period))
    return cores


def limit_library_threads() -> None:
    """Sizes the pools of Arrow, NumPy and TensorFlow. It must come before they are imported."""
    if (count := count_cpus()) < (os.process_cpu_count() or 1):
        for name in THREAD_VARIABLES:
            os.environ.setdefault(name, str(count))
