"""A worker's memory through half an hour of load: `python -m benchmarks.speed.soak [MINUTES]`."""

import sys
import time

from benchmarks.speed.load import distinct_studies
from benchmarks.speed.service import clustered

_BURST, _EVERY_S = 500, 10  # full batches, in a volume that a test machine's disk can hold
_CLIENTS = 128


def main() -> None:
    """Print the resident memory of the worker with its analysis process, and of the API."""
    minutes = float(sys.argv[1]) if sys.argv[1:] else 30
    peak_mb = {"worker 1": 0.0, "api": 0.0}
    with clustered() as target:
        started = time.monotonic()
        for burst in range(1, round(60 * minutes / _EVERY_S) + 1):
            target.post(distinct_studies(_BURST, seed=burst), _CLIENTS)
            for part in peak_mb:
                family = target.processes[part].family()
                peak_mb[part] = max(peak_mb[part], sum(p.memory_info().rss for p in family) / 1e6)
            time.sleep(max(0, started + burst * _EVERY_S - time.monotonic()))
            if burst % 18 == 0:
                peaks = ", ".join(f"{part} {mb:.0f} MB" for part, mb in peak_mb.items())
                elapsed_min = (time.monotonic() - started) / 60
                print(f"{elapsed_min:4.1f} min, {burst * _BURST} studies: peak {peaks}", flush=True)


if __name__ == "__main__":
    main()
