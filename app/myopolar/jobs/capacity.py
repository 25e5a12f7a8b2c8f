"""How many analyses this machine, or this container, has room for."""

from contextlib import suppress
from pathlib import Path

import psutil

from myopolar.inference.gpu import has_nvidia_driver
from myopolar.settings import Settings

_BYTES_EACH = 2**30  # the largest gated pair takes 700 MB, and a process for maps beside it 150
_MOST = 16  # a worker's one thread of Python would keep no more of them busy
_CGROUP_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def analysis_processes(settings: Settings) -> int:
    """One a core, as far as memory allows. On a GPU each would hold its own copy of CUDA."""
    if settings.processes:
        return settings.processes
    if settings.device != "cpu" and has_nvidia_driver():
        return 1
    from joblib import cpu_count  # it heeds both affinity and a container's quota

    spare_bytes = _memory_bytes() - _BYTES_EACH  # less the service's own
    return max(1, min(cpu_count(), spare_bytes // _BYTES_EACH, _MOST))


def _memory_bytes() -> int:
    limits = [psutil.virtual_memory().total]
    for file in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # there is none, or it says "max"
            limits.append(int(Path(file).read_text()))
    return min(limits)
